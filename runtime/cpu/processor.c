#include "runtime/cpu/processor.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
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

/* Reads up to two numbers. Those that are missing, or are "max", are 0. */
static void read_numbers(const char *folder, const char *name, long long out_numbers[2]) {
  char path[1200], line[64] = "", *rest = NULL;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
  if (file) fclose(file);
  out_numbers[0] = strtoll(line, &rest, 10);
  out_numbers[1] = strtoll(rest, NULL, 10);
}

/* The tightest quota from a cgroup up to the root of its hierarchy, rounded up to whole cores. */
static int limit_by_cgroup(int cores, const char *group, bool is_unified) {
  const char *root = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
  char folder[1100];
  snprintf(folder, sizeof folder, "%s%s", root, strcmp(group, "/") == 0 ? "" : group);
  for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
    long long quota[2], period[2] = {0};
    read_numbers(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] <= 0) continue;
    if (!is_unified) read_numbers(folder, "cpu.cfs_period_us", period);
    long long length = is_unified ? quota[1] : period[0];
    if (length > 0 && (quota[0] - 1) / length + 1 < cores) cores = (int)((quota[0] - 1) / length + 1);
  }
  return cores;
}

int usable_cores(void) {
  cpu_set_t mask;
  int cores =
      sched_getaffinity(0, sizeof mask, &mask) ? (int)sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&mask);
  FILE *groups = fopen("/proc/self/cgroup", "re");
  for (char line[1024]; groups && fgets(line, sizeof line, groups);) { /* NUMBER:CONTROLLERS:PATH */
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) continue;
    *group++ = '\0';
    if (!*controllers) cores = limit_by_cgroup(cores, group, true);
    for (char *name; (name = strsep(&controllers, ","));)
      if (strcmp(name, "cpu") == 0) cores = limit_by_cgroup(cores, group, false);
  }
  if (groups) fclose(groups);
  return cores < 1 ? 1 : cores;
}
