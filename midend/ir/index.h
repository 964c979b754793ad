/* The bridge between index values and expressions. Index arithmetic is held in tw.index ops, each one
 * whole expression over loop variables, until lower-index turns it into instructions. */
#ifndef MIDEND_IR_INDEX_H
#define MIDEND_IR_INDEX_H

#include "midend/ir/builder.h"

/* Reads through constants and tw.index. Any other value is a variable, with the bounds and the divisor
 * that its definition gives it. */
const expr *index_expr(ir_value *value);
/* The expression of a tw.index op, with `operands` in place of its own. */
const expr *index_expr_with(const ir_op *op, const expr *const *operands);
const expr *fill_placeholders(const expr *e, const expr *const *values);
/* A constant, an existing value or a new tw.index. */
ir_value *build_index(ir_builder *b, const expr *e);
/* Whether build_index would make an op like this tw.index. */
bool index_is_spelled_by(const expr *e, const ir_op *op);
/* The value behind a variable, or NULL for any other expression. */
ir_value *index_value_of(const expr *e);
/* Whether a variable in `e` is a value that passes `test`. */
bool expr_has_value(const expr *e, bool (*test)(ir_value *value, const void *state), const void *state);
static inline bool expr_has_values(const expr *e) { return e->has_values; }

/* `index` if it lies in [0, limit). Otherwise the result is 0 and the run fails with the node's name.
 * `index` is of any integer type. */
const expr *build_checked_index(ir_builder *b, ir_value *index, const expr *limit);
/* The run fails with `message` unless `condition`, over symbols, is at least 0. */
void build_assert(ir_builder *b, const expr *condition, const char *message);

#endif
