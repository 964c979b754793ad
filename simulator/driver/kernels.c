/* Modules, functions and launches. As under CUDA's lazy loading, a kernel is decoded when it is asked for. */
#include "driver/driver.h"
#include "machine/memory.h"
#include "ptx/lexer.h"

#include <stdio.h>
#include <stdlib.h>

enum { OPTION_ERROR_LOG = 5, OPTION_ERROR_LOG_SIZE };
enum {
  ATTRIBUTE_THREADS,
  ATTRIBUTE_STATIC_SHARED,
  ATTRIBUTE_LOCAL = 3,
  ATTRIBUTE_DYNAMIC_SHARED = 8,
  ATTRIBUTE_CARVEOUT
};

struct loaded_module {
  object head;
  uint64_t serial;
  module code;
};

static uint64_t last_serial;

static void release_module(void *self) {
  module *code = &((CUmodule)self)->code;
  for (int index = 0; index < code->variable_count; index++) {
    allocation *block = memory_find(code->variables[index].address, 1);
    if (block) memory_free(block);
  }
  pool_release(&code->memory);
}

static CUresult place_variables(module *code) {
  for (int index = 0; index < code->variable_count; index++) {
    variable *each = &code->variables[index];
    if (each->space != SPACE_GLOBAL || !each->size) continue;
    allocation *block = memory_allocate(each->size, false);
    if (!block) return CUDA_ERROR_OUT_OF_MEMORY;
    if (each->initial) memcpy(block->data, each->initial, each->size);
    memset(block->written, 1, each->size);
    each->address = block->address;
  }
  return CUDA_SUCCESS;
}

/* PTX 7.0 came with CUDA 11.0, and they have moved in step since. */
static int driver_needed(int version) {
  return version < 70 ? 10000 : 1000 * (version / 10 + 4) + 10 * (version % 10);
}

static CUresult prepare_module(module *code, const char *source, char message[MESSAGE_SIZE]) {
  if (!module_parse(source, code, message)) return CUDA_ERROR_INVALID_PTX;
  if (driver_needed(code->version) > driver_version()) {
    snprintf(message, MESSAGE_SIZE, "PTX %d.%d is newer than this driver", code->version / 10,
             code->version % 10);
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  }
  if (code->target > device.capability || (code->is_specific && code->target != device.capability)) {
    snprintf(message, MESSAGE_SIZE, "the module is for sm_%d%s, but the device is sm_%d", code->target,
             code->is_specific ? "a" : "", device.capability);
    return CUDA_ERROR_INVALID_PTX;
  }
  return place_variables(code);
}

static CUresult load_module(CUmodule *out, const char *source, char *log, size_t log_size) {
  if (source[0] == '\x7f') return CUDA_ERROR_NO_BINARY_FOR_GPU; /* a cubin, which only a card can run */
  char message[MESSAGE_SIZE] = "";
  CUmodule loaded = object_create(OBJECT_MODULE, sizeof *loaded, release_module);
  loaded->serial = ++last_serial;
  CUresult result = prepare_module(&loaded->code, source, message);
  if (log) snprintf(log, log_size, "%s", message);
  if (result)
    object_destroy(OBJECT_MODULE, loaded);
  else
    *out = loaded;
  return result ? refuse(result, "%s", message) : result;
}

CUresult cuModuleLoadData(CUmodule *out, const void *image) {
  ENTER(NEEDS_SOUND_CONTEXT);
  return load_module(out, image, NULL, 0);
}

CUresult cuModuleLoadDataEx(CUmodule *out, const void *image, unsigned count, int *options, void **values) {
  ENTER(NEEDS_SOUND_CONTEXT);
  char *log = NULL;
  size_t log_size = 0;
  for (unsigned index = 0; index < count; index++) {
    if (options[index] == OPTION_ERROR_LOG) log = values[index];
    if (options[index] == OPTION_ERROR_LOG_SIZE) log_size = (unsigned)(uintptr_t)values[index];
  }
  return load_module(out, image, log, log_size);
}

CUresult cuModuleUnload(CUmodule loaded) {
  ENTER(NEEDS_CONTEXT);
  TRY(object_check(OBJECT_MODULE, loaded));
  object_destroy(OBJECT_MODULE, loaded);
  return context_fault();
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule loaded, const char *name) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_MODULE, loaded));
  for (int index = 0; index < loaded->code.kernel_count; index++) {
    kernel *each = &loaded->code.kernels[index];
    if (!text_is(each->name, name)) continue;
    char message[MESSAGE_SIZE];
    if (!kernel_decode(each, message)) return refuse(CUDA_ERROR_INVALID_PTX, "kernel %s, %s", name, message);
    *function = each;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

/* Returns 0 if no loaded module holds the function. */
static uint64_t owner_serial(CUfunction function) {
  for (CUmodule each = object_first(OBJECT_MODULE); each; each = (CUmodule)each->head.next)
    if ((uintptr_t)function - (uintptr_t)each->code.kernels <
        (size_t)each->code.kernel_count * sizeof *function)
      return each->serial;
  return 0;
}

static CUresult check_function(CUfunction function) {
  return owner_serial(function) ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_HANDLE, "not a loaded function");
}

static uint32_t dynamic_shared_limit(const kernel *function) {
  return function->dynamic_shared_limit ? function->dynamic_shared_limit
                                        : DEFAULT_SHARED_LIMIT - function->shared_bytes;
}

static uint32_t thread_limit(const kernel *function) {
  return function->max_threads && function->max_threads < MAX_BLOCK_THREADS ? function->max_threads
                                                                            : MAX_BLOCK_THREADS;
}

CUresult cuFuncGetAttribute(int *result, int attribute, CUfunction function) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(check_function(function));
  switch (attribute) {
  case ATTRIBUTE_THREADS: *result = (int)thread_limit(function); break;
  case ATTRIBUTE_STATIC_SHARED: *result = (int)function->shared_bytes; break;
  case ATTRIBUTE_LOCAL: *result = (int)function->local_bytes; break;
  case ATTRIBUTE_DYNAMIC_SHARED: *result = (int)dynamic_shared_limit(function); break;
  default: return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int setting) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(check_function(function));
  if (attribute == ATTRIBUTE_CARVEOUT) return CUDA_SUCCESS;
  if (attribute != ATTRIBUTE_DYNAMIC_SHARED)
    return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d cannot be set", attribute);
  if ((uint32_t)setting > device.shared_limit - function->shared_bytes)
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "%d bytes of dynamic and %u of static shared memory exceed the device's %u", setting,
                  function->shared_bytes, device.shared_limit);
  function->dynamic_shared_limit = (uint32_t)setting;
  return CUDA_SUCCESS;
}

static const char *broken_limit(const launch *plan) {
  const kernel *function = plan->function;
  for (int axis = 0; axis < 3; axis++) {
    if (!plan->grid[axis] || plan->grid[axis] > max_grid[axis]) return "the grid is empty or too large";
    if (!plan->block[axis] || plan->block[axis] > max_block[axis]) return "the block is empty or too large";
    if (function->required_threads[axis] && function->required_threads[axis] != plan->block[axis])
      return "the block differs from .reqntid";
  }
  if (plan->grid[0] % function->cluster) return "the grid is no whole number of clusters";
  if (plan->block[0] * plan->block[1] * plan->block[2] > thread_limit(function))
    return "the block has too many threads";
  return plan->dynamic_shared > dynamic_shared_limit(function)
             ? "more shared memory than the function may have"
             : NULL;
}

CUresult create_launch(launch plan, void **parameters, void **extra, work **out_item) {
  CUfunction function = plan.function;
  TRY(check_function(function));
  if (extra) return refuse(CUDA_ERROR_NOT_SUPPORTED, "parameters must come as an array of pointers");
  if (function->parameter_count && !parameters)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the parameters are missing");

  const char *broken = broken_limit(&plan);
  if (broken)
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "kernel %.*s, grid (%u,%u,%u), block (%u,%u,%u), %u shared bytes: %s",
                  function->name.length, function->name.start, plan.grid[0], plan.grid[1], plan.grid[2],
                  plan.block[0], plan.block[1], plan.block[2], plan.dynamic_shared, broken);
  work *item = work_create(function->parameter_bytes);
  item->kind = WORK_LAUNCH;
  item->plan = plan;
  item->module_serial = owner_serial(function);
  for (int index = 0; index < function->parameter_count; index++)
    memcpy(item->payload + function->parameters[index].address, parameters[index],
           function->parameters[index].size);
  *out_item = item;
  return CUDA_SUCCESS;
}

static CUresult submit_launch(launch plan, CUstream stream, void **parameters, void **extra) {
  TRY(stream_resolve(&stream));
  if (stream->card != context_card())
    return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream is another card's");
  work *item = NULL;
  TRY(create_launch(plan, parameters, extra, &item));
  return stream_submit(stream, item);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
  ENTER(NEEDS_SOUND_CONTEXT);
  const launch plan = {function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, NULL,
                       false};
  return submit_launch(plan, stream, parameters, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
  enum { PROGRAMMATIC_SERIALIZATION = 6 };
  ENTER(NEEDS_SOUND_CONTEXT);
  launch plan = {.function = function, .dynamic_shared = config->shared_bytes};
  memcpy(plan.grid, config->grid, sizeof plan.grid);
  memcpy(plan.block, config->block, sizeof plan.block);
  for (unsigned index = 0; index < config->attribute_count; index++) {
    if (config->attributes[index].id != PROGRAMMATIC_SERIALIZATION || device.capability < 90)
      return refuse(CUDA_ERROR_NOT_SUPPORTED, "launch attribute %d", config->attributes[index].id);
    plan.starts_early = config->attributes[index].value[0];
  }
  return submit_launch(plan, config->stream, parameters, extra);
}

CUresult run_launch(work *item) {
  if (owner_serial(item->plan.function) != item->module_serial)
    return refuse(CUDA_ERROR_LAUNCH_FAILED, "a kernel's module was unloaded before it ran");
  item->plan.parameters = item->payload;
  TRY((CUresult)machine_run(&item->plan));
  const char *path = getenv("CUDA_SIM_COUNTS");
  if (path && *path && !machine_write_counts(&item->plan, path))
    return refuse(CUDA_ERROR_OPERATING_SYSTEM, "cannot write the counts to %s", path);
  return CUDA_SUCCESS;
}
