#include "runtime/cuda/kernels.h"

#include "runtime/host_memory.h"
#include "runtime/side_by_side.h"

#include <string.h>

enum { DEFAULT_SHARED_BYTES = 48 << 10 };

static tw_status load_image(const void *image, CUmodule *out_module, tw_error *out_error) {
  char log[512] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
  CUmodule module = NULL;
  tw_error cause;
  tw_status status =
      cuda_check(cuda.module_load(&module, image, 2, options, values), "load the module's code", &cause);
  if (status != TW_OK) return error_set(out_error, status, "%s%s%s", cause.message, *log ? ": " : "", log);
  *out_module = module;
  return TW_OK;
}

static void overwrite(char *text, const char *old, const char *replacement) {
  for (char *at = strstr(text, old); at; at = strstr(at + 1, old)) memcpy(at, replacement, strlen(old));
}

/* PTX for sm_80 holds the instructions that overlap launches as comments, for the cards that have them. */
static tw_status load_ptx(const cuda_program *program, const module_unit *unit, CUmodule *out_module,
                          tw_error *out_error) {
  static const char mark[] = "//sm_90 ";
  if (!program->overlaps_launches || !strstr((const char *)unit->data, mark))
    return load_image(unit->data, out_module, out_error);
  char *text = malloc(unit->size + 1);
  if (!text) return error_out_of_memory(out_error);
  memcpy(text, unit->data, unit->size);
  text[unit->size] = '\0';
  overwrite(text, ".version 7.0", ".version 7.8");
  overwrite(text, ".target sm_80", ".target sm_90");
  overwrite(text, ".target sm_89", ".target sm_90");
  overwrite(text, mark, "        ");
  const tw_status status = load_image(text, out_module, out_error);
  free(text);
  return status;
}

/* A driver refuses a cubin from a newer toolkit than its own, and can still compile the PTX. */
static tw_status load_unit(cuda_program *program, uint32_t index, tw_error *out_error) {
  const module_unit *unit = &program->code->units[index];
  CUmodule *module = &program->modules[index];
  CUstreamCaptureMode mode;
  RETURN_IF_FAILED(cuda_enter(&program->context, &mode, out_error));
  const bool has_cubin =
      program->takes_cubins && index + 1 < program->code->unit_count && unit[1].format == UNIT_CUBIN;
  if (has_cubin && load_image(unit[1].data, module, out_error) == TW_OK) return cuda_leave(mode, TW_OK);
  return cuda_leave(mode, load_ptx(program, unit, module, out_error));
}

tw_status cuda_try_code(cuda_program *program, tw_error *out_error) {
  const module_code *code = program->code;
  const module_unit *smallest = NULL;
  for (uint32_t i = 0; i < code->kernel_count; i++) {
    const module_unit *unit = &code->units[code->kernels[i].unit];
    if (unit->format != UNIT_PTX)
      return error_set(out_error, TW_BAD_INPUT, "the module is damaged: a kernel has no PTX");
    if (!smallest || unit->size < smallest->size) smallest = unit;
  }
  return smallest ? load_unit(program, (uint32_t)(smallest - code->units), out_error) : TW_OK;
}

typedef struct loading {
  cuda_program *program;
  uint32_t *units, count;
} loading;

static tw_status load_one(void *state, uint32_t position, tw_error *out_error) {
  const loading *job = state;
  return load_unit(job->program, job->units[position], out_error);
}

static bool is_missing(const cuda_program *program, const device_command *command) {
  return command->kind == COMMAND_LAUNCH && !program->functions[command->kernel];
}

static tw_status load_units(cuda_program *program, const command_list *list, tw_error *out_error) {
  const module_code *code = program->code;
  loading job = {.program = program};
  if (!NEW_ARRAY(job.units, code->unit_count)) return error_out_of_memory(out_error);
  for (const device_command *command = list->commands; command < list->commands + list->count; command++)
    if (is_missing(program, command)) job.units[code->kernels[command->kernel].unit] = 1;
  for (uint32_t i = 0; i < code->unit_count; i++) /* from a mark for each unit to a list of them */
    if (job.units[i] && !program->modules[i]) job.units[job.count++] = i;
  const tw_status status = run_side_by_side(load_one, &job, job.count, out_error);
  free(job.units);
  return status;
}

static tw_status find_function(cuda_program *program, uint32_t index, tw_error *out_error) {
  const module_kernel *kernel = &program->code->kernels[index];
  CUfunction function = NULL;
  RETURN_IF_FAILED(cuda_check(cuda.module_function(&function, program->modules[kernel->unit], kernel->name),
                              "find a kernel", out_error));
  if (kernel->shared_bytes > DEFAULT_SHARED_BYTES)
    RETURN_IF_FAILED(
        cuda_check(cuda.function_set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                               (int)kernel->shared_bytes),
                   "reserve a kernel's shared memory", out_error));
  program->functions[index] = function;
  return TW_OK;
}

static tw_status load_while_locked(cuda_program *program, const command_list *list, tw_error *out_error) {
  RETURN_IF_FAILED(load_units(program, list, out_error));
  CUstreamCaptureMode mode;
  RETURN_IF_FAILED(cuda_enter(&program->context, &mode, out_error));
  tw_status status = TW_OK;
  for (size_t i = 0; status == TW_OK && i < list->count; i++)
    if (is_missing(program, &list->commands[i]))
      status = find_function(program, list->commands[i].kernel, out_error);
  return cuda_leave(mode, status);
}

tw_status cuda_load_kernels(cuda_program *program, const command_list *list, tw_error *out_error) {
  size_t ready = 0;
  while (ready < list->count && !is_missing(program, &list->commands[ready])) ready++;
  if (ready == list->count) return TW_OK;
  lock_acquire(&program->lock);
  const tw_status status = load_while_locked(program, list, out_error);
  lock_release(&program->lock);
  return status;
}
