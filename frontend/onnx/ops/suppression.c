/* NonMaxSuppression. Each batch and class is a row of candidates: the boxes whose score passes the threshold.
 * In each iteration of a host loop every row picks its best candidate and drops those that overlap it, so
 * nothing is sorted, and every kernel is parallel over the candidates. Where few are wanted of many, a first
 * attempt takes only a row's best scores, and a second takes all if a row ran out. */
#include "frontend/onnx/node.h"
#include "frontend/tensor/loop.h"

#include <float.h>
#include <math.h>

enum { LOW_Y, LOW_X, HIGH_Y, HIGH_X, EDGE_COUNT };
enum { CARRIED_SCORES, CARRIED_PICKS, CARRIED_COUNT };
enum {
  SPARE_PICKS = 16,
  GROUPS_PER_PICK = 2,
  MIN_GROUP = 3,
  TRIED_CUTS = 32,
  MAX_WANTED = 1024,
  ATTEMPTS = 2
};

typedef struct suppression {
  node *n;
  value *candidates; /* [batch, class, candidate]: the box, or -1 */
  value *edges;      /* [batch, class, edge, candidate] */
  value *scores, *threshold, *overlap_limit;
  const expr *limit; /* of picks in a row */
} suppression;

/* An empty tensor stands for an input that is left out. */
static value *scalar_input(builder *t, node *n, int position, data_type dtype) {
  value *v = node_optional_input(n, position);
  if (!v || !value_count(t, v)) return NULL;
  if (v->dtype != dtype)
    op_fail(t, "input %d is %s, not %s", position, dtype_name(v->dtype), dtype_name(dtype));
  return node_list(n, v, 1);
}

static ir_value *passes_threshold(builder *t, const suppression *s, ir_value *score) {
  return s->threshold ? build_cmpf(t->b, CMPF_OGT, score, value_load_single(t, s->threshold))
                      : build_cmpf(t->b, CMPF_ORD, score, score);
}

/* `cuts` has the least score to take in each row, or is NULL. */
static value *find_candidates(builder *t, const suppression *s, value *cuts) {
  dim_list point = begin_tensor(t, &s->scores->shape), row = dims_slice(&point, 0, 2);
  ir_value *score = value_load(t, s->scores, &point), *passes = passes_threshold(t, s, score);
  if (cuts) passes = build_and(t->b, passes, build_cmpf(t->b, CMPF_OGE, score, value_load(t, cuts, &row)));
  return positions_of_true(t, end_tensor(t, DTYPE_BOOL, passes), "the candidate boxes");
}

/* The best score of each group, or minus infinity where the groups would be small. */
static value *find_group_bests(builder *t, const suppression *s, const expr *attempt) {
  const expr *const *size = s->scores->shape.at;
  const expr *wanted = expr_add_int(expr_min_int(s->limit, MAX_WANTED), SPARE_PICKS);
  const expr *groups = expr_named(expr_mul_int(wanted, GROUPS_PER_PICK)),
             *members = expr_div(size[2], groups);
  const expr *cuts = expr_mul(size_less(t, attempt, size_of(t, 1)), size_less(t, s->limit, wanted));
  members = expr_named(expr_mul(members, expr_mul(cuts, size_less(t, size_of(t, MIN_GROUP), members))));
  dim_list point = begin_tensor(t, &(dim_list){3, {size[0], size[1], groups}}), extent = dims_of(members);
  point.at[2] = expr_add(expr_mul(begin_reduction(t, OP_MAXIMUMF, &extent).at[0], groups), point.at[2]);
  ir_value *score = value_load(t, s->scores, &point);
  score = build_select(t->b, passes_threshold(t, s, score), score, scalar_like(t, score, -INFINITY));
  return end_tensor(t, DTYPE_F32, end_region_yielding(t->b, score));
}

/* A score that the best of three quarters of g groups reach leaves about 1.4 g candidates, and never fewer
 * than 0.75 g. Only the first few groups are tried for it. */
static value *find_cuts(builder *t, const suppression *s, const expr *attempt) {
  value *bests = find_group_bests(t, s, attempt);
  const expr *const *size = bests->shape.at;
  dim_list point = begin_tensor(t, &(dim_list){3, {size[0], size[1], size_of(t, TRIED_CUTS)}});
  ir_value *cut = value_load(t, bests, &point);
  point.at[2] = begin_reduction(t, OP_ADDI, &(dim_list){1, {size[2]}}).at[0];
  ir_value *is_less = build_cmpf(t->b, CMPF_OLT, value_load(t, bests, &point), cut);
  ir_value *below = end_region_yielding(t->b, scalar_convert(t, is_less, DTYPE_BOOL, DTYPE_I32));
  ir_value *serves =
      scalar_at_most(t, DTYPE_I32, below, scalar_of_index(t, expr_div_int(size[2], 4), DTYPE_I32));
  value *cuts = end_tensor(t, DTYPE_F32, build_select(t->b, serves, cut, scalar_like(t, cut, -INFINITY)));
  return compute_statistic(t, cuts,
                           (statistic){.axes = axis_bit(2), .combine = COMBINE_MAX, .drops_axes = true});
}

/* Where there is none, any box or candidate serves. */
static const expr *index_or_first(builder *t, ir_value *position) {
  return expr_max_int(scalar_to_index(t, position), 0);
}

static ir_value *is_present(builder *t, data_type dtype, ir_value *position) {
  return scalar_at_most(t, dtype, scalar_like(t, position, 0), position);
}

/* A score of minus infinity marks a candidate that is gone. */
static value *gather_scores(builder *t, value *scores, value *candidates) {
  dim_list point = begin_tensor(t, &candidates->shape);
  ir_value *box = value_load(t, candidates, &point);
  point.at[2] = index_or_first(t, box);
  ir_value *score = clamped(t, value_load(t, scores, &point), -FLT_MAX, INFINITY);
  return end_tensor(
      t, DTYPE_F32,
      build_select(t->b, is_present(t, DTYPE_I64, box), score, scalar_like(t, score, -INFINITY)));
}

static value *gather_edges(builder *t, value *boxes, value *candidates, bool is_centered) {
  const expr *const *size = candidates->shape.at;
  dim_list point = begin_tensor(t, &(dim_list){4, {size[0], size[1], size_of(t, EDGE_COUNT), size[2]}});
  const expr *box =
      index_or_first(t, value_load(t, candidates, &(dim_list){3, {point.at[0], point.at[1], point.at[3]}}));
  const expr *axis = expr_mod_int(point.at[2], 2);
  ir_value *a = value_load(t, boxes, &(dim_list){3, {point.at[0], box, axis}});
  ir_value *b = value_load(t, boxes, &(dim_list){3, {point.at[0], box, expr_add_int(axis, 2)}});
  ir_value *low = is_centered ? minus(t, a, scaled(t, b, 0.5)) : build_binary(t->b, OP_MINIMUMF, a, b);
  ir_value *high = is_centered ? plus(t, a, scaled(t, b, 0.5)) : build_binary(t->b, OP_MAXIMUMF, a, b);
  return end_tensor(t, DTYPE_F32,
                    build_select(t->b, build_less(t->b, point.at[2], size_of(t, HIGH_Y)), low, high));
}

/* The first of each row's best candidates, or -1. */
static value *pick_best(builder *t, value *scores) {
  dim_list rows = dims_slice(&scores->shape, 0, 2), length = dims_of(scores->shape.at[2]);
  dim_list row = begin_tensor(t, &rows), each = begin_reduction(t, OP_MAXIMUMF, &length);
  dim_list point = dims_concat(t, row, &each);
  ir_value *best = end_region_yielding(t->b, value_load(t, scores, &point));
  point.at[2] = begin_reduction(t, OP_MINUI, &length).at[0];
  ir_value *none = scalar_constant(t, DTYPE_I32, -1);
  ir_value *is_best =
      build_and(t->b, scalar_equal(t, value_load(t, scores, &point), best), is_above(t, best, -INFINITY));
  ir_value *own = build_select(t->b, is_best, scalar_of_index(t, point.at[2], DTYPE_I32), none);
  return end_tensor(t, DTYPE_I32, end_region_yielding(t->b, own));
}

static void load_edges(builder *t, const suppression *s, const dim_list *row, const expr *candidate,
                       ir_value **out_edges) {
  for (int i = 0; i < EDGE_COUNT; i++)
    out_edges[i] =
        value_load(t, s->edges, &(dim_list){4, {row->at[0], row->at[1], size_of(t, i), candidate}});
}

static ir_value *area_of(builder *t, ir_value *const *edges) {
  ir_value *height = minus(t, edges[HIGH_Y], edges[LOW_Y]), *width = minus(t, edges[HIGH_X], edges[LOW_X]);
  height = build_select(t->b, is_above(t, height, 0), height, scalar_like(t, height, 0));
  width = build_select(t->b, is_above(t, width, 0), width, scalar_like(t, width, 0));
  ir_value *area = times(t, height, width);
  /* The select also keeps the product out of a fused multiply-add, which would move ties with the limit. */
  return build_select(t->b, is_above(t, area, 0), area, scalar_like(t, area, 0));
}

static ir_value *overlap_of(builder *t, ir_value *const *a, ir_value *const *b) {
  ir_value *common[EDGE_COUNT];
  for (int i = 0; i < EDGE_COUNT; i++)
    common[i] =
        build_select(t->b, build_cmpf(t->b, i < HIGH_Y ? CMPF_OGT : CMPF_OLT, a[i], b[i]), a[i], b[i]);
  ir_value *shared = area_of(t, common), *first = area_of(t, a), *second = area_of(t, b);
  return over(t, shared, minus(t, plus(t, first, second), shared));
}

static value *drop_overlapping(builder *t, const suppression *s, value *scores, value *picks) {
  dim_list point = begin_tensor(t, &scores->shape), row = dims_slice(&point, 0, 2);
  ir_value *pick = value_load(t, picks, &row), *own[EDGE_COUNT], *picked[EDGE_COUNT];
  load_edges(t, s, &row, point.at[2], own);
  load_edges(t, s, &row, index_or_first(t, pick), picked);
  ir_value *limit =
      s->overlap_limit ? value_load_single(t, s->overlap_limit) : scalar_constant(t, DTYPE_F32, 0);
  ir_value *overlaps = build_cmpf(t->b, CMPF_OGT, overlap_of(t, own, picked), limit);
  ir_value *is_picked = scalar_equal(t, pick, scalar_of_index(t, point.at[2], DTYPE_I32));
  ir_value *score = value_load(t, scores, &point);
  return end_tensor(t, DTYPE_F32,
                    build_select(t->b, build_binary(t->b, OP_ORI, overlaps, is_picked),
                                 scalar_like(t, score, -INFINITY), score));
}

static void pick_once(iteration *step, void *state) {
  node *n = ((const suppression *)state)->n;
  builder *t = n->t;
  value *scores = drop_overlapping(t, state, step->carried[CARRIED_SCORES], step->carried[CARRIED_PICKS]);
  value *picks = pick_best(t, scores);
  size_reader r = begin_sizes(t, 1);
  dim_list row = begin_reduction(t, OP_MAXUI, &picks->shape);
  ir_value *has_pick =
      scalar_convert(t, is_present(t, DTYPE_I32, value_load(t, picks, &row)), DTYPE_BOOL, DTYPE_I64);
  step->continues = add_size(&r, end_region_yielding(t->b, has_pick), "whether boxes remain", 0, 1);
  end_sizes(&r);
  step->results[CARRIED_SCORES] = scores;
  step->results[CARRIED_PICKS] = picks;
  step->results[CARRIED_COUNT] = step->carried[CARRIED_PICKS];
}

/* `picks` is [iteration, batch, class]. */
static value *list_picks(builder *t, const suppression *s, value *picks) {
  dim_list order = {3, {picks->shape.at[1], picks->shape.at[2], picks->shape.at[0]}};
  dim_list length = dims_of(size_product(t, &order));
  dim_list at = dim_list_delinearize(&order, begin_tensor(t, &length).at[0]);
  ir_value *pick = value_load(t, picks, &(dim_list){3, {at.at[2], at.at[0], at.at[1]}});
  value *found =
      positions_of_true(t, end_tensor(t, DTYPE_BOOL, is_present(t, DTYPE_I32, pick)), "the selected boxes");

  dim_list point = begin_tensor(t, &(dim_list){2, {found->shape.at[0], size_of(t, 3)}}),
           which = dims_of(point.at[0]);
  at = dim_list_delinearize(&order, index_or_first(t, value_load(t, found, &which)));
  at.at[2] = index_or_first(t, value_load(t, picks, &(dim_list){3, {at.at[2], at.at[0], at.at[1]}}));
  ir_value *element = value_load(t, s->candidates, &at);
  for (int i = 1; i >= 0; i--)
    element =
        build_select(t->b, build_less(t->b, size_of(t, i), point.at[1]), element, scalar_i64(t, at.at[i]));
  return end_tensor(t, DTYPE_I64, element);
}

static value *pick_all(builder *t, suppression *s, value *cuts) {
  s->candidates = find_candidates(t, s, cuts);
  s->edges = gather_edges(t, s->n->inputs[0], s->candidates, node_int(s->n, "center_point_box", 0));
  value *initial[CARRIED_COUNT] = {gather_scores(t, s->scores, s->candidates)};
  initial[CARRIED_PICKS] = pick_best(t, initial[CARRIED_SCORES]);
  loop plan = {.count = expr_min(expr_min_int(s->limit, INT32_MAX), s->candidates->shape.at[2]),
               .initial = initial,
               .carried_count = CARRIED_COUNT,
               .stacked_count = 1,
               .body = pick_once,
               .state = s};
  return compute_loop(t, &plan)[CARRIED_COUNT];
}

static void attempt_once(iteration *step, void *state) {
  suppression *s = state;
  builder *t = s->n->t;
  value *cuts = find_cuts(t, s, step->counter), *picks = pick_all(t, s, cuts);
  step->results[0] = list_picks(t, s, picks);
  size_reader r = begin_sizes(t, 1);
  dim_list row = begin_reduction(t, OP_MAXUI, &cuts->shape);
  dim_list last = dims_concat(t, dims_of(expr_add_int(s->limit, -1)), &row);
  ir_value *none = scalar_constant(t, DTYPE_I32, -1);
  ir_value *pick =
      value_load_if(t, scalar_is_within(t, NULL, last.at[0], picks->shape.at[0]), picks, &last, none);
  ir_value *ran_out =
      build_and(t->b, scalar_equal(t, pick, none), is_above(t, value_load(t, cuts, &row), -INFINITY));
  ran_out = end_region_yielding(t->b, scalar_convert(t, ran_out, DTYPE_BOOL, DTYPE_I64));
  step->continues = add_size(&r, ran_out, "whether a class needs more boxes", 0, 1);
  end_sizes(&r);
}

value *import_non_max_suppression(builder *t, node *n) {
  value *boxes = n->inputs[0], *scores = node_input_alike(n, 1), *most = scalar_input(t, n, 2, DTYPE_I64);
  if (boxes->dtype != DTYPE_F32) op_refuse(t, "it does not take %s", dtype_name(boxes->dtype));
  value_expect_rank(t, boxes, 3);
  value_expect_rank(t, scores, 3);
  size_require_equal(t, boxes->shape.at[0], scores->shape.at[0], "the batch sizes");
  size_require_equal(t, boxes->shape.at[1], scores->shape.at[2], "the numbers of boxes and of scores");
  size_require_equal(t, boxes->shape.at[2], size_of(t, EDGE_COUNT), "the size of a box and 4");
  size_require(t, expr_sub(size_of(t, INT32_MAX), scores->shape.at[2]), "there are too many boxes");
  const expr *limit = most ? size_max(t, node_offsets(n, most).at[0], size_of(t, 0)) : size_of(t, 0);
  suppression s = {.n = n,
                   .scores = scores,
                   .threshold = scalar_input(t, n, 4, DTYPE_F32),
                   .overlap_limit = scalar_input(t, n, 3, DTYPE_F32),
                   .limit = limit};
  if (limit->min >= MAX_WANTED ||
      (limit->min + SPARE_PICKS) * GROUPS_PER_PICK * (MIN_GROUP + 1) > scores->shape.at[2]->max)
    return list_picks(t, &s, pick_all(t, &s, NULL));
  value *none = value_filled(t, DTYPE_I64, &(dim_list){2, {size_of(t, 0), size_of(t, 3)}}, 0);
  return *compute_loop(t, &(loop){size_of(t, ATTEMPTS), .initial = &none, .carried_count = 1,
                                  .body = attempt_once, .state = &s});
}
