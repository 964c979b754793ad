/* The steps of a launch plan that decide what comes next: assertions, reads, reservations and jumps. */
#ifndef DRIVER_PLAN_FLOW_H
#define DRIVER_PLAN_FLOW_H

#include "driver/plan_operands.h"

/* `add_block` writes the steps of a region. */
void add_host_op(plan_builder *b, const ir_op *op, void (*add_block)(plan_builder *b, const ir_block *block));
void add_assertion(plan_builder *b, const ir_op *op, int64_t condition, const char *message);
void add_reservation(plan_builder *b, buffer_space space, int64_t index, int64_t kept_bytes);
/* Reserves each output whose shape the symbols bound so far have completed. */
void reserve_sized_outputs(plan_builder *b);
bool is_known_from_inputs(const plan_builder *b, const expr *size);
/* Whether the inputs and the steps written so far bind all its symbols. */
bool is_known_by_now(const plan_builder *b, const expr *size);

#endif
