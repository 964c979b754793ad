/* TOSA 1.0, as torch-mlir and the converters from TensorFlow Lite and ExecuTorch write it. */
#ifndef FRONTEND_TOSA_DIALECT_H
#define FRONTEND_TOSA_DIALECT_H

#include "frontend/dialect/dialect.h"

extern const dialect tosa_dialect;

#endif
