#include "runtime/cpu/processor.h"

#include <stdio.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { HAS_SSE2 = 1 << 0, HAS_AVX2 = 1 << 1, HAS_AVX512 = 1 << 2, HAS_NEON = 1 << 3 };

/* Best last. */
static const struct {
  const char *target, *needs;
  uint32_t level;
} variants[] = {{"cpu:sse2", "an x86-64 processor", HAS_SSE2},
                {"cpu:avx2", "an x86-64 processor with AVX2, FMA and F16C", HAS_AVX2},
                {"cpu:avx512", "an x86-64 processor with AVX-512 F, VL, BW and DQ", HAS_AVX512},
                {"cpu:neon", "an AArch64 processor", HAS_NEON}};
enum { VARIANT_COUNT = sizeof variants / sizeof *variants };

#ifdef __x86_64__
static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static uint32_t detect_level(void) {
  enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6 }; /* the register state that the operating system preserves */
  unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
    return HAS_SSE2;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) || !has_all(saved, SAVES_YMM))
    return HAS_SSE2;
  bool has_avx512 =
      has_all(b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ) && has_all(saved, SAVES_ZMM);
  return HAS_SSE2 | HAS_AVX2 | (has_avx512 ? HAS_AVX512 : 0);
}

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
static uint32_t detect_level(void) { return HAS_NEON; }
static void detect_name(device_info *info) { snprintf(info->name, sizeof info->name, "AArch64 processor"); }
#else
static uint32_t detect_level(void) { return 0; }
static void detect_name(device_info *info) {
  snprintf(info->problem, sizeof info->problem, "only x86-64 and AArch64 processors are supported");
}
#endif

void describe_processor(int index, device_info *out_info) {
  (void)index;
  detect_name(out_info);
  out_info->level = detect_level();
  out_info->features = FEATURE_F16 | FEATURE_F64;
  for (int i = 0; i < VARIANT_COUNT; i++)
    if (out_info->level & variants[i].level)
      snprintf(out_info->target, sizeof out_info->target, "%s", variants[i].target);
}

int rate_processor_target(const device_info *info, const char *target, tw_error *out_error) {
  const char *needs = "a newer release of Tilewright";
  for (int i = 0; i < VARIANT_COUNT; i++) {
    if (strcmp(variants[i].target, target) != 0) continue;
    if (info->level & variants[i].level) return i + 1;
    needs = variants[i].needs;
  }
  error_set(out_error, TW_NO_DEVICE, "the module's %s code needs %s; compile with --target %s", target, needs,
            info->target);
  return 0;
}
