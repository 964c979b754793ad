/* Where an attention's mask is data, a table says which keys each query sees. Layers that share the mask come
 * to share the table.
 *
 *   score (%i, %j, %sum) { tw.yield %sum * scale + mask[%i, %j] }
 * becomes
 *   %first, %end, %gap = tw.map (%i) { reductions over %j of 0 * scale + mask[%i, %j] }
 *   score (%i, %j, %sum) { tw.yield %sum * scale + mask[%i, %j], first[%i], end[%i], gap[%i] / (2 * scale) }
 *
 * A mask that adds a number hides a key only while the sums are too small to make up for it, and are not NaN.
 * So the table also has the gap between the row's best visible key and its best hidden one.
 *
 * A CPU's kernel compares its sums with that limit itself. For a cooperative target two more maps do, and
 * give a range to each block of rows. They have no points unless the rows are many enough to repay their
 * launches. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/attention_facts.h"
#include "midend/tensor/key_range.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

#include <math.h>

enum {
  MIN_KEYS = 64, /* fewer leave no tile to skip */
  MIN_ROWS = 8,  /* for fewer, bounding the sums costs as much as computing them */
  MIN_COOPERATIVE_ROWS = 1024,
  CHUNK_KEYS = 128,
  HIDDEN = -1000,
  UNDERFLOW = 128, /* a score that far below the row's maximum has a weight of 0 */
  MAX_FACTOR = 1 << 10,
  MAX_STEPS = 32
};
#define MAX_GAP 1e12
/* Both a visible and a hidden score may move, and narrow products round. */
#define GAP_PER_SCORE 2.5
#define ROUNDING_MARGIN 0.99

/* The most that `value` moves for each unit that the sum does, or infinity. */
static double slope_of(ir_value *value, const ir_value *sum, int *steps) {
  if (value == sum) return 1;
  if (!value_depends_on(value, sum)) return 0;
  if (++*steps > MAX_STEPS) return INFINITY;
  const ir_op *op = value->op;
  double factor = 0;
  switch (op->opcode) {
  case OP_TANH: return slope_of(ir_operand(op, 0), sum, steps);
  case OP_ADDF:
  case OP_SUBF: return slope_of(ir_operand(op, 0), sum, steps) + slope_of(ir_operand(op, 1), sum, steps);
  case OP_SELECT:
    if (value_depends_on(ir_operand(op, 0), sum)) return INFINITY;
    return fmax(slope_of(ir_operand(op, 1), sum, steps), slope_of(ir_operand(op, 2), sum, steps));
  case OP_MULF:
  case OP_DIVF: {
    const int scaled = op->opcode == OP_MULF && ir_match_float(ir_operand(op, 0), &factor);
    if (!ir_match_float(ir_operand(op, 1 - scaled), &factor)) return INFINITY;
    factor = fabs(op->opcode == OP_DIVF ? 1 / factor : factor);
    const double slope = factor * slope_of(ir_operand(op, scaled), sum, steps);
    return slope <= MAX_FACTOR && slope >= 1.0 / MAX_FACTOR ? slope : INFINITY;
  }
  default: return INFINITY;
  }
}

static ir_value *number(ir_builder *b, double value) {
  return build_float(b, ir_scalar_type(b->context, ELEMENT_F32), value);
}

static ir_value *as_i64(ir_builder *b, const expr *index) {
  return build_cast(b, OP_INDEX_CAST, build_index(b, index), ELEMENT_I64);
}

typedef struct probe {
  ir_value *score, *is_hidden;
  const expr *key;
} probe;

/* Opens a reduction over the keys, and gives each one's score for a sum of 0. */
static probe begin_probe(ir_builder *b, const ir_op *op, core_space point, ir_opcode combiner) {
  probe p;
  const expr *count = all_keys(op).end;
  begin_reduce(b, combiner, &count, 1, &p.key);
  point.groups[GROUP_KEYS].at[0] = p.key;
  p.score = core_inline_region(b, op->regions[ATTENTION_SCORE], &point, number(b, 0));
  p.is_hidden = build_cmpf(b, CMPF_OLE, p.score, number(b, HIDDEN));
  return p;
}

static ir_value *find_edge(ir_builder *b, const ir_op *op, const core_space *point, bool is_end) {
  const probe p = begin_probe(b, op, *point, is_end ? OP_MAXSI : OP_MINSI);
  ir_value *none = as_i64(b, is_end ? all_keys(op).first : all_keys(op).end);
  return end_region_yielding(b, build_select(b, p.is_hidden, none, as_i64(b, expr_add_int(p.key, is_end))));
}

/* It is negative where a finite number hides the whole row, since all keys then count. */
static ir_value *find_gap(ir_builder *b, const ir_op *op, const core_space *point) {
  ir_value *best = end_region_yielding(b, begin_probe(b, op, *point, OP_MAXIMUMF).score);
  const probe p = begin_probe(b, op, *point, OP_MAXIMUMF);
  ir_value *hidden = end_region_yielding(b, build_select(b, p.is_hidden, p.score, number(b, -INFINITY)));
  hidden = build_binary(b, OP_MULF, hidden, number(b, ROUNDING_MARGIN));
  ir_value *gap = build_binary(b, OP_SUBF, build_binary(b, OP_MINIMUMF, best, number(b, 0)), hidden);
  gap = build_binary(b, OP_SUBF, gap, number(b, UNDERFLOW));
  ir_value *most = number(b, MAX_GAP), *is_empty = build_cmpf(b, CMPF_OEQ, best, number(b, -INFINITY));
  return build_select(b, is_empty, most, build_binary(b, OP_MINIMUMF, gap, most));
}

/* Ends a map by giving each entry a result. */
static const ir_op *end_table(ir_builder *b, ir_value *const *entries, int count) {
  ir_op *table = b->block->parent;
  const dim_list dims = core_space_of(table).groups[GROUP_EXTENTS],
                 own = core_point_of(b->block).groups[GROUP_EXTENTS];
  for (int i = 0; i < count; i++) {
    const ir_type *type = ir_tensor_type(b->context, entries[i]->type->element, dims.at, dims.count);
    build_store(b, entries[i], core_add_result(table, type), own.at);
  }
  return end_region(b);
}

/* The first key that is plain or, given that one, the first after it that is not. */
static ir_value *find_plain_edge(ir_builder *b, const ir_op *op, core_space point, ir_value *first) {
  const expr *count = all_keys(op).end, **key = point.groups[GROUP_KEYS].at;
  begin_reduce(b, OP_MINSI, &count, 1, key);
  ir_value *is_plain = emit_is_plain(b, op, &point), *own = as_i64(b, *key), *none = as_i64(b, count);
  if (!first) return end_region_yielding(b, build_select(b, is_plain, own, none));
  own = build_select(b, build_cmpi(b, CMPI_SLT, own, first), none, own);
  return end_region_yielding(b, build_select(b, is_plain, none, own));
}

enum {
  TABLE_FIRST,
  TABLE_END,
  TABLE_GAP,
  TABLE_COUNT,
  TABLE_FIRST_PLAIN = TABLE_COUNT,
  TABLE_END_PLAIN,
  TABLE_MOST
};

static const ir_op *end_row_table(ir_builder *b, const ir_op *op, const core_space *point, int count) {
  ir_value *entries[TABLE_MOST];
  for (int i = 0; i < TABLE_COUNT; i++)
    entries[i] = i == TABLE_GAP ? find_gap(b, op, point) : find_edge(b, op, point, i == TABLE_END);
  for (int i = TABLE_COUNT; i < count; i++)
    entries[i] = find_plain_edge(b, op, *point, i == TABLE_END_PLAIN ? entries[TABLE_FIRST_PLAIN] : NULL);
  return end_table(b, entries, count);
}

static void yield_row_ranges(ir_op *op, uint64_t indices, double limit_per_gap) {
  ir_block *region = op->regions[ATTENTION_SCORE];
  ir_builder b;
  core_space point;
  begin_table(&b, region, indices, &point);
  const ir_op *table = end_row_table(&b, op, &point, TABLE_COUNT);
  point = core_point_of(region);
  b = builder_before(region->last);
  for (int i = 0; i < TABLE_COUNT; i++) {
    ir_value *entry = read_table(&b, table->results[i], region, indices, &point);
    ir_add_operand(region->last, i == TABLE_GAP ? build_binary(&b, OP_MULF, entry, number(&b, limit_per_gap))
                                                : build_cast(&b, OP_INDEX_CAST, entry, ELEMENT_INDEX));
  }
}

/* Ranges for blocks of rows */

typedef struct block_search {
  ir_op *op;
  ir_builder builder;
  core_space space;
  uint64_t masked_batch; /* the batch's indices that the mask depends on */
  int heads;             /* that share their keys */
  const expr *is_long;   /* 1 or 0 */
} block_search;

/* Opens a map over some of the batch's dimensions and one more. Returns the index along that. */
static const expr *begin_batch_map(block_search *s, dim_list batch, uint64_t picked, const expr *extent,
                                   core_space *out_point) {
  dim_list extents = dims_pick(&batch, picked);
  extents.at[extents.count++] = expr_mul(extent, s->is_long);
  const expr *own[IR_MAX_RANK], **next = own, *zero = ir_int(s->op->context, 0);
  begin_map(&s->builder, extents.at, extents.count, own);
  for (int i = 0; i < batch.count; i++) batch.at[i] = picked >> i & 1 ? *next++ : zero;
  *out_point =
      (core_space){.groups = {[GROUP_BATCH] = batch, [GROUP_ROWS] = {1, {zero}}, [GROUP_KEYS] = {1, {zero}}}};
  return *next;
}

static ir_value *load_after(ir_builder *b, ir_value *table, dim_list batch, const expr *last) {
  batch.at[batch.count++] = last;
  return build_load(b, table, batch.at);
}

/* The largest size of an element, or NaN, in `count` lines of a region from `first` on. */
static ir_value *largest_in_lines(block_search *s, int region, core_space point, const expr *first,
                                  int count) {
  ir_builder *b = &s->builder;
  const dim_group lines = region == ATTENTION_QUERY ? GROUP_ROWS : GROUP_KEYS,
                  along = region == ATTENTION_VALUE ? GROUP_COLUMNS : GROUP_DEPTH;
  const expr *extents[] = {ir_int(b->context, count), s->space.groups[along].at[0]}, *at[2];
  begin_reduce(b, OP_MAXIMUMF, extents, 2, at);
  point.groups[lines].at[0] =
      expr_min(expr_add(first, at[0]), expr_add_int(s->space.groups[lines].at[0], -1));
  point.groups[along] = (dim_list){1, {at[1]}};
  ir_value *element = core_inline_region(b, s->op->regions[region], &point, NULL);
  return end_region_yielding(b, build_unary(b, OP_ABSF, build_float_cast(b, element, ELEMENT_F32)));
}

static dim_list by_key_head(const block_search *s, dim_list batch) {
  if (batch.count) batch.at[batch.count - 1] = expr_div_int(batch.at[batch.count - 1], s->heads);
  return batch;
}

/* The largest key of each chunk. It is NaN if a value is not finite, which makes NaN even of a weight of 0.
 */
static ir_value *bound_keys(block_search *s, const expr *chunks) {
  ir_builder *b = &s->builder;
  core_space point;
  const expr *chunk =
      begin_batch_map(s, by_key_head(s, s->space.groups[GROUP_BATCH]), UINT64_MAX, chunks, &point);
  dim_list *batch = &point.groups[GROUP_BATCH];
  if (batch->count) batch->at[batch->count - 1] = expr_mul_int(batch->at[batch->count - 1], s->heads);
  ir_value *key = largest_in_lines(s, ATTENTION_KEY, point, expr_mul_int(chunk, CHUNK_KEYS), CHUNK_KEYS);
  ir_value *value = largest_in_lines(s, ATTENTION_VALUE, point, expr_mul_int(chunk, CHUNK_KEYS), CHUNK_KEYS);
  return end_map(b, build_fma(b, value, number(b, 0), key));
}

static const ir_op *find_block_ranges(block_search *s, double limit_per_gap) {
  ir_builder *b = &s->builder;
  const dim_list batch = s->space.groups[GROUP_BATCH];
  const expr *rows = s->space.groups[GROUP_ROWS].at[0], *keys = all_keys(s->op).end, *at = NULL;
  const expr *chunks = expr_ceil_div_int(keys, CHUNK_KEYS),
             *block_rows = ir_int(b->context, RANGE_BLOCK_ROWS);
  core_space point;
  const expr *row = begin_batch_map(s, batch, s->masked_batch, rows, &point);
  point.groups[GROUP_ROWS].at[0] = row;
  const ir_op *by_row = end_row_table(b, s->op, &point, TABLE_MOST);
  ir_value *key_sizes = bound_keys(s, chunks);

  const expr *first_row =
      expr_mul(begin_batch_map(s, batch, UINT64_MAX, expr_ceil_div(rows, block_rows), &point), block_rows);
  ir_value *entries[TABLE_MOST];
  for (int i = 0; i < TABLE_MOST; i++) {
    begin_reduce(b, (ir_opcode[]){OP_MINSI, OP_MAXSI, OP_MINIMUMF, OP_MAXSI, OP_MINSI}[i], &block_rows, 1,
                 &at);
    entries[i] = end_region_yielding(
        b, load_after(b, by_row->results[i], dims_pick(&point.groups[GROUP_BATCH], s->masked_batch),
                      expr_min(expr_add(first_row, at), expr_add_int(rows, -1))));
  }
  begin_reduce(b, OP_MAXIMUMF, &chunks, 1, &at);
  ir_value *key =
      end_region_yielding(b, load_after(b, key_sizes, by_key_head(s, point.groups[GROUP_BATCH]), at));
  ir_value *query = largest_in_lines(s, ATTENTION_QUERY, point, first_row, RANGE_BLOCK_ROWS);
  ir_value *limit = build_binary(b, OP_MULF, entries[TABLE_GAP],
                                 number(b, limit_per_gap / (double)s->space.groups[GROUP_DEPTH].at[0]->max));
  ir_value *holds = build_cmpf(b, CMPF_OLE, build_binary(b, OP_MULF, query, key), limit);
  entries[TABLE_FIRST] = build_select(b, holds, entries[TABLE_FIRST], as_i64(b, all_keys(s->op).first));
  entries[TABLE_END] = build_select(b, holds, entries[TABLE_END], as_i64(b, keys));
  return end_table(b, entries, TABLE_MOST);
}

static void yield_block_ranges(ir_op *op, uint64_t indices, double limit_per_gap) {
  ir_block *region = op->regions[ATTENTION_SCORE];
  const expr *surplus = expr_add_int(core_group_size(op, GROUP_ROWS), 1 - MIN_COOPERATIVE_ROWS);
  block_search s = {.op = op,
                    .builder = builder_before(op),
                    .space = core_space_of(op),
                    .masked_batch = indices & indices_of_group(region, GROUP_BATCH),
                    .heads = heads_sharing_keys(op),
                    .is_long = expr_min_int(expr_max_int(surplus, 0), 1)};
  if (expr_is(s.is_long, 0) || !(indices & indices_of_group(region, GROUP_ROWS))) return;
  const ir_op *table = find_block_ranges(&s, limit_per_gap);
  const core_space point = core_point_of(region);
  ir_builder b = builder_before(region->last);
  for (int i = 0; i < TABLE_MOST; i++) {
    if (i == TABLE_GAP) {
      ir_add_operand(region->last, number(&b, INFINITY));
      continue;
    }
    begin_if(&b, build_less(&b, ir_int(b.context, 0), surplus));
    ir_value *edge = load_after(&b, table->results[i], point.groups[GROUP_BATCH],
                                expr_div_int(point.groups[GROUP_ROWS].at[0], RANGE_BLOCK_ROWS));
    begin_else(&b, &edge, 1);
    edge = end_region_yielding(&b, as_i64(&b, i == TABLE_END ? all_keys(op).end : all_keys(op).first));
    edge = build_cast(&b, OP_INDEX_CAST, edge, ELEMENT_INDEX);
    ir_set_expr(edge->op, KEY_LIMIT, expr_add_int(all_keys(op).end, 1)); /* for narrow-indices */
    ir_add_operand(region->last, edge);
  }
}

/* A table for each head would cost a good part of what it could save. */
static bool is_per_head(const ir_op *op, uint64_t indices) {
  const dim_list batch = core_space_of(op).groups[GROUP_BATCH];
  const uint64_t all = indices_of_group(op->regions[ATTENTION_SCORE], GROUP_BATCH);
  return batch.count && (indices & all) == all && expr_is_constant(batch.at[batch.count - 1]);
}

static void add_key_range(ir_op *op, const target *machine) {
  ir_block *region = op->regions[ATTENTION_SCORE];
  const uint64_t key = indices_of_group(region, GROUP_KEYS);
  const uint64_t indices = indices_behind(region_yield(region), region) & ~key;
  if (yields_key_range(op) || all_keys(op).end->max < MIN_KEYS ||
      core_group_size(op, GROUP_ROWS)->max < MIN_ROWS || region_facts_of(region).has_check ||
      region_sum(region)->type->element != ELEMENT_F32 ||
      region_yield(region)->type->element != ELEMENT_F32 ||
      !(indices_behind(unbounded_score(op), region) & key) || is_per_head(op, indices))
    return;
  const double slope = slope_of(region_yield(region), region_sum(region), &(int){0});
  if (slope == 0 || isinf(slope)) return;
  (machine->is_cooperative ? yield_block_ranges : yield_row_ranges)(op, indices, 1 / (GAP_PER_SCORE * slope));
}

void find_key_ranges(ir_op *module, const pass_options *options) {
  if (!options->target) return;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_ATTENTION) add_key_range(*op, options->target);
}
