/* As much of Vulkan's types as the runtime uses, under their own names, so that it builds without Vulkan's
 * headers. tests/runtime/vulkan/test_declarations.py compares every size, offset and value with those. */
#ifndef RUNTIME_VULKAN_TYPES_H
#define RUNTIME_VULKAN_TYPES_H

#include <stddef.h>
#include <stdint.h>

typedef void *VkInstance, *VkPhysicalDevice, *VkDevice, *VkQueue, *VkBuffer, *VkDeviceMemory, *VkSemaphore,
    *VkFence, *VkCommandPool, *VkCommandBuffer, *VkQueryPool, *VkShaderModule, *VkPipeline, *VkPipelineCache,
    *VkPipelineLayout;
typedef int32_t VkResult;
typedef uint32_t VkBool32, VkFlags, VkPipelineBindPoint, VkPipelineStageFlagBits;
typedef uint64_t VkDeviceSize;
typedef struct VkAllocationCallbacks VkAllocationCallbacks;
typedef struct VkBufferMemoryBarrier VkBufferMemoryBarrier;
typedef struct VkImageMemoryBarrier VkImageMemoryBarrier;

enum {
  VK_SUCCESS = 0,
  VK_INCOMPLETE = 5,
  VK_ERROR_OUT_OF_HOST_MEMORY = -1,
  VK_ERROR_OUT_OF_DEVICE_MEMORY = -2,
  VK_ERROR_INITIALIZATION_FAILED = -3,
  VK_ERROR_DEVICE_LOST = -4,
  VK_ERROR_MEMORY_MAP_FAILED = -5,
  VK_ERROR_INCOMPATIBLE_DRIVER = -9,
  VK_ERROR_TOO_MANY_OBJECTS = -10,
  VK_ERROR_UNKNOWN = -13,

  VK_STRUCTURE_TYPE_APPLICATION_INFO = 0,
  VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1,
  VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO = 2,
  VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO = 3,
  VK_STRUCTURE_TYPE_SUBMIT_INFO = 4,
  VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO = 5,
  VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO = 9,
  VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO = 11,
  VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO = 12,
  VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO = 16,
  VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO = 17,
  VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO = 18,
  VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO = 29,
  VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO = 30,
  VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO = 39,
  VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO = 40,
  VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO = 42,
  VK_STRUCTURE_TYPE_MEMORY_BARRIER = 46,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES = 49,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES = 50,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES = 51,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2 = 1000059000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2 = 1000059001,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2 = 1000059006,
  VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO = 1000060000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES = 1000196000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES = 1000197000,
  VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO = 1000207002,
  VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO = 1000207003,
  VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO = 1000207004,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES = 1000225000,
  VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO = 1000225001,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES = 1000225002,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT = 1000237000,
  VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO = 1000244001,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES = 1000413001,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR = 1000506000,
  VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR = 1000506001,

  VK_API_VERSION_1_2 = 0x402000,
  VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1,
  VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2,
  VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU = 3,
  VK_QUEUE_GRAPHICS_BIT = 1,
  VK_QUEUE_COMPUTE_BIT = 2,
  VK_SUBGROUP_FEATURE_BASIC_BIT = 1,
  VK_SUBGROUP_FEATURE_SHUFFLE_BIT = 0x10,
  VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY = 0,
  VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL = 1,
  VK_DRIVER_ID_NVIDIA_PROPRIETARY = 4,
  VK_COMPONENT_TYPE_FLOAT16_KHR = 0,
  VK_COMPONENT_TYPE_FLOAT32_KHR = 1,
  VK_COMPONENT_TYPE_SINT8_KHR = 3,
  VK_COMPONENT_TYPE_SINT32_KHR = 5,
  VK_SCOPE_SUBGROUP_KHR = 3,

  VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 1,
  VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT = 2,
  VK_MEMORY_PROPERTY_HOST_COHERENT_BIT = 4,
  VK_MEMORY_PROPERTY_HOST_CACHED_BIT = 8,
  VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT = 2,
  VK_BUFFER_USAGE_TRANSFER_SRC_BIT = 1,
  VK_BUFFER_USAGE_TRANSFER_DST_BIT = 2,
  VK_BUFFER_USAGE_STORAGE_BUFFER_BIT = 0x20,
  VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT = 0x20000,

  VK_SHADER_STAGE_COMPUTE_BIT = 0x20,
  VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT = 2,
  VK_PIPELINE_BIND_POINT_COMPUTE = 1,
  VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT = 0x800,
  VK_PIPELINE_STAGE_TRANSFER_BIT = 0x1000,
  VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT = 0x2000,
  VK_PIPELINE_STAGE_HOST_BIT = 0x4000,
  VK_ACCESS_SHADER_READ_BIT = 0x20,
  VK_ACCESS_SHADER_WRITE_BIT = 0x40,
  VK_ACCESS_TRANSFER_READ_BIT = 0x800,
  VK_ACCESS_TRANSFER_WRITE_BIT = 0x1000,
  VK_ACCESS_HOST_READ_BIT = 0x2000,
  VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT = 2,
  VK_SEMAPHORE_TYPE_TIMELINE = 1,
  VK_QUERY_TYPE_TIMESTAMP = 2,
  VK_QUERY_RESULT_64_BIT = 1,
};

#define CHAINED                                                                                              \
  uint32_t sType;                                                                                            \
  const void *pNext

/* clang-format off */

/* Devices */

typedef struct { CHAINED; const char *pApplicationName; uint32_t applicationVersion; const char *pEngineName;
                 uint32_t engineVersion, apiVersion; } VkApplicationInfo;
typedef struct { CHAINED; VkFlags flags; const VkApplicationInfo *pApplicationInfo;
                 uint64_t unused[4]; } VkInstanceCreateInfo;
typedef struct { char extensionName[256]; uint32_t specVersion; } VkExtensionProperties;

typedef struct { uint32_t unused0[9], maxMemoryAllocationCount, unused1[44], maxComputeSharedMemorySize,
                 unused2[3], maxComputeWorkGroupInvocations, maxComputeWorkGroupSize[3], unused3[44];
                 float timestampPeriod; uint64_t unused4[9]; } VkPhysicalDeviceLimits;
typedef struct { uint32_t apiVersion, driverVersion, vendorID, deviceID, deviceType; char deviceName[256];
                 uint8_t pipelineCacheUUID[16]; VkPhysicalDeviceLimits limits;
                 VkBool32 unused[5]; } VkPhysicalDeviceProperties;
typedef struct { CHAINED; VkPhysicalDeviceProperties properties; } VkPhysicalDeviceProperties2;
typedef struct { CHAINED; uint32_t unused0[12], subgroupSize, subgroupSupportedStages,
                 subgroupSupportedOperations, unused1[6];
                 VkDeviceSize maxMemoryAllocationSize; } VkPhysicalDeviceVulkan11Properties;
typedef struct { CHAINED; uint32_t driverID; char driverName[256], driverInfo[256];
                 uint8_t unused[4]; } VkPhysicalDeviceDriverProperties;
typedef struct { CHAINED; uint32_t denormBehaviorIndependence, roundingModeIndependence;
                 VkBool32 shaderSignedZeroInfNanPreserveFloat16, shaderSignedZeroInfNanPreserveFloat32,
                 shaderSignedZeroInfNanPreserveFloat64, shaderDenormPreserveFloat16, shaderDenormPreserveFloat32,
                 shaderDenormPreserveFloat64, unused0[3], shaderRoundingModeRTEFloat16,
                 shaderRoundingModeRTEFloat32, shaderRoundingModeRTEFloat64,
                 unused1[3]; } VkPhysicalDeviceFloatControlsProperties;
typedef struct { CHAINED; uint32_t minSubgroupSize, maxSubgroupSize, maxComputeWorkgroupSubgroups,
                 requiredSubgroupSizeStages; } VkPhysicalDeviceSubgroupSizeControlProperties;
typedef struct { CHAINED; VkDeviceSize maxBufferSize; } VkPhysicalDeviceMaintenance4Properties;
typedef struct { CHAINED; uint32_t MSize, NSize, KSize, AType, BType, CType, ResultType, saturatingAccumulation,
                 scope; } VkCooperativeMatrixPropertiesKHR;
typedef struct { VkFlags queueFlags; uint32_t queueCount, timestampValidBits, unused[3]; } VkQueueFamilyProperties;

typedef struct { VkBool32 unused0[39], shaderFloat64, shaderInt64, shaderInt16,
                 unused1[13]; } VkPhysicalDeviceFeatures;
typedef struct { CHAINED; VkPhysicalDeviceFeatures features; } VkPhysicalDeviceFeatures2;
typedef struct { CHAINED; VkBool32 storageBuffer16BitAccess, unused[11]; } VkPhysicalDeviceVulkan11Features;
typedef struct { CHAINED; VkBool32 unused0[2], storageBuffer8BitAccess, unused1[4], shaderFloat16, shaderInt8,
                 unused2[28], timelineSemaphore, bufferDeviceAddress, unused3[2], vulkanMemoryModel,
                 unused4[5]; } VkPhysicalDeviceVulkan12Features;
typedef struct { CHAINED; VkBool32 subgroupSizeControl,
                 computeFullSubgroups; } VkPhysicalDeviceSubgroupSizeControlFeatures;
typedef struct { CHAINED; VkBool32 cooperativeMatrix, unused; } VkPhysicalDeviceCooperativeMatrixFeaturesKHR;

typedef struct { CHAINED; VkFlags flags; uint32_t queueFamilyIndex, queueCount;
                 const float *pQueuePriorities; } VkDeviceQueueCreateInfo;
typedef struct { CHAINED; VkFlags flags; uint32_t queueCreateInfoCount;
                 const VkDeviceQueueCreateInfo *pQueueCreateInfos; uint64_t unused[2];
                 uint32_t enabledExtensionCount; const char *const *ppEnabledExtensionNames;
                 const VkPhysicalDeviceFeatures *pEnabledFeatures; } VkDeviceCreateInfo;

/* Memory */

typedef struct { VkFlags propertyFlags; uint32_t heapIndex; } VkMemoryType;
typedef struct { VkDeviceSize size; VkFlags flags; } VkMemoryHeap;
typedef struct { uint32_t memoryTypeCount; VkMemoryType memoryTypes[32]; uint32_t memoryHeapCount;
                 VkMemoryHeap memoryHeaps[16]; } VkPhysicalDeviceMemoryProperties;
typedef struct { CHAINED; VkPhysicalDeviceMemoryProperties memoryProperties; } VkPhysicalDeviceMemoryProperties2;
typedef struct { CHAINED; VkDeviceSize heapBudget[16], heapUsage[16]; } VkPhysicalDeviceMemoryBudgetPropertiesEXT;
typedef struct { CHAINED; VkFlags flags; VkDeviceSize size; VkFlags usage; uint32_t sharingMode;
                 uint64_t unused[2]; } VkBufferCreateInfo;
typedef struct { VkDeviceSize size, alignment; uint32_t memoryTypeBits; } VkMemoryRequirements;
typedef struct { CHAINED; VkFlags flags; uint32_t deviceMask; } VkMemoryAllocateFlagsInfo;
typedef struct { CHAINED; VkDeviceSize allocationSize; uint32_t memoryTypeIndex; } VkMemoryAllocateInfo;
typedef struct { CHAINED; VkBuffer buffer; } VkBufferDeviceAddressInfo;

/* Pipelines */

typedef struct { CHAINED; VkFlags flags; size_t codeSize; const uint32_t *pCode; } VkShaderModuleCreateInfo;
typedef struct { CHAINED; VkFlags flags; size_t initialDataSize;
                 const void *pInitialData; } VkPipelineCacheCreateInfo;
typedef struct { VkFlags stageFlags; uint32_t offset, size; } VkPushConstantRange;
typedef struct { CHAINED; uint64_t unused[2]; uint32_t pushConstantRangeCount;
                 const VkPushConstantRange *pPushConstantRanges; } VkPipelineLayoutCreateInfo;
typedef struct { CHAINED; uint32_t requiredSubgroupSize; } VkPipelineShaderStageRequiredSubgroupSizeCreateInfo;
typedef struct { CHAINED; VkFlags flags, stage; VkShaderModule module; const char *pName;
                 const void *unused; } VkPipelineShaderStageCreateInfo;
typedef struct { CHAINED; VkFlags flags; VkPipelineShaderStageCreateInfo stage; VkPipelineLayout layout;
                 uint64_t unused[2]; } VkComputePipelineCreateInfo;

/* Commands */

typedef struct { CHAINED; VkFlags flags; uint32_t queueFamilyIndex; } VkCommandPoolCreateInfo;
typedef struct { CHAINED; VkCommandPool commandPool; uint32_t level,
                 commandBufferCount; } VkCommandBufferAllocateInfo;
typedef struct { CHAINED; VkFlags flags; const void *unused; } VkCommandBufferBeginInfo;
typedef struct { CHAINED; VkFlags srcAccessMask, dstAccessMask; } VkMemoryBarrier;
typedef struct { VkDeviceSize srcOffset, dstOffset, size; } VkBufferCopy;
typedef struct { CHAINED; VkFlags flags; uint32_t queryType, queryCount, unused; } VkQueryPoolCreateInfo;
typedef struct { CHAINED; uint32_t semaphoreType; uint64_t initialValue; } VkSemaphoreTypeCreateInfo;
typedef struct { CHAINED; VkFlags flags; } VkSemaphoreCreateInfo;
typedef struct { CHAINED; VkFlags flags; uint32_t semaphoreCount; const VkSemaphore *pSemaphores;
                 const uint64_t *pValues; } VkSemaphoreWaitInfo;
typedef struct { CHAINED; uint64_t unused[2]; uint32_t signalSemaphoreValueCount;
                 const uint64_t *pSignalSemaphoreValues; } VkTimelineSemaphoreSubmitInfo;
typedef struct { CHAINED; uint64_t unused[3]; uint32_t commandBufferCount; const VkCommandBuffer *pCommandBuffers;
                 uint32_t signalSemaphoreCount; const VkSemaphore *pSignalSemaphores; } VkSubmitInfo;

/* clang-format on */

#undef CHAINED

#endif
