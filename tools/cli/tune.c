#include "tools/tune/tune.h"

#include "runtime/clock.h"
#include "tools/cli/model_flags.h"
#include "tools/cli/wording.h"

#include <signal.h>

static atomic_uchar is_interrupted;

static void interrupt(int number) {
  (void)number;
  is_interrupted = true;
}

static bool has_candidates(const tuner *t) {
  VEC_FOR_EACH (search, &t->searches)
    if (search->candidates.count || search->given) return true;
  return false;
}

static void print_results(const tuner *t) {
  size_t improved = 0;
  VEC_FOR_EACH (search, &t->searches) {
    if (is_default(&search->best)) continue;
    if (!improved++) printf("  default ms   tuned ms  shape\n");
    printf("%12.3f %10.3f  %s:", search->milliseconds, search->milliseconds * search->best_ratio,
           search->shape);
    for (int i = 0; i < CHOICE_COUNT; i++)
      if (search->best.choices[i])
        printf(" %s=%d", ir_key_names[choice_table[i].key], search->best.choices[i]);
    printf("\n");
  }
  if (!t->searches.count)
    printf("nothing to tune: the run has no matrix product, convolution or attention with a schedule\n");
  else if (!has_candidates(t))
    printf("nothing to tune: no candidate applies to this model's kernels on %s\n", t->target);
  else
    printf(
        "%s%zu of %zu shapes improved; %zu schedules tried in %.0f s, %zu rejected as wrong or unbuildable\n",
        is_interrupted ? "interrupted: " : "", improved, t->searches.count, t->tried,
        (clock_milliseconds() - t->start) / 1000, t->rejected);
  if (t->whole_ratio > 0) printf("the model takes %.1f%% of its default time\n", 100 * t->whole_ratio);
  printf("wrote %s, for compile --tuning\n", t->asked.output);
}

static void run_tune(arguments *given) {
  const tune_request asked = {argument_value(given, "-o"), argument_value(given, "--candidates"),
                              (double)argument_count(given, "--budget"), &is_interrupted};
  const model_request request = request_from(given, ALLOWS_ALL_FLAGS);
  tuner *t = begin_tuning(given->pool, &request, &asked);
  model *usual = &t->bench.usual.built;
  print_device(usual);
  tensor_list inputs = read_inputs(usual, argument_values(given, "--input"));
  make_up_inputs(usual, &inputs);
  VEC_FOR_EACH (input, &inputs)
    fprintf(stderr, "input %s: %s\n", printable_name(given->pool, input->name),
            tensor_describe(given->pool, &input->tensor));
  /* A second Ctrl-C ends the process, and the file holds what had been found by the last round. */
  const struct sigaction action = {.sa_handler = interrupt, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
  sigaction(SIGINT, &action, NULL);
  run_tuning(t, &inputs);
  print_results(t);
}

static const flag flags[] = {
    {"-o", "TUNING.json", "The file to write, for compile --tuning", false},
    {"--budget", "SECONDS", "How long to search; 60 by default", false},
    {"--candidates", "FILE.json", "Lists of values to try, in place of the built-in ones", false},
    {0}};

const command tune_command = {.name = "tune",
                              .file = "MODEL",
                              .summary = "Search for faster schedules of a model's slowest kernels",
                              .examples = "  tilewright tune resnet50.onnx --budget 120 -o tuning.json\n"
                                          "  tilewright tune bert.onnx --tuning tuning.json -o tuning.json\n"
                                          "  tilewright compile bert.onnx --tuning tuning.json -o bert.twm\n",
                              .flags = {flags, session_flags, compile_flags},
                              .run = run_tune};
