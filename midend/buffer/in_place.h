/* Decides which results may take their destination's buffer. Nothing is rewritten here. */
#ifndef MIDEND_BUFFER_IN_PLACE_H
#define MIDEND_BUFFER_IN_PLACE_H

#include "midend/ir/ir.h"

/* The operand whose buffer a result may take, or NULL where it has none. */
ir_value *destination_of(const ir_value *result);
/* Its position, or -1. */
int destination_position(const ir_value *result);
/* Whether a use needs the tensor's elements. Naming a core op's destination does not. */
bool use_is_read(const ir_use *use);

/* Whether a core op may write `result` over `tensor`: each of its reads of that tensor is of the element
 * that the same point writes afterwards. */
bool reads_only_where_it_writes(const ir_value *result, const ir_value *tensor);

/* From each tensor of a function to the last op of the function's body that reads it, at any depth. */
hash_map find_last_readers(const ir_op *function);

/* From each result that cannot be written in place to a sentence that says why. `arguments_are` says what the
 * arguments are if they must not be written, and is otherwise NULL. */
hash_map find_conflicts(const ir_op *function, const char *arguments_are);

#endif
