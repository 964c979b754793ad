/* The OpenCL devices of all platforms, listed once per process, and a context for each. */
#ifndef RUNTIME_OPENCL_DEVICES_H
#define RUNTIME_OPENCL_DEVICES_H

#include "runtime/device.h"
#include "runtime/opencl/api.h"

typedef struct opencl_device {
  cl_handle platform, handle;
  device_info info;
  cl_program_from_il *create_program;
  const char *build_options;
  cl_handle context; /* shared by the sessions that bring no queue, while any uses it */
  size_t context_users;
} opencl_device;

tw_status opencl_count_devices(int *out_count, tw_error *out_error);
/* These two follow a successful count. The index of a handle that is not listed is -1. */
opencl_device *opencl_device_at(int index);
int opencl_index_of(cl_handle device);

/* Takes a reference to `*context`, which where it is NULL becomes the device's shared one. */
tw_status opencl_acquire_context(opencl_device *device, cl_handle *context, tw_error *out_error);
void opencl_release_context(opencl_device *device, cl_handle context);

#endif
