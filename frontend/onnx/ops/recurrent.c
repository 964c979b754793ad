/* RNN, GRU and LSTM. For each direction, one contraction projects the inputs of all the steps and adds the
 * biases. A host loop then takes one dispatch per step for an RNN, and two for the others. The states of
 * 16-bit floats are kept in f32. */
#include "frontend/onnx/ops/elementwise.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/quantize.h"

enum { INPUT_X, INPUT_W, INPUT_R, INPUT_BIAS, INPUT_LENGTHS, INPUT_HIDDEN, INPUT_CELL, INPUT_PEEPHOLES };
enum {
  INPUT_W_SCALE = INPUT_PEEPHOLES + 1,
  INPUT_R_SCALE = INPUT_W_SCALE + 2
}; /* each before its zero points */
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CELL, LSTM_GATES };
enum { GRU_UPDATE, GRU_RESET, GRU_HIDDEN, GRU_GATES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MAX_ACTIVATIONS = 3 };

typedef struct layer {
  data_type dtype; /* of the arithmetic */
  const expr *steps, *batch, *width, *hidden;
  int gate_count, state_count, direction_count;
  bool is_batch_first, resets_last, couples_gates, clips;
  bool is_quantized; /* W and R are bytes, and what they multiply is quantized over its range */
  double clip;
  value *lengths; /* checked, or NULL */
} layer;

typedef struct pass {
  node *n;
  const layer *layer;
  const expr *direction;
  bool is_reversed;
  named_activation activations[MAX_ACTIVATIONS];
  value *projected; /* [step, batch, gate * hidden] */
  const expr *time; /* in the loop's body */
  value **results;  /* the last states, then the hidden state of each step in the order taken */
} pass;

static const expr *gate_column(const layer *l, int gate, const expr *unit) {
  return expr_add(expr_mul_int(l->hidden, gate), unit);
}

static ir_value *load_parameter(builder *t, node *n, const pass *p, int input, const expr *position) {
  value *v = node_optional_input(n, input);
  return v ? value_load(t, v, &(dim_list){2, {p->direction, position}})
           : scalar_constant(t, p->layer->dtype, 0);
}

static ir_value *load_recurrent_bias(builder *t, node *n, const pass *p, const expr *column) {
  return load_parameter(t, n, p, INPUT_BIAS, gate_column(p->layer, p->layer->gate_count, column));
}

static ir_value *add_biases(builder *t, node *n, const pass *p, ir_value *sum, const expr *column) {
  if (!node_optional_input(n, INPUT_BIAS)) return sum;
  ir_value *recurrent = load_recurrent_bias(t, n, p, column);
  if (p->layer->resets_last) /* the reset gate scales that part of the bias */
    recurrent = build_select(t->b, build_less(t->b, column, expr_mul_int(p->layer->hidden, GRU_HIDDEN)),
                             recurrent, scalar_like(t, sum, 0));
  return plus(t, sum, plus(t, load_parameter(t, n, p, INPUT_BIAS, column), recurrent));
}

/* `x` times W or R. */
static value *multiply_by_bytes(builder *t, node *n, const pass *p, value *x, int input) {
  value *parameters[2];
  for (int i = 0; i < 2; i++) {
    value *given = node_input(n, (input == INPUT_W ? INPUT_W_SCALE : INPUT_R_SCALE) + i);
    value_expect_ranks(t, given, 1, 2);
    size_require_equal(t, given->shape.at[0], size_of(t, p->layer->direction_count),
                       "the first size of a scale or a zero point and the directions");
    parameters[i] = value_at(t, given, 0, p->direction);
  }
  value *weights = value_with_axis_moved(t, value_at(t, n->inputs[input], 0, p->direction), 0, 1);
  return compute_dynamic_matmul(t, x, weights, (quantization){.scale = parameters[0], .zero = parameters[1]},
                                DTYPE_F32);
}

static value *project_inputs(builder *t, node *n, const pass *p) {
  const layer *l = p->layer;
  if (l->is_quantized) {
    value *products = multiply_by_bytes(t, n, p, n->inputs[INPUT_X], INPUT_W);
    dim_list point = begin_tensor(t, &products->shape);
    return end_tensor(t, l->dtype, add_biases(t, n, p, value_load(t, products, &point), point.at[2]));
  }
  const expr *columns = expr_mul_int(l->hidden, l->gate_count);
  contraction c =
      begin_product(t, (dim_list){2, {l->steps, l->batch}}, dims_of(columns), dims_of(l->width), l->dtype);
  dim_list point = {3, {c.rows.at[l->is_batch_first], c.rows.at[!l->is_batch_first], c.depth.at[0]}};
  contraction_yield(t, &c, value_load_stored(t, n->inputs[INPUT_X], &point));
  point = (dim_list){3, {p->direction, c.columns.at[0], c.depth.at[0]}};
  contraction_yield(t, &c, value_load_stored(t, n->inputs[INPUT_W], &point));
  ir_value *sum = add_biases(t, n, p, c.sum, c.columns.at[0]);
  point = dims_concat(t, c.rows, &c.columns);
  return end_contraction(t, &c, sum, &(dim_list){3, {l->steps, l->batch, columns}}, &point);
}

/* Starts the product of a state with the recurrent weights of some gates, up to its left operand. */
static contraction begin_recurrence(builder *t, const layer *l, int gate_count) {
  return begin_product(t, dims_of(l->batch), dims_of(expr_mul_int(l->hidden, gate_count)), dims_of(l->hidden),
                       l->dtype);
}

/* Goes on to its epilogue, and returns the point there. */
static dim_list multiply_by_weights(builder *t, node *n, const pass *p, contraction *c, ir_value *state,
                                    int first_gate) {
  contraction_yield(t, c, state);
  dim_list point = {3, {p->direction, gate_column(p->layer, first_gate, c->columns.at[0]), c->depth.at[0]}};
  contraction_yield(t, c, value_load(t, n->inputs[INPUT_R], &point));
  return dims_concat(t, c->rows, &c->columns);
}

static ir_value *load_gate(builder *t, const layer *l, value *gates, int gate, const dim_list *point) {
  return value_load(t, gates, &(dim_list){2, {point->at[0], gate_column(l, gate, point->at[1])}});
}

static ir_value *load_projected(builder *t, const pass *p, int gate, const dim_list *point) {
  return value_load(t, p->projected,
                    &(dim_list){3, {p->time, point->at[0], gate_column(p->layer, gate, point->at[1])}});
}

/* The hidden state times the recurrent weights of the first gates. */
static value *multiply_hidden(builder *t, node *n, const pass *p, value *hidden, int gate_count) {
  if (p->layer->is_quantized) return multiply_by_bytes(t, n, p, hidden, INPUT_R);
  contraction c = begin_recurrence(t, p->layer, gate_count);
  dim_list point = dims_concat(t, c.rows, &c.depth),
           shape = {2, {p->layer->batch, expr_mul_int(p->layer->hidden, gate_count)}};
  point = multiply_by_weights(t, n, p, &c, value_load(t, hidden, &point), 0);
  return end_contraction(t, &c, c.sum, &shape, &point);
}

static ir_value *sum_of_gate(builder *t, const pass *p, value *products, int gate, const dim_list *point) {
  ir_value *projected = load_projected(t, p, gate, point);
  return plus(t, projected, load_gate(t, p->layer, products, gate, point));
}

static ir_value *activate(builder *t, const pass *p, int position, ir_value *x) {
  if (p->layer->clips) x = clamped(t, x, -p->layer->clip, p->layer->clip);
  return apply_named_activation(t, &p->activations[position], x);
}

/* `within` where `time` is a step of the sequence, and otherwise `beyond`. */
static ir_value *by_length(builder *t, const layer *l, const expr *time, const expr *item, ir_value *within,
                           ir_value *beyond) {
  if (!l->lengths) return within;
  ir_value *length = value_load_item(t, l->lengths, item);
  return build_select(t->b, scalar_less(t, DTYPE_I32, scalar_of_index(t, time, DTYPE_I32), length), within,
                      beyond);
}

static ir_value *next_state(builder *t, const pass *p, value *old, const dim_list *point, ir_value *next) {
  return by_length(t, p->layer, p->time, point->at[0], next, value_load(t, old, point));
}

static value *step_rnn(builder *t, node *n, const pass *p, value *hidden) {
  contraction c = begin_recurrence(t, p->layer, 1);
  dim_list point = dims_concat(t, c.rows, &c.depth);
  point = multiply_by_weights(t, n, p, &c, value_load(t, hidden, &point), 0);
  ir_value *next = activate(t, p, 0, plus(t, c.sum, load_projected(t, p, 0, &point)));
  return end_contraction(t, &c, next_state(t, p, hidden, &point, next), &hidden->shape, &point);
}

static ir_value *blend_gru(builder *t, const pass *p, value *hidden, const dim_list *point, ir_value *update,
                           ir_value *recurrent) {
  ir_value *fresh = activate(t, p, 1, plus(t, load_projected(t, p, GRU_HIDDEN, point), recurrent));
  fresh = times(t, minus(t, scalar_like(t, update, 1), update), fresh);
  return next_state(t, p, hidden, point, plus(t, fresh, times(t, update, value_load(t, hidden, point))));
}

static value *step_gru_resetting_last(builder *t, node *n, const pass *p, value *hidden) {
  value *products = multiply_hidden(t, n, p, hidden, GRU_GATES);
  dim_list point = begin_tensor(t, &hidden->shape);
  ir_value *update = activate(t, p, 0, sum_of_gate(t, p, products, GRU_UPDATE, &point));
  ir_value *reset = activate(t, p, 0, sum_of_gate(t, p, products, GRU_RESET, &point));
  ir_value *bias = load_recurrent_bias(t, n, p, gate_column(p->layer, GRU_HIDDEN, point.at[1]));
  ir_value *recurrent = times(t, reset, plus(t, load_gate(t, p->layer, products, GRU_HIDDEN, &point), bias));
  return end_tensor(t, p->layer->dtype, blend_gru(t, p, hidden, &point, update, recurrent));
}

/* The first product's epilogue gives the update gate, and beside it the hidden state times the reset gate. */
static value *step_gru(builder *t, node *n, const pass *p, value *hidden) {
  const layer *l = p->layer;
  contraction c = begin_recurrence(t, l, GRU_HIDDEN);
  dim_list point = dims_concat(t, c.rows, &c.depth);
  point = multiply_by_weights(t, n, p, &c, value_load(t, hidden, &point), 0);
  ir_value *gate = activate(t, p, 0, plus(t, c.sum, load_projected(t, p, 0, &point)));
  dim_list unit = {2, {point.at[0], expr_sub(point.at[1], l->hidden)}};
  ir_value *is_reset = build_less(t->b, size_of(t, -1), unit.at[1]);
  gate = times(t, gate, value_load_if(t, is_reset, hidden, &unit, scalar_like(t, gate, 1)));
  value *gates =
      end_contraction(t, &c, gate, &(dim_list){2, {l->batch, expr_mul_int(l->hidden, GRU_HIDDEN)}}, &point);

  c = begin_recurrence(t, l, 1);
  point = dims_concat(t, c.rows, &c.depth);
  point = multiply_by_weights(t, n, p, &c, load_gate(t, l, gates, GRU_RESET, &point), GRU_HIDDEN);
  ir_value *next = blend_gru(t, p, hidden, &point, load_gate(t, l, gates, GRU_UPDATE, &point), c.sum);
  return end_contraction(t, &c, next, &hidden->shape, &point);
}

static ir_value *lstm_gate(builder *t, node *n, const pass *p, value *products, int gate,
                           const dim_list *point, ir_value *cell) {
  ir_value *sum = sum_of_gate(t, p, products, gate, point);
  if (node_optional_input(n, INPUT_PEEPHOLES))
    sum = plus(
        t, sum,
        times(t, cell, load_parameter(t, n, p, INPUT_PEEPHOLES, gate_column(p->layer, gate, point->at[1]))));
  return activate(t, p, 0, sum);
}

/* One map with two results makes both states. */
static void step_lstm(builder *t, node *n, const pass *p, value *const *states, value **out_states) {
  value *products = multiply_hidden(t, n, p, states[0], LSTM_GATES);
  dim_list point = begin_tensor(t, &states[0]->shape);
  ir_value *cell = value_load(t, states[1], &point),
           *input = lstm_gate(t, n, p, products, LSTM_INPUT, &point, cell);
  ir_value *forget = p->layer->couples_gates ? minus(t, scalar_like(t, input, 1), input)
                                             : lstm_gate(t, n, p, products, LSTM_FORGET, &point, cell);
  ir_value *fresh = times(t, input, activate(t, p, 1, sum_of_gate(t, p, products, LSTM_CELL, &point)));
  cell = plus(t, times(t, forget, cell), fresh);
  ir_value *output = lstm_gate(t, n, p, products, LSTM_OUTPUT, &point, cell);
  ir_value *next[] = {times(t, output, apply_named_activation(t, &p->activations[2], cell)), cell};
  for (int i = 0; i < 2; i++) {
    update_target state = update_fresh(t, p->layer->dtype, &states[i]->shape);
    update_store(t, state, &point, next_state(t, p, states[i], &point, next[i]));
    out_states[i] = state.result;
  }
  end_region(t->b);
}

/* Also gives the turn in which a step is taken. */
static const expr *time_of(const pass *p, const expr *turn) {
  return p->is_reversed ? expr_sub(expr_add_int(p->layer->steps, -1), turn) : turn;
}

static void take_step(iteration *step, void *state) {
  pass *p = state;
  node *n = p->n;
  p->time = time_of(p, step->counter);
  if (n->kind == KIND_LSTM)
    step_lstm(n->t, n, p, step->carried, step->results);
  else
    step->results[0] = (n->kind == KIND_RNN     ? step_rnn
                        : p->layer->resets_last ? step_gru_resetting_last
                                                : step_gru)(n->t, n, p, step->carried[0]);
  if (node_wants_output(n, 0)) step->results[p->layer->state_count] = step->results[0];
}

/* The shape of a state input or output, or a point of one. */
static dim_list state_axes(const layer *l, const expr *direction, const expr *item, const expr *unit) {
  return (dim_list){3, {l->is_batch_first ? item : direction, l->is_batch_first ? direction : item, unit}};
}

static value *initial_state(builder *t, const pass *p, value *given) {
  const layer *l = p->layer;
  dim_list point = begin_tensor(t, &(dim_list){2, {l->batch, l->hidden}});
  point = state_axes(l, p->direction, point.at[0], point.at[1]);
  return end_tensor(t, l->dtype, given ? value_load(t, given, &point) : scalar_constant(t, l->dtype, 0));
}

static void run_pass(builder *t, node *n, pass *p) {
  value *initial[2];
  for (int i = 0; i < p->layer->state_count; i++)
    initial[i] = initial_state(t, p, node_optional_input(n, INPUT_HIDDEN + i));
  p->n = n;
  p->projected = project_inputs(t, n, p);
  p->results = compute_loop(t, &(loop){.count = p->layer->steps,
                                       .initial = initial,
                                       .carried_count = p->layer->state_count,
                                       .stacked_count = node_wants_output(n, 0),
                                       .body = take_step,
                                       .state = p});
}

/* `time` is NULL for a last state. */
static ir_value *load_result(builder *t, const pass *p, int position, const expr *time, const expr *item,
                             const expr *unit) {
  dim_list point = {2, {item, unit}};
  if (time) point = dims_concat(t, dims_of(time_of(p, time)), &point);
  ir_value *element = value_load(t, p->results[position], &point);
  return by_length(t, p->layer, time ? time : size_of(t, 0), item, element, scalar_like(t, element, 0));
}

static value *end_with_results(builder *t, node *n, const pass *passes, int position, const expr *time,
                               const dim_list *state_point) {
  const layer *l = passes[0].layer;
  dim_list at = state_axes(l, state_point->at[0], state_point->at[1], state_point->at[2]);
  if (l->direction_count == 2) begin_if(t->b, build_less(t->b, at.at[0], size_of(t, 1)));
  ir_value *element = load_result(t, &passes[0], position, time, at.at[1], at.at[2]);
  if (l->direction_count == 2) {
    begin_else(t->b, &element, 1);
    element = end_region_yielding(t->b, load_result(t, &passes[1], position, time, at.at[1], at.at[2]));
  }
  return end_tensor(t, n->inputs[INPUT_X]->dtype, element);
}

static value *make_outputs(builder *t, node *n, const layer *l, const pass *passes) {
  dim_list state_shape = state_axes(l, size_of(t, l->direction_count), l->batch, l->hidden);
  for (int i = 0; i < l->state_count; i++) {
    dim_list point = begin_tensor(t, &state_shape);
    n->outputs[1 + i] = end_with_results(t, n, passes, i, NULL, &point);
  }
  if (!node_wants_output(n, 0)) return NULL;
  uint32_t others = ~(UINT32_C(1) << l->is_batch_first);
  dim_list shape = dims_replace(dims_repeat(l->steps, 4), others, &state_shape);
  dim_list point = begin_tensor(t, &shape), state_point = dims_pick(&point, others);
  return end_with_results(t, n, passes, l->state_count, point.at[l->is_batch_first], &state_point);
}

static void require_shape(builder *t, node *n, const layer *l, int position, const char *name,
                          dim_list shape) {
  bool is_integers = position == INPUT_LENGTHS || (l->is_quantized && position <= INPUT_R);
  value *v = is_integers ? node_optional_input(n, position) : node_optional_input_alike(n, position);
  if (v) value_expect_rank(t, v, shape.count);
  for (int i = 0; v && i < shape.count; i++)
    size_require_equal(t, v->shape.at[i], shape.at[i],
                       arena_format(t->pool, "axis %d of %s and what the other inputs imply", i, name));
}

static void read_sizes(builder *t, node *n, layer *l) {
  value *x = n->inputs[INPUT_X], *w = node_input(n, INPUT_W), *r = node_input(n, INPUT_R);
  for (int i = INPUT_X; i <= INPUT_R; i++) value_expect_rank(t, n->inputs[i], 3);
  l->steps = x->shape.at[l->is_batch_first];
  l->batch = x->shape.at[!l->is_batch_first];
  l->width = size_require_equal(t, x->shape.at[2], w->shape.at[2], "the input sizes of X and W");
  l->hidden = r->shape.at[2];
  if (node_attribute(n, "hidden_size", ATTRIBUTE_INT))
    l->hidden = size_require_equal(t, l->hidden, size_of(t, node_int(n, "hidden_size", 0)),
                                   "the last axis of R and hidden_size");
  const expr *directions = size_of(t, l->direction_count), *columns = expr_mul_int(l->hidden, l->gate_count);
  require_shape(t, n, l, INPUT_W, "W", (dim_list){3, {directions, columns, l->width}});
  require_shape(t, n, l, INPUT_R, "R", (dim_list){3, {directions, columns, l->hidden}});
  require_shape(t, n, l, INPUT_BIAS, "B", (dim_list){2, {directions, expr_mul_int(columns, 2)}});
  require_shape(t, n, l, INPUT_LENGTHS, "sequence_lens", dims_of(l->batch));
  require_shape(t, n, l, INPUT_HIDDEN, "initial_h", state_axes(l, directions, l->batch, l->hidden));
  require_shape(t, n, l, INPUT_CELL, "initial_c", state_axes(l, directions, l->batch, l->hidden));
  require_shape(t, n, l, INPUT_PEEPHOLES, "P",
                (dim_list){2, {directions, expr_mul_int(l->hidden, LSTM_CELL)}});
}

static value *checked_lengths(builder *t, const layer *l, value *lengths) {
  value_expect_integers(t, lengths);
  dim_list shape = dims_of(l->batch), point = begin_tensor(t, &shape);
  ir_value *given = value_load_as(t, lengths, &point, DTYPE_I64);
  const expr *length = build_checked_index(t->b, given, expr_add_int(l->steps, 1));
  return end_tensor(t, DTYPE_I32, scalar_of_index(t, length, DTYPE_I32));
}

/* Each list of parameters is used up, in order, by the functions that take one. */
static void read_activations(builder *t, node *n, const layer *l, pass *passes) {
  int each = n->kind == KIND_LSTM ? 3 : n->kind == KIND_GRU ? 2 : 1;
  const onnx_attribute *names = node_attribute(n, "activations", ATTRIBUTE_STRINGS);
  const onnx_attribute *lists[] = {node_attribute(n, "activation_alpha", ATTRIBUTE_FLOATS),
                                   node_attribute(n, "activation_beta", ATTRIBUTE_FLOATS)};
  if (names && names->strings.count < (size_t)each * (size_t)l->direction_count)
    op_fail(t, "it needs %d activations for each direction", each);
  size_t used[] = {0, 0};
  for (int i = 0; i < each * l->direction_count; i++) {
    named_activation *a = &passes[i / each].activations[i % each];
    *a = find_named_activation(t, names                       ? names->strings.items[i]
                                  : each > 1 && i % each == 0 ? "Sigmoid"
                                                              : "Tanh");
    for (int j = 0; j < a->parameter_count; j++)
      if (lists[j] && used[j] < lists[j]->floats.count) a->parameters[j] = lists[j]->floats.items[used[j]++];
  }
}

static value *import_layer(builder *t, node *n, bool is_quantized) {
  int direction = NODE_CHOICE(n, "direction", "forward", "reverse", "bidirectional");
  layer l = {.dtype = dtype_widened(n->inputs[INPUT_X]->dtype),
             .gate_count = n->kind == KIND_LSTM  ? LSTM_GATES
                           : n->kind == KIND_GRU ? GRU_GATES
                                                 : 1,
             .state_count = n->kind == KIND_LSTM ? 2 : 1,
             .direction_count = direction == BIDIRECTIONAL ? 2 : 1,
             .is_quantized = is_quantized,
             .is_batch_first = !is_quantized && node_int(n, "layout", 0),
             .resets_last = n->kind == KIND_GRU && node_int(n, "linear_before_reset", 0),
             .couples_gates = n->kind == KIND_LSTM && node_int(n, "input_forget", 0),
             .clips = node_attribute(n, "clip", ATTRIBUTE_FLOAT),
             .clip = node_real(n, "clip", 0)};
  read_sizes(t, n, &l);
  if (node_optional_input(n, INPUT_LENGTHS)) l.lengths = checked_lengths(t, &l, n->inputs[INPUT_LENGTHS]);
  pass passes[] = {{.layer = &l, .direction = size_of(t, 0), .is_reversed = direction == REVERSE},
                   {.layer = &l, .direction = size_of(t, 1), .is_reversed = true}};
  read_activations(t, n, &l, passes);
  for (int i = 0; i < l.direction_count; i++) run_pass(t, n, &passes[i]);
  return make_outputs(t, n, &l, passes);
}

value *import_recurrent(builder *t, node *n) { return import_layer(t, n, false); }

/* An LSTM whose W and R are stored transposed. */
value *import_quantized_lstm(builder *t, node *n) {
  node lstm = *n;
  lstm.kind = KIND_LSTM;
  lstm.inputs = arena_copy(t->pool, n->inputs, (size_t)n->input_count * sizeof(value *));
  for (int i = INPUT_W; i <= INPUT_R; i++) {
    value_expect_rank(t, node_input(n, i), 3);
    lstm.inputs[i] = value_with_axis_moved(t, n->inputs[i], 1, 2);
  }
  return import_layer(t, &lstm, true);
}
