#include "midend/kernel/blocked/map_schedule.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/ir/work.h"
#include "midend/kernel/blocked/panel.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/kernel/blocked/window.h"
#include "midend/kernel/lane_analysis.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

enum {
  WORKGROUP_WORK = 1 << 17, /* scalar instructions: enough to hide the cost of handing a workgroup out */
  SHORT_BODY = 24,
  SHORT_ROW = 64,
  LONG_COLUMN = 64,
  MANY_COLUMNS = 256,
  STRIP_VECTORS = 8,
  CROWDING_COLUMNS = 1024,
  MIN_PLANES = 8,
  TALL_WINDOW = 5, /* a point's taps are then so long a chain that four points would mostly wait */
  MAX_JOINED_ROW = 4,
  MAX_SCALAR_PADDING = 4, /* more is better done under masks */
  MIN_LINE_PIECE = 1024   /* a page, so that the points of a line are read in order */
};

void append_dim(dim_run *run, int position, const expr *extent) {
  run->positions[run->extents.count] = position;
  run->extents.at[run->extents.count++] = extent;
}

void map_run(ir_builder *b, const ir_block *region, const dim_run *run, const expr *linear,
             hash_map *mapping) {
  const dim_list point = dim_list_delinearize(&run->extents, linear);
  for (int i = 0; i < point.count; i++)
    map_put(mapping, region->arguments[run->positions[i]], build_index(b, point.at[i]));
}

static bool takes_index(const ir_op *op, ir_value *index) {
  for (int i = 0; i < op->operand_count; i++)
    if (ir_operand(op, i)->type->element == ELEMENT_INDEX &&
        expr_depends_on(index_expr(ir_operand(op, i)), index_expr(index)))
      return true;
  return false;
}

bool can_merge(const ir_op *op, ir_value *outer, ir_value *inner, const expr *inner_extent) {
  IR_WALK (nested, op) {
    if (ir_has_trait(nested, TRAIT_INDEXED)) {
      const expr *slow = access_along(nested, outer, 0).stride, *fast = access_along(nested, inner, 0).stride;
      if (!slow || !fast || slow != expr_mul(fast, inner_extent)) return false;
    } else if (nested->opcode == OP_CMPI || nested->opcode == OP_INDEX_CAST || nested->opcode == OP_FOR) {
      if (takes_index(nested, outer) || takes_index(nested, inner)) return false;
    }
  }
  return true;
}

dim_run split_last(const ir_op *op, dim_run *from) {
  ir_value *const *indices = op->regions[0]->arguments;
  int end = from->extents.count, first = end ? end - 1 : 0;
  while (first > 0 && can_merge(op, indices[from->positions[first - 1]], indices[from->positions[first]],
                                from->extents.at[first]))
    first--;
  dim_run last = {0};
  for (int i = first; i < end; i++) append_dim(&last, from->positions[i], from->extents.at[i]);
  from->extents.count = first;
  return last;
}

dim_run dims_where(const ir_op *op, const bool *flags, bool wanted) {
  const expr *extents[IR_MAX_RANK];
  dim_run run = {0};
  for (int i = 0, count = core_extents(op->regions[0], extents); i < count; i++)
    if (!expr_is(extents[i], 1) && (!flags || flags[i] == wanted)) append_dim(&run, i, extents[i]);
  return run;
}

/* Not those of a row's own statistics, which happen once. */
static int count_contiguous_reads(const ir_op *reduce, ir_value *index) {
  int count = 0;
  IR_WALK (op, reduce)
    count += op->opcode == OP_LOAD && access_along(op, index, 4).kind == ACCESS_CONTIGUOUS &&
             indices_behind(op->results[0], reduce->regions[0]);
  return count;
}

static bool prefers_rows(const generator *g, const map_rows *rows) {
  dim_run all = dims_where(g->op, NULL, true);
  if (!rows->reductions.count) return false;
  int last = all.extents.count ? all.positions[all.extents.count - 1] : -1;
  if (last < 0 || !rows->is_row[last]) return true;
  int along = 0, across = 0;
  VEC_FOR_EACH (reduce, &rows->reductions) {
    dim_run reduced = dims_where(*reduce, NULL, true);
    dim_run swept = split_last(*reduce, &reduced);
    across += count_contiguous_reads(*reduce, g->op->regions[0]->arguments[last]);
    if (expr_estimate(dim_list_product(g->context, &swept.extents)) >= native_lanes(g->target))
      along += count_contiguous_reads(
          *reduce, (*reduce)->regions[0]->arguments[swept.positions[swept.extents.count - 1]]);
  }
  return along > across;
}

static int64_t estimate_update_work(const generator *g) {
  int64_t points = expr_estimate(region_run_count(g->op->regions[0]));
  int64_t work =
      expr_estimate(core_op_work(g->op, TRAIT_ELEMENTWISE | TRAIT_INDEXED)) / (points ? points : 1);
  return work < 1 ? 1 : work > WORKGROUP_WORK ? WORKGROUP_WORK : work;
}

/* Points that each walk their own way through memory, as in a sort, gain nothing from lanes. */
static bool updates_apart(const generator *g, const dim_run *vector) {
  if (!core_updates(g->op) || !vector->extents.count) return false;
  ir_value *index = g->op->regions[0]->arguments[vector->positions[vector->extents.count - 1]];
  IR_WALK (op, g->op)
    if (op->opcode == OP_STORE ? access_along(op, index, 4).kind != ACCESS_CONTIGUOUS
                               : op->opcode == OP_FOR && takes_index(op, index))
      return true;
  return false;
}

/* Scalar instructions per point of the dimensions that workgroups share out. */
static int64_t estimate_work(const generator *g, const map_schedule *s) {
  if (core_updates(g->op)) return estimate_update_work(g);
  region_facts facts = region_facts_of(g->op->regions[0]);
  double points = (double)expr_estimate(dim_list_product(g->context, &s->inner.extents));
  if (s->is_along_rows) points *= (double)expr_estimate(dim_list_product(g->context, &s->vector.extents));
  VEC_FOR_EACH (reduce, &s->rows.reductions) {
    dim_run reduced = dims_where(*reduce, NULL, true);
    double length = (double)expr_estimate(dim_list_product(g->context, &reduced.extents));
    if (length > points) points = length;
  }
  double work = points * (double)expr_estimate(dim_list_product(g->context, &s->line.extents)) *
                (facts.arithmetic + facts.reads + 1);
  return work < 1 ? 1 : work > WORKGROUP_WORK ? WORKGROUP_WORK : (int64_t)work;
}

/* Whether the vectors run along the window's last dimension and `index` along the one before, in enough
 * planes to share out. A window of one row shares no loads between the points, but still their masks. */
static bool slides_over_planes(const generator *g, const map_schedule *s, ir_value *index) {
  const ir_op *reduce = s->rows.reductions.items[0];
  const expr *taps[IR_MAX_RANK];
  const int count = core_extents(reduce->regions[0], taps);
  dim_list planes = s->outer.extents;
  planes.count--;
  if (count < 2 || s->vector.extents.count != 1 ||
      expr_estimate(dim_list_product(g->context, &planes)) < MIN_PLANES)
    return false;
  if (!expr_is(taps[count - 2], 1)) return window_slides(reduce, index, count - 2);
  return ir_holds(reduce, OP_IF) &&
         window_slides(reduce, g->op->regions[0]->arguments[s->vector.positions[0]], count - 1);
}

static bool reads_no_result(const ir_op *map) {
  IR_WALK (op, map)
    if (op->opcode == OP_LOAD && !is_read_only_argument(access_target(op))) return false;
  return true;
}

static void choose_line(const generator *g, map_schedule *s) {
  int last = s->outer.extents.count - 1;
  s->points_together = 1;
  if (s->is_along_rows || last < 0 || s->rows.reductions.count != 1 || s->inner.extents.count) return;
  const expr *extent = s->outer.extents.at[last];
  const ir_op *reduce = s->rows.reductions.items[0];
  ir_value *index = g->op->regions[0]->arguments[s->outer.positions[last]];
  s->sliding = reduce->regions[0]->argument_count - 1;
  if (extent->max < 1 || s->sliding < 0) return;
  const bool is_planar = !window_slides(reduce, index, s->sliding);
  if (is_planar && !slides_over_planes(g, s, index)) return;
  s->sliding -= is_planar;
  s->is_planar = is_planar;
  append_dim(&s->line, s->outer.positions[last], extent);
  s->outer.extents.count--;
  /* Four points leave registers for two vectors each, so that whole cache lines are read. */
  s->points_together = expr_is_multiple(extent, 4) || !expr_is_constant(extent) ? 4 : MAX_WINDOWS;
  while (expr_is_constant(extent) && extent->constant % s->points_together) s->points_together--;
  const expr *taps[IR_MAX_RANK];
  core_extents(reduce->regions[0], taps);
  if (is_planar ? s->points_together < 4
                : s->points_together == 1 && extent->min > 4 && taps[s->sliding]->min >= TALL_WINDOW)
    s->points_together = 4;
  s->overlaps_points =
      is_planar && taps[s->sliding]->min >= TALL_WINDOW && !ir_holds(g->op, OP_IF) && reads_no_result(g->op);
  if (s->overlaps_points) {
    const int64_t length = expr_is_constant(extent) ? extent->constant : MAX_WINDOWS,
                  groups = (length + MAX_WINDOWS - 1) / MAX_WINDOWS;
    s->points_together = (int)((length + groups - 1) / groups);
  }
}

static int64_t even_part(int64_t total, int64_t most) {
  const int64_t parts = (total + most - 1) / most;
  return (total + parts - 1) / parts;
}

/* With channels last, the lines under a window seldom fit L1, so each would come from L2 once for every row
 * of the window. A vector that goes down several lines finds all but one of them in L1. Narrower vectors than
 * a cache line gain nothing by it. */
static void choose_band(const generator *g, map_schedule *s) {
  enum { MIN_LINES = 10, MAX_BAND = 14, MIN_CHANNELS = 64, MAX_CHANNELS = 256 };
  const int last = s->outer.extents.count - 1;
  if (!s->line.extents.count || s->is_planar || s->sliding < 1 || last < 0 || s->width == 1 ||
      g->target->vector_bytes < CACHE_LINE_BYTES)
    return;
  const ir_op *reduce = s->rows.reductions.items[0];
  const expr *lines = s->outer.extents.at[last], *length = dim_list_product(g->context, &s->vector.extents);
  if (!expr_is_constant(lines) || lines->constant < MIN_LINES || !expr_is_constant(length) ||
      length->constant < 1 ||
      !window_slides(reduce, g->op->regions[0]->arguments[s->outer.positions[last]], s->sliding - 1) ||
      !window_suits_bands(reduce, s->sliding))
    return;
  s->lines = lines;
  s->band = even_part(lines->constant, MAX_BAND);
  s->outer.extents.at[last] = expr_ceil_div_int(lines, s->band);
  const int64_t share = length->constant * s->outer.extents.at[last]->constant / g->target->compute_units;
  s->piece = even_part(length->constant, share < MIN_CHANNELS   ? MIN_CHANNELS
                                         : share > MAX_CHANNELS ? MAX_CHANNELS
                                                                : share);
}

static void find_seams(const generator *g, map_schedule *s) {
  const expr *length = s->vector.extents.at[0];
  if (s->is_along_rows || s->interior.length || s->vector.extents.count != 1 || !expr_is_constant(length) ||
      length->constant > s->piece)
    return;
  const ir_value *index = g->op->regions[0]->arguments[s->vector.positions[0]];
  int64_t seam = 0, previous = 0;
  IR_WALK (op, g->op) {
    const ir_op *test = op->opcode == OP_IF ? ir_defined_by(ir_operand(op, 0), OP_CMPI) : NULL;
    if (test && ir_operand(test, 0) == index && ir_match_int(ir_operand(test, 1), &seam) && seam > previous &&
        seam < length->constant && seam % s->width && s->seam_count < MAX_SEAMS)
      s->seams[s->seam_count++] = previous = seam;
  }
  if (s->seam_count) s->seams[s->seam_count++] = length->constant;
}

/* What an index that is clamped, reflected or wrapped would be if it were not. */
static const expr *straighten(const expr *part, void *position) {
  if (!expr_depends_on(part, position)) return part;
  if (part->kind != EXPR_MIN && part->kind != EXPR_MAX && part->kind != EXPR_MOD) return NULL;
  const expr *first = expr_substitute_parts(part->operands[0], straighten, position),
             *second = part->operands[1];
  if (part->kind == EXPR_MOD)
    return expr_is_constant(second) && first->constant > 0 ? expr_sub(first, second) : first;
  const expr *stride = expr_stride(first, position);
  return stride && expr_is(stride, 1) ? first : expr_substitute_parts(second, straighten, position);
}

/* A guess is enough, since only the simplifier draws conclusions from it. */
static row_interior interior_of(const generator *g, const ir_op *load, const expr *position,
                                const expr *extent) {
  const expr *indices[IR_MAX_RANK];
  const int last = access_indices(load, indices) - 1, lanes = native_lanes(g->target);
  if (last < 0) return (row_interior){0};
  const expr *index = indices[last], *size = access_target(load)->type->dims[last];
  if (size->max <= lanes / 2) return (row_interior){0};
  if (index->kind == EXPR_MOD && index == expr_mod(position, size) && expr_is(expr_mod(extent, size), 0))
    return (row_interior){.length = size, .repeats = expr_div(extent, size)};
  const expr *straight = expr_substitute_parts(index, straighten, (void *)position);
  const expr *before = expr_sub(position, straight), *after = expr_sub(expr_sub(extent, size), before);
  if (!expr_is_constant(before) || !expr_is_constant(after) || before->min < 0 || after->min < 0 ||
      size == extent ||
      (straight == index && (before->min > MAX_SCALAR_PADDING || after->min > MAX_SCALAR_PADDING)))
    return (row_interior){0};
  return (row_interior){before->constant, after->constant, size, NULL};
}

static void find_interior(const generator *g, map_schedule *s) {
  if (s->rows.reductions.count || core_updates(g->op) || s->vector.extents.count != 1) return;
  const expr *position = index_expr(g->op->regions[0]->arguments[s->vector.positions[0]]);
  IR_WALK (op, g->op)
    if (op->opcode == OP_LOAD && !s->interior.length)
      s->interior = interior_of(g, op, position, s->vector.extents.at[0]);
  if (s->interior.repeats) append_dim(&s->outer, s->vector.positions[0], s->interior.repeats);
  if (s->interior.length) s->vector.extents.at[0] = s->interior.length;
}

/* A dynamic length may be short too, but then pays for the code of fewer rows. */
static int count_rows_together(const generator *g, const map_schedule *s) {
  const expr *length = dim_list_product(g->context, &s->vector.extents);
  const region_facts facts = region_facts_of(g->op->regions[0]);
  if (!s->is_along_rows || core_updates(g->op) || s->inner.extents.count || !s->outer.extents.count ||
      length->min > SHORT_ROW || facts.arithmetic > 2 * SHORT_BODY || facts.has_check)
    return 1;
  if (expr_is_constant(length) && expr_is_multiple(length, native_lanes(g->target))) return MAX_ROWS_TOGETHER;
  return s->rows.reductions.count > 1 && !expr_is(length, 1) ? MAX_ROWS_TOGETHER / 2 : 1;
}

/* As in a row times a matrix, or a running sum. Each step down a column is a jump in memory, and should fetch
 * several lines. */
static int choose_strip(const generator *g, const map_schedule *s) {
  if (s->width == 1 || s->line.extents.count || s->interior.length || ir_holds(g->op, OP_IF)) return 0;
  const int lanes = STRIP_VECTORS * native_lanes(g->target);
  const expr *length = dim_list_product(g->context, &s->vector.extents);
  if (length->max < MANY_COLUMNS) return 0;
  if (core_updates(g->op)) return s->width < lanes && ir_holds(g->op, OP_FOR) ? lanes : 0;
  if (s->rows.reductions.count != 1) return 0;
  const ir_op *reduce = s->rows.reductions.items[0];
  const dim_run reduced = dims_where(reduce, NULL, true);
  const expr *height = dim_list_product(g->context, &reduced.extents);
  /* What lies in L2 is not worth the code. */
  if (expr_estimate(height) < LONG_COLUMN ||
      expr_mul(height, length)->max < g->target->l2_bytes / (int64_t)sizeof(float))
    return 0;
  ir_value *index = g->op->regions[0]->arguments[s->vector.positions[s->vector.extents.count - 1]];
  if (!count_contiguous_reads(reduce, index)) return 0;
  /* Rows that lie whole pages apart crowd a few of the cache's sets, and a wider strip has more of those. */
  const bool may_crowd = !expr_is_constant(length) || expr_is_multiple(length, CROWDING_COLUMNS);
  return may_crowd && g->target->vector_bytes >= CACHE_LINE_BYTES ? 2 * lanes : lanes;
}

/* Pairs of coordinates, or the colours of a pixel, would leave most lanes idle. A vector takes several such
 * rows, if each access either runs on into the next row or broadcasts. Returns their length, or 1. */
static int join_short_rows(const generator *g, map_schedule *s) {
  const int last = s->outer.extents.count - 1;
  if (last < 0 || s->vector.extents.count != 1 || s->rows.reductions.count || core_updates(g->op)) return 1;
  const expr *length = s->vector.extents.at[0];
  if (!expr_is_constant(length) || length->constant < 2 || length->constant > MAX_JOINED_ROW ||
      ir_holds(g->op, OP_IF))
    return 1;
  ir_value *const *indices = g->op->regions[0]->arguments;
  IR_WALK (op, g->op) {
    if (!ir_has_trait(op, TRAIT_INDEXED)) continue;
    const expr *slow = access_along(op, indices[s->outer.positions[last]], 0).stride,
               *fast = access_along(op, indices[s->vector.positions[0]], 0).stride;
    if (!slow || !fast || !expr_is_constant(fast) || !expr_is_constant(slow)) return 1;
    const bool runs_on = expr_is(fast, 1) && slow == length,
               repeats_row = expr_is(slow, 0) && fast->min >= 0 && fast->max <= MAX_JOINED_ROW,
               repeats_element = expr_is(slow, 1) && expr_is(fast, 0);
    if (!runs_on && (op->opcode != OP_LOAD || !(repeats_row || repeats_element))) return 1;
  }
  const int position = s->vector.positions[0];
  s->vector = split_last(g->op, &s->outer);
  append_dim(&s->vector, position, length);
  return (int)length->constant;
}

/* Rows that the run may broadcast cannot be merged while compiling. But if each access turns out to go on
 * into the next row, the first row may as well be as long as all of them, and the same code serves. */
static void join_rows_in_the_run(const generator *g, map_schedule *s) {
  const int last = s->outer.extents.count - 1;
  if (last < 0 || s->vector.extents.count != 1 || s->interior.length || core_updates(g->op)) return;
  ir_value *const *indices = g->op->regions[0]->arguments;
  ir_value *row = indices[s->outer.positions[last]], *column = indices[s->vector.positions[0]];
  const expr *length = s->vector.extents.at[0], *rows = s->outer.extents.at[last],
             *gap = ir_int(g->context, 0);
  bool may_broadcast = false;
  IR_FOR_EACH_OP (op, g->op->regions[0]) {
    if (op->region_count) return;
    if (!ir_has_trait(op, TRAIT_INDEXED)) {
      if (op->opcode != OP_INDEX && (takes_index(op, row) || takes_index(op, column))) return;
      continue;
    }
    const expr *slow = access_along(op, row, 0).stride, *fast = access_along(op, column, 0).stride;
    if (!slow || !fast || access_is_lookup(op) || expr_is(slow, 0) != expr_is(fast, 0)) return;
    may_broadcast |= expr_is_switch(fast);
    const expr *step = expr_sub(slow, expr_mul(fast, length));
    gap = expr_max(gap, expr_max(step, expr_mul_int(step, -1)));
  }
  if (!may_broadcast || !gap->is_size || expr_is_constant(length)) return;
  const expr *apart = expr_min_int(gap, 1);
  s->outer.extents.at[last] = expr_max(expr_mul(apart, rows), expr_min_int(rows, 1));
  s->vector.extents.at[0] = expr_mul(length, expr_max_int(expr_sub(rows, expr_mul(apart, rows)), 1));
}

int lanes_of_widest_value(const generator *g) {
  int bytes = 1;
  IR_FOR_EACH_OP (op, g->op->regions[0]) {
    if (op->region_count) return native_lanes(g->target);
    if (!op->result_count || op->opcode == OP_INDEX || op->opcode == OP_CONSTANT) continue;
    if (element_bytes(op->results[0]->type->element) > bytes)
      bytes = element_bytes(op->results[0]->type->element);
  }
  return bytes < (int)sizeof(float) ? g->target->vector_bytes / bytes : native_lanes(g->target);
}

/* Where narrow lanes have no
 * masks, the end of a row is left to the usual number. */
static void fill_with_narrow_lanes(const generator *g, map_schedule *s) {
  if (s->width == 1 || s->rows.reductions.count || s->interior.length || core_updates(g->op)) return;
  ir_value *index = g->op->regions[0]->arguments[s->vector.positions[s->vector.extents.count - 1]];
  IR_WALK (op, g->op) {
    if (!ir_has_trait(op, TRAIT_INDEXED)) continue;
    const expr *stride = access_along(op, index, 0).stride;
    if (!stride || stride->min < 0 || stride->max > 1) return;
  }
  const int lanes = lanes_of_widest_value(g);
  if (lanes > s->width) *(masks_cheaply(g->target, ELEMENT_I8) ? &s->width : &s->strip) = lanes;
}

/* A gather under a mask costs more than the few points that it would serve. */
static bool ends_in_single_points(const generator *g, const map_schedule *s) {
  if (s->width == 1 || s->rows.reductions.count || s->interior.length ||
      expr_is_constant(dim_list_product(g->context, &s->vector.extents)) ||
      region_facts_of(g->op->regions[0]).arithmetic > SHORT_BODY / 2)
    return false;
  ir_value *index = g->op->regions[0]->arguments[s->vector.positions[s->vector.extents.count - 1]];
  IR_FOR_EACH_OP (op, g->op->regions[0])
    if (op->opcode == OP_LOAD && access_is_lookup(op) && access_along(op, index, 0).kind == ACCESS_ARBITRARY)
      return true;
  return false;
}

map_schedule choose_map_schedule(const generator *g) {
  map_schedule s = {.rows = map_rows_of(g->op)};
  s.is_along_rows = prefers_rows(g, &s.rows);
  s.outer = dims_where(g->op, s.rows.reductions.count ? s.rows.is_row : NULL, true);
  if (s.rows.reductions.count) s.inner = dims_where(g->op, s.rows.is_row, false);
  s.vector = split_last(g->op, s.is_along_rows ? &s.inner : &s.outer);
  const int joined = join_short_rows(g, &s);
  choose_line(g, &s);
  find_interior(g, &s);
  join_rows_in_the_run(g, &s);

  /* Several vectors at once give the processor independent work, and share the tests for edges. */
  const expr *length = dim_list_product(g->context, &s.vector.extents);
  bool is_short = region_facts_of(g->op->regions[0]).arithmetic <= SHORT_BODY;
  int vectors = s.points_together > 4                                           ? 1
                : s.points_together <= 2 && is_short && s.rows.reductions.count ? 4
                                                                                : 2;
  if (core_updates(g->op) && is_short) vectors = 8; /* each step of its loops then uses several cache lines */
  s.width = s.is_along_rows || expr_is(length, 1) || updates_apart(g, &s.vector)
                ? 1
                : lanes_dividing(g->target, length, vectors);
  if (joined % 2 && joined > 1) s.width = joined * native_lanes(g->target); /* whole rows */
  s.piece = WORKGROUP_WORK / estimate_work(g, &s);
  if (s.line.extents.count && s.piece < MIN_LINE_PIECE)
    s.piece = expr_estimate(length) < MIN_LINE_PIECE ? expr_estimate(length) + 1 : MIN_LINE_PIECE;
  choose_band(g, &s);
  s.rows_together = count_rows_together(g, &s);
  s.strip = is_short ? choose_strip(g, &s) : 0;
  /* Each vector of an update is one more walk, so a known remainder takes just one. */
  if (s.strip && core_updates(g->op) && expr_is_constant(length)) s.width = s.strip, s.strip = 0;
  if (joined == 1) fill_with_narrow_lanes(g, &s);
  const int unit = s.strip ? s.strip : s.width * s.rows_together;
  s.piece = (s.piece + unit - 1) / unit * unit;
  if (ends_in_single_points(g, &s)) s.strip = s.width, s.width = 1;
  find_seams(g, &s);
  return s;
}
