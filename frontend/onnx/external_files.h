/* Finds the files that a model keeps its tensors in, without importing it. */
#ifndef FRONTEND_ONNX_EXTERNAL_FILES_H
#define FRONTEND_ONNX_EXTERNAL_FILES_H

#include "frontend/onnx/model_proto.h"

/* Each location once, as the model spells it. */
name_list onnx_list_external_files(arena *pool, byte_span model);

#endif
