/* A cursor that emits ops. Its calls return values, so emitting code reads like arithmetic:
 *
 *   const expr *i = begin_for(b, zero, count, 1);
 *   build_store(b, build_binary(b, OP_MULF, build_load(b, x, &i), scale), y, &i);
 *   end_region(b);
 *
 * A begin_* call moves the cursor into the new op's region, and end_region moves it back out. */
#ifndef MIDEND_IR_BUILDER_H
#define MIDEND_IR_BUILDER_H

#include "midend/ir/ir.h"

typedef struct ir_builder {
  ir_context *context;
  ir_block *block;
  ir_op *before; /* NULL for the end of the block */
  const char *location;
} ir_builder;

/* Each takes its location from the op, or from the block's parent. */
ir_builder builder_before(ir_op *op);
ir_builder builder_after(ir_op *op);
ir_builder builder_at_start(ir_block *block);
ir_builder builder_at_end(ir_block *block);
void builder_enter(ir_builder *b, ir_block *region); /* moves to its end, and keeps the location */

/* An op with no results yet, and one with a single result. */
ir_op *build_op(ir_builder *b, ir_opcode opcode, ir_value *const *operands, int count);
ir_value *build_value(ir_builder *b, ir_opcode opcode, const ir_type *type, ir_value *const *operands,
                      int count);

/* A vector type gives a splat. The value is wrapped or rounded to the element type. */
ir_value *build_int(ir_builder *b, const ir_type *type, int64_t value);
ir_value *build_float(ir_builder *b, const ir_type *type, double value);
ir_value *build_zero(ir_builder *b, const ir_type *type);
ir_value *build_bool(ir_builder *b, bool value);
ir_value *build_tensor_constant(ir_builder *b, const ir_type *type, const void *data);
/* Whether `value` is a scalar or splat constant of that kind. */
bool ir_match_int(const ir_value *value, int64_t *out_value);
bool ir_match_float(const ir_value *value, double *out_value);

ir_value *build_unary(ir_builder *b, ir_opcode opcode, ir_value *x);
ir_value *build_binary(ir_builder *b, ir_opcode opcode, ir_value *x, ir_value *y);
ir_value *build_fma(ir_builder *b, ir_value *x, ir_value *y, ir_value *addend);
ir_value *build_cmpi(ir_builder *b, cmpi_predicate predicate, ir_value *x, ir_value *y);
ir_value *build_cmpf(ir_builder *b, cmpf_predicate predicate, ir_value *x, ir_value *y);
/* The condition has as many lanes as the values. */
ir_value *build_select(ir_builder *b, ir_value *condition, ir_value *if_true, ir_value *if_false);
ir_value *build_cast(ir_builder *b, ir_opcode opcode, ir_value *x, ir_element to);
/* Between float types; nothing where `x` already has that one. */
ir_value *build_float_cast(ir_builder *b, ir_value *x, ir_element to);
/* `x` may be NULL, meaning true. */
ir_value *build_and(ir_builder *b, ir_value *x, ir_value *y);
/* x < y, as a constant where bounds decide it. */
ir_value *build_less(ir_builder *b, const expr *x, const expr *y);

/* A scalar in each of `lanes` lanes; nothing where `x` already has that many. */
ir_value *build_broadcast(ir_builder *b, ir_value *x, int lanes);
/* On a scalar these read and replace the scalar itself. */
ir_value *build_extract_lane(ir_builder *b, ir_value *vector, const expr *lane);
ir_value *build_insert_lane(ir_builder *b, ir_value *x, ir_value *vector, const expr *lane);
/* Lane i is lane `picks[i]` of `x` followed by `y`. */
ir_value *build_shuffle(ir_builder *b, ir_value *x, ir_value *y, const int64_t *picks, int count);
/* `count` vectors of one type, a power of two of them and `step` apart, end to end. */
ir_value *build_concatenation(ir_builder *b, ir_value *const *parts, int count, int step);

/* tensor.empty or memref.alloc, by the type. */
ir_value *build_allocation(ir_builder *b, const ir_type *type);
/* An op whose operands are `value` (unless NULL), `target`, and one index per dimension of it. */
ir_op *build_access(ir_builder *b, ir_opcode opcode, ir_value *value, ir_value *target,
                    const expr *const *indices);
/* tensor.extract or memref.load, and tw.write or memref.store, by the target's type. */
ir_value *build_load(ir_builder *b, ir_value *target, const expr *const *indices);
ir_op *build_store(ir_builder *b, ir_value *value, ir_value *target, const expr *const *indices);

ir_op *ir_create_module(ir_context *context); /* at the tensor level */
/* OP_FUNC or OP_KERNEL, with no arguments yet. */
ir_op *begin_function(ir_builder *b, ir_opcode opcode, const char *name);

/* Returns the induction variable. */
const expr *begin_for(ir_builder *b, const expr *lower, const expr *upper, int64_t step);
/* Also carries `count` values: on return `carried` holds the body's arguments in place of the initial
 * values, and end_loop turns the next iteration's values into the loop's results. */
const expr *begin_loop(ir_builder *b, const expr *lower, const expr *upper, int64_t step, ir_value **carried,
                       int count);
void end_loop(ir_builder *b, ir_value **carried, int count);

/* An `if` without results needs no else: end_region supplies an empty one. */
ir_op *begin_if(ir_builder *b, ir_value *condition);
/* Ends the then region, whose `values` give the op its result types. */
void begin_else(ir_builder *b, ir_value *const *values, int count);

/* Runs the body for each of `width` lanes, or for the first `active` where that is not NULL. A yielded
 * scalar becomes a vector result, unspecified in inactive lanes. Returns the lane. */
const expr *begin_lanes(ir_builder *b, int width, const expr *active);

/* Adds the terminator, and returns the op that the cursor now stands after. */
ir_op *end_region(ir_builder *b);
ir_op *end_region_with(ir_builder *b, ir_value *const *values, int count);
/* Yields one value and returns the op's result. */
ir_value *end_region_yielding(ir_builder *b, ir_value *value);

#endif
