#include "midend/ir/functions.h"

#include <string.h>

enum { MAX_CALL_DEPTH = 200 };

bool is_unwritable_argument(const ir_value *argument) {
  const ir_op *function = argument->block->parent;
  const ir_attr *listed = ir_get_attr(function, KEY_UNWRITABLE);
  for (int i = 0; listed && listed->kind == ATTR_ARRAY && i < listed->count; i++)
    if (listed->items[i] == attr_int(function->context, argument->position)) return true;
  return false;
}

ir_op *callee_of(const ir_op *call) {
  return ir_find_function(ir_enclosing(call, OP_MODULE), ir_get_string(call, KEY_CALLEE));
}

ir_op_list calls_of(const ir_op *function) {
  ir_op_list calls = {0};
  IR_WALK (op, ir_parent(function))
    if (ir_has_trait(op, TRAIT_CALLS) &&
        strcmp(ir_get_string(op, KEY_CALLEE), ir_get_string(function, KEY_SYM_NAME)) == 0)
      VEC_PUSH(function->context->arena, &calls, op);
  return calls;
}

typedef struct ordering {
  hash_map begun, finished;
  ir_op_list functions;
} ordering;

static void add_after_callees(ordering *o, ir_op *function, int depth) {
  if (map_get(&o->finished, function)) return;
  map_put(&o->begun, function, function);
  IR_WALK (call, function) {
    ir_op *callee = ir_has_trait(call, TRAIT_CALLS) ? callee_of(call) : NULL;
    if (!callee) continue;
    if (map_get(&o->begun, callee) && !map_get(&o->finished, callee))
      ir_fail(call, TW_UNSUPPORTED, "recursive calls are not supported");
    if (depth == MAX_CALL_DEPTH)
      ir_fail(call, TW_UNSUPPORTED, "calls nest deeper than the limit of %d", depth);
    add_after_callees(o, callee, depth + 1);
  }
  map_put(&o->finished, function, function);
  VEC_PUSH(o->begun.pool, &o->functions, function);
}

ir_op_list functions_callees_first(ir_op *root) {
  ordering o = {.begun.pool = root->context->arena, .finished.pool = root->context->arena};
  if (root->opcode == OP_FUNC) add_after_callees(&o, root, 0);
  IR_FOR_EACH_OP (function, root->regions[0])
    if (function->opcode == OP_FUNC) add_after_callees(&o, function, 0);
  return o.functions;
}
