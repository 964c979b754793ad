/* The CPU variants: what the midend knows of each, and what LLVM is told. */
#ifndef BACKEND_CPU_TARGETS_H
#define BACKEND_CPU_TARGETS_H

#include "backend-llvm/protocol.h"
#include "midend/target.h"
#include "support/processor.h"

typedef struct cpu_variant {
  target record;
  llvm_machine instructions;
} cpu_variant;

extern const cpu_variant cpu_variants[CPU_VARIANT_COUNT];

#endif
