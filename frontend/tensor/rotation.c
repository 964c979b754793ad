/* Rotary position embedding. */
#include "frontend/tensor/attention.h"
#include "frontend/tensor/movement.h"

/* A cosine or a sine. */
static ir_value *load_angle(builder *t, value *positions, value *table, const dim_list *tokens,
                            const dim_list *token, const expr *pairs, const expr *pair) {
  value_expect_rank(t, table, positions ? 2 : 3);
  size_require(t, expr_sub(table->shape.at[table->shape.count - 1], pairs), "a cache has too few columns");
  dim_list given = positions ? positions->shape : dims_slice(&table->shape, 0, 2);
  shape_require_broadcast(t, &given, tokens);
  dim_list source = point_broadcast(&given, tokens, token);
  if (positions) {
    value_expect_integers(t, positions);
    size_require_elements(t, table->shape.at[0], tokens, "a position is out of range: the cache is empty");
    source = dims_of(build_checked_index(t->b, value_load(t, positions, &source), table->shape.at[0]));
  }
  dims_append(t, &source, pair);
  return value_load(t, table, &source);
}

static value *rotate_pairs(builder *t, value *x, const rotation *by, const expr *pairs) {
  dim_list shape = x->shape;
  shape.at[WIDTH] = expr_mul_int(pairs, 2);
  dim_list point = begin_tensor(t, &shape), partner = point;
  const expr *column = point.at[WIDTH], *distance = by->is_interleaved ? size_of(t, 1) : pairs;
  const expr *pair = by->is_interleaved ? expr_div_int(column, 2) : expr_mod(column, pairs);
  const expr *side = expr_mod_int(expr_div(column, distance), 2);
  partner.at[WIDTH] = expr_add(column, expr_mul(distance, expr_add_int(expr_mul_int(side, -2), 1)));
  dim_list tokens = {2, {shape.at[BATCH], shape.at[LENGTH]}},
           token = {2, {point.at[BATCH], point.at[LENGTH]}};
  ir_value *cosine = load_angle(t, by->positions, by->cosines, &tokens, &token, pairs, pair);
  ir_value *sine = load_angle(t, by->positions, by->sines, &tokens, &token, pairs, pair);
  ir_value *is_first = build_less(t->b, side, size_of(t, 1));
  sine = build_select(t->b, is_first, apply(t, OP_NEGF, sine), sine);
  ir_value *own = times(t, value_load(t, x, &point), cosine);
  return end_tensor(t, x->dtype, plus(t, own, times(t, value_load(t, x, &partner), sine)));
}

value *value_rotated(builder *t, value *x, const rotation *by) {
  const expr *rest = size_require_valid(t, expr_sub(x->shape.at[WIDTH], size_require_valid(t, by->columns)));
  const expr *pairs = size_divide_evenly(t, by->columns, size_of(t, 2), "the rotated columns");
  value *parts[2] = {rotate_pairs(t, x, by, pairs)};
  parts[1] = value_part(t, x, WIDTH, by->columns, rest);
  return value_concatenated(t, parts, 2, WIDTH);
}

value *positions_from(builder *t, value *firsts, const expr *length) {
  value_expect_integers(t, firsts);
  dim_list point = begin_tensor(t, &(dim_list){2, {firsts->shape.at[0], length}}),
           item = dims_of(point.at[0]);
  ir_value *first = value_load_as(t, firsts, &item, DTYPE_I64);
  return end_tensor(t, DTYPE_I64, build_binary(t->b, OP_ADDI, first, scalar_i64(t, point.at[1])));
}
