/* An f32 holds every integer up to 2^24, so a sum of products that stays below that is exact in any order.
 *
 *   tw.contract depth = [384] { extui x - zero } { w } (%sum : i32) { ... }
 * becomes
 *   tw.contract depth = [384] { sitofp (extui x - zero) } { sitofp w } (%s : f32) { %sum = fptosi %s ... }
 *
 * A deeper sum is first cut into parts, which are added as integers. */
#include "midend/tensor/exact_products.h"

#include "midend/ir/access.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/split_depth.h"

#include <string.h>

enum { EXACT_LIMIT = 1 << 24, MAX_OPERAND = 255, MAX_STEPS = 6 };

typedef struct interval {
  int64_t low, high;
} interval;

static const interval any_i32 = {INT32_MIN, INT32_MAX};

static interval joined(interval a, interval b) {
  return (interval){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

static interval range_of_constant(const ir_op *constant) {
  byte_span data = ir_get_attr(constant, KEY_VALUE)->blob;
  interval range = {0, 0};
  for (size_t at = 0; at < data.size; at += sizeof(int32_t)) {
    int32_t element = 0;
    memcpy(&element, data.data + at, sizeof element);
    range = joined(range, (interval){element, element});
  }
  return range;
}

/* Of an i32, or of a tensor of them, looking back over at most `steps` ops. */
static interval range_of(const ir_value *value, int steps) {
  const ir_op *op = value->op;
  int64_t known = 0;
  if (ir_match_int(value, &known)) return (interval){known, known};
  if (!op || steps-- == 0) return any_i32;
  switch (op->opcode) {
  case OP_CONSTANT: return range_of_constant(op);
  case OP_EXTRACT: return range_of(access_target(op), steps);
  case OP_EXTSI:
  case OP_EXTUI:
    if (ir_operand(op, 0)->type->element != ELEMENT_I8) return any_i32;
    return op->opcode == OP_EXTSI ? (interval){INT8_MIN, INT8_MAX} : (interval){0, UINT8_MAX};
  case OP_SUBI: {
    interval x = range_of(ir_operand(op, 0), steps), y = range_of(ir_operand(op, 1), steps);
    return (interval){x.low - y.high, x.high - y.low};
  }
  case OP_IF:
    return joined(range_of(ir_operand(op->regions[0]->last, value->position), steps),
                  range_of(ir_operand(op->regions[1]->last, value->position), steps));
  case OP_MAP: {
    const ir_op *write = core_updates(op) ? NULL : core_only_write(value);
    return write ? range_of(ir_operand(write, 0), steps) : any_i32;
  }
  default: return any_i32;
  }
}

static int64_t largest_magnitude(const ir_block *region) {
  const ir_value *element = ir_operand(region->last, 0);
  if (element->type->element == ELEMENT_I8) return -INT8_MIN;
  interval range = element->type->element == ELEMENT_I32 ? range_of(element, MAX_STEPS) : any_i32;
  return joined(range, (interval){1, -range.low > 1 ? -range.low : 1}).high;
}

static void convert(ir_op *op) {
  const core_space space = core_space_of(op);
  ir_builder b = builder_before(op);
  ir_op *heir = build_core_op(&b, OP_CONTRACT, &space, ELEMENT_F32);
  for (int r = 0; r < op->region_count; r++) {
    ir_block *region = heir->regions[r];
    const core_space point = core_point_of(region);
    b = builder_at_end(region);
    ir_value *sum = r == CONTRACT_EPILOGUE ? region->arguments[region->argument_count - 1] : NULL;
    if (sum) sum = build_cast(&b, OP_FPTOSI, sum, ELEMENT_I32);
    ir_value *element = core_inline_region(&b, op->regions[r], &point, sum);
    if (element) element = build_cast(&b, OP_SITOFP, element, ELEMENT_F32);
    end_region_with(&b, &element, element != NULL);
  }
  core_hand_over(op, heir);
}

bool multiply_as_floats(ir_op *op) {
  const core_space space = core_space_of(op);
  const expr *depth = dim_list_product(op->context, &space.groups[GROUP_DEPTH]);
  int64_t lhs = largest_magnitude(op->regions[CONTRACT_LHS]),
          rhs = largest_magnitude(op->regions[CONTRACT_RHS]);
  if (lhs > MAX_OPERAND || rhs > MAX_OPERAND) return false;
  int64_t most = EXACT_LIMIT / (lhs * rhs);
  if (depth->max > most) op = expr_is_constant(depth) ? split_to_depth(op, most) : NULL;
  if (op) convert(op);
  return op != NULL;
}
