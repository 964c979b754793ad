/* Sequences and optionals. */
#include "frontend/onnx/node.h"
#include "frontend/onnx/ops/slicing.h"
#include "frontend/tensor/compound.h"

/* Up to this many items that are cut from one tensor are worth code of their own. */
enum { MAX_UNROLLED_ITEMS = 16, MAX_LISTED_PARTS = 1024 };

static value *input_of_kind(node *n, int position, value_kind kind) {
  return value_expect_kind(n->t, node_input(n, position), kind,
                           arena_format(n->t->pool, "input %d", position));
}

/* NULL if it is left out. */
static const expr *position_input(node *n, int position) {
  if (!node_optional_input(n, position)) return NULL;
  return node_offsets(n, node_list(n, input_of_kind(n, position, VALUE_TENSOR), 1)).at[0];
}

value *import_sequence_empty(builder *t, node *n) {
  return compound_empty(t, VALUE_SEQUENCE, node_dtype(n, "dtype", DTYPE_F32));
}

value *import_sequence_construct(builder *t, node *n) {
  value *sequence = compound_empty(t, VALUE_SEQUENCE, n->inputs[0]->dtype);
  for (int i = 0; i < n->input_count; i++) sequence = sequence_appended(t, sequence, node_input_alike(n, i));
  return sequence;
}

value *import_sequence_insert(builder *t, node *n) {
  value *sequence = input_of_kind(n, 0, VALUE_SEQUENCE), *item = input_of_kind(n, 1, VALUE_TENSOR);
  if (sequence->compound->count) node_input_alike(n, 1);
  const expr *position = position_input(n, 2);
  return position ? sequence_inserted(t, sequence, position, item) : sequence_appended(t, sequence, item);
}

value *import_sequence_erase(builder *t, node *n) {
  const expr *position = position_input(n, 1);
  return sequence_erased(t, input_of_kind(n, 0, VALUE_SEQUENCE), position ? position : size_of(t, -1));
}

value *import_sequence_at(builder *t, node *n) {
  node_input(n, 1);
  return sequence_at(t, input_of_kind(n, 0, VALUE_SEQUENCE), position_input(n, 1));
}

value *import_sequence_length(builder *t, node *n) {
  return value_of_integers(t, DTYPE_I64, &(dim_list){0},
                           &input_of_kind(n, 0, VALUE_SEQUENCE)->compound->length);
}

value *import_split_to_sequence(builder *t, node *n) {
  value *x = n->inputs[0], *split = node_optional_input(n, 1);
  int axis = node_axis_of(n, x, 0);
  bool keeps_axis = node_int(n, "keepdims", 1);
  if (!split || !split->shape.count) {
    const expr *chunk = split ? node_size(n, split) : size_of(t, 1);
    /* The specification ignores keepdims beside a split, but this is how PyTorch writes unbind. */
    if (!keeps_axis && expr_is(chunk, 1)) return sequence_of_segment(t, segment_of_stack(t, x, axis));
    size_require(t, expr_add_int(chunk, -1), "the size of a part must be positive");
    return sequence_of_segment(t, segment_of_chunks(t, x, axis, expr_max_int(chunk, 1)));
  }
  value_expect_rank(t, split, 1);
  value_expect_integers(t, split);
  if (value_count(t, split) < 0 || value_count(t, split) > MAX_LISTED_PARTS)
    return sequence_of_segment(t, ragged_split(t, x, axis, split));
  size_list sizes = node_sizes(n, split);
  value *sequence = compound_empty(t, VALUE_SEQUENCE, x->dtype),
        **parts = ARENA_NEW(t->pool, value *, (size_t)sizes.count);
  value_split(t, x, axis, sizes, parts);
  for (int i = 0; i < sizes.count; i++) sequence = sequence_appended(t, sequence, parts[i]);
  return sequence;
}

value *import_concat_from_sequence(builder *t, node *n) {
  return sequence_concatenated(t, input_of_kind(n, 0, VALUE_SEQUENCE), node_required_int(n, "axis"),
                               node_int(n, "new_axis", 0));
}

/* Appends the body's results for one position to `sequences`. */
static void map_position(node *n, const expr *position, value *const *sequences, value **out_longer) {
  value **arguments = ARENA_NEW(n->t->pool, value *, (size_t)n->input_count);
  for (int i = 0; i < n->input_count; i++)
    arguments[i] = n->inputs[i]->compound ? sequence_at(n->t, n->inputs[i], position) : n->inputs[i];
  value **results = node_import_graph(n, node_graph(n, "body", n->input_count), arguments, n->input_count);
  for (int i = 0; i < n->output_count; i++) out_longer[i] = sequence_appended(n->t, sequences[i], results[i]);
}

static void map_iteration(iteration *step, void *state) {
  map_position(state, step->counter, step->carried, step->results);
}

value *import_sequence_map(builder *t, node *n) {
  const compound *first = input_of_kind(n, 0, VALUE_SEQUENCE)->compound;
  const size_t result_count = node_graph(n, "body", n->input_count)->outputs.count;
  if (result_count != (size_t)n->output_count)
    op_fail(t, "it has %d outputs, but its body has %zu", n->output_count, result_count);
  const expr *length = first->length;
  for (int i = 1; i < n->input_count; i++)
    if (node_input(n, i)->compound)
      length = size_require_equal(t, length, input_of_kind(n, i, VALUE_SEQUENCE)->compound->length,
                                  "the lengths of its sequences");
  for (int i = 0; i < n->output_count; i++)
    n->outputs[i] = compound_empty(t, VALUE_SEQUENCE, n->inputs[0]->dtype);
  if (expr_is_constant(length) && (first->is_listed || length->constant <= MAX_UNROLLED_ITEMS)) {
    for (int64_t i = 0; i < length->constant; i++) map_position(n, size_of(t, i), n->outputs, n->outputs);
    return n->outputs[0];
  }
  value **results =
      compute_loop_of_any_values(t, &(loop){length, .initial = n->outputs, .carried_count = n->output_count,
                                            .body = map_iteration, .state = n});
  for (int i = 0; i < n->output_count; i++) n->outputs[i] = results[i];
  return n->outputs[0];
}

value *import_optional(builder *t, node *n) {
  const onnx_attribute *type = node_attribute(n, "type", ATTRIBUTE_TYPE);
  if (node_optional_input(n, 0)) return optional_of(t, n->inputs[0]);
  if (!type) op_fail(t, "it has neither an input nor the attribute 'type'");
  const declared_input declared = onnx_read_type(t->pool, type->bytes);
  if (!declared.holds_tensors) op_refuse(t, "its type is not a tensor or a sequence of tensors");
  if (!dtype_bits(declared.dtype))
    op_refuse(t, "the element type %s is not supported", dtype_name(declared.dtype));
  return compound_empty(t, declared.kind | VALUE_OPTIONAL, (data_type)declared.dtype);
}

value *import_optional_has_element(builder *t, node *n) {
  const expr *is_present = node_optional_input(n, 0) ? optional_is_present(t, n->inputs[0]) : size_of(t, 0);
  return value_of_integers(t, DTYPE_BOOL, &(dim_list){0}, &is_present);
}

value *import_optional_get_element(builder *t, node *n) { return optional_element(t, node_input(n, 0)); }
