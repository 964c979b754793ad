/*   tw.keep %slot, %x                          %y = scf.for ... iter_args(%a = %x) {
 *   scf.for ... {                        =>      scf.yield f(%a) }
 *     tw.keep %slot, f(tw.fetch %slot) }
 *   %y = tw.fetch %slot
 */
#include "midend/ir/index.h"
#include "midend/mlir/ops.h"
#include "midend/mlir/raise/raise.h"

const ir_type *slot_type(const ir_value *slot) {
  const ir_type *type = NULL;
  IR_FOR_EACH_USE (use, slot) {
    if (use->op->opcode != OP_KEEP) continue;
    const ir_type *kept = ir_operand(use->op, 1)->type;
    if (!type || types_look_alike(type, kept)) {
      type = kept;
      continue;
    }
    const expr *dims[IR_MAX_RANK];
    for (int i = 0; i < type->rank; i++) {
      const bool stays = type->dims[i] == kept->dims[i] || !expr_is_constant(type->dims[i]);
      dims[i] = stays ? type->dims[i] : ir_new_symbol(use->op->context, "", 0, INT64_MAX, 1);
    }
    type = ir_tensor_type(use->op->context, type->element, dims, type->rank);
  }
  if (!type) ir_fail(slot->op, TW_BAD_INPUT, "nothing is kept in this slot");
  return type;
}

static ir_value *as_type(ir_builder *b, ir_value *value, const ir_type *type) {
  return types_look_alike(value->type, type) ? value : build_value(b, OP_TENSOR_CAST, type, &value, 1);
}

/* From a slot to the value that it holds at the op being visited. */
typedef hash_map contents;

static ir_value *content_of(const contents *now, const ir_value *slot, const ir_op *op) {
  ir_value *value = map_get(now, slot);
  if (!value) ir_fail(op, TW_UNSUPPORTED, "a slot may still be empty here");
  return value;
}

static ir_value_list slots_kept_in(const ir_op *op) {
  ir_value_list slots = {0};
  hash_map seen = {.pool = op->context->arena};
  IR_WALK (inner, op) {
    ir_value *slot = inner->opcode == OP_KEEP ? ir_operand(inner, 0) : NULL;
    if (!slot || ir_is_inside(slot, op) || map_get(&seen, slot)) continue;
    map_put(&seen, slot, slot);
    VEC_PUSH(op->context->arena, &slots, slot);
  }
  return slots;
}

static void visit_block(ir_block *block, contents *now);

static void carry_through(ir_op *op, contents *now) {
  const ir_value_list slots = slots_kept_in(op);
  const bool is_loop = op->opcode != OP_IF;
  ir_value **before = ARENA_NEW(op->context->arena, ir_value *, slots.count + 1);
  for (size_t i = 0; i < slots.count; i++) {
    before[i] = map_get(now, slots.items[i]);
    if (is_loop) ir_add_operand(op, content_of(now, slots.items[i], op));
  }
  for (int r = 0; r < op->region_count; r++) {
    ir_block *region = op->regions[r];
    for (size_t i = 0; i < slots.count; i++)
      map_put(now, slots.items[i], is_loop ? ir_add_argument(region, before[i]->type) : before[i]);
    visit_block(region, now);
    VEC_FOR_EACH (slot, &slots) ir_add_operand(region->last, content_of(now, *slot, op));
  }
  VEC_FOR_EACH (slot, &slots) map_put(now, *slot, ir_add_result(op, content_of(now, *slot, op)->type));
}

static void visit_block(ir_block *block, contents *now) {
  IR_FOR_EACH_OP (op, block) {
    ir_builder b = builder_before(op);
    if (op->region_count) carry_through(op, now);
    if (op->opcode == OP_KEEP && !ir_get_attr(op, KEY_APPENDS))
      map_put(now, ir_operand(op, 0), as_type(&b, ir_operand(op, 1), slot_type(ir_operand(op, 0))));
    if (op->opcode == OP_FETCH && !ir_get_attr(op, KEY_OFFSET))
      ir_replace_op(op, as_type(&b, content_of(now, ir_operand(op, 0), op), op->results[0]->type));
  }
}

void slots_to_values(ir_op *function) {
  visit_block(function->regions[0], &(contents){.pool = function->context->arena});
  const ir_op_list ops = ir_collect(function);
  for (size_t i = ops.count; i-- > 0;) {
    ir_op *op = ops.items[i];
    if (op->opcode == OP_KEEP ? !ir_get_attr(op, KEY_APPENDS)
                              : op->opcode == OP_SLOT && !op->results[0]->uses)
      ir_erase(op);
  }
}
