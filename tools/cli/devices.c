#include "runtime/introspect.h"
#include "tools/cli/command.h"

enum { MAX_DEVICES = 256 };

static void print_device(const device_info *device) {
  printf("%-9s %s (--target %s)", device->id, device->name, device->target);
  if (*device->kernel_form) printf("%s, kernels as %s", device->is_gpu ? ", a GPU" : "", device->kernel_form);
  putchar('\n');
}

static void run_devices(arguments *given) {
  device_info *devices = ARENA_NEW(given->pool, device_info, MAX_DEVICES);
  size_t count = list_devices(devices, MAX_DEVICES);
  for (const device_info *device = devices; device < devices + count; device++)
    if (!*device->problem) print_device(device);
  for (const device_info *device = devices; device < devices + count; device++)
    if (*device->problem) printf("unavailable: %s: %s\n", device->id, device->problem);
}

const command devices_command = {.name = "devices",
                                 .summary = "List this machine's devices, and why any cannot be used",
                                 .run = run_devices};
