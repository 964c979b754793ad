/* What a model says about itself, for the descriptor. */
#ifndef DRIVER_COMPILE_METADATA_H
#define DRIVER_COMPILE_METADATA_H

#include "support/file.h"

/* A JSON object, from the bytes of an ONNX model. */
const char *describe_metadata(arena *pool, byte_span model);

#endif
