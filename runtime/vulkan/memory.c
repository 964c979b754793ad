/* Buffers, and the allocations that hold them. A driver takes long to allocate, and allows few allocations,
 * while a decoder has two caches in each layer, which move as they grow. So small buffers share chunks. */
#include "runtime/host_memory.h"
#include "runtime/vulkan/context.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
  LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
  MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
  CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
  BEST_RATING = 3,
  LEAST_CHUNK_BYTES = 2 << 20,
  MOST_CHUNK_BYTES = 64 << 20,
  MOST_SHARING_BYTES = 16 << 20,
  BUFFER_ALIGNMENT = 256
};

typedef struct memory_chunk {
  struct memory_chunk *next;
  VkDeviceMemory memory;
  uint64_t size;
  uint32_t type;
  bool is_shared;
  vulkan_buffer *buffers; /* in the order of their starts */
} memory_chunk;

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

/* Chunks. These are called with the memory's lock. */

/* From the best type that has room. */
static VkResult allocate_memory(const vulkan_context *context, memory_purpose purpose, uint32_t types,
                                memory_chunk *chunk) {
  const VkPhysicalDeviceMemoryProperties *memory = &context->device->memory;
  const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  for (int rating = BEST_RATING; rating; rating--)
    for (chunk->type = 0; chunk->type < memory->memoryTypeCount; chunk->type++) {
      const VkMemoryType type = memory->memoryTypes[chunk->type];
      if (!(types >> chunk->type & 1) ||
          rate_memory(context->device, purpose, type.propertyFlags) != rating ||
          chunk->size > memory->memoryHeaps[type.heapIndex].size)
        continue;
      const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, chunk->size,
                                         chunk->type};
      const VkResult result = vk.AllocateMemory(context->handle, &info, NULL, &chunk->memory);
      if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) return result;
    }
  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

/* All but `kept`, which may be NULL. */
static void free_empty_chunks(vulkan_context *context, const memory_chunk *kept) {
  for (memory_chunk **link = &context->chunks, *chunk; (chunk = *link);) {
    if (chunk->buffers || chunk == kept) {
      link = &chunk->next;
      continue;
    }
    *link = chunk->next;
    vk.FreeMemory(context->handle, chunk->memory, NULL);
    free(chunk);
  }
}

/* Takes the first gap that is large enough. */
static bool place_in_chunk(memory_chunk *chunk, const VkMemoryRequirements *needs, vulkan_buffer *buffer) {
  const uint64_t alignment = needs->alignment > BUFFER_ALIGNMENT ? needs->alignment : BUFFER_ALIGNMENT;
  vulkan_buffer **link = &chunk->buffers;
  uint64_t start = 0;
  for (; *link && start + needs->size > (*link)->start; link = &(*link)->next_in_chunk)
    start = round_up((*link)->end, alignment);
  if (start + needs->size > chunk->size) return false;
  buffer->chunk = chunk;
  buffer->start = start;
  buffer->end = start + needs->size;
  buffer->next_in_chunk = *link;
  *link = buffer;
  return true;
}

/* Chunks double, so that a small model holds little. */
static uint64_t size_of_shared_chunk(const vulkan_context *context, uint64_t needed) {
  const uint64_t limit = context->device->info.max_allocation;
  uint64_t size = LEAST_CHUNK_BYTES;
  for (const memory_chunk *chunk = context->chunks; chunk; chunk = chunk->next)
    while (chunk->is_shared && size <= chunk->size && size < MOST_CHUNK_BYTES) size *= 2;
  if (size > limit) size = limit;
  return size > needed ? size : needed;
}

static tw_status place_buffer(vulkan_context *context, memory_purpose purpose,
                              const VkMemoryRequirements *needs, vulkan_buffer *buffer, tw_error *out_error) {
  const bool shares = purpose == FOR_KERNELS && needs->size <= MOST_SHARING_BYTES;
  uint32_t count = 0;
  for (memory_chunk *chunk = context->chunks; chunk; chunk = chunk->next, count++)
    if (shares && chunk->is_shared && needs->memoryTypeBits >> chunk->type & 1 &&
        place_in_chunk(chunk, needs, buffer))
      return TW_OK;
  if (count >= context->device->max_allocations)
    return error_set(out_error, TW_OUT_OF_MEMORY, "the device allows only %u allocations", count);
  memory_chunk *chunk = malloc(sizeof *chunk);
  if (!chunk) return error_out_of_memory(out_error);
  *chunk = (memory_chunk){.size = shares ? size_of_shared_chunk(context, needs->size) : needs->size,
                          .is_shared = shares};
  VkResult result = allocate_memory(context, purpose, needs->memoryTypeBits, chunk);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
    free_empty_chunks(context, NULL);
    chunk->size = needs->size;
    result = allocate_memory(context, purpose, needs->memoryTypeBits, chunk);
  }
  if (result != VK_SUCCESS) {
    free(chunk);
    return context_check(context, result, "vkAllocateMemory", out_error);
  }
  chunk->next = context->chunks;
  context->chunks = chunk;
  place_in_chunk(chunk, needs, buffer);
  return TW_OK;
}

/* A shared chunk that this empties is kept, in place of any other, for the buffers that tend to follow. */
static void displace_buffer(vulkan_context *context, const vulkan_buffer *buffer) {
  memory_chunk *chunk = buffer->chunk;
  vulkan_buffer **link = &chunk->buffers;
  while (*link != buffer) link = &(*link)->next_in_chunk;
  *link = buffer->next_in_chunk;
  if (!chunk->buffers) free_empty_chunks(context, chunk->is_shared ? chunk : NULL);
}

void release_spare_memory(vulkan_context *context) {
  pthread_mutex_lock(&context->memory_lock);
  free_empty_chunks(context, NULL);
  pthread_mutex_unlock(&context->memory_lock);
}

uint64_t bytes_left(vulkan_context *context) {
  const vulkan_device *device = context->device;
  if (!device->info.is_gpu) return UINT64_MAX; /* its heap is a made-up number */
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 asked = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                             .pNext = &budget};
  release_spare_memory(context);
  if (device->has_memory_budget) vk.GetPhysicalDeviceMemoryProperties2(device->handle, &asked);
  uint64_t left = 0;
  uint32_t counted_heaps = 0;
  for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++) {
    const uint32_t heap = device->memory.memoryTypes[i].heapIndex;
    if (counted_heaps >> heap & 1 ||
        !rate_memory(device, FOR_KERNELS, device->memory.memoryTypes[i].propertyFlags))
      continue;
    counted_heaps |= 1U << heap;
    const uint64_t granted =
        device->has_memory_budget ? budget.heapBudget[heap] : device->memory.memoryHeaps[heap].size;
    if (granted > budget.heapUsage[heap]) left += granted - budget.heapUsage[heap];
  }
  return left;
}

/* Buffers */

/* The link that points to it, or else the one that ends its bucket. */
static vulkan_buffer **find_link(vulkan_context *context, const void *handle) {
  vulkan_buffer **link = &context->buckets[(uintptr_t)handle / sizeof **link % BUFFER_BUCKETS];
  while (*link && *link != handle) link = &(*link)->next_in_bucket;
  return link;
}

static tw_status furnish(vulkan_context *context, memory_purpose purpose, vulkan_buffer *buffer,
                         tw_error *out_error) {
  const VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = buffer->size,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  RETURN_IF_FAILED(CREATE(context, out_error, Buffer, &info, &buffer->handle));
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(context->handle, buffer->handle, &needs);
  pthread_mutex_lock(&context->memory_lock);
  const tw_status status = place_buffer(context, purpose, &needs, buffer, out_error);
  if (status == TW_OK) *find_link(context, buffer) = buffer;
  pthread_mutex_unlock(&context->memory_lock);
  RETURN_IF_FAILED(status);
  RETURN_IF_FAILED(CHECKED(context, out_error, BindBufferMemory, context->handle, buffer->handle,
                           buffer->chunk->memory, buffer->start));
  buffer->address = vk.GetBufferDeviceAddress(
      context->handle,
      &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, buffer->handle});
  if (purpose == FOR_KERNELS) return TW_OK;
  return CHECKED(context, out_error, MapMemory, context->handle, buffer->chunk->memory, 0, buffer->size, 0,
                 (void **)&buffer->mapped);
}

tw_status create_buffer(vulkan_context *context, memory_purpose purpose, uint64_t size,
                        vulkan_buffer **out_buffer, tw_error *out_error) {
  RETURN_IF_FAILED(check_not_lost(context, out_error));
  vulkan_buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) return error_out_of_memory(out_error);
  *buffer = (vulkan_buffer){.size = size, .serial = ++context->latest_serial};
  const tw_status status = furnish(context, purpose, buffer, out_error);
  if (status == TW_OK)
    *out_buffer = buffer;
  else
    destroy_buffer(context, buffer);
  return error_add_context(out_error, status, "allocating %" PRIu64 " bytes", size);
}

void destroy_buffer(vulkan_context *context, vulkan_buffer *buffer) {
  if (!buffer || vulkan_is_inherited()) return;
  vk.DestroyBuffer(context->handle, buffer->handle, NULL);
  pthread_mutex_lock(&context->memory_lock);
  if (buffer->chunk) {
    *find_link(context, buffer) = buffer->next_in_bucket;
    displace_buffer(context, buffer);
  }
  pthread_mutex_unlock(&context->memory_lock);
  free(buffer);
}

bool owns_buffer(vulkan_context *context, const void *handle) {
  pthread_mutex_lock(&context->memory_lock);
  const bool is_known = *find_link(context, handle);
  pthread_mutex_unlock(&context->memory_lock);
  return is_known;
}
