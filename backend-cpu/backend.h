/* x86-64 and AArch64 code. Unit 0 is the image, which must be mapped at a multiple of 4096; the objects that
 * went into it follow. */
#ifndef BACKEND_CPU_BACKEND_H
#define BACKEND_CPU_BACKEND_H

#include "midend/backend.h"

extern const backend cpu_backend;

#endif
