/* Random ops keep no state. A number is a hash of the node's key, the iteration of each loop around the node,
 * and the element's position, so every device draws the same. The key is the node's seed, or else comes from
 * the run's key: one more input, which the runtime fills. */
#include "frontend/onnx/node.h"
#include "midend/ir/host_flow.h"

#include <math.h>
#include <string.h>

static ir_value *word(builder *t, uint64_t bits) {
  return build_int(t->b, ir_scalar_type(t->b->context, ELEMENT_I64), (int64_t)bits);
}

static ir_value *fold_down(builder *t, ir_value *x, uint64_t bits) {
  return build_binary(t->b, OP_XORI, x, build_binary(t->b, OP_SHRUI, x, word(t, bits)));
}

/* Number `position` of the SplitMix64 sequence that starts from `key`. */
static ir_value *split_mix(builder *t, ir_value *key, const expr *position) {
  ir_value *x = scalar_i64(t, expr_add_int(position, 1));
  x = build_binary(t->b, OP_ADDI, key, build_binary(t->b, OP_MULI, x, word(t, 0x9e3779b97f4a7c15)));
  x = build_binary(t->b, OP_MULI, fold_down(t, x, 30), word(t, 0xbf58476d1ce4e5b9));
  x = build_binary(t->b, OP_MULI, fold_down(t, x, 27), word(t, 0x94d049bb133111eb));
  return fold_down(t, x, 31);
}

static uint64_t mix_name(uint64_t hash, const char *name) {
  for (; *name; name++) hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
  return hash;
}

static ir_value *load_run_key(builder *t) {
  ir_context *context = t->b->context;
  ir_op *entry = ir_enclosing(t->b->block->parent, OP_FUNC);
  ir_block *body = entry->regions[0];
  if (!ir_get_int(entry, KEY_TAKES_RUN_KEY, 0)) {
    ir_set_int(entry, KEY_TAKES_RUN_KEY, 1);
    ir_add_argument(body, ir_tensor_type(context, ELEMENT_I64, NULL, 0));
    ir_append_item(entry, KEY_INPUT_NAMES, attr_string(context, "the run's key"));
    ir_append_item(entry, KEY_INPUT_DTYPES, attr_int(context, DTYPE_I64));
  }
  return value_load_single(t, value_of_tensor(t, DTYPE_I64, body->arguments[body->argument_count - 1]));
}

/* Without a seed, nodes differ by their names and those of their results. */
static ir_value *node_key(node *n) {
  bool is_integer = n->kind == KIND_Dropout;
  if (!node_attribute(n, "seed", is_integer ? ATTRIBUTE_INT : ATTRIBUTE_FLOAT)) {
    uint64_t name =
        mix_name(mix_name(0, n->t->b->location), n->output_count ? n->output_names->items[0] : "");
    return build_binary(n->t->b, OP_XORI, load_run_key(n->t), word(n->t, name));
  }
  if (is_integer) return word(n->t, (uint64_t)node_int(n, "seed", 0));
  double real = node_real(n, "seed", 0);
  uint64_t bits = 0;
  memcpy(&bits, &real, sizeof bits);
  return word(n->t, bits);
}

/* Uniform in [0, 1). `dtype` is float32 or float64, and each `stream` is independent of the others. */
static ir_value *draw(builder *t, node *n, const dim_list *shape, const dim_list *point, int stream,
                      data_type dtype) {
  ir_value *key = split_mix(t, node_key(n), size_of(t, stream));
  for (const ir_op *op = t->b->block->parent; op; op = ir_parent(op)) {
    const ir_attr *counter = op->opcode == OP_LOOP ? symbols_bound_by(op) : NULL;
    if (counter && counter->count) key = split_mix(t, key, counter->items[0]->expr);
  }
  ir_value *bits = split_mix(t, key, point_number(t, point, shape));
  int digits = dtype == DTYPE_F64 ? 53 : 24;
  data_type integer = dtype == DTYPE_F64 ? DTYPE_I64 : DTYPE_I32;
  bits = scalar_convert(t, build_binary(t->b, OP_SHRUI, bits, word(t, (uint64_t)(64 - digits))), DTYPE_I64,
                        integer);
  return scaled(t, scalar_convert(t, bits, integer, dtype), ldexp(1, -digits));
}

static dim_list read_shape(builder *t, node *n) {
  int_list sizes = node_ints(n, "shape");
  if (!sizes.at) op_fail(t, "the attribute 'shape' is missing");
  dim_list shape = {0};
  for (int i = 0; i < sizes.count; i++)
    dims_append(t, &shape, size_require_valid(t, size_of(t, sizes.at[i])));
  return shape;
}

value *import_random(builder *t, node *n) {
  value *like = node_optional_input(n, 0);
  dim_list shape = like ? like->shape : read_shape(t, n);
  data_type dtype = node_dtype(n, "dtype", like ? like->dtype : DTYPE_F32), real = dtype_widened(dtype);
  if (!dtype_is_float(dtype)) op_fail(t, "its result cannot be %s", dtype_name(dtype));
  dim_list point = begin_tensor(t, &shape);
  ir_value *x = draw(t, n, &shape, &point, 0, real);
  if (n->kind == KIND_RandomUniform || n->kind == KIND_RandomUniformLike) {
    double low = node_real(n, "low", 0);
    x = shifted(t, scaled(t, x, node_real(n, "high", 1) - low), low);
  } else { /* Box and Muller's transform */
    ir_value *radius = apply(t, OP_SQRT, scaled(t, apply(t, OP_LOG1P, apply(t, OP_NEGF, x)), -2));
    x = times(t, radius, apply(t, OP_COS, scaled(t, draw(t, n, &shape, &point, 1, real), 2 * M_PI)));
    x = shifted(t, scaled(t, x, node_real(n, "scale", 1)), node_real(n, "mean", 0));
  }
  return end_tensor(t, dtype, x);
}

value *import_bernoulli(builder *t, node *n) {
  value *chances = n->inputs[0];
  data_type dtype = node_dtype(n, "dtype", chances->dtype), real = dtype_widened(chances->dtype);
  dim_list point = begin_tensor(t, &chances->shape);
  ir_value *drawn = draw(t, n, &chances->shape, &point, 0, real);
  ir_value *hits = scalar_less(t, real, drawn, value_load(t, chances, &point));
  return end_tensor(t, dtype, scalar_convert(t, hits, DTYPE_BOOL, dtype));
}

/* A sample is the number of classes whose running total of probability its draw reaches. */
value *import_multinomial(builder *t, node *n) {
  value *scores = n->inputs[0];
  value_expect_rank(t, scores, 2);
  data_type dtype = node_dtype(n, "dtype", DTYPE_I32), real = dtype_widened(scores->dtype);
  if (dtype != DTYPE_I32 && dtype != DTYPE_I64) op_fail(t, "its result must be int32 or int64");
  dim_list shape = {2,
                    {scores->shape.at[0], size_require_valid(t, size_of(t, node_int(n, "sample_size", 1)))}};
  size_require_elements(t, scores->shape.at[1], &shape, "there are no classes");
  value *chances = compute_softmax(t, value_converted(t, scores, real), axis_range(1, 2), false);
  value *totals = value_scanned(t, chances, 1, (scan_kind){.how = COMBINE_ADD});

  dim_list point = begin_tensor(t, &shape),
           last = dims_of(expr_max_int(expr_add_int(scores->shape.at[1], -1), 0));
  ir_value *whole = value_load(t, totals, &(dim_list){2, {point.at[0], last.at[0]}});
  ir_value *drawn = times(t, draw(t, n, &shape, &point, 0, real), whole);
  point.at[1] = begin_reduction(t, OP_ADDI, &last).at[0];
  ir_value *is_reached = scalar_at_most(t, real, value_load(t, totals, &point), drawn);
  return end_tensor(t, dtype, end_region_yielding(t->b, scalar_convert(t, is_reached, DTYPE_BOOL, dtype)));
}

/* The part that is dropped: none outside training. */
static ir_value *load_ratio(builder *t, node *n, data_type real) {
  value *given = node_optional_input(n, 1), *training = n->inputs[2];
  ir_value *ratio = given ? scalar_convert(t, value_load_single(t, given), given->dtype, real)
                          : scalar_constant(t, real, 0.5);
  ir_value *trains = scalar_convert(t, value_load_single(t, training), training->dtype, DTYPE_BOOL);
  return build_select(t->b, trains, ratio, scalar_like(t, ratio, 0));
}

value *import_dropout(builder *t, node *n) {
  value *x = n->inputs[0], *training = node_optional_input(n, 2);
  if (!training || (training->data && node_constant_real(n, training) == 0)) {
    node_real(n, "ratio", 0);
    node_int(n, "seed", 0);
    if (node_wants_output(n, 1))
      n->outputs[1] = value_filled(t, n->opset < 10 ? x->dtype : DTYPE_BOOL, &x->shape, 1);
    return x;
  }
  data_type real = dtype_widened(x->dtype);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *ratio = load_ratio(t, n, real);
  n->outputs[1] =
      end_tensor(t, DTYPE_BOOL, scalar_at_most(t, real, ratio, draw(t, n, &x->shape, &point, 0, real)));
  point = begin_tensor(t, &x->shape);
  ir_value *kept = scalar_convert(t, value_load(t, n->outputs[1], &point), DTYPE_BOOL, real);
  ir_value *factor = over(t, kept, shifted(t, apply(t, OP_NEGF, load_ratio(t, n, real)), 1));
  return end_tensor(t, x->dtype, times(t, value_load(t, x, &point), factor));
}
