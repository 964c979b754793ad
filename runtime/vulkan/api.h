/* Vulkan's loader, opened at run time, and the process's one instance. */
#ifndef RUNTIME_VULKAN_API_H
#define RUNTIME_VULKAN_API_H

#include "runtime/error.h"
#include "runtime/vulkan/types.h"

typedef struct vulkan_api {
  VkInstance instance;
#define VULKAN_CALL(result, name, ...) result (*name)(__VA_ARGS__);
#include "runtime/vulkan/api.def"
#undef VULKAN_CALL
  /* NULL where no driver has VK_KHR_cooperative_matrix */
  VkResult (*list_matrices)(VkPhysicalDevice, uint32_t *, VkCooperativeMatrixPropertiesKHR *);
} vulkan_api;

extern vulkan_api vk;

/* Called once. */
tw_status vulkan_load_api(tw_error *out_error);
tw_status vulkan_check(VkResult result, const char *function, tw_error *out_error);

#endif
