#include "driver/cli/command.h"
#include "runtime/introspect.h"

enum { MAX_DEVICES = 256 };

static void run_devices(arguments *given) {
  device_info *devices = ARENA_NEW(given->pool, device_info, MAX_DEVICES);
  size_t count = list_devices(devices, MAX_DEVICES);
  for (const device_info *device = devices; device < devices + count; device++)
    if (!*device->problem)
      printf("%-9s %s (--target %s)%s%s\n", device->id, device->name, device->target,
             *device->kernel_form ? ", kernels as " : "", device->kernel_form);
  for (const device_info *device = devices; device < devices + count; device++)
    if (*device->problem) printf("unavailable: %s: %s\n", device->id, device->problem);
}

const command devices_command = {.name = "devices",
                                 .summary = "List this machine's devices, and why any cannot be used",
                                 .run = run_devices};
