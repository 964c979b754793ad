#include "tools/model/inputs.h"

#include "runtime/dtype.h"
#include "support/spelling.h"
#include "support/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool read_size(const char *digits, int64_t *out_value) {
  errno = 0;
  *out_value = strtoll(digits, NULL, 10);
  return *digits && !digits[strspn(digits, "0123456789")] && !errno;
}

tensor_list blank_inputs(const model *opened) {
  tensor_list inputs = {0};
  for (uint32_t i = 0; i < opened->interface.input_count; i++)
    VEC_PUSH(opened->pool, &inputs, (named_tensor){.name = opened->interface.inputs[i].name});
  return inputs;
}

const char *list_inputs(arena *pool, const tensor_list *inputs, bool only_missing) {
  text names = {.pool = pool};
  for (size_t i = 0; i < inputs->count; i++)
    if (!only_missing || !inputs->items[i].tensor.dtype)
      text_format(&names, "%s'%s'", names.length ? ", " : "", inputs->items[i].name);
  return inputs->count || only_missing ? text_string(&names) : "none";
}

size_t find_input(arena *pool, const tensor_list *inputs, const char *name, const char *where) {
  const char **names = ARENA_NEW(pool, const char *, inputs->count);
  for (size_t i = 0; i < inputs->count; i++) {
    if (strcmp(inputs->items[i].name, name) == 0) return i;
    names[i] = inputs->items[i].name;
  }
  arena_fail(pool, TW_BAD_INPUT, "%sthe model has no input '%s' (it takes %s)%s", where, name,
             list_inputs(pool, inputs, false), suggest_name(pool, name, names, inputs->count));
}

const port *find_input_port(arena *pool, const tensor_list *inputs, const port_list *ports,
                            const char *name) {
  find_input(pool, inputs, name, "");
  const port *found = find_port(ports, name);
  if (!found) arena_fail(pool, TW_BAD_INPUT, "'%s' is part of a sequence; give that as a whole", name);
  return found;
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

bool set_input(const model *opened, tensor_list *inputs, size_t position, tw_tensor tensor,
               const char *source) {
  named_tensor *input = &inputs->items[position];
  if (input->tensor.dtype) arena_fail(opened->pool, TW_BAD_INPUT, "input '%s' is given twice", input->name);
  const int32_t wanted = opened->interface.inputs[position].dtype;
  tensor_settle_type(opened->pool, source, &tensor, wanted);
  const int32_t held = tensor.dtype;
  if (tensor.dtype != wanted && !convert(opened->pool, &tensor, wanted))
    arena_fail(opened->pool, TW_BAD_INPUT, "input '%s' must be %s, but %s holds %s", input->name,
               tensor_dtype_name(wanted), source, tensor_dtype_name(held));
  input->tensor = tensor;
  return held != wanted;
}

int32_t set_port(const model *opened, tensor_list *inputs, const port *p, const port_value *value,
                 const char *source) {
  const tensor_list tensors = pack_value(opened->pool, p, value, source);
  if (p->is_sequence) set_input(opened, inputs, p->position + 1, tensors.items[1].tensor, source);
  const tw_tensor first = tensors.items[0].tensor;
  return set_input(opened, inputs, p->position, first, source) ? first.dtype : 0;
}

void leave_out_optionals(const model *opened, tensor_list *inputs) {
  const port_list ports = input_ports(opened);
  VEC_FOR_EACH (p, &ports)
    if (p->is_optional && port_is_blank(inputs, p))
      set_port(opened, inputs, p, &(port_value){.form = GIVEN_NOTHING}, "");
}

void expect_output(const model *opened, tensor_list *expected, const char *name, tw_tensor tensor,
                   const char *source) {
  const model_tensor *output = opened->interface.outputs, *end = output + opened->interface.output_count;
  while (output < end && strcmp(output->name, name) != 0) output++;
  if (output == end) arena_fail(opened->pool, TW_BAD_INPUT, "the model has no output '%s'", name);
  tensor_settle_type(opened->pool, source, &tensor, output->dtype);
  if (tensor.dtype != output->dtype)
    arena_fail(opened->pool, TW_BAD_INPUT, "output '%s' is %s, but %s holds %s", name,
               tensor_dtype_name(output->dtype), source, tensor_dtype_name(tensor.dtype));
  VEC_PUSH(opened->pool, expected, (named_tensor){name, tensor});
}

void expect_value(const model *opened, tensor_list *expected, const char *name, const port_value *value,
                  const char *source) {
  const port_list ports = output_ports(opened);
  const port *p = find_port(&ports, name);
  if (!p) arena_fail(opened->pool, TW_BAD_INPUT, "the model has no output '%s'", name);
  const tensor_list tensors = pack_value(opened->pool, p, value, source);
  VEC_FOR_EACH (each, &tensors) expect_output(opened, expected, each->name, each->tensor, source);
}
