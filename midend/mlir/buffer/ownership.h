/* Which value of a source function answers for each buffer.
 *
 * A buffer has one owner at a time. It starts as the allocation, or as the result of the call that made it.
 * When a block ends, each buffer that it owns passes to the first of the values that it is handed on as:
 *
 *   %a = memref.alloc()                      the owners of %a   are  %a
 *   %r = scf.for iter_args(%x = %a) {                      %x        %a, %r
 *     %b = memref.alloc()                                  %b        %b
 *     %v = memref.subview %b                               %v        %b
 *     scf.yield %v }                                       %r        %a, %r
 *
 * A loop's result stands for the argument that becomes it. NULL is the owner of what must not be freed here,
 * such as a constant or a buffer that the program frees itself. A function's arguments own themselves. */
#ifndef MIDEND_MLIR_BUFFER_OWNERSHIP_H
#define MIDEND_MLIR_BUFFER_OWNERSHIP_H

#include "midend/ir/builder.h"

typedef struct ownership {
  arena *pool;
  hash_map owners;  /* ir_value_lists, by value */
  hash_map members; /* of those lists, by value and owner */
  hash_map escaped; /* values that are freed already, or go where they cannot be followed */
  bool has_grown;
} ownership;

ownership *ownership_create(arena *pool);
/* Callees come first. Inlines each call whose results' owners would depend on the path through the callee. */
void find_owners(ownership *o, ir_op *function);

/* One of these owns the storage of a tensor or memref, but which may be known only at run time. */
const ir_value_list *owners_of(ownership *o, ir_value *value);
bool may_be_owned_by(const ownership *o, ir_value *value, const ir_value *owner);
/* The value that `value` always shares its owner with, as a view does, or NULL. */
ir_value *lender_of(ownership *o, const ir_value *value);

/* The loop's result where `value` is the argument that becomes it, and otherwise `value`. */
ir_value *as_owner(ir_value *value);
/* The value of `block` that is this owner, if the block has to free its buffer or hand it on. */
ir_value *owner_in(ir_value *owner, const ir_block *block);
/* What operand `position` of a terminator becomes in its branch or loop, as an owner; or NULL. */
ir_value *receiver_of(const ir_op *terminator, int position);

#endif
