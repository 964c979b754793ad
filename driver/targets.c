#include "driver/targets.h"

#include "support/spelling.h"

#ifdef TW_HAS_BACKEND_CPU
#include "backend-cpu/backend.h"
#endif
#ifdef TW_HAS_BACKEND_PTX
#include "backend-ptx/backend.h"
#endif
#ifdef TW_HAS_BACKEND_SPIRV
#include "backend-spirv/backend.h"
#endif

#include <string.h>

static const backend *const backends[] = {
#ifdef TW_HAS_BACKEND_CPU
    &cpu_backend,
#endif
#ifdef TW_HAS_BACKEND_PTX
    &ptx_backend,
#endif
#ifdef TW_HAS_BACKEND_SPIRV
    &spirv_backend,
#endif
    NULL};

static void add_once(arena *pool, resolved_targets *targets, resolved_target added) {
  VEC_FOR_EACH (known, targets)
    if (strcmp(known->machine->name, added.machine->name) == 0) return;
  VEC_PUSH(pool, targets, added);
}

static void resolve_name(arena *pool, const char *name, resolved_targets *targets) {
  text known = {.pool = pool};
  VEC(const char *) names = {0};
  for (const backend *const *emitter = backends; *emitter; emitter++) {
    target_list variants = {0};
    if ((*emitter)->resolve(pool, name, &variants)) {
      VEC_FOR_EACH (machine, &variants) add_once(pool, targets, (resolved_target){*machine, *emitter});
      return;
    }
    for (const char *const *other = (*emitter)->names; *other; other++) {
      text_format(&known, "%s%s", known.length ? ", " : "", *other);
      VEC_PUSH(pool, &names, *other);
    }
  }
  arena_fail(pool, TW_BAD_INPUT, "unknown target '%s'; this build has: %s%s", name,
             known.length ? text_string(&known) : "none", suggest_name(pool, name, names.items, names.count));
}

resolved_targets resolve_targets(arena *pool, const char *names) {
  resolved_targets targets = {0};
  for (const char *at = names ? names : "cpu";; at++) {
    size_t length = strcspn(at, ",");
    resolve_name(pool, arena_string(pool, at, length), &targets);
    at += length;
    if (!*at) return targets;
  }
}

static const char *const precision_names[] = {
    [PRECISION_F32] = "f32", [PRECISION_TF32] = "tf32", [PRECISION_F16] = "f16", [PRECISION_BF16] = "bf16"};

bool find_precision(const char *name, precision *out_precision) {
  for (*out_precision = PRECISION_F32; *out_precision < COUNT_OF(precision_names); ++*out_precision)
    if (!name || strcmp(name, precision_names[*out_precision]) == 0) return true;
  return false;
}

const char *suggest_precision(arena *pool, const char *name) {
  return suggest_name(pool, name, precision_names, COUNT_OF(precision_names));
}

const char *precision_name(precision of) { return precision_names[of]; }
