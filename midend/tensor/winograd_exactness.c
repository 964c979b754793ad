#include "midend/tensor/winograd_exactness.h"

#include "midend/interpreter/interpreter.h"
#include "support/file.h"

#include <float.h>
#include <math.h>

enum { MAX_MULTIPLE = 1 << 12, MAX_BRANCH_DEPTH = 4, SAMPLED_CHANNELS = 4 };

static bool is_zero(const ir_value *value) {
  double number = 1;
  return ir_match_float(value, &number) && number == 0;
}

/* Whether `value` is 0 where `x` is. */
static bool vanishes_with(const ir_value *value, const ir_value *x, int depth) {
  if (value == x || is_zero(value)) return true;
  const ir_op *op = value->op;
  if (!op || !depth || (op->opcode != OP_MULF && op->opcode != OP_EXPM1)) return false;
  for (int i = 0; i < op->operand_count; i++)
    if (vanishes_with(ir_operand(op, i), x, depth - 1)) return true;
  return false;
}

/* Whether it only chooses between branches that meet at 0, as in LeakyRelu and Elu. */
static bool joins_branches(const ir_op *test) {
  const ir_value *x = ir_operand(test, is_zero(ir_operand(test, 0)));
  if (!is_zero(ir_operand(test, 0)) && !is_zero(ir_operand(test, 1))) return false;
  IR_FOR_EACH_USE (use, test->results[0])
    if (use->op->opcode != OP_SELECT || !vanishes_with(ir_operand(use->op, 1), x, MAX_BRANCH_DEPTH) ||
        !vanishes_with(ir_operand(use->op, 2), x, MAX_BRANCH_DEPTH))
      return false;
  return true;
}

static bool is_step(const ir_op *op) {
  switch (op->opcode) {
  case OP_CMPF: return !ir_get_int(op, KEY_CONTINUOUS, 0) && !joins_branches(op);
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUNDEVEN:
  case OP_REMF:
  case OP_FPTOSI:
  case OP_FPTOUI:
  case OP_TO_E4M3:
  case OP_TO_E5M2:
  case OP_BITCAST: return true;
  default: return false;
  }
}

typedef struct trace {
  hash_map found;
  ir_value_list pending;
} trace;

static void reach(trace *t, ir_value *value) {
  if (map_get(&t->found, value)) return;
  map_put(&t->found, value, value);
  VEC_PUSH(t->found.pool, &t->pending, value);
}

static void reach_floats(trace *t, const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++)
    if (element_is_float(ir_operand(op, i)->type->element)) reach(t, ir_operand(op, i));
}

/* A sum is an argument of an epilogue, so the trace ends there. */
static void reach_sources(trace *t, const ir_value *value) {
  const ir_op *op = value->op ? value->op : value->block->parent;
  bool is_core = ir_has_trait(op, TRAIT_CORE);
  if (!value->op && (is_core || op->opcode == OP_FUNC)) return;
  if (is_core) {
    reach(t, ir_operand(op, value->position));
    IR_WALK (write, op)
      if (write->opcode == OP_WRITE && core_result_of(write) == value) reach(t, ir_operand(write, 0));
    return;
  }
  reach_floats(t, op);
  for (int i = 0; i < op->region_count; i++)
    if (op->regions[i]->last) reach_floats(t, op->regions[i]->last);
  if (op->opcode == OP_FETCH) reach(t, ir_operand(op, 0));
  if (op->opcode != OP_SLOT) return;
  IR_FOR_EACH_USE (use, value)
    if (use->op->opcode == OP_KEEP) reach(t, ir_operand(use->op, 1));
}

hash_map values_before_steps(ir_op *module) {
  trace t = {.found.pool = module->context->arena};
  IR_WALK (op, module)
    if (is_step(op)) reach_floats(&t, op);
  while (t.pending.count) reach_sources(&t, t.pending.items[--t.pending.count]);
  return t.found;
}

/* Trained weights have no common unit but one far below their size. */
bool are_whole_weights(const float *weights, int64_t count) {
  double unit = 0, largest = 0;
  for (int64_t i = 0; i < count; i++) {
    double size = fabsf(weights[i]);
    if (!isfinite(size)) return false;
    if (size < FLT_MIN) continue;
    largest = fmax(largest, size);
    while (size > 0) { /* Euclid's algorithm, which is exact on floats */
      double rest = fmod(unit, size);
      unit = size;
      size = rest;
    }
    if (unit != floor(unit) && largest > MAX_MULTIPLE * unit) return false;
  }
  return true;
}

/* The weights of some filters on the first input channels, as [filter, tap, tap, channel], or NULL. */
static const float *read_filters(interpreter *machine, ir_op *op, int64_t first, int64_t count,
                                 int64_t channels) {
  const core_space space = core_space_of(op);
  const expr *const *depth = space.groups[GROUP_DEPTH].at, *at[4];
  ir_builder b = builder_before(op);
  begin_map(&b, (const expr *[]){ir_int(b.context, count), depth[0], depth[1], ir_int(b.context, channels)},
            4, at);
  core_space point = {
      .groups = {
          [GROUP_COLUMNS] = {1, {expr_add_int(at[0], first)}}, [GROUP_DEPTH] = {3, {at[1], at[2], at[3]}}}};
  ir_value *weights = end_map(&b, core_inline_region(&b, op->regions[CONTRACT_RHS], &point, NULL));
  const float *data =
      interpret(machine, weights->op, NULL) == TW_OK ? interpreter_data(machine, weights) : NULL;
  ir_erase(weights->op);
  file_drop_pages(b.context->arena);
  return data;
}

/* Pruning leaves such a filter: all zeros, but for at most one fraction, which is its own unit. */
static bool is_pruned(const float *weights, int64_t count) {
  int kept = 0;
  for (int64_t i = 0; i < count; i++)
    if (fabsf(weights[i]) >= FLT_MIN && (kept++ || weights[i] == floorf(weights[i]))) return false;
  return true;
}

/* A few channels rule out nearly every filter, so few are read whole. Weights that cannot be read count. */
bool has_whole_filter(ir_op *convolution) {
  const core_space space = core_space_of(convolution);
  const expr *const *depth = space.groups[GROUP_DEPTH].at, *filters = space.groups[GROUP_COLUMNS].at[0];
  if (!expr_is_constant(filters) || !expr_is_constant(depth[2])) return true;
  int64_t taps = depth[0]->constant * depth[1]->constant, channels = depth[2]->constant;
  int64_t sampled = channels < SAMPLED_CHANNELS ? channels : SAMPLED_CHANNELS;
  interpreter *machine = interpreter_create(convolution->context, NULL, INT64_MAX);
  const float *samples = read_filters(machine, convolution, 0, filters->constant, sampled);
  for (int64_t i = 0; samples && i < filters->constant; i++) {
    if (!are_whole_weights(samples + i * taps * sampled, taps * sampled)) continue;
    const float *weights = read_filters(machine, convolution, i, 1, channels);
    if (!weights || (are_whole_weights(weights, taps * channels) && !is_pruned(weights, taps * channels)))
      return true;
  }
  return !samples;
}
