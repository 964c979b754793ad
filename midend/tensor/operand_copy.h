/* A copy of a contraction's lhs that kernels can read in place: with its padding filled in, and with the last
 * index of the depth innermost. A window's copy holds each element of the image once, and any other has one
 * element for each point of the region. */
#ifndef MIDEND_TENSOR_OPERAND_COPY_H
#define MIDEND_TENSOR_OPERAND_COPY_H

#include "midend/ir/core_ops.h"

typedef struct operand_copy {
  const ir_block *region;
  dim_list dims;
  dim_list indices; /* of the element that the region's point needs */
  /* Of a window */
  const ir_op *read, *rounding; /* the second, if there is one, narrows the padded value */
  ir_value *inside, *fill;      /* the region's value where `read` runs, and elsewhere */
  dim_list firsts;              /* of the read's indices */
  int order[IR_MAX_RANK];       /* the read's dimension behind each of the copy's */
} operand_copy;

/* The read through which alone `value` depends on the region's indices, or NULL. */
const ir_op *only_moving_read(ir_value *value, const ir_block *region);
/* `value` is the region's yield or a part of it, and `last` is the last extent of the depth, which may be
 * longer than the op's. False unless it depends on the region's indices through one read alone, whose indices
 * grow with them, and is padded only beyond that tensor's bounds. In a map, `value` lies in a reduction,
 * whose indices count too. */
bool plan_window_copy(const ir_block *region, ir_value *value, const expr *last, operand_copy *out_copy);
/* Puts the dimension that the last index of the depth steps along innermost. False if there is none. */
bool make_depth_contiguous(operand_copy *copy);
operand_copy plan_whole_copy(const ir_block *region, ir_value *value, const expr *last);

ir_value *emit_copied_element(ir_builder *b, const operand_copy *copy, const expr *const *indices);
/* Adds the map before the op, and returns its result. */
ir_value *build_operand_copy(const operand_copy *copy);

#endif
