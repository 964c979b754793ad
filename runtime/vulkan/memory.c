/* Buffers, each with an allocation of its own. A session has few: one for its weights, one for its arena, and
 * some for each input and output. */
#include "runtime/vulkan/context.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
  LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
  MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
  CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
  BEST_RATING = 3
};

/* 0 for a type that does not serve. The part of a card's memory that the host can map may be small, so only
 * arguments prefer it. A GPU that shares the host's memory may call little of it local. */
static int rate_memory(const vulkan_device *device, memory_purpose purpose, VkFlags flags) {
  const bool is_local = flags & LOCAL, is_mappable = (flags & MAPPABLE) == MAPPABLE;
  if (flags & ~(VkFlags)(LOCAL | MAPPABLE | CACHED)) return 0;
  switch (purpose) {
  case FOR_KERNELS: return is_local ? 3 - is_mappable : !device->is_discrete;
  case FOR_TRANSFERS: return !is_mappable ? 0 : flags & CACHED ? 3 : 2 - is_local;
  default: return is_mappable ? 1 + is_local : 0;
  }
}

/* From the best type that has room. */
static VkResult allocate_memory(const vulkan_context *context, memory_purpose purpose,
                                vulkan_buffer *buffer) {
  const VkPhysicalDeviceMemoryProperties *memory = &context->device->memory;
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(context->handle, buffer->handle, &needs);
  const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  for (int rating = BEST_RATING; rating; rating--)
    for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
      const VkMemoryType type = memory->memoryTypes[i];
      if (!(needs.memoryTypeBits >> i & 1) ||
          rate_memory(context->device, purpose, type.propertyFlags) != rating ||
          needs.size > memory->memoryHeaps[type.heapIndex].size)
        continue;
      const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, i};
      const VkResult result = vk.AllocateMemory(context->handle, &info, NULL, &buffer->memory);
      if (result != VK_SUCCESS) buffer->memory = NULL;
      if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) return result;
    }
  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static tw_status furnish(vulkan_context *context, memory_purpose purpose, vulkan_buffer *buffer,
                         tw_error *out_error) {
  const VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = buffer->size,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  RETURN_IF_FAILED(CREATE(context, out_error, Buffer, &info, &buffer->handle));
  RETURN_IF_FAILED(
      context_check(context, allocate_memory(context, purpose, buffer), "vkAllocateMemory", out_error));
  RETURN_IF_FAILED(
      CHECKED(context, out_error, BindBufferMemory, context->handle, buffer->handle, buffer->memory, 0));
  buffer->address = vk.GetBufferDeviceAddress(
      context->handle,
      &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, buffer->handle});
  if (purpose == FOR_KERNELS) return TW_OK;
  return CHECKED(context, out_error, MapMemory, context->handle, buffer->memory, 0, buffer->size, 0,
                 (void **)&buffer->mapped);
}

/* False if that makes more than the device allows. */
static bool enlist(vulkan_context *context, vulkan_buffer *buffer) {
  pthread_mutex_lock(&context->lock);
  buffer->link = &context->buffers;
  buffer->next = context->buffers;
  if (buffer->next) buffer->next->link = &buffer->next;
  context->buffers = buffer;
  const bool is_allowed = ++context->buffer_count <= context->device->max_allocations;
  pthread_mutex_unlock(&context->lock);
  return is_allowed;
}

tw_status create_buffer(vulkan_context *context, memory_purpose purpose, uint64_t size,
                        vulkan_buffer **out_buffer, tw_error *out_error) {
  RETURN_IF_FAILED(check_not_lost(context, out_error));
  vulkan_buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) return error_out_of_memory(out_error);
  *buffer = (vulkan_buffer){.size = size, .serial = ++context->latest_serial};
  const tw_status status = enlist(context, buffer) ? furnish(context, purpose, buffer, out_error)
                                                   : error_set(out_error, TW_OUT_OF_MEMORY,
                                                               "the device allows only %u allocations",
                                                               context->device->max_allocations);
  if (status == TW_OK)
    *out_buffer = buffer;
  else
    destroy_buffer(context, buffer);
  return error_add_context(out_error, status, "allocating %" PRIu64 " bytes", size);
}

void destroy_buffer(vulkan_context *context, vulkan_buffer *buffer) {
  if (!buffer || vulkan_is_inherited()) return;
  vk.DestroyBuffer(context->handle, buffer->handle, NULL);
  vk.FreeMemory(context->handle, buffer->memory, NULL);
  pthread_mutex_lock(&context->lock);
  *buffer->link = buffer->next;
  if (buffer->next) buffer->next->link = buffer->link;
  context->buffer_count--;
  pthread_mutex_unlock(&context->lock);
  free(buffer);
}

bool owns_buffer(vulkan_context *context, const void *handle) {
  pthread_mutex_lock(&context->lock);
  const vulkan_buffer *buffer = context->buffers;
  while (buffer && buffer != handle) buffer = buffer->next;
  pthread_mutex_unlock(&context->lock);
  return buffer;
}
