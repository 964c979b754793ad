/* Loop and Scan. */
#include "frontend/onnx/node.h"
#include "frontend/tensor/compound.h"

#include <string.h>

/* Exporters write the largest integer for a loop that only its condition ends. */
static const int64_t endless_count = INT64_C(1) << 48;

/* A body, whose states are the inputs that it also gives back. Those that it hands on untouched need not be
 * carried, and a weight among them stays a constant. */
typedef struct body {
  node *n;
  const onnx_graph *graph;
  int first_input, first_output; /* where the states start */
  int state_count, input_count;
  value **initial;
  bool *is_carried;
  bool is_tested; /* a Loop's condition output counts */
} body;

static bool is_handed_on(const onnx_graph *graph, const char *input, const char *output) {
  for (size_t i = graph->nodes.count; i-- > 0;) {
    const onnx_node *step = &graph->nodes.items[i];
    if (!*step->domain && strcmp(step->op_type, "Identity") == 0 && step->inputs.count == 1 &&
        step->outputs.count == 1 && strcmp(step->outputs.items[0], output) == 0)
      output = step->inputs.items[0];
  }
  return strcmp(input, output) == 0;
}

/* The states are the node's inputs from `first` on. */
static void find_states(builder *t, node *n, body *b, int first) {
  b->n = n;
  b->graph = node_graph(n, "body", b->input_count);
  int available = (int)b->graph->outputs.count - b->first_output;
  if (available < b->state_count || available < n->output_count) op_fail(t, "its body has too few outputs");
  b->initial = ARENA_NEW(t->pool, value *, (size_t)b->state_count);
  b->is_carried = ARENA_NEW(t->pool, bool, (size_t)b->state_count);
  for (int i = 0; i < b->state_count; i++) {
    b->initial[i] = node_input(n, first + i);
    b->is_carried[i] = !is_handed_on(b->graph, b->graph->inputs.items[b->first_input + i].name,
                                     b->graph->outputs.items[b->first_output + i]);
  }
}

static int stacked_count(const node *n, const body *b) {
  return n->output_count > b->state_count ? n->output_count - b->state_count : 0;
}

/* `arguments` lacks only the states. Returns all the outputs of the graph. */
static value **import_body(node *n, const body *b, iteration *step, value **arguments) {
  for (int i = 0, at = 0; i < b->state_count; i++)
    arguments[b->first_input + i] = b->is_carried[i] ? step->carried[at++] : b->initial[i];
  value **outputs = node_import_graph(n, b->graph, arguments, b->input_count);
  for (int i = 0, at = 0; i < b->state_count + stacked_count(n, b); i++)
    if (i >= b->state_count || b->is_carried[i]) step->results[at++] = outputs[b->first_output + i];
  return outputs;
}

/* Returns the last value of every state, then the stacked outputs. */
static value **run_body(builder *t, node *n, const body *b, loop plan) {
  value **initial = ARENA_NEW(t->pool, value *, (size_t)b->state_count);
  for (int i = 0; i < b->state_count; i++)
    if (b->is_carried[i]) initial[plan.carried_count++] = b->initial[i];
  plan.initial = initial;
  plan.stacked_count = stacked_count(n, b);
  value **results = compute_loop_of_any_values(t, &plan);
  value **outputs = ARENA_NEW(t->pool, value *, (size_t)(b->state_count + plan.stacked_count));
  for (int i = 0, at = 0; i < b->state_count + plan.stacked_count; i++)
    outputs[i] = i >= b->state_count || b->is_carried[i] ? results[at++] : b->initial[i];
  return outputs;
}

/* A body may declare its counter or its condition with the shape [1]. */
static value *declared_scalar(builder *t, const declared_input *input, data_type dtype, const expr *element) {
  dim_list shape = dims_repeat(size_of(t, 1), input->dims.count == 1);
  return value_of_integers(t, dtype, &shape, &element);
}

static void loop_iteration(iteration *step, void *state) {
  const body *b = state;
  node *n = b->n;
  value **arguments = ARENA_NEW(n->t->pool, value *, (size_t)b->input_count);
  arguments[0] = declared_scalar(n->t, &b->graph->inputs.items[0], DTYPE_I64, step->counter);
  arguments[1] = declared_scalar(n->t, &b->graph->inputs.items[1], DTYPE_BOOL, size_of(n->t, 1));
  value **outputs = import_body(n, b, step, arguments);
  if (b->is_tested) step->continues = node_condition(n, outputs[0]);
}

value *import_loop(builder *t, node *n) {
  value *limit = node_optional_input(n, 0), *condition = node_optional_input(n, 1);
  body b = {.first_input = 2, .first_output = 1, .is_tested = condition || !limit};
  b.state_count = n->input_count > 2 ? n->input_count - 2 : 0;
  b.input_count = 2 + b.state_count;
  find_states(t, n, &b, 2);
  loop plan = {.body = loop_iteration, .state = &b};
  if (limit) plan.count = size_max(t, node_offsets(n, node_list(n, limit, 1)).at[0], size_of(t, 0));
  if (limit && plan.count->min >= endless_count) plan.count = NULL;
  if (condition) plan.enters = node_condition(n, condition);
  value **outputs = run_body(t, n, &b, plan);
  for (int i = 0; i < n->output_count; i++) n->outputs[i] = outputs[i];
  return n->outputs[0];
}

typedef struct scan {
  body body;
  int scanned_count;
  value **scanned;
  int_list axes, directions;
  const expr *length;
  value *lengths; /* per batch, in opset 8 */
} scan;

/* NULL if absent, and otherwise of `count` items. */
static int_list scan_attribute(builder *t, node *n, const char *name, int count) {
  int_list list = node_ints(n, name);
  if (list.at && list.count != count) op_fail(t, "'%s' has %d items, not %d", name, list.count, count);
  return list;
}

static int64_t item_or_zero(int_list list, int position) { return list.at ? list.at[position] : 0; }

static int scanned_axis(builder *t, const scan *s, int position) {
  return checked_axis(t, item_or_zero(s->axes, position), s->scanned[position]->shape.count);
}

static const expr *in_direction(int64_t is_backward, const expr *position, const expr *length) {
  return is_backward ? expr_sub(expr_add_int(length, -1), position) : position;
}

static void scan_iteration(iteration *step, void *state) {
  const scan *s = state;
  node *n = s->body.n;
  value **arguments = ARENA_NEW(n->t->pool, value *, (size_t)s->body.input_count);
  for (int i = 0; i < s->scanned_count; i++) {
    const expr *position = in_direction(item_or_zero(s->directions, i), step->counter, s->length);
    arguments[s->body.state_count + i] = value_at(n->t, s->scanned[i], scanned_axis(n->t, s, i), position);
  }
  import_body(n, &s->body, step, arguments);
}

static value **run_scan(builder *t, node *n, scan *s) {
  return run_body(t, n, &s->body, (loop){.count = s->length, .body = scan_iteration, .state = s});
}

static value *place_stack(builder *t, value *stack, int64_t listed_axis, int64_t is_backward) {
  int axis = checked_axis(t, listed_axis, stack->shape.count);
  if (!axis && !is_backward) return stack;
  uint32_t others = ~axis_bit(axis);
  dim_list item = dims_slice(&stack->shape, 1, stack->shape.count);
  dim_list shape = dims_replace(dims_repeat(stack->shape.at[0], stack->shape.count), others, &item);
  dim_list point = begin_tensor(t, &shape), within = dims_pick(&point, others);
  dim_list source =
      dims_concat(t, dims_of(in_direction(is_backward, point.at[axis], shape.at[axis])), &within);
  return end_view(t, stack, &source);
}

static value *padded_to(builder *t, value *stack, const expr *length) {
  dim_list shape = stack->shape;
  shape.at[0] = length;
  dim_list point = begin_tensor(t, &shape);
  ir_value *is_inside = build_less(t->b, point.at[0], stack->shape.at[0]);
  return end_tensor(t, stack->dtype, value_load_or_0(t, is_inside, stack, &point));
}

/* In opset 8 every tensor has a batch axis first, and each of its items is scanned by itself. */
static void batch_iteration(iteration *step, void *state) {
  const scan *whole = state;
  node *n = whole->body.n;
  builder *t = n->t;
  scan item = *whole;
  item.body.initial = ARENA_NEW(t->pool, value *, (size_t)item.body.state_count);
  item.scanned = ARENA_NEW(t->pool, value *, (size_t)item.scanned_count);
  for (int i = 0; i < item.body.state_count; i++)
    item.body.initial[i] = value_at(t, whole->body.initial[i], 0, step->counter);
  for (int i = 0; i < item.scanned_count; i++)
    item.scanned[i] = value_at(t, whole->scanned[i], 0, step->counter);
  if (whole->lengths) {
    item.length = node_size(n, value_at(t, whole->lengths, 0, step->counter));
    size_require(t, expr_sub(whole->length, size_require_valid(t, item.length)),
                 "a length is past the end of the sequence");
  }
  value **outputs = run_scan(t, n, &item);
  for (int i = 0; i < n->output_count; i++) value_expect_kind(t, outputs[i], VALUE_TENSOR, "a state");
  for (int i = 0; i < n->output_count; i++)
    step->results[i] = i < item.body.state_count ? outputs[i] : padded_to(t, outputs[i], whole->length);
}

static value **run_batched_scan(builder *t, node *n, scan *s) {
  s->directions = scan_attribute(t, n, "directions", s->scanned_count);
  s->lengths = node_optional_input(n, 0);
  if (s->lengths) value_expect_rank(t, s->lengths, 1);
  for (int i = 0; i < s->scanned_count; i++) {
    value_expect_ranks(t, s->scanned[i], 2, MAX_RANK);
    const expr *length = s->scanned[i]->shape.at[1];
    s->length = i ? size_require_equal(t, s->length, length, "the lengths of the scanned inputs") : length;
  }
  const expr *batch = s->scanned[0]->shape.at[0];
  for (int i = !s->lengths; i < n->input_count; i++) {
    value_expect_ranks(t, n->inputs[i], 1, MAX_RANK);
    batch = size_require_equal(t, batch, n->inputs[i]->shape.at[0], "the batch sizes");
  }
  return compute_loop(
      t, &(loop){.count = batch, .stacked_count = n->output_count, .body = batch_iteration, .state = s});
}

static value **run_plain_scan(builder *t, node *n, scan *s) {
  int count = (int)s->body.graph->outputs.count - s->body.state_count;
  int_list axes = scan_attribute(t, n, "scan_output_axes", count);
  int_list directions = scan_attribute(t, n, "scan_output_directions", count);
  s->axes = scan_attribute(t, n, "scan_input_axes", s->scanned_count);
  s->directions = scan_attribute(t, n, "scan_input_directions", s->scanned_count);
  for (int i = 0; i < s->scanned_count; i++) {
    const expr *length = s->scanned[i]->shape.at[scanned_axis(t, s, i)];
    s->length = i ? size_require_equal(t, s->length, length, "the lengths of the scanned inputs") : length;
  }
  value **outputs = run_scan(t, n, s), **stacks = outputs + s->body.state_count;
  for (int i = 0; i < stacked_count(n, &s->body); i++)
    stacks[i] = place_stack(t, stacks[i], item_or_zero(axes, i), item_or_zero(directions, i));
  return outputs;
}

value *import_scan(builder *t, node *n) {
  int first = n->opset < 9, given = n->input_count - first;
  int64_t scanned_count = node_required_int(n, "num_scan_inputs");
  if (scanned_count < 1 || scanned_count > given) op_fail(t, "num_scan_inputs must be from 1 to %d", given);
  scan s = {.body = {.state_count = given - (int)scanned_count, .input_count = given},
            .scanned_count = (int)scanned_count};
  find_states(t, n, &s.body, first);
  s.scanned = ARENA_NEW(t->pool, value *, (size_t)s.scanned_count);
  for (int i = 0; i < s.scanned_count; i++) s.scanned[i] = node_input(n, first + s.body.state_count + i);
  value **outputs = first ? run_batched_scan(t, n, &s) : run_plain_scan(t, n, &s);
  for (int i = 0; i < n->output_count; i++) n->outputs[i] = outputs[i];
  return n->outputs[0];
}
