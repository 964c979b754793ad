/* Random ops keep no state. A number is a hash of the node's key, the iteration of each loop around the node,
 * and the element's position, so every device draws the same. The key is the node's seed, or else comes from
 * the run's key: one more input, which the runtime fills. */
#include "frontend/onnx/ops/conversions.h"
#include "frontend/onnx/ops/scans.h"
#include "frontend/onnx/ops/statistics.h"
#include "frontend/onnx/ops/update.h"
#include "midend/ir/host_flow.h"

#include <math.h>
#include <string.h>

static ir_value *word(node *n, uint64_t bits) {
  return build_int(n->b, ir_scalar_type(n->b->context, ELEMENT_I64), (int64_t)bits);
}

static ir_value *fold_down(node *n, ir_value *x, uint64_t bits) {
  return build_binary(n->b, OP_XORI, x, build_binary(n->b, OP_SHRUI, x, word(n, bits)));
}

/* Number `position` of the SplitMix64 sequence that starts from `key`. */
static ir_value *split_mix(node *n, ir_value *key, const expr *position) {
  ir_value *x = scalar_of_index(n, expr_add_int(position, 1), ONNX_INT64);
  x = build_binary(n->b, OP_ADDI, key, build_binary(n->b, OP_MULI, x, word(n, 0x9e3779b97f4a7c15)));
  x = build_binary(n->b, OP_MULI, fold_down(n, x, 30), word(n, 0xbf58476d1ce4e5b9));
  x = build_binary(n->b, OP_MULI, fold_down(n, x, 27), word(n, 0x94d049bb133111eb));
  return fold_down(n, x, 31);
}

static uint64_t mix_name(uint64_t hash, const char *name) {
  for (; *name; name++) hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
  return hash;
}

static void append_item(ir_op *entry, ir_key list, const ir_attr *item) {
  const ir_attr *old = ir_get_attr(entry, list);
  VEC(const ir_attr *) items = {0};
  for (int i = 0; i < old->count; i++) VEC_PUSH(entry->context->arena, &items, old->items[i]);
  VEC_PUSH(entry->context->arena, &items, item);
  ir_set_attr(entry, list, attr_array(entry->context, items.items, (int)items.count));
}

static ir_value *load_run_key(node *n) {
  ir_context *context = n->b->context;
  ir_op *entry = ir_enclosing(n->b->block->parent, OP_FUNC);
  ir_block *body = entry->regions[0];
  if (!ir_get_int(entry, KEY_TAKES_RUN_KEY, 0)) {
    ir_set_int(entry, KEY_TAKES_RUN_KEY, 1);
    ir_add_argument(body, ir_tensor_type(context, ELEMENT_I64, NULL, 0));
    append_item(entry, KEY_INPUT_NAMES, attr_string(context, "the run's key"));
    append_item(entry, KEY_INPUT_DTYPES, attr_int(context, ONNX_INT64));
  }
  return value_load_single(n, value_of_tensor(n, ONNX_INT64, body->arguments[body->argument_count - 1]));
}

/* Without a seed, nodes differ by their names and those of their results. */
static ir_value *node_key(node *n) {
  bool is_integer = n->kind == KIND_Dropout;
  if (!node_attribute(n, "seed", is_integer ? ATTRIBUTE_INT : ATTRIBUTE_FLOAT)) {
    uint64_t name = mix_name(mix_name(0, n->b->location), n->output_count ? n->output_names->items[0] : "");
    return build_binary(n->b, OP_XORI, load_run_key(n), word(n, name));
  }
  if (is_integer) return word(n, (uint64_t)node_int(n, "seed", 0));
  double real = node_real(n, "seed", 0);
  uint64_t bits = 0;
  memcpy(&bits, &real, sizeof bits);
  return word(n, bits);
}

/* Uniform in [0, 1). `dtype` is float32 or float64, and each `stream` is independent of the others. */
static ir_value *draw(node *n, const dim_list *shape, const dim_list *point, int stream, onnx_dtype dtype) {
  ir_value *key = split_mix(n, node_key(n), size_of(n, stream));
  for (const ir_op *op = n->b->block->parent; op; op = ir_parent(op)) {
    const ir_attr *counter = op->opcode == OP_LOOP ? symbols_bound_by(op) : NULL;
    if (counter && counter->count) key = split_mix(n, key, counter->items[0]->expr);
  }
  ir_value *bits =
      split_mix(n, key, expr_linearize(&n->b->context->exprs, point->at, shape->at, shape->count));
  int digits = dtype == ONNX_DOUBLE ? 53 : 24;
  onnx_dtype integer = dtype == ONNX_DOUBLE ? ONNX_INT64 : ONNX_INT32;
  bits = scalar_convert(n, build_binary(n->b, OP_SHRUI, bits, word(n, (uint64_t)(64 - digits))), ONNX_INT64,
                        integer);
  return scaled(n, scalar_convert(n, bits, integer, dtype), ldexp(1, -digits));
}

static dim_list read_shape(node *n) {
  int_list sizes = node_ints(n, "shape");
  if (!sizes.at) node_fail(n, "the attribute 'shape' is missing");
  dim_list shape = {0};
  for (int i = 0; i < sizes.count; i++)
    dims_append(n, &shape, size_require_valid(n, size_of(n, sizes.at[i])));
  return shape;
}

void import_random(node *n) {
  value *like = node_optional_input(n, 0);
  dim_list shape = like ? like->shape : read_shape(n);
  onnx_dtype dtype = node_dtype(n, "dtype", like ? like->dtype : ONNX_FLOAT), real = dtype_widened(dtype);
  if (!dtype_is_float(dtype)) node_fail(n, "its result cannot be %s", onnx_dtype_name(dtype));
  dim_list point = begin_tensor(n, &shape);
  ir_value *x = draw(n, &shape, &point, 0, real);
  if (n->kind == KIND_RandomUniform || n->kind == KIND_RandomUniformLike) {
    double low = node_real(n, "low", 0);
    x = shifted(n, scaled(n, x, node_real(n, "high", 1) - low), low);
  } else { /* Box and Muller's transform */
    ir_value *radius = apply(n, OP_SQRT, scaled(n, apply(n, OP_LOG1P, apply(n, OP_NEGF, x)), -2));
    x = times(n, radius, apply(n, OP_COS, scaled(n, draw(n, &shape, &point, 1, real), 2 * M_PI)));
    x = shifted(n, scaled(n, x, node_real(n, "scale", 1)), node_real(n, "mean", 0));
  }
  n->outputs[0] = end_tensor(n, dtype, x);
}

void import_bernoulli(node *n) {
  value *chances = n->inputs[0];
  onnx_dtype dtype = node_dtype(n, "dtype", chances->dtype), real = dtype_widened(chances->dtype);
  dim_list point = begin_tensor(n, &chances->shape);
  ir_value *drawn = draw(n, &chances->shape, &point, 0, real);
  ir_value *hits = scalar_less(n, real, drawn, value_load(n, chances, &point));
  n->outputs[0] = end_tensor(n, dtype, scalar_convert(n, hits, ONNX_BOOL, dtype));
}

/* A sample is the number of classes whose running total of probability its draw reaches. */
void import_multinomial(node *n) {
  value *scores = n->inputs[0];
  node_expect_rank(n, scores, 2, 2);
  onnx_dtype dtype = node_dtype(n, "dtype", ONNX_INT32), real = dtype_widened(scores->dtype);
  if (dtype != ONNX_INT32 && dtype != ONNX_INT64) node_fail(n, "its result must be int32 or int64");
  dim_list shape = {2,
                    {scores->shape.at[0], size_require_valid(n, size_of(n, node_int(n, "sample_size", 1)))}};
  size_require_elements(n, scores->shape.at[1], &shape, "there are no classes");
  value *chances = compute_softmax(n, value_converted(n, scores, real), axis_range(1, 2));
  value *totals = value_scanned(n, chances, 1, (scan_kind){.how = COMBINE_ADD});

  dim_list point = begin_tensor(n, &shape),
           last = dims_of(expr_max_int(expr_add_int(scores->shape.at[1], -1), 0));
  ir_value *whole = value_load(n, totals, &(dim_list){2, {point.at[0], last.at[0]}});
  ir_value *drawn = times(n, draw(n, &shape, &point, 0, real), whole);
  point.at[1] = begin_reduction(n, OP_ADDI, &last).at[0];
  ir_value *is_reached = scalar_at_most(n, real, value_load(n, totals, &point), drawn);
  n->outputs[0] =
      end_tensor(n, dtype, end_region_yielding(n->b, scalar_convert(n, is_reached, ONNX_BOOL, dtype)));
}

/* The part that is dropped: none outside training. */
static ir_value *load_ratio(node *n, onnx_dtype real) {
  value *given = node_optional_input(n, 1), *training = n->inputs[2];
  ir_value *ratio = given ? scalar_convert(n, value_load_single(n, given), given->dtype, real)
                          : scalar_constant(n, real, 0.5);
  ir_value *trains = scalar_convert(n, value_load_single(n, training), training->dtype, ONNX_BOOL);
  return build_select(n->b, trains, ratio, scalar_like(n, ratio, 0));
}

void import_dropout(node *n) {
  value *x = n->inputs[0], *training = node_optional_input(n, 2);
  if (!training || (training->data && node_constant_real(n, training) == 0)) {
    node_real(n, "ratio", 0);
    node_int(n, "seed", 0);
    n->outputs[0] = x;
    if (node_wants_output(n, 1))
      n->outputs[1] = value_filled(n, n->opset < 10 ? x->dtype : ONNX_BOOL, &x->shape, 1);
    return;
  }
  onnx_dtype real = dtype_widened(x->dtype);
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *ratio = load_ratio(n, real);
  n->outputs[1] =
      end_tensor(n, ONNX_BOOL, scalar_at_most(n, real, ratio, draw(n, &x->shape, &point, 0, real)));
  point = begin_tensor(n, &x->shape);
  ir_value *kept = scalar_convert(n, value_load(n, n->outputs[1], &point), ONNX_BOOL, real);
  ir_value *factor = over(n, kept, shifted(n, apply(n, OP_NEGF, load_ratio(n, real)), 1));
  n->outputs[0] = end_tensor(n, x->dtype, times(n, value_load(n, x, &point), factor));
}
