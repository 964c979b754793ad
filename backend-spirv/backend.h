/* The "opencl" and "vulkan" targets: kernel-level IR as SPIR-V, and for OpenCL also as source. */
#ifndef BACKEND_SPIRV_BACKEND_H
#define BACKEND_SPIRV_BACKEND_H

#include "midend/backend.h"

extern const backend spirv_backend, vulkan_backend;

#endif
