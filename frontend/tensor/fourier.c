/* A short transform is a product with a matrix of sines. A long one of length p * q is q transforms of length
 * p, a twist, and p of length q. */
#include "frontend/tensor/fourier.h"

#include "frontend/tensor/products.h"

#include <math.h>

enum { MAX_MATRIX_SIDE = 1024, MAX_TRIED_FACTOR = 1 << 16 };

/* Folding the angle in integers keeps the zeros exact. */
ir_value *sine_of_turns(builder *t, const expr *steps, const expr *period, const expr *quarters,
                        data_type dtype) {
  const expr *angle = expr_add(expr_mul_int(steps, 4), expr_mul(period, expr_add_int(quarters, 1)));
  angle = expr_sub(expr_mod(angle, expr_mul_int(period, 4)), expr_mul_int(period, 2));
  angle = expr_sub(period, expr_max(angle, expr_mul_int(angle, -1)));
  ir_value *part = over(t, scalar_of_index(t, angle, dtype), scalar_of_index(t, period, dtype));
  return apply(t, OP_SIN, scaled(t, part, M_PI_2));
}

typedef struct transform {
  const expr *length;
  bool is_inverse;
  value *roots; /* [length, 4]: the sine of each step around the circle, at each quarter turn on */
} transform;

static transform make_transform(builder *t, data_type dtype, const expr *length, bool is_inverse) {
  dim_list point = begin_tensor(t, &(dim_list){2, {length, size_of(t, 4)}});
  return (transform){length, is_inverse,
                     end_tensor(t, dtype, sine_of_turns(t, point.at[0], length, point.at[1], dtype))};
}

/* What a number's part `from` gives to part `to` when it is turned by `steps`. */
static ir_value *load_root(builder *t, const transform *plan, const expr *steps, const expr *from,
                           const expr *to) {
  const expr *quarters = expr_add_int(plan->is_inverse ? expr_sub(from, to) : expr_sub(to, from), 1);
  return value_load(t, plan->roots,
                    &(dim_list){2, {expr_mod(steps, plan->length), expr_mod_int(quarters, 4)}});
}

/* From [rows, samples, parts] to [rows, bins, parts], where each sample turns `pace` steps per bin. */
static value *transform_directly(builder *t, const transform *plan, value *x, const expr *bins,
                                 const expr *parts, int64_t pace) {
  dim_list shape = {3, {x->shape.at[0], bins, parts}}, depth = dims_slice(&x->shape, 1, 3);
  if (depth.at[0]->min > MAX_MATRIX_SIDE) { /* the matrix would be too large to store */
    dim_list point = begin_tensor(t, &shape), from = begin_reduction(t, OP_ADDF, &depth);
    const expr *steps = expr_mul_int(expr_mul(from.at[0], point.at[1]), pace);
    ir_value *sample = value_load(t, x, &(dim_list){3, {point.at[0], from.at[0], from.at[1]}});
    ir_value *term = times(t, sample, load_root(t, plan, steps, from.at[1], point.at[2]));
    return end_tensor(t, x->dtype, end_region_yielding(t->b, term));
  }
  contraction c = begin_product(t, dims_slice(&shape, 0, 1), dims_slice(&shape, 1, 3), depth, x->dtype);
  dim_list point = dims_concat(t, c.rows, &c.depth);
  contraction_yield(t, &c, value_load(t, x, &point));
  const expr *steps = expr_mul_int(expr_mul(c.depth.at[0], c.columns.at[0]), pace);
  contraction_yield(t, &c, load_root(t, plan, steps, c.depth.at[1], c.columns.at[1]));
  point = dims_concat(t, c.rows, &c.columns);
  return end_contraction(t, &c, c.sum, &shape, &point);
}

/* Sample j1 * q + j2 reaches bin k2 * p + k1. */
static value *transform_in_two_steps(builder *t, const transform *plan, value *x, int64_t p, const expr *bins,
                                     const expr *parts) {
  int64_t q = plan->length->constant / p;
  const expr *rows = x->shape.at[0], *two = size_of(t, COMPLEX_PARTS);
  dim_list point = begin_tensor(t, &(dim_list){3, {expr_mul_int(rows, q), size_of(t, p), x->shape.at[2]}});
  const expr *sample = expr_add(expr_mul_int(point.at[1], q), expr_mod_int(point.at[0], q));
  value *y = end_view(t, x, &(dim_list){3, {expr_div_int(point.at[0], q), sample, point.at[2]}});
  y = transform_directly(t, plan, y, size_of(t, p), two, q);

  point = begin_tensor(t, &(dim_list){3, {expr_mul_int(rows, p), size_of(t, q), two}});
  const expr *row = expr_add(expr_mul_int(expr_div_int(point.at[0], p), q), point.at[1]);
  const expr *bin = expr_mod_int(point.at[0], p);
  ir_value *terms[COMPLEX_PARTS];
  for (int part = REAL; part < COMPLEX_PARTS; part++) {
    ir_value *root = load_root(t, plan, expr_mul(bin, point.at[1]), size_of(t, part), point.at[2]);
    terms[part] = times(t, root, value_load(t, y, &(dim_list){3, {row, bin, size_of(t, part)}}));
  }
  y = end_tensor(t, x->dtype, plus(t, terms[REAL], terms[IMAGINARY]));
  y = transform_directly(t, plan, y, expr_ceil_div_int(bins, p), parts, p);

  point = begin_tensor(t, &(dim_list){3, {rows, bins, parts}});
  row = expr_add(expr_mul_int(point.at[0], p), expr_mod_int(point.at[1], p));
  return end_view(t, y, &(dim_list){3, {row, expr_div_int(point.at[1], p), point.at[2]}});
}

value *compute_fourier_rows(builder *t, value *x, const expr *bins, int parts, bool is_inverse) {
  transform plan = make_transform(t, x->dtype, x->shape.at[1], is_inverse);
  int64_t factor = 1, length = expr_is_constant(plan.length) ? plan.length->constant : 0;
  for (int64_t p = 2; length > MAX_MATRIX_SIDE && p * p <= length && p <= MAX_TRIED_FACTOR; p++)
    if (length % p == 0) factor = p;
  return factor > 1 ? transform_in_two_steps(t, &plan, x, factor, bins, size_of(t, parts))
                    : transform_directly(t, &plan, x, bins, size_of(t, parts), 1);
}
