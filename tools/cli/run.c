#include "runtime/introspect.h"
#include "support/path.h"
#include "tools/cli/model_flags.h"
#include "tools/cli/timeout.h"
#include "tools/cli/wording.h"
#include "tools/tensor_files/tensor_file.h"

#include <inttypes.h>
#include <math.h>

enum { SHOWN_ELEMENTS = 8 };

static void print_element(const tw_tensor *tensor, const void *data, size_t i) {
  if (tensor->dtype == TW_INT64)
    printf("%" PRId64, ((const int64_t *)data)[i]);
  else if (tensor->dtype == TW_UINT64)
    printf("%" PRIu64, ((const uint64_t *)data)[i]);
  else
    printf("%.*g", tensor->dtype == TW_INT32 || tensor->dtype == TW_UINT32 ? 10 : 6,
           tensor_element(tensor, i));
}

static void print_statistics(const tw_tensor *tensor, const void *data, size_t count) {
  size_t least = count, greatest = count, nans = 0;
  double sum = 0;
  for (size_t i = 0; i < count; i++) {
    double value = tensor_element(tensor, i);
    nans += isnan(value) != 0;
    if (isnan(value)) continue;
    sum += value;
    if (least == count || value < tensor_element(tensor, least)) least = i;
    if (greatest == count || value > tensor_element(tensor, greatest)) greatest = i;
  }
  if (nans) printf("  %zu of %zu are NaN\n", nans, count);
  if (nans == count) return;
  printf("  min ");
  print_element(tensor, data, least);
  printf(", mean %.6g, max ", sum / (double)(count - nans));
  print_element(tensor, data, greatest);
  printf(" at element %zu\n", greatest);
}

static void print_summary(arena *pool, const named_tensor *output) {
  const tw_tensor *tensor = &output->tensor;
  const void *data = tensor_bytes(tensor).data;
  size_t count = tensor_element_count(tensor);
  printf("%s: %s\n", printable_name(pool, output->name), tensor_describe(pool, tensor));
  for (size_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
    printf(i ? ", " : "  ");
    print_element(tensor, data, i);
  }
  if (count) printf(count > SHOWN_ELEMENTS ? ", ...\n" : "\n");
  if (count > SHOWN_ELEMENTS) print_statistics(tensor, data, count);
}

/* Which form a driver really takes shows only once it has built the kernels. */
static void report_kernel_form(const tw_session *session) {
  device_info device;
  if (find_device(tw_session_device(session), &device, NULL, NULL) == TW_OK && *device.kernel_form)
    fprintf(stderr, "kernels: %s\n", device.kernel_form);
}

static void run_model(arguments *given) {
  const char *path = argument_value(given, "--output");
  if (path && is_same_file(path, argument_file(given)))
    usage_fail(given, "--output %s would overwrite the model", path);
  if (path && has_extension(path, ".pb")) usage_fail(given, "--output writes .npz or .npy files, not .pb");
  model started = start_model(given, ALLOWS_NO_FLAGS);
  int output_count = (int)started.interface.output_count;
  if (path && has_extension(path, ".npy") && output_count != 1)
    usage_fail(given, "the model has %d outputs and a .npy file holds one; use a .npz file", output_count);
  tensor_list inputs = read_inputs(&started, argument_values(given, "--input"));
  leave_out_optionals(&started, &inputs);
  const char *missing = list_inputs(given->pool, &inputs, true);
  if (*missing)
    arena_fail(given->pool, TW_BAD_INPUT, "missing input %s; give each with --input NAME=FILE", missing);
  model_run(&started, &inputs);
  report_kernel_form(started.session);

  const tensor_list outputs = model_outputs(&started);
  if (!path) {
    VEC_FOR_EACH (each, &outputs) print_summary(given->pool, each);
  } else if (has_extension(path, ".npy")) {
    npy_write(given->pool, path, &started.results[0]);
  } else {
    npz_write(given->pool, path, outputs.items, outputs.count);
  }
}

static const flag flags[] = {
    {"--output", "OUT.npz", "Save the outputs, rather than print a summary of them", false}, {0}};

const command run_command = {.name = "run",
                             .file = "MODEL",
                             .summary = "Run a .twm module, or compile a model and run it",
                             .examples =
                                 "  tilewright run resnet50.twm --input x=image.npy --output out.npz\n"
                                 "  tilewright run bert.onnx --device opencl --input tokens.npz\n",
                             .flags = {flags, session_flags, timeout_flags, compile_flags},
                             .draws_afresh = true,
                             .run = run_model};
