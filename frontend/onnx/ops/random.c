/* Ops that draw random numbers. */
#include "frontend/tensor/random.h"
#include "frontend/onnx/node.h"

#include <string.h>

static ir_value *node_key(node *n) {
  bool is_integer = n->kind == KIND_Dropout;
  if (!node_attribute(n, "seed", is_integer ? ATTRIBUTE_INT : ATTRIBUTE_FLOAT))
    return random_key_of_run(n->t, n->output_count ? n->output_names->items[0] : "");
  if (is_integer) return random_key_of_seed(n->t, (uint64_t)node_int(n, "seed", 0));
  double real = node_real(n, "seed", 0);
  uint64_t bits = 0;
  memcpy(&bits, &real, sizeof bits);
  return random_key_of_seed(n->t, bits);
}

static ir_value *draw(builder *t, node *n, const dim_list *shape, const dim_list *point, data_type dtype) {
  return random_uniform(t, node_key(n), point_number(t, point, shape), 0, dtype);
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
  if (n->kind == KIND_RandomUniform || n->kind == KIND_RandomUniformLike) {
    double low = node_real(n, "low", 0), range = node_real(n, "high", 1) - low;
    return end_tensor(t, dtype, shifted(t, scaled(t, draw(t, n, &shape, &point, real), range), low));
  }
  ir_value *x = random_normal(t, node_key(n), point_number(t, &point, &shape), real);
  return end_tensor(t, dtype, shifted(t, scaled(t, x, node_real(n, "scale", 1)), node_real(n, "mean", 0)));
}

value *import_bernoulli(builder *t, node *n) {
  value *chances = n->inputs[0];
  data_type dtype = node_dtype(n, "dtype", chances->dtype), real = dtype_widened(chances->dtype);
  dim_list point = begin_tensor(t, &chances->shape);
  ir_value *drawn = draw(t, n, &chances->shape, &point, real);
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
  ir_value *drawn = times(t, draw(t, n, &shape, &point, real), whole);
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
      end_tensor(t, DTYPE_BOOL, scalar_at_most(t, real, ratio, draw(t, n, &x->shape, &point, real)));
  point = begin_tensor(t, &x->shape);
  ir_value *kept = scalar_convert(t, value_load(t, n->outputs[1], &point), DTYPE_BOOL, real);
  ir_value *factor = over(t, kept, shifted(t, apply(t, OP_NEGF, load_ratio(t, n, real)), 1));
  return end_tensor(t, x->dtype, times(t, value_load(t, x, &point), factor));
}
