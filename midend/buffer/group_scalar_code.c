/* Makes each run of sequential code between kernels one op, which becomes a kernel of one thread.
 *
 *   %x = memref.load %a[]                  tw.map {sequential = 1} {
 *   scf.for ... { memref.store ... }         %x = load %a[]; scf.for ...; store %x, %s[]
 *   tw.map { ... %x ... }             =>   }
 *                                          tw.map { ... load %s[] ... }
 */
#include "midend/ir/core_ops.h"
#include "midend/ir/fingerprint.h"
#include "midend/ir/host_flow.h"
#include "midend/passes.h"

static bool is_host_copy(const ir_op *op) {
  return op->opcode == OP_COPY && ir_type_is_dense(ir_operand(op, 0)->type) &&
         ir_type_is_dense(ir_operand(op, 1)->type);
}

/* Buffers, and scalars that any kernel can compute for itself, stay outside. */
static bool stays_outside(const ir_op *op, const hash_map *outside) {
  if (op->opcode == OP_ASSERT) return true;
  if (op->result_count != 1 || op->region_count) return false;
  if (ir_type_is_shaped(op->results[0]->type)) return true;
  for (int i = 0; i < op->operand_count; i++)
    if (!map_get(outside, ir_operand(op, i))) return false;
  return ir_is_recomputable(op->results[0]);
}

/* fold-views has taken the allocations and the copies out of it. */
static void refuse_host_ops(const ir_op *group) {
  IR_WALK (op, group)
    if (op != group && (ir_has_trait(op, TRAIT_CORE | TRAIT_HOST) || op->opcode == OP_DISPATCH ||
                        op->opcode == OP_ASSERT || op->opcode == OP_ALLOC || op->opcode == OP_COPY))
      ir_fail(op, TW_UNSUPPORTED, "'%s' cannot stand in a loop or a branch", ir_op_name(op));
}

static void pass_through_memory(ir_op *group, ir_value *scalar) {
  ir_value *slot = NULL;
  IR_FOR_EACH_USE (use, scalar) {
    if (ir_ancestor_in(use->op, group->regions[0])) continue;
    if (ir_type_is_shaped(scalar->type) || scalar->type->lanes > 1)
      ir_fail(scalar->op, TW_UNSUPPORTED, "only a scalar can leave '%s'", ir_op_name(scalar->op));
    ir_builder b = builder_before(group);
    if (!slot)
      slot =
          build_allocation(&b, ir_memref_type(b.context, scalar->type->element, NULL, 0, SPACE_UNASSIGNED));
    b = builder_before(use->op);
    ir_set_operand(use->op, (int)(use - use->op->operands), build_load(&b, slot, NULL));
  }
  ir_builder b = builder_after(scalar->op);
  if (slot) build_store(&b, scalar, slot, NULL);
}

static void make_group(ir_op_list *members, ir_op *before) {
  ir_builder b = builder_before(before);
  b.location = members->items[0]->location;
  begin_map(&b, NULL, 0, NULL);
  VEC_FOR_EACH (member, members) ir_insert(*member, b.block, NULL);
  ir_op *group = end_region(&b);
  ir_set_int(group, KEY_SEQUENTIAL, 1);
  refuse_host_ops(group);
  VEC_FOR_EACH (member, members)
    for (int i = 0; i < (*member)->result_count; i++) pass_through_memory(group, (*member)->results[i]);
  members->count = 0;
}

static void group_block(const ir_block *block, hash_map *outside) {
  ir_op_list members = {0};
  for (ir_op *op = block->first; op; op = op->next) {
    if (ir_has_trait(op, TRAIT_CORE | TRAIT_TERMINATOR | TRAIT_HOST) || op->opcode == OP_DISPATCH ||
        is_host_copy(op)) {
      if (members.count) make_group(&members, op);
      for (int i = 0; is_host_flow(op) && i < op->region_count; i++) group_block(op->regions[i], outside);
    } else if (!stays_outside(op, outside)) {
      VEC_PUSH(outside->pool, &members, op);
    } else if (op->result_count) {
      map_put(outside, op->results[0], op);
    }
  }
}

void group_scalar_code(ir_op *module, const pass_options *options) {
  (void)options;
  const ir_op *entry = ir_entry_function(module);
  if (entry) group_block(entry->regions[0], &(hash_map){.pool = module->context->arena});
}
