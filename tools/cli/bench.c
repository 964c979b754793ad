#include "driver/module/json_writer.h"
#include "midend/pipeline.h"
#include "support/path.h"
#include "tools/cli/model_flags.h"
#include "tools/cli/profile_table.h"
#include "tools/cli/timeout.h"
#include "tools/cli/wording.h"
#include "tools/model/progress.h"
#include "tools/profile/ablation.h"
#include "tools/profile/generation.h"
#include "tools/profile/measure.h"

#include <inttypes.h>
#include <string.h>

enum { USUAL_PROMPT = 512, USUAL_GENERATED = 64, MAX_TOKENS = 1 << 24, USUAL_ROWS = 20 };

static void print_table(arena *pool, const tensor_list *inputs, const measurement *result, size_t top) {
  for (size_t i = 0; i < inputs->count; i++)
    printf("input %s: %s\n", printable_name(pool, inputs->items[i].name),
           tensor_describe(pool, &inputs->items[i].tensor));
  if (result->dispatch_count) print_profile(pool, result, top ? top : USUAL_ROWS);
  printf("median %.3f ms (min %.3f, 90th percentile %.3f) over %zu run%s\n", result->median, result->min,
         result->p90, result->runs, result->runs == 1 ? "" : "s");
}

static void print_json(arena *pool, const cJSON *root) {
  char *printed = cJSON_Print(root);
  if (!printed) arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory");
  arena_defer(pool, cJSON_free, printed);
  puts(json_as_utf8(pool, printed));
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

static void print_rows_as_json(arena *pool, const ablation *rows, size_t count) {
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

static void run_ablation(arguments *given, model *usual, const tensor_list *inputs, size_t wanted_runs) {
  string_list sets = argument_values(given, "--ablate-together");
  for (size_t i = 0; i < pass_count && argument_value(given, "--ablate"); i++)
    if (pass_table[i].is_optional) VEC_PUSH(given->pool, &sets, pass_table[i].name);
  const size_t count = sets.count + 1;
  ablation *rows = ARENA_NEW(given->pool, ablation, count);
  for (size_t i = 0; i < count; i++) {
    if (i) progress_show("ablating", (double)i / (double)count, sets.items[i - 1]);
    rows[i] = i ? measure_without(usual, inputs, wanted_runs, rows, sets.items[i - 1])
                : measure_default(usual, inputs, wanted_runs);
    if (!argument_value(given, "--json")) print_row(given->pool, &rows[i]);
  }
  if (argument_value(given, "--json")) print_rows_as_json(given->pool, rows, count);
}

static generation_rates read_token_counts(arguments *given) {
  generation_rates rates = {{.tokens = USUAL_PROMPT}, {.tokens = USUAL_GENERATED}};
  const char *counts = argument_value(given, "--tokens");
  if (!counts) return rates;
  char *more = arena_format(given->pool, "%s", counts), *prompt = strsep(&more, ",");
  int64_t *first = &rates.prompt.tokens, *second = &rates.generation.tokens;
  if (!more || !read_size(prompt, first) || !read_size(more, second) || !*first || !*second ||
      *first > MAX_TOKENS || *second > MAX_TOKENS)
    usage_fail(given, "--tokens needs two counts from 1 to %d, such as 512,64, not '%s'", MAX_TOKENS, counts);
  return rates;
}

static const char *first_given(const arguments *given, const char *const *names) {
  while (*names && !argument_value(given, *names)) names++;
  return *names;
}

static const char *why_untimed(const model *started, const generation_rates *rates) {
  return arena_format(started->pool, "cannot time a prompt of %" PRId64 " tokens and %" PRId64 " more: %s",
                      rates->prompt.tokens, rates->generation.tokens, tw_session_error(started->session));
}

/* A decoder is also timed in a loop, unless the flags ask about one particular run. */
static bool try_token_rates(arguments *given, model *started, size_t wanted_runs, generation_rates *rates) {
  if (first_given(given, (const char *[]){"--input", "--dim", "--shape", "--profile", "--trace", NULL}))
    return false;
  const decoder_input *inputs = find_decoder_inputs(started);
  if (!inputs) return false;
  if (measure_generation(started, inputs, wanted_runs, rates) == TW_OK) return true;
  fprintf(stderr, "note: %s; --tokens sets other counts\n", why_untimed(started, rates));
  return false;
}

static void report_rate(arena *pool, cJSON *root, const char *name, token_rate rate) {
  if (!root) {
    printf("%s: %.1f tokens/s, over %" PRId64 " token%s\n", name, rate.per_second, rate.tokens,
           rate.tokens == 1 ? "" : "s");
    return;
  }
  cJSON *item = json_add(pool, root, name, cJSON_CreateObject());
  json_add_integer(pool, item, "tokens", rate.tokens);
  json_add(pool, item, "tokens_per_second", cJSON_CreateNumber(rate.per_second));
}

/* Adds them to `root`, or without one prints them. */
static void report_rates(arena *pool, cJSON *root, const generation_rates *rates) {
  report_rate(pool, root, "prompt", rates->prompt);
  report_rate(pool, root, "generation", rates->generation);
}

static void run_tokens_alone(arguments *given, size_t wanted_runs, generation_rates *rates) {
  const char *other = first_given(
      given, (const char *[]){"--input", "--profile", "--trace", "--ablate", "--ablate-together", NULL});
  if (other) usage_fail(given, "--tokens times a loop, so it takes no %s", other);
  model started = start_model(given, ALLOWS_NO_FLAGS);
  const decoder_input *inputs = find_decoder_inputs(&started);
  if (!inputs)
    arena_fail(given->pool, TW_BAD_INPUT,
               "--tokens needs a decoder, which takes only tokens, their mask and positions, and a past that "
               "it gives back as a present");
  const tw_status status = measure_generation(&started, inputs, wanted_runs, rates);
  if (status != TW_OK) arena_fail(given->pool, status, "%s", why_untimed(&started, rates));
  cJSON *root = argument_value(given, "--json") ? json_create(given->pool) : NULL;
  report_rates(given->pool, root, rates);
  if (root) print_json(given->pool, root);
}

static void run_bench(arguments *given) {
  size_t wanted_runs = (size_t)argument_count(given, "--runs");
  const char *trace = argument_value(given, "--trace");
  if (trace && is_same_file(trace, argument_file(given)))
    usage_fail(given, "--trace %s would overwrite the model", trace);
  const bool ablates = argument_value(given, "--ablate") || argument_value(given, "--ablate-together");
  if (ablates && (trace || argument_value(given, "--profile")))
    usage_fail(given, "an ablation has no profile and no trace");
  const size_t top = (size_t)argument_count(given, "--top");
  if (top && (!argument_value(given, "--profile") || argument_value(given, "--json")))
    usage_fail(given, "--top shortens the tables of --profile, and the JSON is always whole");
  generation_rates rates = read_token_counts(given);
  if (argument_value(given, "--tokens")) {
    run_tokens_alone(given, wanted_runs, &rates);
    return;
  }
  model started = start_model(given, ALLOWS_SIZES);
  tensor_list inputs = read_inputs(&started, argument_values(given, "--input"));
  make_up_inputs(&started, &inputs);
  if (ablates) {
    run_ablation(given, &started, &inputs, wanted_runs);
    return;
  }
  measurement result = measure_runs(&started, &inputs, wanted_runs);
  const bool shows_profile = argument_value(given, "--profile");
  if (trace || shows_profile) profile_runs(&started, &inputs, &result);
  if (trace) write_trace(&started, &result, trace);
  if (!shows_profile) result.dispatches = NULL, result.dispatch_count = 0;
  const bool has_rates = try_token_rates(given, &started, wanted_runs, &rates);
  cJSON *root = argument_value(given, "--json") ? measurement_as_json(&started, &inputs, &result) : NULL;
  if (!root) print_table(given->pool, &inputs, &result, top);
  if (has_rates) report_rates(given->pool, root, &rates);
  if (root) print_json(given->pool, root);
}

static const flag flags[] = {
    {"--profile", NULL, "Also give the time by op, and the slowest dispatches", false},
    {"--top", "N", "Show this many rows of each; 20 by default", false},
    {"--json", NULL, "Print the results as JSON", false},
    {"--trace", "FILE", "Write the profiled runs as a trace that Perfetto opens", false},
    {"--ablate", NULL, "Time the model without each optional pass in turn", false},
    {"--ablate-together", "PASSES", "Time it without all of these passes, between commas", true},
    {"--runs", "N", "Time this many runs; by default a second's worth, and at least 10", false},
    {"--tokens", "PROMPT,MORE", "Only time a decoder on a prompt, and then token by token", false},
    {0}};

const command bench_command = {.name = "bench",
                               .file = "MODEL",
                               .summary = "Time a module or a model, on given or seeded inputs",
                               .examples = "  tilewright bench resnet50.twm --threads 1 --profile\n"
                                           "  tilewright bench bert.twm --dim seq=256 --json\n"
                                           "  tilewright bench chat.onnx --keep-last logits --tokens 512,64\n"
                                           "  tilewright bench resnet50.onnx --ablate\n",
                               .flags = {flags, session_flags, timeout_flags, compile_flags},
                               .run = run_bench};
