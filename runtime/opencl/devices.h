/* The OpenCL devices of all platforms, listed once per process, and a context for each. */
#ifndef RUNTIME_OPENCL_DEVICES_H
#define RUNTIME_OPENCL_DEVICES_H

#include "runtime/device.h"
#include "runtime/opencl/api.h"

/* Only Intel's have a form in SPIR-V 1.0, which takes an extension of its own. */
typedef enum { SHUFFLES_NONE, SHUFFLES_INTEL, SHUFFLES_KHRONOS, SHUFFLES_AMD } shuffle_kind;

typedef struct opencl_device {
  cl_handle platform, handle;
  device_info info;
  cl_program_from_il *create_from_spirv; /* NULL where SPIR-V is not listed, or not wanted */
  cl_subgroup_query *query_subgroups;
  shuffle_kind shuffles;
  bool takes_source, rounds_correctly;
  bool shuffles_in_spirv;
  long version;                /* 12 for OpenCL 1.2 */
  uint64_t max_argument_bytes; /* of one kernel; 0 for no limit */

  /* These change, under the listing's lock. */
  bool has_built_spirv, has_built_source;
  char spirv_failure[160]; /* the first that the source made up for */
  cl_handle context;       /* shared by the sessions that bring no queue, while any uses it */
  size_t context_users;
} opencl_device;

tw_status opencl_count_devices(int *out_count, tw_error *out_error);
/* These two follow a successful count. The index of a handle that is not listed is -1. */
opencl_device *opencl_device_at(int index);
int opencl_index_of(cl_handle device);
void opencl_describe(int index, device_info *out_info);
bool opencl_has_extension(const opencl_device *device, const char *name);

/* Records that a kernel was built in this form, after `spirv_failure` unless that is NULL. */
void opencl_note_build(opencl_device *device, unit_format form, const char *spirv_failure);
/* Whether SPIR-V has only ever failed on the device, where the source worked. */
bool opencl_spirv_is_hopeless(const opencl_device *device);

/* Takes a reference to `*context`, which where it is NULL becomes the device's shared one. */
tw_status opencl_acquire_context(opencl_device *device, cl_handle *context, tw_error *out_error);
void opencl_release_context(opencl_device *device, cl_handle context);

#endif
