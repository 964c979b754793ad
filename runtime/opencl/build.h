/* From a module's kernel to a driver's, out of whichever form the driver really takes. */
#ifndef RUNTIME_OPENCL_BUILD_H
#define RUNTIME_OPENCL_BUILD_H

#include "runtime/opencl/devices.h"

typedef struct built_kernel {
  cl_handle program, kernel;
  size_t max_threads;    /* that the driver allows it; 0 where it does not say */
  cl_ulong shared_bytes; /* with any that the driver adds; likewise */
} built_kernel;

/* Fails with TW_NO_DEVICE where the module has no form that the device could take. */
tw_status opencl_check_forms(const opencl_device *device, const module_code *code, tw_error *out_error);
/* Tries the cache, then SPIR-V, then the source. A failure leaves `out_built` zeroed. */
tw_status opencl_build_kernel(opencl_device *device, cl_handle context, const module_code *code,
                              const module_kernel *kernel, built_kernel *out_built, tw_error *out_error);
/* Fails with TW_UNSUPPORTED where the kernel, as it was built, is too much for the device. */
tw_status opencl_check_resources(const opencl_device *device, const module_kernel *kernel,
                                 const built_kernel *built, tw_error *out_error);
void opencl_release_kernel(built_kernel *built);

#endif
