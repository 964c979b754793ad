#include "runtime/vulkan/api.h"

#include <dlfcn.h>
#include <string.h>

vulkan_api vk;

static const struct {
  const char *name;
  size_t offset;
} symbols[] = {
#define VULKAN_CALL(result, name, ...) {"vk" #name, offsetof(vulkan_api, name)},
#include "runtime/vulkan/api.def"
#undef VULKAN_CALL
};

typedef void *address_finder(VkInstance, const char *);
typedef VkResult instance_maker(const VkInstanceCreateInfo *, const VkAllocationCallbacks *, VkInstance *);

static tw_status create_instance(address_finder *find, tw_error *out_error) {
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pEngineName = "Tilewright",
                                         .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
  instance_maker *create = (instance_maker *)find(NULL, "vkCreateInstance");
  const VkResult result = create ? create(&info, NULL, &vk.instance) : VK_ERROR_INITIALIZATION_FAILED;
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    return error_set(out_error, TW_NO_DEVICE, "no Vulkan driver is installed");
  return vulkan_check(result, "vkCreateInstance", out_error);
}

/* Neither is ever closed: drivers start threads that outlive their last object. */
tw_status vulkan_load_api(tw_error *out_error) {
  void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  address_finder *find = loader ? (address_finder *)dlsym(loader, "vkGetInstanceProcAddr") : NULL;
  if (!find) return error_set(out_error, TW_NO_DEVICE, "no Vulkan loader: %s", dlerror());
  RETURN_IF_FAILED(create_instance(find, out_error));
  for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
    void *address = find(vk.instance, symbols[i].name);
    if (!address) return error_set(out_error, TW_NO_DEVICE, "the Vulkan loader has no %s", symbols[i].name);
    memcpy((char *)&vk + symbols[i].offset, &address, sizeof address);
  }
  vk.list_matrices =
      (__typeof__(vk.list_matrices))find(vk.instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  return TW_OK;
}

tw_status vulkan_check(VkResult result, const char *function, tw_error *out_error) {
  static const struct {
    VkResult result;
    tw_status status;
    const char *name;
  } known[] = {{VK_ERROR_OUT_OF_HOST_MEMORY, TW_OUT_OF_MEMORY, "VK_ERROR_OUT_OF_HOST_MEMORY"},
               {VK_ERROR_OUT_OF_DEVICE_MEMORY, TW_OUT_OF_MEMORY, "VK_ERROR_OUT_OF_DEVICE_MEMORY"},
               {VK_ERROR_MEMORY_MAP_FAILED, TW_OUT_OF_MEMORY, "VK_ERROR_MEMORY_MAP_FAILED"},
               {VK_ERROR_TOO_MANY_OBJECTS, TW_OUT_OF_MEMORY, "VK_ERROR_TOO_MANY_OBJECTS"},
               {VK_ERROR_INITIALIZATION_FAILED, TW_NO_DEVICE, "VK_ERROR_INITIALIZATION_FAILED"},
               {VK_ERROR_DEVICE_LOST, TW_DEVICE_LOST, "VK_ERROR_DEVICE_LOST"},
               {VK_ERROR_UNKNOWN, TW_DEVICE_LOST, "VK_ERROR_UNKNOWN"}};
  if (result == VK_SUCCESS) return TW_OK;
  for (size_t i = 0; i < sizeof known / sizeof known[0]; i++)
    if (known[i].result == result)
      return error_set(out_error, known[i].status, "%s failed with %s", function, known[i].name);
  return error_set(out_error, TW_DEVICE_LOST, "%s failed with error %d", function, result);
}
