/* The model's inputs, after --shape, --dim and --const. */
#ifndef FRONTEND_ONNX_INPUTS_H
#define FRONTEND_ONNX_INPUTS_H

#include "frontend/onnx/import.h"
#include "frontend/onnx/model_proto.h"
#include "midend/ir/core_ops.h"

typedef struct model_input {
  const char *name;
  onnx_dtype dtype;
  dim_list shape;              /* constants and bare symbols */
  const onnx_tensor *constant; /* from --const, or NULL */
} model_input;

typedef VEC(model_input) model_input_list;

/* Declares the symbols. An input that has an initializer is left out, unless --const replaces it. */
model_input_list onnx_resolve_inputs(ir_context *context, const onnx_graph *graph,
                                     const onnx_options *options);

#endif
