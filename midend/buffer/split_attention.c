/* An attention with a few queries has few workgroups, however many keys it has. So the keys are cut into
 * parts:
 *
 *   tw.attention batch = [3], rows = [s0], keys = [s1]
 * becomes
 *   tw.branch (s0 is small and s1 is large) {
 *     tw.attention batch = [parts, 3] {partial = 1}      each part hides the others' keys
 *     tw.map: each part's weight, from its maximum and its total
 *     tw.map: the weighted sum of the parts, and the epilogue
 *   } else { as it was }
 *
 * A cooperative kernel would spend a whole tile on a single query, so there each key becomes a part, and a
 * map computes its score. */
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/attention_facts.h"
#include "midend/tensor/key_range.h"

#include <math.h>

enum { MIN_PART_KEYS = 256, MAX_PARTS = 16 };

typedef struct splitting {
  const ir_op *op;
  core_space space;
  const expr *parts;
  ir_value *partials; /* [batch, row, part], and then the columns and statistics unless a part is a key */
  bool are_parts_keys;
} splitting;

static ir_value *number(ir_builder *b, double value) {
  return build_float(b, ir_scalar_type(b->context, ELEMENT_F32), value);
}

static dim_list with(dim_list list, const expr *last) {
  list.at[list.count++] = last;
  return list;
}

/* The batch and the row, followed by `last`. */
static dim_list row_and(const core_space *point, const expr *last) {
  return with(with(point->groups[GROUP_BATCH], point->groups[GROUP_ROWS].at[0]), last);
}

static ir_value *build_buffer(ir_builder *b, dim_list dims) {
  return build_allocation(b, ir_memref_type(b->context, ELEMENT_F32, dims.at, dims.count, SPACE_UNASSIGNED));
}

/* Opens a map over the batch, the rows and one more dimension, and returns the last index. */
static const expr *begin_rows(ir_builder *b, const splitting *s, const expr *extent, core_space *out_point) {
  const dim_list extents = row_and(&s->space, extent);
  dim_list own = {.count = extents.count - 2};
  begin_map(b, extents.at, extents.count, own.at);
  *out_point = (core_space){.groups = {[GROUP_BATCH] = own, [GROUP_ROWS] = {1, {own.at[own.count]}}}};
  return own.at[own.count + 1];
}

static ir_value *emit_float(ir_builder *b, const splitting *s, int region, const core_space *point,
                            ir_value *sum) {
  return build_float_cast(b, core_inline_region(b, s->op->regions[region], point, sum), ELEMENT_F32);
}

static void score_keys(ir_builder *b, splitting *s) {
  s->partials = build_buffer(b, row_and(&s->space, s->parts));
  core_space point;
  const expr *key = begin_rows(b, s, s->parts, &point);
  point.groups[GROUP_KEYS] = (dim_list){1, {key}};
  begin_reduce(b, OP_ADDF, s->space.groups[GROUP_DEPTH].at, 1, point.groups[GROUP_DEPTH].at);
  point.groups[GROUP_DEPTH].count = 1;
  ir_value *query = emit_float(b, s, ATTENTION_QUERY, &point, NULL);
  ir_value *term = build_binary(b, OP_MULF, query, emit_float(b, s, ATTENTION_KEY, &point, NULL));
  ir_value *score = emit_float(b, s, ATTENTION_SCORE, &point, end_region_yielding(b, term));
  build_store(b, score, s->partials, row_and(&point, key).at);
  end_region(b);
}

/* The parts share out the keys that the row sees. */
static ir_value *hide_other_parts(ir_builder *b, const splitting *s, core_space point, const expr *part,
                                  ir_value *score) {
  const expr *key = point.groups[GROUP_KEYS].at[0];
  point.groups[GROUP_KEYS].count = 0;
  const key_range seen = emit_bounded_keys(b, s->op, &point, &point);
  const expr *length = expr_ceil_div(expr_max_int(expr_sub(seen.end, seen.first), 0), s->parts);
  const expr *first = expr_add(seen.first, expr_mul(part, length));
  score = build_select(b, build_less(b, expr_add_int(first, -1), key), score, number(b, -INFINITY));
  return build_select(b, build_less(b, key, expr_add(first, length)), score, number(b, -INFINITY));
}

static void fill_partial_region(const splitting *s, ir_block *region, int which) {
  ir_builder b = builder_at_end(region);
  core_space point = core_point_of(region);
  dim_list *batch = &point.groups[GROUP_BATCH], *column = &point.groups[GROUP_COLUMNS];
  const expr *part = batch->at[0];
  *batch = dims_pick(batch, ~(uint64_t)1);
  if (which == ATTENTION_EPILOGUE) {
    build_store(&b, region_sum(region), s->partials, with(row_and(&point, part), column->at[0]).at);
    end_region(&b);
    return;
  }
  if (which == ATTENTION_VALUE)
    column->at[0] = expr_min(column->at[0], expr_add_int(s->space.groups[GROUP_COLUMNS].at[0], -1));
  ir_value *element = emit_float(&b, s, which, &point, which == ATTENTION_SCORE ? region_sum(region) : NULL);
  if (which == ATTENTION_SCORE) element = hide_other_parts(&b, s, point, part, element);
  end_region_with(&b, &element, 1);
}

static void attend_to_parts(ir_builder *b, splitting *s) {
  core_space space = s->space;
  const dim_list *batch = &s->space.groups[GROUP_BATCH];
  space.groups[GROUP_BATCH] = (dim_list){1, {s->parts}};
  for (int i = 0; i < batch->count; i++)
    space.groups[GROUP_BATCH] = with(space.groups[GROUP_BATCH], batch->at[i]);
  const expr **columns = space.groups[GROUP_COLUMNS].at;
  *columns = expr_add_int(*columns, PARTIAL_COLUMNS);
  s->partials = build_buffer(b, with(row_and(&s->space, s->parts), *columns));
  ir_op *partial = build_core_op(b, OP_ATTENTION, &space, ELEMENT_F32);
  ir_set_int(partial, KEY_PARTIAL, 1);
  ir_set_attr(partial, KEY_TUNED_AS, ir_get_attr(s->op, KEY_TUNED_AS));
  for (int r = 0; r < partial->region_count; r++) fill_partial_region(s, partial->regions[r], r);
}

static ir_value *load_statistic(ir_builder *b, const splitting *s, const core_space *point, const expr *part,
                                int which) {
  if (s->are_parts_keys)
    return which == PARTIAL_TOTAL ? number(b, 1) : build_load(b, s->partials, row_and(point, part).at);
  const expr *column = expr_add_int(s->space.groups[GROUP_COLUMNS].at[0], which);
  return build_load(b, s->partials, with(row_and(point, part), column).at);
}

static ir_value *scale_of_part(ir_builder *b, const splitting *s, const core_space *point, const expr *part,
                               ir_value *maximum) {
  return build_unary(b, OP_EXP,
                     build_binary(b, OP_SUBF, load_statistic(b, s, point, part, PARTIAL_MAXIMUM), maximum));
}

/* A row that counts as zeros gets negative weights. */
static ir_value *weigh_parts(ir_builder *b, const splitting *s) {
  ir_value *weights = build_buffer(b, row_and(&s->space, s->parts));
  core_space point;
  const expr *own = begin_rows(b, s, s->parts, &point), *part = NULL;
  begin_reduce(b, OP_MAXIMUMF, &s->parts, 1, &part);
  ir_value *maximum = end_region_yielding(b, load_statistic(b, s, &point, part, PARTIAL_MAXIMUM));
  maximum = finite_or_zero(b, maximum);
  begin_reduce(b, OP_ADDF, &s->parts, 1, &part);
  ir_value *scale = scale_of_part(b, s, &point, part, maximum);
  ir_value *total = end_region_yielding(
      b, build_binary(b, OP_MULF, scale, load_statistic(b, s, &point, part, PARTIAL_TOTAL)));
  ir_value *weight = build_binary(b, OP_DIVF, scale_of_part(b, s, &point, own, maximum), total),
           *is_zero = is_zero_row(b, s->op, total);
  build_store(b, build_select(b, is_zero, number(b, -1), weight), weights, row_and(&point, own).at);
  end_region(b);
  return weights;
}

static void sum_parts(ir_builder *b, const splitting *s, ir_value *weights) {
  core_space point;
  const expr *column = begin_rows(b, s, s->space.groups[GROUP_COLUMNS].at[0], &point), *part = NULL;
  begin_reduce(b, OP_ADDF, &s->parts, 1, &part);
  point.groups[GROUP_COLUMNS] = (dim_list){1, {column}};
  point.groups[GROUP_KEYS] = (dim_list){1, {part}};
  ir_value *weight = build_load(b, weights, row_and(&point, part).at);
  ir_value *element = s->are_parts_keys ? emit_float(b, s, ATTENTION_VALUE, &point, NULL)
                                        : build_load(b, s->partials, with(row_and(&point, part), column).at);
  ir_value *term = build_binary(b, OP_MULF, weight, element), *zero = number(b, 0);
  if (ir_get_int(s->op, KEY_ZERO_MASKED_ROWS, ZERO_NO_ROWS))
    term = build_select(b, build_cmpf(b, CMPF_OLT, weight, zero), zero, term);
  core_inline_region(b, core_epilogue(s->op), &point, end_region_yielding(b, term));
  end_region(b);
}

/* Where it is at least 0, the op is better split. */
static const expr *plan_split(splitting *s, const target *machine) {
  const expr *keys = all_keys(s->op).end, **rows = s->space.groups[GROUP_ROWS].at;
  s->are_parts_keys = machine->is_cooperative;
  s->parts = keys;
  if (s->are_parts_keys) return ir_int(s->op->context, expr_is(*rows, 1) ? 0 : -1);
  if (*rows == keys) return ir_int(s->op->context, -1);
  /* An even number of them, so that two threads get the same. */
  s->parts =
      expr_mul_int(expr_max_int(expr_min_int(expr_div_int(keys, 2 * MIN_PART_KEYS), MAX_PARTS / 2), 1), 2);
  const expr *groups = expr_div_int(core_group_size(s->op, GROUP_BATCH), heads_sharing_keys(s->op));
  const expr *is_short = expr_sub(ir_int(s->op->context, FEW_QUERIES), *rows),
             *is_idle = expr_sub(ir_int(s->op->context, machine->compute_units - 1), groups);
  *rows = expr_min_int(*rows, FEW_QUERIES);
  return expr_min(expr_min(is_short, is_idle), expr_add_int(keys, -2 * MIN_PART_KEYS));
}

static void split(ir_op *op, const target *machine) {
  splitting s = {.op = op, .space = core_space_of(op)};
  const expr *gains = plan_split(&s, machine), *columns = s.space.groups[GROUP_COLUMNS].at[0];
  if (gains->max < 0 || ir_get_attr(op, KEY_PARTIAL) || columns->min < 1 ||
      core_sum_element(op) != ELEMENT_F32 ||
      region_sum(op->regions[ATTENTION_SCORE])->type->element != ELEMENT_F32 ||
      s.space.groups[GROUP_BATCH].count + 3 > IR_MAX_RANK)
    return;
  ir_builder b = builder_before(op);
  if (gains->min < 0) begin_host_branch(&b, gains);
  (s.are_parts_keys ? score_keys : attend_to_parts)(&b, &s);
  sum_parts(&b, &s, weigh_parts(&b, &s));
  if (gains->min >= 0) {
    ir_erase(op);
    return;
  }
  begin_host_else(&b);
  ir_insert(op, b.block, NULL);
  end_region(&b);
}

void split_attention(ir_op *module, const pass_options *options) {
  if (!options->target) return;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && (*op)->opcode == OP_ATTENTION && !ir_enclosing(*op, OP_KERNEL))
      split(*op, options->target);
}
