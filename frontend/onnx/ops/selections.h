/* What the ops whose sizes depend on data share. */
#ifndef FRONTEND_ONNX_OPS_SELECTIONS_H
#define FRONTEND_ONNX_OPS_SELECTIONS_H

#include "frontend/onnx/scalar.h"

/* The int64 positions along the last axis where a bool tensor is true, in order. That axis becomes as long as
 * the fullest row needs, which is read back under `label`, and the other rows end in -1. */
value *positions_of_true(node *n, value *flags, const char *label);

#endif
