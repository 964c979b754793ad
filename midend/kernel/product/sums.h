/* The one interface through which generators multiply: start sums, add a step of left times right, and visit
 * the results. A row of the target's products says which instruction does it, and with no row it is f32
 * multiply-adds. Only the code in this folder knows which register holds which sum.
 *
 *   row        a left operand            a right operand            a held value
 *   none       one f32                   a vector of columns        a row's vector of sums
 *   paired     three f32                 three such vectors         the same
 *   vpdpbusd   4 bytes of one row        4 bytes of each column     the same
 *   smmla      8 bytes of two rows       8 bytes of two columns     2 x 2 sums
 *   mma.sync   a fragment of 16 rows     a fragment of 8 columns    one sum of this thread's
 */
#ifndef MIDEND_KERNEL_PRODUCT_SUMS_H
#define MIDEND_KERNEL_PRODUCT_SUMS_H

#include "midend/ir/builder.h"
#include "midend/target.h"

enum { MAX_OPERAND_REGISTERS = 8 };

/* One thread's sums: `rows` times `vectors` vectors of `lanes` columns. */
typedef struct product_sums {
  const product_row *product;
  int rows, vectors, lanes;
  ir_value_list held; /* opaque, but a loop or a branch may carry them */
} product_sums;

/* Only a subgroup's instruction and the paired product take more than one. */
typedef struct operand_registers {
  ir_value *at[MAX_OPERAND_REGISTERS];
} operand_registers;

/* Each emits the operand of one instruction: for `count` rows, or columns, from `first` on. */
typedef struct step_operands {
  operand_registers (*left)(ir_builder *b, int first, int count, const void *state);
  operand_registers (*right)(ir_builder *b, int first, int count, const void *state);
  const void *state;
} step_operands;

static inline bool is_paired(const product_row *product) { return product && product->left == OPERAND_F32; }
/* The depth of a step, and the types of its operands and its sums. */
static inline int product_depth(const product_row *product) { return product ? product->k : 1; }
static inline ir_element product_element(const product_row *product) {
  return product ? operand_element(product->left) : ELEMENT_F32;
}
static inline ir_element product_sum_element(const product_row *product) {
  return product && operand_is_integer(product->left) ? ELEMENT_I32 : ELEMENT_F32;
}

/* The row that choose-products gave the op, or NULL. */
const product_row *named_product(const ir_op *op, const target *machine);
/* What a region yields, as an element of an operand. A narrow one that was only widened is given back. */
ir_value *as_operand(ir_builder *b, ir_value *element, ir_element wanted);

product_sums start_sums(ir_builder *b, const product_row *product, int rows, int vectors, int lanes);
void add_step(ir_builder *b, product_sums *sums, const step_operands *operands);
/* In its place for the paired product. `join` is OP_ADDF or OP_SUBF. */
void add_paired_step(ir_builder *b, product_sums *sums, const step_operands *operands, ir_opcode join);

/* The sums of one row, for one vector of columns. */
ir_value *sums_at(ir_builder *b, const product_sums *sums, int row, int vector);
/* Replaces them, unless one register holds sums of several rows. */
void set_sums(product_sums *sums, int row, int vector, ir_value *value);
/* For sums of one lane: `count` neighbours as a vector, and all of them in vectors of `lanes` and back. */
ir_value *neighbouring_sums(ir_builder *b, const product_sums *sums, int row, int column, int count);
product_sums join_lanes(ir_builder *b, const product_sums *sums, int lanes);
void split_lanes(ir_builder *b, const product_sums *joined, product_sums *sums);
/* `count` scalars that are `stride` apart. */
ir_value *gather_vector(ir_builder *b, ir_value *const *elements, int count, int stride);

#endif
