/* Sequences and optionals as a module's inputs and outputs. The list of a [2, 3] and a [1, 3] tensor is
 *
 *   x: [9]    x.shapes: [[2, 3], [1, 3]] */
#include "frontend/tensor/compound.h"
#include "frontend/tensor/movement.h"

static item_form declared_form(const model_input *input) {
  if (!input->has_rank) return (item_form){input->dtype, 0, {.count = MAX_RANK}, input->name};
  item_form form = {input->dtype, input->shape.count, input->shape, NULL};
  for (int axis = 0; axis < form.sizes.count; axis++)
    if (!expr_is_constant(form.sizes.at[axis])) form.sizes.at[axis] = NULL;
  return form;
}

static void add_axis(ir_context *context, const model_input *input, dim_list *shape, const expr *known,
                     const char *suffix, int64_t greatest) {
  const char *name = arena_format(context->arena, "%s.%s", input->name, suffix);
  shape->at[shape->count++] = known ? known : ir_new_symbol(context, name, 0, greatest, 1);
}

/* An axis is tied to no other input's, since a name may stand for another size in each item, or for none. */
void declare_compound_input(ir_context *context, model_input *input) {
  const item_form form = declared_form(input);
  dim_list *elements = &input->tensor_shapes[0], *shapes = &input->tensor_shapes[1];
  if (input->kind & VALUE_OPTIONAL) add_axis(context, input, elements, NULL, "present", 1);
  *shapes = *elements;
  if (input->kind & VALUE_SEQUENCE) {
    add_axis(context, input, elements, NULL, "elements", INT64_MAX);
    add_axis(context, input, shapes, NULL, "length", INT64_MAX);
    add_axis(context, input, shapes, input->has_rank ? ir_int(context, form.sizes.count) : NULL, "rank",
             MAX_RANK);
    return;
  }
  for (int axis = 0; axis < form.sizes.count; axis++)
    add_axis(context, input, elements, form.sizes.at[axis], arena_format(context->arena, "%d", axis),
             INT64_MAX);
}

/* Merges the first two axes, which leaves nothing of what is absent. */
static value *without_presence(builder *t, value *v) {
  dim_list shape = dims_slice(&v->shape, 1, v->shape.count);
  shape.at[0] = expr_mul(shape.at[0], v->shape.at[0]);
  dim_list point = begin_tensor(t, &shape), source = dims_concat(t, dims_of(size_of(t, 0)), &point);
  return end_view(t, v, &source);
}

value *compound_of_input(builder *t, const model_input *input, value *const *tensors) {
  if (input->kind == VALUE_OPTIONAL)
    return compound_as(t, sequence_of_segment(t, segment_of_stack(t, tensors[0], 0)), input->kind,
                       size_of(t, 1));
  const bool is_optional = input->kind & VALUE_OPTIONAL;
  const item_form form = declared_form(input);
  value *elements = is_optional ? without_presence(t, tensors[0]) : tensors[0];
  value *shapes = is_optional ? without_presence(t, tensors[1]) : tensors[1];
  value *sequence = sequence_of_segment(t, ragged_checked(t, &form, elements, shapes, input->name));
  return compound_as(t, sequence, input->kind, is_optional ? tensors[0]->shape.at[0] : size_of(t, 1));
}

static value *optional_tensor_output(builder *t, const value *v) {
  dim_list none = dims_of(size_of(t, 0));
  if (!v->compound->count) return value_filled(t, v->dtype, &none, 0);
  const segment *all = sequence_in_one_segment(t, v);
  return all->table ? ragged_stacked(t, all) : segment_stacked(t, all, 0);
}

void compound_to_output(builder *t, const value *v, value **out_tensors) {
  if (v->compound->kind == VALUE_OPTIONAL) {
    out_tensors[0] = optional_tensor_output(t, v);
    return;
  }
  item_form form = form_covering(t, (item_form){0}, segments_of(v), NULL);
  form.dtype = v->dtype;
  segments_to_ragged(t, segments_of(v), &form, NULL, out_tensors);
  out_tensors[1] = value_part(t, out_tensors[1], 1, size_of(t, 1), size_of(t, form.sizes.count));
  for (int i = 0; v->compound->kind == VALUE_OPTIONAL_SEQUENCE && i < 2; i++) {
    dim_list shape = dims_concat(t, dims_of(v->compound->is_present), &out_tensors[i]->shape);
    out_tensors[i] = value_broadcast(t, out_tensors[i], &shape);
  }
}
