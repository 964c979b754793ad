#include "runtime/introspect.h"
#include "tools/cli/command.h"

#include <string.h>

enum { MAX_DEVICES = 256 };

static void print_device(const device_info *device) {
  printf("%-9s %s (--target %s)", device->id, device->name, device->target);
  if (device->is_gpu && strncmp(device->id, "cuda", 4) != 0) printf(", a GPU");
  if (*device->kernel_form) printf(", kernels as %s", device->kernel_form);
  if (device->flushes_subnormals) printf(", may flush subnormal numbers");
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
