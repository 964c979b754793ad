/* The Vulkan devices, listed once per process: discrete cards, then other GPUs, then software. */
#ifndef RUNTIME_VULKAN_DEVICES_H
#define RUNTIME_VULKAN_DEVICES_H

#include "runtime/device.h"
#include "runtime/vulkan/api.h"
#include "runtime/vulkan/forks.h"

enum { MAX_VULKAN_DEVICES = 32 };
#define MATRIX_EXTENSION "VK_KHR_cooperative_matrix"
#define SUBGROUP_SIZE_EXTENSION "VK_EXT_subgroup_size_control"

/* What a shader may ask of floats, where the device can do it. */
typedef enum { KEEPS_SUBNORMALS, KEEPS_SPECIAL_VALUES, ROUNDS_TO_EVEN, FLOAT_MODE_COUNT } float_mode;

typedef struct vulkan_device {
  VkPhysicalDevice handle;
  device_info info; /* its level has a bit for each of the matrix variants that it can run */
  bool is_discrete, has_memory_budget;
  bool has_fixed_subgroups;                /* so a pipeline need not ask for a size */
  uint32_t float_widths[FLOAT_MODE_COUNT]; /* that have the mode: a sum of 16, 32 and 64 */
  uint32_t queue_family, timestamp_bits, max_allocations;
  double tick_nanoseconds;
  VkPhysicalDeviceMemoryProperties memory;
} vulkan_device;

/* The features that the runtime asks about, and enables. */
typedef struct feature_chain {
  VkPhysicalDeviceFeatures2 core;
  VkPhysicalDeviceVulkan11Features of_1_1;
  VkPhysicalDeviceVulkan12Features of_1_2;
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes;
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
} feature_chain;

/* Links it, with every feature off. The last two parts are linked only `with_matrices`. */
void start_feature_chain(feature_chain *chain, bool with_matrices);

tw_status vulkan_count_devices(int *out_count, tw_error *out_error);
/* These follow a successful count. */
const vulkan_device *vulkan_device_at(int index);
void vulkan_describe(int index, device_info *out_info);
int vulkan_rate_target(const device_info *info, const char *target, tw_error *out_error);
/* The size of the subgroups that multiply the target's matrices, or 0. */
uint32_t matrix_threads_of(const char *target);

#endif
