/* Linked into a copy of the command in place of resolve_targets, so that a variant's kernels can be checked
 * on a processor that lacks its instructions. The midend reads the facts of the variant that --target names.
 * The backend and the runtime go by the name, which is cpu:avx2 or cpu:neon, so LLVM splits long vectors and
 * tw.dot is emulated. */
#include "backend-cpu/backend.h"
#include "backend-cpu/targets.h"
#include "driver/module/targets.h"

resolved_targets resolve_for_host(arena *pool, const char *names) __asm__("__wrap_resolve_targets");

resolved_targets resolve_for_host(arena *pool, const char *names) {
  const cpu_variant_id asked = cpu_variant_named(names);
  if (asked == CPU_VARIANT_COUNT) arena_fail(pool, TW_BAD_INPUT, "'%s' is not one CPU variant", names);
  target *machine = arena_copy(pool, &cpu_variants[asked].record, sizeof *machine);
  machine->name = cpu_variant_names[processor_variants() >> CPU_NEON & 1 ? CPU_NEON : CPU_AVX2].target;
  machine->extends = NULL;
  machine->has_bf16_rounding = false;
  resolved_targets targets = {0};
  VEC_PUSH(pool, &targets, (resolved_target){.machine = machine, .emitter = &cpu_backend});
  return targets;
}
