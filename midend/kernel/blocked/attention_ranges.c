/* The keys that each tile of queries takes. Those are the ones that any of its queries sees, in whole panels.
 */
#include "midend/ir/index.h"
#include "midend/kernel/blocked/attention.h"

#include <math.h>

enum { RANGE_FIRST, RANGE_END, RANGE_PARTS };

/* Bounding the sums reads every key, which a few rows would not repay. */
static bool takes_yielded_range(const attention *a) { return a->is_tiled && yields_key_range(a->op); }

bool skips_keys(const attention *a) {
  return a->key_count->max > tile_columns(a->tile) && (has_bounded_keys(a->op) || takes_yielded_range(a));
}

ir_value *scratch_ranges(variant *v, int64_t tiles) {
  return variant_buffer(v, ELEMENT_I64, (int64_t[]){tiles, RANGE_PARTS}, 2, false);
}

/* Opens a loop whose iterations each give a range to end_covering, which returns one that covers them all. */
static const expr *begin_covering(ir_builder *b, const attention *a, const expr *count, int step,
                                  ir_value **hull) {
  hull[RANGE_FIRST] = build_index(b, a->key_count);
  hull[RANGE_END] = build_index(b, ir_int(b->context, 0));
  return begin_loop(b, ir_int(b->context, 0), count, step, hull, RANGE_PARTS);
}

static key_range end_covering(ir_builder *b, ir_value **hull, key_range range) {
  ir_value *counts = build_less(b, range.first, range.end);
  const expr *wider[] = {expr_min(index_expr(hull[RANGE_FIRST]), range.first),
                         expr_max(index_expr(hull[RANGE_END]), range.end)};
  for (int i = 0; i < RANGE_PARTS; i++) hull[i] = build_select(b, counts, build_index(b, wider[i]), hull[i]);
  end_loop(b, hull, RANGE_PARTS);
  return (key_range){expr_max_int(index_expr(hull[RANGE_FIRST]), 0), index_expr(hull[RANGE_END])};
}

typedef struct operand_scan {
  const attention *a;
  int region;
  bool is_along_keys;
  const expr *line;
  core_space point; /* of a query */
} operand_scan;

/* As integers, sizes keep their order, and NaN is the largest. */
static ir_value *size_bits(ir_builder *b, const expr *position, const void *state) {
  const operand_scan *scan = state;
  const core_space point = scan->is_along_keys ? shared_point(scan->a, scan->region, position, scan->line)
                                               : shared_point(scan->a, scan->region, scan->line, position);
  ir_value *element = core_inline_region(b, scan->a->op->regions[scan->region], &point, NULL);
  return build_cast(b, OP_BITCAST, build_unary(b, OP_ABSF, build_float_cast(b, element, ELEMENT_F32)),
                    ELEMENT_I32);
}

/* The largest size of an element of the keys or the values, or NaN. */
static ir_value *largest_element(ir_builder *b, const attention *a, int region) {
  const bool is_value = region == ATTENTION_VALUE;
  operand_scan scan = {a, region, is_depth_contiguous(a->op->regions[region]) == is_value, NULL, {{{0}}}};
  const expr *width = is_value ? a->columns : a->depth, *length = scan.is_along_keys ? a->key_count : width;
  ir_value *largest =
      build_zero(b, ir_vector_type(b->context, ELEMENT_I32, lanes_dividing(a->g->target, length, 4)));
  scan.line = begin_loop(b, ir_int(b->context, 0), scan.is_along_keys ? width : a->key_count, 1, &largest, 1);
  largest = emit_reducing_sweep(b, length, OP_MAXSI, largest, (element_emitter){size_bits, &scan});
  end_loop(b, &largest, 1);
  return build_cast(b, OP_BITCAST, build_lane_reduction(b, OP_MAXSI, largest), ELEMENT_F32);
}

/* The largest element of the keys. It is NaN, which no limit allows, if no range would save a panel, or if a
 * value is not finite, since that makes NaN even of a weight of 0. */
static ir_value *bound_keys(ir_builder *b, const attention *a) {
  const ir_type *real = ir_scalar_type(b->context, ELEMENT_F32);
  ir_value *saves = build_bool(b, false), *limit = NULL;
  const core_space point =
      point_of_slot(a, begin_loop(b, ir_int(b->context, 0), slot_count(a), 1, &saves, 1));
  const key_range range = emit_yielded_keys(b, a->op, &point, &limit);
  const expr *padded = expr_add_int(expr_sub(range.end, range.first), tile_columns(a->tile));
  saves = build_binary(b, OP_ORI, saves, build_less(b, padded, a->key_count));
  end_loop(b, &saves, 1);

  begin_if(b, saves);
  ir_value *largest_value = largest_element(b, a, ATTENTION_VALUE);
  ir_value *largest = build_fma(b, largest_value, build_zero(b, real), largest_element(b, a, ATTENTION_KEY));
  begin_else(b, &largest, 1);
  return end_region_yielding(b, build_float(b, real, NAN));
}

static ir_value *query_size(ir_builder *b, const expr *k, const void *state) {
  const operand_scan *scan = state;
  core_space point = scan->point;
  point.groups[GROUP_DEPTH] = (dim_list){1, {k}};
  ir_value *element = core_inline_region(b, scan->a->op->regions[ATTENTION_QUERY], &point, NULL);
  return build_unary(b, OP_ABSF, build_float_cast(b, element, ELEMENT_F32));
}

const expr *select_index(ir_builder *b, ir_value *condition, const expr *x, const expr *y) {
  ir_value *chosen = build_index(b, x);
  return index_expr(build_select(b, condition, chosen, build_index(b, y)));
}

static key_range range_of_slot(ir_builder *b, const attention *a, const expr *slot, ir_value *largest_key) {
  const operand_scan scan = {.a = a, .point = point_of_slot(a, slot)};
  const key_range bounded = emit_bounded_keys(b, a->op, &scan.point, &scan.point);
  if (!largest_key) return bounded;
  begin_if(b, build_cmpf(b, CMPF_ORD, largest_key, largest_key));
  ir_value *sizes = build_zero(b, ir_vector_type(b->context, ELEMENT_F32, a->tile.lanes)), *limit = NULL;
  sizes = emit_reducing_sweep(b, a->depth, OP_ADDF, sizes, (element_emitter){query_size, &scan});
  ir_value *largest_sum = build_binary(b, OP_MULF, build_lane_reduction(b, OP_ADDF, sizes), largest_key);
  begin_else(b, &largest_sum, 1);
  largest_sum = end_region_yielding(b, largest_key);
  const key_range yielded = emit_yielded_keys(b, a->op, &scan.point, &limit);
  ir_value *holds = build_cmpf(b, CMPF_OLE, largest_sum, limit);
  return (key_range){select_index(b, holds, yielded.first, bounded.first),
                     select_index(b, holds, yielded.end, bounded.end)};
}

int key_granule(const attention *a) {
  enum { WIDE_VECTOR = 16 };
  if (!a->is_tiled) return 1;
  return a->tile.lanes >= WIDE_VECTOR && a->tile.vectors == 2 ? a->tile.lanes : tile_columns(a->tile);
}

static key_range in_whole_units(const attention *a, key_range range) {
  const int64_t unit = a->is_tiled ? tile_columns(a->tile) : 1;
  return (key_range){expr_mul_int(expr_div_int(expr_max_int(range.first, 0), unit), unit),
                     expr_min(expr_round_up(range.end, key_granule(a)), a->key_count)};
}

key_range emit_ranges(ir_builder *b, const attention *a) {
  if (!a->ranges) return all_keys(a->op);
  ir_value *largest_key = takes_yielded_range(a) ? bound_keys(b, a) : NULL, *whole[RANGE_PARTS],
           *own[RANGE_PARTS];
  const expr *tile_row = begin_covering(b, a, slot_count(a), a->tile.rows, whole);
  const expr *slot = expr_add(tile_row, begin_covering(b, a, ir_int(b->context, a->tile.rows), 1, own));
  const key_range range = end_covering(b, own, range_of_slot(b, a, slot, largest_key));
  for (int i = 0; i < RANGE_PARTS; i++)
    build_store(b, build_cast(b, OP_INDEX_CAST, own[i], ELEMENT_I64), a->ranges,
                (const expr *[]){expr_div_int(tile_row, a->tile.rows), ir_int(b->context, i)});
  return in_whole_units(a, end_covering(b, whole, range));
}

span window_of_tile(ir_builder *b, const attention *a) {
  if (!a->ranges) return (span){ir_int(b->context, 0), a->block.count};
  const expr *edges[RANGE_PARTS];
  for (int i = 0; i < RANGE_PARTS; i++) {
    const expr *at[] = {expr_div_int(a->tile_row, a->tile.rows), ir_int(b->context, i)};
    edges[i] = expr_sub(index_expr(build_cast(b, OP_INDEX_CAST, build_load(b, a->ranges, at), ELEMENT_INDEX)),
                        a->block.first);
  }
  const key_range range = in_whole_units(a, (key_range){edges[RANGE_FIRST], edges[RANGE_END]});
  const expr *count = expr_sub(expr_min(range.end, a->block.count), range.first);
  return (span){range.first, expr_min_int(expr_max_int(count, 0), a->block_keys)};
}
