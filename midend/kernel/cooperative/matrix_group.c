/* Products by the matrix instruction of a group of subgroups. It reads its tiles from shared memory itself,
 * and runs beside the threads that started it. Each subgroup holds its sums as the plain instruction would
 * leave them, so only the multiplication differs. */
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/product.h"

/* Where values are kept, so that an op's results can replace them. */
typedef VEC(ir_value **) place_list;

static void add_sums(place_list *places, const product *p) {
  for (int column = 0; column < p->schedule.size[SIDE_COLUMNS]; column += p->matrix->n)
    for (int i = 0; i < p->matrix->c.count; i++)
      VEC_PUSH(p->variant->builder.context->arena, places, fragment_sum(p, 0, column, i));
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

static void multiply_once(product *p, ir_value_list operands, const shared_tile *rows,
                          const shared_tile *columns, bool adds) {
  ir_builder *b = &p->variant->builder;
  place_list sums = {0};
  add_sums(&sums, p);
  for (size_t i = 0; adds && i < sums.count; i++) VEC_PUSH(b->context->arena, &operands, *sums.items[i]);
  ir_op *mma = build_op(b, OP_GROUP_MMA, operands.items, (int)operands.count);
  const int64_t shape[] = {(int64_t)p->target->matrix_group->subgroups * p->matrix->m, columns->outer,
                           p->matrix->k};
  ir_set_attr(mma, "shape", attr_ints(b->context, shape, 3));
  ir_set_attr(mma, "panels",
              attr_ints(b->context, (int64_t[]){panel_stride(rows), panel_stride(columns)}, 2));
  VEC_FOR_EACH (sum, &sums) **sum = ir_add_result(mma, (**sum)->type);
}

void start_group_product(product *p, const expr *subgroup, const shared_tile *rows,
                         const shared_tile *columns, bool adds) {
  ir_builder *b = &p->variant->builder;
  const int subgroups = p->target->matrix_group->subgroups;
  const expr *first_row = expr_mul_int(expr_div_int(subgroup, subgroups), (int64_t)subgroups * p->matrix->m);
  place_list inputs = {0};
  if (adds) add_sums(&inputs, p);
  build_passage(b, OP_GROUP_FENCE, &inputs);
  for (int depth = 0; depth < columns->depth; depth += p->matrix->k) {
    ir_value_list operands = {0};
    add_tile(b, &operands, columns, ir_int(b->context, 0), depth);
    add_tile(b, &operands, rows, first_row, depth);
    multiply_once(p, operands, rows, columns, adds || depth > 0);
  }
  build_op(b, OP_GROUP_COMMIT, NULL, 0);
}

void start_group_product_of_sums(product *p, const product *rows, const shared_tile *columns) {
  ir_builder *b = &p->variant->builder;
  const int count = p->matrix->a.count * element_bytes(columns->source.element) / element_bytes(ELEMENT_F32);
  place_list inputs = {0};
  for (int depth = 0; depth < columns->depth; depth += p->matrix->k) {
    ir_value **fragments = sums_as_fragments(rows, depth);
    for (int i = 0; i < count; i++) VEC_PUSH(b->context->arena, &inputs, &fragments[i]);
  }
  add_sums(&inputs, p);
  build_passage(b, OP_GROUP_FENCE, &inputs);
  for (int depth = 0, next = 0; depth < columns->depth; depth += p->matrix->k) {
    ir_value_list operands = {0};
    add_tile(b, &operands, columns, ir_int(b->context, 0), depth);
    for (int i = 0; i < count; i++) VEC_PUSH(b->context->arena, &operands, *inputs.items[next + i]);
    next += count;
    multiply_once(p, operands, NULL, columns, true);
  }
  build_op(b, OP_GROUP_COMMIT, NULL, 0);
}

void finish_group_products(ir_builder *b, int pending, product *const *finished, int count) {
  place_list sums = {0};
  for (int i = 0; i < count; i++) add_sums(&sums, finished[i]);
  ir_set_int(build_passage(b, OP_GROUP_WAIT, &sums), "pending", pending);
}
