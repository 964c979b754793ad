#include "runtime/opencl/build.h"

#include "runtime/binary_cache.h"
#include "runtime/module/format.h"
#include "runtime/opencl/variants.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One form of one kernel. */
typedef struct build_job {
  opencl_device *device;
  cl_handle context;
  const module_kernel *kernel;
  const module_unit *unit;
  const char *target;
  char options[112];
} build_job;

void opencl_release_kernel(built_kernel *built) {
  if (built->kernel) cl.ReleaseKernel(built->kernel);
  if (built->program) cl.ReleaseProgram(built->program);
  *built = (built_kernel){0};
}

static void add_build_log(const opencl_device *device, cl_handle program, tw_error *error) {
  size_t size = 0;
  if (cl.GetProgramBuildInfo(program, device->handle, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS)
    return;
  char *log = calloc(size + 1, 1);
  if (log &&
      cl.GetProgramBuildInfo(program, device->handle, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS) {
    tw_error cause = *error;
    if (*log) error_set(error, cause.status, "%s; the driver's log: %.700s", cause.message, log);
  }
  free(log);
}

/* A driver chooses the size of a subgroup for each kernel anew. */
static tw_status check_subgroups(const build_job *job, cl_handle kernel, tw_error *out_error) {
  size_t threads = job->kernel->threads, size = 0;
  if (!(job->unit->needs & FEATURE_SUBGROUPS)) return TW_OK;
  RETURN_IF_FAILED(opencl_check(
      job->device->query_subgroups(kernel, job->device->handle, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE,
                                   sizeof threads, &threads, sizeof size, &size, NULL),
      "clGetKernelSubGroupInfo", out_error));
  if (size && size % opencl_subgroup_threads(job->target) == 0) return TW_OK;
  return error_set(out_error, TW_UNSUPPORTED, "its subgroups have %zu threads", size);
}

/* Only a kernel that was created proves anything: AMD's drivers report that SPIR-V was built. */
static tw_status create_kernel(const build_job *job, built_kernel *built, tw_error *out_error) {
  tw_status status =
      OPENCL_CALL(out_error, BuildProgram, built->program, 1, &job->device->handle, job->options, NULL, NULL);
  if (status != TW_OK) {
    add_build_log(job->device, built->program, out_error);
    return status;
  }
  cl_int code = CL_SUCCESS;
  cl_handle kernel = cl.CreateKernel(built->program, job->kernel->name, &code);
  RETURN_IF_FAILED(opencl_check(code, "clCreateKernel", out_error));
  built->kernel = kernel;
  cl.GetKernelWorkGroupInfo(kernel, job->device->handle, CL_KERNEL_WORK_GROUP_SIZE, sizeof built->max_threads,
                            &built->max_threads, NULL);
  cl.GetKernelWorkGroupInfo(kernel, job->device->handle, CL_KERNEL_LOCAL_MEM_SIZE, sizeof built->shared_bytes,
                            &built->shared_bytes, NULL);
  return check_subgroups(job, kernel, out_error);
}

static binary_key key_of(const build_job *job) {
  const uint64_t builder[] = {job->device->info.identity,
                              module_checksum(job->options, strlen(job->options))};
  return (binary_key){module_checksum(builder, sizeof builder),
                      module_checksum(job->unit->data, job->unit->size)};
}

static bool load_binary(const build_job *job, built_kernel *built) {
  size_t size = 0;
  unsigned char *binary = binary_cache_read(key_of(job), &size);
  if (!binary) return false;
  cl_int code = CL_SUCCESS;
  tw_error ignored;
  cl_handle program = cl.CreateProgramWithBinary(job->context, 1, &job->device->handle, &size,
                                                 (const unsigned char *[]){binary}, NULL, &code);
  free(binary);
  if (code != CL_SUCCESS) return false;
  built->program = program;
  if (create_kernel(job, built, &ignored) == TW_OK) return true;
  opencl_release_kernel(built);
  return false;
}

/* In a caller's context of several devices the size is an array, so the first query fails. */
static void save_binary(const build_job *job, cl_handle program) {
  size_t size = 0;
  if (cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) != CL_SUCCESS || !size)
    return;
  void *binary = malloc(size);
  if (binary && cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS)
    binary_cache_write(key_of(job), binary, size);
  free(binary);
}

static tw_status create_program(const build_job *job, built_kernel *built, tw_error *out_error) {
  const module_unit *unit = job->unit;
  const bool is_spirv = unit->format == UNIT_SPIRV;
  cl_int code = CL_SUCCESS;
  cl_handle program =
      is_spirv ? job->device->create_from_spirv(job->context, unit->data, unit->size, &code)
               : cl.CreateProgramWithSource(job->context, 1, (const char *[]){(const char *)unit->data},
                                            &unit->size, &code);
  if (code == CL_SUCCESS) built->program = program;
  return opencl_check(code, is_spirv ? "clCreateProgramWithIL" : "clCreateProgramWithSource", out_error);
}

static tw_status build_with(build_job *job, const module_unit *unit, const char *options, built_kernel *built,
                            tw_error *out_error) {
  const opencl_device *device = job->device;
  const bool needs_newer_c = unit->format == UNIT_OPENCL_C && unit->needs & FEATURE_SUBGROUPS &&
                             device->shuffles == SHUFFLES_KHRONOS;
  const char *newer_c = device->version < 30 ? " -cl-std=CL2.0" : " -cl-std=CL3.0";
  job->unit = unit;
  snprintf(job->options, sizeof job->options, "%s%s%s",
           device->rounds_correctly ? "-cl-fp32-correctly-rounded-divide-sqrt" : "",
           needs_newer_c ? newer_c : "", options);
  if (load_binary(job, built)) return TW_OK;
  tw_status status = create_program(job, built, out_error);
  if (status == TW_OK) status = create_kernel(job, built, out_error);
  if (status != TW_OK)
    opencl_release_kernel(built);
  else if (binary_cache_is_writable())
    save_binary(job, built->program);
  return status;
}

static bool spills(const opencl_device *device, cl_handle kernel) {
  cl_ulong bytes = 0;
  cl.GetKernelWorkGroupInfo(kernel, device->handle, CL_KERNEL_SPILL_MEM_SIZE_INTEL, sizeof bytes, &bytes,
                            NULL);
  return bytes;
}

/* Intel's compiler may choose subgroups so wide that a tile of sums spills. Then it gets more registers. */
static tw_status build_form(build_job *job, const module_unit *unit, built_kernel *built,
                            tw_error *out_error) {
  const char *more_registers = opencl_register_option(job->device);
  if (unit->needs & FEATURE_MATRICES) return build_with(job, unit, more_registers, built, out_error);
  if (unit->needs & FEATURE_DOTS)
    return build_with(job, unit, opencl_dot_option(job->device), built, out_error);
  RETURN_IF_FAILED(build_with(job, unit, "", built, out_error));
  if (!*more_registers || !spills(job->device, built->kernel)) return TW_OK;
  built_kernel roomy = {0};
  tw_error ignored;
  if (build_with(job, unit, more_registers, &roomy, &ignored) == TW_OK &&
      opencl_check_resources(job->device, job->kernel, &roomy, &ignored) == TW_OK) {
    opencl_release_kernel(built);
    *built = roomy;
  } else {
    opencl_release_kernel(&roomy);
  }
  return TW_OK;
}

/* Modules from before OpenCL C was added have none. */
static const module_unit *source_of(const module_code *code, uint32_t unit) {
  if (code->units[unit].format == UNIT_OPENCL_C) return &code->units[unit];
  return unit + 1 < code->unit_count && code->units[unit + 1].format == UNIT_OPENCL_C ? &code->units[unit + 1]
                                                                                      : NULL;
}

static bool takes_spirv(const opencl_device *device, const module_unit *unit) {
  return unit->format == UNIT_SPIRV && device->create_from_spirv &&
         (!(unit->needs & FEATURE_SUBGROUPS) || device->shuffles_in_spirv);
}

tw_status opencl_check_forms(const opencl_device *device, const module_code *code, tw_error *out_error) {
  for (uint32_t i = 0; !device->create_from_spirv && i < code->kernel_count; i++)
    if (!source_of(code, code->kernels[i].unit))
      return error_set(out_error, TW_NO_DEVICE,
                       "the device needs OpenCL C, and the module holds only SPIR-V; compile it again");
  return TW_OK;
}

static tw_status check_arguments(const opencl_device *device, const module_kernel *kernel,
                                 tw_error *out_error) {
  uint64_t bytes = (2 * (uint64_t)kernel->buffer_count + kernel->scalar_count) * sizeof(cl_ulong);
  if (!device->max_argument_bytes || bytes <= device->max_argument_bytes) return TW_OK;
  return error_set(out_error, TW_UNSUPPORTED,
                   "it needs %" PRIu64 " bytes of arguments, and the device allows %" PRIu64, bytes,
                   device->max_argument_bytes);
}

tw_status opencl_check_resources(const opencl_device *device, const module_kernel *kernel,
                                 const built_kernel *built, tw_error *out_error) {
  if (built->max_threads && kernel->threads > built->max_threads)
    return error_set(out_error, TW_UNSUPPORTED,
                     "it needs %u threads in a workgroup, and the driver allows it %zu", kernel->threads,
                     built->max_threads);
  if (device->info.shared_bytes && built->shared_bytes > device->info.shared_bytes)
    return error_set(out_error, TW_UNSUPPORTED,
                     "the driver gives it %" PRIu64 " bytes of local memory, and the device has %" PRIu64,
                     built->shared_bytes, device->info.shared_bytes);
  return TW_OK;
}

tw_status opencl_build_kernel(opencl_device *device, cl_handle context, const module_code *code,
                              const module_kernel *kernel, built_kernel *out_built, tw_error *out_error) {
  build_job job = {.device = device, .context = context, .kernel = kernel, .target = code->target};
  const module_unit *spirv = &code->units[kernel->unit];
  const module_unit *source = device->takes_source ? source_of(code, kernel->unit) : NULL;
  tw_error spirv_failure = {.status = TW_OK};
  RETURN_IF_FAILED(check_arguments(device, kernel, out_error));
  if (takes_spirv(device, spirv) && !(source && opencl_spirv_is_hopeless(device))) {
    if (build_form(&job, spirv, out_built, &spirv_failure) == TW_OK) {
      opencl_note_build(device, UNIT_SPIRV, NULL);
      return TW_OK;
    }
    if (!source || spirv_failure.status == TW_UNSUPPORTED)
      return error_set(out_error, spirv_failure.status, "%s", spirv_failure.message);
  }
  if (!source) return error_set(out_error, TW_UNSUPPORTED, "it has no form that the device takes");
  tw_status status = build_form(&job, source, out_built, out_error);
  if (status == TW_OK)
    opencl_note_build(device, UNIT_OPENCL_C, spirv_failure.status ? spirv_failure.message : NULL);
  if (!spirv_failure.status) return status;
  return error_add_context(out_error, status, "as SPIR-V: %s; as OpenCL C", spirv_failure.message);
}
