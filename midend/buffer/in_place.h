/* Decides which operands may be used in place. Nothing is rewritten here. */
#ifndef MIDEND_BUFFER_IN_PLACE_H
#define MIDEND_BUFFER_IN_PLACE_H

#include "midend/ir/carried.h"

static inline bool is_tensor(const ir_value *value) { return value->type->kind == TYPE_TENSOR; }
/* Whether a use may need the tensor's elements. Naming a core op's destination does not. */
bool use_is_read(const ir_use *use);

/* Whether a core op may write `result` over `tensor`: each of its reads of that tensor is of the element
 * that the same point writes afterwards. */
bool reads_only_where_it_writes(const ir_value *result, const ir_value *tensor);

/* From each tensor of a function to the last op of the function's body that reads it, at any depth. */
hash_map find_last_readers(const ir_op *function);

/* Why an operand needs a buffer of its own. */
typedef struct conflict {
  const char *reason;
  bool needs_copy; /* its elements are defined, and read */
} conflict;

/* From each ir_use that cannot be in place to its conflict. `arguments_are` says what the arguments are if
 * they must not be written, and is otherwise NULL. `callees` is NULL if calls keep their tensors. Otherwise
 * it holds what earlier calls found out about the functions that this one calls, and gains this one. */
hash_map find_conflicts(const ir_op *function, const char *arguments_are, hash_map *callees);

#endif
