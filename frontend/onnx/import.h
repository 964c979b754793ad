/* The ONNX frontend: from a model file's bytes to a module at the tensor level. */
#ifndef FRONTEND_ONNX_IMPORT_H
#define FRONTEND_ONNX_IMPORT_H

#include "frontend/tensor/inputs.h"

/* `path` is named in errors, and locates external data. The module refers to the bytes of `model` and of the
 * constants, which must last as long as the arena. `options` may be NULL. Fails through arena_fail. */
ir_op *onnx_import(ir_context *context, const char *path, byte_span model, const input_options *options);

#endif
