/* The part of OpenCL that the runtime uses. It is declared here and found at run time, so the runtime builds
 * and starts on machines without OpenCL. */
#ifndef RUNTIME_OPENCL_API_H
#define RUNTIME_OPENCL_API_H

#include "runtime/error.h"

#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
/* A platform, device, context, queue, buffer, program, kernel or event. */
typedef void *cl_handle;

enum {
  CL_SUCCESS = 0,
  CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
  CL_OUT_OF_HOST_MEMORY = -6,
  CL_INVALID_CONTEXT = -34,
  CL_INVALID_MEM_OBJECT = -38,
  CL_INVALID_WORK_GROUP_SIZE = -54,
  CL_INVALID_WORK_ITEM_SIZE = -55,
  CL_INVALID_BUFFER_SIZE = -61,
  CL_INVALID_GLOBAL_WORK_SIZE = -63,

  CL_DEVICE_TYPE = 0x1000,
  CL_DEVICE_VENDOR_ID = 0x1001,
  CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
  CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
  CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
  CL_DEVICE_ADDRESS_BITS = 0x100d,
  CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
  CL_DEVICE_MAX_PARAMETER_SIZE = 0x1017,
  CL_DEVICE_SINGLE_FP_CONFIG = 0x101b,
  CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
  CL_DEVICE_ENDIAN_LITTLE = 0x1026,
  CL_DEVICE_AVAILABLE = 0x1027,
  CL_DEVICE_COMPILER_AVAILABLE = 0x1028,
  CL_DEVICE_NAME = 0x102b,
  CL_DRIVER_VERSION = 0x102d,
  CL_DEVICE_PROFILE = 0x102e,
  CL_DEVICE_VERSION = 0x102f,
  CL_DEVICE_EXTENSIONS = 0x1030,
  CL_DEVICE_IL_VERSION = 0x105b,
  CL_PLATFORM_VERSION = 0x0901,
  CL_PLATFORM_NAME = 0x0902,
  CL_CONTEXT_PLATFORM = 0x1084,
  CL_QUEUE_CONTEXT = 0x1090,
  CL_QUEUE_DEVICE = 0x1091,
  CL_QUEUE_PROPERTIES = 0x1093,
  CL_MEM_FLAGS = 0x1101,
  CL_MEM_SIZE = 0x1102,
  CL_MEM_HOST_PTR = 0x1103,
  CL_MEM_CONTEXT = 0x1106,
  CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
  CL_MEM_OFFSET = 0x1108,
  CL_PROGRAM_BINARY_SIZES = 0x1165,
  CL_PROGRAM_BINARIES = 0x1166,
  CL_PROGRAM_BUILD_LOG = 0x1183,
  CL_KERNEL_WORK_GROUP_SIZE = 0x11b0,
  CL_KERNEL_LOCAL_MEM_SIZE = 0x11b2,
  CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11d3,
  CL_PROFILING_COMMAND_START = 0x1282,
  CL_PROFILING_COMMAND_END = 0x1283,
  CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE = 0x2033,
  CL_DEVICE_SUB_GROUP_SIZES_INTEL = 0x4108,
  CL_KERNEL_SPILL_MEM_SIZE_INTEL = 0x4109,

  CL_DEVICE_TYPE_GPU = 1 << 2,
  CL_FP_INF_NAN = 1 << 1,
  CL_FP_ROUND_TO_NEAREST = 1 << 2,
  CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,
  CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1 << 0,
  CL_QUEUE_PROFILING_ENABLE = 1 << 1,
  CL_MEM_READ_WRITE = 1 << 0,
  CL_MEM_WRITE_ONLY = 1 << 1,
  CL_MEM_READ_ONLY = 1 << 2,
  CL_MEM_USE_HOST_PTR = 1 << 3
};
#define CL_DEVICE_TYPE_ALL UINT32_MAX

#define CL_QUERY cl_uint name, size_t size, void *out_value, size_t *out_size
#define CL_EVENTS cl_uint wait_count, const cl_handle *waits, cl_handle *out_event

/* All of these are in OpenCL 1.2. */
#define OPENCL_FUNCTIONS(F)                                                                                  \
  F(cl_int, GetPlatformIDs, cl_uint capacity, cl_handle *out_platforms, cl_uint *out_count)                  \
  F(cl_int, GetPlatformInfo, cl_handle platform, CL_QUERY)                                                   \
  F(cl_int, GetDeviceIDs, cl_handle platform, cl_ulong type, cl_uint capacity, cl_handle *out_devices,       \
    cl_uint *out_count)                                                                                      \
  F(cl_int, GetDeviceInfo, cl_handle device, CL_QUERY)                                                       \
  F(void *, GetExtensionFunctionAddressForPlatform, cl_handle platform, const char *name)                    \
  F(cl_handle, CreateContext, const intptr_t *properties, cl_uint count, const cl_handle *devices,           \
    void (*notify)(void), void *state, cl_int *out_code)                                                     \
  F(cl_int, RetainContext, cl_handle context)                                                                \
  F(cl_int, ReleaseContext, cl_handle context)                                                               \
  F(cl_handle, CreateCommandQueue, cl_handle context, cl_handle device, cl_ulong properties,                 \
    cl_int *out_code)                                                                                        \
  F(cl_int, GetCommandQueueInfo, cl_handle queue, CL_QUERY)                                                  \
  F(cl_int, RetainCommandQueue, cl_handle queue)                                                             \
  F(cl_int, ReleaseCommandQueue, cl_handle queue)                                                            \
  F(cl_int, Finish, cl_handle queue)                                                                         \
  F(cl_handle, CreateBuffer, cl_handle context, cl_ulong flags, size_t size, void *host, cl_int *out_code)   \
  F(cl_int, GetMemObjectInfo, cl_handle buffer, CL_QUERY)                                                    \
  F(cl_int, ReleaseMemObject, cl_handle buffer)                                                              \
  F(cl_handle, CreateProgramWithSource, cl_handle context, cl_uint count, const char **texts,                \
    const size_t *sizes, cl_int *out_code)                                                                   \
  F(cl_handle, CreateProgramWithBinary, cl_handle context, cl_uint count, const cl_handle *devices,          \
    const size_t *sizes, const unsigned char **binaries, cl_int *out_codes, cl_int *out_code)                \
  F(cl_int, GetProgramInfo, cl_handle program, CL_QUERY)                                                     \
  F(cl_int, BuildProgram, cl_handle program, cl_uint count, const cl_handle *devices, const char *options,   \
    void (*notify)(void), void *state)                                                                       \
  F(cl_int, GetProgramBuildInfo, cl_handle program, cl_handle device, CL_QUERY)                              \
  F(cl_int, ReleaseProgram, cl_handle program)                                                               \
  F(cl_handle, CreateKernel, cl_handle program, const char *name, cl_int *out_code)                          \
  F(cl_int, GetKernelWorkGroupInfo, cl_handle kernel, cl_handle device, CL_QUERY)                            \
  F(cl_int, SetKernelArg, cl_handle kernel, cl_uint position, size_t size, const void *value)                \
  F(cl_int, ReleaseKernel, cl_handle kernel)                                                                 \
  F(cl_int, EnqueueWriteBuffer, cl_handle queue, cl_handle to, cl_uint blocks, size_t offset, size_t size,   \
    const void *from, CL_EVENTS)                                                                             \
  F(cl_int, EnqueueReadBuffer, cl_handle queue, cl_handle from, cl_uint blocks, size_t offset, size_t size,  \
    void *to, CL_EVENTS)                                                                                     \
  F(cl_int, EnqueueCopyBuffer, cl_handle queue, cl_handle from, cl_handle to, size_t from_offset,            \
    size_t to_offset, size_t size, CL_EVENTS)                                                                \
  F(cl_int, EnqueueNDRangeKernel, cl_handle queue, cl_handle kernel, cl_uint rank, const size_t *offset,     \
    const size_t *global_size, const size_t *local_size, CL_EVENTS)                                          \
  F(cl_int, GetEventInfo, cl_handle event, CL_QUERY)                                                         \
  F(cl_int, GetEventProfilingInfo, cl_handle event, CL_QUERY)                                                \
  F(cl_int, ReleaseEvent, cl_handle event)

typedef cl_handle cl_program_from_il(cl_handle context, const void *code, size_t size, cl_int *out_code);
typedef cl_int cl_subgroup_query(cl_handle kernel, cl_handle device, cl_uint name, size_t input_size,
                                 const void *input, size_t size, void *out_value, size_t *out_size);

typedef struct opencl_api {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  OPENCL_FUNCTIONS(DECLARE)
#undef DECLARE
  /* NULL in a loader older than OpenCL 2.1. */
  cl_program_from_il *CreateProgramWithIL;
  cl_subgroup_query *GetKernelSubGroupInfo;
} opencl_api;

/* Filled by opencl_load_api, which the listing of devices calls once. */
extern opencl_api cl;
tw_status opencl_load_api(tw_error *out_error);

/* Turns the code that `function` gave into a status. */
tw_status opencl_check(cl_int code, const char *function, tw_error *out_error);
#define OPENCL_CALL(out_error, name, ...) opencl_check(cl.name(__VA_ARGS__), "cl" #name, out_error)

#endif
