#include "backend-cpu/targets.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#define X86_TRIPLE "x86_64-unknown-linux-gnu"

/* One panel width lets every variant read the same packed weights. Where a processor has no masked access,
 * LLVM branches on each lane. */
#define EVERY_CPU                                                                                            \
  .device = "cpu", .max_threads = 1, .compute_units = 16, .has_masks = true, .has_prefetch = true,           \
  .index_bits = 64, .panel_width = 16, .l1_bytes = 32 << 10

/* Features are listed over the baseline processor, so that code uses only what the runtime checks for. */
const cpu_variant cpu_variants[CPU_VARIANT_COUNT] = {
    [CPU_AVX512] = {.record = {EVERY_CPU, .name = "cpu:avx512", .vector_bytes = 64, .vector_registers = 32,
                               .has_fma = true, .has_rounding = true, .has_f16_conversion = true,
                               .l2_bytes = 1 << 20},
                    .instructions = {.triple = X86_TRIPLE,
                                     .processor = "x86-64",
                                     .tuning = "x86-64-v4",
                                     .features = "+avx2,+fma,+f16c,+avx512f,+avx512vl,+avx512bw,+avx512dq"}},
    [CPU_AVX2] = {.record = {EVERY_CPU, .name = "cpu:avx2", .vector_bytes = 32, .vector_registers = 16,
                             .has_fma = true, .has_rounding = true, .has_f16_conversion = true,
                             .l2_bytes = 512 << 10},
                  .instructions = {.triple = X86_TRIPLE,
                                   .processor = "x86-64",
                                   .tuning = "x86-64-v3",
                                   .features = "+avx2,+fma,+f16c"}},
    [CPU_SSE2] = {.record = {EVERY_CPU, .name = "cpu:sse2", .vector_bytes = 16, .vector_registers = 16,
                             .l2_bytes = 256 << 10},
                  .instructions = {.triple = X86_TRIPLE,
                                   .processor = "x86-64",
                                   .tuning = "generic",
                                   .features = "+sse2"}},
    [CPU_NEON] = {.record = {EVERY_CPU, .name = "cpu:neon", .vector_bytes = 16, .vector_registers = 32,
                             .has_fma = true, .has_rounding = true, .has_f16_conversion = true,
                             .has_nan_min_max = true, .l2_bytes = 512 << 10},
                  .instructions = {.triple = "aarch64-unknown-linux-gnu",
                                   .processor = "generic",
                                   .tuning = "generic",
                                   .features = "+neon"}},
};

const cpu_variant *cpu_native_variant(void) {
#if defined(__x86_64__)
  unsigned eax, ebx, ecx, edx;
  bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return &cpu_variants[CPU_SSE2];
  bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                    __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return &cpu_variants[has_avx512 ? CPU_AVX512 : CPU_AVX2];
#elif defined(__aarch64__)
  return &cpu_variants[CPU_NEON];
#else
  return NULL;
#endif
}
