/* Sizes that only the run knows. A small kernel computes them, and the host reads them into new symbols:
 *
 *   size_reader r = begin_sizes(n, 1);
 *   const expr *length = add_size(&r, scalar, "its length", 0, INT64_MAX);
 *   end_sizes(&r);
 */
#ifndef FRONTEND_TENSOR_READ_BACK_H
#define FRONTEND_TENSOR_READ_BACK_H

#include "frontend/tensor/sizes.h"

typedef struct size_reader {
  builder *t;
  const expr *position;
  ir_value *element;
  VEC(const expr *) symbols;
} size_reader;

size_reader begin_sizes(builder *t, int count);
/* `scalar` is an i64. A value outside [min, max] fails the run, with `label` in the message. The symbol may
 * be used after end_sizes. */
const expr *add_size(size_reader *r, ir_value *scalar, const char *label, int64_t min, int64_t max);
void end_sizes(size_reader *r);

/* A symbol for the host to bind. */
const expr *new_size(builder *t, const char *label, int64_t min, int64_t max);

/* Element `position`, in row-major order, of a tensor whose shape is fixed: as it is, and as an i64. */
ir_value *list_load(builder *t, value *list, int position);
ir_value *list_load_integer(builder *t, value *list, int position);
/* That element of an integer tensor if it is known when compiling, and otherwise NULL. */
const expr *list_known_size(builder *t, value *list, int position);
/* "shape[1]", for an operand that the model calls "shape". */
const char *list_label(builder *t, const value *list, int position);

/* The elements of a tensor whose shape is fixed. Those that are not known are read back, once. */
size_list read_back_list(builder *t, value *list, int64_t min, int64_t max);
/* The same for a scalar int64 that the op has computed, in [0, max]. */
const expr *read_back_count(builder *t, value *count, const char *label, int64_t max);
/* An input of the model whose values decide `size`, or NULL. */
const char *input_behind(builder *t, const expr *size);
/* Asks for --const or --dim. `what` completes "... depends on". */
_Noreturn void value_refuse_unknown(builder *t, const value *v, const char *what);
/* For a rank that `size` decides: asks for --const if the size was read from an input's values, and otherwise
 * for --dim. `cause` has a %s for the size. */
_Noreturn void refuse_open_size(builder *t, const expr *size, const char *cause);

#endif
