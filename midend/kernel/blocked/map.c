/* The generator of tw.map for workgroups of one thread. It vectorizes in one of two directions:
 *
 *   across points (elementwise, pooling, depthwise)     along a row (softmax, norms, matrix times vector)
 *     for row in this workgroup's rows                    for row in this workgroup's rows
 *       for x in vectors of the last dimension              each reduction: vectors, then their lanes
 *         reductions as serial loops; the rest              for x in vectors: the rest
 *
 * Under a sliding window, a row is a whole line of points, computed several at a time. A row that is padded
 * or repeated is swept only where it reads its source in order, and its ends go a point at a time.
 */

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/kept_weights.h"
#include "midend/kernel/blocked/map_schedule.h"
#include "midend/kernel/blocked/panel.h"
#include "midend/kernel/blocked/row_reductions.h"
#include "midend/kernel/blocked/summed_products.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/kernel/blocked/transposing.h"
#include "midend/kernel/blocked/window.h"
#include "midend/tensor/region_facts.h"

typedef struct map_emitter {
  const map_schedule *schedule;
  const ir_op *map;
  hash_map *mapping;
  const expr *row, *first_in_line;
  const expr *begin, *end; /* the workgroup's piece of the vector dimensions */
  int points_together;
  int64_t seam;           /* positions count from here */
  const hash_map *shared; /* what the points of the row have in common, or NULL */
} map_emitter;

static void map_indices(ir_builder *b, const map_emitter *e, const dim_run *run, const expr *linear) {
  map_run(b, e->map->regions[0], run, linear, e->mapping);
}

/* Starts the mapping afresh, at one of the points that are computed together. */
static void begin_row(ir_builder *b, const map_emitter *e, int number) {
  const ir_block *body = e->map->regions[0];
  *e->mapping = (hash_map){.pool = b->context->arena};
  for (int i = 0; i < body->argument_count; i++)
    map_put(e->mapping, body->arguments[i], build_index(b, ir_int(b->context, 0)));
  map_indices(b, e, &e->schedule->outer, e->row);
  map_indices(b, e, &e->schedule->line, expr_add_int(e->first_in_line, number));
}

static void begin_inner_loop(ir_builder *b, const map_emitter *e) {
  const dim_run *inner = &e->schedule->inner;
  map_indices(b, e, inner,
              begin_for(b, ir_int(b->context, 0), dim_list_product(b->context, &inner->extents), 1));
}

static const expr *begin_band(ir_builder *b, const map_emitter *e) {
  const map_schedule *s = e->schedule;
  const dim_list place = dim_list_delinearize(&s->outer.extents, e->row);
  const expr *first = expr_mul_int(place.at[place.count - 1], s->band);
  return begin_for(b, first, expr_min(expr_add_int(first, s->band), s->lines), 1);
}

static ir_value *emit_points_across(ir_builder *b, const expr *position, const void *state) {
  map_emitter e = *(const map_emitter *)state;
  const map_schedule *s = e.schedule;
  hash_map scopes[MAX_WINDOWS];
  const expr *line = s->band ? begin_band(b, &e) : NULL;
  for (int i = 0; i < e.points_together; i++) {
    e.mapping = &scopes[i];
    begin_row(b, &e, i);
    if (line)
      map_put(e.mapping, e.map->regions[0]->arguments[s->outer.positions[s->outer.extents.count - 1]],
              build_index(b, line));
    map_indices(b, &e, &s->vector, expr_add_int(position, e.seam));
  }
  IR_FOR_EACH_OP (op, e.map->regions[0]) {
    if (e.shared && op->result_count == 1) map_put(scopes, op->results[0], map_get(e.shared, op->results[0]));
    if (op->opcode != OP_REDUCE) continue;
    if (s->line.extents.count)
      emit_windows(b, op, e.map->regions[0]->arguments[s->line.positions[0]], s->sliding, scopes,
                   e.points_together);
    else
      ir_clone_slice(b, op->results[0], e.map->regions[0], scopes);
  }
  for (int i = 0; i < e.points_together; i++) {
    e.mapping = &scopes[i];
    begin_inner_loop(b, &e);
    emit_rest(b, e.map->regions[0], e.mapping);
    end_region(b);
  }
  if (line) end_region(b);
  return NULL;
}

static ir_value *emit_point_along(ir_builder *b, const expr *position, const void *state) {
  const map_emitter *e = state;
  map_indices(b, e, &e->schedule->vector, position);
  emit_rest(b, e->map->regions[0], e->mapping);
  return NULL;
}

/* The logarithm of a short row's total takes as long as the rest, so the rows share a vector for theirs. */
static void emit_logarithms(ir_builder *b, const map_emitter *e, hash_map *scopes, int count) {
  const ir_block *body = e->map->regions[0];
  const dim_run *vector = &e->schedule->vector;
  IR_FOR_EACH_OP (op, body) {
    bool is_of_row = (op->opcode == OP_LOG1P || op->opcode == OP_LOG) && !map_get(scopes, op->results[0]);
    for (int i = 0; is_of_row && i < vector->extents.count; i++)
      is_of_row = !value_depends_on(op->results[0], body->arguments[vector->positions[i]]);
    if (!is_of_row) continue;
    ir_value *all = build_zero(b, ir_vector_type(b->context, op->results[0]->type->element, count));
    for (int i = 0; i < count; i++)
      all = build_insert_lane(b, ir_clone_slice(b, ir_operand(op, 0), body, &scopes[i]), all,
                              ir_int(b->context, i));
    ir_mapping lane = {.pool = b->context->arena};
    map_put(&lane, ir_operand(op, 0), build_extract_lane(b, all, begin_lanes(b, count, NULL)));
    all = end_region_yielding(b, ir_clone(b, op, &lane)->results[0]);
    for (int i = 0; i < count; i++)
      map_put(&scopes[i], op->results[0], build_extract_lane(b, all, ir_int(b->context, i)));
  }
}

static void emit_rows(ir_builder *b, const target *machine, map_emitter e, int count) {
  const expr *first = e.row;
  hash_map scopes[MAX_ROWS_TOGETHER];
  for (int i = 0; i < count; i++) {
    e.mapping = &scopes[i];
    e.row = expr_add_int(first, i);
    begin_row(b, &e, 0);
  }
  emit_row_reductions(b, machine, e.map, scopes, count, e.schedule->rows_together == 1);
  if (count > 1) emit_logarithms(b, &e, scopes, count);
  const expr *length = dim_list_product(b->context, &e.schedule->vector.extents);
  const int width = expr_is(length, 1) ? 1 : lanes_dividing(machine, length, count);
  for (int i = 0; i < count; i++) {
    e.mapping = &scopes[i];
    begin_inner_loop(b, &e);
    emit_sweep(b, ir_int(b->context, 0), length, width, (element_emitter){emit_point_along, &e});
    end_region(b);
  }
}

static const expr *replace_index(const expr *e, ir_value *index, const expr *by) {
  return expr_is_constant(index_expr(index)) ? e : expr_replace(e, index_expr(index), by);
}

/* Rows that share a page and are swept together hide their stream from the processor. So this fetches what
 * the next points of the line add to the access. */
static void prefetch_next_points(ir_builder *b, map_emitter e, const ir_op *access) {
  enum { MAX_BYTES = 16 << 10 };
  const map_schedule *s = e.schedule;
  const ir_block *body = e.map->regions[0];
  const expr *stride = access ? access_along(access, body->arguments[s->line.positions[0]], 0).stride : NULL;
  if (!stride || access_is_lookup(access) || ir_enclosing(access, OP_FOR)) return;
  const expr *offset = access_offset(access), *zero = ir_int(b->context, 0), *taps[IR_MAX_RANK];
  for (const ir_op *reduce = ir_enclosing(access, OP_REDUCE); reduce;
       reduce = ir_enclosing(ir_parent(reduce), OP_REDUCE))
    for (int i = core_extents(reduce->regions[0], taps) - 1; i >= 0; i--)
      offset = replace_index(offset, reduce->regions[0]->arguments[i], expr_add_int(taps[i], -1));
  begin_row(b, &e, e.points_together);
  for (int i = 0; i < body->argument_count; i++)
    offset = replace_index(offset, body->arguments[i], index_expr(ir_mapped(e.mapping, body->arguments[i])));
  ir_value *buffer = access_target(access);
  const expr *count =
      expr_min_int(expr_mul_int(stride, e.points_together), MAX_BYTES / element_bytes(buffer->type->element));
  prefetch(b, buffer, expr_add(offset, begin_for(b, zero, count, line_elements(buffer->type->element))),
           PREFETCH_TO_L2);
  end_region(b);
}

/* A check has effects and a load may fault, so no later pass could take them out of a loop of unknown length.
 */
static const hash_map *emit_shared_reads(ir_builder *b, map_emitter e) {
  const map_schedule *s = e.schedule;
  const ir_block *body = e.map->regions[0];
  if (s->rows.reductions.count || core_updates(e.map) || !s->vector.extents.count) return NULL;
  e.mapping = ARENA_NEW(b->context->arena, hash_map, 1);
  begin_row(b, &e, 0);
  IR_FOR_EACH_OP (op, body) {
    bool is_shared =
        op->opcode == OP_CHECKED_INDEX || (op->opcode == OP_LOAD && is_read_only_argument(access_target(op)));
    for (int i = 0; is_shared && i < s->vector.extents.count; i++)
      is_shared = !value_depends_on(op->results[0], body->arguments[s->vector.positions[i]]);
    if (is_shared) ir_clone_slice(b, op->results[0], body, e.mapping);
  }
  return e.mapping;
}

static void emit_points(ir_builder *b, map_emitter e, const expr *first, const expr *limit) {
  if (expr_is_at_most(limit, first)) return;
  e.first_in_line = begin_for(b, first, limit, e.points_together);
  if (e.schedule->overlaps_points && e.points_together > 1)
    e.first_in_line = expr_min(e.first_in_line, expr_add_int(limit, -e.points_together));
  if (e.schedule->is_planar && e.points_together > 1) {
    begin_if(b, build_less(b, e.begin, ir_int(b->context, 1)));
    prefetch_next_points(b, e, largest_read(e.map->regions[0]));
    prefetch_next_points(b, e, main_access(e.map->regions[0], OP_STORE));
    end_region(b);
  }
  e.shared = emit_shared_reads(b, e);
  const element_emitter points = {emit_points_across, &e};
  if (e.schedule->strip) e.begin = emit_whole_vectors(b, e.begin, e.end, e.schedule->strip, points);
  if (!e.schedule->seam_count) emit_sweep(b, e.begin, e.end, e.schedule->width, points);
  for (int i = 0; i < e.schedule->seam_count; e.seam = e.schedule->seams[i++])
    emit_sweep(b, ir_int(b->context, 0), ir_int(b->context, e.schedule->seams[i] - e.seam), e.schedule->width,
               points);
  end_region(b);
}

/* The ends of a line get loops of their own, so that bounds decide the tests for padding in each. */
static void emit_line(ir_builder *b, map_emitter e) {
  int step = e.points_together;
  const expr *length = dim_list_product(b->context, &e.schedule->line.extents),
             *second = ir_int(b->context, step);
  if (e.schedule->overlaps_points) {
    begin_if(b, build_less(b, ir_int(b->context, step - 1), length));
    emit_points(b, e, ir_int(b->context, 0), length);
    begin_else(b, NULL, 0);
    e.points_together = 1;
    emit_points(b, e, ir_int(b->context, 0), length);
    end_region(b);
    return;
  }
  const expr *whole = expr_mul_int(expr_div_int(length, step), step), *limit = expr_add_int(length, 1 - step);
  emit_points(b, e, ir_int(b->context, 0), expr_min_int(limit, 1));
  emit_points(b, e, second, expr_add_int(limit, -step));
  emit_points(b, e, expr_max(expr_add_int(whole, -step), second), limit);
  e.points_together = 1;
  emit_points(b, e, whole, length);
}

/* A scalar loop over `count` points from `first` on, without the tests that its bounds decide. */
static ir_op *emit_stretch(ir_builder *b, const map_emitter *e, const expr *first, const expr *count) {
  const expr *step = begin_for(b, ir_int(b->context, 0), count, 1);
  emit_points_across(b, expr_add(first, step), e);
  ir_op *loop = end_region(b);
  const ir_op_list ops = ir_collect(loop);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode != OP_CMPI || ir_get_int(*op, KEY_PREDICATE, CMPI_EQ) != CMPI_SLT ||
        !ir_is_index(ir_operand(*op, 0)))
      continue;
    ir_builder here = builder_before(*op);
    ir_replace_op(*op, build_less(&here, index_expr(ir_operand(*op, 0)), index_expr(ir_operand(*op, 1))));
  }
  return loop;
}

static ir_value *emit_step_of_loop(ir_builder *b, const expr *position, const void *loop) {
  const ir_block *body = ((const ir_op *)loop)->regions[0];
  ir_mapping mapping = {.pool = b->context->arena};
  map_put(&mapping, body->arguments[0], build_index(b, position));
  return ir_inline_block(b, body, &mapping);
}

/* The vectors copy a scalar loop, whose bounds simplify what those of a masked vector's lanes would not. */
static void emit_interior_and_ends(ir_builder *b, const map_emitter *e) {
  const row_interior *interior = &e->schedule->interior;
  const expr *zero = ir_int(b->context, 0), *before = ir_int(b->context, interior->before);
  const expr *first =
      interior->repeats ? expr_mul(expr_mod(e->row, interior->repeats), interior->length) : before;
  ir_op *model = emit_stretch(b, e, first, interior->length);
  emit_sweep(b, e->begin, e->end, e->schedule->width, (element_emitter){emit_step_of_loop, model});
  ir_erase(model);
  begin_if(b, build_less(b, e->begin, ir_int(b->context, 1)));
  if (interior->before) emit_stretch(b, e, zero, before);
  if (interior->after)
    emit_stretch(b, e, expr_add(before, interior->length), ir_int(b->context, interior->after));
  end_region(b);
}

/* Dividing by a size takes as long as a short row, so the last outer dimension then gets a loop of its own.
 */
static void emit_rows_of_points(ir_builder *b, map_emitter e, const expr *first, const expr *limit) {
  const dim_list *outer = &e.schedule->outer.extents;
  const expr *last = outer->count > 1 ? outer->at[outer->count - 1] : NULL;
  const bool is_nested = last && !e.schedule->line.extents.count &&
                         !expr_is_constant(dim_list_product(b->context, outer)) &&
                         (!expr_is_constant(last) || e.schedule->interior.repeats);
  if (is_nested) {
    const expr *start = expr_mul(begin_for(b, expr_div(first, last), expr_ceil_div(limit, last), 1), last);
    e.row = expr_add(start, begin_for(b, expr_max_int(expr_sub(first, start), 0),
                                      expr_min(expr_sub(limit, start), last), 1));
  } else {
    e.row = begin_for(b, first, limit, 1);
  }
  if (e.schedule->interior.length)
    emit_interior_and_ends(b, &e);
  else
    emit_line(b, e);
  end_region(b);
  if (is_nested) end_region(b);
}

void generate_blocked_map(generator *g) {
  if (generate_summed_products(g) || generate_transposing_map(g)) return;
  map_schedule s = choose_map_schedule(g);
  const expr *rows = dim_list_product(g->context, &s.outer.extents);
  const expr *length =
      s.is_along_rows ? ir_int(g->context, 1) : dim_list_product(g->context, &s.vector.extents);
  /* A workgroup takes several short rows, or one piece of a long one. */
  const expr *pieces = expr_ceil_div_int(s.interior.length ? expr_max_int(length, 1) : length, s.piece);
  const expr *rows_each = expr_max_int(expr_div(ir_int(g->context, s.piece), expr_max_int(length, 1)), 1);
  variant v = begin_variant(g, s.is_along_rows ? "rows" : "points", NULL,
                            expr_mul(expr_ceil_div(rows, rows_each), pieces), 1);

  ir_builder *b = &v.builder;
  const expr *first = expr_mul(expr_div(v.workgroup, pieces), rows_each);
  const expr *begin = expr_mul_int(expr_mod(v.workgroup, pieces), s.piece);
  const expr *limit = expr_min(expr_add(first, rows_each), rows);
  const expr *end = expr_min(expr_add_int(begin, s.piece), length);
  map_emitter e = {&s,    v.op, &(hash_map){0},    NULL, ir_int(g->context, 0),
                   begin, end,  s.points_together, 0,    NULL};
  if (!s.is_along_rows) {
    emit_rows_of_points(b, e, first, limit);
    return;
  }
  if (s.vector.extents.count == 1 && !s.inner.extents.count) keep_weights(v.op, s.vector.positions[0]);
  if (s.rows_together > 1) {
    const expr *rest = expr_sub(limit, expr_mod_int(expr_sub(limit, first), s.rows_together));
    e.row = begin_for(b, first, rest, s.rows_together);
    emit_rows(b, g->target, e, s.rows_together);
    end_region(b);
    first = rest;
  }
  e.row = begin_for(b, first, limit, 1);
  emit_rows(b, g->target, e, 1);
  end_region(b);
}
