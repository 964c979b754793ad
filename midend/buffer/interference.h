/* Whether one write spoils one read, given that their tensors share a buffer. */
#ifndef MIDEND_BUFFER_INTERFERENCE_H
#define MIDEND_BUFFER_INTERFERENCE_H

#include "midend/ir/ir.h"

typedef struct tensor_access {
  const ir_use *use;
  const ir_op *at; /* the op itself, or the core op or linalg op around it */
  size_t step;     /* of that op: in program order, parents first */
  size_t defined;  /* the step of the op that gives the tensor, or whose argument it is */
} tensor_access;

typedef enum { NO_CLASH, READS_LATER, READS_MEANWHILE, READS_NEXT_ITERATION } clash;

/* Whether each op in its regions is a step of its own. */
bool is_control_flow(const ir_op *op);
/* The outermost loop that repeats both ops without defining `value` anew, or NULL. */
const ir_op *loop_repeating(const ir_op *op, const ir_op *other, const ir_value *value);
/* `gives_it` says that the write is what makes the tensor that is read. */
clash clash_of(const tensor_access *read, const tensor_access *write, bool gives_it);

#endif
