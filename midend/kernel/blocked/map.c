/* The generator of tw.map for workgroups of one thread. It vectorizes in one of two directions:
 *
 *   across points (elementwise, pooling, depthwise)     along a row (softmax, norms, matrix times vector)
 *     for row in this workgroup's rows                    for row in this workgroup's rows
 *       for x in vectors of the last dimension              each reduction: vectors, then their lanes
 *         reductions as serial loops; the rest              for x in vectors: the rest
 */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/tensor/region_facts.h"

/* Scalar instructions in a workgroup: enough to hide the cost of handing it out. */
enum { WORKGROUP_WORK = 1 << 16, SHORT_BODY = 24 };

/* Some of a region's dimensions, run as one. */
typedef struct dim_run {
  dim_list extents;
  int positions[IR_MAX_RANK];
} dim_run;

typedef struct map_schedule {
  map_rows rows;
  bool is_along_rows;
  dim_run outer;  /* shared out among workgroups */
  dim_run vector; /* swept with vectors */
  dim_run inner;  /* looped over after the reductions */
} map_schedule;

typedef struct map_emitter {
  const map_schedule *schedule;
  const ir_op *map;
  hash_map *mapping;
} map_emitter;

static void append_dim(dim_run *run, int position, const expr *extent) {
  run->positions[run->extents.count] = position;
  run->extents.at[run->extents.count++] = extent;
}

/* Whether every access moves along `outer` by a whole run of `inner`, so that the two are one dimension. */
static bool can_merge(const ir_op *op, ir_value *outer, ir_value *inner, const expr *inner_extent) {
  IR_WALK (nested, op) {
    if (ir_has_trait(nested, TRAIT_INDEXED)) {
      const expr *slow = access_along(nested, outer, 0).stride, *fast = access_along(nested, inner, 0).stride;
      if (!slow || !fast || slow != expr_mul(fast, inner_extent)) return false;
    } else if (nested->opcode == OP_CMPI || nested->opcode == OP_INDEX_CAST) {
      for (int i = 0; i < nested->operand_count; i++) {
        const expr *e =
            ir_operand(nested, i)->type->element == ELEMENT_INDEX ? index_expr(ir_operand(nested, i)) : NULL;
        if (e && (expr_depends_on(e, index_expr(outer)) || expr_depends_on(e, index_expr(inner))))
          return false;
      }
    }
  }
  return true;
}

/* Moves the last dimension of `from`, with those before it that merge with it, into a run of their own. */
static dim_run split_last(const ir_op *op, dim_run *from) {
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

static dim_run dims_where(const ir_op *op, const bool *flags, bool wanted) {
  const expr *extents[IR_MAX_RANK];
  dim_run run = {0};
  for (int i = 0, count = core_extents(op->regions[0], extents); i < count; i++)
    if (!expr_is(extents[i], 1) && (!flags || flags[i] == wanted)) append_dim(&run, i, extents[i]);
  return run;
}

static int count_contiguous_reads(const ir_op *reduce, ir_value *index) {
  int count = 0;
  IR_WALK (op, reduce) count += op->opcode == OP_LOAD && access_along(op, index, 4).kind == ACCESS_CONTIGUOUS;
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

static map_schedule choose_schedule(const generator *g) {
  map_schedule s = {.rows = map_rows_of(g->op)};
  s.is_along_rows = prefers_rows(g, &s.rows);
  s.outer = dims_where(g->op, s.rows.reductions.count ? s.rows.is_row : NULL, true);
  if (s.rows.reductions.count) s.inner = dims_where(g->op, s.rows.is_row, false);
  s.vector = split_last(g->op, s.is_along_rows ? &s.inner : &s.outer);
  return s;
}

static void map_indices(ir_builder *b, const map_emitter *e, const dim_run *run, const expr *linear) {
  dim_list point = dim_list_delinearize(&run->extents, linear);
  for (int i = 0; i < point.count; i++)
    map_put(e->mapping, e->map->regions[0]->arguments[run->positions[i]], build_index(b, point.at[i]));
}

static void begin_inner_loop(ir_builder *b, const map_emitter *e) {
  const dim_run *inner = &e->schedule->inner;
  map_indices(b, e, inner,
              begin_for(b, ir_int(b->context, 0), dim_list_product(b->context, &inner->extents), 1));
}

static ir_value *emit_point_across(ir_builder *b, const expr *position, const void *state) {
  map_emitter e = *(const map_emitter *)state;
  const ir_block *body = e.map->regions[0];
  hash_map scope = {.pool = b->context->arena};
  for (int i = 0; i < body->argument_count; i++)
    map_put(&scope, body->arguments[i], map_get(e.mapping, body->arguments[i]));
  e.mapping = &scope;
  map_indices(b, &e, &e.schedule->vector, position);
  IR_FOR_EACH_OP (op, body)
    if (op->opcode == OP_REDUCE) emit_slice(b, op->results[0], e.map, e.mapping);
  begin_inner_loop(b, &e);
  emit_rest(b, e.map, e.mapping);
  end_region(b);
  return NULL;
}

static ir_value *emit_point_along(ir_builder *b, const expr *position, const void *state) {
  const map_emitter *e = state;
  map_indices(b, e, &e->schedule->vector, position);
  emit_rest(b, e->map, e->mapping);
  return NULL;
}

typedef struct reduction_emitter {
  const ir_op *reduce;
  const hash_map *mapping;
  dim_run swept;
  dim_list point;
} reduction_emitter;

static void set_point(dim_list *point, const dim_run *run, const expr *linear) {
  dim_list part = dim_list_delinearize(&run->extents, linear);
  for (int i = 0; i < part.count; i++) point->at[run->positions[i]] = part.at[i];
}

static ir_value *emit_reduced(ir_builder *b, const expr *position, const void *state) {
  const reduction_emitter *e = state;
  dim_list point = e->point;
  set_point(&point, &e->swept, position);
  return emit_reduced_element(b, e->reduce, &point, e->mapping);
}

static ir_value *emit_row_reduction(ir_builder *b, const target *machine, const ir_op *reduce,
                                    const hash_map *mapping) {
  dim_run looped = dims_where(reduce, NULL, true);
  reduction_emitter e = {
      reduce, mapping, split_last(reduce, &looped), {.count = reduce->regions[0]->argument_count}};
  for (int i = 0; i < e.point.count; i++) e.point.at[i] = ir_int(b->context, 0);
  const expr *length = dim_list_product(b->context, &e.swept.extents);
  /* Several vectors in flight hide the latency of the combiner. */
  int width = expr_is_constant(length) ? lanes_dividing(machine, length, 4) : native_lanes(machine);
  if (width == native_lanes(machine) && expr_estimate(length) >= 8 * (int64_t)width) width *= 2;

  ir_opcode combiner = reduce_combiner(reduce);
  ir_value *totals =
      build_identity(b, combiner, ir_vector_type(b->context, reduce->results[0]->type->element, width));
  set_point(
      &e.point, &looped,
      begin_loop(b, ir_int(b->context, 0), dim_list_product(b->context, &looped.extents), 1, &totals, 1));
  totals = emit_reducing_sweep(b, length, combiner, totals, (element_emitter){emit_reduced, &e});
  end_loop(b, &totals, 1);
  return build_lane_reduction(b, combiner, totals);
}

static void emit_row(ir_builder *b, const target *machine, const map_emitter *e) {
  IR_FOR_EACH_OP (op, e->map->regions[0]) {
    if (op->opcode != OP_REDUCE) continue;
    emit_captures(b, op, e->map, e->mapping);
    map_put(e->mapping, op->results[0], emit_row_reduction(b, machine, op, e->mapping));
  }
  begin_inner_loop(b, e);
  const expr *length = dim_list_product(b->context, &e->schedule->vector.extents);
  int width = expr_is(length, 1) ? 1 : native_lanes(machine);
  emit_sweep(b, ir_int(b->context, 0), length, width, (element_emitter){emit_point_along, e});
  end_region(b);
}

/* Scalar instructions per point of the dimensions that workgroups share out. */
static int64_t estimate_work(const generator *g, const map_schedule *s) {
  region_facts facts = region_facts_of(g->op->regions[0]);
  double points = (double)expr_estimate(dim_list_product(g->context, &s->inner.extents));
  if (s->is_along_rows) points *= (double)expr_estimate(dim_list_product(g->context, &s->vector.extents));
  VEC_FOR_EACH (reduce, &s->rows.reductions) {
    dim_run reduced = dims_where(*reduce, NULL, true);
    double length = (double)expr_estimate(dim_list_product(g->context, &reduced.extents));
    if (length > points) points = length;
  }
  double work = points * (facts.arithmetic + facts.reads + 1);
  return work < 1 ? 1 : work > WORKGROUP_WORK ? WORKGROUP_WORK : (int64_t)work;
}

void generate_blocked_map(generator *g) {
  map_schedule s = choose_schedule(g);
  const expr *rows = dim_list_product(g->context, &s.outer.extents), *one = ir_int(g->context, 1);
  const expr *length = s.is_along_rows ? one : dim_list_product(g->context, &s.vector.extents);
  bool is_short = region_facts_of(g->op->regions[0]).arithmetic <= SHORT_BODY;
  int width =
      expr_is(length, 1) ? 1 : lanes_dividing(g->target, length, is_short && s.rows.reductions.count ? 4 : 2);

  /* A workgroup takes several short rows, or one piece of a long one. */
  int64_t piece = (WORKGROUP_WORK / estimate_work(g, &s) + width - 1) / width * width;
  const expr *pieces = expr_ceil_div_int(length, piece);
  const expr *rows_each = expr_max_int(expr_div(ir_int(g->context, piece), expr_max_int(length, 1)), 1);
  variant v = begin_variant(g, "map", NULL, expr_mul(expr_ceil_div(rows, rows_each), pieces), 1);

  ir_builder *b = &v.builder;
  hash_map mapping = {.pool = g->context->arena};
  map_emitter e = {&s, v.op, &mapping};
  for (int i = 0; i < v.op->regions[0]->argument_count; i++)
    map_put(&mapping, v.op->regions[0]->arguments[i], build_index(b, ir_int(g->context, 0)));
  const expr *first_row = expr_mul(expr_div(v.workgroup, pieces), rows_each);
  const expr *begin = expr_mul_int(expr_mod(v.workgroup, pieces), piece);
  map_indices(b, &e, &s.outer, begin_for(b, first_row, expr_min(expr_add(first_row, rows_each), rows), 1));
  if (s.is_along_rows)
    emit_row(b, g->target, &e);
  else
    emit_sweep(b, begin, expr_min(expr_add_int(begin, piece), length), width,
               (element_emitter){emit_point_across, &e});
  end_region(b);
}
