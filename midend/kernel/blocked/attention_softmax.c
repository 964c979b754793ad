/* One step of the online softmax, for a tile of rows over its window of keys. It takes two passes:
 *
 *   scores = the score region of the sums;  update each row's maximum
 *   weights = exp(scores - maximum);        update each row's total
 *
 * Up to four rows go together. That hides the latency of exp, and their lanes are combined in one tree. */
#include "midend/kernel/blocked/attention.h"

#include <math.h>

typedef struct softmax_row {
  const attention *a;
  const expr *row; /* within the tile */
  ir_value *subtracted;
} softmax_row;

typedef ir_value *row_element(ir_builder *b, const expr *key, const void *row);

static int rows_together(const attention *a) {
  int count = FOLDED_VECTORS;
  while (a->tile.rows % count) count--;
  return count;
}

static int pass_width(const attention *a) {
  return rows_together(a) > 2 ? a->tile.lanes : tile_columns(a->tile);
}

static ir_value *modify_score(ir_builder *b, const expr *key, const void *state) {
  const softmax_row *r = state;
  const attention *a = r->a;
  const expr *at[] = {r->row, key}, *first = expr_add(a->block.first, a->window.first);
  ir_value *score = emit_for_slot(b, a, ATTENTION_SCORE, expr_add(a->tile_row, r->row), expr_add(first, key),
                                  build_load(b, a->scores, at));
  build_store(b, score, a->scores, at);
  return score;
}

static ir_value *exponentiate_score(ir_builder *b, const expr *key, const void *state) {
  const softmax_row *r = state;
  const attention *a = r->a;
  const expr *at[] = {r->row, key};
  ir_value *exponent = build_binary(b, OP_SUBF, build_load(b, a->scores, at), r->subtracted);
  ir_value *weight = build_unary(b, OP_EXP, exponent), *stored = weight;
  ir_set_int(weight->op, a->tile.product ? KEY_APPROXIMATE : KEY_FLUSHES, 1);
  if (a->weights->type->element == ELEMENT_BF16) {
    stored = build_cast(b, OP_TRUNCF, weight, ELEMENT_BF16);
    ir_set_int(stored->op, KEY_FLUSHES, 1);
  }
  build_store(b, stored, a->weights, at);
  return weight;
}

/* Lane i of the result is that of row `first` + i. */
static ir_value *reduce_rows(ir_builder *b, const attention *a, const expr *first, const expr *keys,
                             ir_opcode combiner, row_element *element) {
  const int count = rows_together(a);
  softmax_row rows[FOLDED_VECTORS];
  element_emitter bodies[FOLDED_VECTORS] = {0};
  ir_opcode combiners[FOLDED_VECTORS] = {0};
  ir_value *totals[FOLDED_VECTORS] = {0};
  for (int i = 0; i < count; i++) {
    rows[i] = (softmax_row){a, expr_add_int(first, i), NULL};
    if (combiner == OP_ADDF) rows[i].subtracted = read_statistic(b, a, STATISTIC_SUBTRACTED, rows[i].row);
    bodies[i] = (element_emitter){element, &rows[i]};
    combiners[i] = combiner;
    totals[i] = build_identity(b, combiner == OP_ADDF ? OP_ADDF : OP_MAXIMUMF,
                               ir_vector_type(b->context, ELEMENT_F32, pass_width(a)));
  }
  emit_reducing_sweeps(b, keys, combiners, totals, bodies, count);
  if (count == 1) return build_lane_reduction(b, combiner, totals[0]);
  for (int i = 0; i < FOLDED_VECTORS; i++)
    totals[i] = i < count ? fold_lanes(b, combiner, totals[i], a->tile.lanes) : totals[count - 1];
  return fold_four_vectors(b, combiner, totals);
}

static void update_maxima(ir_builder *b, const attention *a, const expr *first, ir_value *greatest) {
  const expr *lane = begin_lanes(b, rows_together(a), NULL), *row = expr_add(first, lane);
  ir_value *maximum = build_extract_lane(b, greatest, lane);
  ir_value *old = a->has_blocks ? read_statistic(b, a, STATISTIC_MAXIMUM, row) : NULL;
  if (old) maximum = build_binary(b, OP_MAXIMUMF, old, maximum);
  ir_value *subtracted = finite_or_zero(b, maximum);
  write_statistic(b, a, STATISTIC_MAXIMUM, row, maximum);
  write_statistic(b, a, STATISTIC_SUBTRACTED, row, subtracted);
  if (old)
    write_statistic(b, a, STATISTIC_CORRECTION, row,
                    build_unary(b, OP_EXP, build_binary(b, OP_SUBF, old, subtracted)));
  end_region(b);
}

static void update_totals(ir_builder *b, const attention *a, const expr *first, ir_value *added) {
  const expr *lane = begin_lanes(b, rows_together(a), NULL), *row = expr_add(first, lane);
  ir_value *total = build_extract_lane(b, added, lane);
  if (a->has_blocks) {
    ir_value *old = read_statistic(b, a, STATISTIC_TOTAL, row);
    total = build_fma(b, old, read_statistic(b, a, STATISTIC_CORRECTION, row), total);
  }
  write_statistic(b, a, STATISTIC_TOTAL, row, total);
  end_region(b);
}

/* The second pass then takes only whole vectors, and gives a product's last step its weights of 0. */
static void hide_excess_keys(ir_builder *b, const attention *a, const expr *first) {
  for (int i = 0; i < rows_together(a); i++) {
    const expr *at[] = {expr_add_int(first, i),
                        expr_add(a->window.count, begin_lanes(b, pass_width(a), NULL))};
    build_store(b, build_float(b, ir_scalar_type(b->context, ELEMENT_F32), -INFINITY), a->scores, at);
    end_region(b);
  }
}

/* The maximum may miss a NaN among the scores, but that one's weight and the row's total are NaN all the
 * same. */
void emit_online_softmax(ir_builder *b, const attention *a) {
  const expr *zero = ir_int(b->context, 0), *height = ir_int(b->context, a->tile.rows);
  const expr *keys = a->window.count;
  const ir_opcode maximum = a->g->target->has_nan_min_max ? OP_MAXIMUMF : LOOSE_MAXIMUM;
  const expr *first = begin_for(b, zero, height, rows_together(a));
  update_maxima(b, a, first, reduce_rows(b, a, first, keys, maximum, modify_score));
  if (!expr_is_multiple(keys, pass_width(a))) {
    hide_excess_keys(b, a, first);
    keys = expr_round_up(keys, pass_width(a));
  }
  end_region(b);

  first = begin_for(b, zero, height, rows_together(a));
  prefetch_for_rows(b, a, first, rows_together(a));
  update_totals(b, a, first, reduce_rows(b, a, first, keys, OP_ADDF, exponentiate_score));
  end_region(b);
}
