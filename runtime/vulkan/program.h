/* A module's kernels as pipelines. They are built as the session asks for them, through a pipeline cache that
 * is kept between processes. */
#ifndef RUNTIME_VULKAN_PROGRAM_H
#define RUNTIME_VULKAN_PROGRAM_H

#include "runtime/binary_cache.h"
#include "runtime/vulkan/context.h"

typedef struct built_unit {
  VkPipeline pipeline;
  VkResult refusal; /* or VK_SUCCESS */
} built_unit;

typedef struct vulkan_program {
  vulkan_context *context;
  const module_code *code;
  binary_key key;
  uint64_t serial; /* never used again in its context */

  pthread_mutex_t lock; /* guards what follows */
  built_unit *units;
  VkPipelineCache cache;
  size_t saved_bytes;    /* of that, as it was read or last written */
  atomic_bool has_built; /* since then */
} vulkan_program;

tw_status vulkan_load_program(device_queue *queue, const module_code *code, device_program **out_program,
                              tw_error *out_error);
void vulkan_unload_program(device_program *program);
bool vulkan_accepts_kernel(device_program *program, uint32_t kernel);
tw_status vulkan_build_kernels(device_program *program, const bool *is_wanted, const atomic_uchar *stop,
                               tw_error *out_error);

tw_status find_pipeline(vulkan_program *program, uint32_t kernel, VkPipeline *out_pipeline,
                        tw_error *out_error);
/* Writes the pipeline cache out, if it has grown. */
void save_pipelines(vulkan_program *program);

#endif
