#include "midend/kernel/product/fragments.h"

enum { REGISTER_BYTES = 4 };

int rank_among(const uint8_t *offsets, int count, int offset) {
  int rank = 0;
  for (int i = 0; i < count; i++) {
    int first = 0;
    while (offsets[first] != offsets[i]) first++;
    rank += first == i && offsets[i] < offset;
  }
  return rank;
}

int held_line(const product_row *matrix, int side, int offset) {
  int size = side == SIDE_ROWS ? matrix->m : matrix->n;
  const uint8_t *offsets = side == SIDE_ROWS ? matrix->c.rows : matrix->c.columns;
  const int count = matrix->c.count;
  return offset / size * rank_among(offsets, count, size) + rank_among(offsets, count, offset % size);
}

int fragment_registers(const product_row *matrix, int side) {
  if (matrix->loading == LOADING_HIDDEN) return 1;
  return (side == SIDE_ROWS ? matrix->a : matrix->b).count * element_bytes(product_element(matrix)) /
         REGISTER_BYTES;
}

/* Of the subgroup's block. */
static int count_lines(const product_sums *sums, int side) {
  const int size = side == SIDE_ROWS ? sums->product->m : sums->product->n;
  const int held = held_line(sums->product, side, size);
  return held ? (side == SIDE_ROWS ? sums->rows : sums->vectors) / held * size : 0;
}

ir_value **fragment_sum(const product_sums *sums, int row, int column, int i) {
  const product_row *matrix = sums->product;
  return &sums->held.items[held_line(matrix, SIDE_ROWS, row + matrix->c.rows[i]) * sums->vectors +
                           held_line(matrix, SIDE_COLUMNS, column + matrix->c.columns[i])];
}

static void name_types(ir_op *mma, const product_row *matrix) {
  if (product_element(matrix) != ELEMENT_I8) return;
  ir_set_string(
      mma, KEY_TYPES,
      arena_format(mma->context->arena, "%s.%s", operand_name(matrix->left), operand_name(matrix->right)));
}

void name_instruction(ir_op *op, const product_row *matrix) {
  ir_set_attr(op, KEY_SHAPE, attr_ints(op->context, (int64_t[]){matrix->m, matrix->n, matrix->k}, 3));
  if (matrix->loading != LOADING_QUADS) ir_set_string(op, KEY_INSTRUCTION, matrix->instruction);
}

/* `held` are the sums of one instruction, at that row and column of the block. */
static void multiply_once(ir_builder *b, const product_row *matrix, const step_operands *operands, int row,
                          int column, ir_value **held) {
  const operand_registers sides[] = {operands->left(b, row, matrix->m, operands->state),
                                     operands->right(b, column, matrix->n, operands->state)};
  ir_value *inputs[2 * MAX_OPERAND_REGISTERS + MAX_FRAGMENT];
  int count = 0;
  for (int side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
    for (int i = 0; i < fragment_registers(matrix, side); i++) inputs[count++] = sides[side].at[i];
  for (int i = 0; i < matrix->c.count; i++) inputs[count++] = held[i];
  ir_op *mma = build_op(b, OP_MMA, inputs, count);
  name_instruction(mma, matrix);
  name_types(mma, matrix);
  for (int i = 0; i < matrix->c.count; i++) held[i] = ir_add_result(mma, held[i]->type);
}

void add_fragment_steps(ir_builder *b, product_sums *sums, const step_operands *steps, int count) {
  const product_row *matrix = sums->product;
  for (int column = 0; column < count_lines(sums, SIDE_COLUMNS); column += matrix->n)
    for (int row = 0; row < count_lines(sums, SIDE_ROWS); row += matrix->m) {
      ir_value *held[MAX_FRAGMENT];
      for (int i = 0; i < matrix->c.count; i++) {
        held[i] = *fragment_sum(sums, row, column, i);
        if (matrix->has_short_sums) held[i] = build_zero(b, held[i]->type);
      }
      for (int step = 0; step < count; step++) multiply_once(b, matrix, &steps[step], row, column, held);
      for (int i = 0; i < matrix->c.count; i++) {
        ir_value **sum = fragment_sum(sums, row, column, i);
        *sum = matrix->has_short_sums ? build_binary(b, OP_ADDF, *sum, held[i]) : held[i];
      }
    }
}

void add_sums(ir_builder *b, product_sums *sums, const product_sums *more) {
  for (size_t i = 0; i < sums->held.count; i++)
    sums->held.items[i] = build_binary(b, OP_ADDF, sums->held.items[i], more->held.items[i]);
}

/* The block's sums in the instruction's order. */
static void chain_block(ir_op *op, product_sums *sums, int block, bool takes_them) {
  for (int column = 0; column < count_lines(sums, SIDE_COLUMNS); column += sums->product->n)
    for (int i = 0; i < sums->product->c.count; i++) {
      ir_value **sum = fragment_sum(sums, block * sums->product->m, column, i);
      if (takes_them) ir_add_operand(op, *sum);
      *sum = ir_add_result(op, (*sum)->type);
    }
}

ir_op *start_group_step(ir_builder *b, product_sums *sums, int block, ir_value_list operands, bool adds) {
  ir_op *mma = build_op(b, OP_GROUP_MMA, operands.items, (int)operands.count);
  name_types(mma, sums->product);
  chain_block(mma, sums, block, adds);
  return mma;
}

void pass_sums_through(ir_op *passage, product_sums *sums) {
  for (int block = 0; block * sums->product->m < count_lines(sums, SIDE_ROWS); block++)
    chain_block(passage, sums, block, true);
}

void pass_through(ir_op *passage, ir_value **value) {
  ir_add_operand(passage, *value);
  *value = ir_add_result(passage, (*value)->type);
}
