/* The instruction sets that CPU code is compiled for, and which of them this processor runs. */
#ifndef SUPPORT_PROCESSOR_H
#define SUPPORT_PROCESSOR_H

#include <stdint.h>

/* Best first within an architecture. */
typedef enum {
  CPU_ZEN5,
  CPU_AVX512_BF16,
  CPU_AVX512_VNNI,
  CPU_AVX512,
  CPU_AVX_VNNI,
  CPU_AVX2,
  CPU_SSE2,
  CPU_NEON_I8MM,
  CPU_NEON_DOTPROD,
  CPU_NEON,
  CPU_VARIANT_COUNT
} cpu_variant_id;

typedef struct cpu_variant_name {
  const char *target, *needs;
} cpu_variant_name;

extern const cpu_variant_name cpu_variant_names[CPU_VARIANT_COUNT];
/* CPU_VARIANT_COUNT for any other name. */
cpu_variant_id cpu_variant_named(const char *target);

/* Bit 1 << v for each variant that runs here. */
uint32_t processor_variants(void);
/* CPU_VARIANT_COUNT on a processor of another architecture. */
static inline cpu_variant_id best_cpu_variant(uint32_t variants) {
  return (cpu_variant_id)__builtin_ctz(variants | 1u << CPU_VARIANT_COUNT);
}

#endif
