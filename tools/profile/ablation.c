#include "tools/profile/ablation.h"

#include "runtime/clock.h"
#include "runtime/introspect.h"
#include "runtime/module/module.h"
#include "tools/profile/statistics.h"

#include <string.h>

enum { MIN_PAIRS = 3, MAX_PAIRS = 1000, MEASURE_MS = 1500 };

typedef struct experiment {
  model *usual;
  const tensor_list *inputs;
  size_t wanted_runs;
  ablation row;
} experiment;

static double timed_run(model *started, const tensor_list *inputs) {
  const double start = clock_milliseconds();
  model_run(started, inputs);
  return clock_milliseconds() - start;
}

/* The two take turns, so that a drift in the machine's speed touches both. */
static void time_beside_default(experiment *e, model *built) {
  const size_t wanted = e->wanted_runs, limit = wanted ? wanted : MAX_PAIRS;
  double *times = ARENA_NEW(built->pool, double, limit), *ratios = ARENA_NEW(built->pool, double, limit);
  model_run(built, e->inputs);
  const double start = clock_milliseconds();
  size_t pairs = 0;
  for (; pairs < limit && (wanted || pairs < MIN_PAIRS || clock_milliseconds() - start < MEASURE_MS);
       pairs++) {
    times[pairs] = timed_run(built, e->inputs);
    ratios[pairs] = built == e->usual ? 1 : times[pairs] / timed_run(e->usual, e->inputs);
  }
  e->row.milliseconds = median_of(times, pairs);
  e->row.ratio = median_of(ratios, pairs);
}

static void measure(experiment *e, model *built) {
  time_beside_default(e, built);
  const cJSON *described = cJSON_GetArrayItem(built->targets, 0);
  e->row.arena_bytes = (double)session_arena_bytes(built->session);
  e->row.weight_bytes = descriptor_number(described, "weight_bytes");
  e->row.dispatches = descriptor_number(described, "dispatches");
}

static bool has_same_sections(const tw_module *module, const tw_module *other) {
  for (uint32_t i = 0; i < module->section_count && i < other->section_count; i++)
    if (module->sections[i].entry.checksum != other->sections[i].entry.checksum) return false;
  return module->section_count == other->section_count;
}

ablation measure_default(model *usual, const tensor_list *inputs, size_t wanted_runs) {
  if (usual->is_precompiled)
    fail_usage(usual->pool, "%s is compiled already; ablation needs its source", usual->request.path);
  if (cJSON_GetArraySize(usual->targets) != 1)
    fail_usage(usual->pool, "ablation takes one variant, such as --target %s",
               session_target(usual->session));
  experiment e = {usual, inputs, wanted_runs, {.passes = ""}};
  measure(&e, usual);
  return e.row;
}

static void build_and_measure(arena *scratch, void *state) {
  experiment *e = state;
  model_request request = request_like(e->usual);
  string_list disabled = {0};
  for (size_t i = 0; i < request.options.disabled_pass_count; i++)
    VEC_PUSH(scratch, &disabled, request.options.disabled_passes[i]);
  for (char *rest = arena_format(scratch, "%s", e->row.passes); rest && *rest;)
    VEC_PUSH(scratch, &disabled, strsep(&rest, ","));
  request.options.disabled_passes = disabled.items;
  request.options.disabled_pass_count = disabled.count;
  model built = model_compile(scratch, &request, NULL);
  e->row.changes_nothing = has_same_sections(built.module, e->usual->module);
  if (e->row.changes_nothing) return;
  model_begin_session(&built);
  measure(e, &built);
}

ablation measure_without(model *usual, const tensor_list *inputs, size_t wanted_runs, const ablation *first,
                         const char *passes) {
  experiment e = {usual, inputs, wanted_runs, *first};
  e.row.passes = passes;
  tw_error error;
  if (try_in_scratch(usual, build_and_measure, &e, &error) != TW_OK)
    arena_fail(usual->pool, error.status, "without %s: %s", passes, error.message);
  return e.row;
}
