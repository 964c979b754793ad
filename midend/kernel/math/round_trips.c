/* Keeps a rounding whose result the same thread widens again. NVIDIA's Vulkan driver takes such a pair of
 * conversions for nothing and drops both, as an H100 showed for f16. So the rounding goes through integer
 * ops. */
#include "midend/ir/carried.h"
#include "midend/kernel/math/expansions.h"
#include "support/hash_map.h"

typedef struct search {
  int bits; /* of the narrow type */
  hash_map seen;
  ir_value_list pending;
} search;

static void follow(search *s, ir_value *value) {
  const ir_type *type = value->type;
  if (element_bits(type->element) != s->bits || map_get(&s->seen, value)) return;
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

/* Setting the sign again changes no result, but a driver cannot know that. */
static ir_value *round_to_f32(ir_builder *b, ir_value *x) {
  ir_value *rounded = build_cast(b, OP_BITCAST, build_cast(b, OP_TRUNCF, x, ELEMENT_F32), ELEMENT_I32);
  ir_value *top =
      resize_int(b, with_int(b, build_cast(b, OP_BITCAST, x, ELEMENT_I64), OP_SHRUI, 32), ELEMENT_I32);
  return build_cast(b, OP_BITCAST, build_binary(b, OP_ORI, rounded, with_int(b, top, OP_ANDI, INT32_MIN)),
                    ELEMENT_F32);
}

static void keep_roundings_to(int bits, ir_op *kernel, const target *by_integers) {
  search s = {.bits = bits, .seen = {.pool = kernel->context->arena}};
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
    ir_value *x = ir_operand(rounding, 0);
    ir_replace_op(rounding,
                  bits == 32 ? round_to_f32(&b, x) : convert_float(&b, by_integers, x, value->type->element));
  }
}

void keep_round_trips(ir_op *kernel, const target *machine) {
  target by_integers = *machine;
  by_integers.may_truncate_to_f16 = true;
  keep_roundings_to(16, kernel, &by_integers);
  keep_roundings_to(32, kernel, &by_integers);
}
