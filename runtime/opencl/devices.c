#include "runtime/opencl/devices.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 64 };

static struct {
  pthread_once_t once;
  pthread_mutex_t context_lock;
  tw_error failure;
  int count;
  opencl_device devices[MAX_DEVICES];
} listing = {.once = PTHREAD_ONCE_INIT, .context_lock = PTHREAD_MUTEX_INITIALIZER};

/* 0 where the driver does not answer. Devices that are not little-endian are refused. */
static uint64_t query_number(cl_handle device, cl_uint name, size_t size) {
  uint64_t value = 0;
  return cl.GetDeviceInfo(device, name, size, &value, NULL) == CL_SUCCESS ? value : 0;
}

/* The caller frees it. NULL where the driver does not answer. */
static char *query_text(cl_int (*query)(cl_handle, CL_QUERY), cl_handle object, cl_uint name) {
  size_t size = 0;
  if (query(object, name, 0, NULL, &size) != CL_SUCCESS) return NULL;
  char *text = calloc(size + 1, 1);
  if (text && query(object, name, size, text, NULL) == CL_SUCCESS) return text;
  free(text);
  return NULL;
}

static bool lists(cl_handle device, cl_uint name, const char *item) {
  char *text = query_text(cl.GetDeviceInfo, device, name);
  bool is_listed = text && strstr(text, item);
  free(text);
  return is_listed;
}

static void name_device(opencl_device *device) {
  char *name = query_text(cl.GetDeviceInfo, device->handle, CL_DEVICE_NAME);
  char *platform = query_text(cl.GetPlatformInfo, device->platform, CL_PLATFORM_NAME);
  snprintf(device->info.name, sizeof device->info.name, "%s (%s)", name ? name : "unnamed device",
           platform ? platform : "unnamed platform");
  free(name);
  free(platform);
}

/* Before OpenCL 2.1 a driver has SPIR-V only as an extension, and its slot for the core call is empty. */
static cl_program_from_il *find_spirv_entry(const opencl_device *device) {
  if (!lists(device->handle, CL_DEVICE_IL_VERSION, "SPIR-V")) return NULL;
  void *extension = NULL;
  if (lists(device->handle, CL_DEVICE_EXTENSIONS, "cl_khr_il_program"))
    extension = cl.GetExtensionFunctionAddressForPlatform(device->platform, "clCreateProgramWithILKHR");
  return extension ? (cl_program_from_il *)extension : cl.CreateProgramWithIL;
}

static const char *problem_of(const opencl_device *device) {
  if (!query_number(device->handle, CL_DEVICE_AVAILABLE, sizeof(cl_uint)))
    return "the device is not available";
  if (!query_number(device->handle, CL_DEVICE_COMPILER_AVAILABLE, sizeof(cl_uint)))
    return "its driver has no compiler";
  if (!device->create_program) return "its driver does not take SPIR-V";
  if (query_number(device->handle, CL_DEVICE_ADDRESS_BITS, sizeof(cl_uint)) != 64)
    return "its addresses are not 64 bits wide";
  if (!query_number(device->handle, CL_DEVICE_ENDIAN_LITTLE, sizeof(cl_uint))) return "it is big-endian";
  return "";
}

static void examine(opencl_device *device) {
  cl_handle handle = device->handle;
  device_info *info = &device->info;
  name_device(device);
  device->create_program = find_spirv_entry(device);
  snprintf(info->target, sizeof info->target, "opencl");
  snprintf(info->problem, sizeof info->problem, "%s", problem_of(device));
  info->is_gpu = query_number(handle, CL_DEVICE_TYPE, sizeof(cl_ulong)) & CL_DEVICE_TYPE_GPU;
  if (lists(handle, CL_DEVICE_EXTENSIONS, "cl_khr_fp16")) info->features |= FEATURE_F16;
  if (lists(handle, CL_DEVICE_EXTENSIONS, "cl_khr_fp64")) info->features |= FEATURE_F64;
  info->max_threads = (uint32_t)query_number(handle, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t));
  info->shared_bytes = query_number(handle, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(cl_ulong));
  info->max_allocation = query_number(handle, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(cl_ulong));
  bool rounds_correctly = query_number(handle, CL_DEVICE_SINGLE_FP_CONFIG, sizeof(cl_ulong)) &
                          CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  device->build_options = rounds_correctly ? "-cl-fp32-correctly-rounded-divide-sqrt" : "";
}

/* A platform that fails is passed over, so that one broken driver does not hide the others. */
static void list_platform(cl_handle platform) {
  cl_handle handles[MAX_DEVICES];
  cl_uint count = 0;
  if (cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, handles, &count) != CL_SUCCESS) return;
  for (cl_uint i = 0; i < count && listing.count < MAX_DEVICES; i++) {
    opencl_device *device = &listing.devices[listing.count++];
    *device = (opencl_device){.platform = platform, .handle = handles[i]};
    examine(device);
  }
}

static void list_devices(void) {
  if (opencl_load_api(&listing.failure) != TW_OK) return;
  cl_handle platforms[MAX_PLATFORMS];
  cl_uint count = 0;
  if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS) count = 0;
  for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) list_platform(platforms[i]);
  if (!listing.count)
    error_set(&listing.failure, TW_NO_DEVICE,
              count ? "no OpenCL platform has a working device" : "no OpenCL platform is installed");
}

tw_status opencl_count_devices(int *out_count, tw_error *out_error) {
  pthread_once(&listing.once, list_devices);
  *out_count = listing.count;
  return listing.count ? TW_OK : error_set(out_error, TW_NO_DEVICE, "%s", listing.failure.message);
}

opencl_device *opencl_device_at(int index) { return &listing.devices[index]; }

int opencl_index_of(cl_handle device) {
  for (int i = 0; i < listing.count; i++)
    if (listing.devices[i].handle == device) return i;
  return -1;
}

static tw_status acquire_while_locked(opencl_device *device, cl_handle *context, tw_error *out_error) {
  if (*context && *context != device->context) return OPENCL_CALL(out_error, RetainContext, *context);
  if (!device->context) {
    cl_int code = CL_SUCCESS;
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)device->platform, 0};
    cl_handle created = cl.CreateContext(properties, 1, &device->handle, NULL, NULL, &code);
    RETURN_IF_FAILED(opencl_check(code, "clCreateContext", out_error));
    device->context = created;
  }
  device->context_users++;
  *context = device->context;
  return TW_OK;
}

tw_status opencl_acquire_context(opencl_device *device, cl_handle *context, tw_error *out_error) {
  pthread_mutex_lock(&listing.context_lock);
  tw_status status = acquire_while_locked(device, context, out_error);
  pthread_mutex_unlock(&listing.context_lock);
  return status;
}

void opencl_release_context(opencl_device *device, cl_handle context) {
  pthread_mutex_lock(&listing.context_lock);
  bool is_shared = context == device->context;
  if (is_shared && --device->context_users == 0) device->context = NULL;
  if (!is_shared || !device->context) cl.ReleaseContext(context);
  pthread_mutex_unlock(&listing.context_lock);
}
