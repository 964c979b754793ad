/* The ONNX frontend: from a model file's bytes to a module at the tensor level. */
#ifndef FRONTEND_ONNX_IMPORT_H
#define FRONTEND_ONNX_IMPORT_H

#include "frontend/onnx/tensor_proto.h"
#include "midend/ir/ir.h"

/* --dim NAME=N has min == max, and --dim NAME=LO..HI is inclusive. INT64_MAX is unbounded. */
typedef struct onnx_dim_option {
  const char *name;
  int64_t min, max;
} onnx_dim_option;

/* --shape INPUT=batch,3,?,224, split at its last '='. */
typedef struct onnx_shape_option {
  const char *input; /* a name or a glob */
  const char *shape; /* sizes, names or '?', between commas; empty for a scalar */
} onnx_shape_option;

typedef struct onnx_options {
  const onnx_dim_option *dims;
  size_t dim_count;
  const onnx_shape_option *shapes;
  size_t shape_count;
  const onnx_tensor *constants; /* --const: each replaces the input of its name */
  size_t constant_count;
} onnx_options;

/* `path` is named in errors, and locates external data. The module refers to the bytes of `model` and of the
 * constants, which must last as long as the arena. `options` may be NULL. Fails through arena_fail. */
ir_op *onnx_import(ir_context *context, const char *path, byte_span model, const onnx_options *options);

#endif
