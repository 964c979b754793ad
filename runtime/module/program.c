#include "runtime/module/program.h"

#include "runtime/host_memory.h"
#include "runtime/module/trial.h"

#include <inttypes.h>
#include <string.h>

enum { WEIGHT_ALIGNMENT = 256, MEBIBYTE = 1 << 20 };

static const char *feature_name(uint32_t features) {
  if (features & FEATURE_F64) return "64-bit floats (fp64)";
  if (features & FEATURE_F16) return "16-bit floats (fp16)";
  if (features & FEATURE_DOTS) return "dot products";
  if (features & FEATURE_REGISTERS) return "registers";
  if (features & FEATURE_MATRICES) return "matrix instructions";
  return features & FEATURE_SUBGROUPS ? "subgroups" : "a feature that this release does not know";
}

static tw_status check_kernel(const loaded_program *loaded, const device_info *info, uint32_t index,
                              tw_error *out_error) {
  const module_kernel *kernel = &loaded->plan->kernels[index];
  uint32_t missing = loaded->plan->units[kernel->unit].needs & ~info->features;
  if (missing) return error_set(out_error, TW_NO_DEVICE, "the device lacks %s", feature_name(missing));
  if (info->max_threads && kernel->threads > info->max_threads)
    return error_set(out_error, TW_NO_DEVICE, "it needs %u threads in a workgroup, and the device allows %u",
                     kernel->threads, info->max_threads);
  if (info->shared_bytes && kernel->shared_bytes > info->shared_bytes)
    return error_set(out_error, TW_NO_DEVICE,
                     "it needs %" PRIu64 " bytes of shared memory, and the device has %" PRIu64,
                     kernel->shared_bytes, info->shared_bytes);
  return TW_OK;
}

/* The first of a dispatch's variants that serves for any shapes, or -1. */
static int64_t general_variant(const loaded_program *loaded, const plan_step *step) {
  for (const int64_t *kernel = step->kernels.at; kernel < step->kernels.at + step->kernels.count; kernel++)
    if (loaded->can_launch[*kernel] && loaded->plan->launches[*kernel].guard < 0) return *kernel;
  return -1;
}

/* Whatever the shapes turn out to be, each dispatch must have a variant. */
static tw_status check_dispatches(loaded_program *loaded, const device_info *info, tw_error *out_error) {
  const launch_plan *plan = loaded->plan;
  for (uint32_t i = 0; i < plan->code.kernel_count; i++)
    loaded->can_launch[i] = check_kernel(loaded, info, i, NULL) == TW_OK;
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->tag != RECORD_DISPATCH || general_variant(loaded, step) >= 0) continue;
    const uint32_t kernel = step->kernels.count ? (uint32_t)step->kernels.at[step->kernels.count - 1] : 0;
    if (check_kernel(loaded, info, kernel, out_error) == TW_OK)
      return error_set(out_error, TW_BAD_INPUT,
                       "the module is damaged: a dispatch has only guarded variants");
    return error_add_context(out_error, TW_NO_DEVICE, "cannot run '%s'", step->text);
  }
  return TW_OK;
}

/* False if a dispatch has none left. */
static bool mark_general_variants(const loaded_program *loaded, bool *out_marks) {
  const launch_plan *plan = loaded->plan;
  memset(out_marks, 0, plan->code.kernel_count * sizeof *out_marks);
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->tag != RECORD_DISPATCH) continue;
    const int64_t kernel = general_variant(loaded, step);
    if (kernel < 0) return false;
    out_marks[kernel] = true;
  }
  return true;
}

/* Once the driver has built one such variant of each dispatch, no refusal can fail a run. */
static tw_status build_general_variants(loaded_program *loaded, tw_error *out_error) {
  const uint32_t count = loaded->plan->code.kernel_count;
  bool *is_wanted = NULL;
  if (!loaded->driver->build_kernels) return TW_OK;
  if (!NEW_ARRAY(is_wanted, count)) return error_out_of_memory(out_error);
  tw_status status = TW_UNSUPPORTED;
  while (status == TW_UNSUPPORTED && mark_general_variants(loaded, is_wanted)) {
    status = loaded->driver->build_kernels(loaded->program, is_wanted, NULL, out_error);
    for (uint32_t i = 0; status == TW_UNSUPPORTED && i < count; i++)
      if (is_wanted[i]) loaded->can_launch[i] = loaded->driver->accepts_kernel(loaded->program, i);
  }
  free(is_wanted);
  return status == TW_UNSUPPORTED ? out_error->status = TW_NO_DEVICE : status;
}

static uint64_t weight_bytes(const tw_module *module, const launch_plan *plan, uint32_t weight) {
  return module->sections[plan->weight_sections[weight]].entry.size;
}

/* A driver may well grant more than there is, and then keep it across the bus. */
static tw_status check_room(const tw_module *module, const loaded_program *loaded, const device_info *info,
                            device_queue *queue, memory_need run, tw_error *out_error) {
  if (!loaded->driver->free_bytes) return TW_OK;
  if (info->max_allocation && run.largest > info->max_allocation)
    return error_set(out_error, TW_OUT_OF_MEMORY,
                     "a tensor of %" PRIu64 " bytes is over the device's largest allocation, %" PRIu64,
                     run.largest, info->max_allocation);
  const uint64_t left = loaded->driver->free_bytes(queue);
  uint64_t weights = 0;
  for (uint32_t i = 0; i < loaded->plan->weight_count; i++) weights += weight_bytes(module, loaded->plan, i);
  if (weights <= left && run.total <= left - weights) return TW_OK;
  return error_set(out_error, TW_OUT_OF_MEMORY,
                   "the weights need %.1f MiB and a run at least %.1f MiB, but the device has %.1f MiB free",
                   (double)weights / MEBIBYTE, (double)run.total / MEBIBYTE, (double)left / MEBIBYTE);
}

/* Uploads as many weights as fit one allocation, starting at `*next`. */
static tw_status upload_block(const tw_module *module, loaded_program *loaded, uint64_t limit,
                              device_queue *queue, uint32_t *next, tw_error *out_error) {
  const launch_plan *plan = loaded->plan;
  const uint32_t first = *next;
  uint64_t size = 0;
  for (; *next < plan->weight_count; ++*next) {
    uint64_t extent = round_up(weight_bytes(module, plan, *next) + 1, WEIGHT_ALIGNMENT);
    if (limit && size + extent > limit) break;
    loaded->weights[*next].offset = size;
    size += extent;
  }
  if (*next == first)
    return error_set(out_error, TW_OUT_OF_MEMORY,
                     "a weight of %" PRIu64 " bytes is over the device's largest allocation, %" PRIu64
                     "; --precision f16 makes weights smaller",
                     weight_bytes(module, plan, first), limit);
  device_block block = {.size = size};
  RETURN_IF_FAILED(loaded->driver->allocate(loaded->program, size, &block.handle, out_error));
  loaded->blocks[loaded->block_count++] = block;
  for (uint32_t i = first; i < *next; i++) {
    loaded->weights[i].handle = block.handle;
    if (!weight_bytes(module, plan, i)) continue;
    RETURN_IF_FAILED(loaded->driver->write(queue, loaded->weights[i],
                                           section_data(module, plan->weight_sections[i]),
                                           weight_bytes(module, plan, i), out_error));
  }
  return TW_OK;
}

enum { LARGE_TABLE_BYTES = 1 << 22 };

/* Whether only kernels that check indices read the weight, as with an embedding table. */
static bool is_only_looked_up(const launch_plan *plan, uint32_t weight) {
  for (uint32_t i = 0; i < plan->step_count; i++) {
    bool reads = false, checks = false;
    for (uint32_t j = 0; j < plan->steps[i].buffers.count; j++) {
      const plan_buffer *buffer = &plan->buffers[plan->steps[i].buffers.at[j]];
      reads |= buffer->space == BUFFER_WEIGHT && buffer->index == weight;
      checks |= buffer->space == BUFFER_STATUS;
    }
    if (reads && !checks) return false;
  }
  return true;
}

/* Verifying a table touches all of it, and a run reads little. So it goes first, and does not stay resident.
 */
static tw_status verify_tables(tw_module *module, const launch_plan *plan, tw_error *out_error) {
  for (uint32_t i = 0; i < plan->weight_count; i++) {
    uint32_t section = plan->weight_sections[i];
    if (module->sections[section].entry.size < LARGE_TABLE_BYTES || !is_only_looked_up(plan, i)) continue;
    RETURN_IF_FAILED(verify_sections(module, &section, 1, out_error));
    const section_entry *entry = &module->sections[section].entry;
    module_file_expect_sparse_reads(module->file, entry->offset, entry->size);
  }
  return TW_OK;
}

static tw_status place_weights(tw_module *module, loaded_program *loaded, const device_info *info,
                               device_queue *queue, tw_error *out_error) {
  const launch_plan *plan = loaded->plan;
  if (loaded->driver->uses_host_memory) RETURN_IF_FAILED(verify_tables(module, plan, out_error));
  RETURN_IF_FAILED(verify_sections(module, plan->weight_sections, plan->weight_count, out_error));
  if (loaded->driver->uses_host_memory) {
    for (uint32_t i = 0; i < plan->weight_count; i++)
      loaded->weights[i].handle = (void *)section_data(module, plan->weight_sections[i]);
    return TW_OK;
  }
  tw_status status = TW_OK;
  for (uint32_t next = 0; status == TW_OK && next < plan->weight_count;)
    status = upload_block(module, loaded, info->max_allocation, queue, &next, out_error);
  tw_error later;
  tw_status finished = loaded->driver->finish(queue, status == TW_OK ? out_error : &later);
  return error_add_context(out_error, status == TW_OK ? finished : status, "uploading the weights");
}

static tw_status load(tw_module *module, loaded_program *loaded, const device_info *info, device_queue *queue,
                      memory_need run, tw_error *out_error) {
  const launch_plan *plan = loaded->plan;
  if (!NEW_ARRAY(loaded->can_launch, plan->code.kernel_count) ||
      !NEW_ARRAY(loaded->weights, plan->weight_count) || !NEW_ARRAY(loaded->blocks, plan->weight_count))
    return error_out_of_memory(out_error);
  RETURN_IF_FAILED(verify_sections(module, plan->unit_sections, plan->code.unit_count, out_error));
  RETURN_IF_FAILED(loaded->driver->load_program(queue, &plan->code, &loaded->program, out_error));
  RETURN_IF_FAILED(check_dispatches(loaded, info, out_error));
  RETURN_IF_FAILED(check_room(module, loaded, info, queue, run, out_error));
  RETURN_IF_FAILED(run_trials(loaded, info, queue, out_error));
  RETURN_IF_FAILED(build_general_variants(loaded, out_error));
  return place_weights(module, loaded, info, queue, out_error);
}

static void unload(loaded_program *loaded) {
  for (uint32_t i = 0; i < loaded->block_count; i++)
    loaded->driver->release(loaded->program, loaded->blocks[i].handle, loaded->blocks[i].size);
  if (loaded->program) loaded->driver->unload_program(loaded->program);
  free(loaded->can_launch);
  free(loaded->weights);
  free(loaded->blocks);
  free(loaded);
}

static tw_status find_or_load_locked(tw_module *module, loaded_program key, const device_info *info,
                                     device_queue *queue, memory_need run, const loaded_program **out_program,
                                     tw_error *out_error) {
  for (*out_program = module->programs; *out_program; *out_program = (*out_program)->next)
    if ((*out_program)->plan == key.plan && (*out_program)->place.index == key.place.index &&
        (*out_program)->place.context == key.place.context)
      return TW_OK;
  loaded_program *loaded = malloc(sizeof *loaded);
  if (!loaded) return error_out_of_memory(out_error);
  *loaded = key;
  tw_status status = load(module, loaded, info, queue, run, out_error);
  if (status != TW_OK) {
    unload(loaded);
    return status;
  }
  loaded->next = module->programs;
  *out_program = module->programs = loaded;
  return TW_OK;
}

tw_status find_or_load_program(tw_module *module, const launch_plan *plan, const device_driver *driver,
                               const device_info *info, device_queue *queue, memory_need run,
                               const loaded_program **out_program, tw_error *out_error) {
  loaded_program key = {.plan = plan, .driver = driver, .place = *queue};
  lock_acquire(&module->programs_lock);
  tw_status status = find_or_load_locked(module, key, info, queue, run, out_program, out_error);
  lock_release(&module->programs_lock);
  return status;
}

void unload_programs(tw_module *module) {
  while (module->programs) {
    loaded_program *loaded = module->programs;
    module->programs = loaded->next;
    unload(loaded);
  }
}
