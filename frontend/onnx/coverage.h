#ifndef FRONTEND_ONNX_COVERAGE_H
#define FRONTEND_ONNX_COVERAGE_H

#include "frontend/onnx/model_proto.h"

/* Fails with one message that lists every unsupported op in the graph and in the functions that it calls.
 * Also fails on recursion, and on more nodes or nesting than the limits allow. Returns the number of nodes,
 * counting a function's once for each call. */
size_t onnx_check_coverage(arena *pool, const onnx_model *model);

#endif
