/* The operands of a subgroup's matrix instruction, with every layout read from the target's product_row.
 *
 * A subgroup owns one block of the workgroup's tile, made of several instructions' tiles. Its registers of
 * a side are listed tile after tile, so that one tw.load_matrix can fill four of them, whichever tiles they
 * belong to. */
#include "midend/kernel/cooperative/shared_product.h"

#include "midend/kernel/cooperative/coalescing.h"

enum { MATRIX_LINES = 8, MAX_MATRICES = 4, REGISTER_BYTES = 4 };

/* A's and B's fragments in the same terms. */
typedef struct side_layout {
  int size, count, per_register;
  int line_per_group, line_per_position, depth_per_group, depth_per_position;
  const uint8_t *lines, *depths;
} side_layout;

static side_layout layout_of(const product_row *matrix, int side) {
  int packed = REGISTER_BYTES / element_bytes(product_element(matrix));
  const matrix_fragment *a = &matrix->a, *b = &matrix->b;
  if (side == SIDE_ROWS)
    return (side_layout){matrix->m,
                         a->count,
                         packed,
                         a->row_per_group,
                         a->row_per_position,
                         a->column_per_group,
                         a->column_per_position,
                         a->rows,
                         a->columns};
  return (side_layout){
      matrix->n,           b->count,   packed, b->column_per_group, b->column_per_position, b->row_per_group,
      b->row_per_position, b->columns, b->rows};
}

int matrix_run(const product_row *matrix) {
  int run = 1;
  while (run < matrix->c.count && matrix->c.columns[run] == run) run++;
  return run;
}

int matrix_holders(const product_row *matrix) {
  return matrix->n / held_line(matrix, SIDE_COLUMNS, matrix->n);
}
int holder_stride(const product_row *matrix) { return matrix->c.column_per_group ? matrix->positions : 1; }

static int block_size(const product *p, int side) { return p->schedule.size[side] / p->schedule.parts[side]; }
static const expr *block_start(const product *p, int side) {
  return expr_mul_int(p->lines[side].part, block_size(p, side));
}
static const expr *own_position(const product *p) {
  return expr_mod_int(p->variant->thread, p->matrix->positions);
}
static const expr *own_offset(const product *p, int per_group, int per_position) {
  const expr *group =
      expr_div_int(expr_mod_int(p->variant->thread, p->matrix->threads), p->matrix->positions);
  return expr_add(expr_mul_int(group, per_group), expr_mul_int(own_position(p), per_position));
}

/* Of this thread's first sum, in an instruction's tile. */
static const expr *own_sum_line(const product *p, int side) {
  const matrix_fragment *c = &p->matrix->c;
  return side == SIDE_ROWS ? own_offset(p, c->row_per_group, c->row_per_position)
                           : own_offset(p, c->column_per_group, c->column_per_position);
}

void hold_matrix_lines(product *p, int side, interleaving order) {
  const matrix_fragment *c = &p->matrix->c;
  const expr *first = expr_add(block_start(p, side), own_sum_line(p, side));
  for (int tile = 0; tile < block_size(p, side); tile += layout_of(p->matrix, side).size)
    for (int i = 0; i < c->count; i++) {
      int offset = tile + (side == SIDE_ROWS ? c->rows : c->columns)[i];
      p->lines[side].at[held_line(p->matrix, side, offset)] =
          interleaved_line(order, expr_add_int(first, offset));
    }
  p->lines[side].run = side == SIDE_ROWS ? 1 : matrix_run(p->matrix);
  if (order.run) p->lines[side].run = order.unit == matrix_run(p->matrix) ? order.run : 1;
}

/* Where the first element of a register lies, for the subgroup's first thread. */
static int register_line(const side_layout *layout, int number) {
  int element = number * layout->per_register;
  return element / layout->count * layout->size + layout->lines[element % layout->count];
}
static int register_depth(const side_layout *layout, int number) {
  return layout->depths[number * layout->per_register % layout->count];
}

/* The offset of register `first + which`. Each bit of `which` adds a distance of its own. */
static const expr *chosen_offset(const side_layout *layout, int (*offset)(const side_layout *, int),
                                 int first, int count, const expr *which) {
  const expr *total = expr_constant(which->pool, offset(layout, first));
  for (int bit = 1; bit < count; bit *= 2) {
    int distance = offset(layout, first + bit) - offset(layout, first);
    total = expr_add(total, expr_mul_int(expr_mod_int(expr_div_int(which, bit), 2), distance));
  }
  return total;
}

static void load_matrices(const product *p, int side, const shared_tile *tile, int depth, int first,
                          int count, ir_value **out_registers) {
  ir_builder *b = &p->variant->builder;
  side_layout layout = layout_of(p->matrix, side);
  const expr *which = expr_div_int(p->variant->thread, MATRIX_LINES), *at[3];
  tile_indices(tile,
               expr_add(block_start(p, side), chosen_offset(&layout, register_line, first, count, which)),
               expr_add_int(chosen_offset(&layout, register_depth, first, count, which), depth), at);
  at[1] = expr_add(at[1], expr_mod_int(p->variant->thread, MATRIX_LINES));
  ir_op *load = build_access(b, OP_LOAD_MATRIX, NULL, tile->buffer, at);
  ir_set_int(load, KEY_TRANSPOSE, tile->source.is_transposed);
  for (int i = 0; i < count; i++)
    out_registers[i] =
        ir_add_result(load, ir_vector_type(b->context, tile->source.element, layout.per_register));
}

/* One instruction's operand, with one op. */
static void load_whole(const product *p, int side, const shared_tile *tile, int line, int depth,
                       ir_value **out_registers) {
  ir_builder *b = &p->variant->builder;
  const expr *at[MAX_TILE_RANK];
  tile_indices(tile, expr_add_int(block_start(p, side), line), ir_int(b->context, depth), at);
  ir_op *load = build_access(b, OP_LOAD_MATRIX, NULL, tile->buffer, at);
  name_instruction(load, p->matrix);
  ir_set_int(load, KEY_SIDE, side);
  ir_set_int(load, KEY_TRANSPOSE, has_transposed_tile(&tile->source));
  for (int i = 0; i < fragment_registers(p->matrix, side); i++)
    out_registers[i] = ir_add_result(
        load, ir_vector_type(b->context, tile->source.element, layout_of(p->matrix, side).per_register));
}

/* The element that lies so far after element `i` in memory, or -1. */
static int element_after(const side_layout *layout, bool is_transposed, int i, int distance) {
  for (int j = 0; j < layout->count; j++)
    if (layout->lines[j] == layout->lines[i] + (is_transposed ? distance : 0) &&
        layout->depths[j] == layout->depths[i] + (is_transposed ? 0 : distance))
      return j;
  return -1;
}

/* The same, with plain loads of the longest aligned runs that the thread's elements form. */
static void load_runs(const product *p, int side, const shared_tile *tile, int line, int depth,
                      ir_value **out_registers) {
  ir_builder *b = &p->variant->builder;
  const side_layout layout = layout_of(p->matrix, side);
  const bool is_transposed = has_transposed_tile(&tile->source);
  const expr *own_line =
      expr_add(block_start(p, side), own_offset(p, layout.line_per_group, layout.line_per_position));
  const expr *own_depth = own_offset(p, layout.depth_per_group, layout.depth_per_position);
  ir_value *elements[MAX_FRAGMENT] = {0};
  for (int i = 0; i < layout.count; i++) {
    if (elements[i]) continue;
    const expr *start[] = {expr_add_int(own_line, line + layout.lines[i]),
                           expr_add_int(own_depth, depth + layout.depths[i])},
               **along = &start[!is_transposed], *at[MAX_TILE_RANK];
    int width = 1;
    while (width < p->target->vector_bytes / element_bytes(tile->source.element) &&
           expr_is_multiple(*along, 2 * width) &&
           element_after(&layout, is_transposed, i, 2 * width - 1) >= 0)
      width *= 2;
    *along = expr_add(*along, begin_run(b, width));
    tile_indices(tile, start[0], start[1], at);
    ir_value *run = end_run(b, width, build_load(b, tile->buffer, at));
    for (int j = 0; j < width; j++)
      elements[element_after(&layout, is_transposed, i, j)] =
          build_extract_lane(b, run, ir_int(b->context, j));
  }
  for (int i = 0; i < layout.count; i += layout.per_register)
    *out_registers++ = gather_vector(b, elements + i, layout.per_register, 1);
}

int fragment_count(const product *p, int side) {
  return block_size(p, side) / instruction_lines(p->matrix, side) * fragment_registers(p->matrix, side);
}

/* Turning a tile once costs less than each subgroup's picking its fragments out of it. */
operand describe_factor(const generator *g, const product_row *matrix, int region, dim_group outer,
                        dim_group depth, bool may_transpose) {
  operand factor = describe_operand(g, region, outer, depth, product_element(matrix), may_transpose);
  factor.is_turned = factor.is_transposed && matrix && !has_quads(matrix) && !hides_sums(matrix);
  return factor;
}

shared_tile make_column_tile(variant *v, const product_row *matrix, const operand *source, int outer,
                             int depth, int stages) {
  if (matrix && matrix->loading == LOADING_BLOCKS)
    return make_paneled_tile(v, source, outer, depth, matrix->k);
  return make_tile(v, source, outer, depth, stages);
}

/* A trial has to show that the driver lays out operands as the row says. So in its steps, each side in turn
 * is put together by the threads, and meets one that the driver has loaded. */
static bool loads_whole(const product *p, int side, int depth) {
  if (p->matrix->loading != LOADING_WHOLE_QUADS) return hides_sums(p->matrix);
  return !ir_get_attr(ir_enclosing(p->variant->op, OP_KERNEL), KEY_TRIAL) || depth / p->matrix->k % 2 == side;
}

static void load_fragment(const product *p, int side, const shared_tile *tile, int line, int depth,
                          ir_value **out_registers) {
  (loads_whole(p, side, depth) || tile->panel ? load_whole : load_runs)(p, side, tile, line, depth,
                                                                        out_registers);
}

ir_value **load_fragments(const product *p, int side, const shared_tile *tile, int depth) {
  ir_builder *b = &p->variant->builder;
  const int total = fragment_count(p, side), each = fragment_registers(p->matrix, side);
  ir_value **registers = ARENA_NEW(b->context->arena, ir_value *, (size_t)total);
  const bool is_wide = tile->source.element == ELEMENT_F32;
  /* ldmatrix transposes 16-bit elements only. */
  if (p->matrix->loading == LOADING_QUADS && !(is_wide && tile->source.is_transposed)) {
    for (int first = 0, count = MAX_MATRICES; first < total; first += count) {
      while (first + count > total) count /= 2;
      load_matrices(p, side, tile, depth, first, count, registers + first);
    }
  } else {
    for (int first = 0; first < total; first += each)
      load_fragment(p, side, tile, first / each * instruction_lines(p->matrix, side), depth,
                    registers + first);
  }
  /* The instruction would truncate, and that bias grows from layer to layer. */
  for (int i = 0; is_wide && i < total; i++) registers[i] = build_unary(b, OP_ROUND_TF32, registers[i]);
  return registers;
}

bool takes_sums_as_fragments(const product_row *matrix) {
  if (!matrix || has_quads(matrix)) return matrix;
  return matrix->a.count == held_line(matrix, SIDE_COLUMNS, matrix->k) &&
         matrix->a.column_per_group == matrix->c.column_per_group;
}

interleaving fragment_order(const product_row *matrix) {
  if (!has_quads(matrix) || matrix->a.column_per_position == matrix_run(matrix)) return (interleaving){0};
  return (interleaving){.unit = 1, .holders = matrix_run(matrix), .run = matrix_holders(matrix)};
}

ir_value **sums_as_fragments(const product *p, int depth) {
  ir_builder *b = &p->variant->builder;
  side_layout layout = layout_of(p->matrix, SIDE_ROWS);
  int total = fragment_count(p, SIDE_ROWS);
  ir_value **registers = ARENA_NEW(b->context->arena, ir_value *, (size_t)total);
  for (int i = 0; i < total; i++) {
    int row = held_line(p->matrix, SIDE_ROWS, register_line(&layout, i));
    int column = held_line(p->matrix, SIDE_COLUMNS, depth) +
                 rank_among(layout.depths, layout.count, register_depth(&layout, i));
    ir_value *sums = neighbouring_sums(b, &p->sums, row, column, layout.per_register);
    registers[i] = p->matrix->left == OPERAND_TF32 ? build_unary(b, OP_ROUND_TF32, sums)
                                                   : build_float_cast(b, sums, product_element(p->matrix));
  }
  return registers;
}

typedef struct loaded_fragments {
  const product_row *matrix;
  ir_value *const *sides[2];
} loaded_fragments;

static operand_registers pick_fragment(const loaded_fragments *loaded, int side, int number) {
  operand_registers picked = {0};
  const int count = fragment_registers(loaded->matrix, side);
  for (int i = 0; i < count; i++) picked.at[i] = loaded->sides[side][number * count + i];
  return picked;
}

static operand_registers row_fragment(ir_builder *b, int first, int count, const void *state) {
  (void)b;
  return pick_fragment(state, SIDE_ROWS, first / count);
}

static operand_registers column_fragment(ir_builder *b, int first, int count, const void *state) {
  (void)b;
  return pick_fragment(state, SIDE_COLUMNS, first / count);
}

void multiply_fragments(product *p, ir_value *const *rows, ir_value *const *columns) {
  const loaded_fragments loaded = {p->matrix, {rows, columns}};
  add_step(&p->variant->builder, &p->sums, &(step_operands){row_fragment, column_fragment, &loaded});
}

typedef struct pending_columns {
  loaded_fragments loaded; /* first, for row_fragment */
  ir_value **registers;
  const product *product;
  const shared_tile *tile;
  int depth;
} pending_columns;

static operand_registers pending_fragment(ir_builder *b, int first, int count, const void *state) {
  const pending_columns *c = state;
  ir_value **own = c->registers + first / count * fragment_registers(c->loaded.matrix, SIDE_COLUMNS);
  if (!*own) load_fragment(c->product, SIDE_COLUMNS, c->tile, first, c->depth, own);
  return column_fragment(b, first, count, &c->loaded);
}

/* Without quads, fragments take many registers, so each of the columns is loaded just before it is needed. */
void multiply_by_tile(product *p, ir_value *const *rows, const shared_tile *columns, int depth) {
  if (has_quads(p->matrix)) {
    multiply_fragments(p, rows, load_fragments(p, SIDE_COLUMNS, columns, depth));
    return;
  }
  ir_builder *b = &p->variant->builder;
  ir_value **registers = ARENA_NEW(b->context->arena, ir_value *, (size_t)fragment_count(p, SIDE_COLUMNS));
  const pending_columns pending = {{p->matrix, {rows, registers}}, registers, p, columns, depth};
  add_step(b, &p->sums, &(step_operands){row_fragment, pending_fragment, &pending});
}

/* Short sums take two steps together, which halves their additions. */
void multiply_matrix_tiles(product *p, const shared_tile *rows, const shared_tile *columns) {
  const int k = p->matrix->k;
  if (!p->matrix->has_short_sums || rows->depth % (2 * k)) {
    for (int depth = 0; depth < rows->depth; depth += k)
      multiply_by_tile(p, load_fragments(p, SIDE_ROWS, rows, depth), columns, depth);
    return;
  }
  for (int depth = 0; depth < rows->depth; depth += 2 * k) {
    loaded_fragments loaded[2];
    step_operands steps[2];
    for (int i = 0; i < 2; i++) {
      ir_value **left = load_fragments(p, SIDE_ROWS, rows, depth + i * k);
      loaded[i] =
          (loaded_fragments){p->matrix, {left, load_fragments(p, SIDE_COLUMNS, columns, depth + i * k)}};
      steps[i] = (step_operands){row_fragment, column_fragment, &loaded[i]};
    }
    add_fragment_steps(&p->variant->builder, &p->sums, steps, 2);
  }
}

/* Each subgroup has room for one instruction's sums, and so waits for no other. */
static ir_value *make_revealing_room(const product *p) {
  const int64_t dims[] = {(int64_t)p->schedule.parts[SIDE_ROWS] * p->schedule.parts[SIDE_COLUMNS],
                          p->matrix->m, p->matrix->n};
  ir_value *room = variant_buffer(p->variant, product_sum_element(p->matrix), dims, COUNT_OF(dims), false);
  ir_set_int(room->op, KEY_ORDERED, 1);
  return room;
}

static void reveal_fragment(product *p, ir_value *room, int row, int column) {
  ir_builder *b = &p->variant->builder;
  const expr *subgroup = expr_div_int(p->variant->thread, p->matrix->threads), *zero = ir_int(b->context, 0);
  const int count = p->matrix->c.count;
  ir_op *store = build_access(b, OP_STORE_MATRIX, NULL, room, (const expr *[]){subgroup, zero, zero});
  name_instruction(store, p->matrix);
  for (int i = 0; i < count; i++) ir_add_operand(store, *fragment_sum(&p->sums, row, column, i));
  build_op(b, OP_SUBGROUP_BARRIER, NULL, 0);
  const expr *at[] = {subgroup, own_sum_line(p, SIDE_ROWS),
                      expr_add(own_sum_line(p, SIDE_COLUMNS), begin_run(b, count))};
  ir_value *run = end_run(b, count, build_load(b, room, at));
  for (int i = 0; i < count; i++)
    *fragment_sum(&p->sums, row, column, i) = build_extract_lane(b, run, ir_int(b->context, i));
  build_op(b, OP_SUBGROUP_BARRIER, NULL, 0);
}

void reveal_sums(product *p) {
  if (!hides_sums(p->matrix)) return;
  ir_value *room = make_revealing_room(p);
  for (int row = 0; row < block_size(p, SIDE_ROWS); row += p->matrix->m)
    for (int column = 0; column < block_size(p, SIDE_COLUMNS); column += p->matrix->n)
      reveal_fragment(p, room, row, column);
}

/* One instruction's columns at a time, so that few sums are held twice. */
void add_to_revealed_sums(product *p, const shared_tile *rows, const shared_tile *columns) {
  const product_row *matrix = p->matrix;
  ir_builder *b = &p->variant->builder;
  ir_value *room = make_revealing_room(p), *right[MAX_OPERAND_REGISTERS];
  ir_value ***left = ARENA_NEW(b->context->arena, ir_value **, (size_t)(rows->depth / matrix->k));
  for (int depth = 0; depth < rows->depth; depth += matrix->k)
    left[depth / matrix->k] = load_fragments(p, SIDE_ROWS, rows, depth);
  for (int column = 0; column < block_size(p, SIDE_COLUMNS); column += matrix->n) {
    product part = *p;
    part.sums = start_sums(b, matrix, p->sums.rows, held_line(matrix, SIDE_COLUMNS, matrix->n), 1);
    for (int depth = 0; depth < rows->depth; depth += matrix->k) {
      load_fragment(p, SIDE_COLUMNS, columns, column, depth, right);
      multiply_fragments(&part, left[depth / matrix->k], right);
    }
    for (int row = 0; row < block_size(p, SIDE_ROWS); row += matrix->m) {
      reveal_fragment(&part, room, row, 0);
      for (int i = 0; i < matrix->c.count; i++) {
        ir_value **sum = fragment_sum(&p->sums, row, column, i);
        *sum = build_binary(b, OP_ADDF, *sum, *fragment_sum(&part.sums, row, 0, i));
      }
    }
  }
}

int64_t revealing_bytes(const product_row *matrix, product_schedule schedule) {
  if (!hides_sums(matrix)) return 0;
  return (int64_t)product_threads(matrix, schedule) * matrix->c.count * REGISTER_BYTES;
}

/* Of each two tiles, the even thread of a pair takes both threads' part of the first, and the odd one of
 * the second. */
void double_matrix_run(product *p) {
  held_lines *columns = &p->lines[SIDE_COLUMNS];
  const int run = columns->run;
  const expr *pair = expr_mul_int(expr_div_int(own_position(p), 2), 2 * run);
  const expr *tile = expr_mul_int(expr_mod_int(p->variant->thread, 2), p->matrix->n);
  const expr *own = expr_add(block_start(p, SIDE_COLUMNS), expr_add(pair, tile));
  for (int first = 0; first < columns->count; first += 2 * run)
    for (int i = 0; i < 2 * run; i++)
      columns->at[first + i] = expr_add_int(own, first / run * p->matrix->n + i);
  columns->run = 2 * run;
}

void trade_sums(product *p, int start, int end) {
  ir_builder *b = &p->variant->builder;
  const int run = matrix_run(p->matrix);
  ir_value *is_even = build_less(b, expr_mod_int(p->variant->thread, 2), ir_int(b->context, 1));
  for (int first = start; first < end; first += 2 * run)
    for (int row = 0; row < p->lines[SIDE_ROWS].count; row++)
      for (int i = first; i < first + run; i++) {
        ir_value *low = sum_at(p, row, i), *high = sum_at(p, row, i + run);
        ir_value *traded = build_unary(b, OP_SHUFFLE_XOR, build_select(b, is_even, high, low));
        ir_set_int(traded->op, KEY_MASK, 1);
        set_sums(&p->sums, row, i, build_select(b, is_even, low, traded));
        set_sums(&p->sums, row, i + run, build_select(b, is_even, traded, high));
      }
}
