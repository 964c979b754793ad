/* Sizes that only the run knows. A small kernel computes them, and the host reads them into new symbols:
 *
 *   size_reader r = begin_sizes(n, 1);
 *   const expr *length = add_size(&r, scalar, "its length", 0, INT64_MAX);
 *   end_sizes(&r);
 */
#ifndef FRONTEND_ONNX_READ_BACK_H
#define FRONTEND_ONNX_READ_BACK_H

#include "frontend/onnx/node.h"

typedef struct size_reader {
  node *n;
  const expr *position;
  ir_value *element;
  VEC(const expr *) symbols;
} size_reader;

size_reader begin_sizes(node *n, int count);
/* `scalar` is an i64. A value outside [min, max] fails the run, with `label` in the message. The symbol may
 * be used after end_sizes. */
const expr *add_size(size_reader *r, ir_value *scalar, const char *label, int64_t min, int64_t max);
void end_sizes(size_reader *r);

/* A symbol for the host to bind. */
const expr *new_size(node *n, const char *label, int64_t min, int64_t max);

/* Element `position`, in row-major order, of a tensor whose shape is fixed: as it is, and as an i64. */
ir_value *list_load(node *n, value *list, int position);
ir_value *list_load_integer(node *n, value *list, int position);
/* That element of an integer tensor if it is known when compiling, and otherwise NULL. */
const expr *list_known_size(node *n, value *list, int position);
/* "shape[1]", for an input of the node that the model calls "shape". */
const char *list_label(node *n, const value *list, int position);

/* The elements of a tensor whose shape is fixed. Those that are not known are read back, once. */
size_list read_back_list(node *n, value *list, int64_t min, int64_t max);
/* The same for a scalar int64 that the node has computed, in [0, max]. */
const expr *read_back_count(node *n, value *count, const char *label, int64_t max);
/* For a rank that `size` decides: asks for --const if the size was read from an input's values, and otherwise
 * returns. */
void refuse_if_read_back(node *n, const expr *size);

#endif
