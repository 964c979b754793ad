#include "midend/kernel/shared_access.h"

#include "midend/ir/index.h"

enum { MATRIX_ROW_BYTES = 16 };

static int own_run(const ir_op *op) {
  switch (op->opcode) {
  case OP_LOAD_MATRIX:
  case OP_STORE_MATRIX: return MATRIX_ROW_BYTES / element_bytes(access_target(op)->type->element);
  case OP_ASYNC_COPY: return (int)ir_get_int(op, KEY_ELEMENTS, 1);
  case OP_VECTOR_LOAD: return op->results[0]->type->lanes;
  case OP_VECTOR_STORE: return ir_operand(op, 0)->type->lanes;
  default: return 1;
  }
}

/* A ring's swizzled tiles and its barriers have their layout and their order already. */
static bool belongs_to_ring(const ir_op *op) {
  const ir_op *allocation = access_target(op)->op;
  return ir_has_trait(op, TRAIT_EFFECT) || (allocation && ir_get_attr(allocation, KEY_SWIZZLE) &&
                                            ir_get_attr(ir_enclosing(op, OP_KERNEL), KEY_PERSISTENT));
}

bool describe_shared_access(const ir_op *op, shared_access *out_access) {
  if (!ir_has_trait(op, TRAIT_INDEXED) || access_target(op)->type->space != SPACE_SHARED ||
      belongs_to_ring(op))
    return false;
  *out_access = (shared_access){.op = op, .buffer = access_target(op), .run = own_run(op)};
  int rank = access_indices(op, out_access->indices);
  const ir_op *lanes = ir_enclosing(op, OP_LANES);
  if (!lanes || rank == 0) return true;
  const expr *lane = index_expr(lanes->regions[0]->arguments[0]), **last = &out_access->indices[rank - 1];
  const expr *stride = expr_stride(*last, lane);
  if (stride && expr_is(stride, 1)) {
    *last = expr_sub(*last, lane);
    out_access->run += (int)lane->max;
  }
  return true;
}

static int64_t first_value(const expr_variable *variable, void *thread) {
  if (variable->value && ir_defined_by(variable->value, OP_THREAD_ID)) return *(int *)thread;
  return variable->min > 0 ? variable->min : 0;
}

int64_t index_for_thread(const expr *index, int thread) { return expr_evaluate(index, first_value, &thread); }
