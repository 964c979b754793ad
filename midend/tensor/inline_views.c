/* A map that only moves, pads or counts elements costs nothing to recompute, so every reader does.
 *
 *   %t = tw.map (%i, %j) { x[%j, %i] };  %y = tw.map (%a, %b) { exp(t[%a, %b + 1]) }
 * becomes
 *   %y = tw.map (%a, %b) { exp(x[%b + 1, %a]) }
 */
#include "midend/ir/access.h"
#include "midend/passes.h"
#include "midend/tensor/region_facts.h"

/* A long chain of views is cut here, since its indices could otherwise double at each step. */
enum { MAX_VIEW_SIZE = 96, MAX_INDEX_SIZE = 96, MAX_GENERATED_ARITHMETIC = 4 };

static bool is_view(const ir_op *op) {
  if (!pointwise_write(op)) return false;
  region_facts facts = region_facts_of(op->regions[0]);
  if (facts.has_reduction || facts.has_check || facts.size > MAX_VIEW_SIZE ||
      facts.index_size > MAX_INDEX_SIZE)
    return false;
  return facts.reads == 0 ? facts.arithmetic <= MAX_GENERATED_ARITHMETIC
                          : facts.reads == 1 && facts.arithmetic == 0;
}

static void remove_unused_indices(ir_block *block) {
  IR_FOR_EACH_OP_REVERSE (op, block) {
    for (int i = 0; i < op->region_count; i++) remove_unused_indices(op->regions[i]);
    if ((op->opcode == OP_INDEX || op->opcode == OP_CONSTANT) && !op->results[0]->uses) ir_erase(op);
  }
}

static void inline_into_readers(ir_op *view) {
  ir_op_list reads = {0};
  IR_FOR_EACH_USE (use, view->results[0])
    if (use->op->opcode == OP_EXTRACT) VEC_PUSH(view->context->arena, &reads, use->op);
  VEC_FOR_EACH (read, &reads) {
    const expr *indices[IR_MAX_RANK];
    access_indices(*read, indices);
    ir_builder b = builder_before(*read);
    ir_replace_op(*read, inline_element(&b, view, indices));
  }
  if (!view->results[0]->uses) ir_erase(view);
}

void inline_views(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased || (*op)->opcode != OP_MAP) continue;
    remove_unused_indices((*op)->regions[0]);
    if (is_view(*op)) inline_into_readers(*op);
  }
}
