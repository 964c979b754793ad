/* A short transform is a product with a matrix of sines. A long one starts with many short ones, over every
 * m-th sample, and each pass then joins a few of those into one, as Stockham ordered it. A length that does
 * not split so becomes a convolution of a length that does, by Bluestein's method. */
#include "frontend/tensor/fourier.h"

#include "frontend/tensor/branches.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/movement.h"
#include "frontend/tensor/products.h"

#include <math.h>

enum {
  MAX_UNSPLIT_LENGTH = 128,
  WANTED_SIDE = 64, /* of the matrix; a quarter of it still fills a vector */
  MAX_SIDE = 320,   /* a convolution costs about as much */
  USUAL_RADIX = 4,
  MAX_RADIX = 7
};

/* `steps` is in [0, period) and `quarters` in [0, 4). Folding the angle in integers keeps the zeros exact. */
static ir_value *sine_within_turn(builder *t, const expr *steps, const expr *period, const expr *quarters,
                                  data_type dtype) {
  ir_value *angle =
      scalar_i64(t, expr_add(expr_mul_int(steps, 4), expr_mul(period, expr_add_int(quarters, 1))));
  for (int fold = 4; fold >= 2; fold /= 2)
    angle = scalar_abs(t, DTYPE_I64,
                       build_binary(t->b, OP_SUBI, angle, scalar_i64(t, expr_mul_int(period, fold))));
  angle = scalar_convert(t, build_binary(t->b, OP_SUBI, scalar_i64(t, period), angle), DTYPE_I64, dtype);
  return apply(t, OP_SIN, scaled(t, over(t, angle, scalar_of_index(t, period, dtype)), M_PI_2));
}

ir_value *sine_of_turns(builder *t, const expr *steps, const expr *period, const expr *quarters,
                        data_type dtype) {
  return sine_within_turn(t, expr_mod(steps, period), period, expr_mod_int(quarters, 4), dtype);
}

typedef struct complex_number {
  ir_value *re, *im;
} complex_number;

static complex_number product_of(builder *t, complex_number a, complex_number b) {
  return (complex_number){minus(t, times(t, a.re, b.re), times(t, a.im, b.im)),
                          plus(t, times(t, a.re, b.im), times(t, a.im, b.re))};
}

static complex_number conjugate(builder *t, complex_number a) {
  return (complex_number){a.re, apply(t, OP_NEGF, a.im)};
}

/* Within this file, signals are [rows, 1 or 2 parts, length], so that vectors run along them. */
static complex_number load_number(builder *t, value *x, const expr *row, const expr *position) {
  dim_list real = {3, {row, size_of(t, REAL), position}}, imaginary = real;
  imaginary.at[1] = size_of(t, IMAGINARY);
  ir_value *is_complex = build_less(t->b, imaginary.at[1], x->shape.at[1]);
  return (complex_number){value_load(t, x, &real), expr_is(x->shape.at[1], 1)
                                                       ? scalar_constant(t, x->dtype, 0)
                                                       : value_load_or_0(t, is_complex, x, &imaginary)};
}

/* Returns the row and the position. */
static dim_list begin_signals(builder *t, const expr *rows, const expr *length) {
  return begin_update(t, &(dim_list){2, {rows, length}});
}

static value *end_signals(builder *t, data_type dtype, const dim_list *point, complex_number z) {
  const expr *extents[IR_MAX_RANK];
  core_extents(t->b->block, extents);
  update_target y =
      update_fresh(t, dtype, &(dim_list){3, {extents[0], size_of(t, COMPLEX_PARTS), extents[1]}});
  for (int part = REAL; part < COMPLEX_PARTS; part++)
    update_store(t, y, &(dim_list){3, {point->at[0], size_of(t, part), point->at[1]}}, part ? z.im : z.re);
  end_region(t->b);
  return y.result;
}

typedef struct transform {
  builder *t;
  data_type dtype;
  bool is_inverse;
  const expr *side, *pieces; /* the length is their product */
  const expr *passes;        /* where that is dynamic; they all have the usual radix */
} transform;

/* What a number's part `from` gives to part `to` when it is turned by `steps`, which are below `period`. */
static ir_value *root_of(const transform *plan, const expr *steps, const expr *period, const expr *from,
                         const expr *to) {
  const expr *quarters = expr_add_int(plan->is_inverse ? expr_sub(from, to) : expr_sub(to, from), 1);
  return sine_within_turn(plan->t, steps, period, quarters, plan->dtype);
}

static complex_number turn_of(const transform *plan, const expr *steps, const expr *period) {
  const expr *real = size_of(plan->t, REAL);
  ir_value *cosine = root_of(plan, steps, period, real, real);
  return (complex_number){cosine, root_of(plan, steps, period, real, size_of(plan->t, IMAGINARY))};
}

/* [from * side, to * bins] */
static value *make_matrix(const transform *plan, const expr *from, const expr *to, const expr *bins) {
  builder *t = plan->t;
  dim_list point = begin_update(t, &(dim_list){4, {from, plan->side, to, bins}});
  update_target y =
      update_fresh(t, plan->dtype, &(dim_list){2, {expr_mul(from, plan->side), expr_mul(to, bins)}});
  ir_value *steps =
      build_binary(t->b, OP_REMSI, scalar_of_index(t, expr_mul(point.at[1], point.at[3]), DTYPE_I32),
                   scalar_of_index(t, plan->side, DTYPE_I32));
  dim_list place = {2,
                    {expr_add(expr_mul(point.at[0], plan->side), point.at[1]),
                     expr_add(expr_mul(point.at[2], bins), point.at[3])}};
  update_store(t, y, &place, root_of(plan, scalar_to_index(t, steps), plan->side, point.at[0], point.at[2]));
  end_region(t->b);
  return y.result;
}

/* Gives [rows, pieces, parts, bins], with all but the rows as one axis. */
static value *transform_pieces(const transform *plan, value *x, const expr *parts, const expr *bins) {
  builder *t = plan->t;
  value *matrix = make_matrix(plan, x->shape.at[1], parts, bins);
  const expr *width = matrix->shape.at[1];
  contraction c = begin_product(t, (dim_list){2, {x->shape.at[0], plan->pieces}}, dims_of(width),
                                (dim_list){2, {x->shape.at[1], plan->side}}, plan->dtype);
  const expr *sample = expr_add(expr_mul(c.depth.at[1], plan->pieces), c.rows.at[1]);
  contraction_yield(t, &c, value_load(t, x, &(dim_list){3, {c.rows.at[0], c.depth.at[0], sample}}));
  const expr *line = expr_add(expr_mul(c.depth.at[0], plan->side), c.depth.at[1]);
  contraction_yield(t, &c, value_load(t, matrix, &(dim_list){2, {line, c.columns.at[0]}}));
  value *y = end_contraction(t, &c, c.sum, &(dim_list){3, {x->shape.at[0], plan->pieces, width}},
                             &(dim_list){3, {c.rows.at[0], c.rows.at[1], c.columns.at[0]}});
  return value_reshaped(t, y, &(dim_list){2, {x->shape.at[0], expr_mul(plan->pieces, width)}});
}

static ir_value *add_multiple(builder *t, ir_value *sum, ir_value *x, double factor) {
  if (fabs(factor) < 1e-9) return sum;
  return factor < 0 ? minus(t, sum, scaled(t, x, -factor)) : plus(t, sum, scaled(t, x, factor));
}

static complex_number butterfly(const transform *plan, const complex_number *terms, int radix, int bin) {
  builder *t = plan->t;
  complex_number sum = terms[0];
  for (int i = 1; i < radix; i++) {
    const double angle = (plan->is_inverse ? 2 : -2) * M_PI * (i * bin % radix) / radix;
    sum.re = add_multiple(t, add_multiple(t, sum.re, terms[i].re, cos(angle)), terms[i].im, -sin(angle));
    sum.im = add_multiple(t, add_multiple(t, sum.im, terms[i].im, cos(angle)), terms[i].re, sin(angle));
  }
  return sum;
}

static dim_list place_in_piece(const dim_list *point, const expr *piece, int part, const expr *length,
                               const expr *first) {
  const expr *start = expr_mul(expr_add_int(expr_mul_int(piece, COMPLEX_PARTS), part), length);
  return (dim_list){2, {point->at[0], expr_add(expr_add(start, first), point->at[2])}};
}

/* From `radix * pieces` transforms of `length` to `pieces` longer ones. */
static value *join_pieces(const transform *plan, value *x, int radix, const expr *pieces,
                          const expr *length) {
  builder *t = plan->t;
  const expr *joined = expr_mul_int(length, radix), *zero = size_of(t, 0);
  dim_list point = begin_signals(t, size_of(t, radix - 1), length);
  const expr *steps = expr_mul(expr_add_int(point.at[0], 1), point.at[1]);
  value *twiddles = end_signals(t, plan->dtype, &point, turn_of(plan, steps, joined));

  point = begin_update(t, &(dim_list){3, {x->shape.at[0], pieces, length}});
  update_target y = update_fresh(t, plan->dtype, &x->shape);
  complex_number terms[MAX_RADIX];
  for (int i = 0; i < radix; i++) {
    const expr *piece = expr_add(point.at[1], expr_mul_int(pieces, i));
    dim_list real = place_in_piece(&point, piece, REAL, length, zero);
    dim_list imaginary = place_in_piece(&point, piece, IMAGINARY, length, zero);
    terms[i].re = value_load(t, x, &real);
    terms[i].im = value_load(t, x, &imaginary);
    if (i) terms[i] = product_of(t, terms[i], load_number(t, twiddles, size_of(t, i - 1), point.at[2]));
  }
  for (int bin = 0; bin < radix; bin++) {
    const complex_number sum = butterfly(plan, terms, radix, bin);
    for (int part = REAL; part < COMPLEX_PARTS; part++) {
      dim_list place = place_in_piece(&point, point.at[1], part, joined, expr_mul_int(length, bin));
      update_store(t, y, &place, part ? sum.im : sum.re);
    }
  }
  end_region(t->b);
  return y.result;
}

static void join_once(iteration *step, void *state) {
  const transform *plan = state;
  const expr *grown = size_power(plan->t, USUAL_RADIX, step->counter);
  const expr *pieces = expr_named(expr_div(plan->pieces, expr_mul_int(grown, USUAL_RADIX)));
  step->results[0] =
      join_pieces(plan, step->carried[0], USUAL_RADIX, pieces, expr_named(expr_mul(plan->side, grown)));
}

/* 0 if the length has no small factor. */
static int radix_of(int64_t length) {
  if (length % USUAL_RADIX == 0) return USUAL_RADIX;
  for (int radix = 2; radix <= MAX_RADIX; radix++)
    if (length % radix == 0) return radix;
  return 0;
}

static value *transform_in_passes(transform *plan, value *x) {
  builder *t = plan->t;
  const expr *two = size_of(t, COMPLEX_PARTS), *length = plan->side;
  value *y = transform_pieces(plan, x, two, length);
  if (plan->passes)
    y = *compute_loop(
        t, &(loop){plan->passes, .initial = &y, .carried_count = 1, .body = join_once, .state = plan});
  for (int64_t pieces = plan->passes ? 1 : plan->pieces->constant; pieces > 1;) {
    const int radix = radix_of(pieces);
    pieces /= radix;
    y = join_pieces(plan, y, radix, size_of(t, pieces), length);
    length = expr_mul_int(length, radix);
  }
  return value_reshaped(t, y, &(dim_list){3, {x->shape.at[0], two, expr_mul(plan->side, plan->pieces)}});
}

/* For a length that is `least` or slightly more. */
static transform with_room_for(transform plan, const expr *least) {
  const expr *passes = size_logarithm(plan.t, USUAL_RADIX, expr_ceil_div_int(least, WANTED_SIDE));
  plan.passes = expr_is_constant(passes) ? NULL : passes;
  plan.pieces = size_power(plan.t, USUAL_RADIX, passes);
  plan.side = expr_named(expr_max_int(expr_min_int(expr_ceil_div(least, plan.pieces), WANTED_SIDE), 1));
  return plan;
}

typedef struct request {
  transform plan;
  value *x;
  const expr *bins;
} request;

/* Bin k is chirp[k] times the sum over j of x[j] chirp[j] / chirp[k - j]. The way back from the product of
 * the two spectra is the same transform, between conjugates. */
static value *transform_by_convolving(const request *r) {
  builder *t = r->plan.t;
  const expr *rows = r->x->shape.at[0], *length = r->x->shape.at[2], *zero = size_of(t, 0),
             *one = size_of(t, 1);
  transform plan = with_room_for(r->plan, expr_add_int(expr_add(length, r->bins), -1));
  const expr *room = expr_mul(plan.side, plan.pieces), *period = expr_mul_int(length, 2);
  dim_list at = begin_signals(t, one, length);
  value *chirp =
      end_signals(t, plan.dtype, &at, turn_of(&plan, expr_mod(expr_mul(at.at[1], at.at[1]), period), period));

  at = begin_signals(t, one, room);
  ir_value *lag = build_select(t->b, build_less(t->b, at.at[1], r->bins), scalar_i64(t, at.at[1]),
                               scalar_i64(t, expr_sub(room, at.at[1])));
  complex_number z = load_number(t, chirp, zero, expr_min(scalar_to_index(t, lag), expr_add_int(length, -1)));
  value *filter = transform_in_passes(&plan, end_signals(t, plan.dtype, &at, conjugate(t, z)));

  at = begin_signals(t, rows, room);
  begin_if(t->b, build_less(t->b, at.at[1], length));
  z = load_number(t, r->x, at.at[0], at.at[1]);
  z = product_of(t, z, load_number(t, chirp, zero, at.at[1]));
  begin_else(t->b, (ir_value *[]){z.re, z.im}, COMPLEX_PARTS);
  ir_value *nothing = scalar_constant(t, plan.dtype, 0), *padded[] = {nothing, nothing};
  end_loop(t->b, padded, COMPLEX_PARTS);
  value *y =
      transform_in_passes(&plan, end_signals(t, plan.dtype, &at, (complex_number){padded[0], padded[1]}));

  at = begin_signals(t, rows, room);
  z = load_number(t, y, at.at[0], at.at[1]);
  z = product_of(t, z, load_number(t, filter, zero, at.at[1]));
  ir_value *scale = reciprocal(t, scalar_of_index(t, room, plan.dtype));
  z.re = times(t, z.re, scale);
  z.im = times(t, z.im, scale);
  y = transform_in_passes(&plan, end_signals(t, plan.dtype, &at, conjugate(t, z)));

  at = begin_signals(t, rows, r->bins);
  z = conjugate(t, load_number(t, y, at.at[0], at.at[1]));
  return end_signals(t, plan.dtype, &at, product_of(t, z, load_number(t, chirp, zero, at.at[1])));
}

/* The second side is for a length that the plan does not fit. */
static value **transform_long(int side, void *state) {
  request *r = state;
  builder *t = r->plan.t;
  value *y = side ? transform_by_convolving(r)
                  : value_part(t, transform_in_passes(&r->plan, r->x), 2, size_of(t, 0), r->bins);
  return arena_copy(t->pool, (const void *)&y, sizeof(value *));
}

value *compute_fourier_rows(builder *t, value *x, const expr *bins, int parts, bool is_inverse) {
  const expr *length = x->shape.at[1], *fits = NULL;
  request r = {
      {t, x->dtype, is_inverse, length, size_of(t, 1), NULL}, value_with_axis_moved(t, x, 2, 1), bins};
  value *y = NULL;
  if (length->max <= MAX_UNSPLIT_LENGTH) {
    y = transform_pieces(&r.plan, r.x, size_of(t, parts), bins);
    return value_with_axis_moved(
        t, value_reshaped(t, y, &(dim_list){3, {x->shape.at[0], size_of(t, parts), bins}}), 1, 2);
  }
  if (expr_is_constant(length)) {
    int64_t side = length->constant;
    while (side > WANTED_SIDE && radix_of(side)) side /= radix_of(side);
    r.plan.side = size_of(t, side);
    r.plan.pieces = size_of(t, length->constant / side);
    fits = size_of(t, side <= MAX_SIDE);
  } else {
    r.plan = with_room_for(r.plan, length);
    fits = expr_sub(size_of(t, 1), size_differs(t, expr_mul(r.plan.side, r.plan.pieces), length));
  }
  const char *sides = ARENA_NEW(t->pool, char, 2);
  y = *compute_branch(t, fits, (const void *[]){sides, sides + 1}, 1, transform_long, &r);
  dim_list point = begin_tensor(t, &(dim_list){3, {x->shape.at[0], bins, size_of(t, parts)}});
  return end_view(t, y, &(dim_list){3, {point.at[0], point.at[2], point.at[1]}});
}
