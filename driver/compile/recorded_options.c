#include "driver/compile/recorded_options.h"

#include "driver/compile/tuning_file.h"
#include "driver/plugin/plugin_loader.h"

#include <string.h>

static const char *const *with_recorded(const ir_op *module, ir_key key, const char *const *given,
                                        size_t *count) {
  const ir_attr *recorded = module ? ir_get_attr(module, key) : NULL;
  if (!recorded) return given;
  arena *pool = module->context->arena;
  VEC(const char *) all = {0};
  for (int i = 0; i < recorded->count; i++) VEC_PUSH(pool, &all, recorded->items[i]->string);
  for (size_t i = 0; i < *count; i++) VEC_PUSH(pool, &all, given[i]);
  *count = all.count;
  return all.items;
}

static precision_set precisions_for(arena *pool, const ir_op *module, const char *given) {
  const char *recorded = module ? ir_get_string(module, KEY_PERMITTED_PRECISION) : NULL;
  const precision_set permitted = parse_precisions(pool, given ? given : recorded);
  if (recorded && ir_get_attr(module, KEY_TARGET) && parse_precisions(pool, recorded) != permitted)
    arena_fail(pool, TW_BAD_INPUT, "the dump was lowered with precision %s, and cannot change to %s",
               recorded, given);
  return permitted;
}

void configure_passes(arena *pool, pass_manager *manager, const tw_compile_options *options,
                      const ir_op *module) {
  manager->options.permitted = precisions_for(pool, module, options->precision);
  manager->options.keep_f32_count = options->keep_f32_count;
  manager->options.keep_f32 =
      with_recorded(module, KEY_KEEP_F32, options->keep_f32, &manager->options.keep_f32_count);
  manager->disabled_count = options->disabled_pass_count;
  manager->disabled =
      with_recorded(module, KEY_DISABLED_PASSES, options->disabled_passes, &manager->disabled_count);
  if (options->tuning) {
    const tuning tuned = parse_tuning(pool, options->tuning, file_map(pool, options->tuning));
    manager->options.tuning = arena_copy(pool, &tuned, sizeof tuned);
  }
  manager->dump_folder = options->dump_folder;
  for (size_t i = 0; i < options->plugin_count; i++) load_plugin(pool, options->plugins[i], manager);
  prepare_passes(pool, manager);
}

/* Just the variants that were recorded, in their order, although a name such as "opencl" also stands for
 * others. */
static resolved_targets recorded_targets(arena *pool, const char *names) {
  const resolved_targets all = resolve_targets(pool, names);
  resolved_targets named = {0};
  for (const char *at = names; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
    const char *name = arena_string(pool, at, strcspn(at, ","));
    const size_t before = named.count;
    VEC_FOR_EACH (each, &all)
      if (strcmp(each->machine->name, name) == 0) VEC_PUSH(pool, &named, *each);
    if (named.count == before || named.count > all.count) return all; /* someone has edited the list */
  }
  return names ? named : all;
}

resolved_targets targets_for(const ir_op *module, const char *names, const char *path) {
  arena *pool = module->context->arena;
  const char *own = ir_get_attr(module, KEY_NEXT_PASS) ? ir_get_string(module, KEY_TARGET) : NULL;
  if (!names && !own) return recorded_targets(pool, ir_get_string(module, KEY_TARGETS));
  resolved_targets targets = resolve_targets(pool, names ? names : own);
  if (!own) return targets;
  VEC_FOR_EACH (each, &targets)
    for (; each->machine; each->machine = each->machine->extends)
      if (strcmp(each->machine->name, own) == 0) return (resolved_targets){each, 1, 1};
  arena_fail(pool, TW_BAD_INPUT, "%s: the dump was lowered for %s, which is not a variant of '%s'", path, own,
             names ? names : own);
}

static void set_strings(ir_op *module, ir_key key, const char *const *strings, size_t count) {
  ir_context *context = module->context;
  const ir_attr **items = ARENA_NEW(context->arena, const ir_attr *, count);
  for (size_t i = 0; i < count; i++) items[i] = attr_string(context, strings[i]);
  ir_set_attr(module, key, count ? attr_array(context, items, (int)count) : NULL);
}

void record_options(ir_op *module, const pass_manager *manager, const resolved_targets *targets) {
  text names = {.pool = module->context->arena};
  VEC_FOR_EACH (each, targets) text_format(&names, "%s%s", names.length ? "," : "", each->machine->name);
  if (!ir_get_attr(module, KEY_NEXT_PASS)) ir_set_attr(module, KEY_TARGET, NULL);
  if (!ir_get_attr(module, KEY_TARGET)) ir_set_string(module, KEY_TARGETS, text_string(&names));
  ir_set_string(module, KEY_PERMITTED_PRECISION, describe_precisions(names.pool, manager->options.permitted));
  set_strings(module, KEY_KEEP_F32, manager->options.keep_f32, manager->options.keep_f32_count);
  set_strings(module, KEY_DISABLED_PASSES, manager->disabled, manager->disabled_count);
}
