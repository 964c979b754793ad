/* Gives every buffer its memory space.
 *
 *   gpu.func @k(%x: memref<64xf32>)                 gpu.func @k(%x: memref<64xf32, 1>)
 *     memref.alloc() : memref<8xf32>          =>      memref.alloc() : memref<8xf32, 3>
 *     memref.alloc() {per_thread = 1} ...             memref.alloc() {per_thread = 1} : memref<8xf32, 5>
 *
 * What outlives a kernel is global, and a view lies where its source does. */
#include "midend/ir/access.h"
#include "midend/passes.h"

static ir_space space_of_result(const ir_op *op) {
  if (ir_has_trait(op, TRAIT_VIEW)) return access_target(op)->type->space;
  if (op->opcode != OP_ALLOC || !ir_enclosing(op, OP_KERNEL)) return SPACE_GLOBAL;
  return ir_get_int(op, KEY_PER_THREAD, 0) ? SPACE_PRIVATE : SPACE_SHARED;
}

static void assign(ir_context *context, ir_value *value, ir_space space) {
  if (value->type->kind != TYPE_MEMREF || value->type->space != SPACE_UNASSIGNED) return;
  ir_type type = *value->type;
  type.space = space;
  ir_set_type(value, ir_intern_type(context, type));
}

void assign_memory_spaces(ir_op *module, const pass_options *options) {
  (void)options;
  IR_WALK (op, module) {
    for (int i = 0; i < op->result_count; i++) assign(op->context, op->results[i], space_of_result(op));
    for (int r = 0; r < op->region_count; r++)
      for (int i = 0; i < op->regions[r]->argument_count; i++)
        assign(op->context, op->regions[r]->arguments[i], SPACE_GLOBAL);
  }
}
