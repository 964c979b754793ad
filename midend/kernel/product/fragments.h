/* The sums of a subgroup's matrix instruction, which the row's matrix_fragments spread over its threads.
 *
 * A group of subgroups has an instruction of its own, which leaves each subgroup's sums in the same places.
 * It reads its tiles from shared memory itself, and runs beside the threads that started it. */
#ifndef MIDEND_KERNEL_PRODUCT_FRAGMENTS_H
#define MIDEND_KERNEL_PRODUCT_FRAGMENTS_H

#include "midend/kernel/product/sums.h"

enum { SIDE_ROWS, SIDE_COLUMNS };

/* Layouts of this kind allow more: threads that trade sums, and operands that skip shared memory. */
static inline bool has_quads(const product_row *matrix) {
  return matrix && (matrix->loading == LOADING_QUADS || matrix->loading == LOADING_WHOLE_QUADS);
}
static inline int instruction_lines(const product_row *matrix, int side) {
  return side == SIDE_ROWS ? matrix->m : matrix->n;
}

/* How many different ones of a fragment's offsets are smaller than `offset`. */
int rank_among(const uint8_t *offsets, int count, int offset);
/* The number among a thread's rows, or columns, of the one at `offset` in the subgroup's block. */
int held_line(const product_row *matrix, int side, int offset);
/* That an instruction takes of one side, from each thread. */
int fragment_registers(const product_row *matrix, int side);
/* Element `i` of the fragment of sums at that row and column of the block. */
ir_value **fragment_sum(const product_sums *sums, int row, int column, int i);
/* Gives the op what a backend needs to know of the row. */
void name_instruction(ir_op *op, const product_row *matrix);
/* add_step, for such a row. Short sums start from zero, take all of the steps, and are then added in f32. */
void add_fragment_steps(ir_builder *b, product_sums *sums, const step_operands *steps, int count);
void add_sums(ir_builder *b, product_sums *sums, const product_sums *more);

/* Starts a group's instruction on the sums of one block of rows. `operands` are its tiles or registers.
 * Unless it `adds`, it replaces the sums. The caller gives the op its attributes. */
ir_op *start_group_step(ir_builder *b, product_sums *sums, int block, ir_value_list operands, bool adds);
/* Adds the sums to a fence or a wait, so that nothing which touches them can move across it. */
void pass_sums_through(ir_op *passage, product_sums *sums);
void pass_through(ir_op *passage, ir_value **value);

#endif
