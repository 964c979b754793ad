/* Which of the OpenCL target's variants a device has the instructions for. */
#ifndef RUNTIME_OPENCL_VARIANTS_H
#define RUNTIME_OPENCL_VARIANTS_H

#include "runtime/opencl/devices.h"

/* Sets the level, the target and the features that follow, for a device whose other facts are known. */
void opencl_find_variants(opencl_device *device);
int opencl_rate_target(const device_info *info, const char *target, tw_error *out_error);
/* That a target's kernels need, if they need any: a subgroup has a multiple of so many threads. */
size_t opencl_subgroup_threads(const char *target);
/* Options for building, each empty or starting with a space: for dot products, and for twice the registers.
 */
const char *opencl_dot_option(const opencl_device *device);
const char *opencl_register_option(const opencl_device *device);

#endif
