/* Gives every buffer in a kernel one dimension, so that an access has one offset to simplify.
 *
 *   memref.load %x[%m floordiv 7, %m mod 7, %k] : memref<7x7x64xf32>
 * becomes
 *   memref.load %x[%m * 64 + %k] : memref<3136xf32>
 */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"

/* An access to a whole matrix names only its first element. */
static void note_line_stride(ir_op *op, const ir_type *type) {
  const expr *stride = type->strides[type->rank - 2];
  ir_set_attr(op, KEY_STRIDES, attr_ints(op->context, &stride->constant, 1));
}

static void flatten_accesses(ir_op *op, const ir_value *buffer) {
  for (int i = 0; i < op->operand_count; i++) {
    if (ir_operand(op, i) != buffer) continue;
    if (ir_get_attr(op, KEY_INSTRUCTION) && buffer->type->rank > 1) note_line_stride(op, buffer->type);
    ir_builder b = builder_before(op);
    ir_value *offset = build_index(&b, access_offset_of(op, i));
    ir_splice_operands(op, i + 1, buffer->type->rank, &offset, 1);
  }
}

static void flatten(ir_context *context, ir_value *buffer) {
  const ir_type *type = buffer->type;
  if (type->kind != TYPE_MEMREF || (type->rank == 1 && ir_type_is_dense(type))) return;
  ir_op_list users = {0};
  IR_FOR_EACH_USE (use, buffer) {
    if (!ir_has_trait(use->op, TRAIT_INDEXED))
      ir_fail(use->op, TW_UNSUPPORTED, "'%s' cannot be used in a kernel", ir_op_name(use->op));
    VEC_PUSH(context->arena, &users, use->op);
  }
  VEC_FOR_EACH (user, &users) flatten_accesses(*user, buffer);
  const expr *span = ir_type_span(type);
  buffer->type = ir_memref_type(context, type->element, &span, 1, type->space);
}

void flatten_memrefs(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL) continue;
    ir_block *body = kernel->regions[0];
    for (int i = 0; i < body->argument_count; i++) flatten(module->context, body->arguments[i]);
    for (ir_op *op = body->first; op; op = op->next)
      if (op->opcode == OP_ALLOC) flatten(module->context, op->results[0]);
  }
}
