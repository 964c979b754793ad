/* Running totals along an axis. */
#ifndef FRONTEND_ONNX_OPS_SCANS_H
#define FRONTEND_ONNX_OPS_SCANS_H

#include "frontend/onnx/scalar.h"

typedef struct scan_kind {
  combination how;
  bool is_exclusive; /* an element is left out of its own total */
  bool is_reversed;  /* totals run from the end */
} scan_kind;

value *value_scanned(node *n, value *x, int axis, scan_kind kind);

#endif
