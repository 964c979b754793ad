/* A module's kernels on one device. Each is built when it is first asked for, since building
 * takes seconds and most runs need only some of the variants. */
#ifndef RUNTIME_OPENCL_PROGRAM_H
#define RUNTIME_OPENCL_PROGRAM_H

#include "runtime/opencl/devices.h"

typedef struct opencl_program opencl_program;

tw_status opencl_create_program(opencl_device *device, cl_handle context, const module_code *code,
                                opencl_program **out_program, tw_error *out_error);
void opencl_destroy_program(opencl_program *program);
cl_handle opencl_program_context(const opencl_program *program);
/* False for a kernel that is too much for the device once it is built, and for one with subgroups that the
 * driver cannot build, or builds with subgroups too small. */
bool opencl_accepts_kernel(opencl_program *program, uint32_t kernel);

tw_status opencl_launch(opencl_program *program, cl_handle queue, const device_command *command,
                        cl_handle *out_event, tw_error *out_error);

#endif
