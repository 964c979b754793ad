/* Common subexpression elimination, for ops with regions too.
 *
 *   %a = x[%i] * 2.0; %b = x[%i] * 2.0; use(%a, %b)
 * becomes
 *   %a = x[%i] * 2.0; use(%a, %a)
 */
#include "midend/ir/access.h"
#include "midend/ir/fingerprint.h"
#include "midend/passes.h"

enum {
  DISTINCT = TRAIT_READS | TRAIT_WRITES | TRAIT_ALLOCATES | TRAIT_EFFECT | TRAIT_CONVERGENT,
  MAX_SHORT_KEY = 24
};

typedef struct merger {
  hash_map seen;
  ir_fingerprinter printer;
} merger;

static bool reads_only_constant_memory(const ir_op *op) {
  IR_WALK (read, op)
    if (ir_has_trait(read, TRAIT_READS) &&
        !(ir_has_trait(read, TRAIT_INDEXED) && is_read_only_argument(access_target(read))))
      return false;
  return true;
}

static bool can_merge(const ir_op *op) {
  if (!op->result_count) return false;
  unsigned traits = ir_nested_traits(op);
  if (traits & TRAIT_READS && reads_only_constant_memory(op)) traits &= ~(unsigned)TRAIT_READS;
  return !(traits & DISTINCT) && (!(traits & TRAIT_UPDATES) || ir_has_trait(op, TRAIT_CORE | TRAIT_UPDATES));
}

/* Most ops are scalars with a few operands, which need no walk. Returns 0 for the others. */
static size_t short_key(const ir_op *op, uintptr_t *key) {
  if (op->region_count || op->result_count > 1 || 3 + op->operand_count + 2 * op->attr_count > MAX_SHORT_KEY)
    return 0;
  size_t size = 0;
  key[size++] = UINTPTR_MAX;
  key[size++] = op->opcode;
  key[size++] = (uintptr_t)op->results[0]->type;
  bool swaps = ir_has_trait(op, TRAIT_COMMUTATIVE) && ir_operand(op, 0)->id > ir_operand(op, 1)->id;
  for (int i = 0; i < op->operand_count; i++) key[size++] = (uintptr_t)ir_operand(op, swaps ? 1 - i : i);
  for (int i = 0; i < op->attr_count; i++) {
    key[size++] =
        op->attrs[i].key ? op->attrs[i].key : (uintptr_t)attr_string(op->context, op->attrs[i].name);
    key[size++] = (uintptr_t)op->attrs[i].value;
  }
  return size * sizeof *key;
}

static void merge_with_earlier(merger *m, ir_op *op) {
  uintptr_t words[MAX_SHORT_KEY];
  byte_span key = {(const uint8_t *)words, short_key(op, words)};
  if (!key.size) key = ir_fingerprint(&m->printer, op);
  ir_op *earlier = map_get_bytes(&m->seen, key.data, key.size);
  if (!earlier || earlier->is_erased || !ir_ancestor_in(op, earlier->block)) {
    map_put_bytes(&m->seen, key.data, key.size, op);
    return;
  }
  ir_replace_results(op, earlier->results);
}

static void merge_within(merger *m, ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    for (int i = 0; i < op->region_count; i++) merge_within(m, op->regions[i]);
    if (can_merge(op)) merge_with_earlier(m, op);
  }
}

void eliminate_common_subexpressions(ir_op *module, const pass_options *options) {
  (void)options;
  merger m = {.seen.pool = arena_create_inner(module->context->arena), .printer.rule = CAPTURE_BY_IDENTITY};
  merge_within(&m, module->regions[0]);
  arena_destroy(m.seen.pool);
}
