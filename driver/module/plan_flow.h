/* The steps of a launch plan that decide what comes next: assertions, reads, reservations and jumps. */
#ifndef DRIVER_MODULE_PLAN_FLOW_H
#define DRIVER_MODULE_PLAN_FLOW_H

#include "driver/module/plan_operands.h"

/* `add_block` writes the steps of a region. */
void add_host_op(plan_builder *b, const ir_op *op, void (*add_block)(plan_builder *b, const ir_block *block));
void add_assertion(plan_builder *b, const ir_op *op, int64_t condition, const char *message);
void add_reservation(plan_builder *b, buffer_space space, int64_t index, int64_t kept_bytes);
/* A tw.place of the output, or NULL if it gets its memory as soon as its sizes are known. */
const ir_op *placing_of(const plan_builder *b, const signature_tensor *output);
word_vec output_shape(plan_builder *b, const signature_tensor *output);
void reserve_output(plan_builder *b, const signature_tensor *output);
bool is_known_from_inputs(const plan_builder *b, const expr *size);

typedef VEC(const void *) waiting_list;

void find_binders(plan_builder *b);
/* False if the inputs and the steps written so far bind all the symbols of these sizes. Otherwise `item`
 * joins the list that `waiting` has for the op which binds the latest of the others. */
bool wait_for_symbols(plan_builder *b, hash_map *waiting, const void *item, const expr *const *sizes,
                      int count);

#endif
