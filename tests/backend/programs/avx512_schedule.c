/* Linked into a copy of the command in place of resolve_targets, so that AVX-512's schedule can be checked
 * on a processor that lacks it. The midend reads the facts of cpu:avx512. The backend and the runtime go by
 * the name, which is the host's, and LLVM splits each vector into as many registers as it takes. */
#include "backend-cpu/backend.h"
#include "backend-cpu/targets.h"
#include "driver/targets.h"

resolved_targets resolve_for_host(arena *pool, const char *names) __asm__("__wrap_resolve_targets");

resolved_targets resolve_for_host(arena *pool, const char *names) {
  (void)names;
  const cpu_variant *host = cpu_native_variant();
  if (!host || !host->record.has_fma) arena_fail(pool, TW_UNSUPPORTED, "this processor has no FMA");
  target *machine = arena_copy(pool, &cpu_variants[CPU_AVX512].record, sizeof *machine);
  machine->name = host->record.name;
  resolved_targets targets = {0};
  VEC_PUSH(pool, &targets, (resolved_target){machine, &cpu_backend});
  return targets;
}
