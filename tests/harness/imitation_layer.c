/* An OpenCL layer that makes a real driver act like another, and logs what it is asked to do.
 *
 *   IMITATE                 any of: gpu, false-success, failed-build, no-subgroups, narrow-subgroups,
 *                           bad-binaries, unoptimized, and scarce-memory, which fails the first build
 *   IMITATE_NAME            the text of CL_DEVICE_NAME
 *   IMITATE_VENDOR          CL_DEVICE_VENDOR_ID
 *   IMITATE_PRELUDE         a file to put before each source that multiplies or shuffles
 *   IMITATE_SUBGROUPS       the only one of CL_DEVICE_SUB_GROUP_SIZES_INTEL
 *   IMITATE_LOCAL           CL_DEVICE_LOCAL_MEM_SIZE
 *   IMITATE_UNITS           CL_DEVICE_MAX_COMPUTE_UNITS
 *   IMITATE_SPILLS          CL_KERNEL_SPILL_MEM_SIZE_INTEL
 *   IMITATE_VERSION         the text of CL_DEVICE_VERSION
 *   IMITATE_DRIVER_VERSION  the text of CL_DRIVER_VERSION
 *   IMITATE_PROFILE         the text of CL_DEVICE_PROFILE
 *   IMITATE_EXTENSIONS      the text of CL_DEVICE_EXTENSIONS
 *   IMITATE_FLOATS          CL_DEVICE_SINGLE_FP_CONFIG
 *   IMITATE_ITEMS           the first of CL_DEVICE_MAX_WORK_ITEM_SIZES
 *   IMITATE_ALLOCATION      the largest, in bytes; a larger one fails
 *   IMITATE_ARGUMENTS       CL_DEVICE_MAX_PARAMETER_SIZE
 *   IMITATE_THREADS         CL_KERNEL_WORK_GROUP_SIZE; a launch with more fails
 *   IMITATE_HOARDER         a part of the names of kernels that take too much local memory
 *   IMITATE_ABORTED         which launch ends in an error that only its event tells of, from 0
 *   IMITATE_LOST_BARRIER    which barrier of each source to leave out, from 0
 *   IMITATE_LOG             a file that gets a line for each call of interest */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const cl_icd_dispatch *real;

static bool imitates(const char *trait) {
  const char *traits = getenv("IMITATE");
  return traits && strstr(traits, trait);
}

static long setting(const char *name) {
  const char *value = getenv(name);
  return value ? strtol(value, NULL, 10) : -1;
}

static void note(const char *call, const char *text, size_t size) {
  const char *path = getenv("IMITATE_LOG");
  FILE *log = path ? fopen(path, "a") : NULL;
  if (!log) return;
  if (text)
    fprintf(log, "%s %s\n", call, text);
  else
    fprintf(log, "%s %zu\n", call, size);
  fclose(log);
}

static cl_int answer(const void *value, size_t size, void *out_value, size_t *out_size) {
  if (out_value) memcpy(out_value, value, size);
  if (out_size) *out_size = size;
  return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t size, void *out_value,
                              size_t *out_size) {
  const char *text = NULL;
  long number = -1;
  if (name == CL_DRIVER_VERSION) text = getenv("IMITATE_DRIVER_VERSION");
  if (name == CL_DEVICE_NAME) text = getenv("IMITATE_NAME");
  if (name == CL_DEVICE_VERSION) text = getenv("IMITATE_VERSION");
  if (name == CL_DEVICE_PROFILE) text = getenv("IMITATE_PROFILE");
  if (name == CL_DEVICE_EXTENSIONS) text = getenv("IMITATE_EXTENSIONS");
  if (name == CL_DEVICE_IL_VERSION && (imitates("false-success") || imitates("failed-build")))
    text = "SPIR-V_1.0";
  if (name == CL_DEVICE_EXTENSIONS && imitates("no-subgroups")) text = "cl_khr_fp64";
  if (name == CL_DEVICE_TYPE && imitates("gpu")) number = CL_DEVICE_TYPE_GPU;
  if (name == CL_DEVICE_VENDOR_ID) number = setting("IMITATE_VENDOR");
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) number = setting("IMITATE_ALLOCATION");
  if (name == CL_DEVICE_MAX_PARAMETER_SIZE) number = setting("IMITATE_ARGUMENTS");
  if (name == CL_DEVICE_SINGLE_FP_CONFIG) number = setting("IMITATE_FLOATS");
  if (name == CL_DEVICE_MAX_WORK_ITEM_SIZES) number = setting("IMITATE_ITEMS");
  if (name == CL_DEVICE_MAX_COMPUTE_UNITS) number = setting("IMITATE_UNITS");
  if (name == CL_DEVICE_LOCAL_MEM_SIZE) number = setting("IMITATE_LOCAL");
  if (name == CL_DEVICE_SUB_GROUP_SIZES_INTEL) number = setting("IMITATE_SUBGROUPS");
  if (text) return answer(text, strlen(text) + 1, out_value, out_size);
  if (number >= 0)
    return answer(&number, size == sizeof(cl_uint) ? size : sizeof number, out_value, out_size);
  return real->clGetDeviceInfo(device, name, size, out_value, out_size);
}

/* As AMD's driver does, a false success makes a program that builds and holds no kernel of that name. */
static cl_program create_from_spirv(cl_context context, const void *code, size_t size, cl_int *out_code) {
  note("spirv", NULL, size);
  const char *stand_in = imitates("false-success")  ? "__kernel void other(__global int *x) {}"
                         : imitates("failed-build") ? "#error no SPIR-V today"
                                                    : NULL;
  if (stand_in) return real->clCreateProgramWithSource(context, 1, &stand_in, NULL, out_code);
  return real->clCreateProgramWithIL(context, code, size, out_code);
}

static cl_program create_from_source(cl_context context, cl_uint count, const char **texts,
                                     const size_t *sizes, cl_int *out_code) {
  static const char barrier[] = "barrier(CLK_LOCAL_MEM_FENCE);";
  note("source", NULL, sizes[0]);
  if (getenv("IMITATE_PRELUDE") && (strstr(texts[0], "MULTIPLY") || strstr(texts[0], "SHUFFLE"))) {
    char line[4096];
    snprintf(line, sizeof line, "#include \"%s\"\n", getenv("IMITATE_PRELUDE"));
    return real->clCreateProgramWithSource(context, 2, (const char *[]){line, texts[0]},
                                           (size_t[]){0, sizes[0]}, out_code);
  }
  if (setting("IMITATE_LOST_BARRIER") < 0)
    return real->clCreateProgramWithSource(context, count, texts, sizes, out_code);
  char *copy = strndup(texts[0], sizes[0]), *at = copy ? strstr(copy, barrier) : NULL;
  for (long i = setting("IMITATE_LOST_BARRIER"); at && i > 0; i--) at = strstr(at + 1, barrier);
  if (at) memset(at, ' ', strlen(barrier));
  cl_program program = real->clCreateProgramWithSource(context, 1, (const char *[]){copy}, sizes, out_code);
  free(copy);
  return program;
}

static cl_program create_from_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *out_codes,
                                     cl_int *out_code) {
  note("binary", NULL, sizes[0]);
  *out_code = CL_INVALID_BINARY;
  if (imitates("bad-binaries")) return NULL;
  return real->clCreateProgramWithBinary(context, count, devices, sizes, binaries, out_codes, out_code);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                    void (*notify)(cl_program, void *), void *state) {
  static int builds;
  const char *language = strstr(options, "-cl-std=");
  note("build", language ? language : "plain", 0);
  if (imitates("scarce-memory") && !builds++) return CL_OUT_OF_HOST_MEMORY;
  const char *for_gpus = strstr(options, " -cl-intel-256-GRF-per-thread"); /* it comes last */
  if (for_gpus) note("registers", "256", 0);
  char known[256];
  snprintf(known, sizeof known, "%.*s%s", for_gpus ? (int)(for_gpus - options) : (int)strlen(options),
           options, imitates("unoptimized") ? " -cl-opt-disable" : "");
  return real->clBuildProgram(program, count, devices, known, notify, state);
}

static cl_int query_workgroups(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                               size_t size, void *out_value, size_t *out_size) {
  char called[256] = "";
  real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof called, called, NULL);
  const char *hoarder = getenv("IMITATE_HOARDER");
  long number = -1;
  if (name == CL_KERNEL_WORK_GROUP_SIZE) number = setting("IMITATE_THREADS");
  if (name == CL_KERNEL_SPILL_MEM_SIZE_INTEL) number = setting("IMITATE_SPILLS");
  if (name == CL_KERNEL_LOCAL_MEM_SIZE && hoarder && strstr(called, hoarder)) number = 1L << 40;
  if (number >= 0) return answer(&number, sizeof number, out_value, out_size);
  return real->clGetKernelWorkGroupInfo(kernel, device, name, size, out_value, out_size);
}

static cl_int query_subgroups(cl_kernel kernel, cl_device_id device, cl_kernel_sub_group_info name,
                              size_t input_size, const void *input, size_t size, void *out_value,
                              size_t *out_size) {
  if (imitates("narrow-subgroups")) return answer(&(size_t){4}, sizeof(size_t), out_value, out_size);
  return real->clGetKernelSubGroupInfo(kernel, device, name, input_size, input, size, out_value, out_size);
}

static void *find_extension(cl_platform_id platform, const char *name) {
  note("extension", name, 0);
  void *function = real->clGetExtensionFunctionAddressForPlatform(platform, name);
  if (function && strcmp(name, "clCreateProgramWithILKHR") == 0) return (void *)create_from_spirv;
  if (function && strcmp(name, "clGetKernelSubGroupInfoKHR") == 0) return (void *)query_subgroups;
  return function;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *out_code) {
  note("buffer", NULL, size);
  *out_code = CL_INVALID_BUFFER_SIZE;
  if (size > (size_t)setting("IMITATE_ALLOCATION")) return NULL;
  return real->clCreateBuffer(context, flags, size, host, out_code);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem to, cl_bool blocks, size_t offset, size_t size,
                           const void *from, cl_uint wait_count, const cl_event *waits, cl_event *out_event) {
  note("write", NULL, size);
  if (blocks) note("wait", "write", 0);
  return real->clEnqueueWriteBuffer(queue, to, blocks, offset, size, from, wait_count, waits, out_event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset, size_t size,
                          void *to, cl_uint wait_count, const cl_event *waits, cl_event *out_event) {
  if (blocks) note("wait", "read", 0);
  return real->clEnqueueReadBuffer(queue, from, blocks, offset, size, to, wait_count, waits, out_event);
}

static cl_event aborted;

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global_size, const size_t *local_size, cl_uint wait_count,
                     const cl_event *waits, cl_event *out_event) {
  static long launches;
  if (*local_size > (size_t)setting("IMITATE_THREADS")) return CL_OUT_OF_RESOURCES;
  char name[256] = "";
  real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
  note("launch", name, 0);
  const cl_int code = real->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global_size, local_size,
                                                   wait_count, waits, out_event);
  if (launches++ == setting("IMITATE_ABORTED") && out_event) aborted = *out_event;
  return code;
}

static cl_int query_event(cl_event event, cl_event_info name, size_t size, void *out_value,
                          size_t *out_size) {
  if (event == aborted && name == CL_EVENT_COMMAND_EXECUTION_STATUS)
    return answer(&(cl_int){CL_MEM_OBJECT_ALLOCATION_FAILURE}, sizeof(cl_int), out_value, out_size);
  return real->clGetEventInfo(event, name, size, out_value, out_size);
}

static cl_int finish(cl_command_queue queue) {
  note("wait", "finish", 0);
  return real->clFinish(queue);
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION || (param_value && param_value_size < sizeof version))
    return CL_INVALID_VALUE;
  return answer(&version, sizeof version, param_value, param_value_size_ret);
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch, cl_uint *num_entries_ret,
                   const cl_icd_dispatch **layer_dispatch_ret) {
  static const cl_icd_dispatch own = {.clGetDeviceInfo = get_device_info,
                                      .clCreateProgramWithIL = create_from_spirv,
                                      .clCreateProgramWithSource = create_from_source,
                                      .clCreateProgramWithBinary = create_from_binary,
                                      .clBuildProgram = build,
                                      .clGetKernelWorkGroupInfo = query_workgroups,
                                      .clGetEventInfo = query_event,
                                      .clGetKernelSubGroupInfo = query_subgroups,
                                      .clGetExtensionFunctionAddressForPlatform = find_extension,
                                      .clCreateBuffer = create_buffer,
                                      .clEnqueueWriteBuffer = write_buffer,
                                      .clEnqueueReadBuffer = read_buffer,
                                      .clEnqueueNDRangeKernel = launch,
                                      .clFinish = finish};
  const cl_uint count = sizeof own / sizeof(void *);
  real = target_dispatch;
  *layer_dispatch_ret = &own;
  *num_entries_ret = num_entries < count ? num_entries : count;
  return CL_SUCCESS;
}
