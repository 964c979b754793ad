#include "runtime/opencl/program.h"

#include "runtime/host_memory.h"
#include "runtime/opencl/build.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct opencl_program {
  opencl_device *device;
  cl_handle context;
  const module_code *code;
  pthread_mutex_t
      lock; /* guards what follows, and the arguments that a cl_kernel holds until it is enqueued */
  built_kernel *kernels;
  bool *is_refused;
} opencl_program;

void opencl_unload_program(device_program *handle) {
  opencl_program *program = (opencl_program *)handle;
  for (uint32_t i = 0; program->kernels && i < program->code->kernel_count; i++)
    opencl_release_kernel(&program->kernels[i]);
  if (program->context) opencl_release_context(program->device, program->context);
  pthread_mutex_destroy(&program->lock);
  free(program->is_refused);
  free(program->kernels);
  free(program);
}

tw_status opencl_load_program(device_queue *queue, const module_code *code, device_program **out_program,
                              tw_error *out_error) {
  opencl_device *device = opencl_device_at(queue->index);
  RETURN_IF_FAILED(opencl_check_forms(device, code, out_error));
  opencl_program *program = malloc(sizeof *program);
  if (!program) return error_out_of_memory(out_error);
  *program = (opencl_program){.device = device, .code = code, .lock = PTHREAD_MUTEX_INITIALIZER};
  *out_program = (device_program *)program;
  if (!NEW_ARRAY(program->kernels, code->kernel_count) || !NEW_ARRAY(program->is_refused, code->kernel_count))
    return error_out_of_memory(out_error);
  cl_handle context = (cl_handle)queue->context;
  RETURN_IF_FAILED(opencl_acquire_context(device, &context, out_error));
  program->context = context;
  return TW_OK;
}

cl_handle opencl_program_context(device_program *handle) { return ((opencl_program *)handle)->context; }

static tw_status prepare_kernel(opencl_program *program, uint32_t number, tw_error *out_error) {
  if (program->kernels[number].kernel) return TW_OK;
  return opencl_build_kernel(program->device, program->context, program->code,
                             &program->code->kernels[number], &program->kernels[number], out_error);
}

/* Any other failure is left for the launch to report. A passing lack of memory must not choose another
 * variant, whose results have other bits. */
static bool is_unfit(opencl_program *program, uint32_t number) {
  const module_kernel *kernel = &program->code->kernels[number];
  const bool has_subgroups = program->code->units[kernel->unit].needs & FEATURE_SUBGROUPS;
  tw_error ignored;
  tw_status status = prepare_kernel(program, number, &ignored);
  if (status == TW_OK)
    status = opencl_check_resources(program->device, kernel, &program->kernels[number], &ignored);
  return status == TW_UNSUPPORTED || (has_subgroups && status == TW_DEVICE_LOST);
}

bool opencl_accepts_kernel(device_program *handle, uint32_t kernel) {
  opencl_program *program = (opencl_program *)handle;
  pthread_mutex_lock(&program->lock);
  bool is_refused = program->is_refused[kernel] || is_unfit(program, kernel);
  program->is_refused[kernel] = is_refused;
  pthread_mutex_unlock(&program->lock);
  return !is_refused;
}

static tw_status launch_while_locked(opencl_program *program, cl_handle queue, const device_command *command,
                                     cl_handle *out_event, tw_error *out_error) {
  RETURN_IF_FAILED(prepare_kernel(program, command->kernel, out_error));
  const module_kernel *kernel = &program->code->kernels[command->kernel];
  cl_handle handle = program->kernels[command->kernel].kernel;
  cl_uint position = 0;
  for (uint32_t i = 0; i < kernel->buffer_count; i++) {
    const device_buffer *buffer = &command->buffers[i];
    RETURN_IF_FAILED(
        OPENCL_CALL(out_error, SetKernelArg, handle, position++, sizeof(cl_handle), &buffer->handle));
    RETURN_IF_FAILED(
        OPENCL_CALL(out_error, SetKernelArg, handle, position++, sizeof(cl_ulong), &buffer->offset));
  }
  for (uint32_t i = 0; i < kernel->scalar_count; i++)
    RETURN_IF_FAILED(
        OPENCL_CALL(out_error, SetKernelArg, handle, position++, sizeof(cl_ulong), &command->scalars[i]));
  size_t local_size = kernel->threads, global_size = 0;
  if (__builtin_mul_overflow(command->count, local_size, &global_size))
    return error_set(out_error, TW_BAD_INPUT, "the grid is too large");
  const tw_status status = OPENCL_CALL(out_error, EnqueueNDRangeKernel, queue, handle, 1, NULL, &global_size,
                                       &local_size, 0, NULL, out_event);
  /* A last variant is tried whatever the driver says of it. Its refusal may be a bare CL_OUT_OF_RESOURCES. */
  if (status != TW_OK)
    RETURN_IF_FAILED(
        opencl_check_resources(program->device, kernel, &program->kernels[command->kernel], out_error));
  return status;
}

tw_status opencl_launch(device_program *handle, cl_handle queue, const device_command *command,
                        cl_handle *out_event, tw_error *out_error) {
  opencl_program *program = (opencl_program *)handle;
  pthread_mutex_lock(&program->lock);
  tw_status status = launch_while_locked(program, queue, command, out_event, out_error);
  pthread_mutex_unlock(&program->lock);
  return error_add_context(out_error, status, "kernel '%s'", program->code->kernels[command->kernel].name);
}
