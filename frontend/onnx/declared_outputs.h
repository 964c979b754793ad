/* The shapes that a model declares for its outputs. They may be stale, so they serve only to settle a rank.
 */
#ifndef FRONTEND_ONNX_DECLARED_OUTPUTS_H
#define FRONTEND_ONNX_DECLARED_OUTPUTS_H

#include "frontend/onnx/model_proto.h"
#include "frontend/tensor/value.h"

typedef struct declared_outputs {
  hash_map by_name;
  hash_map axis_names; /* that inputs have */
} declared_outputs;

declared_outputs onnx_declared_outputs(arena *pool, byte_span file);
/* False if `name` is an output of another rank, or with another size or another input's axis at some place.
 */
bool fits_declared_output(const declared_outputs *outputs, const char *name, const value *v);

#endif
