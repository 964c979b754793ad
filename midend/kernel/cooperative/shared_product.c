#include "midend/kernel/cooperative/shared_product.h"

#include "midend/kernel/cooperative/coalescing.h"
#include "midend/schedule.h"

#include <stdlib.h>

#include <string.h>

enum { UNROLLED_DEPTH = 16, UNROLLED_VECTORS = 32 };

const product_row *choose_matrix_product(const generator *g, const int *regions, int count) {
  if (ir_get_attr(g->op, KEY_PRODUCT)) return named_product(g->op, g->target);
  ir_element element = yielded_element(g->op, regions[0]);
  for (int i = 1; i < count; i++)
    if (yielded_element(g->op, regions[i]) != element) element = ELEMENT_F32;
  const char *allowed = ir_get_string(g->op, KEY_PRECISION);
  const product_row *row = find_product(g->target, element == ELEMENT_F16                    ? OPERAND_F16
                                                   : element == ELEMENT_BF16                 ? OPERAND_BF16
                                                   : allowed && strcmp(allowed, "tf32") == 0 ? OPERAND_TF32
                                                                                             : OPERAND_F32);
  return row && row->is_dot && g->op->opcode == OP_ATTENTION ? NULL : row;
}

bool has_group_product(const target *machine, const product_row *matrix) {
  return machine->matrix_group && product_element(matrix) != ELEMENT_F32;
}

int distance_from_chosen(const ir_op *op, product_schedule tile) {
  const int rows = tile.size[SIDE_ROWS], columns = tile.size[SIDE_COLUMNS];
  return abs((int)chosen_or(op, CHOICE_TILE_ROWS, rows) - rows) +
         abs((int)chosen_or(op, CHOICE_TILE_COLUMNS, columns) - columns);
}

int product_threads(const product_row *matrix, product_schedule schedule) {
  return schedule.parts[SIDE_ROWS] * schedule.parts[SIDE_COLUMNS] * (matrix ? matrix->threads : 1);
}

int product_registers(const target *machine, const product_row *matrix) {
  return matrix && matrix->registers ? matrix->registers : machine->vector_registers;
}

bool holds_whole_instructions(const product_row *matrix, product_schedule schedule) {
  for (int side = 0; matrix && side < 2; side++)
    if (schedule.size[side] % (schedule.parts[side] * instruction_lines(matrix, side))) return false;
  return true;
}

/* The longest run, a power of two up to `limit`, that divides `count`. */
static int dividing_run(int64_t count, int limit) {
  while (count % limit) limit /= 2;
  return limit;
}

/* Multiply-adds. Threads take the lines of a tile in turn, so that neighbours read different banks. A thread
 * reads vectors along whichever way the tile runs: along its depth, or across several of its own lines. */

static int lines_per_read(const product *p, int side, const shared_tile *tile) {
  return tile->source.is_transposed ? dividing_run(p->lines[side].count, widest_run(p->target, ELEMENT_F32))
                                    : 1;
}

static const expr *line_in_tile(const product *p, int side, const shared_tile *tile, int line) {
  int run = lines_per_read(p, side, tile);
  return expr_add_int(expr_mul_int(p->lines[side].part, run),
                      (int64_t)(line / run) * run * p->schedule.parts[side] + line % run);
}

static void hold_scalar_lines(product *p, int side, const shared_tile *tile) {
  held_lines *lines = &p->lines[side];
  lines->run = tile->order.run ? tile->order.run : lines_per_read(p, side, tile);
  for (int i = 0; i < lines->count; i++)
    lines->at[i] = interleaved_line(tile->order, line_in_tile(p, side, tile, i));
}

/* The elements of this thread's lines at `count` depths, line by line. */
static ir_value **read_lines(const product *p, int side, const shared_tile *tile, const expr *depth,
                             int count) {
  ir_builder *b = &p->variant->builder;
  int across = lines_per_read(p, side, tile), along = tile->source.is_transposed ? 1 : count;
  int width = across * along;
  ir_value **elements = ARENA_NEW(b->context->arena, ir_value *, (size_t)(p->lines[side].count * count));
  for (int k = 0; k < count; k += along)
    for (int line = 0; line < p->lines[side].count; line += across) {
      const expr *at[3];
      tile_indices(tile, line_in_tile(p, side, tile, line), expr_add_int(depth, k), at);
      at[2] = expr_add(at[2], begin_run(b, width));
      ir_value *read = end_run(b, width, build_load(b, tile->buffer, at));
      for (int i = 0; i < width; i++)
        elements[(line + i / along) * count + k + i % along] =
            build_extract_lane(b, read, ir_int(b->context, i));
    }
  return elements;
}

static int sum_width(const product *p) {
  if (p->matrix) return has_quads(p->matrix) || hides_sums(p->matrix) ? 1 : p->matrix->c.count;
  if (!p->target->has_vector_fma) return 1;
  return dividing_run(p->lines[SIDE_COLUMNS].count, widest_run(p->target, ELEMENT_F32));
}

product_sums pack_sums(const product *p) { return join_lanes(&p->variant->builder, &p->sums, sum_width(p)); }

/* One depth of what read_lines gave for `count` of them. */
typedef struct line_step {
  ir_value *const *left, *const *right;
  int count;
} line_step;

static operand_registers left_of_step(ir_builder *b, int first, int count, const void *state) {
  const line_step *step = state;
  return (operand_registers){{gather_vector(b, &step->left[first * step->count], count, step->count)}};
}

static operand_registers right_of_step(ir_builder *b, int first, int count, const void *state) {
  const line_step *step = state;
  return (operand_registers){{gather_vector(b, &step->right[first * step->count], count, step->count)}};
}

static void multiply_lines(const product *p, product_sums *packed, const shared_tile *rows,
                           const shared_tile *columns, const expr *depth, int count) {
  ir_value **left = read_lines(p, SIDE_ROWS, rows, depth, count);
  ir_value **right = read_lines(p, SIDE_COLUMNS, columns, depth, count);
  for (int k = 0; k < count; k++)
    add_step(&p->variant->builder, packed,
             &(step_operands){left_of_step, right_of_step, &(line_step){left + k, right + k, count}});
}

/* The compilers of targets with vectors move the reads of a longer body to its top, and then spill them. */
static int unrolled_depth(const product *p, int depth, int vectors) {
  int unrolled = UNROLLED_DEPTH;
  while (sum_width(p) > 1 && unrolled > widest_run(p->target, ELEMENT_F32) &&
         unrolled * vectors > UNROLLED_VECTORS)
    unrolled /= 2;
  return dividing_run(depth, unrolled);
}

/* Either engine */

static void hold_lines(product *p, int side, const shared_tile *tile) {
  p->lines[side].at =
      ARENA_NEW(p->variant->builder.context->arena, const expr *, (size_t)p->lines[side].count);
  if (p->matrix)
    hold_matrix_lines(p, side, tile->order);
  else
    hold_scalar_lines(p, side, tile);
}

interleaving column_order(const product_row *matrix, product_schedule schedule, int wanted_run) {
  const int parts = schedule.parts[SIDE_COLUMNS], holders = matrix ? matrix_holders(matrix) : parts;
  const int count = schedule.size[SIDE_COLUMNS] / (matrix ? parts * holders : parts);
  const interleaving order = {matrix ? matrix_run(matrix) : 1, holders, dividing_run(count, wanted_run)};
  return order.run > order.unit ? order : (interleaving){0};
}

product make_product(variant *v, const target *machine, const product_row *matrix, product_schedule schedule,
                     const shared_tile *rows, shared_tile *columns, int wanted_run) {
  ir_builder *b = &v->builder;
  product p = {.variant = v, .target = machine, .matrix = matrix, .schedule = schedule};
  const expr *part = expr_div_int(v->thread, matrix ? matrix->threads : 1);
  int holders[2] = {1, 1};
  if (matrix) {
    holders[SIDE_COLUMNS] = matrix_holders(matrix);
    holders[SIDE_ROWS] = matrix->threads / holders[SIDE_COLUMNS];
  }
  p.lines[SIDE_ROWS].part = expr_div_int(part, schedule.parts[SIDE_COLUMNS]);
  p.lines[SIDE_COLUMNS].part = expr_mod_int(part, schedule.parts[SIDE_COLUMNS]);
  for (int side = 0; side < 2; side++)
    p.lines[side].count = schedule.size[side] / schedule.parts[side] / holders[side];

  const interleaving order = column_order(matrix, schedule, wanted_run);
  if (!columns->source.is_transposed && order.run) columns->order = order;
  hold_lines(&p, SIDE_ROWS, rows);
  hold_lines(&p, SIDE_COLUMNS, columns);

  p.sums = start_sums(b, matrix, p.lines[SIDE_ROWS].count, p.lines[SIDE_COLUMNS].count, 1);
  return p;
}

void multiply_tiles(product *p, const shared_tile *rows, const shared_tile *columns) {
  ir_builder *b = &p->variant->builder;
  if (p->matrix) {
    multiply_matrix_tiles(p, rows, columns);
    return;
  }
  product_sums packed = pack_sums(p);
  int unrolled = unrolled_depth(p, rows->depth, (int)packed.held.count);
  int count = dividing_run(unrolled, widest_run(p->target, ELEMENT_F32));
  const expr *start = ir_int(b->context, 0);
  if (unrolled < rows->depth)
    start = begin_loop(b, start, ir_int(b->context, rows->depth), unrolled, packed.held.items,
                       (int)packed.held.count);
  for (int k = 0; k < unrolled; k += count)
    multiply_lines(p, &packed, rows, columns, expr_add_int(start, k), count);
  if (unrolled < rows->depth) end_loop(b, packed.held.items, (int)packed.held.count);
  split_lanes(b, &packed, &p->sums);
}
