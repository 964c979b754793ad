/* Where an attention's mask is data, a table says which keys each query sees. Layers that share the mask come
 * to share the table.
 *
 *   score (%i, %j, %sum) { tw.yield %sum * scale + mask[%i, %j] }
 * becomes
 *   %first, %end, %gap = tw.map (%i) { reductions over %j of 0 * scale + mask[%i, %j] }
 *   score (%i, %j, %sum) { tw.yield %sum * scale + mask[%i, %j], first[%i], end[%i], gap[%i] / (2 * scale) }
 *
 * A mask that adds a number hides a key only while the sums are too small to make up for it, and are not NaN.
 * So the table also has the gap between the row's best visible key and its best hidden one. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/key_range.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

#include <math.h>

enum {
  MIN_KEYS = 64, /* fewer leave no tile to skip */
  MIN_ROWS = 8,  /* for fewer, bounding the sums costs as much as computing them */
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

static const ir_op *build_table(const ir_op *op, uint64_t indices) {
  ir_builder b;
  core_space point;
  begin_table(&b, op->regions[ATTENTION_SCORE], indices, &point);
  ir_op *table = b.block->parent;
  const dim_list dims = core_space_of(table).groups[GROUP_EXTENTS],
                 own = core_point_of(b.block).groups[GROUP_EXTENTS];
  for (int i = YIELDED_FIRST_KEY; i < YIELDED_COUNT; i++) {
    ir_value *entry =
        i == YIELDED_SUM_LIMIT ? find_gap(&b, op, &point) : find_edge(&b, op, &point, i == YIELDED_END_KEY);
    const ir_type *type = ir_tensor_type(b.context, entry->type->element, dims.at, dims.count);
    build_store(&b, entry, core_add_result(table, type), own.at);
  }
  return end_region(&b);
}

/* A table for each head would cost a good part of what it could save. */
static bool is_per_head(const ir_op *op, uint64_t indices) {
  const dim_list batch = core_space_of(op).groups[GROUP_BATCH];
  const uint64_t all = indices_of_group(op->regions[ATTENTION_SCORE], GROUP_BATCH);
  return batch.count && (indices & all) == all && expr_is_constant(batch.at[batch.count - 1]);
}

static void add_key_range(ir_op *op) {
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

  const ir_op *table = build_table(op, indices);
  const core_space point = core_point_of(region);
  ir_builder b = builder_before(region->last);
  for (int i = YIELDED_FIRST_KEY; i < YIELDED_COUNT; i++) {
    ir_value *entry = read_table(&b, table->results[i - YIELDED_FIRST_KEY], region, indices, &point);
    ir_add_operand(region->last,
                   i == YIELDED_SUM_LIMIT
                       ? build_binary(&b, OP_MULF, entry, number(&b, 1 / (GAP_PER_SCORE * slope)))
                       : build_cast(&b, OP_INDEX_CAST, entry, ELEMENT_INDEX));
  }
}

void find_key_ranges(ir_op *module, const pass_options *options) {
  if (!options->target || options->target->is_cooperative) return;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_ATTENTION) add_key_range(*op);
}
