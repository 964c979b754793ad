#include "tools/cli/model_flags.h"

#include "runtime/dtype.h"
#include "runtime/introspect.h"
#include "support/spelling.h"
#include "tools/cli/wording.h"
#include "tools/model/progress.h"
#include "tools/tensor_files/input_files.h"
#include "tools/tensor_files/tensor_file.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const flag compile_flags[] = {
    {"--target", "LIST", "cpu, cpu:native, cuda, opencl, vulkan or variants like cpu:avx2, with commas",
     false},
    {"--precision", "LIST", "f32 (the default), or allow tf32, f16, bf16 or int16 where that is faster",
     false},
    {"--keep-f32", "PATTERN", "Keep the nodes that match this glob in f32", true},
    {"--dim", "NAME=N|NAME=LO..HI", "Fix or bound a dynamic dimension", true},
    {"--shape", "INPUT=ITEMS", "Give an input's shape as sizes, names or ?, between commas", true},
    {"--const", "INPUT=FILE", "Replace an input by a constant tensor", true},
    {"--keep-last", "OUTPUT[=AXIS]", "Compute only an output's last position, as of a decoder's logits",
     true},
    {"--keep-output", "OUTPUT", "Give only the named outputs, and compute only what they need", true},
    {"--entry", "NAME", "The function to compile, in a .mlir model", false},
    {"--tuning", "FILE", "Take schedules from a file that tune wrote", false},
    {"--no-cache", NULL, "Neither read nor write the compile cache", false},
    {"--disable-pass", "NAME", "Skip an optional pass", true},
    {"--load-pass-plugin", "FILE.so", "Add the passes of a plugin to the pipeline", true},
    {"--dump-ir", "DIR", "Write the IR after each pass", false},
    {0}};

const flag session_flags[] = {
    {"--input", "NAME=FILE|ALL.npz", "An input from a .npy or .pb file, or several from a .npz file", true},
    {"--device", "LIST", "auto (the default), or cpu, cuda[:N], opencl[:gpu][:N], vulkan[:gpu][:N]", false},
    {"--threads", "N", "CPU threads; by default one per available physical core", false},
    {"--seed", "N", "Make the random ops that have no seed of their own repeatable", false},
    {0}};

/* Returns what stands left of `sign`, which must be an equals sign with something on each side. */
static const char *name_before(arguments *given, const char *name, const char *argument, const char *sign) {
  const flag *described = compile_flags;
  while (strcmp(described->name, name) != 0) described++;
  if (!sign || sign == argument) usage_fail(given, "%s needs %s, not '%s'", name, described->value, argument);
  return arena_string(given->pool, argument, (size_t)(sign - argument));
}

static tw_dim_option parse_dim(arguments *given, const char *argument) {
  const char *sign = strrchr(argument, '=');
  tw_dim_option dim = {.name = name_before(given, "--dim", argument, sign)};
  char *low = arena_format(given->pool, "%s", sign + 1), *dots = strstr(low, "..");
  if (dots) *dots = '\0';
  if (!read_size(low, &dim.min) || !read_size(dots ? dots + 2 : low, &dim.max) || dim.min > dim.max)
    usage_fail(given, "--dim needs a size such as 8 or a range such as 1..512, not '%s'", sign + 1);
  return dim;
}

static tw_shape_option parse_shape(arguments *given, const char *argument) {
  const char *sign = strrchr(argument, '=');
  const char *input = name_before(given, "--shape", argument, sign);
  return (tw_shape_option){input, sign + 1};
}

/* Both the name and the path may hold equals signs, so the split is the first that names a file. */
static tw_const_option parse_const(arguments *given, const char *argument) {
  const char *sign = strchr(argument, '=');
  while (sign && access(sign + 1, F_OK) != 0 && strchr(sign + 1, '=')) sign = strchr(sign + 1, '=');
  const char *input = name_before(given, "--const", argument, sign);
  return (tw_const_option){input, read_constant(given->pool, sign + 1, input, argument_file(given))};
}

static tw_compile_options compile_options_from(arguments *given) {
  VEC(tw_dim_option) dims = {0};
  VEC(tw_shape_option) shapes = {0};
  VEC(tw_const_option) consts = {0};
  VEC_FOR_EACH (each, &given->flags) {
    if (strcmp(each->name, "--dim") == 0) VEC_PUSH(given->pool, &dims, parse_dim(given, each->value));
    if (strcmp(each->name, "--shape") == 0) VEC_PUSH(given->pool, &shapes, parse_shape(given, each->value));
    if (strcmp(each->name, "--const") == 0) VEC_PUSH(given->pool, &consts, parse_const(given, each->value));
  }
  string_list kept = argument_values(given, "--keep-f32"), last = argument_values(given, "--keep-last"),
              outputs = argument_values(given, "--keep-output"),
              disabled = argument_values(given, "--disable-pass"),
              plugins = argument_values(given, "--load-pass-plugin");
  return (tw_compile_options){.size = sizeof(tw_compile_options),
                              .targets = argument_value(given, "--target"),
                              .precision = argument_value(given, "--precision"),
                              .keep_f32 = kept.items,
                              .keep_f32_count = kept.count,
                              .keep_last = last.items,
                              .keep_last_count = last.count,
                              .keep_outputs = outputs.items,
                              .keep_output_count = outputs.count,
                              .dims = dims.items,
                              .dim_count = dims.count,
                              .shapes = shapes.items,
                              .shape_count = shapes.count,
                              .consts = consts.items,
                              .const_count = consts.count,
                              .disabled_passes = disabled.items,
                              .disabled_pass_count = disabled.count,
                              .dump_folder = argument_value(given, "--dump-ir"),
                              .entry = argument_value(given, "--entry"),
                              .tuning = argument_value(given, "--tuning"),
                              .no_cache = argument_value(given, "--no-cache") != NULL,
                              .plugins = plugins.items,
                              .plugin_count = plugins.count};
}

static void refuse_compile_flags(arguments *given, bool allows_sizes) {
  for (const flag *each = compile_flags; each->name; each++) {
    bool is_size = strcmp(each->name, "--dim") == 0 || strcmp(each->name, "--shape") == 0;
    if (argument_value(given, each->name) && !(is_size && allows_sizes))
      usage_fail(given, "%s applies when compiling, and %s is already compiled", each->name, given->file);
  }
}

/* The runtime refuses any other unknown device, and lists those that it knows. */
static void refuse_mistyped_device(arena *pool, const char *list) {
  static const char *const kinds[] = {"cpu", "cuda", "opencl", "opencl:gpu", "vulkan", "vulkan:gpu", "auto"};
  for (char *rest = arena_format(pool, "%s", list), *item; (item = strsep(&rest, ","));) {
    item += strspn(item, " ");
    const char *colon = strrchr(item, ':');
    const bool has_number = colon && !colon[1 + strspn(colon + 1, "0123456789")];
    const char *kind = has_number ? arena_string(pool, item, (size_t)(colon - item)) : item;
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) is_known |= strcmp(kind, kinds[i]) == 0;
    if (is_known) continue;
    /* "gpu" is a letter away from "cpu", and means anything but that. */
    const char *suggestion =
        suggest_name(pool, strcasecmp(kind, "gpu") ? kind : "cuda", kinds, COUNT_OF(kinds));
    if (*suggestion) arena_fail(pool, TW_BAD_INPUT, "unknown device '%s'%s", item, suggestion);
  }
}

static uint64_t read_seed(arguments *given) {
  const char *digits = argument_value(given, "--seed");
  int64_t seed = 0;
  if (digits && !read_size(digits, &seed))
    usage_fail(given, "--seed needs a number from 0 to %" PRId64 ", not '%s'", INT64_MAX, digits);
  return digits || !given->command->draws_afresh ? seed_option(seed) : 0;
}

static tw_session_options session_options_from(arguments *given) {
  if (argument_value(given, "--device"))
    refuse_mistyped_device(given->pool, argument_value(given, "--device"));
  return (tw_session_options){.size = sizeof(tw_session_options),
                              .device = argument_value(given, "--device"),
                              .threads = argument_count(given, "--threads"),
                              .seed = read_seed(given)};
}

model_request request_from(arguments *given, flag_rule rule) {
  model_request request = {.path = argument_file(given), .progress = progress_show};
  request.session = session_options_from(given);
  if (rule != ALLOWS_ALL_FLAGS && is_module(request.path)) refuse_compile_flags(given, rule == ALLOWS_SIZES);
  request.options = compile_options_from(given);
  return request;
}

void print_device(const model *started) {
  fprintf(stderr, "device: %s (%s), running %s code\n", tw_session_device(started->session),
          session_device_info(started->session)->name, session_target(started->session));
}

model start_model(arguments *given, flag_rule rule) {
  const model_request request = request_from(given, rule);
  model started = model_start(given->pool, &request);
  for (const char *line = tw_session_skipped_devices(started.session); *line;) {
    int length = (int)strcspn(line, "\n");
    fprintf(stderr, "skipped %.*s\n", length, line);
    line += length + (line[length] != '\0');
  }
  print_device(&started);
  return started;
}

tensor_list read_inputs(const model *opened, string_list files) {
  const file_inputs read = read_input_files(opened, &files);
  for (size_t i = 0; i < read.tensors.count; i++)
    if (read.held[i])
      fprintf(stderr, "note: input '%s' is converted from %s to %s\n",
              printable_name(opened->pool, read.tensors.items[i].name), tensor_dtype_name(read.held[i]),
              tensor_dtype_name(read.tensors.items[i].tensor.dtype));
  return read.tensors;
}
