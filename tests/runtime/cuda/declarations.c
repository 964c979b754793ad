/* Holds the runtime's own declarations of the Driver API to cuda.h. A difference fails to compile. */
#include <cuda.h>

#include "runtime/cuda/api.h"

#define CUDA_CONSTANT(name, value) _Static_assert((name) == (value), #name);
#include "runtime/cuda/constants.def"

#define CUDA_CALL(member, symbol, ...)                                                                       \
  _Static_assert(_Generic(&(symbol), CUresult(*)(__VA_ARGS__) : 1), #symbol);
#include "runtime/cuda/api.def"

_Static_assert(sizeof(CUresult) == sizeof(unsigned) && sizeof(CUjit_option) == sizeof(unsigned),
               "enum sizes");
