/* An importer may give two ways to one result, of which only a device with many threads gains by the first.
 * This leaves the way that the target takes, or both where a size decides.
 *
 *   %s = tw.slot
 *   tw.branch {condition = s0 - 1024, cooperative = 1} { tw.keep %s, %sorted } { tw.keep %s, %walked }
 *   %y = tw.fetch %s
 * becomes, on a CPU,
 *   %y = %walked
 */
#include "midend/ir/builder.h"
#include "midend/passes.h"

/* Where the keep is all that is left to fill a slot, and comes before its one fetch. */
static void forward_kept(ir_op *keep) {
  ir_value *slot = ir_operand(keep, 0), *kept = ir_operand(keep, 1);
  ir_op *fetch = keep->next;
  while (fetch && !(fetch->opcode == OP_FETCH && ir_operand(fetch, 0) == slot)) fetch = fetch->next;
  IR_FOR_EACH_USE (use, slot)
    if (use->op != keep && use->op != fetch) return;
  if (!fetch || fetch->results[0]->type != kept->type || ir_get_attr(fetch, KEY_OFFSET)) return;
  ir_replace_op(fetch, kept);
  ir_erase(keep);
  ir_erase(slot->op);
}

static void replace_by_side(ir_op *branch, ir_block *side) {
  ir_op *last = side->last->previous;
  while (side->first != side->last) ir_insert(side->first, branch->block, branch);
  ir_erase(branch);
  if (last && last->opcode == OP_KEEP) forward_kept(last);
}

void choose_branches(ir_op *module, const pass_options *options) {
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased || (*op)->opcode != OP_BRANCH || !ir_get_attr(*op, KEY_COOPERATIVE)) continue;
    if (!options->target || !options->target->is_cooperative)
      replace_by_side(*op, (*op)->regions[1]);
    else if (expr_is_nonnegative(ir_get_expr(*op, KEY_CONDITION)))
      replace_by_side(*op, (*op)->regions[0]);
  }
}
