/* Lets each side of a branch compute a result straight into the output that it becomes, at its own size.
 *
 *   tw.branch {                              tw.branch {
 *     %y = memref.alloc()                      %y = tw.place %out, %slot
 *     ... stores to %y                         ... stores to %y
 *     tw.keep %slot, %y              =>      } { ... }
 *   } { ... }                                tw.slot_sizes %slot
 *   tw.slot_sizes %slot
 *   tw.fetch %slot, %out
 */
#include "midend/ir/host_flow.h"
#include "midend/passes.h"

static bool is_plain_keep(const ir_op *op, const ir_op *fetch) {
  return op->opcode == OP_KEEP && !ir_get_int(op, KEY_APPENDS, 0) && ir_parent(op)->opcode == OP_BRANCH &&
         ir_parent(op)->block == fetch->block;
}

/* Whether the slot only takes a tensor from each side of one branch to `fetch`. */
static bool find_keeps(const ir_op *fetch, ir_op **out_keeps) {
  IR_FOR_EACH_USE (use, ir_operand(fetch, 0)) {
    ir_op *op = use->op;
    if (op == fetch || op->opcode == OP_SLOT_SIZES) continue;
    if (!is_plain_keep(op, fetch)) return false;
    ir_op **side = &out_keeps[op->block == ir_parent(op)->regions[1]];
    if (*side) return false;
    *side = op;
  }
  return out_keeps[0] && out_keeps[1] && ir_parent(out_keeps[0]) == ir_parent(out_keeps[1]);
}

/* Whether the output may be the buffer itself, which nothing changes once it is kept. */
static bool can_stand_in(const ir_op *keep) {
  const ir_op *allocation = ir_defined_by(ir_operand(keep, 1), OP_ALLOC);
  if (!allocation || allocation->block != keep->block) return false;
  for (const ir_op *op = keep->next; op; op = op->next)
    IR_WALK (nested, op)
      for (int i = 0; i < nested->operand_count; i++)
        if (ir_operand(nested, i) == ir_operand(keep, 1) && nested->opcode != OP_KEEP &&
            nested->opcode != OP_LOAD)
          return false;
  return true;
}

static void place(ir_op *keep, ir_value *output) {
  ir_value *kept = ir_operand(keep, 1);
  const bool stands_in = can_stand_in(keep);
  ir_builder b = builder_before(stands_in ? kept->op : keep);
  ir_value *placed = build_place(&b, output, ir_operand(keep, 0), kept->type);
  if (stands_in)
    ir_replace_op(kept->op, placed);
  else
    ir_set_string(build_op(&b, OP_COPY, (ir_value *[]){kept, placed}, 2), KEY_REASON,
                  "a branch gives a value that has a buffer already");
  ir_erase(keep);
}

void place_outputs(ir_op *module, const pass_options *options) {
  (void)options;
  const ir_op *entry = ir_entry_function(module);
  if (!entry) return;
  IR_FOR_EACH_OP (fetch, entry->regions[0]) {
    ir_op *keeps[2] = {0};
    if (fetch->opcode != OP_FETCH || fetch->operand_count != 2 || ir_get_attr(fetch, KEY_OFFSET) ||
        !is_entry_output(ir_operand(fetch, 1)) || !find_keeps(fetch, keeps))
      continue;
    for (int i = 0; i < 2; i++) place(keeps[i], ir_operand(fetch, 1));
    ir_erase(fetch);
  }
}
