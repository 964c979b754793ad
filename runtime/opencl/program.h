/* A module's kernels on one device. Each is built when it is first asked for, since building
 * takes seconds and most runs need only some of the variants. */
#ifndef RUNTIME_OPENCL_PROGRAM_H
#define RUNTIME_OPENCL_PROGRAM_H

#include "runtime/opencl/devices.h"

tw_status opencl_load_program(device_queue *queue, const module_code *code, device_program **out_program,
                              tw_error *out_error);
void opencl_unload_program(device_program *handle);
cl_handle opencl_program_context(device_program *handle);
/* False for a kernel that is too much for the device once it is built, and for one with subgroups that the
 * driver cannot build, or builds with subgroups too small. */
bool opencl_accepts_kernel(device_program *handle, uint32_t kernel);

tw_status opencl_launch(device_program *handle, cl_handle queue, const device_command *command,
                        cl_handle *out_event, tw_error *out_error);

#endif
