/* Evaluates the tensor level directly. It folds constants, and is the reference for generated code: sums are
 * kept in f64, and math functions are the C library's in f64, rounded once.
 *
 * A value's data is its elements, row-major and at any alignment; a scalar is one element. */
#ifndef MIDEND_INTERPRETER_INTERPRETER_H
#define MIDEND_INTERPRETER_INTERPRETER_H

#include "midend/ir/ir.h"

typedef struct interpreter interpreter;

/* `symbols` has the value of each of the context's symbols, which host ops may bind anew. Where it is NULL,
 * an op that needs one fails. So does an op whose loops take more than `max_iterations` in all. */
interpreter *interpreter_create(ir_context *context, const int64_t *symbols, int64_t max_iterations);

/* Sees each result of a core op as soon as it is computed, and may change its elements. */
typedef void interpreter_observer(void *state, const ir_value *result, void *data);
void interpreter_observe(interpreter *machine, interpreter_observer *observe, void *state);
/* The present value of a size, in an interpreter that was given symbols. */
int64_t interpreter_size(interpreter *machine, const expr *size);

/* `data` must last while the value is in use. Constants need no binding. */
void interpreter_bind(interpreter *machine, const ir_value *value, const void *data);
/* NULL for a value that has not been bound or computed. What ops compute lives in the context's arena. */
const void *interpreter_data(const interpreter *machine, const ir_value *value);

/* Computes the results of a core op, or runs a func.func whose arguments are bound, after which the
 * operands of its func.return have their data. `out_error` may be NULL. */
tw_status interpret(interpreter *machine, const ir_op *op, tw_error *out_error);

#endif
