/* The online softmax of tw.attention, on the registers that hold a tile of scores. */

#include "midend/kernel/cooperative/attention.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/epilogue.h"
#include "midend/tensor/key_range.h"

#include <float.h>
#include <math.h>

enum { FEW_KEYS = 32 };

/* The factor, if the score region only multiplies by a positive constant, and otherwise 0. */
static double pure_scale(const ir_op *op) {
  const ir_block *region = op->regions[ATTENTION_SCORE];
  const ir_value *sum = region->arguments[region->argument_count - 1], *score = ir_operand(region->last, 0);
  if (score == sum) return 1;
  const ir_op *scaling = score->op;
  if (!scaling || (scaling->opcode != OP_MULF && scaling->opcode != OP_DIVF)) return 0;
  int at = ir_operand(scaling, 0) == sum ? 1 : 0;
  double factor = 0;
  if (ir_operand(scaling, 1 - at) != sum || !ir_match_float(ir_operand(scaling, at), &factor)) return 0;
  if (scaling->opcode == OP_DIVF) factor = at == 1 ? 1 / factor : 0;
  return factor > FLT_EPSILON && factor <= 1 ? factor : 0;
}

static ir_value *build_f32(ir_builder *b, double value) {
  return build_float(b, ir_scalar_type(b->context, ELEMENT_F32), value);
}

/* Runs the score region on `width` neighbouring sums of a row. */
static void score_run(softmax *s, core_space *point, const expr *key, int row, int column, int width) {
  ir_builder *b = &s->v->builder;
  ir_value *sums = neighbouring_sums(b, &s->scores.sums, row, column, width);
  const expr *lane = begin_run(b, width);
  point->groups[GROUP_KEYS] = (dim_list){1, {expr_add(key, lane)}};
  sums = core_inline_region(b, s->v->op->regions[ATTENTION_SCORE], point, build_extract_lane(b, sums, lane));
  sums = end_run(b, width, build_float_cast(b, sums, ELEMENT_F32));
  for (int i = 0; i < width; i++)
    set_sums(&s->scores.sums, row, column + i, build_extract_lane(b, sums, ir_int(b->context, i)));
}

static void score_tile(softmax *s, const expr *first_key, bool is_ragged) {
  ir_builder *b = &s->v->builder;
  const attention *a = s->a;
  const held_lines *rows = &s->scores.lines[SIDE_ROWS], *keys = &s->scores.lines[SIDE_COLUMNS];
  int width = is_ragged ? 1 : keys->run;
  core_space point = {.groups[GROUP_BATCH] = s->batch};
  for (int i = 0; i < rows->count; i++) {
    point.groups[GROUP_ROWS] = (dim_list){1, {clamp_run(expr_add(s->first_row, rows->at[i]), a->rows, 1)}};
    for (int j = 0; j < keys->count; j += width) {
      const expr *key = expr_add(first_key, keys->at[j]);
      if (s->scale == 0) score_run(s, &point, is_ragged ? clamp_run(key, a->keys, 1) : key, i, j, width);
      if (!is_ragged) continue;
      ir_value *exists = build_less(b, key, a->keys);
      set_sums(&s->scores.sums, i, j,
               build_select(b, exists, sum_at(&s->scores, i, j), build_f32(b, -INFINITY)));
    }
  }
}

/* Only the last step can run past the keys, so the others do not pay for the test. */
void emit_scores(softmax *s, const expr *step) {
  ir_builder *b = &s->v->builder;
  ir_value_list *scores = &s->scores.sums.held;
  int keys = s->step_keys;
  const expr *first_key = expr_mul_int(expr_add(s->skipped_steps, step), keys);
  bool is_ragged = !expr_is_multiple(s->a->keys, keys);
  if (!is_ragged || s->a->keys->max < keys) {
    score_tile(s, first_key, is_ragged);
    return;
  }
  ir_value **before = arena_copy(b->context->arena, scores->items, scores->count * sizeof(ir_value *));
  begin_if(b, build_less(b, expr_add_int(first_key, keys - 1), s->a->keys));
  score_tile(s, first_key, false);
  begin_else(b, scores->items, (int)scores->count);
  scores->items = before;
  score_tile(s, first_key, true);
  end_loop(b, scores->items, (int)scores->count);
}

/* A NaN may be dropped here, since its weight carries it into the total anyway. */
static ir_value *build_higher(const softmax *s, ir_value *x, ir_value *highest) {
  ir_builder *b = &s->v->builder;
  if (s->a->g->target->has_nan_min_max) return build_binary(b, OP_MAXIMUMF, x, highest);
  return build_select(b, build_cmpf(b, CMPF_OGT, x, highest), x, highest);
}

/* It subtracts before it scales: a mask of -3.4e38 would overflow the other way round. */
static ir_value *build_weight(const softmax *s, ir_value *score, ir_value *highest) {
  ir_builder *b = &s->v->builder;
  bool has_exp2 = s->a->g->target->has_exp2;
  double factor = (s->scale == 0 ? 1 : s->scale) * (has_exp2 ? M_LOG2E : 1);
  ir_value *below = build_binary(b, OP_SUBF, score, highest);
  if (factor != 1) below = build_binary(b, OP_MULF, below, build_f32(b, factor));
  ir_value *weight = build_unary(b, has_exp2 ? OP_EXP2 : OP_EXP, below);
  if (has_exp2) ir_set_int(weight->op, KEY_FLUSHES, 1); /* the total of a row is at least 1 */
  return weight;
}

/* Matrix instructions take rounded weights. Over a few keys those errors do not average out, but they mostly
 * cancel if the total is of the same rounded weights. */
static ir_value *as_multiplied(const softmax *s, ir_value *weight) {
  ir_builder *b = &s->v->builder;
  if (s->a->keys->max > FEW_KEYS) return weight;
  return build_float_cast(b, build_float_cast(b, weight, s->a->weights.element), ELEMENT_F32);
}

/* As a tree, so that a thread does not wait for each step of one long chain. */
static ir_value *combine_row(const softmax *s, bool adds, int row, int first, int count) {
  if (count == 1) return sum_at(&s->scores, row, first);
  ir_value *x = combine_row(s, adds, row, first, count / 2);
  ir_value *y = combine_row(s, adds, row, first + count / 2, count - count / 2);
  return adds ? build_binary(&s->v->builder, OP_ADDF, x, y) : build_higher(s, x, y);
}

void scores_to_weights(softmax *s) {
  ir_builder *b = &s->v->builder;
  int rows = s->scores.lines[SIDE_ROWS].count, keys = s->scores.lines[SIDE_COLUMNS].count;
  s->rescale = arena_copy(b->context->arena, s->highest, (size_t)rows * sizeof(ir_value *));
  for (int i = 0; i < rows; i++)
    s->highest[i] = build_higher(s, combine_row(s, false, i, 0, keys), s->highest[i]);
  team_combine(&s->row_holders, OP_MAXIMUMF, s->highest, rows);
  for (int i = 0; i < rows; i++) {
    s->rescale[i] = build_weight(s, s->rescale[i], s->highest[i]);
    for (int j = 0; j < keys; j++)
      set_sums(&s->scores.sums, i, j,
               as_multiplied(s, build_weight(s, sum_at(&s->scores, i, j), s->highest[i])));
    s->total[i] = build_fma(b, s->total[i], s->rescale[i], combine_row(s, true, i, 0, keys));
  }
}

void rescale_result(softmax *s) {
  for (int i = 0; i < s->result.lines[SIDE_ROWS].count; i++)
    for (int j = 0; j < s->result.lines[SIDE_COLUMNS].count; j++)
      set_sums(&s->result.sums, i, j,
               build_binary(&s->v->builder, OP_MULF, sum_at(&s->result, i, j), s->rescale[i]));
}

/* A total is 0 in a row that is wholly masked, and 0 / 0 is the NaN that the plain softmax gives. */
static void divide_by_totals(softmax *s) {
  ir_builder *b = &s->v->builder;
  int rows = s->result.lines[SIDE_ROWS].count;
  zeroed_rows zeroed = ir_get_int(s->v->op, KEY_ZERO_MASKED_ROWS, ZERO_NO_ROWS);
  cmpf_predicate keeps = zeroed == ZERO_NAN_ROWS ? CMPF_OGT : CMPF_UNE;
  ir_value *zero = build_f32(b, 0), *has_keys = build_less(b, ir_int(b->context, 0), s->a->keys);
  team_combine(&s->row_holders, OP_ADDF, s->total, rows);
  for (int i = 0; i < rows; i++) {
    ir_value *is_kept = zeroed ? build_cmpf(b, keeps, s->total[i], zero) : has_keys;
    ir_value *inverse = build_binary(b, OP_DIVF, build_f32(b, 1), s->total[i]);
    for (int j = 0; j < s->result.lines[SIDE_COLUMNS].count; j++)
      set_sums(&s->result.sums, i, j,
               build_select(b, is_kept, build_binary(b, OP_MULF, sum_at(&s->result, i, j), inverse), zero));
  }
}

/* Makes the result, the maxima and the totals one list, for the loop to carry. Returns its length, after
 * which it has room for `extra`. The maxima start finite, so that a step whose scores are all -inf gives
 * weights of 0 and not NaN. */
int start_softmax(softmax *s, int extra) {
  ir_builder *b = &s->v->builder;
  ir_value_list *sums = &s->result.sums.held;
  int rows = s->result.lines[SIDE_ROWS].count, count = (int)sums->count + 2 * rows;
  ir_value **state = ARENA_NEW(b->context->arena, ir_value *, (size_t)(count + extra));
  for (int i = 0; i < count; i++) state[i] = sums->items[0];
  sums->items = state;
  s->highest = state + sums->count;
  s->total = s->highest + rows;
  for (int i = 0; i < rows; i++) s->highest[i] = build_f32(b, -FLT_MAX);
  return count;
}

/* Rows that see no key take one step all the same, if there is one. */
static void choose_steps(softmax *s, int rows) {
  const attention *a = s->a;
  s->skipped_steps = ir_int(a->g->context, 0);
  s->steps = expr_ceil_div_int(a->keys, s->step_keys);
  if (!has_bounded_keys(s->v->op) || s->steps->max <= 1) return;
  const core_space first = {.groups = {[GROUP_BATCH] = s->batch, [GROUP_ROWS] = {1, {s->first_row}}}};
  core_space last = first;
  last.groups[GROUP_ROWS].at[0] = clamp_run(expr_add_int(s->first_row, rows - 1), a->rows, 1);
  const key_range seen = emit_bounded_keys(&s->v->builder, s->v->op, &first, &last);
  s->skipped_steps = expr_max_int(clamp_run(expr_div_int(seen.first, s->step_keys), s->steps, 1), 0);
  const expr *taken = expr_sub(expr_ceil_div_int(seen.end, s->step_keys), s->skipped_steps);
  s->steps = expr_max(taken, expr_min_int(s->steps, 1));
}

/* For the tile of rows with this number. */
void place_softmax(softmax *s, const attention *a, variant *v, product_schedule tile, const expr *number) {
  const generator *g = a->g;
  const int rows = tile.size[SIDE_ROWS], threads = product_threads(g->target, a->matrix, tile);
  const int holders = a->matrix ? matrix_holders(a->matrix) : tile.parts[SIDE_COLUMNS];
  dim_list at = dim_list_delinearize(&(dim_list){2, {a->batch, expr_ceil_div_int(a->rows, rows)}}, number);
  *s = (softmax){.a = a,
                 .v = v,
                 .batch = dim_list_delinearize(&g->space.groups[GROUP_BATCH], at.at[0]),
                 .first_row = expr_mul_int(at.at[1], rows),
                 .step_keys = tile.size[SIDE_COLUMNS],
                 .row_holders = make_team(v, g->target, (team_schedule){threads, holders, 1}),
                 .scale = pure_scale(g->op)};
  choose_steps(s, rows);
}

void place_attention_tiles(const softmax *s, shared_tile *query, shared_tile *key, shared_tile *value) {
  query->batch = key->batch = value->batch = s->batch;
  key->skipped_steps = value->skipped_steps = s->skipped_steps;
  query->outer_origin = s->first_row;
  query->depth_origin = key->depth_origin = value->outer_origin = ir_int(s->a->g->context, 0);
}

void write_attention(softmax *s) {
  divide_by_totals(s);
  const generator *g = s->a->g;
  const tile_place place = {s->batch, {GROUP_ROWS, GROUP_COLUMNS}, {s->first_row, ir_int(g->context, 0)}};
  epilogue e = plan_epilogue(g, &s->result, &place, g->target->vector_registers / 8);
  emit_epilogue(&e);
}
