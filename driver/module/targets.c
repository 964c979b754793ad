#include "driver/module/targets.h"

#include "midend/tensor/narrow/choose_products.h"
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
    &spirv_backend, &vulkan_backend,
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
      VEC_FOR_EACH (machine, &variants) add_once(pool, targets, (resolved_target){*machine, *emitter, NULL});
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

const target *single_variant(arena *pool, const char *names) {
  const resolved_targets targets = resolve_targets(pool, names);
  VEC_FOR_EACH (each, &targets)
    if (names && strcmp(each->machine->name, names) == 0) return each->machine;
  return targets.count == 1 ? targets.items[0].machine : NULL;
}

resolved_targets useful_targets(const ir_op *module, const resolved_targets *targets,
                                precision_set permitted) {
  resolved_targets useful = {0};
  const bool is_lowered = ir_get_attr(module, KEY_TARGET);
  VEC_FOR_EACH (each, targets)
    add_once(
        module->context->arena, &useful,
        (resolved_target){is_lowered ? each->machine : plainest_variant(module, each->machine, permitted),
                          each->emitter, each->assembler});
  return useful;
}

static const char *const precision_names[] = {[PRECISION_F32] = "f32",
                                              [PRECISION_TF32] = "tf32",
                                              [PRECISION_INT16] = "int16",
                                              [PRECISION_F16] = "f16",
                                              [PRECISION_BF16] = "bf16"};

bool find_precision(const char *name, precision *out_precision) {
  for (*out_precision = PRECISION_F32; *out_precision < COUNT_OF(precision_names); ++*out_precision)
    if (!name || strcmp(name, precision_names[*out_precision]) == 0) return true;
  return false;
}

precision_set parse_precisions(arena *pool, const char *names) {
  precision_set permitted = 0;
  for (const char *at = names; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
    const char *name = arena_string(pool, at, strcspn(at, ","));
    precision found;
    if (!find_precision(name, &found))
      arena_fail(pool, TW_BAD_INPUT,
                 "unknown precision '%s'; use f32, tf32, f16, bf16 or int16, or a list of them%s", name,
                 suggest_name(pool, name, precision_names, COUNT_OF(precision_names)));
    if (found != PRECISION_F32) permitted |= 1u << found;
  }
  return permitted;
}

const char *describe_precisions(arena *pool, precision_set permitted) {
  text names = {.pool = pool};
  for (precision each = 0; each < PRECISION_COUNT; each++)
    if (permitted >> each & 1) text_format(&names, "%s%s", names.length ? "," : "", precision_names[each]);
  return permitted ? text_string(&names) : precision_names[PRECISION_F32];
}

const char *why_unused(const ir_op *lowered, const target *machine, precision_set permitted,
                       precision unused) {
  const precision taken = fastest_precision(machine, permitted);
  if (taken == unused)
    return ir_get_attr(lowered, KEY_NARROWED) ? NULL : "no product in the model can take it";
  if (!takes_precision(machine, unused)) return "the target has no faster instructions for it";
  return arena_format(lowered->context->arena, "%s is at least as fast there", precision_names[taken]);
}

const char *precision_name(precision of) { return precision_names[of]; }
