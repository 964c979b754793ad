/* What the host does between kernels: it reads sizes back, branches and loops. These ops stand in the entry,
 * or in each other's regions. A while-loop that doubles a tensor's length:
 *
 *   ir_value *slot = build_slot(b);
 *   build_keep(b, slot, x);
 *   begin_host_loop(b, NULL, NULL);
 *     build_slot_sizes(b, slot, (const expr *[]){length}, 1);
 *     ir_value *now = build_fetch(b, slot, type_of_length);
 *     ... kernels compute `is_done` and `longer` from `now` ...
 *     build_read_sizes(b, is_done, &done, 1);
 *     build_leave(b, expr_add_int(done, -1));
 *     build_keep(b, slot, longer);
 *   end_region(b);
 *
 * A symbol is bound by one op, and may be used from there to the end of that op's block. */
#ifndef MIDEND_IR_HOST_FLOW_H
#define MIDEND_IR_HOST_FLOW_H

#include "midend/ir/builder.h"

/* Binds new symbols to the elements of an i64 tensor that has `count` of them. A value outside its symbol's
 * range fails the run with the builder's location and the symbol's label. */
void build_read_sizes(ir_builder *b, ir_value *tensor, const expr *const *symbols, int count);

/* A slot holds a copy of one tensor at a time, always of one element type and rank. */
ir_value *build_slot(ir_builder *b);
void build_keep(ir_builder *b, ir_value *slot, ir_value *tensor);
/* Lengthens the slot's tensor along axis 0, in amortized linear time. Something must have been kept first.
 * The run fails if the other dimensions differ, unless the length so far is 0. */
void build_append(ir_builder *b, ir_value *slot, ir_value *tensor);
/* Binds new symbols to the dimensions of the slot's tensor: one per axis, or NULL where it is known. */
void build_slot_sizes(ir_builder *b, ir_value *slot, const expr *const *symbols, int rank);
/* `type` must be that of the slot's tensor. */
ir_value *build_fetch(ir_builder *b, ir_value *slot, const ir_type *type);
/* Only some of the elements, in any shape: those from number `first` on, in row-major order. */
ir_value *build_partial_fetch(ir_builder *b, ir_value *slot, const ir_type *type, const expr *first);

/* Gives an output of the entry its memory here, with the sizes of `type`. A slot, unless NULL, takes those
 * sizes.
 */
ir_value *build_place(ir_builder *b, ir_value *output, ir_value *slot, const ir_type *type);
/* Says that a placed output's rows along `axis`, before `first`, are those of the input `past`. The results
 * stand for the two, each with as many rows as it has room for. It binds new symbols, in this order. */
enum { GROW_PAST_ROOM, GROW_ROOM, GROW_IS_IN_PLACE, GROW_SYMBOL_COUNT };
ir_op *build_grow(ir_builder *b, ir_value *past, ir_value *placed, int axis, const expr *first);
/* For the arguments of an entry whose outputs have become arguments. */
bool is_entry_input(const ir_value *value);
bool is_entry_output(const ir_value *value);

/* The first region runs if `condition` is at least 0, and otherwise the second. end_region ends the last. */
void begin_host_branch(ir_builder *b, const expr *condition);
void begin_host_else(ir_builder *b);
/* Runs `count` times, or until it is left if that is NULL. `counter` is NULL, or a new symbol that counts
 * from 0. end_region ends it. */
void begin_host_loop(ir_builder *b, const expr *count, const expr *counter);
/* Leaves the loop in whose body it stands if `condition` is at least 0. */
void build_leave(ir_builder *b, const expr *condition);

static inline bool is_host_flow(const ir_op *op) { return op->opcode == OP_BRANCH || op->opcode == OP_LOOP; }
/* The symbols that an op binds, as an array of expressions, or NULL. */
static inline const ir_attr *symbols_bound_by(const ir_op *op) {
  return ir_has_trait(op, TRAIT_HOST) ? ir_get_attr(op, KEY_SYMBOLS) : NULL;
}
/* The ops of a function's body and of the host regions in it, parents first. */
ir_op_list collect_host_level(const ir_op *function);

/* What is wrong with a host op, or NULL. */
const char *ir_verify_host_op(const ir_op *op);

#endif
