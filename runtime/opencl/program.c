#include "runtime/opencl/program.h"

#include <pthread.h>
#include <stdlib.h>

struct opencl_program {
  opencl_device *device;
  cl_handle context;
  const module_code *code;
  pthread_mutex_t
      lock; /* guards what follows, and the arguments that a cl_kernel holds until it is enqueued */
  cl_handle *units, *kernels;
};

void opencl_destroy_program(opencl_program *program) {
  for (uint32_t i = 0; program->kernels && i < program->code->kernel_count; i++)
    if (program->kernels[i]) cl.ReleaseKernel(program->kernels[i]);
  for (uint32_t i = 0; program->units && i < program->code->unit_count; i++)
    if (program->units[i]) cl.ReleaseProgram(program->units[i]);
  if (program->context) opencl_release_context(program->device, program->context);
  pthread_mutex_destroy(&program->lock);
  free(program->units);
  free(program->kernels);
  free(program);
}

tw_status opencl_create_program(opencl_device *device, cl_handle context, const module_code *code,
                                opencl_program **out_program, tw_error *out_error) {
  opencl_program *program = malloc(sizeof *program);
  if (!program) return error_out_of_memory(out_error);
  *program = (opencl_program){.device = device, .code = code, .lock = PTHREAD_MUTEX_INITIALIZER};
  program->units = calloc((size_t)code->unit_count + 1, sizeof(cl_handle));
  program->kernels = calloc((size_t)code->kernel_count + 1, sizeof(cl_handle));
  tw_status status = program->units && program->kernels ? opencl_acquire_context(device, &context, out_error)
                                                        : error_out_of_memory(out_error);
  if (status != TW_OK) {
    opencl_destroy_program(program);
    return status;
  }
  program->context = context;
  *out_program = program;
  return TW_OK;
}

cl_handle opencl_program_context(const opencl_program *program) { return program->context; }

static void add_build_log(const opencl_device *device, cl_handle unit, tw_error *error) {
  size_t size = 0;
  if (cl.GetProgramBuildInfo(unit, device->handle, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS)
    return;
  char *log = calloc(size + 1, 1);
  if (log &&
      cl.GetProgramBuildInfo(unit, device->handle, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS) {
    tw_error cause = *error;
    if (*log) error_set(error, cause.status, "%s; the driver's log: %s", cause.message, log);
  }
  free(log);
}

static tw_status build_unit(opencl_program *program, uint32_t number, tw_error *out_error) {
  const opencl_device *device = program->device;
  const module_unit *unit = &program->code->units[number];
  if (unit->format != UNIT_SPIRV) return error_set(out_error, TW_UNSUPPORTED, "the code is not SPIR-V");
  cl_int code = CL_SUCCESS;
  cl_handle built = device->create_program(program->context, unit->data, unit->size, &code);
  RETURN_IF_FAILED(opencl_check(code, "clCreateProgramWithIL", out_error));
  tw_status status =
      OPENCL_CALL(out_error, BuildProgram, built, 1, &device->handle, device->build_options, NULL, NULL);
  if (status == TW_OK) {
    program->units[number] = built;
    return TW_OK;
  }
  add_build_log(device, built, out_error);
  cl.ReleaseProgram(built);
  return status;
}

static tw_status prepare_kernel(opencl_program *program, uint32_t number, tw_error *out_error) {
  if (program->kernels[number]) return TW_OK;
  const module_kernel *kernel = &program->code->kernels[number];
  if (!program->units[kernel->unit]) RETURN_IF_FAILED(build_unit(program, kernel->unit, out_error));
  cl_int code = CL_SUCCESS;
  cl_handle created = cl.CreateKernel(program->units[kernel->unit], kernel->name, &code);
  RETURN_IF_FAILED(opencl_check(code, "clCreateKernel", out_error));
  program->kernels[number] = created;
  return TW_OK;
}

static tw_status launch_while_locked(opencl_program *program, cl_handle queue, const device_command *command,
                                     cl_handle *out_event, tw_error *out_error) {
  RETURN_IF_FAILED(prepare_kernel(program, command->kernel, out_error));
  const module_kernel *kernel = &program->code->kernels[command->kernel];
  cl_handle handle = program->kernels[command->kernel];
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
  return OPENCL_CALL(out_error, EnqueueNDRangeKernel, queue, handle, 1, NULL, &global_size, &local_size, 0,
                     NULL, out_event);
}

tw_status opencl_launch(opencl_program *program, cl_handle queue, const device_command *command,
                        cl_handle *out_event, tw_error *out_error) {
  pthread_mutex_lock(&program->lock);
  tw_status status = launch_while_locked(program, queue, command, out_event, out_error);
  pthread_mutex_unlock(&program->lock);
  return error_add_context(out_error, status, "kernel '%s'", program->code->kernels[command->kernel].name);
}
