/* The records of the OpenCL and Vulkan targets. */
#ifndef BACKEND_SPIRV_TARGETS_H
#define BACKEND_SPIRV_TARGETS_H

#include "midend/target.h"

extern const target opencl_plain, vulkan_plain;
/* Each adds products to the plain one. NULL ends them. */
extern const target *const opencl_variants[], *const vulkan_variants[];

/* The OpenCL record for a device with those limits, which are empty or as in "+threads=128+units=6". */
const target *with_limits(arena *pool, const target *variant, const char *limits);

#endif
