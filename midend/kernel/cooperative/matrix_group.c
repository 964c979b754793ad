/* Products by the matrix instruction of a group of subgroups. It reads its tiles from shared memory itself,
 * and runs beside the threads that started it. Each subgroup holds its sums as the plain instruction would
 * leave them, so only the multiplication differs. */
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/product.h"

/* Where values are kept, so that an op's results can replace them. */
typedef VEC(ir_value **) place_list;

/* How many instructions' rows each group takes. */
static int block_count(const product *p) {
  return p->schedule.size[SIDE_ROWS] / p->schedule.parts[SIDE_ROWS] / p->matrix->m;
}

static int block_rows(const product *p) { return p->target->matrix_group->subgroups * p->matrix->m; }

/* A subgroup's rows are not side by side, but a slice of each of its group's blocks. */
product make_group_product(variant *v, const target *machine, const product_row *matrix,
                           product_schedule schedule, const shared_tile *rows, shared_tile *columns) {
  product p = make_product(v, machine, matrix, schedule, rows, columns, 1);
  held_lines *lines = &p.lines[SIDE_ROWS];
  const expr *slice = expr_mod_int(lines->part, machine->matrix_group->subgroups);
  const expr *shift = expr_mul_int(slice, (int64_t)(1 - block_count(&p)) * matrix->m);
  for (int i = 0; i < lines->count; i++) {
    const int64_t block = i / (lines->count / block_count(&p));
    lines->at[i] = expr_add_int(expr_add(lines->at[i], shift), block * (block_rows(&p) - matrix->m));
  }
  return p;
}

static void add_block_sums(place_list *places, const product *p, int block) {
  for (int column = 0; column < p->schedule.size[SIDE_COLUMNS]; column += p->matrix->n)
    for (int i = 0; i < p->matrix->c.count; i++)
      VEC_PUSH(p->variant->builder.context->arena, places, fragment_sum(p, block * p->matrix->m, column, i));
}

static void add_sums(place_list *places, const product *p) {
  for (int block = 0; block < block_count(p); block++) add_block_sums(places, p, block);
}

/* Values pass through a fence or a wait, so that nothing which touches them can move across it. */
static ir_op *build_passage(ir_builder *b, ir_opcode opcode, const place_list *places) {
  ir_op *op = build_op(b, opcode, NULL, 0);
  VEC_FOR_EACH (place, places) {
    ir_add_operand(op, **place);
    **place = ir_add_result(op, (**place)->type);
  }
  return op;
}

static void add_tile(ir_builder *b, ir_value_list *operands, const shared_tile *tile, const expr *line,
                     int depth) {
  const expr *at[MAX_TILE_RANK];
  tile_indices(tile, line, ir_int(b->context, depth), at);
  VEC_PUSH(b->context->arena, operands, tile->buffer);
  for (int i = 0; i < tile->buffer->type->rank; i++)
    VEC_PUSH(b->context->arena, operands, build_index(b, at[i]));
}

static int64_t panel_stride(const shared_tile *tile) {
  return tile && tile->source.is_transposed ? tile->buffer->type->strides[1]->constant : 0;
}

static void multiply_once(product *p, int block, ir_value_list operands, const shared_tile *rows,
                          const shared_tile *columns, bool adds) {
  ir_builder *b = &p->variant->builder;
  place_list sums = {0};
  add_block_sums(&sums, p, block);
  for (size_t i = 0; adds && i < sums.count; i++) VEC_PUSH(b->context->arena, &operands, *sums.items[i]);
  ir_op *mma = build_op(b, OP_GROUP_MMA, operands.items, (int)operands.count);
  const int64_t shape[] = {block_rows(p), columns->outer, p->matrix->k};
  ir_set_attr(mma, KEY_SHAPE, attr_ints(b->context, shape, 3));
  ir_set_attr(mma, KEY_PANELS,
              attr_ints(b->context, (int64_t[]){panel_stride(rows), panel_stride(columns)}, 2));
  VEC_FOR_EACH (sum, &sums) **sum = ir_add_result(mma, (**sum)->type);
}

void start_group_product(product *p, const expr *subgroup, const shared_tile *rows,
                         const shared_tile *columns, bool adds) {
  ir_builder *b = &p->variant->builder;
  const expr *group = expr_div_int(subgroup, p->target->matrix_group->subgroups);
  const expr *first_row = expr_mul_int(group, (int64_t)block_count(p) * block_rows(p));
  place_list inputs = {0};
  if (adds) add_sums(&inputs, p);
  build_passage(b, OP_GROUP_FENCE, &inputs);
  for (int depth = 0; depth < columns->depth; depth += p->matrix->k)
    for (int block = 0; block < block_count(p); block++) {
      ir_value_list operands = {0};
      add_tile(b, &operands, columns, ir_int(b->context, 0), depth);
      add_tile(b, &operands, rows, expr_add_int(first_row, (int64_t)block * block_rows(p)), depth);
      multiply_once(p, block, operands, rows, columns, adds || depth > 0);
    }
  build_op(b, OP_GROUP_COMMIT, NULL, 0);
}

static int fragment_registers(const product *p) {
  return p->matrix->a.count * element_bytes(product_element(p->matrix)) / element_bytes(ELEMENT_F32);
}

ir_value_list all_sums_as_fragments(const product *p) {
  ir_value_list all = {0};
  for (int depth = 0; depth < p->schedule.size[SIDE_COLUMNS]; depth += p->matrix->k) {
    ir_value **fragments = sums_as_fragments(p, depth);
    for (int i = 0; i < fragment_registers(p); i++)
      VEC_PUSH(p->variant->builder.context->arena, &all, fragments[i]);
  }
  return all;
}

void start_group_product_of_fragments(product *p, ir_value_list rows, const shared_tile *columns) {
  ir_builder *b = &p->variant->builder;
  const int count = fragment_registers(p);
  place_list inputs = {0};
  VEC_FOR_EACH (fragment, &rows) VEC_PUSH(b->context->arena, &inputs, fragment);
  add_sums(&inputs, p);
  build_passage(b, OP_GROUP_FENCE, &inputs);
  for (int depth = 0, next = 0; depth < columns->depth; depth += p->matrix->k) {
    ir_value_list operands = {0};
    add_tile(b, &operands, columns, ir_int(b->context, 0), depth);
    for (int i = 0; i < count; i++) VEC_PUSH(b->context->arena, &operands, *inputs.items[next + i]);
    next += count;
    multiply_once(p, 0, operands, NULL, columns, true);
  }
  build_op(b, OP_GROUP_COMMIT, NULL, 0);
}

void finish_group_products(ir_builder *b, int pending, product *const *finished, int count) {
  place_list sums = {0};
  for (int i = 0; i < count; i++) add_sums(&sums, finished[i]);
  ir_set_int(build_passage(b, OP_GROUP_WAIT, &sums), KEY_PENDING, pending);
}
