/* Gaussian elimination with row exchanges, on a copy of each matrix. */
#include "frontend/onnx/node.h"

typedef struct elimination {
  update_target matrices;
  dim_list batch;
  const expr *side;
} elimination;

static dim_list entry_at(builder *t, const elimination *e, const expr *row, const expr *column) {
  return dims_concat(t, e->batch, &(dim_list){2, {row, column}});
}

static ir_value *load_entry(builder *t, const elimination *e, const expr *row, const expr *column) {
  dim_list point = entry_at(t, e, row, column);
  return update_load(t, e->matrices, &point);
}

static void store_entry(builder *t, const elimination *e, const expr *row, const expr *column,
                        ir_value *entry) {
  dim_list point = entry_at(t, e, row, column);
  update_store(t, e->matrices, &point, entry);
}

/* The row, from `step` down, whose entry in that column is the largest or a NaN. */
static const expr *find_pivot(builder *t, const elimination *e, const expr *step) {
  ir_value *best[] = {scalar_i64(t, step), apply(t, OP_ABSF, load_entry(t, e, step, step))};
  const expr *row = begin_loop(t->b, expr_add_int(step, 1), e->side, 1, best, 2);
  ir_value *size = apply(t, OP_ABSF, load_entry(t, e, row, step));
  best[0] = build_select(t->b, build_cmpf(t->b, CMPF_UGT, size, best[1]), scalar_i64(t, row), best[0]);
  best[1] = build_binary(t->b, OP_MAXIMUMF, size, best[1]);
  end_loop(t->b, best, 2);
  return scalar_to_index(t, best[0]);
}

/* Clears the column below the diagonal, and returns its factor of the determinant. */
static ir_value *eliminate_column(builder *t, const elimination *e, const expr *step) {
  const expr *chosen = find_pivot(t, e, step), *column = begin_for(t->b, step, e->side, 1);
  ir_value *own = load_entry(t, e, step, column);
  store_entry(t, e, step, column, load_entry(t, e, chosen, column));
  store_entry(t, e, chosen, column, own);
  end_region(t->b);

  ir_value *pivot = load_entry(t, e, step, step), *zero = scalar_like(t, pivot, 0);
  const expr *row = begin_for(t->b, expr_add_int(step, 1), e->side, 1);
  ir_value *ratio = over(t, load_entry(t, e, row, step), pivot);
  ratio = build_select(t->b, scalar_equal(t, pivot, zero), zero, ratio);
  column = begin_for(t->b, expr_add_int(step, 1), e->side, 1);
  ir_value *taken = times(t, ratio, load_entry(t, e, step, column));
  store_entry(t, e, row, column, minus(t, load_entry(t, e, row, column), taken));
  end_region(t->b);
  end_region(t->b);
  return build_select(t->b, build_less(t->b, step, chosen), apply(t, OP_NEGF, pivot), pivot);
}

value *import_determinant(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_ranks(t, x, 2, MAX_RANK);
  int rank = x->shape.count;
  dim_list batch = dims_slice(&x->shape, 0, rank - 2);
  value *wide = value_converted(t, x, dtype_widened(x->dtype));
  elimination e = {
      .side = size_require_equal(t, x->shape.at[rank - 2], x->shape.at[rank - 1], "the sides of a matrix")};
  e.batch = begin_update(t, &batch);
  e.matrices = update_existing(t, wide);
  update_target y = update_fresh(t, x->dtype, &batch);
  ir_value *product = scalar_constant(t, wide->dtype, 1);
  const expr *step = begin_loop(t->b, size_of(t, 0), e.side, 1, &product, 1);
  product = times(t, product, eliminate_column(t, &e, step));
  end_loop(t->b, &product, 1);
  update_store(t, y, &e.batch, product);
  end_region(t->b);
  return y.result;
}
