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
 * On a cooperative target the heads that share their keys also become rows of one product, and the two maps
 * are one. There the length decides neither the branch nor any buffer's size, so that each step of generation
 * launches the same kernels on the same memory. */
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/attention_facts.h"
#include "midend/tensor/key_range.h"

#include <math.h>

enum { MIN_PART_KEYS = 256, MAX_PARTS = 16 };
/* On a cooperative target */
enum {
  TILE_KEYS = 64,
  TILE_ROWS = 64,
  MOST_QUERIES = 16,
  WORKGROUPS_PER_UNIT = 4,
  MOST_PARTS = 64,
  PARTS_AT_A_TIME = 16 /* so that a longer cache seldom changes the grid */
};

typedef struct splitting {
  const ir_op *op;
  core_space space;
  const expr *parts, *most_parts;
  int key_unit;       /* a part starts at a multiple of it */
  int heads;          /* that become rows, after each query */
  ir_value *partials; /* [batch, row, part], and then the columns and the statistics */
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

/* The parts share out the keys that the queries see. */
static ir_value *hide_other_parts(ir_builder *b, const splitting *s, core_space point, const expr *part,
                                  ir_value *score) {
  const expr *key = point.groups[GROUP_KEYS].at[0];
  point.groups[GROUP_KEYS].count = 0;
  core_space last = point;
  if (s->key_unit > 1) { /* a tile takes the same keys for all its rows */
    point.groups[GROUP_ROWS].at[0] = ir_int(b->context, 0);
    last.groups[GROUP_ROWS].at[0] = expr_add_int(s->space.groups[GROUP_ROWS].at[0], -1);
  }
  const key_range seen = emit_bounded_keys(b, s->op, &point, s->key_unit > 1 ? &last : &point);
  const expr *start = expr_mul_int(expr_div_int(seen.first, s->key_unit), s->key_unit);
  const expr *units = expr_ceil_div_int(expr_max_int(expr_sub(seen.end, start), 0), s->key_unit);
  const expr *length = expr_mul_int(expr_ceil_div(units, s->parts), s->key_unit);
  const expr *first = expr_add(start, expr_mul(part, length));
  score = build_select(b, build_less(b, expr_add_int(first, -1), key), score, number(b, -INFINITY));
  return build_select(b, build_less(b, key, expr_add(first, length)), score, number(b, -INFINITY));
}

/* Turns a point of the partial op into the whole one's, and returns its part. */
static const expr *to_whole_point(const splitting *s, core_space *point) {
  dim_list *batch = &point->groups[GROUP_BATCH], *row = &point->groups[GROUP_ROWS];
  const expr *part = batch->at[0];
  *batch = dims_pick(batch, ~(uint64_t)1);
  if (s->heads == 1) return part;
  const expr **head = &batch->at[batch->count - 1];
  *head = expr_mul_int(*head, s->heads);
  if (!row->count) return part;
  *head = expr_add(*head, expr_mod_int(row->at[0], s->heads));
  row->at[0] = expr_div_int(row->at[0], s->heads);
  return part;
}

static void fill_partial_region(const splitting *s, ir_block *region, int which) {
  ir_builder b = builder_at_end(region);
  core_space point = core_point_of(region);
  const expr *part = to_whole_point(s, &point), **column = point.groups[GROUP_COLUMNS].at;
  if (which == ATTENTION_EPILOGUE) {
    build_store(&b, region_sum(region), s->partials, with(row_and(&point, part), *column).at);
    end_region(&b);
    return;
  }
  if (which == ATTENTION_VALUE)
    *column = expr_min(*column, expr_add_int(s->space.groups[GROUP_COLUMNS].at[0], -1));
  ir_value *sum = which == ATTENTION_SCORE ? region_sum(region) : NULL;
  ir_value *element = core_inline_region(&b, s->op->regions[which], &point, sum);
  if (sum || s->key_unit == 1) element = build_float_cast(&b, element, ELEMENT_F32);
  if (sum) element = hide_other_parts(&b, s, point, part, element);
  end_region_with(&b, &element, 1);
}

static void attend_to_parts(ir_builder *b, splitting *s) {
  core_space space = s->space;
  dim_list *batch = &space.groups[GROUP_BATCH];
  *batch = (dim_list){1, {s->parts}};
  for (int i = 0; i < s->space.groups[GROUP_BATCH].count; i++)
    *batch = with(*batch, s->space.groups[GROUP_BATCH].at[i]);
  batch->at[batch->count - 1] = expr_div_int(batch->at[batch->count - 1], s->heads);
  const expr **rows = space.groups[GROUP_ROWS].at, **columns = space.groups[GROUP_COLUMNS].at;
  *rows = expr_mul_int(*rows, s->heads);
  *columns = expr_add_int(*columns, PARTIAL_COLUMNS);
  s->partials = build_buffer(b, with(row_and(&s->space, s->most_parts), *columns));
  ir_op *partial = build_core_op(b, OP_ATTENTION, &space, ELEMENT_F32);
  ir_set_int(partial, KEY_PARTIAL, 1);
  ir_set_attr(partial, KEY_TUNED_AS, ir_get_attr(s->op, KEY_TUNED_AS));
  if (s->key_unit > 1) ir_set_attr(partial, KEY_PRECISION, ir_get_attr(s->op, KEY_PRECISION));
  for (int r = 0; r < partial->region_count; r++) fill_partial_region(s, partial->regions[r], r);
}

static ir_value *load_partial(ir_builder *b, const splitting *s, const core_space *point, const expr *part,
                              const expr *column) {
  return build_load(b, s->partials, with(row_and(point, part), column).at);
}

static ir_value *load_statistic(ir_builder *b, const splitting *s, const core_space *point, const expr *part,
                                int which) {
  return load_partial(b, s, point, part, expr_add_int(s->space.groups[GROUP_COLUMNS].at[0], which));
}

static ir_value *scale_of_part(ir_builder *b, const splitting *s, const core_space *point, const expr *part,
                               ir_value *maximum) {
  return build_unary(b, OP_EXP,
                     build_binary(b, OP_SUBF, load_statistic(b, s, point, part, PARTIAL_MAXIMUM), maximum));
}

static ir_value *find_maximum(ir_builder *b, const splitting *s, const core_space *point) {
  const expr *part = NULL;
  begin_reduce(b, OP_MAXIMUMF, &s->parts, 1, &part);
  return finite_or_zero(b, end_region_yielding(b, load_statistic(b, s, point, part, PARTIAL_MAXIMUM)));
}

/* Of one column over all the parts, each scaled to the row's maximum. */
static ir_value *sum_column(ir_builder *b, const splitting *s, const core_space *point, const expr *column,
                            ir_value *maximum) {
  const expr *part = NULL;
  begin_reduce(b, OP_ADDF, &s->parts, 1, &part);
  /* The first load decides how threads share the work. */
  ir_value *element = load_partial(b, s, point, part, column);
  return end_region_yielding(b, build_binary(b, OP_MULF, scale_of_part(b, s, point, part, maximum), element));
}

static ir_value *find_total(ir_builder *b, const splitting *s, const core_space *point, ir_value *maximum) {
  return sum_column(b, s, point, expr_add_int(s->space.groups[GROUP_COLUMNS].at[0], PARTIAL_TOTAL), maximum);
}

/* A row that counts as zeros gets negative weights. */
static ir_value *weigh_parts(ir_builder *b, const splitting *s) {
  ir_value *weights = build_buffer(b, row_and(&s->space, s->parts));
  core_space point;
  const expr *own = begin_rows(b, s, s->parts, &point);
  ir_value *maximum = find_maximum(b, s, &point), *total = find_total(b, s, &point, maximum);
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
  ir_value *weight = build_load(b, weights, row_and(&point, part).at);
  ir_value *term = build_binary(b, OP_MULF, weight, load_partial(b, s, &point, part, column)),
           *zero = number(b, 0);
  if (ir_get_int(s->op, KEY_ZERO_MASKED_ROWS, ZERO_NO_ROWS))
    term = build_select(b, build_cmpf(b, CMPF_OLT, weight, zero), zero, term);
  core_inline_region(b, core_epilogue(s->op), &point, end_region_yielding(b, term));
  end_region(b);
}

/* Each column weighs the parts for itself, which costs less than another launch. */
static void weigh_and_sum_parts(ir_builder *b, const splitting *s) {
  core_space point;
  const expr *column = begin_rows(b, s, s->space.groups[GROUP_COLUMNS].at[0], &point);
  point.groups[GROUP_COLUMNS] = (dim_list){1, {column}};
  ir_value *maximum = find_maximum(b, s, &point), *total = find_total(b, s, &point, maximum);
  ir_value *mean = build_binary(b, OP_DIVF, sum_column(b, s, &point, column, maximum), total);
  ir_value *is_zero = is_zero_row(b, s->op, total);
  core_inline_region(b, core_epilogue(s->op), &point, build_select(b, is_zero, number(b, 0), mean));
  end_region(b);
}

/* These two return a guard. Where it is at least 0, the op is better split. */

static const expr *plan_blocked_split(splitting *s, const target *machine) {
  const expr *keys = all_keys(s->op).end, **rows = s->space.groups[GROUP_ROWS].at;
  /* An even number of them, so that two threads get the same. */
  s->parts = s->most_parts =
      expr_mul_int(expr_max_int(expr_min_int(expr_div_int(keys, 2 * MIN_PART_KEYS), MAX_PARTS / 2), 1), 2);
  const expr *groups = expr_div_int(core_group_size(s->op, GROUP_BATCH), heads_sharing_keys(s->op));
  const expr *is_short = expr_sub(ir_int(s->op->context, FEW_QUERIES), *rows),
             *is_idle = expr_sub(ir_int(s->op->context, machine->compute_units - 1), groups);
  *rows = expr_min_int(*rows, FEW_QUERIES);
  return expr_min(expr_min(is_short, is_idle), expr_add_int(keys, -2 * MIN_PART_KEYS));
}

static const expr *plan_cooperative_split(splitting *s, const target *machine) {
  ir_context *context = s->op->context;
  const expr *keys = all_keys(s->op).end, **rows = s->space.groups[GROUP_ROWS].at;
  s->key_unit = TILE_KEYS;
  s->heads = heads_sharing_keys_up_to(s->op, TILE_ROWS);
  const expr *groups = expr_max_int(expr_div_int(core_group_size(s->op, GROUP_BATCH), s->heads), 1);
  const expr *wanted =
      expr_ceil_div(ir_int(context, (int64_t)WORKGROUPS_PER_UNIT * machine->compute_units), groups);
  const int64_t most =
      keys->max < (int64_t)MOST_PARTS * TILE_KEYS ? (keys->max - 1) / TILE_KEYS + 1 : MOST_PARTS;
  s->parts = s->most_parts = expr_max_int(expr_min_int(wanted, most), 1);
  if (keys->max <= (int64_t)2 * TILE_KEYS || (expr_is(s->parts, 1) && s->heads == 1))
    return ir_int(context, -1);
  const expr *stages = expr_max_int(expr_ceil_div_int(keys, (int64_t)PARTS_AT_A_TIME * TILE_KEYS), 1);
  s->parts = expr_min(s->parts, expr_mul_int(stages, PARTS_AT_A_TIME));
  const int queries = TILE_ROWS / s->heads < MOST_QUERIES ? TILE_ROWS / s->heads : MOST_QUERIES;
  const expr *is_short = expr_sub(ir_int(context, queries), *rows);
  *rows = expr_min_int(*rows, queries);
  return is_short;
}

static void split(ir_op *op, const target *machine) {
  splitting s = {.op = op, .space = core_space_of(op), .key_unit = 1, .heads = 1};
  if (s.space.groups[GROUP_ROWS].at[0] == all_keys(op).end) return;
  const expr *gains = (machine->is_cooperative ? plan_cooperative_split : plan_blocked_split)(&s, machine);
  if (gains->max < 0 || ir_get_attr(op, KEY_PARTIAL) || ir_get_attr(op, KEY_WEIGHT_STEP) ||
      s.space.groups[GROUP_COLUMNS].at[0]->min < 1 || core_sum_element(op) != ELEMENT_F32 ||
      region_sum(op->regions[ATTENTION_SCORE])->type->element != ELEMENT_F32 ||
      s.space.groups[GROUP_BATCH].count + 3 > IR_MAX_RANK)
    return;
  ir_builder b = builder_before(op);
  if (gains->min < 0) begin_host_branch(&b, gains);
  attend_to_parts(&b, &s);
  if (machine->is_cooperative)
    weigh_and_sum_parts(&b, &s);
  else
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
