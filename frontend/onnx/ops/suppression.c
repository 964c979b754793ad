/* NonMaxSuppression. Each batch and class is a row of candidates: the boxes whose score passes the threshold.
 * In each iteration of a host loop every row picks its best candidate and drops those that overlap it, so
 * nothing is sorted, and every kernel is parallel over the candidates. */
#include "frontend/onnx/loop.h"
#include "frontend/onnx/ops/selections.h"
#include "frontend/onnx/read_back.h"

#include <float.h>
#include <math.h>

enum { LOW_Y, LOW_X, HIGH_Y, HIGH_X, EDGE_COUNT };
enum { CARRIED_SCORES, CARRIED_PICKS, CARRIED_COUNT };

typedef struct suppression {
  value *candidates; /* [batch, class, candidate]: the box, or -1 */
  value *edges;      /* [batch, class, edge, candidate] */
  value *overlap_limit;
} suppression;

/* An empty tensor stands for an input that is left out. */
static value *scalar_input(node *n, int position, onnx_dtype dtype) {
  value *v = node_optional_input(n, position);
  if (!v || !value_count(n, v)) return NULL;
  if (v->dtype != dtype)
    node_fail(n, "input %d is %s, not %s", position, onnx_dtype_name(v->dtype), onnx_dtype_name(dtype));
  return node_list(n, v, 1);
}

static value *find_candidates(node *n, value *scores, value *threshold) {
  dim_list point = begin_tensor(n, &scores->shape);
  ir_value *score = value_load(n, scores, &point);
  ir_value *passes = threshold ? build_cmpf(n->b, CMPF_OGT, score, value_load_single(n, threshold))
                               : build_cmpf(n->b, CMPF_ORD, score, score);
  return positions_of_true(n, end_tensor(n, ONNX_BOOL, passes), "the candidate boxes");
}

/* Where there is none, any box or candidate serves. */
static const expr *index_or_first(node *n, ir_value *position) {
  return expr_max_int(scalar_to_index(n, position), 0);
}

static ir_value *is_present(node *n, onnx_dtype dtype, ir_value *position) {
  return scalar_at_most(n, dtype, scalar_like(n, position, 0), position);
}

/* A score of minus infinity marks a candidate that is gone. */
static value *gather_scores(node *n, value *scores, value *candidates) {
  dim_list point = begin_tensor(n, &candidates->shape);
  ir_value *box = value_load(n, candidates, &point);
  point.at[2] = index_or_first(n, box);
  ir_value *score = clamped(n, value_load(n, scores, &point), -FLT_MAX, INFINITY);
  return end_tensor(
      n, ONNX_FLOAT,
      build_select(n->b, is_present(n, ONNX_INT64, box), score, scalar_like(n, score, -INFINITY)));
}

static value *gather_edges(node *n, value *boxes, value *candidates, bool is_centered) {
  const expr *const *size = candidates->shape.at;
  dim_list point = begin_tensor(n, &(dim_list){4, {size[0], size[1], size_of(n, EDGE_COUNT), size[2]}});
  const expr *box =
      index_or_first(n, value_load(n, candidates, &(dim_list){3, {point.at[0], point.at[1], point.at[3]}}));
  const expr *axis = expr_mod_int(point.at[2], 2);
  ir_value *a = value_load(n, boxes, &(dim_list){3, {point.at[0], box, axis}});
  ir_value *b = value_load(n, boxes, &(dim_list){3, {point.at[0], box, expr_add_int(axis, 2)}});
  ir_value *low = is_centered ? minus(n, a, scaled(n, b, 0.5)) : build_binary(n->b, OP_MINIMUMF, a, b);
  ir_value *high = is_centered ? plus(n, a, scaled(n, b, 0.5)) : build_binary(n->b, OP_MAXIMUMF, a, b);
  return end_tensor(n, ONNX_FLOAT,
                    build_select(n->b, build_less(n->b, point.at[2], size_of(n, HIGH_Y)), low, high));
}

/* The first of each row's best candidates, or -1. */
static value *pick_best(node *n, value *scores) {
  dim_list rows = dims_slice(&scores->shape, 0, 2), length = dims_of(scores->shape.at[2]);
  dim_list row = begin_tensor(n, &rows), each = begin_reduction(n, OP_MAXIMUMF, &length);
  dim_list point = dims_concat(n, row, &each);
  ir_value *best = end_region_yielding(n->b, value_load(n, scores, &point));
  point.at[2] = begin_reduction(n, OP_MINUI, &length).at[0];
  ir_value *none = scalar_constant(n, ONNX_INT32, -1);
  ir_value *is_best =
      build_and(n->b, scalar_equal(n, value_load(n, scores, &point), best), is_above(n, best, -INFINITY));
  ir_value *own = build_select(n->b, is_best, scalar_of_index(n, point.at[2], ONNX_INT32), none);
  return end_tensor(n, ONNX_INT32, end_region_yielding(n->b, own));
}

static void load_edges(node *n, const suppression *s, const dim_list *row, const expr *candidate,
                       ir_value **out_edges) {
  for (int i = 0; i < EDGE_COUNT; i++)
    out_edges[i] =
        value_load(n, s->edges, &(dim_list){4, {row->at[0], row->at[1], size_of(n, i), candidate}});
}

static ir_value *area_of(node *n, ir_value *const *edges) {
  ir_value *height = minus(n, edges[HIGH_Y], edges[LOW_Y]), *width = minus(n, edges[HIGH_X], edges[LOW_X]);
  height = build_select(n->b, is_above(n, height, 0), height, scalar_like(n, height, 0));
  width = build_select(n->b, is_above(n, width, 0), width, scalar_like(n, width, 0));
  ir_value *area = times(n, height, width);
  /* The select also keeps the product out of a fused multiply-add, which would move ties with the limit. */
  return build_select(n->b, is_above(n, area, 0), area, scalar_like(n, area, 0));
}

static ir_value *overlap_of(node *n, ir_value *const *a, ir_value *const *b) {
  ir_value *common[EDGE_COUNT];
  for (int i = 0; i < EDGE_COUNT; i++)
    common[i] =
        build_select(n->b, build_cmpf(n->b, i < HIGH_Y ? CMPF_OGT : CMPF_OLT, a[i], b[i]), a[i], b[i]);
  ir_value *shared = area_of(n, common), *first = area_of(n, a), *second = area_of(n, b);
  return over(n, shared, minus(n, plus(n, first, second), shared));
}

static value *drop_overlapping(node *n, const suppression *s, value *scores, value *picks) {
  dim_list point = begin_tensor(n, &scores->shape), row = dims_slice(&point, 0, 2);
  ir_value *pick = value_load(n, picks, &row), *own[EDGE_COUNT], *picked[EDGE_COUNT];
  load_edges(n, s, &row, point.at[2], own);
  load_edges(n, s, &row, index_or_first(n, pick), picked);
  ir_value *limit =
      s->overlap_limit ? value_load_single(n, s->overlap_limit) : scalar_constant(n, ONNX_FLOAT, 0);
  ir_value *overlaps = build_cmpf(n->b, CMPF_OGT, overlap_of(n, own, picked), limit);
  ir_value *is_picked = scalar_equal(n, pick, scalar_of_index(n, point.at[2], ONNX_INT32));
  ir_value *score = value_load(n, scores, &point);
  return end_tensor(n, ONNX_FLOAT,
                    build_select(n->b, build_binary(n->b, OP_ORI, overlaps, is_picked),
                                 scalar_like(n, score, -INFINITY), score));
}

static void pick_once(node *n, iteration *step, void *state) {
  value *scores = drop_overlapping(n, state, step->carried[CARRIED_SCORES], step->carried[CARRIED_PICKS]);
  value *picks = pick_best(n, scores);
  size_reader r = begin_sizes(n, 1);
  dim_list row = begin_reduction(n, OP_MAXUI, &picks->shape);
  ir_value *has_pick =
      scalar_convert(n, is_present(n, ONNX_INT32, value_load(n, picks, &row)), ONNX_BOOL, ONNX_INT64);
  step->continues = add_size(&r, end_region_yielding(n->b, has_pick), "whether boxes remain", 0, 1);
  end_sizes(&r);
  step->results[CARRIED_SCORES] = scores;
  step->results[CARRIED_PICKS] = picks;
  step->results[CARRIED_COUNT] = step->carried[CARRIED_PICKS];
}

/* `picks` is [iteration, batch, class]. */
static value *list_picks(node *n, const suppression *s, value *picks) {
  dim_list order = {3, {picks->shape.at[1], picks->shape.at[2], picks->shape.at[0]}};
  dim_list length = dims_of(dim_list_product(n->b->context, &order));
  dim_list at = dim_list_delinearize(&order, begin_tensor(n, &length).at[0]);
  ir_value *pick = value_load(n, picks, &(dim_list){3, {at.at[2], at.at[0], at.at[1]}});
  value *found =
      positions_of_true(n, end_tensor(n, ONNX_BOOL, is_present(n, ONNX_INT32, pick)), "the selected boxes");

  dim_list point = begin_tensor(n, &(dim_list){2, {found->shape.at[0], size_of(n, 3)}}),
           which = dims_of(point.at[0]);
  at = dim_list_delinearize(&order, index_or_first(n, value_load(n, found, &which)));
  at.at[2] = index_or_first(n, value_load(n, picks, &(dim_list){3, {at.at[2], at.at[0], at.at[1]}}));
  ir_value *element = value_load(n, s->candidates, &at);
  for (int i = 1; i >= 0; i--)
    element = build_select(n->b, build_less(n->b, size_of(n, i), point.at[1]), element,
                           scalar_of_index(n, at.at[i], ONNX_INT64));
  return end_tensor(n, ONNX_INT64, element);
}

void import_non_max_suppression(node *n) {
  value *boxes = n->inputs[0], *scores = node_input_alike(n, 1), *most = scalar_input(n, 2, ONNX_INT64);
  if (boxes->dtype != ONNX_FLOAT) node_refuse(n, "it does not take %s", onnx_dtype_name(boxes->dtype));
  node_expect_rank(n, boxes, 3, 3);
  node_expect_rank(n, scores, 3, 3);
  size_require_equal(n, boxes->shape.at[0], scores->shape.at[0], "the batch sizes");
  size_require_equal(n, boxes->shape.at[1], scores->shape.at[2], "the numbers of boxes and of scores");
  size_require_equal(n, boxes->shape.at[2], size_of(n, EDGE_COUNT), "the size of a box and 4");
  size_require(n, expr_sub(size_of(n, INT32_MAX), scores->shape.at[2]), "there are too many boxes");
  const expr *limit = most ? size_max(n, node_offsets(n, most).at[0], size_of(n, 0)) : size_of(n, 0);
  suppression s = {.candidates = find_candidates(n, scores, scalar_input(n, 4, ONNX_FLOAT)),
                   .overlap_limit = scalar_input(n, 3, ONNX_FLOAT)};
  s.edges = gather_edges(n, boxes, s.candidates, node_int(n, "center_point_box", 0));
  value *initial[CARRIED_COUNT] = {gather_scores(n, scores, s.candidates)};
  initial[CARRIED_PICKS] = pick_best(n, initial[CARRIED_SCORES]);
  loop plan = {.count = expr_min(expr_min_int(limit, INT32_MAX), s.candidates->shape.at[2]),
               .initial = initial,
               .carried_count = CARRIED_COUNT,
               .stacked_count = 1,
               .body = pick_once,
               .state = &s};
  n->outputs[0] = list_picks(n, &s, compute_loop(n, &plan)[CARRIED_COUNT]);
}
