#include "frontend/tensor/entry.h"

#include "frontend/tensor/compound.h"
#include "frontend/tensor/tied_sizes.h"

#include <string.h>

size_t choose_entry(arena *pool, const char *path, const name_list *functions, const bool *is_private,
                    const char *name) {
  text names = {.pool = pool};
  size_t count = 0, only = 0;
  for (size_t i = 0; i < functions->count; i++) {
    if (strcmp(functions->items[i], name ? name : "main") == 0) return i;
    if (is_private[i]) continue;
    only = i;
    text_format(&names, "%s%s", count++ ? ", " : "", functions->items[i]);
  }
  if (!count) arena_fail(pool, TW_BAD_INPUT, "%s: there is no func.func to compile", path);
  if (count == 1 && !name) return only;
  arena_fail(pool, TW_BAD_INPUT, "%s: there is no function '%s'; --entry can name one of: %s", path,
             name ? name : "main", text_string(&names));
}

typedef VEC(int64_t) number_list;

/* The entry's list of inputs or of outputs. */
typedef struct signature {
  VEC(const ir_attr *) names;
  number_list dtypes, kinds;
  hash_map taken; /* the model's own names, and those made here */
  bool has_compound;
} signature;

/* `position` is among the tensors of one input or output. */
static void add_to_signature(builder *t, signature *list, const char *name, value_kind kind, int position,
                             data_type dtype) {
  if (position) {
    name = arena_format(t->pool, "%s.shapes", name);
    while (map_get_string(&list->taken, name)) name = arena_format(t->pool, "%s_", name);
    map_put_string(&list->taken, name, name);
  }
  VEC_PUSH(t->pool, &list->names, attr_string(t->b->context, name));
  VEC_PUSH(t->pool, &list->dtypes, dtype);
  VEC_PUSH(t->pool, &list->kinds, position ? VALUE_TENSOR : kind);
  list->has_compound |= kind != VALUE_TENSOR;
}

static void set_numbers(ir_op *entry, ir_key key, const number_list *numbers) {
  ir_set_attr(entry, key, attr_ints(entry->context, numbers->items, (int)numbers->count));
}

static void set_signature(ir_op *entry, const signature *list, ir_key names_key, ir_key dtypes_key,
                          ir_key kinds_key) {
  ir_set_attr(entry, names_key, attr_array(entry->context, list->names.items, (int)list->names.count));
  set_numbers(entry, dtypes_key, &list->dtypes);
  if (list->has_compound) set_numbers(entry, kinds_key, &list->kinds);
}

static value *add_argument(builder *t, ir_op *entry, signature *list, const model_input *input) {
  value *tensors[2];
  for (int i = 0; i < interface_tensor_count(input->kind); i++) {
    const data_type dtype = i ? DTYPE_I64 : input->dtype;
    const dim_list shape = input->kind ? input->tensor_shapes[i] : shape_with_ties(t, input->shape);
    const ir_type *type = tensor_type(t, dtype, &shape);
    value *argument = value_of_tensor(t, dtype, ir_add_argument(entry->regions[0], type));
    if (!input->kind) argument->source = input->name;
    tensors[i] = value_from_caller(t, argument);
    add_to_signature(t, list, input->name, input->kind, i, dtype);
  }
  return input->kind ? compound_of_input(t, input, tensors) : tensors[0];
}

value **add_entry_arguments(builder *t, ir_op *entry, const model_input_list *inputs) {
  value **values = ARENA_NEW(t->pool, value *, inputs->count), **next = values;
  signature list = {.taken.pool = t->pool};
  number_list item_sizes = {0};
  VEC_FOR_EACH (input, inputs) map_put_string(&list.taken, input->name, input);
  VEC_FOR_EACH (input, inputs) {
    *next++ = input->constant ? value_from_caller(t, value_of_constant(t, input->constant))
                              : add_argument(t, entry, &list, input);
    for (int axis = 0; input->kind & VALUE_SEQUENCE && axis < input->shape.count; axis++)
      VEC_PUSH(t->pool, &item_sizes,
               expr_is_constant(input->shape.at[axis]) ? input->shape.at[axis]->constant : -1);
  }
  set_signature(entry, &list, KEY_INPUT_NAMES, KEY_INPUT_DTYPES, KEY_INPUT_KINDS);
  if (item_sizes.count) set_numbers(entry, KEY_ITEM_SIZES, &item_sizes);
  return values;
}

void return_entry_results(builder *t, ir_op *entry, const name_list *names, value *const *outputs) {
  signature list = {.taken.pool = t->pool};
  ir_value_list results = {0};
  VEC_FOR_EACH (name, names) map_put_string(&list.taken, *name, name);
  for (size_t i = 0; i < names->count; i++) {
    if (!outputs[i]) op_fail(t, "an output of the graph has no name");
    const value_kind kind = value_kind_of(outputs[i]);
    value *tensors[2] = {outputs[i]};
    if (kind) compound_to_output(t, outputs[i], tensors);
    for (int j = 0; j < interface_tensor_count(kind); j++) {
      value *output = value_for_caller(t, tensors[j]);
      t->b->location = value_is_wide(output) ? output->tensor->op->location : NULL;
      VEC_PUSH(t->pool, &results, value_stored_tensor(t, output));
      t->b->location = NULL;
      add_to_signature(t, &list, names->items[i], kind, j, output->dtype);
    }
  }
  set_signature(entry, &list, KEY_OUTPUT_NAMES, KEY_OUTPUT_DTYPES, KEY_OUTPUT_KINDS);
  end_region_with(t->b, results.items, (int)results.count);
}
