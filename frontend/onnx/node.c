#include "frontend/onnx/node.h"

#include "frontend/tensor/compound.h"

#include <string.h>

enum { MAX_LIST_LENGTH = 1 << 16 };

value *node_optional_input(node *n, int position) {
  return position < n->input_count ? n->inputs[position] : NULL;
}

value *node_input(node *n, int position) {
  value *v = node_optional_input(n, position);
  if (!v) op_fail(n->t, "input %d is missing", position);
  return v;
}

value *node_input_alike(node *n, int position) {
  value *v = node_input(n, position);
  if (v->dtype != node_input(n, 0)->dtype)
    op_fail(n->t, "input %d is %s, but input 0 is %s", position, dtype_name(v->dtype),
            dtype_name(n->inputs[0]->dtype));
  return v;
}

value *node_optional_input_alike(node *n, int position) {
  return node_optional_input(n, position) ? node_input_alike(n, position) : NULL;
}

bool node_wants_output(const node *n, int position) {
  return position < n->output_count && *n->output_names->items[position];
}

const onnx_attribute *node_attribute(node *n, const char *name, attribute_type type) {
  for (size_t i = 0; i < n->attributes.count; i++) {
    const onnx_attribute *attribute = &n->attributes.items[i];
    if (strcmp(attribute->name, name) != 0) continue;
    if (attribute->type != type) op_fail(n->t, "the attribute '%s' has the wrong type", name);
    if (attribute->ints.count > MAX_LIST_LENGTH) op_refuse(n->t, "the attribute '%s' is too long", name);
    n->is_attribute_read[i] = true;
    return attribute;
  }
  return NULL;
}

int64_t node_int(node *n, const char *name, int64_t if_absent) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_INT);
  return attribute ? attribute->ints.items[0] : if_absent;
}

int64_t node_required_int(node *n, const char *name) {
  if (!node_attribute(n, name, ATTRIBUTE_INT)) op_fail(n->t, "the attribute '%s' is missing", name);
  return node_int(n, name, 0);
}

double node_real(node *n, const char *name, double if_absent) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_FLOAT);
  return attribute ? attribute->floats.items[0] : if_absent;
}

const char *node_string(node *n, const char *name, const char *if_absent) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_STRING);
  return attribute ? arena_string(n->t->pool, (const char *)attribute->bytes.data, attribute->bytes.size)
                   : if_absent;
}

int_list node_ints(node *n, const char *name) {
  static const int64_t none[1];
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_INTS);
  if (!attribute) return (int_list){0};
  return (int_list){(int)attribute->ints.count, attribute->ints.count ? attribute->ints.items : none};
}

int node_choice(node *n, const char *name, const char *const *choices) {
  const char *chosen = node_string(n, name, choices[0]);
  for (int i = 0; choices[i]; i++)
    if (strcmp(choices[i], chosen) == 0) return i;
  op_refuse(n->t, "%s = '%s' is not supported", name, chosen);
}

data_type node_dtype(node *n, const char *name, data_type if_absent) {
  int64_t dtype = node_int(n, name, DTYPE_NONE);
  if (dtype == DTYPE_NONE) dtype = if_absent;
  if (!dtype_bits(dtype) || (dtype_is_narrow(dtype) && !(onnx_op_table[n->kind].takes & TAKES_NARROW)))
    op_refuse(n->t, "the element type %s is not supported", dtype_name(dtype));
  return (data_type)dtype;
}

const onnx_graph *node_graph(node *n, const char *name, int input_count) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_GRAPH);
  if (!attribute || !attribute->graph) op_fail(n->t, "the attribute '%s' is missing", name);
  const onnx_graph *graph = attribute->graph;
  size_t given = (size_t)input_count;
  if (graph->inputs.count < given || graph->inputs.count > given + graph->initializers.count)
    op_fail(n->t, "its %s takes %zu inputs, not %d", name, graph->inputs.count, input_count);
  return graph;
}

static void node_require_constant(node *n, value *v) {
  if (!fold_with_interpreter(n->t, v)) value_refuse_unknown(n->t, v, "a rank or an axis");
}

int node_list_length(node *n, value *v) {
  value_expect_integers(n->t, v);
  if (value_count(n->t, v) < 0) value_refuse_unknown(n->t, v, "a rank or an axis");
  if (value_count(n->t, v) > MAX_LIST_LENGTH) op_refuse(n->t, "a list of sizes or axes is too long");
  return (int)value_count(n->t, v);
}

value *node_list(node *n, value *v, int count) {
  value_expect_kind(n->t, v, VALUE_TENSOR, "a count, a position or a condition");
  if (value_count(n->t, v) == count) return v;
  const expr *length = size_product(n->t, &v->shape);
  dim_list shape = dims_of(size_require_equal(n->t, length, size_of(n->t, count),
                                              "the length of an input and the length that it needs"));
  value *list = value_reshaped(n->t, v, &shape);
  list->source = v->source;
  return list;
}

int_list node_constant_ints(node *n, value *v) {
  node_require_constant(n, v);
  int count = node_list_length(n, v);
  int64_t *items = ARENA_NEW(n->t->pool, int64_t, (size_t)count);
  for (int i = 0; i < count; i++) items[i] = stored_int(v->dtype, v->data, (size_t)i);
  return (int_list){count, items};
}

size_list node_sizes(node *n, value *v) {
  node_list_length(n, v);
  return read_back_list(n->t, v, 0, INT64_MAX);
}

size_list node_offsets(node *n, value *v) {
  node_list_length(n, v);
  return read_back_list(n->t, v, INT64_MIN, INT64_MAX);
}

const expr *node_size(node *n, value *v) { return node_sizes(n, node_list(n, v, 1)).at[0]; }

const expr *node_condition(node *n, value *v) {
  if (v->dtype != DTYPE_BOOL) op_fail(n->t, "a condition is %s, not bool", dtype_name(v->dtype));
  const expr *condition = read_back_list(n->t, node_list(n, v, 1), 0, 1).at[0];
  return expr_is_constant(condition) ? size_of(n->t, condition->constant != 0) : condition;
}

int64_t node_constant_int(node *n, value *v) {
  node_require_constant(n, v);
  return node_constant_ints(n, node_list(n, v, 1)).at[0];
}

double node_constant_real(node *n, value *v) {
  node_require_constant(n, v);
  return stored_real(v->dtype, node_list(n, v, 1)->data, 0);
}

int_list node_moved_ints(node *n, const char *name, int position, int since) {
  value *v = node_optional_input(n, position);
  if (n->opset < since && v) op_fail(n->t, "'%s' is an attribute before opset %d, not an input", name, since);
  return n->opset < since ? node_ints(n, name) : v ? node_constant_ints(n, v) : (int_list){0};
}

value *node_moved_list(node *n, const char *name, int position, int since) {
  if (n->opset >= since) return node_optional_input(n, position);
  int_list ints = node_moved_ints(n, name, position, since);
  byte_span data = {(const uint8_t *)ints.at, (size_t)ints.count * sizeof *ints.at};
  return ints.at ? value_of_constant(n->t, &(host_tensor){"", DTYPE_I64, 1, {ints.count}, data}) : NULL;
}

uint32_t node_axis_set(node *n, int_list axes, int rank) {
  if (rank > MAX_RANK) op_refuse(n->t, "a rank of %d is over the limit of %d", rank, MAX_RANK);
  uint32_t set = 0;
  for (int i = 0; i < axes.count; i++) {
    uint32_t bit = UINT32_C(1) << checked_axis(n->t, axes.at[i], rank);
    if (set & bit) op_fail(n->t, "axis %lld is listed twice", (long long)axes.at[i]);
    set |= bit;
  }
  return set;
}

int node_axis_of(node *n, const value *v, int64_t if_absent) {
  return checked_axis(n->t, node_int(n, "axis", if_absent), v->shape.count);
}
