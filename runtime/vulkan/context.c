#include "runtime/vulkan/context.h"

#include "support/shader_arguments.h"

#include <stdlib.h>

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static vulkan_context *latest[MAX_VULKAN_DEVICES];
static bool has_started[MAX_VULKAN_DEVICES];

tw_status context_check(vulkan_context *context, VkResult result, const char *function, tw_error *out_error) {
  if (result == VK_ERROR_DEVICE_LOST) context->is_lost = true;
  return vulkan_check(result, function, out_error);
}

tw_status check_created(vulkan_context *context, VkResult result, const char *function, void **object,
                        tw_error *out_error) {
  if (result != VK_SUCCESS) *object = NULL;
  return context_check(context, result, function, out_error);
}

tw_status check_not_lost(const vulkan_context *context, tw_error *out_error) {
  if (vulkan_is_inherited()) return error_set(out_error, TW_DEVICE_LOST, INHERITED_MESSAGE);
  if (!context->is_lost) return TW_OK;
  return error_set(out_error, TW_DEVICE_LOST, "the Vulkan device was lost; a new session starts it again");
}

static void choose_features(const vulkan_device *device, feature_chain *features) {
  const bool has_matrices = device->info.level;
  start_feature_chain(features, has_matrices);
  features->core.features.shaderInt64 = features->core.features.shaderInt16 = true;
  features->core.features.shaderFloat64 = (device->info.features & FEATURE_F64) != 0;
  features->of_1_1.storageBuffer16BitAccess = features->of_1_2.storageBuffer8BitAccess = true;
  features->of_1_2.shaderInt8 = features->of_1_2.timelineSemaphore = features->of_1_2.bufferDeviceAddress =
      true;
  features->of_1_2.shaderFloat16 = features->of_1_2.vulkanMemoryModel = has_matrices;
  features->sizes.subgroupSizeControl = features->sizes.computeFullSubgroups = true;
  features->matrices.cooperativeMatrix = true;
}

static tw_status start_device(vulkan_context *context, tw_error *out_error) {
  static const char *const extensions[] = {MATRIX_EXTENSION, SUBGROUP_SIZE_EXTENSION};
  const vulkan_device *device = context->device;
  const float priority = 0.5F;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = device->queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  feature_chain features;
  choose_features(device, &features);
  const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                   .pNext = &features.core,
                                   .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queue,
                                   .enabledExtensionCount = device->info.level ? 2 : 0,
                                   .ppEnabledExtensionNames = extensions};
  VkDevice handle = NULL;
  RETURN_IF_FAILED(CHECKED(context, out_error, CreateDevice, device->handle, &info, NULL, &handle));
  context->handle = handle;
  vk.GetDeviceQueue(handle, device->queue_family, 0, &context->queue);
  const VkPushConstantRange words = {VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSHED_WORDS * sizeof(uint64_t)};
  const VkPipelineLayoutCreateInfo description = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                  .pushConstantRangeCount = 1,
                                                  .pPushConstantRanges = &words};
  return CREATE(context, out_error, PipelineLayout, &description, &context->layout);
}

static void destroy_context(vulkan_context *context) {
  if (context->handle) {
    release_spare_memory(context);
    vk.DestroyPipelineLayout(context->handle, context->layout, NULL);
    vk.DestroyDevice(context->handle, NULL);
  }
  pthread_mutex_destroy(&context->lock);
  pthread_mutex_destroy(&context->memory_lock);
  free(context);
}

static tw_status replace_latest(int index, tw_error *out_error) {
  vulkan_context *context = malloc(sizeof *context);
  if (!context) return error_out_of_memory(out_error);
  *context = (vulkan_context){.device = vulkan_device_at(index),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .memory_lock = PTHREAD_MUTEX_INITIALIZER};
  const tw_status status = start_device(context, out_error);
  /* A driver may start its first threads only now. */
  if (status == TW_OK && !has_started[index]) hide_exit_handlers_from_children();
  has_started[index] |= status == TW_OK;
  if (status == TW_OK)
    latest[index] = context;
  else
    destroy_context(context);
  return status;
}

tw_status acquire_context(int index, vulkan_context **out_context, tw_error *out_error) {
  pthread_mutex_lock(&contexts_lock);
  const tw_status status =
      latest[index] && !latest[index]->is_lost ? TW_OK : replace_latest(index, out_error);
  if (status == TW_OK) (*out_context = latest[index])->users++;
  pthread_mutex_unlock(&contexts_lock);
  return status;
}

void retain_context(vulkan_context *context) {
  pthread_mutex_lock(&contexts_lock);
  context->users++;
  pthread_mutex_unlock(&contexts_lock);
}

void release_context(vulkan_context *context) {
  pthread_mutex_lock(&contexts_lock);
  if (!--context->users) {
    for (int i = 0; i < MAX_VULKAN_DEVICES; i++)
      if (latest[i] == context) latest[i] = NULL;
    destroy_context(context);
  }
  pthread_mutex_unlock(&contexts_lock);
}
