/* A libvulkan.so.1 that stands before the real one, and does what the specification allows a driver to do and
 * lavapipe does not. IMITATE lists any of these words:
 *
 *   card        it is a discrete GPU, whose own memory the host cannot map
 *   integrated  it is an integrated GPU
 *   reordering  the commands between two barriers run backwards
 *   rough       f32 division and square roots come out an ulp or two short
 *   plain       it has no cooperative matrices, shuffles or f64
 *   old         it has no buffer device addresses
 *   small       an allocation may have 1 MiB
 *   slow        each workgroup takes 100 microseconds, and each pipeline 20 milliseconds
 *   crowded     other programs leave it 3 MiB of memory
 *   unbudgeted  it has a heap of 3 MiB, and no VK_EXT_memory_budget
 *   hostile     it cannot build any kernel
 *   inept       it cannot build kernels that multiply matrices, but for a trial's
 *   fragile     it is lost by running a kernel that multiplies matrices
 *   doomed      it is lost by running any kernel
 *   idle        its kernels do nothing
 *   clinging    like Mesa, it has a handler for exit() that a forked child must not run
 *   choosy      it cannot build kernels with "subgroups" in their names
 *   nvidia, amd, intel  that is its vendor
 *   variants, such as vulkan:rdna3, for their matrices. LP_NATIVE_VECTOR_WIDTH must give their subgroups'
 * size. other-a, other-b, other-sums  a thread numbers its components of that matrix in another order
 *
 * Calls are noted in the file IMITATE_LOG. imitate_failure makes one of them fail. */
#include "imitated_shaders.h"
#include "runtime/vulkan/api.h"
#include "support/vulkan_variants.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
EXPORTED void *vkGetInstanceProcAddr(VkInstance instance, const char *name);
/* The call after so many more fails with `result`. Returns whether the previous such failure came about. */
EXPORTED bool imitate_failure(long calls, VkResult result);

static vulkan_api real;
static atomic_long calls_to_failure = -1;
static VkResult failure;
static atomic_bool has_failed;

static bool imitates(const char *word) {
  const char *words = getenv("IMITATE");
  return words && strstr(words, word);
}

static void note(const char *call, unsigned long detail) {
  const char *path = getenv("IMITATE_LOG");
  FILE *log = path ? fopen(path, "a") : NULL;
  if (!log) return;
  fprintf(log, "%s %lu\n", call, detail);
  fclose(log);
}

bool imitate_failure(long calls, VkResult result) {
  const bool had_failed = has_failed;
  calls_to_failure = calls;
  failure = result;
  has_failed = false;
  return had_failed;
}

static bool fails(void) {
  if (calls_to_failure < 0 || calls_to_failure--) return false;
  has_failed = true;
  return true;
}

/* The device */

typedef struct matrix_variant {
  const char *name;
  uint32_t rows, columns, half_depth, byte_depth, threads;
} matrix_variant;

#define VARIANT(name, ...) {"vulkan:" #name, __VA_ARGS__},
static const matrix_variant variants[] = {VULKAN_MATRIX_VARIANTS(VARIANT){0}};

static const matrix_variant *imitated_variant(void) {
  for (const matrix_variant *each = variants; each->name; each++)
    if (imitates(each->name)) return each;
  return NULL;
}

typedef struct chain_link {
  uint32_t type;
  struct chain_link *next;
} chain_link;

static void *in_chain(void *chain, uint32_t type) {
  chain_link *link = chain;
  while (link && link->type != type) link = link->next;
  return link;
}

static void imitate_GetPhysicalDeviceProperties(VkPhysicalDevice device,
                                                VkPhysicalDeviceProperties *properties) {
  real.GetPhysicalDeviceProperties(device, properties);
  if (imitates("card")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  if (imitates("integrated")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  if (imitates("nvidia")) properties->vendorID = 0x10de;
  if (imitates("amd")) properties->vendorID = 0x1002;
  if (imitates("intel")) properties->vendorID = 0x8086;
}

static void imitate_GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                                 VkPhysicalDeviceProperties2 *properties) {
  real.GetPhysicalDeviceProperties2(device, properties);
  VkPhysicalDeviceVulkan11Properties *of_1_1 =
      in_chain(properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  if (imitates("plain")) of_1_1->subgroupSupportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT;
  if (imitated_variant()) properties->properties.limits.maxComputeSharedMemorySize = 48 << 10;
  if (imitates("small")) of_1_1->maxMemoryAllocationSize = 1 << 20;
}

static void imitate_GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features) {
  real.GetPhysicalDeviceFeatures2(device, features);
  VkPhysicalDeviceVulkan12Features *of_1_2 =
      in_chain(features, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (imitates("plain")) features->features.shaderFloat64 = of_1_2->shaderFloat16 = false;
  if (imitates("old")) of_1_2->bufferDeviceAddress = false;
}

static VkCooperativeMatrixPropertiesKHR shape_of(const matrix_variant *variant, bool of_bytes) {
  const uint32_t operand = of_bytes ? VK_COMPONENT_TYPE_SINT8_KHR : VK_COMPONENT_TYPE_FLOAT16_KHR;
  const uint32_t sum = of_bytes ? VK_COMPONENT_TYPE_SINT32_KHR : VK_COMPONENT_TYPE_FLOAT32_KHR;
  return (VkCooperativeMatrixPropertiesKHR){.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR,
                                            .MSize = variant->rows,
                                            .NSize = variant->columns,
                                            .KSize = of_bytes ? variant->byte_depth : variant->half_depth,
                                            .AType = operand,
                                            .BType = operand,
                                            .CType = sum,
                                            .ResultType = sum,
                                            .scope = VK_SCOPE_SUBGROUP_KHR};
}

static VkResult list_matrices(VkPhysicalDevice device, uint32_t *count,
                              VkCooperativeMatrixPropertiesKHR *shapes) {
  if (!imitated_variant()) return real.list_matrices(device, count, shapes);
  *count = 0;
  for (const matrix_variant *each = variants; each->name; each++)
    for (int i = 0; imitates(each->name) && i < (each->byte_depth ? 2 : 1); i++, ++*count)
      if (shapes) shapes[*count] = shape_of(each, i);
  return VK_SUCCESS;
}

/* Memory. A card has two types, which both stand for the real device's first. */

enum { CARDS_OWN, HOSTS, MOST_ALLOCATIONS = 4096, GARBAGE = 0x1b, LITTLE_MEMORY = 3 << 20 };
static void (*unmap)(VkDevice, VkDeviceMemory);
static VkDeviceMemory unmappable[MOST_ALLOCATIONS];

static VkDeviceMemory *place_of(VkDeviceMemory memory) {
  for (int i = 0; i < MOST_ALLOCATIONS; i++)
    if (unmappable[i] == memory) return &unmappable[i];
  return NULL;
}

static void imitate_GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                                      VkPhysicalDeviceMemoryProperties *memory) {
  real.GetPhysicalDeviceMemoryProperties(device, memory);
  if (imitates("unbudgeted")) memory->memoryHeaps[0].size = LITTLE_MEMORY;
  if (!imitates("card")) return;
  memory->memoryTypeCount = 2;
  memory->memoryTypes[CARDS_OWN] = (VkMemoryType){VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  memory->memoryTypes[HOSTS] =
      (VkMemoryType){VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 0};
}

static void imitate_GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device,
                                                       VkPhysicalDeviceMemoryProperties2 *memory) {
  real.GetPhysicalDeviceMemoryProperties2(device, memory);
  VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget =
      in_chain(memory, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
  budget->heapUsage[0] = LITTLE_MEMORY;
  budget->heapBudget[0] =
      imitates("crowded") ? 2ULL * LITTLE_MEMORY : memory->memoryProperties.memoryHeaps[0].size;
}

static VkResult imitate_EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                           uint32_t *count,
                                                           VkExtensionProperties *extensions) {
  const VkResult result = real.EnumerateDeviceExtensionProperties(device, layer, count, extensions);
  for (uint32_t i = 0; extensions && imitates("unbudgeted") && i < *count; i++)
    if (strstr(extensions[i].extensionName, "memory_budget")) *extensions[i].extensionName = '\0';
  return result;
}

static void imitate_GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                                VkMemoryRequirements *needs) {
  real.GetBufferMemoryRequirements(device, buffer, needs);
  if (imitates("card")) needs->memoryTypeBits = 3;
}

/* New memory holds anything. */
static void soil(VkDevice device, VkDeviceMemory memory, VkDeviceSize size) {
  void *contents = NULL;
  if (real.MapMemory(device, memory, 0, size, 0, &contents) != VK_SUCCESS) return;
  memset(contents, GARBAGE, size);
  unmap(device, memory);
}

static VkResult imitate_AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *asked,
                                       const VkAllocationCallbacks *host, VkDeviceMemory *memory) {
  if (fails()) return failure;
  if (imitates("crowded") && asked->memoryTypeIndex == CARDS_OWN && asked->allocationSize > LITTLE_MEMORY)
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkMemoryAllocateInfo info = *asked;
  if (imitates("card")) info.memoryTypeIndex = 0;
  const VkResult result = real.AllocateMemory(device, &info, host, memory);
  if (result == VK_SUCCESS) soil(device, *memory, info.allocationSize);
  note(asked->memoryTypeIndex == CARDS_OWN ? "own" : "hosts", info.allocationSize);
  if (result == VK_SUCCESS && imitates("card") && asked->memoryTypeIndex == CARDS_OWN)
    *place_of(NULL) = *memory;
  return result;
}

static void imitate_FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *host) {
  if (place_of(memory)) *place_of(memory) = NULL;
  real.FreeMemory(device, memory, host);
}

static VkResult imitate_MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                                  VkDeviceSize size, VkFlags flags, void **address) {
  if (place_of(memory)) return VK_ERROR_MEMORY_MAP_FAILED;
  return fails() ? failure : real.MapMemory(device, memory, offset, size, flags, address);
}

/* Pipelines */

static _Atomic(VkPipeline) fatal_pipeline; /* the latest that would lose the device */
static _Atomic(VkPipeline) roomy_pipeline; /* the latest with that word in its name */
static bool is_about_to_be_lost;

static VkResult imitate_CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *asked,
                                           const VkAllocationCallbacks *host, VkShaderModule *shader) {
  if (fails()) return failure;
  VkShaderModuleCreateInfo info = *asked;
  size_t count = info.codeSize / sizeof(uint32_t);
  uint32_t *rough = NULL, *plain = NULL;
  if (imitates("rough")) info.pCode = rough = roughen(info.pCode, &count);
  const uint32_t misordered =
      imitates("other-a") << USE_A | imitates("other-b") << USE_B | imitates("other-sums") << USE_SUMS;
  if (imitated_variant())
    info.pCode = plain = imitate_matrices(info.pCode, &count, imitated_variant()->threads, misordered);
  info.codeSize = count * sizeof(uint32_t);
  const VkResult result = real.CreateShaderModule(device, &info, host, shader);
  free(rough);
  free(plain);
  return result;
}

static VkResult imitate_CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                               const VkComputePipelineCreateInfo *info,
                                               const VkAllocationCallbacks *host, VkPipeline *pipeline) {
  const bool shuffles = strstr(info->stage.pName, "subgroups");
  const bool multiplies = info->stage.flags, is_trial = strstr(info->stage.pName, "trial");
  if ((shuffles && imitates("choosy")) || (multiplies && !is_trial && imitates("inept")) ||
      imitates("hostile"))
    return VK_ERROR_UNKNOWN;
  note("pipeline", shuffles);
  if (imitates("slow")) usleep(20000);
  note("builder", (unsigned long)gettid());
  const VkResult result =
      fails() ? failure : real.CreateComputePipelines(device, cache, count, info, host, pipeline);
  if (result == VK_SUCCESS && (imitates("doomed") || (multiplies && imitates("fragile"))))
    fatal_pipeline = *pipeline;
  if (result == VK_SUCCESS && strstr(info->stage.pName, "_roomy")) roomy_pipeline = *pipeline;
  return result;
}

static void imitate_DestroyPipeline(VkDevice device, VkPipeline pipeline, const VkAllocationCallbacks *host) {
  if (pipeline == fatal_pipeline) fatal_pipeline = NULL;
  real.DestroyPipeline(device, pipeline, host);
}

/* Lavapipe's cache is only a header. This one grows by so much with each process that uses it. */
enum { CACHE_GROWTH = 8 };
static size_t cached_bytes;

static VkResult imitate_CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                            const VkAllocationCallbacks *host, VkPipelineCache *cache) {
  note("cache", cached_bytes = info->initialDataSize);
  return fails() ? failure
                 : real.CreatePipelineCache(device, &(VkPipelineCacheCreateInfo){.sType = info->sType}, host,
                                            cache);
}

static VkResult imitate_GetPipelineCacheData(VkDevice device, VkPipelineCache cache, size_t *size,
                                             void *data) {
  (void)device, (void)cache;
  *size = cached_bytes + CACHE_GROWTH;
  if (data) memset(data, 0, *size);
  return fails() ? failure : VK_SUCCESS;
}

/* Commands wait here until a barrier or the end of their buffer. One is recorded at a time. */

enum { PUSHED_BYTES = 128, MOST_WAITING = 256 };
typedef struct launch {
  VkPipeline pipeline;
  VkPipelineLayout layout;
  uint8_t constants[PUSHED_BYTES];
  uint32_t width, rows;
} launch;
static launch next_launch, waiting[MOST_WAITING];
static int waiting_count;

static void release_launches(VkCommandBuffer commands) {
  while (waiting_count) {
    const launch *each = &waiting[--waiting_count];
    real.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, each->pipeline);
    real.CmdPushConstants(commands, each->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSHED_BYTES,
                          each->constants);
    real.CmdDispatch(commands, each->width, each->rows, 1);
  }
}

static void imitate_CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point,
                                    VkPipeline pipeline) {
  (void)commands, (void)point;
  next_launch.pipeline = pipeline;
  is_about_to_be_lost |= pipeline == fatal_pipeline;
  if (pipeline == roomy_pipeline) note("roomy", 0);
}

static void imitate_CmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout, VkFlags stages,
                                     uint32_t offset, uint32_t size, const void *values) {
  (void)commands, (void)stages;
  next_launch.layout = layout;
  memcpy(next_launch.constants + offset, values, size);
}

/* Those that it has been given since it was begun. */
static unsigned long *workgroups_of(VkCommandBuffer commands) {
  enum { KNOWN_BUFFERS = 64 };
  static VkCommandBuffer known[KNOWN_BUFFERS];
  static unsigned long counts[KNOWN_BUFFERS + 1];
  int i = 0;
  while (i < KNOWN_BUFFERS && known[i] && known[i] != commands) i++;
  if (i < KNOWN_BUFFERS) known[i] = commands;
  return &counts[i];
}

static void imitate_CmdDispatch(VkCommandBuffer commands, uint32_t width, uint32_t rows, uint32_t layers) {
  *workgroups_of(commands) += (unsigned long)width * rows * layers;
  note("dispatch", (unsigned long)width * rows * layers);
  next_launch.width = imitates("idle") ? 0 : width;
  next_launch.rows = rows;
  waiting[waiting_count++] = next_launch;
  if (!imitates("reordering") || waiting_count == MOST_WAITING) release_launches(commands);
}

static void imitate_CmdPipelineBarrier(VkCommandBuffer commands, VkFlags before, VkFlags after, VkFlags flags,
                                       uint32_t count, const VkMemoryBarrier *barriers, uint32_t buffer_count,
                                       const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                                       const VkImageMemoryBarrier *images) {
  note("barrier", after);
  release_launches(commands);
  real.CmdPipelineBarrier(commands, before, after, flags, count, barriers, buffer_count, buffers, image_count,
                          images);
}

static VkResult imitate_EndCommandBuffer(VkCommandBuffer commands) {
  release_launches(commands);
  const VkResult result = real.EndCommandBuffer(commands);
  return fails() ? failure : result;
}

static VkResult imitate_QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
  note("submit", info->commandBufferCount);
  if (is_about_to_be_lost) {
    is_about_to_be_lost = false;
    note("loss", 0);
    return VK_ERROR_DEVICE_LOST;
  }
  for (uint32_t i = 0; imitates("slow") && i < info->commandBufferCount; i++)
    usleep(100 * (useconds_t)*workgroups_of(info->pCommandBuffers[i]));
  return fails() ? failure : real.QueueSubmit(queue, count, info, fence);
}

static VkResult imitate_WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
  note("wait", 0);
  return fails() ? failure : real.WaitSemaphores(device, info, timeout);
}

/* Lavapipe needs the processor that polling would take. */
static VkResult imitate_GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
  usleep(500);
  return fails() ? failure : real.GetSemaphoreCounterValue(device, semaphore, value);
}

static void imitate_CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                                  const VkBufferCopy *ranges) {
  note("copy", ranges->size);
  real.CmdCopyBuffer(commands, from, to, count, ranges);
}

static VkResult imitate_BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
  note("begin", 0);
  *workgroups_of(commands) = 0;
  return fails() ? failure : real.BeginCommandBuffer(commands, info);
}

static pid_t parent;

static void cling(void) {
  if (getpid() != parent) abort();
  note("exit", 0);
}

static VkResult imitate_CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                                     const VkAllocationCallbacks *host, VkDevice *device) {
  if (imitates("clinging") && !parent) {
    parent = getpid();
    atexit(cling);
  }
  return fails() ? failure : real.CreateDevice(physical, info, host, device);
}

#define MAY_FAIL(name)                                                                                       \
  static VkResult imitate_Create##name(VkDevice device, const Vk##name##CreateInfo *info,                    \
                                       const VkAllocationCallbacks *host, Vk##name *object) {                \
    return fails() ? failure : real.Create##name(device, info, host, object);                                \
  }
MAY_FAIL(Buffer)
MAY_FAIL(CommandPool)
MAY_FAIL(PipelineLayout)
MAY_FAIL(Semaphore)

/* clang-format off */
#define IMITATED(X) \
  X(AllocateMemory) X(BeginCommandBuffer) X(CmdBindPipeline) X(CmdDispatch) X(CmdPipelineBarrier) \
  X(CmdPushConstants) X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines) X(CreateDevice) \
  X(CreatePipelineCache) X(CreatePipelineLayout) X(CreateSemaphore) X(CreateShaderModule) \
  X(EndCommandBuffer) X(FreeMemory) X(GetBufferMemoryRequirements) X(GetPhysicalDeviceFeatures2) \
  X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
  X(GetPipelineCacheData) X(MapMemory) X(QueueSubmit) X(WaitSemaphores) X(CmdCopyBuffer) \
  X(GetSemaphoreCounterValue) X(GetPhysicalDeviceMemoryProperties2) X(EnumerateDeviceExtensionProperties) \
  X(DestroyPipeline)
/* clang-format on */

void *vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  void *loader = dlopen(REAL_LOADER, RTLD_NOW | RTLD_LOCAL);
  void *(*find)(VkInstance, const char *) = (__typeof__(find))dlsym(loader, "vkGetInstanceProcAddr");
  void *address = find(instance, name);
  if (instance) unmap = (__typeof__(unmap))find(instance, "vkUnmapMemory");
#define STAND_IN(call)                                                                                       \
  if (strcmp(name, "vk" #call) == 0) {                                                                       \
    real.call = (__typeof__(real.call))address;                                                              \
    return (void *)imitate_##call;                                                                           \
  }
  IMITATED(STAND_IN)
  if (!address || !strstr(name, "CooperativeMatrixProperties")) return address;
  real.list_matrices = (__typeof__(real.list_matrices))address;
  return (void *)list_matrices;
}
