#include "frontend/onnx/fold.h"
#include "frontend/onnx/read_back.h"
#include "frontend/onnx/sizes.h"

#include <string.h>

enum { MAX_LIST_LENGTH = 1 << 16 };

value *node_optional_input(node *n, int position) {
  return position < n->input_count ? n->inputs[position] : NULL;
}

value *node_input(node *n, int position) {
  value *v = node_optional_input(n, position);
  if (!v) node_fail(n, "input %d is missing", position);
  return v;
}

value *node_input_alike(node *n, int position) {
  value *v = node_input(n, position);
  if (v->dtype != node_input(n, 0)->dtype)
    node_fail(n, "input %d is %s, but input 0 is %s", position, onnx_dtype_name(v->dtype),
              onnx_dtype_name(n->inputs[0]->dtype));
  return v;
}

value *node_optional_input_alike(node *n, int position) {
  return node_optional_input(n, position) ? node_input_alike(n, position) : NULL;
}

bool node_wants_output(const node *n, int position) {
  return position < n->output_count && *n->output_names->items[position];
}

void node_expect_rank(node *n, const value *v, int min, int max) {
  if (v->shape.count >= min && v->shape.count <= max) return;
  node_fail(n, "an input has the shape %s, but its rank must be %s%d", shape_text(n, &v->shape),
            min == max             ? ""
            : v->shape.count < min ? "at least "
                                   : "at most ",
            v->shape.count < min ? min : max);
}

void node_expect_integers(node *n, const value *v) {
  if (dtype_is_float(v->dtype) || dtype_is_coded(v->dtype) || v->dtype == ONNX_BOOL)
    node_fail(n, "an input is %s where integers are needed", onnx_dtype_name(v->dtype));
}

const onnx_attribute *node_attribute(node *n, const char *name, attribute_type type) {
  for (size_t i = 0; i < n->attributes.count; i++) {
    const onnx_attribute *attribute = &n->attributes.items[i];
    if (strcmp(attribute->name, name) != 0) continue;
    if (attribute->type != type) node_fail(n, "the attribute '%s' has the wrong type", name);
    if (attribute->ints.count > MAX_LIST_LENGTH) node_refuse(n, "the attribute '%s' is too long", name);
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
  if (!node_attribute(n, name, ATTRIBUTE_INT)) node_fail(n, "the attribute '%s' is missing", name);
  return node_int(n, name, 0);
}

double node_real(node *n, const char *name, double if_absent) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_FLOAT);
  return attribute ? attribute->floats.items[0] : if_absent;
}

const char *node_string(node *n, const char *name, const char *if_absent) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_STRING);
  return attribute ? arena_string(n->pool, (const char *)attribute->bytes.data, attribute->bytes.size)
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
  node_refuse(n, "%s = '%s' is not supported", name, chosen);
}

onnx_dtype node_dtype(node *n, const char *name, onnx_dtype if_absent) {
  int64_t dtype = node_int(n, name, ONNX_UNDEFINED);
  if (dtype == ONNX_UNDEFINED) dtype = if_absent;
  if (!dtype_bits(dtype) || (dtype_is_narrow(dtype) && !(onnx_op_table[n->kind].takes & TAKES_NARROW)))
    node_refuse(n, "the element type %s is not supported", onnx_dtype_name(dtype));
  return (onnx_dtype)dtype;
}

const onnx_graph *node_graph(node *n, const char *name, int input_count) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_GRAPH);
  if (!attribute || !attribute->graph) node_fail(n, "the attribute '%s' is missing", name);
  const onnx_graph *graph = attribute->graph;
  size_t given = (size_t)input_count;
  if (graph->inputs.count < given || graph->inputs.count > given + graph->initializers.count)
    node_fail(n, "its %s takes %zu inputs, not %d", name, graph->inputs.count, input_count);
  return graph;
}

/* Callers of the compiler find the input's name at the end of the first message. */
void node_refuse_unknown(node *n, const value *v, const char *what) {
  for (int64_t i = 0; v->elements && i < value_count(n, v); i++) refuse_if_read_back(n, v->elements[i]);
  if (v->source && !v->elements)
    node_refuse(n, "%s depends on the values in the input '%s'; fix them with --const %s=FILE", what,
                v->source, v->source);
  node_refuse(
      n,
      "%s depends on sizes or values that only the run knows; fix or bound the sizes with --dim or --shape",
      what);
}

void node_require_constant(node *n, value *v) {
  if (!fold_with_interpreter(n, v)) node_refuse_unknown(n, v, "a rank or an axis");
}

int node_list_length(node *n, value *v) {
  node_expect_integers(n, v);
  if (value_count(n, v) < 0) node_refuse_unknown(n, v, "a rank or an axis");
  if (value_count(n, v) > MAX_LIST_LENGTH) node_refuse(n, "a list of sizes or axes is too long");
  return (int)value_count(n, v);
}

value *node_list(node *n, value *v, int count) {
  if (value_count(n, v) == count) return v;
  const expr *length = dim_list_product(n->b->context, &v->shape);
  dim_list shape = dims_of(size_require_equal(n, length, size_of(n, count),
                                              "the length of an input and the length that it needs"));
  value *list = value_reshaped(n, v, &shape);
  list->source = v->source;
  return list;
}

int_list node_constant_ints(node *n, value *v) {
  node_require_constant(n, v);
  int count = node_list_length(n, v);
  int64_t *items = ARENA_NEW(n->pool, int64_t, (size_t)count);
  for (int i = 0; i < count; i++) items[i] = stored_int(v->dtype, v->data, (size_t)i);
  return (int_list){count, items};
}

size_list node_sizes(node *n, value *v) {
  node_list_length(n, v);
  return read_back_list(n, v, 0, INT64_MAX);
}

size_list node_offsets(node *n, value *v) {
  node_list_length(n, v);
  return read_back_list(n, v, INT64_MIN, INT64_MAX);
}

const expr *node_size(node *n, value *v) { return node_sizes(n, node_list(n, v, 1)).at[0]; }

const expr *node_condition(node *n, value *v) {
  if (v->dtype != ONNX_BOOL) node_fail(n, "a condition is %s, not bool", onnx_dtype_name(v->dtype));
  const expr *condition = read_back_list(n, node_list(n, v, 1), 0, 1).at[0];
  return expr_is_constant(condition) ? size_of(n, condition->constant != 0) : condition;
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
  if (n->opset < since && v) node_fail(n, "'%s' is an attribute before opset %d, not an input", name, since);
  return n->opset < since ? node_ints(n, name) : v ? node_constant_ints(n, v) : (int_list){0};
}

value *node_moved_list(node *n, const char *name, int position, int since) {
  if (n->opset >= since) return node_optional_input(n, position);
  int_list ints = node_moved_ints(n, name, position, since);
  byte_span data = {(const uint8_t *)ints.at, (size_t)ints.count * sizeof *ints.at};
  return ints.at ? value_of_constant(n, &(onnx_tensor){"", ONNX_INT64, 1, {ints.count}, data}) : NULL;
}

int node_axis(node *n, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    node_fail(n, "axis %lld is out of range for rank %d", (long long)axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

uint32_t node_axis_set(node *n, int_list axes, int rank) {
  if (rank > ONNX_MAX_RANK) node_refuse(n, "a rank of %d is over the limit of %d", rank, ONNX_MAX_RANK);
  uint32_t set = 0;
  for (int i = 0; i < axes.count; i++) {
    uint32_t bit = UINT32_C(1) << node_axis(n, axes.at[i], rank);
    if (set & bit) node_fail(n, "axis %lld is listed twice", (long long)axes.at[i]);
    set |= bit;
  }
  return set;
}
