/* The "opencl" target: kernel-level IR as SPIR-V for OpenCL devices. */
#ifndef BACKEND_SPIRV_BACKEND_H
#define BACKEND_SPIRV_BACKEND_H

#include "midend/backend.h"

extern const backend spirv_backend;

#endif
