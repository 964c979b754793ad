/* TOSA is imported as it is read, so converting it means writing the core's ops as upstream's:
 *
 *   %y = tw.map {extents = [4]} (%i) {              %y = linalg.generic ins(%x) outs(%empty) {
 *     %e = tensor.extract %x[%i]              =>    ^bb0(%e: f32, %out: f32):
 *     tw.write (math.exp %e), %empty[%i] }            linalg.yield (math.exp %e) }
 *
 * There is thus one lowering of each op, whether it is compiled or printed. */
#include "midend/mlir/raise/raise.h"

#include "midend/ir/float_codes.h"
#include "midend/kernel/math/expansions.h"
#include "midend/passes.h"

#include <string.h>

/* NULL unless it is a conversion that upstream lacks, or leaves undefined for a float that is out of range.
 */
static ir_value *spell_conversion(ir_op *op) {
  const bool saturates = op->opcode == OP_FPTOSI || op->opcode == OP_FPTOUI;
  if (!saturates && !decodes_float(op->opcode) && !encodes_float(op->opcode)) return NULL;
  ir_builder b = builder_before(op);
  ir_value *x = ir_operand(op, 0);
  const ir_element to = op->results[0]->type->element;
  if (decodes_float(op->opcode))
    return build_float_cast(&b, build_float_decoding(&b, x, format_of_op(op->opcode)), to);
  if (element_bits(x->type->element) == 16) x = build_float_cast(&b, x, ELEMENT_F32);
  if (!saturates) return build_float_encoding(&b, x, format_of_op(op->opcode), (float_rounding){0});
  formula f = begin_formula(&b, &(target){0}, x->type);
  return convert_saturating(&f, op->opcode, x, to);
}

static void drop_own_attributes(ir_op *op) {
  static const ir_key hints[] = {KEY_STORAGE, KEY_FLUSHES, KEY_CONTINUOUS};
  for (size_t i = 0; i < COUNT_OF(hints); i++) ir_set_attr(op, hints[i], NULL);
  for (int i = op->attr_count; i-- > 0;)
    if (strncmp(op->attrs[i].name, "tw.", 3) == 0) ir_set_named_attr(op, op->attrs[i].name, NULL);
}

/* Upstream's types say nothing about a dynamic size. */
static void forget_sizes(ir_context *context, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    const expr *dims[IR_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++)
      dims[axis] =
          expr_is_constant(type->dims[axis]) ? type->dims[axis] : ir_new_symbol(context, "", 0, INT64_MAX, 1);
    if (type->kind == TYPE_TENSOR) values[i]->type = ir_tensor_type(context, type->element, dims, type->rank);
  }
}

static void clean_up(ir_op *module, const pass_options *options) {
  canonicalize_module(module, options);
  eliminate_common_subexpressions(module, options);
  eliminate_dead_code(module, options);
}

void convert_tosa_to_linalg(ir_op *module, const pass_options *options) {
  if (ir_level_of(module) & LEVEL_SOURCE) return;
  ir_op *function = ir_entry_function(module);
  if (ir_level_of(module) != LEVEL_TENSOR || !function || function->next || function->previous)
    ir_fail(module, TW_BAD_INPUT, "only one function at the tensor level can be converted to linalg");
  inline_views(module, options);
  clean_up(module, options);
  separate_core_ops(function);
  eliminate_dead_code(module, options);
  maps_to_generics(function);
  reductions_to_loops(function);
  host_ops_to_scf(function);
  slots_to_values(function);
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    drop_own_attributes(*op);
    forget_sizes(module->context, (*op)->results, (*op)->result_count);
    for (int i = 0; i < (*op)->region_count; i++)
      forget_sizes(module->context, (*op)->regions[i]->arguments, (*op)->regions[i]->argument_count);
    ir_value *spelled = spell_conversion(*op);
    if (spelled) ir_replace_op(*op, spelled);
  }
  const ir_op *left = ir_find_misfit(module, LEVEL_UPSTREAM);
  if (left) ir_fail(left, TW_UNSUPPORTED, "upstream MLIR has nothing for this '%s'", written_name(left));
  ir_set_level(module, LEVEL_UPSTREAM);
  ir_renumber(module);
  eliminate_common_subexpressions(module, options);
  eliminate_dead_code(module, options);
}
