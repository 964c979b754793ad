/* Vulkan's cooperative matrices, each of which is one SPIR-V value. The IR has a scalar for each of a
 * thread's sums.
 *
 * Where nobody but the driver knows which thread holds which element, the first of those *leads*: it stands
 * for the whole matrix here, in loops too, and the others for nothing. Where the row gives the layout, a
 * matrix is put together before an instruction and taken apart after it, which costs the driver nothing. */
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
    if ((op->opcode == OP_MMA || op->opcode == OP_STORE_MATRIX) && row_of(t, op)->loading == LOADING_HIDDEN)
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

static spirv_id component_of(spirv_module *m, const product_row *row, int use, spirv_id matrix, int i) {
  return spirv_value(m, SpvOpCompositeExtract, component_type(m, row, use), WORDS(matrix, i));
}

/* `matrix` is 0 before the first. */
static spirv_id with_component(spirv_module *m, spirv_id type, spirv_id matrix, int i, spirv_id component) {
  if (!matrix) return spirv_value(m, SpvOpCompositeConstruct, type, WORDS(component));
  return spirv_value(m, SpvOpCompositeInsert, type, WORDS(component, matrix, i));
}

/* A thread's components go row by row, and its registers of A do not. */
static int first_component(const product_row *row, int use, int word) {
  const matrix_fragment *f = use == USE_A ? &row->a : &row->b;
  const int own = word * word_lanes(operand_element(row->left));
  int before = 0;
  for (int i = 0; i < f->count; i++)
    before += f->rows[i] != f->rows[own] ? f->rows[i] < f->rows[own] : f->columns[i] < f->columns[own];
  return before;
}

static void take_registers(translator *t, const ir_op *load, int use, spirv_id matrix) {
  spirv_module *m = t->module;
  const product_row *row = row_of(t, load);
  const ir_element element = operand_element(row->left);
  const int each = word_lanes(element);
  spirv_id type = spirv_vector_type(m, component_type(m, row, use), each), components[MAX_FRAGMENT] = {0};
  for (int word = 0; word < load->result_count; word++) {
    for (int i = 0; i < each; i++)
      components[i] = component_of(m, row, use, matrix, first_component(row, use, word) + i);
    spirv_id fields = spirv_value(m, SpvOpCompositeConstruct, type, components, (size_t)each);
    unpack_word(&t->values,
                (scalar){.id = spirv_value(m, SpvOpBitcast, spirv_int_type(m, 32), WORDS(fields))}, element,
                define_lanes(&t->values, load->results[word]));
  }
}

/* From the op's operands from `first` on. */
static spirv_id factor_from_registers(translator *t, const ir_op *op, int use, int first, int count) {
  spirv_module *m = t->module;
  const product_row *row = row_of(t, op);
  const int each = word_lanes(operand_element(row->left));
  const ir_op *load = ir_defined_by(ir_operand(op, first), OP_LOAD_MATRIX);
  for (int word = 0; load && word < count; word++)
    if (load->result_count != count || load->results[word] != ir_operand(op, first + word)) load = NULL;
  if (load) return *(const spirv_id *)map_get(&t->values.wholes, load);
  spirv_id type = matrix_type(m, row, use), matrix = 0;
  spirv_id vector = spirv_vector_type(m, component_type(m, row, use), each);
  for (int word = 0; word < count; word++) {
    spirv_id fields = spirv_value(m, SpvOpBitcast, vector, WORDS(word_of(t, ir_operand(op, first + word))));
    for (int i = 0; i < each; i++)
      matrix = with_component(m, type, matrix, first_component(row, use, word) + i,
                              component_of(m, row, use, fields, i));
  }
  return matrix;
}

static void load_matrix(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const int use = ir_get_int(op, KEY_SIDE, 0) ? USE_B : USE_A;
  const bool is_by_rows = (use == USE_A) != (ir_get_int(op, KEY_TRANSPOSE, 0) != 0);
  spirv_id type = matrix_type(m, row_of(t, op), use), stride = 0, pointer = matrix_pointer(t, op, &stride);
  spirv_id layout = spirv_int(m, 32, is_by_rows ? ROW_MAJOR : COLUMN_MAJOR);
  spirv_id matrix = spirv_value(m, (SpvOp)MATRIX_LOAD, type,
                                WORDS(pointer, layout, stride, SpvMemoryAccessNonPrivatePointerMask));
  map_put(&t->values.wholes, op, arena_copy(m->pool, &matrix, sizeof matrix));
  if (row_of(t, op)->loading != LOADING_HIDDEN) take_registers(t, op, use, matrix);
}

static void store_matrix(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  spirv_id sums = sums_of(t, ir_operand(op, LEADING_OPERAND), row_of(t, op));
  spirv_id stride = 0, pointer = matrix_pointer(t, op, &stride), layout = spirv_int(m, 32, ROW_MAJOR);
  spirv_emit(m, SECTION_CODE, (SpvOp)MATRIX_STORE,
             WORDS(pointer, sums, layout, stride, SpvMemoryAccessNonPrivatePointerMask));
}

static spirv_id multiply_add(spirv_module *m, const product_row *row, spirv_id a, spirv_id b, spirv_id sums) {
  spirv_id result =
      spirv_value(m, (SpvOp)MATRIX_MULTIPLY_ADD, matrix_type(m, row, USE_SUMS), WORDS(a, b, sums));
  if (operand_is_integer(row->left)) spirv_append(m, WORDS(ALL_SIGNED));
  return result;
}

static void multiply_hidden(translator *t, const ir_op *op) {
  const product_row *row = row_of(t, op);
  spirv_id factors[2] = {0}, sums = sums_of(t, ir_operand(op, LEADING_OPERAND), row);
  for (int i = 0; i < 2; i++) {
    const ir_op *load = ir_defined_by(ir_operand(op, i), OP_LOAD_MATRIX);
    if (!load) ir_fail(op, TW_UNSUPPORTED, "its operands must come straight from their loads");
    factors[i] = *(const spirv_id *)map_get(&t->values.wholes, load);
  }
  define_lanes(&t->values, op->results[0])->id = multiply_add(t->module, row, factors[0], factors[1], sums);
  for (int i = 1; i < op->result_count; i++)
    *define_lanes(&t->values, op->results[i]) = translate_constant(t, op->results[i]->type->element, 0);
}

/* Integer sums have a sign in a matrix, and none in a register. */
static spirv_id as_type(spirv_module *m, const product_row *row, spirv_id type, spirv_id sum) {
  return operand_is_integer(row->left) ? spirv_value(m, SpvOpBitcast, type, WORDS(sum)) : sum;
}

static void multiply_registers(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const product_row *row = row_of(t, op);
  const int each = word_lanes(operand_element(row->left)), left = row->a.count / each,
            right = row->b.count / each;
  if (op->result_count != row->c.count || op->operand_count != left + right + row->c.count)
    ir_fail(op, TW_UNSUPPORTED, "its registers are not those of %s", row->instruction);
  spirv_id a = factor_from_registers(t, op, USE_A, 0, left),
           b = factor_from_registers(t, op, USE_B, left, right);
  spirv_id type = matrix_type(m, row, USE_SUMS), component = component_type(m, row, USE_SUMS), sums = 0;
  for (int i = 0; i < row->c.count; i++)
    sums = with_component(m, type, sums, i,
                          as_type(m, row, component, operand_lanes(&t->values, op, left + right + i)->id));
  sums = multiply_add(m, row, a, b, sums);
  for (int i = 0; i < row->c.count; i++)
    define_lanes(&t->values, op->results[i])->id =
        as_type(m, row, register_type(t, ELEMENT_I32), component_of(m, row, USE_SUMS, sums, i));
}

static void multiply_matrices(translator *t, const ir_op *op) {
  (row_of(t, op)->loading == LOADING_HIDDEN ? multiply_hidden : multiply_registers)(t, op);
}

void translate_matrix_op(translator *t, const ir_op *op) {
  if (!is_shader(t)) ir_fail(op, TW_UNSUPPORTED, "'%s' has no SPIR-V form for OpenCL", ir_op_name(op));
  (op->opcode == OP_MMA           ? multiply_matrices
   : op->opcode == OP_LOAD_MATRIX ? load_matrix
                                  : store_matrix)(t, op);
}
