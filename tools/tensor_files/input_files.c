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

static void read_argument(const model *opened, const port_list *ports, file_inputs *read,
                          const char *argument) {
  const tensor_list *inputs = &read->tensors;
  arena *pool = opened->pool;
  const char *split = find_split(inputs, argument);
  if (split) {
    const char *name = arena_string(pool, argument, (size_t)(split - argument));
    const port *p = find_input_port(pool, inputs, ports, name);
    const port_value value = read_port_value(pool, split + 1, p);
    read->held[p->position] = set_port(opened, &read->tensors, p, &value, split + 1);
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
  const port_list ports = input_ports(opened);
  VEC_FOR_EACH (argument, arguments) read_argument(opened, &ports, &read, *argument);
  return read;
}

/* The path of each input's or output's file in a test_data_set folder, or NULL. The files go by their
 * tensors' names where the model knows any of those and has only tensors, and otherwise by their numbers. */
static const char **find_data_files(arena *pool, const char *folder, const char *role,
                                    const port_list *ports) {
  const char **by_name = ARENA_NEW(pool, const char *, ports->count),
             **by_number = ARENA_NEW(pool, const char *, ports->count);
  bool has_names = false, has_only_tensors = true;
  VEC_FOR_EACH (p, ports) has_only_tensors &= port_is_tensor(p);
  for (size_t number = 0;; number++) {
    const char *path = arena_format(pool, "%s/%s_%zu.pb", folder, role, number);
    if (access(path, F_OK) != 0) return has_names ? by_name : by_number;
    if (number < ports->count) by_number[number] = path;
    const tensor_list held = has_only_tensors ? read_tensor_file(pool, path) : (tensor_list){0};
    const port *named = held.count ? find_port(ports, held.items[0].name) : NULL;
    if (named) by_name[named - ports->items] = path;
    has_names |= named != NULL;
  }
}

string_list read_test_data(const model *opened, const char *folder, tensor_list *out_expected) {
  arena *pool = opened->pool;
  const port_list inputs = input_ports(opened), outputs = output_ports(opened);
  const char **input_files = find_data_files(pool, folder, "input", &inputs),
             **output_files = find_data_files(pool, folder, "output", &outputs);
  for (size_t i = 0; i < outputs.count; i++) {
    if (!output_files[i]) continue;
    const port_value value = read_port_value(pool, output_files[i], &outputs.items[i]);
    expect_value(opened, out_expected, outputs.items[i].tensors->name, &value, output_files[i]);
  }
  if (!out_expected->count)
    arena_fail(pool, TW_BAD_INPUT, "%s has no output_0.pb; --data takes a folder such as test_data_set_0",
               folder);
  string_list arguments = {0};
  for (size_t i = 0; i < inputs.count; i++) {
    const char *name = inputs.items[i].tensors->name;
    if (!input_files[i])
      arena_fail(pool, TW_BAD_INPUT, "%s has no input_N.pb for the input '%s'", folder, name);
    VEC_PUSH(pool, &arguments, arena_format(pool, "%s=%s", name, input_files[i]));
  }
  return arguments;
}
