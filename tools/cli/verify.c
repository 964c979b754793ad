#include "tools/verify/verify.h"
#include "runtime/introspect.h"
#include "tools/cli/model_flags.h"
#include "tools/cli/timeout.h"
#include "tools/cli/wording.h"
#include "tools/tensor_files/input_files.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static double read_tolerance(arguments *given) {
  const char *digits = argument_value(given, "--tolerance");
  char *end = NULL;
  const double tolerance = digits ? strtod(digits, &end) : -1;
  if (digits && (*end || !isfinite(tolerance) || tolerance < 0))
    usage_fail(given, "--tolerance needs a number such as 1e-3, not '%s'", digits);
  return tolerance;
}

static void print_outputs(arena *pool, const verify_request *asked, const verification *found) {
  const char *folder = argument_value(asked->listener, "--data");
  printf("Compared with %s%s, to a tolerance of %g:\n", folder ? "" : "the interpreter on ",
         folder ? folder : asked->source, found->tolerance);
  if (found->run_failure) printf("  The run fails: %s\n", printable_name(pool, found->run_failure));
  VEC_FOR_EACH (each, &found->outputs) {
    const difference *errors = &each->weighed.found;
    printf("  %s: %s, ", printable_name(pool, each->expected->name), tensor_describe(pool, &each->actual));
    if (each->weighed.is_wrong)
      printf("WRONG: %s\n", describe_difference(pool, errors, &each->expected->tensor));
    else if (each->weighed.is_sensitive)
      printf("within what rounding does to this output; %zu of %zu elements are over the tolerance\n",
             errors->wrong, errors->count);
    else
      printf(errors->most ? "right, with errors of up to %.1e\n" : "right, exactly\n", errors->most);
  }
  if (found->wrong_count && !found->is_miscompiled)
    printf(asked->source
               ? "\nThe interpreter agrees with the device, so no pass or kernel is at fault. Either the "
                 "data is not this model's, or an operator is imported wrongly.\n"
               : "\nTo find the kernel at fault, give --source MODEL.\n");
}

static void list_kernels(arena *pool, const verification *found) {
  printf("\n    #  %-16s %-9s %-7s  result of\n", "kernel", "error", "");
  VEC_FOR_EACH (each, &found->kernels) {
    const difference *errors = &each->weighed.found;
    printf("%5" PRId64 "  %-16s %-9s %-7s  %s\n", each->dispatch, each->kernel,
           !each->expected      ? "-"
           : errors->not_finite ? "inf"
                                : arena_format(pool, "%.1e", errors->most),
           !each->expected          ? "interim"
           : each->weighed.is_wrong ? "WRONG"
                                    : verdict_name(&each->weighed),
           printable_name(pool, each->node));
  }
}

static void print_departure(arena *pool, const verification *found) {
  const kernel_check *fault = found->departure;
  const node_result *expected = fault->expected;
  printf("\nThe first kernel that departs from the interpreter is %s, in dispatch %" PRId64 ".\n",
         fault->kernel, fault->dispatch);
  if (*fault->nodes) printf("  nodes: %s\n", printable_name(pool, fault->nodes));
  printf("  result: %s", tensor_describe(pool, &expected->tensor));
  if (*expected->node) printf(" of '%s'", printable_name(pool, expected->node));
  if (expected->turn) printf(", after %zu right iteration%s", expected->turn, expected->turn == 1 ? "" : "s");
  printf("\n  %s\n", describe_difference(pool, &fault->weighed.found, &expected->tensor));
  VEC_FOR_EACH (each, &found->suspects)
    printf("%s%s in dispatch %" PRId64,
           each > found->suspects.items
               ? ", "
               : "  It may be passing on a fault from a step whose result is interim or transposed: ",
           each->kernel, each->dispatch);
  if (found->suspects.count) printf(".\n");
}

static void print_kernels(arena *pool, const verify_request *asked, const verification *found) {
  if (found->lacks_notes) {
    printf("\nThe module has no notes on its kernels; compile it again to have them compared.\n");
    return;
  }
  if (asked->lists_kernels) list_kernels(pool, found);
  if (found->departure) print_departure(pool, found);
  if (found->departure || !found->is_miscompiled) return;
  printf("\nNo kernel that can be compared departs from the interpreter%s.\n",
         found->is_cut_short ? " before the run fails" : "");
  VEC_FOR_EACH (each, &found->suspects)
    printf("  %s in dispatch %" PRId64 ", of '%s', writes a buffer that is no tensor of the graph\n",
           each->kernel, each->dispatch, printable_name(pool, each->node));
}

static void print_for_shell(const char *word) {
  putchar('\'');
  for (; *word; word++) printf(*word == '\'' ? "'\\''" : "%c", *word);
  putchar('\'');
}

static void print_overflows(const model *built, const verification *found) {
  if (found->ignores_f16)
    printf("\n%s computes in f32, whatever --precision allows.\n", session_target(built->session));
  if (!found->overflows.count) return;
  printf("\nThese nodes overflow f16, whose largest value is 65504:\n");
  VEC_FOR_EACH (each, &found->overflows)
    printf("  '%s' takes values of up to %.3g from '%s'\n", printable_name(built->pool, each->product),
           each->greatest, printable_name(built->pool, each->operand));
  printf("%s", found->keeping == CURE_WORKS   ? "The outputs are right with"
               : found->keeping == CURE_FAILS ? "The outputs are still wrong with"
                                              : "To keep them in f32, compile with");
  VEC_FOR_EACH (pattern, &found->keep_f32) {
    printf(" --keep-f32 ");
    print_for_shell(printable_name(built->pool, *pattern));
  }
  printf("\n");
}

static void print_passes(const verify_request *asked, const verification *found) {
  if (found->fresh_build_is_right)
    printf("\nA fresh build of %s is right. To search the passes, give the flags that the module was "
           "compiled with.",
           asked->source);
  else
    printf(found->faulty_passes.count ? "\nThe outputs are right with"
                                      : "\nNo optional pass was found that the fault depends on.");
  VEC_FOR_EACH (name, &found->faulty_passes) printf(" --disable-pass %s", *name);
  printf("\n");
}

static void print_stage(const verify_request *asked, const model *built, const verification *found,
                        verify_stage stage) {
  switch (stage) {
  case FOUND_OUTPUTS: print_outputs(built->pool, asked, found); break;
  case FOUND_KERNELS: print_kernels(built->pool, asked, found); break;
  case FOUND_OVERFLOWS: print_overflows(built, found); break;
  case FOUND_PASSES: print_passes(asked, found); break;
  }
  fflush(stdout);
}

static void run_verify(arguments *given) {
  const char *folder = argument_value(given, "--data");
  verify_request asked = {
      .source = find_source(given->pool, argument_file(given), argument_value(given, "--source"), folder),
      .lists_kernels = argument_value(given, "--kernels"),
      .announce = print_stage,
      .listener = given};
  if (folder && argument_value(given, "--input"))
    usage_fail(given, "--data has its own inputs; leave out --input");
  asked.tolerance = read_tolerance(given);
  model built = start_model(given, asked.source ? ALLOWS_ALL_FLAGS : ALLOWS_NO_FLAGS);
  asked.inputs = read_inputs(&built, folder ? read_test_data(&built, folder, &asked.expected)
                                            : argument_values(given, "--input"));
  if (!folder) make_up_inputs(&built, &asked.inputs);
  const verification found = verify_model(&built, &asked);
  if (found.wrong_count)
    arena_fail(given->pool, TW_BAD_INPUT, "%zu of %zu outputs %s wrong", found.wrong_count,
               found.expected_count, found.wrong_count == 1 ? "is" : "are");
}

static const flag flags[] = {
    {"--data", "DIR", "Take inputs and expected outputs from an ONNX test_data_set folder", false},
    {"--source", "MODEL", "What a .twm was compiled from; by default the model of the same name beside it",
     false},
    {"--tolerance", "ERROR", "The largest error allowed, relative to an element plus its tensor's mean",
     false},
    {"--kernels", NULL, "List the error of every kernel", false},
    {0}};

const command verify_command = {
    .name = "verify",
    .file = "MODEL",
    .summary = "Check a model's outputs on a device, and find the kernel and the pass at fault",
    .examples = "  tilewright verify resnet50.onnx --device cuda --precision f16\n"
                "  tilewright verify bert.twm --source bert.onnx --data test_data_set_0\n",
    .flags = {flags, session_flags, timeout_flags, compile_flags},
    .run = run_verify};
