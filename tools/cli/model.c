#include "tools/cli/model.h"

#include "driver/library/library.h"
#include "driver/library/library_image.h"
#include "driver/module/json_writer.h"
#include "runtime/introspect.h"
#include "support/spelling.h"
#include "tools/cli/progress.h"
#include "tools/cli/wording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const flag compile_flags[] = {
    {"--target", "LIST", "cpu, cpu:native, cuda, opencl or variants such as cpu:avx2, between commas", false},
    {"--precision", "LIST", "f32 (the default), or allow tf32, f16, bf16 or int16 where that is faster",
     false},
    {"--keep-f32", "PATTERN", "Keep the nodes that match this glob in f32", true},
    {"--dim", "NAME=N|NAME=LO..HI", "Fix or bound a dynamic dimension", true},
    {"--shape", "INPUT=ITEMS", "Give an input's shape as sizes, names or ?, between commas", true},
    {"--const", "INPUT=FILE", "Replace an input by a constant tensor", true},
    {"--entry", "NAME", "The function to compile, in a .mlir model", false},
    {"--tuning", "FILE", "Take schedules from a file that tune wrote", false},
    {"--no-cache", NULL, "Neither read nor write the compile cache", false},
    {"--disable-pass", "NAME", "Skip an optional pass", true},
    {"--load-pass-plugin", "FILE.so", "Add the passes of a plugin to the pipeline", true},
    {"--dump-ir", "DIR", "Write the IR after each pass", false},
    {0}};

const flag session_flags[] = {
    {"--input", "NAME=FILE|ALL.npz", "An input from a .npy or .pb file, or several from a .npz file", true},
    {"--device", "LIST", "auto (the default), or cpu, cuda[:N], opencl[:N], opencl:gpu[:N] in order", false},
    {"--threads", "N", "CPU threads; by default one per available physical core", false},
    {"--seed", "N", "Make the random ops that have no seed of their own repeatable", false},
    {0}};

void check_status(arena *pool, tw_status status, const tw_error *error) {
  if (status != TW_OK) arena_fail(pool, status, "%s", error->message);
}

const char *descriptor_string(const cJSON *object, const char *key) {
  const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
  return value ? value : "";
}

double descriptor_number(const cJSON *object, const char *key) {
  return cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, key));
}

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
  return (tw_const_option){input, read_one_tensor(given->pool, sign + 1, input)};
}

tw_compile_options compile_options_from(arguments *given) {
  VEC(tw_dim_option) dims = {0};
  VEC(tw_shape_option) shapes = {0};
  VEC(tw_const_option) consts = {0};
  VEC_FOR_EACH (each, &given->flags) {
    if (strcmp(each->name, "--dim") == 0) VEC_PUSH(given->pool, &dims, parse_dim(given, each->value));
    if (strcmp(each->name, "--shape") == 0) VEC_PUSH(given->pool, &shapes, parse_shape(given, each->value));
    if (strcmp(each->name, "--const") == 0) VEC_PUSH(given->pool, &consts, parse_const(given, each->value));
  }
  string_list kept = argument_values(given, "--keep-f32"),
              disabled = argument_values(given, "--disable-pass"),
              plugins = argument_values(given, "--load-pass-plugin");
  return (tw_compile_options){.size = sizeof(tw_compile_options),
                              .targets = argument_value(given, "--target"),
                              .precision = argument_value(given, "--precision"),
                              .keep_f32 = kept.items,
                              .keep_f32_count = kept.count,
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

static void close_module(void *module) { tw_module_close(module); }
static void close_session(void *session) { tw_session_close(session); }

static model adopt(arena *pool, const char *path, tw_module *module) {
  arena_defer(pool, close_module, module);
  const cJSON *descriptor = json_parse_exactly(pool, tw_module_descriptor(module));
  if (!descriptor) arena_fail(pool, TW_BAD_INPUT, "%s: its descriptor is not valid JSON", path);
  return (model){.pool = pool,
                 .module = module,
                 .inputs = cJSON_GetObjectItemCaseSensitive(descriptor, "inputs"),
                 .outputs = cJSON_GetObjectItemCaseSensitive(descriptor, "outputs"),
                 .dims = cJSON_GetObjectItemCaseSensitive(descriptor, "dims"),
                 .targets = cJSON_GetObjectItemCaseSensitive(descriptor, "targets")};
}

model model_open(arena *pool, const char *path) {
  tw_module *module = NULL;
  tw_error error;
  if (is_library_path(path)) {
    const byte_span bytes = library_module(file_map(pool, path));
    if (!bytes.data)
      arena_fail(pool, TW_BAD_INPUT, "%s: not a library that `tilewright compile` wrote", path);
    const tw_status status = tw_module_open_memory(bytes.data, bytes.size, &module, &error);
    if (status != TW_OK) arena_fail(pool, status, "%s: %s", path, error.message);
  } else {
    check_status(pool, tw_module_open(path, &module, &error), &error);
  }
  model opened = adopt(pool, path, module);
  opened.is_precompiled = true;
  return opened;
}

bool is_module(const char *path) {
  if (has_extension(path, ".twm") || is_library_path(path)) return true;
  tw_module *module = NULL;
  bool opens = tw_module_open(path, &module, NULL) == TW_OK;
  tw_module_close(module);
  return opens;
}

model model_compile(arena *pool, const char *path, const tw_compile_options *options) {
  tw_error error;
  void *data = NULL;
  size_t size = 0;
  const tw_status status = tw_compile_to_memory(path, options, &data, &size, &error);
  progress_clear();
  check_status(pool, status, &error);
  arena_defer(pool, free, data);
  tw_module *module = NULL;
  check_status(pool, tw_module_open_memory(data, size, &module, &error), &error);
  return adopt(pool, path, module);
}

static model compile_for_device(arguments *given, const char *path) {
  arena *pool = given->pool;
  tw_compile_options options = compile_options_from(given);
  tw_error error;
  device_info device;
  if (!options.targets) {
    check_status(pool, find_device(argument_value(given, "--device"), &device, NULL, &error), &error);
    options.targets = device.target;
  }
  progress_watch(&options, "compiling");
  return model_compile(pool, path, &options);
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
  static const char *const kinds[] = {"cpu", "cuda", "opencl", "opencl:gpu", "auto"};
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

tw_session_options session_options_from(arguments *given) {
  if (argument_value(given, "--device"))
    refuse_mistyped_device(given->pool, argument_value(given, "--device"));
  return (tw_session_options){.size = sizeof(tw_session_options),
                              .device = argument_value(given, "--device"),
                              .threads = argument_count(given, "--threads"),
                              .seed = read_seed(given)};
}

void model_begin_session(model *opened, const tw_session_options *options) {
  tw_error error;
  check_status(opened->pool, tw_session_create(opened->module, options, &opened->session, &error), &error);
  arena_defer(opened->pool, close_session, opened->session);
}

model model_start(arguments *given, flag_rule rule) {
  const char *path = argument_file(given);
  const tw_session_options options = session_options_from(given);
  bool is_compiled = is_module(path);
  if (is_compiled && rule != ALLOWS_ALL_FLAGS) refuse_compile_flags(given, rule == ALLOWS_SIZES);
  model started = is_compiled ? model_open(given->pool, path) : compile_for_device(given, path);
  model_begin_session(&started, &options);
  for (const char *line = tw_session_skipped_devices(started.session); *line;) {
    int length = (int)strcspn(line, "\n");
    fprintf(stderr, "skipped %.*s\n", length, line);
    line += length + (line[length] != '\0');
  }
  fprintf(stderr, "device: %s (%s), running %s code\n", tw_session_device(started.session),
          session_device_info(started.session)->name, session_target(started.session));
  return started;
}

tw_status model_try_run(model *started, const tensor_list *inputs) {
  size_t result_count = (size_t)cJSON_GetArraySize(started->outputs);
  if (!started->fed) {
    started->fed = ARENA_NEW(started->pool, tw_tensor, inputs->count);
    started->results = ARENA_NEW(started->pool, tw_tensor, result_count);
  }
  for (size_t i = 0; i < inputs->count; i++) started->fed[i] = inputs->items[i].tensor;
  session_set_run_number(started->session, 0);
  return tw_session_run(started->session, started->fed, inputs->count, started->results, result_count);
}

_Noreturn void model_fail_run(const model *started, tw_status status) {
  const bool may_be_a_bad_guess = started->has_seeded_inputs && status == TW_BAD_INPUT;
  arena_fail(started->pool, status, "%s%s", tw_session_error(started->session),
             may_be_a_bad_guess ? "; the inputs were made up, so give ones that suit the model with --input, "
                                  "or their sizes with --dim or --shape"
                                : "");
}

void model_run(model *started, const tensor_list *inputs) {
  const tw_status status = model_try_run(started, inputs);
  if (status != TW_OK) model_fail_run(started, status);
}

tensor_list model_outputs(const model *started) {
  tensor_list outputs = {0};
  const cJSON *output = NULL;
  cJSON_ArrayForEach (output, started->outputs)
    VEC_PUSH(started->pool, &outputs,
             (named_tensor){descriptor_string(output, "name"), started->results[outputs.count]});
  return outputs;
}

static void print_tensors(const char *role, const cJSON *tensors) {
  const cJSON *tensor = NULL, *size = NULL;
  cJSON_ArrayForEach (tensor, tensors) {
    printf("  %-6s %s: %s [", role, descriptor_string(tensor, "name"), descriptor_string(tensor, "dtype"));
    cJSON_ArrayForEach (size, cJSON_GetObjectItemCaseSensitive(tensor, "shape")) {
      if (cJSON_IsNumber(size))
        printf("%" PRId64, json_integer(size));
      else
        printf("%s", cJSON_IsString(size) ? size->valuestring : "?");
      if (size->next) printf(", ");
    }
    printf("]\n");
  }
}

/* With their variants. Records that differ only in their scalars are of one kernel. */
static uint32_t count_kernels(const model *opened, size_t target) {
  const module_code *code = NULL;
  tw_error error;
  if (target >= module_target_count(opened->module)) return 0;
  check_status(opened->pool, module_target_code(opened->module, target, &code, &error), &error);
  hash_map names = {.pool = opened->pool};
  for (uint32_t i = 0; i < code->kernel_count; i++) map_put_string(&names, code->kernels[i].name, code);
  return (uint32_t)names.count;
}

void model_print(const model *opened) {
  print_tensors("input", opened->inputs);
  print_tensors("output", opened->outputs);
  const cJSON *item = NULL;
  cJSON_ArrayForEach (item, opened->dims) {
    const cJSON *min = cJSON_GetObjectItemCaseSensitive(item, "min");
    const cJSON *max = cJSON_GetObjectItemCaseSensitive(item, "max");
    printf("  dim    %s: %" PRId64, item->string ? item->string : "", json_integer(min));
    if (cJSON_IsNumber(max))
      printf("..%" PRId64 "\n", json_integer(max));
    else
      printf(" or more\n");
  }
  size_t position = 0;
  cJSON_ArrayForEach (item, opened->targets) {
    const uint32_t kernels = count_kernels(opened, position++);
    double dispatches = descriptor_number(item, "dispatches"),
           arena_bytes = descriptor_number(item, "arena_bytes");
    printf("  target %s: %s, %u kernel%s in %.0f dispatch%s, %s of weights", descriptor_string(item, "name"),
           descriptor_string(item, "precision"), kernels, kernels == 1 ? "" : "s", dispatches,
           dispatches == 1 ? "" : "es",
           describe_bytes(opened->pool, descriptor_number(item, "weight_bytes")));
    if (arena_bytes >= 0)
      printf(", %s of arena\n", describe_bytes(opened->pool, arena_bytes));
    else
      printf(", an arena sized by each run\n");
    const cJSON *reason = NULL;
    cJSON_ArrayForEach (reason, cJSON_GetObjectItem(item, "unused_precisions"))
      printf("    %s went unused: %s\n", reason->string, cJSON_GetStringValue(reason));
  }
}
