#include "support/processor.h"

#include <stdbool.h>
#include <string.h>
#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

const cpu_variant_name cpu_variant_names[CPU_VARIANT_COUNT] = {
    [CPU_ZEN5] = {"cpu:zen5", "an AMD processor from Zen 5 on, with AVX-512"},
    [CPU_AVX512_BF16] = {"cpu:avx512_bf16", "an x86-64 processor with AVX-512 VNNI and BF16"},
    [CPU_AVX512_VNNI] = {"cpu:avx512_vnni", "an x86-64 processor with AVX-512 VNNI"},
    [CPU_AVX512] = {"cpu:avx512", "an x86-64 processor with AVX-512 F, VL, BW and DQ"},
    [CPU_AVX_VNNI] = {"cpu:avx_vnni", "an x86-64 processor with AVX-VNNI"},
    [CPU_AVX2] = {"cpu:avx2", "an x86-64 processor with AVX2, FMA and F16C"},
    [CPU_SSE2] = {"cpu:sse2", "an x86-64 processor"},
    [CPU_NEON_I8MM] = {"cpu:neon_i8mm", "an AArch64 processor with DotProd, I8MM and BF16"},
    [CPU_NEON_DOTPROD] = {"cpu:neon_dotprod", "an AArch64 processor with DotProd"},
    [CPU_NEON] = {"cpu:neon", "an AArch64 processor"}};

cpu_variant_id cpu_variant_named(const char *target) {
  cpu_variant_id id = 0;
  while (id < CPU_VARIANT_COUNT && strcmp(cpu_variant_names[id].target, target) != 0) id++;
  return id;
}

#if defined(__x86_64__)
static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static bool is_zen5_or_later(void) {
  enum { ZEN5_FAMILY = 0x1a };
  unsigned maker = 0, version = 0, unused = 0;
  __get_cpuid_max(0, &maker);
  __get_cpuid(1, &version, &unused, &unused, &unused);
  return maker == signature_AMD_ebx && (version >> 8 & 0xf) + (version >> 20 & 0xff) >= ZEN5_FAMILY;
}

uint32_t processor_variants(void) {
  enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6 }; /* the register state that the operating system preserves */
  enum { AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5 };
  unsigned a = 0, b = 0, c = 0, d = 0, saved = 0, newer = 0, unused = 0;
  uint32_t variants = 1 << CPU_SSE2;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
    return variants;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) || !has_all(saved, SAVES_YMM))
    return variants;
  if (a >= 1) __get_cpuid_count(7, 1, &newer, &unused, &unused, &unused);
  variants |= 1 << CPU_AVX2 | has_all(newer, AVX_VNNI) << CPU_AVX_VNNI;
  if (!has_all(b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ) || !has_all(saved, SAVES_ZMM))
    return variants;
  variants |= 1 << CPU_AVX512;
  if (!has_all(c, bit_AVX512VNNI)) return variants;
  variants |= 1 << CPU_AVX512_VNNI;
  if (!has_all(newer, AVX512_BF16)) return variants;
  return variants | 1 << CPU_AVX512_BF16 | is_zen5_or_later() << CPU_ZEN5;
}
#elif defined(__aarch64__)
uint32_t processor_variants(void) {
  const unsigned long matrices = HWCAP2_I8MM | HWCAP2_BF16;
  if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return 1 << CPU_NEON;
  const bool has_matrices = (getauxval(AT_HWCAP2) & matrices) == matrices;
  return 1 << CPU_NEON | 1 << CPU_NEON_DOTPROD | has_matrices << CPU_NEON_I8MM;
}
#else
uint32_t processor_variants(void) { return 0; }
#endif
