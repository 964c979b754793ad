/* A layer of all the experts is one contraction with a batch of blocks. The number and the height of the
 * blocks follow from the shapes alone, so nothing is read back, and they hold at most one and a half times
 * the rows that were chosen, however many experts there are. */
#include "frontend/tensor/experts.h"

#include "frontend/tensor/movement.h"
#include "frontend/tensor/products.h"
#include "frontend/tensor/reductions.h"

/* An element that is known to lie below `limit`. */
static const expr *load_below(builder *t, value *v, const dim_list *point, const expr *limit) {
  return expr_max_int(expr_min(scalar_to_index(t, value_load(t, v, point)), expr_add_int(limit, -1)), 0);
}

static ir_value *one_if(builder *t, ir_value *condition) {
  return scalar_convert(t, condition, DTYPE_BOOL, DTYPE_I64);
}

/* [expert, token] */
static value *mark_choices(builder *t, value *chosen, const expr *expert_count) {
  dim_list point = begin_tensor(t, &(dim_list){2, {expert_count, chosen->shape.at[0]}});
  dim_list choices = dims_of(chosen->shape.at[1]);
  dim_list source = {2, {point.at[1], begin_reduction(t, OP_ADDI, &choices).at[0]}};
  ir_value *is_chosen = scalar_equal(t, value_load(t, chosen, &source), scalar_i64(t, point.at[0]));
  return end_tensor(t, DTYPE_I64, end_region_yielding(t->b, one_if(t, is_chosen)));
}

static value *find_first_blocks(builder *t, value *marks, const expr *height) {
  value *counts = compute_statistic(t, marks, (statistic){.axes = axis_bit(1), .drops_axes = true});
  dim_list expert = begin_tensor(t, &counts->shape);
  ir_value *rows =
      build_binary(t->b, OP_ADDI, value_load(t, counts, &expert), scalar_i64(t, expr_add_int(height, -1)));
  value *blocks =
      end_tensor(t, DTYPE_I64, scalar_combine(t, COMBINE_DIV, DTYPE_I64, rows, scalar_i64(t, height)));
  return value_scanned(t, blocks, 0, (scan_kind){COMBINE_ADD, .is_exclusive = true});
}

/* A block belongs to the last expert that begins at it or before. */
static value *find_experts(builder *t, value *first_blocks, const expr *block_count) {
  dim_list blocks = dims_of(block_count), block = begin_tensor(t, &blocks);
  dim_list expert = begin_reduction(t, OP_ADDI, &first_blocks->shape);
  ir_value *has_begun =
      scalar_at_most(t, DTYPE_I64, value_load(t, first_blocks, &expert), scalar_i64(t, block.at[0]));
  ir_value *count = end_region_yielding(t->b, one_if(t, has_begun));
  return end_tensor(t, DTYPE_I64, build_binary(t->b, OP_SUBI, count, scalar_like(t, count, 1)));
}

routing route_tokens(builder *t, value *chosen, const expr *expert_count) {
  const expr *total = size_product(t, &chosen->shape);
  const expr *height = expr_max_int(expr_div(total, expr_mul_int(expert_count, 2)), 1);
  const expr *block_count =
      expr_div(expr_add(total, expr_mul(expert_count, expr_add_int(height, -1))), height);
  value *marks = mark_choices(t, chosen, expert_count), *first_blocks = find_first_blocks(t, marks, height);
  value *ranks = value_scanned(t, marks, 1, (scan_kind){COMBINE_ADD, .is_exclusive = true});
  routing r = {find_experts(t, first_blocks, block_count), NULL, NULL};

  dim_list point = begin_tensor(t, &chosen->shape);
  const expr *expert = load_below(t, chosen, &point, expert_count);
  ir_value *first =
      build_binary(t->b, OP_MULI, value_load_item(t, first_blocks, expert), scalar_i64(t, height));
  ir_value *rank = value_load(t, ranks, &(dim_list){2, {expert, point.at[0]}});
  r.places = end_tensor(t, DTYPE_I64, build_binary(t->b, OP_ADDI, first, rank));

  dim_list rows = dims_of(expr_mul(block_count, height));
  value *unused = value_filled(t, DTYPE_I64, &rows, 0);
  point = begin_update(t, &chosen->shape);
  update_target tokens = update_existing(t, unused);
  dim_list row = dims_of(load_below(t, r.places, &point, rows.at[0]));
  update_store(t, tokens, &row, scalar_i64(t, point.at[0]));
  end_region(t->b);
  r.tokens = value_reshaped(t, tokens.result, &(dim_list){2, {block_count, height}});
  return r;
}

value *routed_rows(builder *t, const routing *r, value *x) {
  dim_list shape = r->tokens->shape;
  dims_append(t, &shape, x->shape.at[1]);
  dim_list point = begin_tensor(t, &shape), row = dims_slice(&point, 0, 2);
  return end_view(t, x, &(dim_list){2, {load_below(t, r->tokens, &row, x->shape.at[0]), point.at[2]}});
}

value *compute_expert_layer(builder *t, const routing *r, value *rows, value *weights, value *bias) {
  const expr *expert_count = weights->shape.at[0];
  const dim_list shape = {3, {rows->shape.at[0], rows->shape.at[1], weights->shape.at[1]}};
  const expr *depth = size_require_equal(t, rows->shape.at[2], weights->shape.at[2], "the inner sizes");
  if (bias)
    value_expect_shape(t, bias, dims_slice(&weights->shape, 0, 2), "the sizes of a bias and its weights");
  core_space space = {{dims_of(shape.at[0]), dims_of(shape.at[1]), dims_of(shape.at[2]), dims_of(depth)}};
  contraction c = begin_contraction(t, &space, rows->dtype);
  contraction_yield(t, &c,
                    value_load_stored(t, rows, &(dim_list){3, {c.batch.at[0], c.rows.at[0], c.depth.at[0]}}));
  dim_list source = {3, {load_below(t, r->experts, &c.batch, expert_count), c.columns.at[0], c.depth.at[0]}};
  contraction_yield(t, &c, value_load_stored(t, weights, &source));
  ir_value *sum = c.sum;
  if (bias)
    sum = plus(
        t, sum,
        value_load(t, bias,
                   &(dim_list){2, {load_below(t, r->experts, &c.batch, expert_count), c.columns.at[0]}}));
  return end_contraction(t, &c, sum, &shape, &(dim_list){3, {c.batch.at[0], c.rows.at[0], c.columns.at[0]}});
}

value *mix_routed_rows(builder *t, const routing *r, value *rows, value *shares) {
  const expr *row_count = size_product(t, &r->tokens->shape), *width = rows->shape.at[2];
  value *flat = value_reshaped(t, rows, &(dim_list){2, {row_count, width}});
  dim_list point = begin_tensor(t, &(dim_list){2, {shares->shape.at[0], width}}),
           choices = dims_of(shares->shape.at[1]);
  dim_list choice = {2, {point.at[0], begin_reduction(t, OP_ADDF, &choices).at[0]}};
  ir_value *element =
      value_load(t, flat, &(dim_list){2, {load_below(t, r->places, &choice, row_count), point.at[1]}});
  ir_value *share = value_load_as(t, shares, &choice, dtype_widened(rows->dtype));
  return end_tensor(t, rows->dtype, end_region_yielding(t->b, times(t, element, share)));
}
