#include "runtime/cpu/processor.h"

#include "support/processor.h"

#include <stdio.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#ifdef __x86_64__
static void detect_name(device_info *info) {
  unsigned words[13] = {0};
  for (unsigned i = 0, *at = words; i < 3; i++, at += 4)
    __get_cpuid(0x80000002 + i, at, at + 1, at + 2, at + 3);
  const char *brand = (const char *)words;
  brand += strspn(brand, " ");
  int length = (int)strlen(brand);
  while (length && brand[length - 1] == ' ') length--;
  snprintf(info->name, sizeof info->name, length ? "%.*s" : "x86-64 processor", length, brand);
}
#elif defined(__aarch64__)
static void detect_name(device_info *info) { snprintf(info->name, sizeof info->name, "AArch64 processor"); }
#else
static void detect_name(device_info *info) {
  snprintf(info->problem, sizeof info->problem, "only x86-64 and AArch64 processors are supported");
}
#endif

void describe_processor(int index, device_info *out_info) {
  (void)index;
  detect_name(out_info);
  out_info->level = processor_variants();
  out_info->features = FEATURE_F16 | FEATURE_F64;
  if (out_info->level)
    snprintf(out_info->target, sizeof out_info->target, "%s",
             cpu_variant_names[best_cpu_variant(out_info->level)].target);
}

int rate_processor_target(const device_info *info, const char *target, tw_error *out_error) {
  const cpu_variant_id id = cpu_variant_named(target);
  if (info->level >> id & 1) return CPU_VARIANT_COUNT - (int)id;
  error_set(out_error, TW_NO_DEVICE, "the module's %s code needs %s; compile with --target %s", target,
            id < CPU_VARIANT_COUNT ? cpu_variant_names[id].needs : "a newer release of Tilewright",
            info->target);
  return 0;
}
