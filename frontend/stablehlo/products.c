/* Matrix products, and the solvers of triangular systems. */
#include "frontend/tensor/products.h"

#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/reductions.h"
#include "frontend/tensor/triangular.h"

enum { MAX_FOLLOWED_MAPS = 8 };

data_type product_dtype(const node *n) {
  data_type dtype = result_dtype(n);
  for (int i = 0; i < 2; i++) {
    const data_type own = operand_at(n, i)->dtype;
    if (own != dtype && dtype_is_float(own) && dtype != DTYPE_F64) dtype = dtype_widened(own);
  }
  if (dtype_is_coded(dtype)) return DTYPE_F32;
  return dtype_is_float(dtype) || dtype_bits(dtype) >= 32 ? dtype : DTYPE_I32;
}

typedef struct factor {
  value *x;
  axis_list batch, depth, free;
} factor;

/* Axes that follow each other in memory are multiplied as one, as a matrix would be. */
static bool are_one_run(const factor *f, const axis_list *axes) {
  for (int i = 0; i < axes->count; i++)
    if (axes->at[i] != axes->at[0] + i || !expr_is_constant(f->x->shape.at[axes->at[i]]) ||
        expr_is(f->x->shape.at[axes->at[i]], 0))
      return false;
  return axes->count > 1;
}

static dim_list joined(builder *t, dim_list extents, bool joins) {
  return joins ? dims_of(size_product(t, &extents)) : extents;
}

static void place_group(const factor *f, const axis_list *axes, const dim_list *indices, dim_list *point) {
  const dim_list extents = dims_at(&f->x->shape, axes);
  const dim_list own =
      indices->count == axes->count ? *indices : dim_list_delinearize(&extents, indices->at[0]);
  dims_place(point, axes, &own);
}

static ir_value *load_factor(builder *t, const factor *f, const contraction *c, const dim_list *free) {
  dim_list point = f->x->shape;
  place_group(f, &f->batch, &c->batch, &point);
  place_group(f, &f->depth, &c->depth, &point);
  place_group(f, &f->free, free, &point);
  return value_load_stored(t, f->x, &point);
}

static dim_list paired_sizes(builder *t, const factor *f, const axis_list *left, const axis_list *right,
                             const char *what) {
  if (left->count != right->count) op_fail(t, "its operands have different numbers of %s axes", what);
  dim_list sizes = dims_at(&f[0].x->shape, left);
  for (int i = 0; i < sizes.count; i++)
    sizes.at[i] = size_require_equal(t, sizes.at[i], f[1].x->shape.at[right->at[i]],
                                     arena_format(t->pool, "the %s sizes", what));
  return sizes;
}

/* The op that computes an element, behind views and changes of precision. */
static const ir_op *computing_op(const ir_value *element) {
  for (int i = 0; i < MAX_FOLLOWED_MAPS && element->op; i++) {
    const ir_op *op = element->op;
    if (op->opcode != OP_EXTRACT && op->opcode != OP_EXTF && op->opcode != OP_TRUNCF && op->opcode != OP_MAP)
      return op;
    if (op->opcode == OP_MAP && (core_updates(op) || !(op = core_only_write(element)))) break;
    element = ir_operand(op, 0);
    i -= op->opcode != OP_WRITE;
  }
  return NULL;
}

bool is_softmax(const value *x) {
  const ir_op *quotient = value_is_known(x) ? NULL : computing_op(x->tensor);
  const ir_op *power = quotient && quotient->opcode == OP_DIVF ? computing_op(ir_operand(quotient, 0)) : NULL;
  return power && power->opcode == OP_EXP;
}

/* An einsum's operands come in either order. The passes look for weights and an attention's keys and values
 * on the right, and for its queries and probabilities on the left. */
static bool should_swap(builder *t, const factor *f) {
  if (is_softmax(f[0].x) != is_softmax(f[1].x)) return is_softmax(f[1].x);
  if (!f[0].x->source != !f[1].x->source) return f[1].x->source;
  const dim_list rows = dims_at(&f[0].x->shape, &f[0].free), columns = dims_at(&f[1].x->shape, &f[1].free);
  if (f[0].batch.count && rows.count == 1 && columns.count > 1)
    return true; /* query heads that share their keys */
  return columns.count && expr_is(size_product(t, &columns), 1) && !expr_is(size_product(t, &rows), 1);
}

/* The result has the batch axes, the other axes of the lhs, and those of the rhs. */
static value *multiply(builder *t, const node *n, factor *f) {
  const data_type dtype = product_dtype(n);
  dim_list free[2];
  for (int i = 0; i < 2; i++) {
    if (f[i].batch.mask & f[i].depth.mask) op_fail(t, "an axis is both a batch axis and a contracting one");
    f[i].free = other_axes(f[i].batch.mask | f[i].depth.mask, f[i].x->shape.count);
    free[i] = dims_at(&f[i].x->shape, &f[i].free);
  }
  const dim_list batch = paired_sizes(t, f, &f[0].batch, &f[1].batch, "batch");
  const dim_list depth = paired_sizes(t, f, &f[0].depth, &f[1].depth, "contracting");
  const dim_list shape = dims_concat(t, dims_concat(t, batch, &free[0]), &free[1]);
  if (shape.count > MAX_RANK) op_refuse(t, "a rank of %d is over the limit of %d", shape.count, MAX_RANK);
  const int left = should_swap(t, f), right = !left;
  const bool keeps_halves = f[0].x->dtype == f[1].x->dtype && dtype_widened(f[0].x->dtype) == dtype;
  for (int i = 0; i < 2 && !keeps_halves; i++) f[i].x = value_converted(t, f[i].x, dtype);
  free[right] = joined(t, free[right], are_one_run(&f[right], &f[right].free));
  const bool joins_depth = are_one_run(&f[0], &f[0].depth) && are_one_run(&f[1], &f[1].depth);

  contraction c = begin_contraction(
      t, &(core_space){{batch, free[left], free[right], joined(t, depth, joins_depth)}}, dtype);
  contraction_yield(t, &c, load_factor(t, &f[left], &c, &c.rows));
  contraction_yield(t, &c, load_factor(t, &f[right], &c, &c.columns));
  const dim_list stored = dims_concat(t, dims_concat(t, batch, &free[0]), &free[1]);
  const dim_list point =
      dims_concat(t, dims_concat(t, c.batch, left ? &c.columns : &c.rows), left ? &c.rows : &c.columns);
  return value_converted(t, value_reshaped(t, end_contraction(t, &c, c.sum, &stored, &point), &shape),
                         result_dtype(n));
}

/* The generic form has a field for each side, and the pretty one `key = [lhs] x [rhs]`. */
static axis_list read_side(const node *n, attribute record, int side, const char *kind) {
  arena *pool = n->t->pool;
  attribute a =
      record ? find_field(n, record, arena_format(pool, "%s_%s_dimensions", side ? "rhs" : "lhs", kind))
             : find_attr(n, arena_format(pool, "%s_dims", kind));
  if (a && side && !record) {
    scanner in = scan_attr(n, a);
    scan_skip_brackets(&in);
    scan_expect(&in, 'x');
    a = in.at;
  }
  return read_axes(n, a, operand_at(n, side)->shape.count);
}

static factor read_factor(const node *n, attribute record, int side) {
  return (factor){operand_at(n, side), read_side(n, record, side, "batching"),
                  .depth = read_side(n, record, side, "contracting")};
}

value *hlo_dot_general(builder *t, node *n) {
  const attribute record = find_attr(n, "dot_dimension_numbers");
  return multiply(t, n, (factor[]){read_factor(n, record, 0), read_factor(n, record, 1)});
}

value *hlo_dot(builder *t, node *n) {
  factor f[] = {{.x = operand_at(n, 0)}, {.x = operand_at(n, 1)}};
  for (int i = 0; i < 2; i++) {
    value_expect_ranks(t, f[i].x, 1, 2);
    add_axis(t, &f[i].depth, i ? 0 : f[i].x->shape.count - 1, f[i].x->shape.count);
  }
  return multiply(t, n, f);
}

/* The lhs with a new axis 0 for the groups, and zeros wherever a position along its ragged axis is not in the
 * group. Any axes that the sizes have before their last are the lhs's batch axes, and then its others of the
 * ragged kind. */
static void spread_over_groups(builder *t, factor *f, int ragged, value *sizes) {
  const int rank = f->x->shape.count, last = sizes->shape.count - 1;
  const axis_list free = other_axes(f->batch.mask | f->depth.mask, rank);
  const axis_list *kin = f->depth.mask & axis_bit(ragged) ? &f->depth : &free;
  axis_list leading = last ? f->batch : (axis_list){0};
  for (int i = 0; last && kin->at[i] != ragged; i++) add_axis(t, &leading, kin->at[i], rank);
  value_expect_shape(t, sizes,
                     dims_concat(t, dims_at(&f->x->shape, &leading), &(dim_list){1, {sizes->shape.at[last]}}),
                     "the sizes of group_sizes and of the lhs");
  if (rank == MAX_RANK) op_refuse(t, "a rank of %d is over the limit of %d", rank + 1, MAX_RANK);
  sizes = value_converted(t, sizes, DTYPE_I64);
  value *ends = value_scanned(t, sizes, last, (scan_kind){.how = COMBINE_ADD});
  const dim_list shape = dims_concat(t, dims_of(sizes->shape.at[last]), &f->x->shape),
                 point = begin_tensor(t, &shape);
  const dim_list source = dims_slice(&point, 1, shape.count);
  const dim_list group = dims_concat(t, dims_at(&source, &leading), &(dim_list){1, {point.at[0]}});
  ir_value *left = build_binary(t->b, OP_SUBI, value_load(t, ends, &group),
                                scalar_i64(t, expr_add_int(source.at[ragged], 1)));
  ir_value *is_member = build_cmpi(t->b, CMPI_ULT, left, value_load(t, sizes, &group));
  ir_value *element = value_load_stored(t, f->x, &source);
  f->x =
      end_tensor(t, f->x->dtype, build_select(t->b, is_member, element, scalar_constant(t, f->x->dtype, 0)));
  for (axis_list *axes = &f->batch; axes; axes = axes == &f->batch ? &f->depth : NULL) {
    axes->mask <<= 1;
    for (int i = 0; i < axes->count; i++) axes->at[i]++;
  }
}

/* Each group is multiplied whole, so the work grows with their number. */
value *hlo_ragged_dot(builder *t, node *n) {
  const attribute record = need_attr(n, "ragged_dot_dimension_numbers");
  factor f[] = {read_factor(n, record, 0), read_factor(n, record, 1)};
  const axis_list ragged = read_axes(n, find_field(n, record, "lhs_ragged_dimensions"), f[0].x->shape.count);
  const axis_list grouped = read_axes(n, find_field(n, record, "rhs_group_dimensions"), f[1].x->shape.count);
  const bool groups_rows = !(ragged.mask & (f[0].batch.mask | f[0].depth.mask));
  if (ragged.count != 1 || grouped.count != groups_rows)
    op_fail(t, "it needs one ragged axis, and a group axis only if that is neither a batch axis nor a "
               "contracting one");
  if (ragged.mask & f[0].batch.mask) return multiply(t, n, f);
  value_expect_integers(t, operand_at(n, 2));
  value_expect_ranks(t, operand_at(n, 2), 1, MAX_RANK);
  spread_over_groups(t, &f[0], ragged.at[0], operand_at(n, 2));
  if (!groups_rows) {
    value *y = multiply(t, n, f);
    return f[0].batch.count ? value_with_axis_moved(t, y, f[0].batch.count, 0) : y;
  }
  add_axis(t, &f[0].depth, 0, 1);
  add_axis(t, &f[1].depth, grouped.at[0], f[1].x->shape.count);
  return multiply(t, n, f);
}

static value *flipped_if(builder *t, value *x, bool flips) {
  value_expect_ranks(t, x, 2, MAX_RANK);
  if (!dtype_is_float(x->dtype)) op_refuse(t, "it does not take %s", dtype_name(x->dtype));
  return flips ? value_with_axis_moved(t, x, x->shape.count - 1, x->shape.count - 2) : x;
}

value *hlo_cholesky(builder *t, node *n) {
  const bool is_upper = !read_int(n, find_attr(n, "lower"), 0);
  return flipped_if(t, compute_cholesky(t, flipped_if(t, operand_at(n, 0), is_upper)), is_upper);
}

/* x a = b is the transpose of a' x' = b'. */
value *hlo_triangular_solve(builder *t, node *n) {
  const bool is_right = !read_int(n, need_attr(n, "left_side"), 0);
  const bool flips =
      is_right != (READ_ENUM(n, need_attr(n, "transpose_a"), "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT") != 0);
  const triangle part = {flips != (read_int(n, need_attr(n, "lower"), 0) != 0),
                         read_int(n, need_attr(n, "unit_diagonal"), 0)};
  value *a = flipped_if(t, operand_at(n, 0), flips), *b = flipped_if(t, operand_alike(n, 1, 0), is_right);
  return flipped_if(t, solve_triangular(t, a, part, b), is_right);
}
