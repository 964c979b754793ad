/* The CPU variants: what the midend knows of each, and what LLVM is told. */
#ifndef BACKEND_CPU_TARGETS_H
#define BACKEND_CPU_TARGETS_H

#include "backend-llvm/protocol.h"
#include "midend/target.h"

/* Best first within an architecture. */
typedef enum { CPU_AVX512, CPU_AVX2, CPU_SSE2, CPU_NEON, CPU_VARIANT_COUNT } cpu_variant_id;

typedef struct cpu_variant {
  target record;
  llvm_machine instructions;
} cpu_variant;

extern const cpu_variant cpu_variants[CPU_VARIANT_COUNT];

/* The best variant that this processor runs, or NULL if it is of another architecture. */
const cpu_variant *cpu_native_variant(void);

#endif
