#include "midend/tensor/key_range.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/tensor/region_values.h"

#include <math.h>

enum { MAX_BOUNDS = 8 };

/* Comparisons that all hold for a visible key. */
typedef struct bound_list {
  const ir_block *region;
  ir_value *key, *inner_score;
  const ir_op *at[MAX_BOUNDS];
  int count;
} bound_list;

static bool varies_within_row(ir_value *value, const void *state) {
  const bound_list *bounds = state;
  return value != bounds->key &&
         (value_depends_on(value, bounds->key) || value_depends_on(value, region_sum(bounds->region)));
}

static const expr *room_of(ir_value *less, ir_value *greater) {
  return expr_sub(index_expr(greater), index_expr(less));
}

/* 1 where the comparison gives the first key, -1 where it gives the end, and otherwise 0. */
static int direction_of(const bound_list *bounds, const ir_op *test) {
  if (test->opcode != OP_CMPI || ir_get_int(test, KEY_PREDICATE, CMPI_EQ) != CMPI_SLT ||
      ir_operand(test, 0)->type->element != ELEMENT_INDEX || expr_is_constant(index_expr(bounds->key)))
    return 0;
  const expr *room = room_of(ir_operand(test, 0), ir_operand(test, 1));
  const expr *stride = expr_stride(room, index_expr(bounds->key));
  if (!stride || expr_has_value(room, varies_within_row, bounds)) return 0;
  return expr_is(stride, 1) - expr_is(stride, -1);
}

static ir_op *hiding_select(ir_value *score) {
  while (ir_defined_by(score, OP_EXTF) || ir_defined_by(score, OP_TRUNCF)) score = ir_operand(score->op, 0);
  ir_op *select = ir_defined_by(score, OP_SELECT);
  double fill = 0;
  return select && ir_match_float(ir_operand(select, 2), &fill) && fill == -INFINITY ? select : NULL;
}

static bound_list find_bounds(const ir_op *attention) {
  const ir_block *region = attention->regions[ATTENTION_SCORE];
  bound_list bounds = {region, region->arguments[region->argument_count - 2], region_yield(region), {0}, 0};
  for (const ir_op *select = hiding_select(bounds.inner_score); select && bounds.count < MAX_BOUNDS;
       select = hiding_select(ir_operand(select, 1))) {
    const ir_op *test = ir_operand(select, 0)->op;
    if (!test || !direction_of(&bounds, test)) continue;
    bounds.at[bounds.count++] = test;
    if (select == hiding_select(bounds.inner_score)) bounds.inner_score = ir_operand(select, 1);
  }
  return bounds;
}

key_range all_keys(const ir_op *attention) {
  return (key_range){ir_int(attention->context, 0), core_group_size(attention, GROUP_KEYS)};
}

bool has_bounded_keys(const ir_op *attention) { return find_bounds(attention).count; }

ir_value *unbounded_score(const ir_op *attention) { return find_bounds(attention).inner_score; }

/* The mask's operand of an op on the way from the sum to the unbounded score, or NULL. */
static ir_value *mask_of(const ir_op *attention, const ir_op *op) {
  const bound_list bounds = find_bounds(attention);
  const ir_value *sum = region_sum(bounds.region);
  if (op->opcode != OP_ADDF && op->opcode != OP_SELECT) return NULL;
  ir_value *mask = ir_operand(op, op->opcode == OP_ADDF && value_depends_on(ir_operand(op, 0), sum));
  return value_depends_on(op->results[0], sum) && value_depends_on(bounds.inner_score, op->results[0]) &&
                 !value_depends_on(mask, sum) && value_depends_on(mask, bounds.key)
             ? mask
             : NULL;
}

/* What that operand is for a plain key. Unlike 0, minus 0 changes no number that it is added to. */
static ir_value *neutral_for(ir_builder *b, const ir_op *op) {
  if (op->opcode == OP_ADDF) return build_float(b, op->results[0]->type, -0.0);
  return build_bool(b, value_depends_on(ir_operand(op, 1), region_sum(op->block)));
}

ir_value *emit_unbounded_score(ir_builder *b, const ir_op *attention, const core_space *point, ir_value *sum,
                               bool is_plain) {
  const ir_block *region = attention->regions[ATTENTION_SCORE];
  ir_mapping mapping = core_bind_point(b, region, point);
  map_put(&mapping, region_sum(region), sum);
  IR_FOR_EACH_OP (op, region) {
    ir_value *mask = is_plain ? mask_of(attention, op) : NULL;
    if (mask) map_put(&mapping, mask, neutral_for(b, op));
  }
  return ir_clone_slice(b, unbounded_score(attention), region, &mapping);
}

ir_value *emit_is_plain(ir_builder *b, const ir_op *attention, const core_space *point) {
  const ir_block *region = attention->regions[ATTENTION_SCORE];
  ir_value *is_plain = build_bool(b, true);
  IR_FOR_EACH_OP (op, region) {
    ir_value *mask = mask_of(attention, op);
    if (!mask) continue;
    ir_value *own = emit_value_at(b, mask, region, point), *neutral = neutral_for(b, op);
    is_plain = build_and(b, is_plain,
                         op->opcode == OP_ADDF ? build_cmpf(b, CMPF_OEQ, own, neutral)
                                               : build_cmpi(b, CMPI_EQ, own, neutral));
  }
  return is_plain;
}

static key_range within_keys(const ir_op *attention, const expr *first, const expr *end) {
  const expr *count = all_keys(attention).end;
  return (key_range){expr_max_int(expr_min(first, count), 0), expr_max_int(expr_min(end, count), 0)};
}

static const expr *room_at_key_0(ir_builder *b, const bound_list *bounds, const ir_op *test,
                                 const core_space *point) {
  ir_value *less = emit_value_at(b, ir_operand(test, 0), bounds->region, point);
  return room_of(less, emit_value_at(b, ir_operand(test, 1), bounds->region, point));
}

static bool is_computed_from_row(ir_value *value, const void *row) {
  return value != row && value_depends_on(value, row);
}

/* The point among the rows where the comparison is loosest, or NULL if that is not known. */
static const core_space *loosest_row(const bound_list *bounds, const ir_op *test, const core_space *first,
                                     const core_space *last) {
  ir_value *row = bounds->region->arguments[bounds->key->position - 1];
  if (first == last || expr_is_constant(index_expr(row))) return first;
  const expr *room = room_of(ir_operand(test, 0), ir_operand(test, 1)),
             *stride = expr_stride(room, index_expr(row));
  if (!stride || !expr_is_constant(stride) || expr_has_value(room, is_computed_from_row, row)) return NULL;
  return stride->constant > 0 ? last : first;
}

key_range emit_bounded_keys(ir_builder *b, const ir_op *attention, const core_space *first,
                            const core_space *last) {
  const bound_list bounds = find_bounds(attention);
  key_range range = all_keys(attention);
  for (int i = 0; i < bounds.count; i++) {
    const core_space *point = loosest_row(&bounds, bounds.at[i], first, last);
    if (!point) continue;
    const expr *room = room_at_key_0(b, &bounds, bounds.at[i], point);
    if (direction_of(&bounds, bounds.at[i]) > 0)
      range.first = expr_max(range.first, expr_sub(ir_int(b->context, 1), room));
    else
      range.end = expr_min(range.end, room);
  }
  return within_keys(attention, range.first, range.end);
}

key_range emit_yielded_keys(ir_builder *b, const ir_op *attention, const core_space *point,
                            ir_value **out_sum_limit) {
  const ir_block *region = attention->regions[ATTENTION_SCORE];
  ir_value *values[YIELDED_COUNT];
  for (int i = YIELDED_FIRST_KEY; i < YIELDED_COUNT; i++)
    values[i] = emit_value_at(b, ir_operand(region->last, i), region, point);
  *out_sum_limit = values[YIELDED_SUM_LIMIT];
  return within_keys(attention, index_expr(values[YIELDED_FIRST_KEY]), index_expr(values[YIELDED_END_KEY]));
}

key_range emit_plain_keys(ir_builder *b, const ir_op *attention, const core_space *point) {
  const ir_block *region = attention->regions[ATTENTION_SCORE];
  ir_value *first = emit_value_at(b, ir_operand(region->last, YIELDED_FIRST_PLAIN), region, point);
  ir_value *end = emit_value_at(b, ir_operand(region->last, YIELDED_END_PLAIN), region, point);
  return within_keys(attention, index_expr(first), index_expr(end));
}
