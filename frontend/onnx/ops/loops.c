/* Loop and Scan. */
#include "frontend/onnx/loop.h"
#include "frontend/onnx/ops/views.h"
#include "frontend/onnx/read_back.h"

#include <string.h>

/* Exporters write the largest integer for a loop that only its condition ends. */
static const int64_t endless_count = INT64_C(1) << 48;

/* A body, whose states are the inputs that it also gives back. Those that it hands on untouched need not be
 * carried, and a weight among them stays a constant. */
typedef struct body {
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
static void find_states(node *n, body *b, int first) {
  b->graph = node_graph(n, "body", b->input_count);
  int available = (int)b->graph->outputs.count - b->first_output;
  if (available < b->state_count || available < n->output_count) node_fail(n, "its body has too few outputs");
  b->initial = ARENA_NEW(n->pool, value *, (size_t)b->state_count);
  b->is_carried = ARENA_NEW(n->pool, bool, (size_t)b->state_count);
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
static value **run_body(node *n, const body *b, loop plan) {
  value **initial = ARENA_NEW(n->pool, value *, (size_t)b->state_count);
  for (int i = 0; i < b->state_count; i++)
    if (b->is_carried[i]) initial[plan.carried_count++] = b->initial[i];
  plan.initial = initial;
  plan.stacked_count = stacked_count(n, b);
  value **results = compute_loop(n, &plan);
  value **outputs = ARENA_NEW(n->pool, value *, (size_t)(b->state_count + plan.stacked_count));
  for (int i = 0, at = 0; i < b->state_count + plan.stacked_count; i++)
    outputs[i] = i >= b->state_count || b->is_carried[i] ? results[at++] : b->initial[i];
  return outputs;
}

/* A body may declare its counter or its condition with the shape [1]. */
static value *declared_scalar(node *n, const onnx_input *input, onnx_dtype dtype, const expr *element) {
  dim_list shape = dims_repeat(size_of(n, 1), input->dims.count == 1);
  return value_of_integers(n, dtype, &shape, &element);
}

static void loop_iteration(node *n, iteration *step, void *state) {
  const body *b = state;
  value **arguments = ARENA_NEW(n->pool, value *, (size_t)b->input_count);
  arguments[0] = declared_scalar(n, &b->graph->inputs.items[0], ONNX_INT64, step->counter);
  arguments[1] = declared_scalar(n, &b->graph->inputs.items[1], ONNX_BOOL, size_of(n, 1));
  value **outputs = import_body(n, b, step, arguments);
  if (b->is_tested) step->continues = node_condition(n, outputs[0]);
}

void import_loop(node *n) {
  value *limit = node_optional_input(n, 0), *condition = node_optional_input(n, 1);
  body b = {.first_input = 2, .first_output = 1, .is_tested = condition || !limit};
  b.state_count = n->input_count > 2 ? n->input_count - 2 : 0;
  b.input_count = 2 + b.state_count;
  find_states(n, &b, 2);
  loop plan = {.body = loop_iteration, .state = &b};
  if (limit) plan.count = size_max(n, node_offsets(n, node_list(n, limit, 1)).at[0], size_of(n, 0));
  if (limit && plan.count->min >= endless_count) plan.count = NULL;
  if (condition) plan.enters = node_condition(n, condition);
  value **outputs = run_body(n, &b, plan);
  for (int i = 0; i < n->output_count; i++) n->outputs[i] = outputs[i];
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
static int_list scan_attribute(node *n, const char *name, int count) {
  int_list list = node_ints(n, name);
  if (list.at && list.count != count) node_fail(n, "'%s' has %d items, not %d", name, list.count, count);
  return list;
}

static int64_t item_or_zero(int_list list, int position) { return list.at ? list.at[position] : 0; }

static int scanned_axis(node *n, const scan *s, int position) {
  return node_axis(n, item_or_zero(s->axes, position), s->scanned[position]->shape.count);
}

static const expr *in_direction(int64_t is_backward, const expr *position, const expr *length) {
  return is_backward ? expr_sub(expr_add_int(length, -1), position) : position;
}

static void scan_iteration(node *n, iteration *step, void *state) {
  const scan *s = state;
  value **arguments = ARENA_NEW(n->pool, value *, (size_t)s->body.input_count);
  for (int i = 0; i < s->scanned_count; i++) {
    const expr *position = in_direction(item_or_zero(s->directions, i), step->counter, s->length);
    arguments[s->body.state_count + i] = value_at(n, s->scanned[i], scanned_axis(n, s, i), position);
  }
  import_body(n, &s->body, step, arguments);
}

static value **run_scan(node *n, scan *s) {
  return run_body(n, &s->body, (loop){.count = s->length, .body = scan_iteration, .state = s});
}

static value *place_stack(node *n, value *stack, int64_t listed_axis, int64_t is_backward) {
  int axis = node_axis(n, listed_axis, stack->shape.count);
  if (!axis && !is_backward) return stack;
  uint32_t others = ~axis_range(axis, axis + 1);
  dim_list item = dims_slice(&stack->shape, 1, stack->shape.count);
  dim_list shape = dims_replace(dims_repeat(stack->shape.at[0], stack->shape.count), others, &item);
  dim_list point = begin_tensor(n, &shape), within = dims_pick(&point, others);
  dim_list source =
      dims_concat(n, dims_of(in_direction(is_backward, point.at[axis], shape.at[axis])), &within);
  return end_view(n, stack, &source);
}

static value *padded_to(node *n, value *stack, const expr *length) {
  dim_list shape = stack->shape;
  shape.at[0] = length;
  dim_list point = begin_tensor(n, &shape);
  ir_value *is_inside = build_less(n->b, point.at[0], stack->shape.at[0]);
  return end_tensor(n, stack->dtype,
                    value_load_if(n, is_inside, stack, &point, scalar_constant(n, stack->dtype, 0)));
}

/* In opset 8 every tensor has a batch axis first, and each of its items is scanned by itself. */
static void batch_iteration(node *n, iteration *step, void *state) {
  const scan *whole = state;
  scan item = *whole;
  item.body.initial = ARENA_NEW(n->pool, value *, (size_t)item.body.state_count);
  item.scanned = ARENA_NEW(n->pool, value *, (size_t)item.scanned_count);
  for (int i = 0; i < item.body.state_count; i++)
    item.body.initial[i] = value_at(n, whole->body.initial[i], 0, step->counter);
  for (int i = 0; i < item.scanned_count; i++)
    item.scanned[i] = value_at(n, whole->scanned[i], 0, step->counter);
  if (whole->lengths) {
    item.length = node_size(n, value_at(n, whole->lengths, 0, step->counter));
    size_require(n, expr_sub(whole->length, size_require_valid(n, item.length)),
                 "a length is past the end of the sequence");
  }
  value **outputs = run_scan(n, &item);
  for (int i = 0; i < n->output_count; i++)
    step->results[i] = i < item.body.state_count ? outputs[i] : padded_to(n, outputs[i], whole->length);
}

static value **run_batched_scan(node *n, scan *s) {
  s->directions = scan_attribute(n, "directions", s->scanned_count);
  s->lengths = node_optional_input(n, 0);
  if (s->lengths) node_expect_rank(n, s->lengths, 1, 1);
  for (int i = 0; i < s->scanned_count; i++) {
    node_expect_rank(n, s->scanned[i], 2, ONNX_MAX_RANK);
    const expr *length = s->scanned[i]->shape.at[1];
    s->length = i ? size_require_equal(n, s->length, length, "the lengths of the scanned inputs") : length;
  }
  const expr *batch = s->scanned[0]->shape.at[0];
  for (int i = !s->lengths; i < n->input_count; i++) {
    node_expect_rank(n, n->inputs[i], 1, ONNX_MAX_RANK);
    batch = size_require_equal(n, batch, n->inputs[i]->shape.at[0], "the batch sizes");
  }
  return compute_loop(
      n, &(loop){.count = batch, .stacked_count = n->output_count, .body = batch_iteration, .state = s});
}

static value **run_plain_scan(node *n, scan *s) {
  int count = (int)s->body.graph->outputs.count - s->body.state_count;
  int_list axes = scan_attribute(n, "scan_output_axes", count);
  int_list directions = scan_attribute(n, "scan_output_directions", count);
  s->axes = scan_attribute(n, "scan_input_axes", s->scanned_count);
  s->directions = scan_attribute(n, "scan_input_directions", s->scanned_count);
  for (int i = 0; i < s->scanned_count; i++) {
    const expr *length = s->scanned[i]->shape.at[scanned_axis(n, s, i)];
    s->length = i ? size_require_equal(n, s->length, length, "the lengths of the scanned inputs") : length;
  }
  value **outputs = run_scan(n, s), **stacks = outputs + s->body.state_count;
  for (int i = 0; i < stacked_count(n, &s->body); i++)
    stacks[i] = place_stack(n, stacks[i], item_or_zero(axes, i), item_or_zero(directions, i));
  return outputs;
}

void import_scan(node *n) {
  int first = n->opset < 9, given = n->input_count - first;
  int64_t scanned_count = node_required_int(n, "num_scan_inputs");
  if (scanned_count < 1 || scanned_count > given) node_fail(n, "num_scan_inputs must be from 1 to %d", given);
  scan s = {.body = {.state_count = given - (int)scanned_count, .input_count = given},
            .scanned_count = (int)scanned_count};
  find_states(n, &s.body, first);
  s.scanned = ARENA_NEW(n->pool, value *, (size_t)s.scanned_count);
  for (int i = 0; i < s.scanned_count; i++) s.scanned[i] = node_input(n, first + s.body.state_count + i);
  value **outputs = first ? run_batched_scan(n, &s) : run_plain_scan(n, &s);
  for (int i = 0; i < n->output_count; i++) n->outputs[i] = outputs[i];
}
