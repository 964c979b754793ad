/* StableHLO and CHLO, as JAX, TensorFlow and PyTorch/XLA export them. */
#ifndef FRONTEND_STABLEHLO_DIALECT_H
#define FRONTEND_STABLEHLO_DIALECT_H

#include "frontend/dialect/dialect.h"

extern const dialect stablehlo_dialect;

#endif
