#include "runtime/vulkan/program.h"

#include "runtime/host_memory.h"
#include "runtime/module/format.h"
#include "runtime/side_by_side.h"
#include "runtime/vulkan/shader.h"

void vulkan_unload_program(device_program *handle) {
  if (vulkan_is_inherited()) return;
  vulkan_program *program = (vulkan_program *)handle;
  VkDevice device = program->context->handle;
  for (uint32_t i = 0; program->units && i < program->code->unit_count; i++)
    vk.DestroyPipeline(device, program->units[i].pipeline, NULL);
  vk.DestroyPipelineCache(device, program->cache, NULL);
  release_context(program->context);
  pthread_mutex_destroy(&program->lock);
  free(program->units);
  free(program);
}

static uint64_t checksum_of(const module_code *code) {
  uint64_t sums[2] = {0};
  for (uint32_t i = 0; i < code->unit_count; i++) {
    sums[1] = module_checksum(code->units[i].data, code->units[i].size);
    sums[0] = module_checksum(sums, sizeof sums);
  }
  return sums[0];
}

static tw_status open_cache(vulkan_program *program, tw_error *out_error) {
  program->key = (binary_key){program->context->device->info.identity, checksum_of(program->code)};
  void *saved = binary_cache_read(program->key, &program->saved_bytes);
  const VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                          .initialDataSize = saved ? program->saved_bytes : 0,
                                          .pInitialData = saved};
  const tw_status status = CREATE(program->context, out_error, PipelineCache, &info, &program->cache);
  free(saved);
  return status;
}

tw_status vulkan_load_program(device_queue *queue, const module_code *code, device_program **out_program,
                              tw_error *out_error) {
  for (uint32_t i = 0; i < code->kernel_count; i++)
    if (!is_whole_shader(&code->units[code->kernels[i].unit]))
      return error_set(out_error, TW_BAD_INPUT, "the module is damaged: kernel '%s' is no shader",
                       code->kernels[i].name);
  vulkan_program *program = malloc(sizeof *program);
  if (!program) return error_out_of_memory(out_error);
  *program = (vulkan_program){
      .context = (vulkan_context *)queue->context, .code = code, .lock = PTHREAD_MUTEX_INITIALIZER};
  program->serial = ++program->context->latest_serial;
  retain_context(program->context);
  *out_program = (device_program *)program;
  if (!NEW_ARRAY(program->units, code->unit_count)) return error_out_of_memory(out_error);
  return open_cache(program, out_error);
}

static tw_status create_shader(vulkan_context *context, const module_unit *unit, VkShaderModule *out_shader,
                               tw_error *out_error) {
  size_t size = 0;
  uint32_t *words = with_float_modes(unit, context->device->float_widths, &size);
  if (!words) return error_out_of_memory(out_error);
  const VkShaderModuleCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = words};
  const tw_status status = CREATE(context, out_error, ShaderModule, &info, out_shader);
  free(words);
  return status;
}

static tw_status fail_if_refused(const vulkan_program *program, const module_kernel *kernel,
                                 tw_error *out_error) {
  if (vulkan_check(program->units[kernel->unit].refusal, "vkCreateComputePipelines", out_error) == TW_OK)
    return TW_OK;
  out_error->status = TW_UNSUPPORTED;
  return error_add_context(out_error, TW_UNSUPPORTED, "the driver refuses kernel '%s'", kernel->name);
}

/* A refusal is only noted. Several threads may build different units for one that holds the lock. */
static tw_status build(vulkan_program *program, const module_kernel *kernel, tw_error *out_error) {
  vulkan_context *context = program->context;
  const module_unit *unit = &program->code->units[kernel->unit];
  VkPipeline *pipeline = &program->units[kernel->unit].pipeline;
  if (*pipeline || program->units[kernel->unit].refusal) return TW_OK;
  RETURN_IF_FAILED(check_not_lost(context, out_error));
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups = {
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL,
      matrix_threads_of(program->code->target)};
  VkComputePipelineCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                .pName = kernel->name},
                                      .layout = context->layout};
  if (multiplies_matrices(unit))
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  if (subgroups.requiredSubgroupSize && (info.stage.flags || unit->needs & FEATURE_SUBGROUPS) &&
      !context->device->has_fixed_subgroups)
    info.stage.pNext = &subgroups;
  RETURN_IF_FAILED(create_shader(context, unit, &info.stage.module, out_error));
  const VkResult result =
      vk.CreateComputePipelines(context->handle, program->cache, 1, &info, NULL, pipeline);
  vk.DestroyShaderModule(context->handle, info.stage.module, NULL);
  if (result == VK_SUCCESS) program->has_built = true;
  const tw_status status = check_created(context, result, "vkCreateComputePipelines", pipeline, out_error);
  /* A passing lack of memory must not choose another variant, whose results have other bits. */
  if (status == TW_OK || status == TW_OUT_OF_MEMORY || context->is_lost)
    return error_add_context(out_error, status, "kernel '%s'", kernel->name);
  program->units[kernel->unit].refusal = result;
  return TW_OK;
}

tw_status find_pipeline(vulkan_program *program, uint32_t number, VkPipeline *out_pipeline,
                        tw_error *out_error) {
  const module_kernel *kernel = &program->code->kernels[number];
  pthread_mutex_lock(&program->lock);
  tw_status status = build(program, kernel, out_error);
  if (status == TW_OK) status = fail_if_refused(program, kernel, out_error);
  *out_pipeline = program->units[kernel->unit].pipeline;
  pthread_mutex_unlock(&program->lock);
  return status;
}

bool vulkan_accepts_kernel(device_program *handle, uint32_t number) {
  VkPipeline pipeline = NULL;
  tw_error ignored;
  return vulkan_is_inherited() ||
         find_pipeline((vulkan_program *)handle, number, &pipeline, &ignored) != TW_UNSUPPORTED;
}

typedef struct building {
  vulkan_program *program;
  const module_kernel **kernels; /* of different units */
  uint32_t count;
  const atomic_uchar *stop;
} building;

static tw_status build_one(void *state, uint32_t position, tw_error *out_error) {
  const building *job = state;
  if (job->stop && *job->stop) return error_set(out_error, TW_CANCELLED, "the run was cancelled");
  return build(job->program, job->kernels[position], out_error);
}

static tw_status build_while_locked(building *job, const bool *is_wanted, tw_error *out_error) {
  const module_code *code = job->program->code;
  for (uint32_t i = 0; i < code->kernel_count; i++)
    if (is_wanted[i]) job->kernels[code->kernels[i].unit] = &code->kernels[i];
  for (uint32_t i = 0; i < code->unit_count; i++) /* from a mark for each unit to a list */
    if (job->kernels[i] && !job->program->units[i].pipeline) job->kernels[job->count++] = job->kernels[i];
  RETURN_IF_FAILED(run_side_by_side(build_one, job, job->count, out_error));
  for (uint32_t i = 0; i < job->count; i++)
    RETURN_IF_FAILED(fail_if_refused(job->program, job->kernels[i], out_error));
  return TW_OK;
}

tw_status vulkan_build_kernels(device_program *handle, const bool *is_wanted, const atomic_uchar *stop,
                               tw_error *out_error) {
  building job = {.program = (vulkan_program *)handle, .stop = stop};
  RETURN_IF_FAILED(check_not_lost(job.program->context, out_error));
  job.kernels = calloc((size_t)job.program->code->unit_count + 1, sizeof(const module_kernel *));
  if (!job.kernels) return error_out_of_memory(out_error);
  pthread_mutex_lock(&job.program->lock);
  const tw_status status = build_while_locked(&job, is_wanted, out_error);
  pthread_mutex_unlock(&job.program->lock);
  free((void *)job.kernels);
  save_pipelines(job.program);
  return status;
}

void save_pipelines(vulkan_program *program) {
  VkDevice device = program->context->handle;
  size_t size = 0;
  pthread_mutex_lock(&program->lock);
  if (program->has_built && vk.GetPipelineCacheData(device, program->cache, &size, NULL) == VK_SUCCESS &&
      size > program->saved_bytes && binary_cache_is_writable()) {
    void *data = malloc(size);
    if (data && vk.GetPipelineCacheData(device, program->cache, &size, data) == VK_SUCCESS)
      binary_cache_write(program->key, data, program->saved_bytes = size);
    free(data);
  }
  program->has_built = false;
  pthread_mutex_unlock(&program->lock);
}
