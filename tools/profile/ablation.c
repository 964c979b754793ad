#include "tools/profile/ablation.h"

#include "driver/module/json_writer.h"
#include "midend/pipeline.h"
#include "runtime/introspect.h"
#include "runtime/module/module.h"
#include "tools/cli/clock.h"
#include "tools/cli/progress.h"
#include "tools/cli/wording.h"
#include "tools/profile/statistics.h"

#include <string.h>

enum { MIN_PAIRS = 3, MAX_PAIRS = 1000, MEASURE_MS = 1500 };

typedef struct ablation {
  const char *passes; /* between commas; empty for the default */
  bool changes_nothing;
  double milliseconds, ratio, arena_bytes, weight_bytes, dispatches;
} ablation;

typedef struct experiment {
  arguments *given;
  model *usual;
  const tensor_list *inputs;
  arena *pool; /* of the current build */
  ablation *row;
} experiment;

static double timed_run(model *started, const tensor_list *inputs) {
  const double start = clock_milliseconds();
  model_run(started, inputs);
  return clock_milliseconds() - start;
}

/* The two take turns, so that a drift in the machine's speed touches both. */
static void time_beside_default(const experiment *e, model *built) {
  const size_t wanted = (size_t)argument_count(e->given, "--runs"), limit = wanted ? wanted : MAX_PAIRS;
  double *times = ARENA_NEW(e->pool, double, limit), *ratios = ARENA_NEW(e->pool, double, limit);
  model_run(built, e->inputs);
  const double start = clock_milliseconds();
  size_t pairs = 0;
  for (; pairs < limit && (wanted || pairs < MIN_PAIRS || clock_milliseconds() - start < MEASURE_MS);
       pairs++) {
    times[pairs] = timed_run(built, e->inputs);
    ratios[pairs] = built == e->usual ? 1 : times[pairs] / timed_run(e->usual, e->inputs);
  }
  e->row->milliseconds = median_of(times, pairs);
  e->row->ratio = median_of(ratios, pairs);
}

static void measure(const experiment *e, model *built) {
  time_beside_default(e, built);
  const cJSON *described = cJSON_GetArrayItem(built->targets, 0);
  e->row->arena_bytes = (double)session_arena_bytes(built->session);
  e->row->weight_bytes = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(described, "weight_bytes"));
  e->row->dispatches = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(described, "dispatches"));
}

static bool has_same_sections(const tw_module *module, const tw_module *other) {
  for (uint32_t i = 0; i < module->section_count && i < other->section_count; i++)
    if (module->sections[i].entry.checksum != other->sections[i].entry.checksum) return false;
  return module->section_count == other->section_count;
}

static void build_and_measure(void *state) {
  const experiment *e = state;
  string_list disabled = argument_values(e->given, "--disable-pass");
  for (const char *name = e->row->passes; *name;) {
    const size_t length = strcspn(name, ",");
    VEC_PUSH(e->pool, &disabled, arena_string(e->pool, name, length));
    name += length + (name[length] != '\0');
  }
  tw_compile_options options = compile_options_from(e->given);
  options.targets = session_target(e->usual->session);
  options.disabled_passes = disabled.items;
  options.disabled_pass_count = disabled.count;
  options.no_cache = true; /* which a stream of modules that are run once would only empty */
  options.dump_folder = NULL;
  model built = model_compile(e->pool, e->given->file, &options);
  e->row->changes_nothing = has_same_sections(built.module, e->usual->module);
  if (e->row->changes_nothing) return;
  tw_session_options session = session_options_from(e->given);
  session.device = tw_session_device(e->usual->session);
  model_begin_session(&built, &session);
  measure(e, &built);
}

static void destroy_pool(void *state) {
  experiment *e = state;
  if (e->pool) arena_destroy(e->pool);
  e->pool = NULL;
}

static void run_experiment(experiment *e, const ablation *usual) {
  arena *pool = e->given->pool;
  const char *passes = e->row->passes;
  *e->row = *usual;
  e->row->passes = passes;
  e->pool = arena_create();
  if (!e->pool) arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory");
  tw_error error;
  const tw_status status = arena_try(e->pool, build_and_measure, e, &error);
  destroy_pool(e);
  progress_clear();
  if (status != TW_OK) arena_fail(pool, status, "without %s: %s", passes, error.message);
}

static void print_row(arena *pool, const ablation *row) {
  if (!*row->passes) printf("        ms    time        arena      weights  dispatches  without\n");
  if (row->changes_nothing)
    printf("%56s  %s\n", "the same module", row->passes);
  else
    printf("%10.3f %6.2fx %12s %12s %11.0f  %s\n", row->milliseconds, row->ratio,
           describe_bytes(pool, row->arena_bytes), describe_bytes(pool, row->weight_bytes), row->dispatches,
           *row->passes ? row->passes : "(the default)");
  fflush(stdout);
}

static void print_json(arena *pool, const ablation *rows, size_t count) {
  cJSON *root = json_create(pool);
  json_add(pool, root, "median_ms", cJSON_CreateNumber(rows->milliseconds));
  cJSON *list = json_add(pool, root, "ablations", cJSON_CreateArray());
  for (const ablation *row = rows; row < rows + count; row++) {
    cJSON *item = json_add(pool, list, NULL, cJSON_CreateObject());
    json_add_string(pool, item, "without", row->passes);
    json_add(pool, item, "same_module", cJSON_CreateBool(row->changes_nothing));
    json_add(pool, item, "median_ms", cJSON_CreateNumber(row->milliseconds));
    json_add(pool, item, "ratio", cJSON_CreateNumber(row->ratio));
    json_add_integer(pool, item, "arena_bytes", (int64_t)row->arena_bytes);
    json_add_integer(pool, item, "weight_bytes", (int64_t)row->weight_bytes);
    json_add_integer(pool, item, "dispatches", (int64_t)row->dispatches);
  }
  puts((const char *)json_print(pool, root).data);
}

void run_ablation(arguments *given, model *usual, const tensor_list *inputs) {
  arena *pool = given->pool;
  if (usual->is_precompiled)
    usage_fail(given, "%s is compiled already; ablation needs its source", given->file);
  if (cJSON_GetArraySize(usual->targets) != 1)
    usage_fail(given, "ablation takes one variant, such as --target %s", session_target(usual->session));
  VEC(ablation) rows = {0};
  VEC_PUSH(pool, &rows, (ablation){.passes = ""});
  string_list together = argument_values(given, "--ablate-together");
  VEC_FOR_EACH (passes, &together) VEC_PUSH(pool, &rows, (ablation){.passes = *passes});
  for (size_t i = 0; i < pass_count && argument_value(given, "--ablate"); i++)
    if (pass_table[i].is_optional) VEC_PUSH(pool, &rows, (ablation){.passes = pass_table[i].name});
  experiment *e = ARENA_NEW(pool, experiment, 1);
  measure(&(experiment){given, usual, inputs, pool, rows.items}, usual);
  arena_defer(pool, destroy_pool, e);
  const bool is_json = argument_value(given, "--json");
  for (size_t i = 0; i < rows.count; i++) {
    *e = (experiment){given, usual, inputs, NULL, &rows.items[i]};
    if (i) progress_show("ablating", (double)i / (double)rows.count, e->row->passes);
    if (i) run_experiment(e, rows.items);
    if (!is_json) print_row(pool, e->row);
  }
  if (is_json) print_json(pool, rows.items, rows.count);
}
