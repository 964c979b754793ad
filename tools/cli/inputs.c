#include "tools/cli/inputs.h"

#include "runtime/dtype.h"
#include "support/spelling.h"
#include "support/text.h"

#include <string.h>
#include <unistd.h>

int32_t described_dtype(const model *opened, const cJSON *input) {
  const char *name = descriptor_string(input, "dtype");
  for (int32_t dtype = TW_FLOAT32; dtype <= TW_BFLOAT16; dtype++)
    if (tensor_dtype_name(dtype) && strcmp(tensor_dtype_name(dtype), name) == 0) return dtype;
  arena_fail(opened->pool, TW_UNSUPPORTED, "input '%s' has the unknown type '%s'",
             descriptor_string(input, "name"), name);
}

static const char *list_names(arena *pool, const tensor_list *inputs, bool only_missing) {
  text names = {.pool = pool};
  for (size_t i = 0; i < inputs->count; i++)
    if (!only_missing || !inputs->items[i].tensor.dtype)
      text_format(&names, "%s'%s'", names.length ? ", " : "", inputs->items[i].name);
  return text_string(&names);
}

static size_t find_input(arena *pool, const tensor_list *inputs, const char *name, const char *where) {
  const char **names = ARENA_NEW(pool, const char *, inputs->count);
  for (size_t i = 0; i < inputs->count; i++) {
    if (strcmp(inputs->items[i].name, name) == 0) return i;
    names[i] = inputs->items[i].name;
  }
  arena_fail(pool, TW_BAD_INPUT, "%sthe model has no input '%s' (it takes %s)%s", where, name,
             inputs->count ? list_names(pool, inputs, false) : "none",
             suggest_name(pool, name, names, inputs->count));
}

/* These are the types that NumPy picks when nobody chooses one. */
static bool convert(arena *pool, tw_tensor *tensor, int32_t wanted) {
  size_t count = tensor_element_count(tensor);
  if (tensor->dtype == TW_FLOAT64 && wanted == TW_FLOAT32) {
    float *narrow = ARENA_NEW(pool, float, count);
    for (size_t i = 0; i < count; i++) narrow[i] = (float)((const double *)tensor->data)[i];
    tensor->data = narrow;
  } else if (tensor->dtype == TW_INT32 && wanted == TW_INT64) {
    int64_t *wide = ARENA_NEW(pool, int64_t, count);
    for (size_t i = 0; i < count; i++) wide[i] = ((const int32_t *)tensor->data)[i];
    tensor->data = wide;
  } else {
    return false;
  }
  tensor->dtype = wanted;
  return true;
}

static void assign(const model *opened, tensor_list *inputs, size_t position, tw_tensor tensor,
                   const char *path) {
  named_tensor *input = &inputs->items[position];
  if (input->tensor.dtype) arena_fail(opened->pool, TW_BAD_INPUT, "input '%s' is given twice", input->name);
  int32_t wanted = described_dtype(opened, cJSON_GetArrayItem(opened->inputs, (int)position));
  const char *found = tensor_dtype_name(tensor.dtype);
  if (convert(opened->pool, &tensor, wanted))
    fprintf(stderr, "note: input '%s' is converted from %s to %s\n", input->name, found,
            tensor_dtype_name(wanted));
  if (tensor.dtype != wanted)
    arena_fail(opened->pool, TW_BAD_INPUT, "input '%s' must be %s, but %s holds %s", input->name,
               tensor_dtype_name(wanted), path, found);
  input->tensor = tensor;
}

/* The equals sign after the input's name, or NULL for a bare path. Names and paths may both hold some. */
static const char *find_split(const tensor_list *inputs, const char *argument) {
  const char *split = NULL;
  for (size_t i = 0; i < inputs->count; i++) {
    size_t length = strlen(inputs->items[i].name);
    bool matches = strncmp(argument, inputs->items[i].name, length) == 0 && argument[length] == '=';
    if (matches && (!split || argument + length > split)) split = argument + length;
  }
  return split || access(argument, F_OK) == 0 ? split : strchr(argument, '=');
}

static void read_argument(const model *opened, tensor_list *inputs, const char *argument) {
  arena *pool = opened->pool;
  const char *split = find_split(inputs, argument);
  if (split) {
    const char *name = arena_string(pool, argument, (size_t)(split - argument));
    size_t position = find_input(pool, inputs, name, "");
    assign(opened, inputs, position, read_one_tensor(pool, split + 1, name), split + 1);
    return;
  }
  tensor_list tensors = read_tensor_file(pool, argument);
  VEC_FOR_EACH (each, &tensors) {
    if (!*each->name && inputs->count != 1)
      arena_fail(pool, TW_BAD_INPUT,
                 "%s: say which input this is, with --input NAME=FILE (the model takes %s)", argument,
                 inputs->count ? list_names(pool, inputs, false) : "none");
    size_t position =
        *each->name ? find_input(pool, inputs, each->name, arena_format(pool, "%s: ", argument)) : 0;
    assign(opened, inputs, position, each->tensor, argument);
  }
}

tensor_list read_inputs(arguments *given, const model *opened) {
  tensor_list inputs = {0};
  const cJSON *input = NULL;
  cJSON_ArrayForEach (input, opened->inputs)
    VEC_PUSH(opened->pool, &inputs, (named_tensor){.name = descriptor_string(input, "name")});
  string_list files = argument_values(given, "--input");
  VEC_FOR_EACH (argument, &files) read_argument(opened, &inputs, *argument);
  return inputs;
}

void require_inputs(const model *opened, const tensor_list *inputs) {
  const char *missing = list_names(opened->pool, inputs, true);
  if (*missing)
    arena_fail(opened->pool, TW_BAD_INPUT, "missing input %s; give each with --input NAME=FILE", missing);
}
