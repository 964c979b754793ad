#include "runtime/opencl/devices.h"

#include "runtime/module/format.h"
#include "runtime/opencl/variants.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 64, MAX_DIMENSIONS = 16, AMD_VENDOR_ID = 0x1002 };

static struct {
  pthread_once_t once;
  pthread_mutex_t lock;
  tw_error failure;
  bool allows_spirv, allows_source;
  int count;
  opencl_device devices[MAX_DEVICES];
} listing = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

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

static uint64_t identify(const opencl_device *device) {
  char *texts[] = {query_text(cl.GetDeviceInfo, device->handle, CL_DEVICE_NAME),
                   query_text(cl.GetDeviceInfo, device->handle, CL_DEVICE_VERSION),
                   query_text(cl.GetDeviceInfo, device->handle, CL_DRIVER_VERSION),
                   query_text(cl.GetPlatformInfo, device->platform, CL_PLATFORM_NAME),
                   query_text(cl.GetPlatformInfo, device->platform, CL_PLATFORM_VERSION)};
  uint64_t checksums[sizeof texts / sizeof texts[0]];
  for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++) {
    checksums[i] = texts[i] ? module_checksum(texts[i], strlen(texts[i])) : 0;
    free(texts[i]);
  }
  return module_checksum(checksums, sizeof checksums);
}

/* One extension's name may begin with another's. */
bool opencl_has_extension(const opencl_device *device, const char *name) {
  char *text = query_text(cl.GetDeviceInfo, device->handle, CL_DEVICE_EXTENSIONS), *rest = text;
  bool is_listed = false;
  while (rest && !is_listed) is_listed = strcmp(strsep(&rest, " "), name) == 0;
  free(text);
  return is_listed;
}

/* From "OpenCL MAJOR.MINOR", which the vendor's own words follow. 0 for any other text. */
static long version_of(cl_handle device) {
  static const char prefix[] = "OpenCL ";
  char *text = query_text(cl.GetDeviceInfo, device, CL_DEVICE_VERSION), *rest = NULL;
  long version = 0;
  if (text && strncmp(text, prefix, strlen(prefix)) == 0) {
    const long major = strtol(text + strlen(prefix), &rest, 10);
    if (*rest == '.' && rest[1] >= '0' && rest[1] <= '9' && major < 100) version = major * 10 + rest[1] - '0';
  }
  free(text);
  return version;
}

/* Before OpenCL 2.1 a driver has SPIR-V only as an extension, and its slot for the core call is empty. */
static cl_program_from_il *find_spirv_entry(const opencl_device *device) {
  if (!listing.allows_spirv || !lists(device->handle, CL_DEVICE_IL_VERSION, "SPIR-V") ||
      query_number(device->handle, CL_DEVICE_ADDRESS_BITS, sizeof(cl_uint)) != 64)
    return NULL;
  void *extension = NULL;
  if (opencl_has_extension(device, "cl_khr_il_program"))
    extension = cl.GetExtensionFunctionAddressForPlatform(device->platform, "clCreateProgramWithILKHR");
  if (extension) return (cl_program_from_il *)extension;
  return device->version >= 21 ? cl.CreateProgramWithIL : NULL;
}

/* Likewise for the size of subgroups. A loader gives an extension's address even where the driver lacks it.
 */
static cl_subgroup_query *find_subgroup_query(const opencl_device *device) {
  void *extension = NULL;
  if (opencl_has_extension(device, "cl_khr_subgroups") || opencl_has_extension(device, "cl_intel_subgroups"))
    extension = cl.GetExtensionFunctionAddressForPlatform(device->platform, "clGetKernelSubGroupInfoKHR");
  if (extension) return (cl_subgroup_query *)extension;
  return device->version >= 21 ? cl.GetKernelSubGroupInfo : NULL;
}

static shuffle_kind find_shuffles(const opencl_device *device) {
  if (opencl_has_extension(device, "cl_intel_subgroups")) return SHUFFLES_INTEL;
  if (opencl_has_extension(device, "cl_khr_subgroup_shuffle")) return SHUFFLES_KHRONOS;
  bool is_amd = query_number(device->handle, CL_DEVICE_VENDOR_ID, sizeof(cl_uint)) == AMD_VENDOR_ID;
  return is_amd && opencl_has_extension(device, "cl_khr_subgroups") ? SHUFFLES_AMD : SHUFFLES_NONE;
}

/* What a full profile assures, and an embedded one may leave out. */
static const char *problem_of_embedded(const opencl_device *device) {
  const uint64_t floats = query_number(device->handle, CL_DEVICE_SINGLE_FP_CONFIG, sizeof(cl_ulong));
  if (!opencl_has_extension(device, "cles_khr_int64")) return "it lacks 64-bit integers (cles_khr_int64)";
  if (!(floats & CL_FP_INF_NAN)) return "its floats have no infinities and NaNs";
  return floats & CL_FP_ROUND_TO_NEAREST ? "" : "its floats do not round to the nearest";
}

static const char *problem_of(const opencl_device *device) {
  if (!query_number(device->handle, CL_DEVICE_AVAILABLE, sizeof(cl_uint)))
    return "the device is not available";
  if (!query_number(device->handle, CL_DEVICE_COMPILER_AVAILABLE, sizeof(cl_uint)))
    return "its driver has no compiler";
  if (!device->create_from_spirv && !device->takes_source)
    return "its driver does not take SPIR-V, and TILEWRIGHT_OPENCL_FORM allows nothing else";
  if (!query_number(device->handle, CL_DEVICE_ENDIAN_LITTLE, sizeof(cl_uint))) return "it is big-endian";
  return lists(device->handle, CL_DEVICE_PROFILE, "EMBEDDED") ? problem_of_embedded(device) : "";
}

/* Workgroups have one dimension, whose own limit may be the lower. */
static uint32_t most_threads(cl_handle device) {
  size_t sizes[MAX_DIMENSIONS] = {0};
  const uint64_t total = query_number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t));
  cl.GetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sizes, sizes, NULL);
  return (uint32_t)(sizes[0] && sizes[0] < total ? sizes[0] : total);
}

static void examine(opencl_device *device) {
  cl_handle handle = device->handle;
  device_info *info = &device->info;
  name_device(device);
  snprintf(info->target, sizeof info->target, "opencl");
  info->is_gpu = query_number(handle, CL_DEVICE_TYPE, sizeof(cl_ulong)) & CL_DEVICE_TYPE_GPU;
  device->version = version_of(handle);
  if (device->version < 12) { /* so it may lack the calls that follow */
    snprintf(info->problem, sizeof info->problem, "it does not support OpenCL 1.2");
    return;
  }
  info->identity = identify(device);
  device->create_from_spirv = find_spirv_entry(device);
  device->takes_source = listing.allows_source;
  device->shuffles = find_shuffles(device);
  device->shuffles_in_spirv = opencl_has_extension(device, "cl_intel_spirv_subgroups");
  device->query_subgroups = device->shuffles ? find_subgroup_query(device) : NULL;
  device->rounds_correctly = query_number(handle, CL_DEVICE_SINGLE_FP_CONFIG, sizeof(cl_ulong)) &
                             CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  snprintf(info->problem, sizeof info->problem, "%s", problem_of(device));
  if (opencl_has_extension(device, "cl_khr_fp16")) info->features |= FEATURE_F16;
  if (opencl_has_extension(device, "cl_khr_fp64")) info->features |= FEATURE_F64;
  if (device->query_subgroups) info->features |= FEATURE_SUBGROUPS;
  if (info->is_gpu)
    info->features |= features_of_vendor(query_number(handle, CL_DEVICE_VENDOR_ID, sizeof(cl_uint)));
  info->max_threads = most_threads(handle);
  info->shared_bytes = query_number(handle, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(cl_ulong));
  info->max_allocation = query_number(handle, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(cl_ulong));
  device->max_argument_bytes = query_number(handle, CL_DEVICE_MAX_PARAMETER_SIZE, sizeof(size_t));
  opencl_find_variants(device);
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

static tw_status read_form_setting(tw_error *out_error) {
  const char *form = getenv("TILEWRIGHT_OPENCL_FORM");
  bool is_auto = !form || !*form || strcmp(form, "auto") == 0;
  listing.allows_spirv = is_auto || strcmp(form, "spirv") == 0;
  listing.allows_source = is_auto || strcmp(form, "source") == 0;
  if (listing.allows_spirv || listing.allows_source) return TW_OK;
  return error_set(out_error, TW_NO_DEVICE, "TILEWRIGHT_OPENCL_FORM is '%s'; use auto, spirv or source",
                   form);
}

static void list_devices(void) {
  if (read_form_setting(&listing.failure) != TW_OK || opencl_load_api(&listing.failure) != TW_OK) return;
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

static const char *forms_of(const opencl_device *device) {
  if (device->has_built_source) return device->has_built_spirv ? "SPIR-V and OpenCL C" : "OpenCL C";
  if (!device->create_from_spirv) return "OpenCL C";
  return device->has_built_spirv || !device->takes_source ? "SPIR-V" : "SPIR-V, or OpenCL C if that fails";
}

void opencl_describe(int index, device_info *out_info) {
  const opencl_device *device = &listing.devices[index];
  *out_info = device->info;
  pthread_mutex_lock(&listing.lock);
  snprintf(out_info->kernel_form, sizeof out_info->kernel_form, "%s%s%s", forms_of(device),
           *device->spirv_failure ? ", since with SPIR-V " : "", device->spirv_failure);
  pthread_mutex_unlock(&listing.lock);
}

void opencl_note_build(opencl_device *device, unit_format form, const char *spirv_failure) {
  pthread_mutex_lock(&listing.lock);
  *(form == UNIT_SPIRV ? &device->has_built_spirv : &device->has_built_source) = true;
  if (spirv_failure && !*device->spirv_failure)
    snprintf(device->spirv_failure, sizeof device->spirv_failure, "%.*s", (int)strcspn(spirv_failure, "\n"),
             spirv_failure);
  pthread_mutex_unlock(&listing.lock);
}

bool opencl_spirv_is_hopeless(const opencl_device *device) {
  pthread_mutex_lock(&listing.lock);
  bool is_hopeless = *device->spirv_failure && !device->has_built_spirv;
  pthread_mutex_unlock(&listing.lock);
  return is_hopeless;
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
  pthread_mutex_lock(&listing.lock);
  tw_status status = acquire_while_locked(device, context, out_error);
  pthread_mutex_unlock(&listing.lock);
  return status;
}

void opencl_release_context(opencl_device *device, cl_handle context) {
  pthread_mutex_lock(&listing.lock);
  bool is_shared = context == device->context;
  if (is_shared && --device->context_users == 0) device->context = NULL;
  if (!is_shared || !device->context) cl.ReleaseContext(context);
  pthread_mutex_unlock(&listing.lock);
}
