/* Offers a core op, as a result's destination, a tensor that it is the last to read and reads only at the
 * point that it writes. Bufferization then needs one buffer fewer, and the write hits a warm cache line.
 *
 *   %y = tw.contract outs(%empty) ... { write %sum + %residual[%m, %n] into %empty[%m, %n] }
 *   =>
 *   %y = tw.contract outs(%residual) ... { write %sum + %residual[%m, %n] into %residual[%m, %n] }
 *
 * Only results of other core ops are offered, so a function's result never lands in an argument's buffer,
 * from which it would have to be copied out. */
#include "midend/buffer/in_place.h"
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/passes.h"

static bool is_a_destination(const ir_value *tensor) {
  IR_FOR_EACH_USE (use, tensor)
    if (!use_is_read(use)) return true;
  return false;
}

static ir_value *find_offer(const ir_value *result, const hash_map *last_readers) {
  IR_WALK (read, result->op) {
    if (read->opcode != OP_EXTRACT) continue;
    ir_value *tensor = access_target(read);
    if (tensor->type != result->type || !tensor->op || !ir_has_trait(tensor->op, TRAIT_CORE)) continue;
    if (map_get(last_readers, tensor) != result->op || is_a_destination(tensor)) continue;
    if (reads_only_where_it_writes(result, tensor)) return tensor;
  }
  return NULL;
}

static void choose_destination(ir_value *result, const hash_map *last_readers) {
  ir_value *empty = destination_of(result);
  ir_value *offer = ir_defined_by(empty, OP_EMPTY) ? find_offer(result, last_readers) : NULL;
  if (!offer) return;
  ir_set_operand(core_only_write(result), ir_info(OP_WRITE)->target, offer);
  ir_set_operand(result->op, result->position, offer);
  if (!empty->uses) ir_erase(empty->op);
}

void choose_destinations(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (function, module->regions[0]) {
    if (function->opcode != OP_FUNC) continue;
    hash_map last_readers = find_last_readers(function);
    IR_FOR_EACH_OP (op, function->regions[0])
      for (int i = 0; ir_has_trait(op, TRAIT_CORE) && i < op->result_count; i++)
        choose_destination(op->results[i], &last_readers);
  }
}
