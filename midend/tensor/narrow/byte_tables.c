/* On a GPU, long arithmetic from one byte to another becomes a table. A static quantizer leaves a GELU as
 * five steps that each round to a byte, which take longer than the product before them.
 *
 *   %y = tw.map (%i) { quantize(gelu(dequantize(x[%i]))) }
 * becomes
 *   %table = tw.map (%byte) { quantize(gelu(dequantize(%byte))) }
 *   %y = tw.map (%i) { table[x[%i]] }
 *
 * which then fits in the epilogue that writes x. */
#include "midend/tensor/narrow/byte_tables.h"

#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/fuse_epilogues.h"
#include "midend/tensor/region_facts.h"

enum {
  ENTRIES = UINT8_MAX + 1,
  MIN_TABLED_SIZE = 20, /* more than changing a byte's scale twice */
  MAX_FOLLOWED_STEPS = 256
};

typedef struct origin {
  ir_value *byte; /* NULL for a constant, or where it is unknown */
  bool is_known;
  int size; /* of the longest way from that byte */
} origin;

static int step_size(const ir_op *op) {
  return op->opcode == OP_DIVF && ir_defined_by(ir_operand(op, 1), OP_CONSTANT) ? 1 : op_code_size(op);
}

static origin origin_of(hash_map *origins, ir_value *value, int steps) {
  const ir_op *op = value->op;
  if (ir_defined_by(value, OP_CONSTANT)) return (origin){.is_known = true};
  const origin *before = map_get(origins, value);
  if (before) return *before;
  origin found = {.is_known = op && steps > 0 && ir_has_trait(op, TRAIT_ELEMENTWISE)};
  for (int i = 0; found.is_known && i < op->operand_count; i++) {
    const origin part = origin_of(origins, ir_operand(op, i), steps - 1);
    found.is_known = part.is_known && (!part.byte || !found.byte || part.byte == found.byte);
    if (part.byte) found.byte = part.byte;
    if (part.byte && part.size + step_size(op) > found.size) found.size = part.size + step_size(op);
  }
  if (!found.is_known) found = value->type->element == ELEMENT_I8 ? (origin){value, true, 0} : (origin){0};
  map_put(origins, value, arena_copy(origins->pool, &found, sizeof found));
  return found;
}

ir_value *byte_behind(ir_value *value) {
  if (!value->op) return NULL;
  return origin_of(&(hash_map){.pool = value->op->context->arena}, value, MAX_FOLLOWED_STEPS).byte;
}

ir_value *emit_for_byte(ir_builder *b, ir_value *value, ir_value *byte) {
  ir_mapping mapping = {.pool = b->context->arena};
  map_put(&mapping, byte_behind(value), byte);
  return ir_clone_slice(b, value, value->op->block, &mapping);
}

ir_value *begin_byte_table(ir_builder *b, int64_t rows, const expr **out_row) {
  const expr *entry;
  begin_map(b, (const expr *[]){ir_int(b->context, rows * ENTRIES)}, 1, &entry);
  *out_row = expr_div_int(entry, ENTRIES);
  return build_cast(b, OP_TRUNCI, build_cast(b, OP_INDEX_CAST, build_index(b, entry), ELEMENT_I32),
                    ELEMENT_I8);
}

ir_value *look_up_byte(ir_builder *b, ir_value *table, const expr *row, ir_value *byte) {
  ir_value *column = build_cast(b, OP_INDEX_CAST, build_cast(b, OP_EXTUI, byte, ELEMENT_I32), ELEMENT_INDEX);
  return build_load(b, table, (const expr *[]){expr_add(expr_mul_int(row, ENTRIES), index_expr(column))});
}

void erase_unused_values(const ir_block *region) {
  for (ir_op *op = region->last, *previous; op; op = previous) {
    previous = op->previous;
    if ((ir_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_EXTRACT) && !op->results[0]->uses)
      ir_erase(op);
  }
}

/* From the last op back, so that a table takes in as much as it can. Returns whether it made one. */
static bool tabulate_region(ir_op *core, const ir_block *region) {
  hash_map origins = {.pool = core->context->arena};
  bool has_table = false;
  for (ir_op *op = region->last; op; op = op->previous) {
    if (op->result_count != 1 || op->results[0]->type->element != ELEMENT_I8) continue;
    const origin found = origin_of(&origins, op->results[0], MAX_FOLLOWED_STEPS);
    if (found.size < MIN_TABLED_SIZE || found.byte != byte_behind(op->results[0])) continue;
    const expr *row;
    ir_builder ahead = builder_before(core), b = builder_before(op);
    ir_value *byte = begin_byte_table(&ahead, 1, &row);
    ir_value *table = end_map(&ahead, emit_for_byte(&ahead, op->results[0], byte));
    ir_value *entry = look_up_byte(&b, table, row, found.byte);
    ir_replace_op(op, entry);
    erase_unused_values(region);
    op = entry->op;
    has_table = true;
  }
  return has_table;
}

void tabulate_bytes(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->is_cooperative) return;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && ir_has_trait(*op, TRAIT_CORE) && tabulate_region(*op, core_epilogue(*op)))
      fuse_into_epilogue(*op);
}
