#include "runtime/vulkan/devices.h"

#include "runtime/host_memory.h"
#include "runtime/module/format.h"
#include "support/vulkan_variants.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_QUEUE_FAMILIES = 16, SHUFFLED_THREADS = 8 };

static struct {
  pthread_once_t once;
  tw_error failure;
  int count;
  vulkan_device devices[MAX_VULKAN_DEVICES];
} listing = {.once = PTHREAD_ONCE_INIT};

typedef struct matrix_variant {
  const char *target;
  uint32_t rows, columns, half_depth, byte_depth, threads;
} matrix_variant;

#define VARIANT(name, ...) {"vulkan:" #name, __VA_ARGS__},
static const matrix_variant variants[] = {VULKAN_MATRIX_VARIANTS(VARIANT)};
enum { VARIANT_COUNT = sizeof variants / sizeof variants[0] };

/* What a driver says of a device. A part is zeros where the device lacks its extension. */
typedef struct device_answers {
  VkPhysicalDeviceProperties2 core;
  VkPhysicalDeviceVulkan11Properties of_1_1;
  VkPhysicalDeviceDriverProperties driver;
  VkPhysicalDeviceFloatControlsProperties floats;
  VkPhysicalDeviceSubgroupSizeControlProperties sizes;
  VkPhysicalDeviceMaintenance4Properties buffers;
  feature_chain features;
} device_answers;

void start_feature_chain(feature_chain *chain, bool with_matrices) {
  *chain = (feature_chain){
      .core = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &chain->of_1_1},
      .of_1_1 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &chain->of_1_2},
      .of_1_2 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                 .pNext = with_matrices ? &chain->sizes : NULL},
      .sizes = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
                .pNext = &chain->matrices},
      .matrices = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR}};
}

static bool has_extension(VkPhysicalDevice handle, const char *name) {
  uint32_t count = 0;
  VkExtensionProperties *extensions = NULL;
  bool is_listed = false;
  if (vk.EnumerateDeviceExtensionProperties(handle, NULL, &count, NULL) == VK_SUCCESS &&
      NEW_ARRAY(extensions, count) &&
      vk.EnumerateDeviceExtensionProperties(handle, NULL, &count, extensions) == VK_SUCCESS)
    for (uint32_t i = 0; i < count; i++) is_listed |= strcmp(extensions[i].extensionName, name) == 0;
  free(extensions);
  return is_listed;
}

static void ask(VkPhysicalDevice handle, device_answers *a) {
  const bool has_sizes = has_extension(handle, SUBGROUP_SIZE_EXTENSION);
  const void *after_sizes = has_extension(handle, "VK_KHR_maintenance4") ? &a->buffers : NULL;
  *a = (device_answers){
      .core = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &a->of_1_1},
      .of_1_1 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &a->driver},
      .driver = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES, .pNext = &a->floats},
      .floats = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES,
                 .pNext = has_sizes ? &a->sizes : after_sizes},
      .sizes = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES,
                .pNext = after_sizes},
      .buffers = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES}};
  vk.GetPhysicalDeviceProperties2(handle, &a->core);
  start_feature_chain(&a->features, has_sizes && vk.list_matrices && has_extension(handle, MATRIX_EXTENSION));
  vk.GetPhysicalDeviceFeatures2(handle, &a->features.core);
}

static const char *missing_feature(const device_answers *a) {
  const feature_chain *features = &a->features;
  if (!features->of_1_2.bufferDeviceAddress) return "bufferDeviceAddress";
  if (!features->of_1_2.timelineSemaphore) return "timelineSemaphore";
  if (!features->core.features.shaderInt64) return "shaderInt64";
  if (!features->core.features.shaderInt16) return "shaderInt16";
  if (!features->of_1_2.shaderInt8) return "shaderInt8";
  if (!features->of_1_1.storageBuffer16BitAccess) return "storageBuffer16BitAccess";
  if (!features->of_1_2.storageBuffer8BitAccess) return "storageBuffer8BitAccess";
  if (!a->floats.shaderRoundingModeRTEFloat32) return "shaderRoundingModeRTEFloat32";
  return a->floats.shaderSignedZeroInfNanPreserveFloat32 ? NULL : "shaderSignedZeroInfNanPreserveFloat32";
}

/* Widths that a device cannot set apart get a mode together or not at all. */
static uint32_t widths_with(VkBool32 f16, VkBool32 f32, VkBool32 f64, uint32_t independence) {
  const uint32_t widths = (f16 ? 16 : 0) | (f32 ? 32 : 0) | (f64 ? 64 : 0);
  if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL || (f16 && f32 && f64)) return widths;
  if (independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY) return 0;
  return f16 && f64 ? widths : widths & 32;
}

/* NVIDIA's driver rounds f32 to nearest unasked, and if it is asked to, it makes every division slow. */
static void find_float_modes(vulkan_device *device, const device_answers *a) {
  VkPhysicalDeviceFloatControlsProperties wanted = a->floats;
  const VkPhysicalDeviceFloatControlsProperties *floats = &wanted;
  if (a->driver.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY) wanted.shaderRoundingModeRTEFloat32 = false;
#define WIDTHS(name, independence)                                                                           \
  widths_with(floats->name##16, floats->name##32, floats->name##64, independence)
  device->float_widths[KEEPS_SUBNORMALS] =
      WIDTHS(shaderDenormPreserveFloat, floats->denormBehaviorIndependence);
  device->float_widths[ROUNDS_TO_EVEN] = WIDTHS(shaderRoundingModeRTEFloat, floats->roundingModeIndependence);
  device->float_widths[KEEPS_SPECIAL_VALUES] =
      WIDTHS(shaderSignedZeroInfNanPreserveFloat, VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL);
#undef WIDTHS
  device->info.flushes_subnormals = !(device->float_widths[KEEPS_SUBNORMALS] & 32);
}

/* A family that does not draw leaves the desktop responsive during a long run. */
static bool find_queue_family(vulkan_device *device) {
  VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
  uint32_t count = MAX_QUEUE_FAMILIES;
  int best = 0;
  vk.GetPhysicalDeviceQueueFamilyProperties(device->handle, &count, families);
  for (uint32_t i = 0; i < count; i++) {
    const VkFlags flags = families[i].queueFlags;
    const int rating = !(flags & VK_QUEUE_COMPUTE_BIT) ? 0 : flags & VK_QUEUE_GRAPHICS_BIT ? 1 : 2;
    if (rating <= best) continue;
    best = rating;
    device->queue_family = i;
    device->timestamp_bits = families[i].timestampValidBits;
  }
  return best;
}

typedef struct shape_list {
  VkCooperativeMatrixPropertiesKHR *at;
  uint32_t count;
} shape_list;

static shape_list list_shapes(VkPhysicalDevice handle) {
  shape_list shapes = {0};
  if (vk.list_matrices(handle, &shapes.count, NULL) != VK_SUCCESS || !NEW_ARRAY(shapes.at, shapes.count))
    return (shape_list){0};
  for (uint32_t i = 0; i < shapes.count; i++)
    shapes.at[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
  if (vk.list_matrices(handle, &shapes.count, shapes.at) != VK_SUCCESS) shapes.count = 0;
  return shapes;
}

static bool has_shape(shape_list shapes, const matrix_variant *variant, uint32_t depth, uint32_t operand,
                      uint32_t sum) {
  for (uint32_t i = 0; i < shapes.count; i++) {
    const VkCooperativeMatrixPropertiesKHR *s = &shapes.at[i];
    if (s->MSize == variant->rows && s->NSize == variant->columns && s->KSize == depth &&
        s->AType == operand && s->BType == operand && s->CType == sum && s->ResultType == sum &&
        !s->saturatingAccumulation && s->scope == VK_SCOPE_SUBGROUP_KHR)
      return true;
  }
  return false;
}

static void find_matrix_variants(vulkan_device *device, const device_answers *a) {
  const feature_chain *features = &a->features;
  device->has_fixed_subgroups = a->sizes.minSubgroupSize == a->sizes.maxSubgroupSize;
  if (!features->matrices.cooperativeMatrix || !features->of_1_2.vulkanMemoryModel ||
      !features->of_1_2.shaderFloat16 || !(device->float_widths[ROUNDS_TO_EVEN] & 16) ||
      !features->sizes.computeFullSubgroups || !features->sizes.subgroupSizeControl ||
      !(device->has_fixed_subgroups || a->sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT))
    return;
  const shape_list shapes = list_shapes(device->handle);
  for (int i = VARIANT_COUNT; i-- > 0;) {
    const matrix_variant *v = &variants[i];
    if (v->threads < a->sizes.minSubgroupSize || v->threads > a->sizes.maxSubgroupSize ||
        !has_shape(shapes, v, v->half_depth, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR) ||
        (v->byte_depth &&
         !has_shape(shapes, v, v->byte_depth, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR)))
      continue;
    /* Mesa lists matrices for Intel's integrated GPUs before Xe2 as well, and imitates them with plain code.
     */
    if (v->threads == 8 && device->info.is_gpu && !device->is_discrete) continue;
    device->info.level |= 1U << i;
    snprintf(device->info.target, sizeof device->info.target, "%s", v->target);
  }
  free(shapes.at);
}

static bool can_shuffle(const device_answers *a) {
  const VkFlags needed = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const uint32_t least = a->sizes.minSubgroupSize ? a->sizes.minSubgroupSize : a->of_1_1.subgroupSize;
  return (a->of_1_1.subgroupSupportedOperations & needed) == needed &&
         a->of_1_1.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT && least >= SHUFFLED_THREADS;
}

static uint64_t smaller(uint64_t a, uint64_t b) { return b && b < a ? b : a; }

static void find_limits(vulkan_device *device, const device_answers *a) {
  const VkPhysicalDeviceLimits *limits = &a->core.properties.limits;
  device_info *info = &device->info;
  info->max_threads =
      (uint32_t)smaller(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
  info->shared_bytes = limits->maxComputeSharedMemorySize;
  info->max_allocation = smaller(a->of_1_1.maxMemoryAllocationSize, a->buffers.maxBufferSize);
  device->max_allocations = limits->maxMemoryAllocationCount;
  device->tick_nanoseconds = limits->timestampPeriod;
  vk.GetPhysicalDeviceMemoryProperties(device->handle, &device->memory);
  device->has_memory_budget = has_extension(device->handle, "VK_EXT_memory_budget");
}

static uint64_t identify(const device_answers *a) {
  const VkPhysicalDeviceProperties *core = &a->core.properties;
  const uint64_t parts[] = {core->vendorID, core->deviceID, core->driverVersion,
                            module_checksum(core->pipelineCacheUUID, sizeof core->pipelineCacheUUID),
                            module_checksum(a->driver.driverInfo, strlen(a->driver.driverInfo))};
  return module_checksum(parts, sizeof parts);
}

static void examine(vulkan_device *device) {
  device_info *info = &device->info;
  VkPhysicalDeviceProperties core;
  vk.GetPhysicalDeviceProperties(device->handle, &core);
  snprintf(info->name, sizeof info->name, "%.100s", core.deviceName);
  snprintf(info->target, sizeof info->target, VULKAN_PLAIN);
  device->is_discrete = core.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  info->is_left_to_lists = !device->is_discrete; /* it may well be slower than the CPU */
  info->is_gpu = device->is_discrete || core.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
                 core.deviceType == VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU;
  if (core.apiVersion < VK_API_VERSION_1_2) {
    snprintf(info->problem, sizeof info->problem, "it does not support Vulkan 1.2");
    return;
  }
  device_answers a;
  ask(device->handle, &a);
  snprintf(info->name, sizeof info->name, "%.100s (%.24s, %.30s)", core.deviceName, a.driver.driverName,
           a.driver.driverInfo);
  info->identity = identify(&a);
  find_limits(device, &a);
  find_float_modes(device, &a);
  find_matrix_variants(device, &a);
  if (a.features.core.features.shaderFloat64) info->features |= FEATURE_F64;
  info->features |= features_of_vendor(core.vendorID);
  if (can_shuffle(&a)) info->features |= FEATURE_SUBGROUPS;
  const char *missing = find_queue_family(device) ? missing_feature(&a) : "a queue for compute shaders";
  if (missing) snprintf(info->problem, sizeof info->problem, "it lacks %s", missing);
}

static int rank_of(const vulkan_device *device) { return device->is_discrete + device->info.is_gpu; }

static void list_devices(void) {
  watch_for_forks();
  if (vulkan_load_api(&listing.failure) != TW_OK) return;
  VkPhysicalDevice handles[MAX_VULKAN_DEVICES];
  uint32_t count = MAX_VULKAN_DEVICES;
  const VkResult result = vk.EnumeratePhysicalDevices(vk.instance, &count, handles);
  if (result != VK_SUCCESS && result != VK_INCOMPLETE) count = 0;
  for (uint32_t i = 0; i < count; i++) {
    vulkan_device device = {.handle = handles[i]};
    examine(&device);
    int place = listing.count++;
    for (; place && rank_of(&listing.devices[place - 1]) < rank_of(&device); place--)
      listing.devices[place] = listing.devices[place - 1];
    listing.devices[place] = device;
  }
  hide_exit_handlers_from_children();
  if (!count) error_set(&listing.failure, TW_NO_DEVICE, "no Vulkan driver has a working device");
}

tw_status vulkan_count_devices(int *out_count, tw_error *out_error) {
  pthread_once(&listing.once, list_devices);
  *out_count = 0;
  if (listing.count && vulkan_is_inherited()) return error_set(out_error, TW_NO_DEVICE, INHERITED_MESSAGE);
  *out_count = listing.count;
  return listing.count ? TW_OK : error_set(out_error, TW_NO_DEVICE, "%s", listing.failure.message);
}

const vulkan_device *vulkan_device_at(int index) { return &listing.devices[index]; }

void vulkan_describe(int index, device_info *out_info) { *out_info = listing.devices[index].info; }

static int variant_named(const char *target) {
  int i = 0;
  while (i < VARIANT_COUNT && strcmp(variants[i].target, target) != 0) i++;
  return i;
}

uint32_t matrix_threads_of(const char *target) {
  const int i = variant_named(target);
  return i < VARIANT_COUNT ? variants[i].threads : 0;
}

int vulkan_rate_target(const device_info *info, const char *target, tw_error *out_error) {
  if (strcmp(target, VULKAN_PLAIN) == 0) return 1;
  const int i = variant_named(target);
  if (info->level >> i & 1) return 1 + VARIANT_COUNT - i;
  if (i == VARIANT_COUNT)
    error_set(out_error, TW_NO_DEVICE, "this runtime does not know the target '%s'", target);
  else
    error_set(out_error, TW_NO_DEVICE, "it lacks the cooperative matrices of %s; compile with --target %s",
              target, info->target);
  return 0;
}
