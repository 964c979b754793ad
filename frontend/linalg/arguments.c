#include "frontend/linalg/arguments.h"

#include "midend/mlir/ops.h"

#include <string.h>

static declared_input describe_argument(arena *pool, const ir_value *argument, const int32_t *dtypes) {
  const ir_type *type = argument->type;
  declared_input input = {.name = arena_format(pool, "arg%d", argument->position),
                          .holds_tensors = true,
                          .has_shape = true,
                          .dtype = dtypes[type->element]};
  for (int axis = 0; axis < type->rank; axis++)
    VEC_PUSH(
        pool, &input.dims,
        (declared_dim){expr_is_constant(type->dims[axis]) ? type->dims[axis]->constant : -1, NULL, false});
  return input;
}

static void resize(ir_op *entry, ir_value *argument, const model_input *input) {
  ir_type type = *argument->type;
  const expr *dims[IR_MAX_RANK];
  for (int axis = 0; axis < type.rank; axis++) {
    dims[axis] =
        input->constant ? ir_int(entry->context, input->constant->dims[axis]) : input->shape.at[axis];
    if (expr_is_constant(type.dims[axis]) && dims[axis] != type.dims[axis])
      arena_fail(entry->context->arena, TW_BAD_INPUT,
                 "--shape: axis %d of '%s' is %s in the program's own type", axis, input->name,
                 expr_describe(type.dims[axis]));
  }
  if (!ir_type_is_shaped(&type)) return;
  type.dims = dims;
  if (ir_type_is_dense(argument->type)) type.strides = NULL;
  argument->type = ir_intern_type(entry->context, type);
}

/* An integer becomes a plain constant, so that sizes can follow from it. */
static ir_value *build_value_of(ir_builder *b, const ir_type *type, byte_span data) {
  if (type->kind == TYPE_SCALAR && !element_is_float(type->element)) {
    int64_t number = 0;
    memcpy(&number, data.data, data.size);
    return build_int(b, type, type->element == ELEMENT_I1 ? number != 0 : number);
  }
  ir_value *tensor =
      build_tensor_constant(b, ir_tensor_type(b->context, type->element, type->dims, type->rank), data.data);
  if (type->kind != TYPE_MEMREF) return type->kind == TYPE_TENSOR ? tensor : build_load(b, tensor, NULL);
  ir_value *buffer = build_value(b, OP_TO_MEMREF, type, &tensor, 1);
  ir_set_int(buffer->op, KEY_READ_ONLY, 1);
  return buffer;
}

model_input_list mlir_bind_arguments(ir_op *entry, const input_options *options, const int32_t *dtypes) {
  arena *pool = entry->context->arena;
  ir_block *body = entry->regions[0];
  if (ir_level_of(entry) != LEVEL_UPSTREAM)
    arena_fail(pool, TW_UNSUPPORTED,
               "%s: --dim, --shape and --const need a program of MLIR's own ops; edit the types in the file",
               entry->context->source_path);
  declared_input_list declared = {0};
  for (int i = 0; i < body->argument_count; i++)
    VEC_PUSH(pool, &declared, describe_argument(pool, body->arguments[i], dtypes));
  model_input_list inputs = resolve_inputs(entry->context, &declared, options);
  ir_builder b = builder_at_start(body);
  for (int i = 0; i < body->argument_count; i++) {
    ir_value *argument = body->arguments[i];
    resize(entry, argument, &inputs.items[i]);
    if (inputs.items[i].constant)
      ir_replace_uses(argument, build_value_of(&b, argument->type, inputs.items[i].constant->data));
  }
  return inputs;
}

static void remove_item(ir_op *entry, ir_key key, int position) {
  const ir_attr *list = ir_get_attr(entry, key);
  const ir_attr **items = ARENA_NEW(entry->context->arena, const ir_attr *, (size_t)list->count);
  for (int i = 0; i + 1 < list->count; i++) items[i] = list->items[i + (i >= position)];
  ir_set_attr(entry, key, attr_array(entry->context, items, list->count - 1));
}

void mlir_drop_constant_arguments(ir_op *entry, const model_input_list *inputs) {
  for (int i = (int)inputs->count - 1; i >= 0; i--) {
    if (!inputs->items[i].constant) continue;
    ir_remove_argument(entry->regions[0], i);
    remove_item(entry, KEY_INPUT_NAMES, i);
    remove_item(entry, KEY_INPUT_DTYPES, i);
  }
}
