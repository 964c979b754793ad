/* The online softmax of tw.attention, on the registers that hold a tile of scores. */

#include "midend/ir/index.h"
#include "midend/kernel/cooperative/attention.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/epilogue.h"
#include "midend/tensor/attention_facts.h"
#include "midend/tensor/narrow/quantized.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
  FEW_KEYS = 32,
  MAX_FUSED_EXPONENT = 512, /* rounding one moves a weight by 2e-5 at most */
  SECTION_HEADS = 32
};

/* The factor, if within its bounds the score is the sum times a positive constant, and otherwise 0. */
static double pure_scale(const ir_op *op) {
  const ir_value *sum = region_sum(op->regions[ATTENTION_SCORE]), *score = unbounded_score(op);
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

typedef enum { KEYS_PLAIN, KEYS_WHOLE, KEYS_RAGGED } step_kind;

/* Runs the score region on `width` neighbouring sums of a row. */
static void score_run(softmax *s, core_space *point, const expr *key, int row, int column, int width,
                      step_kind kind) {
  ir_builder *b = &s->v->builder;
  ir_value *sums = neighbouring_sums(b, &s->scores.sums, row, column, width);
  const expr *lane = begin_run(b, width);
  point->groups[GROUP_KEYS] = (dim_list){1, {expr_add(key, lane)}};
  sums = emit_unbounded_score(b, s->v->op, point, build_extract_lane(b, sums, lane), kind == KEYS_PLAIN);
  sums = end_run(b, width, build_float_cast(b, sums, ELEMENT_F32));
  for (int i = 0; i < width; i++)
    set_sums(&s->scores.sums, row, column + i, build_extract_lane(b, sums, ir_int(b->context, i)));
}

static core_space row_point(const softmax *s, const expr *row) {
  const expr *own = clamp_run(expr_add(s->first_row, row), s->a->rows, 1);
  return (core_space){.groups = {[GROUP_BATCH] = s->batch, [GROUP_ROWS] = {1, {own}}}};
}

static void score_tile(softmax *s, const expr *first_key, step_kind kind) {
  const bool is_ragged = kind == KEYS_RAGGED;
  const held_lines *rows = &s->scores.lines[SIDE_ROWS], *keys = &s->scores.lines[SIDE_COLUMNS];
  const int width = is_ragged ? 1 : keys->run;
  for (int i = 0; s->scale == 0 && i < rows->count; i++) {
    core_space point = row_point(s, rows->at[i]);
    for (int j = 0; j < keys->count; j += width) {
      const expr *key = expr_add(first_key, keys->at[j]);
      score_run(s, &point, is_ragged ? clamp_run(key, s->a->keys, 1) : key, i, j, width, kind);
    }
  }
}

static ir_value *as_i32(ir_builder *b, const expr *index) {
  return build_cast(b, OP_INDEX_CAST, build_index(b, index), ELEMENT_I32);
}

/* Hides the keys before `edge`, or those from it on. Counting from the thread's first key leaves each score a
 * comparison with a constant. */
static void hide_keys(softmax *s, int row, const expr *edge, bool is_end) {
  ir_builder *b = &s->v->builder;
  const held_lines *keys = &s->scores.lines[SIDE_COLUMNS];
  ir_value *own =
      as_i32(b, expr_max_int(expr_min_int(expr_sub(edge, keys->at[0]), s->step_keys), -s->step_keys));
  for (int j = 0; j < keys->count; j++) {
    ir_value *is_seen =
        build_cmpi(b, is_end ? CMPI_SGT : CMPI_SLE, own, as_i32(b, expr_sub(keys->at[j], keys->at[0])));
    set_sums(&s->scores.sums, row, j,
             build_select(b, is_seen, sum_at(&s->scores, row, j), build_f32(b, -INFINITY)));
  }
}

static void score_edge_tile(softmax *s, const expr *first_key) {
  score_tile(s, first_key, expr_is_multiple(s->a->keys, s->step_keys) ? KEYS_WHOLE : KEYS_RAGGED);
  for (int i = 0; i < s->scores.lines[SIDE_ROWS].count; i++) {
    if (!expr_is(s->seen[i].first, 0)) hide_keys(s, i, expr_sub(s->seen[i].first, first_key), false);
    hide_keys(s, i, expr_sub(s->seen[i].end, first_key), true);
  }
}

/* Scores a step that lies within the range, and opens the branch for any other. */
static void begin_unless_within(softmax *s, const expr *first_key, key_range range, step_kind kind) {
  ir_builder *b = &s->v->builder;
  ir_value_list *scores = &s->scores.sums.held;
  ir_value **before = arena_copy(b->context->arena, scores->items, scores->count * sizeof(ir_value *));
  ir_value *ends_within = build_less(b, expr_add_int(first_key, s->step_keys - 1), range.end);
  begin_if(b, build_and(b, ends_within, build_less(b, expr_add_int(range.first, -1), first_key)));
  score_tile(s, first_key, kind);
  begin_else(b, scores->items, (int)scores->count);
  scores->items = before;
}

/* Only a step on the diagonal, at the start of a window or at the end of the keys pays for the mask. */
void emit_scores(softmax *s, const expr *step) {
  const expr *first_key = expr_mul_int(expr_add(s->skipped_steps, step), s->step_keys);
  const bool may_be_whole = s->seen && s->a->keys->max >= s->step_keys;
  if (s->plain.end) begin_unless_within(s, first_key, s->plain, KEYS_PLAIN);
  if (may_be_whole) begin_unless_within(s, first_key, s->seen_by_all, KEYS_WHOLE);
  if (s->seen)
    score_edge_tile(s, first_key);
  else
    score_tile(s, first_key, KEYS_WHOLE);
  for (int open = may_be_whole + (s->plain.end != NULL); open > 0; open--)
    end_loop(&s->v->builder, s->scores.sums.held.items, (int)s->scores.sums.held.count);
}

/* A NaN may be dropped here, since its weight carries it into the total anyway. */
static ir_value *build_higher(const softmax *s, ir_value *x, ir_value *highest) {
  ir_builder *b = &s->v->builder;
  if (s->a->g->target->has_nan_min_max) return build_binary(b, OP_MAXIMUMF, x, highest);
  return build_select(b, build_cmpf(b, CMPF_OGT, x, highest), x, highest);
}

static double exponent_per_score(const softmax *s) {
  return (s->scale == 0 ? 1 : s->scale) * (s->a->g->target->has_exp2 ? M_LOG2E : 1);
}

static ir_value *build_power(const softmax *s, ir_value *exponent) {
  const bool has_exp2 = s->a->g->target->has_exp2;
  ir_value *weight = build_unary(&s->v->builder, has_exp2 ? OP_EXP2 : OP_EXP, exponent);
  if (has_exp2) ir_set_int(weight->op, KEY_FLUSHES, 1); /* the total of a row is at least 1 */
  return weight;
}

/* It subtracts before it scales: a mask of -3.4e38 would overflow the other way round. */
static ir_value *build_weight(const softmax *s, ir_value *score, ir_value *highest) {
  ir_builder *b = &s->v->builder;
  const double factor = exponent_per_score(s);
  ir_value *below = build_binary(b, OP_SUBF, score, highest);
  return build_power(s, factor == 1 ? below : build_binary(b, OP_MULF, below, build_f32(b, factor)));
}

/* By held row, what to add to a scaled score, so that an exponent takes one multiply-add. That is exact
 * enough only while the maxima are small. Otherwise they are subtracted from the scores here, and nothing is
 * added. */
static ir_value **find_shifts(softmax *s) {
  ir_builder *b = &s->v->builder;
  ir_value_list *scores = &s->scores.sums.held;
  const int rows = s->scores.lines[SIDE_ROWS].count, count = (int)scores->count;
  ir_value **values = ARENA_NEW(b->context->arena, ir_value *, (size_t)(count + rows)),
           **shifts = values + count;
  memcpy(values, scores->items, (size_t)count * sizeof(ir_value *));
  scores->items = values;
  ir_value *largest = NULL;
  for (int i = 0; i < rows; i++) {
    shifts[i] = build_binary(b, OP_MULF, s->highest[i], build_f32(b, -exponent_per_score(s)));
    ir_value *size = build_unary(b, OP_ABSF, shifts[i]);
    largest = largest ? build_higher(s, size, largest) : size;
  }
  begin_if(b, build_cmpf(b, CMPF_OLT, largest, build_f32(b, MAX_FUSED_EXPONENT)));
  begin_else(b, values, count + rows);
  for (int i = 0; i < rows; i++) {
    shifts[i] = build_f32(b, 0);
    for (int j = 0; j < s->scores.lines[SIDE_COLUMNS].count; j++)
      set_sums(&s->scores.sums, i, j, build_binary(b, OP_SUBF, sum_at(&s->scores, i, j), s->highest[i]));
  }
  end_loop(b, values, count + rows);
  return shifts;
}

/* Matrix instructions take rounded weights. Over a few keys those errors do not average out, but they mostly
 * cancel if the total is of the same rounded weights. */
static ir_value *as_multiplied(const softmax *s, ir_value *weight) {
  ir_builder *b = &s->v->builder;
  if (s->a->keys->max > FEW_KEYS || s->a->weight_step) return weight;
  return build_float_cast(b, build_float_cast(b, weight, s->a->weights.element), ELEMENT_F32);
}

/* As a tree, so that a thread does not wait for each step of one long chain. */
static ir_value *combine_row(const softmax *s, bool adds, int row, int first, int count) {
  if (count == 1) return sum_at(&s->scores, row, first);
  ir_value *x = combine_row(s, adds, row, first, count / 2);
  ir_value *y = combine_row(s, adds, row, first + count / 2, count - count / 2);
  return adds ? build_binary(&s->v->builder, OP_ADDF, x, y) : build_higher(s, x, y);
}

/* The one step has the whole totals, so the weights can become whole numbers of the op's `weight_step`. */
static void round_weights(softmax *s) {
  ir_builder *b = &s->v->builder;
  const int rows = s->scores.lines[SIDE_ROWS].count;
  ir_value *shift = build_f32(b, ROUNDING_SHIFT), *step = build_f32(b, s->a->weight_step->real);
  ir_value *limit = build_f32(b, ROUNDING_SHIFT + (double)ir_get_int(s->v->op, KEY_LIMIT, 0));
  team_combine(&s->row_holders, OP_ADDF, s->total, rows);
  for (int i = 0; i < rows; i++) {
    ir_value *factor = build_binary(b, OP_DIVF, build_f32(b, 1), build_binary(b, OP_MULF, s->total[i], step));
    for (int j = 0; j < s->scores.lines[SIDE_COLUMNS].count; j++) {
      ir_value *shifted = build_fma(b, sum_at(&s->scores, i, j), factor, shift);
      set_sums(&s->scores.sums, i, j,
               build_binary(b, OP_SUBF, build_binary(b, OP_MINIMUMF, shifted, limit), shift));
    }
  }
}

void scores_to_weights(softmax *s) {
  ir_builder *b = &s->v->builder;
  int rows = s->scores.lines[SIDE_ROWS].count, keys = s->scores.lines[SIDE_COLUMNS].count;
  s->rescale = arena_copy(b->context->arena, s->highest, (size_t)rows * sizeof(ir_value *));
  for (int i = 0; i < rows; i++)
    s->highest[i] = build_higher(s, combine_row(s, false, i, 0, keys), s->highest[i]);
  team_combine(&s->row_holders, OP_MAXIMUMF, s->highest, rows);
  ir_value **shifts = s->a->matrix && s->a->keys->max > FEW_KEYS ? find_shifts(s) : NULL;
  ir_value *factor = build_f32(b, exponent_per_score(s));
  for (int i = 0; i < rows; i++) {
    s->rescale[i] = build_weight(s, s->rescale[i], s->highest[i]);
    for (int j = 0; j < keys; j++) {
      ir_value *score = sum_at(&s->scores, i, j);
      set_sums(&s->scores.sums, i, j,
               shifts ? build_power(s, build_fma(b, score, factor, shifts[i]))
                      : as_multiplied(s, build_weight(s, score, s->highest[i])));
    }
    s->total[i] = build_fma(b, s->total[i], s->rescale[i], combine_row(s, true, i, 0, keys));
  }
  if (s->a->weight_step) round_weights(s);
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
  for (int i = 0; i < rows; i++) {
    ir_value *is_kept = zeroed ? build_cmpf(b, keeps, s->total[i], zero) : has_keys;
    ir_value *one = build_f32(b, 1),
             *inverse = s->a->weight_step ? one : build_binary(b, OP_DIVF, one, s->total[i]);
    for (int j = 0; j < s->result.lines[SIDE_COLUMNS].count; j++)
      set_sums(&s->result.sums, i, j,
               build_select(b, is_kept, build_binary(b, OP_MULF, sum_at(&s->result, i, j), inverse), zero));
  }
}

static void write_statistics(const softmax *s) {
  ir_builder *b = &s->v->builder;
  const held_lines *rows = &s->result.lines[SIDE_ROWS];
  ir_value *leads = build_less(b, s->row_holders.member, ir_int(b->context, 1));
  for (int i = 0; i < rows->count; i++) {
    const expr *row = expr_add(s->first_row, rows->at[i]);
    begin_if(b, build_and(b, leads, build_less(b, row, s->a->rows)));
    ir_value *maximum = build_binary(b, OP_MULF, s->highest[i], build_f32(b, s->scale == 0 ? 1 : s->scale));
    for (int which = 0; which < PARTIAL_COLUMNS; which++) {
      core_space point = {.groups = {[GROUP_BATCH] = s->batch, [GROUP_ROWS] = {1, {row}}}};
      point.groups[GROUP_COLUMNS] =
          (dim_list){1, {expr_add_int(core_group_size(s->v->op, GROUP_COLUMNS), which)}};
      core_inline_region(b, core_epilogue(s->v->op), &point, which == PARTIAL_TOTAL ? s->total[i] : maximum);
    }
    end_region(b);
  }
}

static key_range intersection(key_range a, key_range b) {
  return (key_range){expr_max(a.first, b.first), expr_min(a.end, b.end)};
}

static void find_seen_keys(softmax *s) {
  const held_lines *rows = &s->scores.lines[SIDE_ROWS];
  s->seen_by_all = all_keys(s->v->op);
  if (!has_bounded_keys(s->v->op) && expr_is_multiple(s->a->keys, s->step_keys)) return;
  s->seen = ARENA_NEW(s->v->builder.context->arena, key_range, (size_t)rows->count);
  for (int i = 0; i < rows->count; i++) {
    const core_space point = row_point(s, rows->at[i]);
    s->seen[i] = emit_bounded_keys(&s->v->builder, s->v->op, &point, &point);
    s->seen_by_all = intersection(s->seen_by_all, s->seen[i]);
  }
}

static void find_plain_keys(softmax *s) {
  s->plain = s->seen_by_all;
  for (int row = 0; row < s->scores.schedule.size[SIDE_ROWS]; row += RANGE_BLOCK_ROWS) {
    const core_space point = row_point(s, ir_int(s->v->builder.context, row));
    s->plain = intersection(s->plain, emit_plain_keys(&s->v->builder, s->v->op, &point));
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
  find_seen_keys(s);
  if (yields_plain_keys(s->v->op)) find_plain_keys(s);
  return count;
}

bool has_uneven_steps(const attention *a) { return has_bounded_keys(a->g->op) || yields_key_range(a->g->op); }

static key_range keys_of_tile(softmax *s, int rows) {
  ir_builder *b = &s->v->builder;
  const core_space first = row_point(s, ir_int(b->context, 0)),
                   last = row_point(s, ir_int(b->context, rows - 1));
  const key_range bounded = emit_bounded_keys(b, s->v->op, &first, &last);
  if (!yields_key_range(s->v->op)) return bounded;
  key_range hull = {s->a->keys, ir_int(b->context, 0)};
  for (int row = 0; row < rows; row += RANGE_BLOCK_ROWS) {
    const core_space point = row_point(s, ir_int(b->context, row));
    const key_range block = emit_yielded_keys(b, s->v->op, &point, &(ir_value *){NULL});
    hull = (key_range){expr_min(hull.first, block.first), expr_max(hull.end, block.end)};
  }
  return intersection(bounded, hull);
}

/* Rows that see no key take one step all the same, if there is one, since a crew starts it unasked. */
static void choose_steps(softmax *s, int rows) {
  const attention *a = s->a;
  s->skipped_steps = ir_int(a->g->context, 0);
  s->steps = expr_ceil_div_int(a->keys, s->step_keys);
  if (!has_uneven_steps(a) || s->steps->max <= 1) return;
  const key_range seen = keys_of_tile(s, rows);
  s->skipped_steps = expr_max_int(clamp_run(expr_div_int(seen.first, s->step_keys), s->steps, 1), 0);
  const expr *taken = expr_sub(expr_ceil_div_int(seen.end, s->step_keys), s->skipped_steps);
  s->steps = a->is_partial ? expr_max_int(expr_min(taken, expr_sub(seen.end, seen.first)), 0)
                           : expr_max(taken, expr_min_int(s->steps, 1));
}

/* The head and the tile of rows with this number. Later rows see more keys, so they come first, and the
 * device ends on short tiles. The heads go in sections, so that those which run together share their keys in
 * the cache. Every other section is reversed, which keeps tiles that are near in number near in length. */
static dim_list order_by_length(const expr *heads, const expr *tiles, const expr *number) {
  const expr *period = expr_mul_int(tiles, SECTION_HEADS);
  const bool is_one = heads->max <= SECTION_HEADS;
  const expr *section = is_one ? expr_constant(number->pool, 0) : expr_div(number, period);
  const expr *within = is_one ? number : expr_mod(number, period),
             *first = expr_mul_int(section, SECTION_HEADS);
  const expr *rest = expr_sub(heads, first);
  const expr *members = expr_is_multiple(heads, SECTION_HEADS)
                            ? expr_constant(number->pool, SECTION_HEADS)
                            : expr_max_int(expr_min_int(rest, SECTION_HEADS), 1);
  const expr *rank = expr_div(within, members), *last = expr_add_int(tiles, -1);
  const expr *rises = expr_mod_int(expr_div_int(expr_add_int(rest, -1), SECTION_HEADS), 2);
  const expr *tile = expr_add(expr_sub(last, rank), expr_mul(rises, expr_sub(expr_mul_int(rank, 2), last)));
  return (dim_list){2,
                    {expr_min(expr_add(first, expr_mod(within, members)), expr_add_int(heads, -1)),
                     expr_max_int(expr_min(tile, last), 0)}};
}

/* For the tile of rows with this number. */
void place_softmax(softmax *s, const attention *a, variant *v, product_schedule tile, const expr *number) {
  const generator *g = a->g;
  const int rows = tile.size[SIDE_ROWS];
  const expr *tiles = expr_ceil_div_int(a->rows, rows);
  const dim_list at = has_uneven_steps(a) && !a->is_partial && tiles->max > 1
                          ? order_by_length(a->batch, tiles, number)
                          : dim_list_delinearize(&(dim_list){2, {a->batch, tiles}}, number);
  *s = (softmax){.a = a,
                 .v = v,
                 .batch = dim_list_delinearize(&g->space.groups[GROUP_BATCH], at.at[0]),
                 .first_row = expr_mul_int(at.at[1], rows),
                 .step_keys = tile.size[SIDE_COLUMNS],
                 .row_holders = make_team(v, g->target, row_holders_of(a, tile)),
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
  if (!s->a->weight_step) team_combine(&s->row_holders, OP_ADDF, s->total, s->result.lines[SIDE_ROWS].count);
  if (s->a->is_partial)
    write_statistics(s);
  else
    divide_by_totals(s);
  const generator *g = s->a->g;
  const tile_place place = {s->batch, {GROUP_ROWS, GROUP_COLUMNS}, {s->first_row, ir_int(g->context, 0)}};
  epilogue e = plan_epilogue(g, &s->result, &place, g->target->vector_registers / 8);
  emit_epilogue(&e);
}
