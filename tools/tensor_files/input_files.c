#include "tools/tensor_files/input_files.h"

#include "tools/tensor_files/tensor_file.h"

#include <string.h>
#include <unistd.h>

static void assign(const model *opened, file_inputs *read, size_t position, tw_tensor tensor,
                   const char *path) {
  if (set_input(opened, &read->tensors, position, tensor, path)) read->held[position] = tensor.dtype;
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

static void read_argument(const model *opened, file_inputs *read, const char *argument) {
  const tensor_list *inputs = &read->tensors;
  arena *pool = opened->pool;
  const char *split = find_split(inputs, argument);
  if (split) {
    const char *name = arena_string(pool, argument, (size_t)(split - argument));
    size_t position = find_input(pool, inputs, name, "");
    assign(opened, read, position, read_one_tensor(pool, split + 1, name), split + 1);
    return;
  }
  tensor_list tensors = read_tensor_file(pool, argument);
  VEC_FOR_EACH (each, &tensors) {
    if (!*each->name && inputs->count != 1)
      arena_fail(pool, TW_BAD_INPUT,
                 "%s: say which input this is, with --input NAME=FILE (the model takes %s)", argument,
                 list_inputs(pool, inputs, false));
    size_t position =
        *each->name ? find_input(pool, inputs, each->name, arena_format(pool, "%s: ", argument)) : 0;
    assign(opened, read, position, each->tensor, argument);
  }
}

file_inputs read_input_files(const model *opened, const string_list *arguments) {
  file_inputs read = {blank_inputs(opened), ARENA_NEW(opened->pool, int32_t, opened->interface.input_count)};
  VEC_FOR_EACH (argument, arguments) read_argument(opened, &read, *argument);
  return read;
}

/* The path of each input's or output's file in a test_data_set folder, or NULL. The files go by their
 * tensors' names where the model knows any of those, and otherwise by their numbers. */
static const char **find_data_files(arena *pool, const char *folder, const char *role,
                                    const model_tensor *tensors, size_t count) {
  const char **by_name = ARENA_NEW(pool, const char *, count),
             **by_number = ARENA_NEW(pool, const char *, count);
  bool has_names = false;
  for (size_t number = 0;; number++) {
    const char *path = arena_format(pool, "%s/%s_%zu.pb", folder, role, number);
    if (access(path, F_OK) != 0) return has_names ? by_name : by_number;
    if (number < count) by_number[number] = path;
    const tensor_list held = read_tensor_file(pool, path);
    for (size_t i = 0; i < count && held.count; i++) {
      if (strcmp(held.items[0].name, tensors[i].name) != 0) continue;
      by_name[i] = path;
      has_names = true;
    }
  }
}

string_list read_test_data(const model *opened, const char *folder, tensor_list *out_expected) {
  arena *pool = opened->pool;
  const model_interface *own = &opened->interface;
  const char **inputs = find_data_files(pool, folder, "input", own->inputs, own->input_count),
             **outputs = find_data_files(pool, folder, "output", own->outputs, own->output_count);
  for (uint32_t i = 0; i < own->output_count; i++) {
    const char *name = own->outputs[i].name;
    if (outputs[i])
      expect_output(opened, out_expected, name, read_one_tensor(pool, outputs[i], name), outputs[i]);
  }
  if (!out_expected->count)
    arena_fail(pool, TW_BAD_INPUT, "%s has no output_0.pb; --data takes a folder such as test_data_set_0",
               folder);
  string_list arguments = {0};
  for (uint32_t i = 0; i < own->input_count; i++) {
    const char *name = own->inputs[i].name;
    if (!inputs[i]) arena_fail(pool, TW_BAD_INPUT, "%s has no input_N.pb for the input '%s'", folder, name);
    VEC_PUSH(pool, &arguments, arena_format(pool, "%s=%s", name, inputs[i]));
  }
  return arguments;
}
