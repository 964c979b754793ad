/* A logical device, its queue and its memory, shared by all sessions on one device.
 *
 * Once it is lost, its sessions fail with TW_DEVICE_LOST, and the next session makes a new one. */
#ifndef RUNTIME_VULKAN_CONTEXT_H
#define RUNTIME_VULKAN_CONTEXT_H

#include "runtime/vulkan/devices.h"

#include <pthread.h>

enum { BUFFER_BUCKETS = 256 };

/* What a device_buffer's handle points to. */
typedef struct vulkan_buffer {
  struct vulkan_buffer *next_in_bucket, *next_in_chunk;
  VkBuffer handle;
  struct memory_chunk *chunk; /* the allocation that it is a part of */
  uint64_t start, end;        /* within that */
  uint64_t address, size;
  uint64_t serial; /* never used again in its context, unlike its handle and its address */
  char *mapped;    /* NULL unless the host asked to reach it */
} vulkan_buffer;

typedef struct vulkan_context {
  const vulkan_device *device;
  VkDevice handle;
  VkPipelineLayout layout; /* of every kernel */
  atomic_bool is_lost;
  _Atomic uint64_t latest_serial;
  size_t users; /* guarded by the lock of all contexts */

  pthread_mutex_t lock; /* guards the queue */
  VkQueue queue;

  pthread_mutex_t memory_lock; /* guards what follows */
  struct memory_chunk *chunks;
  vulkan_buffer *buckets[BUFFER_BUCKETS]; /* every buffer, by its own address */
} vulkan_context;

tw_status acquire_context(int index, vulkan_context **out_context, tw_error *out_error);
void retain_context(vulkan_context *context);
void release_context(vulkan_context *context);

/* As vulkan_check, and notes a loss. */
tw_status context_check(vulkan_context *context, VkResult result, const char *function, tw_error *out_error);
#define CHECKED(context, out_error, name, ...)                                                               \
  context_check(context, vk.name(__VA_ARGS__), "vk" #name, out_error)
/* The object is NULL after a failure, which Vulkan itself does not promise. */
#define CREATE(context, out_error, name, info, out_object)                                                   \
  check_created(context, vk.Create##name((context)->handle, info, NULL, out_object), "vkCreate" #name,       \
                out_object, out_error)
tw_status check_created(vulkan_context *context, VkResult result, const char *function, void **object,
                        tw_error *out_error);
tw_status check_not_lost(const vulkan_context *context, tw_error *out_error);

/* memory.c */

typedef enum {
  FOR_KERNELS,   /* the device's own, which the host never maps */
  FOR_TRANSFERS, /* mapped, and fast for the host to read */
  FOR_ARGUMENTS  /* mapped, and near the device */
} memory_purpose;

tw_status create_buffer(vulkan_context *context, memory_purpose purpose, uint64_t size,
                        vulkan_buffer **out_buffer, tw_error *out_error);
/* Accepts NULL. */
void destroy_buffer(vulkan_context *context, vulkan_buffer *buffer);
bool owns_buffer(vulkan_context *context, const void *handle);
/* For kernels: what the driver grants this process, or else all that the device has. */
uint64_t bytes_left(vulkan_context *context);
/* Frees the chunk that is kept for later buffers. */
void release_spare_memory(vulkan_context *context);

#endif
