/* Preloaded, this shows Mesa's driver for Intel's GPUs a card whose PCI device number is ABSENT_GPU, so that
 * it compiles for that card. Whatever it submits is dropped, and most other requests just succeed. */
#include <i915_drm.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xf86drm.h>

static drmDevice *the_card(void) {
  static char *nodes[DRM_NODE_MAX] = {[DRM_NODE_RENDER] = "/dev/zero"}; /* whose pages can be mapped */
  static drmPciBusInfo bus;
  static drmPciDeviceInfo identity = {.vendor_id = 0x8086, .revision_id = 8};
  static drmDevice card = {nodes, 1 << DRM_NODE_RENDER, DRM_BUS_PCI, {&bus}, {&identity}};
  identity.device_id = (uint16_t)strtol(getenv("ABSENT_GPU"), NULL, 16);
  return &card;
}

int drmGetDevices2(uint32_t flags, drmDevicePtr devices[], int capacity) {
  (void)flags;
  if (devices && capacity) devices[0] = the_card();
  return 1;
}

int drmGetDevice2(int file, uint32_t flags, drmDevicePtr *device) {
  (void)file, (void)flags;
  *device = the_card();
  return 0;
}

void drmFreeDevice(drmDevicePtr *device) { (void)device; }
void drmFreeDevices(drmDevicePtr devices[], int count) { (void)devices, (void)count; }
void drmFreeVersion(drmVersionPtr version) { (void)version; }

drmVersionPtr drmGetVersion(int file) {
  static drmVersion version = {.name = "i915", .name_len = 4};
  (void)file;
  return &version;
}

/* One slice of four subslices, of eight units each. */
static void describe_units(struct drm_i915_query_topology_info *info) {
  *info = (struct drm_i915_query_topology_info){.max_slices = 1,
                                                .max_subslices = 4,
                                                .max_eus_per_subslice = 8,
                                                .subslice_offset = 1,
                                                .subslice_stride = 1,
                                                .eu_offset = 2,
                                                .eu_stride = 1};
  memcpy(info->data, (uint8_t[]){1, 0xf, 0xff, 0xff, 0xff, 0xff}, 6);
}

static void describe_memory(struct drm_i915_query_memory_regions *info) {
  info->num_regions = 2;
  for (uint16_t kind = I915_MEMORY_CLASS_SYSTEM; kind <= I915_MEMORY_CLASS_DEVICE; kind++)
    info->regions[kind] = (struct drm_i915_memory_region_info){
        .region.memory_class = kind, .probed_size = 1ULL << 33, .unallocated_size = 1ULL << 33};
}

/* The first time, a query asks only for the size of its answer. */
static void answer_query(struct drm_i915_query_item *item) {
  void *data = (void *)(uintptr_t)item->data_ptr;
  const int is_units =
      item->query_id == DRM_I915_QUERY_TOPOLOGY_INFO || item->query_id == DRM_I915_QUERY_GEOMETRY_SUBSLICES;
  if (!is_units && item->query_id != DRM_I915_QUERY_MEMORY_REGIONS)
    item->length = -1;
  else if (!item->length)
    item->length = 1024;
  else if (is_units)
    describe_units(data);
  else
    describe_memory(data);
}

static int answer(unsigned long request, void *argument) {
  static uint32_t handles;
  switch (request) {
  case DRM_IOCTL_I915_GETPARAM: *((drm_i915_getparam_t *)argument)->value = 4; break;
  case DRM_IOCTL_GET_CAP: ((struct drm_get_cap *)argument)->value = 1; break;
  case DRM_IOCTL_SYNCOBJ_CREATE: ((struct drm_syncobj_create *)argument)->handle = ++handles; break;
  case DRM_IOCTL_I915_GEM_CREATE:
  case DRM_IOCTL_I915_GEM_CREATE_EXT: ((struct drm_i915_gem_create *)argument)->handle = ++handles; break;
  case DRM_IOCTL_I915_QUERY:
    answer_query((void *)(uintptr_t)((struct drm_i915_query *)argument)->items_ptr);
    break;
  case DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM:
    ((struct drm_i915_gem_context_param *)argument)->value = 1ULL << 48;
    break;
  default: break;
  }
  return 0;
}

int ioctl(int file, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  return _IOC_TYPE(request) == DRM_IOCTL_BASE ? answer((uint32_t)request, argument)
                                              : (int)syscall(SYS_ioctl, file, request, argument);
}
