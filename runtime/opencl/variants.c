#include "runtime/opencl/variants.h"

#include "support/opencl_limits.h"

#include <stdio.h>
#include <string.h>

enum { MAX_SUBGROUP_SIZES = 16, KIB = 1024 };

/* From the least to the best. A device's level has a bit for each that it can run. */
typedef enum { PLAIN, DOT, HALF, XMX8, XMX16, RDNA3, RDNA4, CDNA, VARIANT_COUNT } variant_id;

static const struct {
  const char *target;
  size_t subgroup;
  const char *chips[8]; /* how AMD's names start */
} variants[VARIANT_COUNT] = {
    [PLAIN] = {"opencl", 8},
    [DOT] = {"opencl:dot", 8},
    [HALF] = {"opencl:half",
              8,
              {"gfx906", "gfx908", "gfx90a", "gfx94", "gfx95", "gfx1011", "gfx1012", "gfx103"}},
    [XMX8] = {"opencl:xmx8", 8},
    [XMX16] = {"opencl:xmx16", 16},
    [RDNA3] = {"opencl:rdna3", 32, {"gfx110", "gfx115"}},
    [RDNA4] = {"opencl:rdna4", 32, {"gfx120"}},
    [CDNA] = {"opencl:cdna", 64, {"gfx90a", "gfx94", "gfx95"}}};

static variant_id variant_named(const char *target) {
  variant_id id = PLAIN;
  while (id < VARIANT_COUNT && !is_variant(target, variants[id].target)) id++;
  return id;
}

/* With AMD's own driver, whose compiler has the built-in functions. Mesa's names its devices otherwise. */
static bool is_amd(const opencl_device *device) { return strncmp(device->info.name, "gfx", 3) == 0; }

static uint32_t amd_variants(const char *chip) {
  uint32_t found = 0;
  for (variant_id id = PLAIN; id < VARIANT_COUNT; id++)
    for (size_t i = 0; i < sizeof variants[id].chips / sizeof(char *) && variants[id].chips[i]; i++)
      if (strncmp(chip, variants[id].chips[i], strlen(variants[id].chips[i])) == 0) found |= 1U << id;
  return found;
}

/* The functions exist only for the smallest subgroups that the device has. */
static uint32_t intel_variants(const opencl_device *device) {
  size_t sizes[MAX_SUBGROUP_SIZES] = {0}, least = SIZE_MAX;
  if (!opencl_has_extension(device, "cl_intel_subgroup_matrix_multiply_accumulate") ||
      !opencl_has_extension(device, "cl_intel_subgroup_local_block_io"))
    return 0;
  cl.GetDeviceInfo(device->handle, CL_DEVICE_SUB_GROUP_SIZES_INTEL, sizeof sizes, sizes, NULL);
  for (int i = 0; i < MAX_SUBGROUP_SIZES; i++)
    if (sizes[i] && sizes[i] < least) least = sizes[i];
  return least == variants[XMX8].subgroup ? 1U << XMX8 : least == variants[XMX16].subgroup ? 1U << XMX16 : 0;
}

/* Standard OpenCL can multiply pairs of f16 only into f16 sums, which no --precision permits. */
static uint32_t other_variants(const opencl_device *device) {
  return device->info.is_gpu && opencl_has_extension(device, "cl_khr_integer_dot_product") ? 1U << DOT : 0;
}

static void add_limit(device_info *info, const char *name, uint64_t value) {
  const size_t length = strlen(info->target);
  snprintf(info->target + length, sizeof info->target - length, "+%s=%u", name, (unsigned)value);
}

/* Intel counts vector engines, of which a core has 16 narrow ones or 8 wide ones. Others may count anything.
 */
static void name_target(opencl_device *device, variant_id best) {
  device_info *info = &device->info;
  snprintf(info->target, sizeof info->target, "%s", best == PLAIN ? "opencl:plain" : variants[best].target);
  uint32_t threads = USUAL_THREADS;
  while (threads > LEAST_THREADS && info->max_threads && threads > info->max_threads) threads /= 2;
  if (threads < USUAL_THREADS) add_limit(info, "threads", threads);
  const uint64_t local = info->shared_bytes / KIB;
  if (local >= LEAST_LOCAL_KIB && local < (best >= XMX8 ? MATRIX_LOCAL_KIB : USUAL_LOCAL_KIB))
    add_limit(info, "local", local);
  cl_uint units = 0;
  cl.GetDeviceInfo(device->handle, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
  units /= best == XMX8 ? 16 : best == XMX16 ? 8 : 1;
  if (best >= XMX8 && units && units <= MOST_UNITS) add_limit(info, "units", units);
}

void opencl_find_variants(opencl_device *device) {
  device_info *info = &device->info;
  uint32_t found =
      is_amd(device) ? amd_variants(info->name) : intel_variants(device) | other_variants(device);
  if (found & 1U << HALF) found |= 1U << DOT;
  if (!device->takes_source || !(info->features & FEATURE_F16)) found = 0;
  if (!(info->features & FEATURE_SUBGROUPS)) found &= (1U << XMX8) - 1;
  info->level = found | 1U << PLAIN;
  if (found >> XMX8) info->features |= FEATURE_MATRICES;
  if (found & 1U << DOT) info->features |= FEATURE_DOTS;
  name_target(device, (variant_id)(31 - __builtin_clz(info->level)));
}

int opencl_rate_target(const device_info *info, const char *target, tw_error *out_error) {
  const variant_id id = variant_named(target);
  if (id == PLAIN || info->level >> id & 1) return 1 + (int)id;
  error_set(out_error, TW_NO_DEVICE,
            id == VARIANT_COUNT ? "this runtime does not know the target '%s'"
                                : "it lacks the instructions of %s",
            target);
  return 0;
}

size_t opencl_subgroup_threads(const char *target) { return variants[variant_named(target)].subgroup; }

const char *opencl_register_option(const opencl_device *device) {
  return device->info.level & (1U << XMX8 | 1U << XMX16) ? " -cl-intel-256-GRF-per-thread" : "";
}

/* A compiler may declare the dot products only in the newer language. */
const char *opencl_dot_option(const opencl_device *device) {
  return !is_amd(device) && device->version >= 30 ? " -cl-std=CL3.0" : "";
}
