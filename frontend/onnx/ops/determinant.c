/* Gaussian elimination with row exchanges, on a copy of each matrix. */
#include "frontend/onnx/ops/conversions.h"
#include "frontend/onnx/ops/update.h"

typedef struct elimination {
  update_target matrices;
  dim_list batch;
  const expr *side;
} elimination;

static dim_list entry_at(node *n, const elimination *e, const expr *row, const expr *column) {
  return dims_concat(n, e->batch, &(dim_list){2, {row, column}});
}

static ir_value *load_entry(node *n, const elimination *e, const expr *row, const expr *column) {
  dim_list point = entry_at(n, e, row, column);
  return update_load(n, e->matrices, &point);
}

static void store_entry(node *n, const elimination *e, const expr *row, const expr *column, ir_value *entry) {
  dim_list point = entry_at(n, e, row, column);
  update_store(n, e->matrices, &point, entry);
}

/* The row, from `step` down, whose entry in that column is the largest or a NaN. */
static const expr *find_pivot(node *n, const elimination *e, const expr *step) {
  ir_value *best[] = {scalar_of_index(n, step, ONNX_INT64), apply(n, OP_ABSF, load_entry(n, e, step, step))};
  const expr *row = begin_loop(n->b, expr_add_int(step, 1), e->side, 1, best, 2);
  ir_value *size = apply(n, OP_ABSF, load_entry(n, e, row, step));
  best[0] = build_select(n->b, build_cmpf(n->b, CMPF_UGT, size, best[1]), scalar_of_index(n, row, ONNX_INT64),
                         best[0]);
  best[1] = build_binary(n->b, OP_MAXIMUMF, size, best[1]);
  end_loop(n->b, best, 2);
  return scalar_to_index(n, best[0]);
}

/* Clears the column below the diagonal, and returns its factor of the determinant. */
static ir_value *eliminate_column(node *n, const elimination *e, const expr *step) {
  const expr *chosen = find_pivot(n, e, step), *column = begin_for(n->b, step, e->side, 1);
  ir_value *own = load_entry(n, e, step, column);
  store_entry(n, e, step, column, load_entry(n, e, chosen, column));
  store_entry(n, e, chosen, column, own);
  end_region(n->b);

  ir_value *pivot = load_entry(n, e, step, step), *zero = scalar_like(n, pivot, 0);
  const expr *row = begin_for(n->b, expr_add_int(step, 1), e->side, 1);
  ir_value *ratio = over(n, load_entry(n, e, row, step), pivot);
  ratio = build_select(n->b, scalar_equal(n, pivot, zero), zero, ratio);
  column = begin_for(n->b, expr_add_int(step, 1), e->side, 1);
  ir_value *taken = times(n, ratio, load_entry(n, e, step, column));
  store_entry(n, e, row, column, minus(n, load_entry(n, e, row, column), taken));
  end_region(n->b);
  end_region(n->b);
  return build_select(n->b, build_less(n->b, step, chosen), apply(n, OP_NEGF, pivot), pivot);
}

void import_determinant(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  int rank = x->shape.count;
  dim_list batch = dims_slice(&x->shape, 0, rank - 2);
  value *wide = value_converted(n, x, dtype_widened(x->dtype));
  elimination e = {
      .side = size_require_equal(n, x->shape.at[rank - 2], x->shape.at[rank - 1], "the sides of a matrix")};
  e.batch = begin_update(n, &batch);
  e.matrices = update_existing(n, wide);
  update_target y = update_fresh(n, x->dtype, &batch);
  ir_value *product = scalar_constant(n, wide->dtype, 1);
  const expr *step = begin_loop(n->b, size_of(n, 0), e.side, 1, &product, 1);
  product = times(n, product, eliminate_column(n, &e, step));
  end_loop(n->b, &product, 1);
  update_store(n, y, &e.batch, product);
  end_region(n->b);
  n->outputs[0] = y.result;
}
