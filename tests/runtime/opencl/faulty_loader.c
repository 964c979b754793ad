/* Stands in for libOpenCL.so.1. Its first platform is broken. The second has a CPU that takes no SPIR-V, and
 * a GPU without f64 whose compiler rejects every program. */
#include <stdint.h>
#include <string.h>

enum { FAILED = -5, BUILD_FAILED = -11, DEVICE_TYPE = 0x1000, DEVICE_NAME = 0x102b, IL_VERSION = 0x105b };

static char broken_platform, working_platform, cpu, gpu;

static int answer(const void *value, size_t size, void *out_value, size_t *out_size) {
  if (out_value) memcpy(out_value, value, size);
  if (out_size) *out_size = size;
  return 0;
}

static int answer_text(const char *text, void *out_value, size_t *out_size) {
  return answer(text, strlen(text) + 1, out_value, out_size);
}

static int list_pair(void *first, void *second, void **out_items, uint32_t *out_count) {
  *out_count = 2;
  return answer((void *[]){first, second}, 2 * sizeof(void *), out_items, NULL);
}

int clGetPlatformIDs(uint32_t capacity, void **out_platforms, uint32_t *out_count) {
  return capacity < 2 ? FAILED : list_pair(&broken_platform, &working_platform, out_platforms, out_count);
}

int clGetDeviceIDs(void *platform, uint64_t type, uint32_t capacity, void **out_devices,
                   uint32_t *out_count) {
  if (platform == &broken_platform || !type || capacity < 2) return FAILED;
  return list_pair(&cpu, &gpu, out_devices, out_count);
}

int clGetDeviceInfo(void *device, uint32_t name, size_t size, void *out_value, size_t *out_size) {
  enum {
    ADDRESS_BITS = 0x100d,
    DRIVER_VERSION = 0x102d,
    PROFILE = 0x102e,
    VERSION = 0x102f,
    EXTENSIONS = 0x1030
  };
  uint64_t number = 1 << 20;
  switch (name) {
  case DEVICE_NAME: return answer_text(device == &gpu ? "Fussy GPU" : "Old CPU", out_value, out_size);
  case IL_VERSION: return device == &gpu ? answer_text("SPIR-V_1.0", out_value, out_size) : FAILED;
  case VERSION: return answer_text(device == &gpu ? "OpenCL 2.1" : "OpenCL 1.2", out_value, out_size);
  case DRIVER_VERSION:
  case PROFILE:
  case EXTENSIONS: return answer_text("", out_value, out_size);
  case DEVICE_TYPE: number = device == &gpu ? 4 : 2; break;
  case ADDRESS_BITS: number = 64; break;
  default: break;
  }
  return answer(&number, size, out_value, out_size);
}

int clGetProgramBuildInfo(void *program, void *device, uint32_t name, size_t size, void *out_value,
                          size_t *out_size) {
  (void)program, (void)device, (void)name, (void)size;
  return answer_text("out of registers", out_value, out_size);
}

void *clGetExtensionFunctionAddressForPlatform(void) { return NULL; }
int clGetPlatformInfo(void) { return FAILED; }
int clBuildProgram(void) { return BUILD_FAILED; }

/* The test links every other function to one of these two. */
int succeed(void) { return 0; }
void *create(void) { return &gpu; }
