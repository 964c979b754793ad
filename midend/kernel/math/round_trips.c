/* Keeps a rounding to f16 whose result the same thread widens again. NVIDIA's Vulkan driver takes the pair of
 * conversions for nothing and drops both, so such a rounding is done in integer ops. */
#include "midend/ir/carried.h"
#include "midend/kernel/math/expansions.h"
#include "support/hash_map.h"

typedef struct search {
  hash_map seen;
  ir_value_list pending;
} search;

static void follow(search *s, ir_value *value) {
  const ir_type *type = value->type;
  if (element_bits(type->element) != 16 || map_get(&s->seen, value)) return;
  if (type->kind == TYPE_MEMREF && type->space != SPACE_PRIVATE) return;
  map_put(&s->seen, value, value);
  VEC_PUSH(s->seen.pool, &s->pending, value);
}

static void follow_operands(search *s, const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) follow(s, ir_operand(op, i));
}

/* A thread's own buffer is as good as registers to the driver. */
static void follow_sources(search *s, const ir_value *value) {
  ir_value *incoming[2];
  const int count = incoming_values(value, incoming);
  for (int i = 0; i < count; i++) follow(s, incoming[i]);
  if (!count && value->op) follow_operands(s, value->op);
  if (value->type->kind == TYPE_MEMREF)
    IR_FOR_EACH_USE (use, value) follow_operands(s, use->op);
}

void keep_round_trips(ir_op *kernel, const target *machine) {
  target by_integers = *machine;
  by_integers.may_truncate_to_f16 = true;
  search s = {.seen = {.pool = kernel->context->arena}};
  IR_WALK (op, kernel)
    if (op->opcode == OP_EXTF) follow_operands(&s, op);
  while (s.pending.count) {
    ir_value *value = s.pending.items[--s.pending.count];
    ir_op *rounding = ir_defined_by(value, OP_TRUNCF);
    if (!rounding) {
      follow_sources(&s, value);
      continue;
    }
    ir_builder b = builder_before(rounding);
    ir_replace_op(rounding, convert_float(&b, &by_integers, ir_operand(rounding, 0), value->type->element));
  }
}
