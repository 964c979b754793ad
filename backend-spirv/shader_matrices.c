/* Vulkan's cooperative matrices. Nobody but the driver knows which thread holds which element, so a matrix is
 * one SPIR-V value. The IR has a scalar for each of a thread's sums. The first of those *leads*: it stands
 * for the whole matrix here, in loops too, and the others for nothing. */
#include "backend-spirv/translator.h"

enum { USE_A, USE_B, USE_SUMS };
enum { ROW_MAJOR, COLUMN_MAJOR };
enum { ALL_SIGNED = 0xf };
enum { LEADING_OPERAND = 2 }; /* of tw.mma and of tw.store_matrix */

static const product_row *row_of(const translator *t, const ir_op *op) {
  const char *name = ir_get_string(op, KEY_INSTRUCTION);
  const product_row *row = name ? row_named(t->machine, name) : NULL;
  if (!row) ir_fail(op, TW_UNSUPPORTED, "%s has no such matrix instruction", t->machine->name);
  return row;
}

static spirv_id component_type(spirv_module *m, const product_row *row, int use) {
  if (!operand_is_integer(row->left)) return spirv_float_type(m, use == USE_SUMS ? 32 : 16);
  if (use != USE_SUMS) spirv_require(m, SpvCapabilityInt8);
  return spirv_type(m, SpvOpTypeInt, WORDS(use == USE_SUMS ? 32 : 8, 1));
}

static spirv_id matrix_type(spirv_module *m, const product_row *row, int use) {
  spirv_require_extension(m, (SpvCapability)CAPABILITY_COOPERATIVE_MATRIX, "SPV_KHR_cooperative_matrix");
  spirv_id operands[] = {component_type(m, row, use), SpvScopeSubgroup,
                         (uint32_t)(use == USE_B ? row->k : row->m),
                         (uint32_t)(use == USE_A ? row->k : row->n), (uint32_t)use};
  for (size_t i = 1; i < COUNT_OF(operands); i++) operands[i] = spirv_int(m, 32, operands[i]);
  return spirv_type(m, (SpvOp)MATRIX_TYPE, operands, COUNT_OF(operands));
}

/* Back from a use, through the loops and branches that carry it. */
static void mark_leader(translator *t, const ir_value *value, const product_row *row) {
  enum { FIRST_CARRIED = 3 };
  if (ir_defined_by(value, OP_CONSTANT) || map_get(&t->leaders, value)) return;
  map_put(&t->leaders, value, (void *)row);
  const ir_op *source = value->op ? value->op : value->block->parent;
  const int position = value->op ? value->position : value->position - 1;
  if (source->opcode == OP_MMA && !position) return;
  if ((source->opcode != OP_FOR && source->opcode != OP_IF) || position < 0)
    ir_fail(source, TW_UNSUPPORTED, "only a matrix instruction may compute on its sums");
  for (int i = 0; i < source->region_count; i++)
    mark_leader(t, ir_operand(source->regions[i]->last, position), row);
  if (source->opcode == OP_IF) return;
  mark_leader(t, ir_operand(source, FIRST_CARRIED + position), row);
  mark_leader(t, source->regions[0]->arguments[position + 1], row);
  mark_leader(t, source->results[position], row);
}

void find_leading_sums(translator *t, const ir_op *kernel) {
  IR_WALK (op, kernel)
    if (op->opcode == OP_MMA || op->opcode == OP_STORE_MATRIX)
      mark_leader(t, ir_operand(op, LEADING_OPERAND), row_of(t, op));
}

spirv_id leader_type(translator *t, const ir_value *value) {
  const product_row *row = map_get(&t->leaders, value);
  return row ? matrix_type(t->module, row, USE_SUMS) : 0;
}

/* Sums that start as a constant all start as the same one. */
static spirv_id sums_of(translator *t, const ir_value *value, const product_row *row) {
  spirv_module *m = t->module;
  spirv_id x = lanes_of(&t->values, value)->id;
  if (map_get(&t->leaders, value)) return x;
  spirv_id type = matrix_type(m, row, USE_SUMS), component = component_type(m, row, USE_SUMS);
  if (operand_is_integer(row->left)) x = spirv_value(m, SpvOpBitcast, component, WORDS(x));
  return spirv_value(m, SpvOpCompositeConstruct, type, WORDS(x));
}

spirv_id sums_for_leader(translator *t, const ir_value *leader, const ir_value *value) {
  return sums_of(t, value, map_get(&t->leaders, leader));
}

static void load_matrix(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const int use = ir_get_int(op, KEY_SIDE, 0) ? USE_B : USE_A;
  const bool is_by_rows = (use == USE_A) != (ir_get_int(op, KEY_TRANSPOSE, 0) != 0);
  spirv_id type = matrix_type(m, row_of(t, op), use), stride = 0, pointer = matrix_pointer(t, op, &stride);
  spirv_id layout = spirv_int(m, 32, is_by_rows ? ROW_MAJOR : COLUMN_MAJOR);
  define_lanes(&t->values, op->results[0])->id = spirv_value(
      m, (SpvOp)MATRIX_LOAD, type, WORDS(pointer, layout, stride, SpvMemoryAccessNonPrivatePointerMask));
}

static void store_matrix(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  spirv_id sums = sums_of(t, ir_operand(op, LEADING_OPERAND), row_of(t, op));
  spirv_id stride = 0, pointer = matrix_pointer(t, op, &stride), layout = spirv_int(m, 32, ROW_MAJOR);
  spirv_emit(m, SECTION_CODE, (SpvOp)MATRIX_STORE,
             WORDS(pointer, sums, layout, stride, SpvMemoryAccessNonPrivatePointerMask));
}

static void multiply_matrices(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const product_row *row = row_of(t, op);
  spirv_id type = matrix_type(m, row, USE_SUMS), sums = sums_of(t, ir_operand(op, LEADING_OPERAND), row);
  define_lanes(&t->values, op->results[0])->id =
      spirv_value(m, (SpvOp)MATRIX_MULTIPLY_ADD, type,
                  WORDS(operand_lanes(&t->values, op, 0)->id, operand_lanes(&t->values, op, 1)->id, sums));
  if (operand_is_integer(row->left)) spirv_append(m, WORDS(ALL_SIGNED));
  for (int i = 1; i < op->result_count; i++)
    *define_lanes(&t->values, op->results[i]) = translate_constant(t, op->results[i]->type->element, 0);
}

void translate_matrix_op(translator *t, const ir_op *op) {
  if (!is_shader(t)) ir_fail(op, TW_UNSUPPORTED, "'%s' has no SPIR-V form for OpenCL", ir_op_name(op));
  (op->opcode == OP_MMA           ? multiply_matrices
   : op->opcode == OP_LOAD_MATRIX ? load_matrix
                                  : store_matrix)(t, op);
}
