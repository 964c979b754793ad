/* Each trial is a compilation, so the optional passes are halved rather than tried one by one. The later half
 * goes first: switching off an early pass often only hides the pattern that a later one gets wrong. */
#include "driver/compile/recorded_options.h"
#include "tools/verify/searches.h"

typedef struct pass_range {
  const char *const *names;
  size_t count;
} pass_range;

static bool is_right_without(judge *j, pass_range passes) {
  string_list disabled = {0};
  for (size_t i = 0; i < j->source.options.disabled_pass_count; i++)
    VEC_PUSH(j->pool, &disabled, j->source.options.disabled_passes[i]);
  for (size_t i = 0; i < passes.count; i++) VEC_PUSH(j->pool, &disabled, passes.names[i]);
  tw_compile_options options = j->source.options;
  options.disabled_passes = disabled.items;
  options.disabled_pass_count = disabled.count;
  return is_right_with(j, options,
                       passes.count == 1 ? arena_format(j->pool, "without %s", passes.names[0])
                                         : arena_format(j->pool, "without %zu passes", passes.count));
}

/* The fewest passes that it found to be enough, or none. */
static pass_range bisect(judge *j, pass_range suspects) {
  pass_range enough = {0};
  while (suspects.count > 1) {
    const pass_range later = {suspects.names + suspects.count / 2, suspects.count - suspects.count / 2};
    if (is_right_without(j, later))
      suspects = enough = later;
    else
      suspects.count /= 2;
  }
  return suspects.count && enough.count != 1 && is_right_without(j, suspects) ? suspects : enough;
}

void find_faulty_passes(judge *j, verification *found) {
  pass_manager manager = {0};
  configure_passes(j->pool, &manager, &j->source.options, NULL);
  hash_map seen = {.pool = j->pool};
  for (size_t i = 0; i < manager.disabled_count; i++) map_put_string(&seen, manager.disabled[i], j);
  string_list added = {0}, built_in = {0};
  VEC_FOR_EACH (step, &manager.steps) {
    if (!step->pass->is_optional || map_get_string(&seen, step->pass->name)) continue;
    map_put_string(&seen, step->pass->name, j);
    VEC_PUSH(j->pool, step->pass->run ? &built_in : &added, step->pass->name);
  }
  const pass_range plugins = {added.items, added.count};
  const bool blames_plugins = plugins.count && is_right_without(j, plugins);
  pass_range enough = {0};
  if (!blames_plugins) enough = bisect(j, (pass_range){built_in.items, built_in.count});
  if (blames_plugins && plugins.count > 1) enough = bisect(j, plugins);
  if (blames_plugins && !enough.count) enough = plugins;
  for (size_t i = 0; i < enough.count; i++) VEC_PUSH(j->pool, &found->faulty_passes, enough.names[i]);
}
