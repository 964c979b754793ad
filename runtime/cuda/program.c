#include "runtime/cuda/program.h"

#include "runtime/cuda/kernels.h"
#include "runtime/host_memory.h"

#include <stdio.h>
#include <string.h>

enum {
  OLDEST_CARD = 75,
  AMPERE = 80,
  ADA = 89,
  HOPPER = 90,
  HOPPER_DRIVER = 12000,
  ADA_DRIVER = 12040,         /* the first that compiles mma.sync on 8-bit floats */
  OVERLAPPING_DRIVER = 12030, /* the first whose graphs can hold such launches */

  MEBIBYTE = 1 << 20
};

tw_status cuda_context_retain(int index, cuda_context *out_context, tw_error *out_error) {
  CUcontext handle = NULL;
  RETURN_IF_FAILED(cuda_check(cuda.device_get(&out_context->device, index), "find the card", out_error));
  RETURN_IF_FAILED(cuda_check(cuda.context_retain(&handle, out_context->device), "open the card", out_error));
  out_context->handle = handle;
  return TW_OK;
}

void cuda_context_release(cuda_context *context) {
  if (context->handle) cuda.context_release(context->device);
  context->handle = NULL;
}

tw_status cuda_enter(const cuda_context *context, CUstreamCaptureMode *out_mode, tw_error *out_error) {
  *out_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  RETURN_IF_FAILED(cuda_check(cuda.context_push(context->handle), "use the card", out_error));
  cuda.exchange_capture_mode(out_mode);
  return TW_OK;
}

tw_status cuda_leave(CUstreamCaptureMode mode, tw_status status) {
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) cuda.exchange_capture_mode(&mode);
  CUcontext ours;
  cuda.context_pop(&ours);
  return status;
}

tw_status cuda_count_devices(int *out_count, tw_error *out_error) {
  RETURN_IF_FAILED(cuda_open(out_error));
  return cuda_check(cuda.device_count(out_count), "count the cards", out_error) ? TW_NO_DEVICE : TW_OK;
}

static CUresult query_card(int index, device_info *info) {
  CUdevice device = 0;
  int major = 0, minor = 0, threads = 0, shared_bytes = 0;
  CUresult result = cuda.device_get(&device, index);
  if (!result) result = cuda.device_name(info->name, (int)sizeof info->name - 1, device);
  if (!result) result = cuda.device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  if (!result) result = cuda.device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  if (!result) result = cuda.device_attribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, device);
  if (!result)
    result =
        cuda.device_attribute(&shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
  info->level = (uint32_t)(major * 10 + minor);
  info->max_threads = (uint32_t)threads;
  info->shared_bytes = (uint64_t)shared_bytes;
  return result;
}

static bool driver_is_at_least(int wanted) {
  int version = 0;
  return cuda.driver_version(&version) == CUDA_SUCCESS && version >= wanted;
}

static bool has_tensor_maps(void) { return cuda.encode_tensor_map && driver_is_at_least(HOPPER_DRIVER); }

void cuda_describe(int index, device_info *out_info) {
  out_info->is_gpu = true;
  out_info->features = FEATURE_F16 | FEATURE_F64 | FEATURE_SUBGROUPS;
  tw_error error;
  if (cuda_check(query_card(index, out_info), "query the card", &error) != TW_OK)
    snprintf(out_info->problem, sizeof out_info->problem, "%.300s", error.message);
  else if (out_info->level < OLDEST_CARD)
    snprintf(out_info->problem, sizeof out_info->problem,
             "the card is too old: its compute capability is %u.%u, and 7.5 (Turing) is needed; "
             "use --device cpu",
             out_info->level / 10, out_info->level % 10);
  else if (out_info->level == HOPPER && has_tensor_maps())
    snprintf(out_info->target, sizeof out_info->target, "cuda:sm_90a");
  else
    snprintf(out_info->target, sizeof out_info->target, "cuda:sm_%d",
             out_info->level >= ADA && driver_is_at_least(ADA_DRIVER) ? ADA
             : out_info->level >= AMPERE                              ? AMPERE
                                                                      : OLDEST_CARD);
}

/* 90 and "a" for cuda:sm_90a, or 0 for a name of another form. */
static long target_level(const char *target, char **out_suffix) {
  static const char prefix[] = "cuda:sm_";
  return strncmp(target, prefix, strlen(prefix)) == 0 ? strtol(target + strlen(prefix), out_suffix, 10) : 0;
}

/* PTX for sm_80 also runs on any later card, but PTX for sm_90a only on 9.0. */
int cuda_rate_target(const device_info *info, const char *target, tw_error *out_error) {
  char *suffix = NULL;
  const long level = target_level(target, &suffix);
  if (level <= 0 || (*suffix && strcmp(suffix, "a") != 0)) {
    error_set(out_error, TW_NO_DEVICE, "the module's %s code needs a newer release of Tilewright", target);
    return 0;
  }
  if (*suffix && info->level == level && !has_tensor_maps()) {
    error_set(out_error, TW_NO_DEVICE,
              "the module's %s code needs CUDA 12; upgrade the NVIDIA driver to version 525 or later, or "
              "compile with --target cuda",
              target);
    return 0;
  }
  if (*suffix ? info->level == level : info->level >= level) return (int)level * 2 + (*suffix != '\0');
  error_set(out_error, TW_NO_DEVICE,
            "the module's %s code needs compute capability %ld.%ld%s, and the card has %u.%u; "
            "compile with --target cuda",
            target, level / 10, level % 10, *suffix ? "" : " or later", info->level / 10, info->level % 10);
  return 0;
}

static tw_status measure_arguments(cuda_program *program, tw_error *out_error) {
  const module_code *code = program->code;
  for (const module_kernel *kernel = code->kernels; kernel < code->kernels + code->kernel_count; kernel++) {
    const size_t arguments = (size_t)kernel->buffer_count + kernel->scalar_count;
    if (arguments > program->max_arguments) program->max_arguments = arguments;
    if (kernel->tensor_map_count > program->max_tensor_maps)
      program->max_tensor_maps = kernel->tensor_map_count;
  }
  if (program->max_tensor_maps && !cuda.encode_tensor_map)
    return error_set(out_error, TW_NO_DEVICE, "the NVIDIA driver has no tensor maps; upgrade it");
  return TW_OK;
}

tw_status cuda_load_program(device_queue *queue, const module_code *code, device_program **out_program,
                            tw_error *out_error) {
  cuda_program *program = calloc(1, sizeof *program);
  if (!program) return error_out_of_memory(out_error);
  *out_program = (device_program *)program;
  program->code = code;
  if (!NEW_ARRAY(program->modules, code->unit_count) || !NEW_ARRAY(program->functions, code->kernel_count))
    return error_out_of_memory(out_error);
  device_info card = {0};
  RETURN_IF_FAILED(cuda_check(query_card(queue->index, &card), "query the card", out_error));
  program->overlaps_launches = card.level >= HOPPER && cuda.launch_with && cuda.graph_add_edges &&
                               driver_is_at_least(OVERLAPPING_DRIVER);
  program->takes_cubins = card.level / 10 == target_level(code->target, &(char *){0}) / 10;
  RETURN_IF_FAILED(cuda_context_retain(queue->index, &program->context, out_error));
  RETURN_IF_FAILED(
      cuda_check(cuda.device_attribute(&program->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                       program->context.device),
                 "query the card", out_error));
  RETURN_IF_FAILED(measure_arguments(program, out_error));
  return cuda_try_code(program, out_error);
}

void cuda_unload_program(device_program *handle) {
  cuda_program *program = (cuda_program *)handle;
  CUstreamCaptureMode mode;
  if (program->context.handle && cuda_enter(&program->context, &mode, NULL) == TW_OK) {
    for (uint32_t i = 0; i < program->code->unit_count; i++)
      if (program->modules[i]) cuda.module_unload(program->modules[i]);
    cuda_leave(mode, TW_OK);
  }
  cuda_context_release(&program->context);
  free(program->modules);
  free((void *)program->functions);
  free(program);
}

tw_status cuda_allocate(device_program *handle, uint64_t size, void **out_handle, tw_error *out_error) {
  CUstreamCaptureMode mode;
  RETURN_IF_FAILED(cuda_enter(&((cuda_program *)handle)->context, &mode, out_error));
  CUdeviceptr address = 0;
  const CUresult result = cuda.allocate(&address, size);
  *out_handle = (void *)(uintptr_t)address;
  char action[128] = "allocate memory on the card";
  size_t free_bytes = 0, total_bytes = 0;
  if (result == CUDA_ERROR_OUT_OF_MEMORY && cuda.memory_info(&free_bytes, &total_bytes) == CUDA_SUCCESS)
    snprintf(action, sizeof action, "allocate %zu MiB on the card, which has %zu of %zu MiB free",
             (size_t)(size - 1) / MEBIBYTE + 1, free_bytes / MEBIBYTE, total_bytes / MEBIBYTE);
  return cuda_leave(mode, cuda_check(result, action, out_error));
}

void cuda_release(device_program *handle, void *memory, uint64_t size) {
  (void)size;
  CUstreamCaptureMode mode;
  if (cuda_enter(&((cuda_program *)handle)->context, &mode, NULL) != TW_OK) return;
  cuda.release((uintptr_t)memory);
  cuda_leave(mode, TW_OK);
}
