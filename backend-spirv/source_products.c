/* The lowering of each row of targets.c to OpenCL C. It is a macro of the left operand's words, the right
 * one's and the sums. Each gives the vendor's function the right operand first; targets.c says why. */
#include "backend-spirv/source_writer.h"
#include "midend/backend.h"

#include <string.h>

typedef struct lowering {
  const char *instruction;
  unsigned needs;
  const char *definition; /* of MULTIPLY(a, b, c) */
} lowering;

#define MULTIPLY "#define MULTIPLY(a, b, c) "
#define MATRICES (NEEDS_MATRICES | NEEDS_SUBGROUPS)

/* Older drivers have these functions, and do not declare them. */
#define XMX(name, sums, right, left)                                                                         \
  MATRICES, sums " __attribute__((overloadable)) intel_sub_group_" name "(" right ", " left ", " sums        \
                 ");\n" MULTIPLY "intel_sub_group_" name "(as_" right "(b), as_" left "(a), as_" sums "(c))"
#define BLOCK_READ(suffix, part, words)                                                                      \
  part "8 __attribute__((overloadable)) intel_sub_group_block_read" suffix "(const __local " part " *);\n"   \
       "#define READ_BLOCK(at) as_" words "(intel_sub_group_block_read" suffix "((const __local " part       \
       " *)(at)))"
#define XMX_ROWS(unit, word)                                                                                 \
  {unit ".f16", XMX("f16_f16_matrix_mad_k16", "float8", word "8", "int8")},                                  \
      {unit ".bf16", XMX("bf16_bf16_matrix_mad_k16", "float8", word "8", "int8")},                           \
      {unit ".s8.s8", XMX("i8_i8_matrix_mad_k32", "int8", word "8", "int8")},                                \
      {unit ".u8.s8", XMX("i8_u8_matrix_mad_k32", "int8", word "8", "uint8")},                               \
      {unit ".s8.u8", XMX("u8_i8_matrix_mad_k32", "int8", "u" word "8", "int8")}, {                          \
    unit ".u8.u8", XMX("u8_u8_matrix_mad_k32", "int8", "u" word "8", "uint8")                                \
  }

#define AMD_FLOATS(name, type, rest)                                                                         \
  MULTIPLY "__builtin_amdgcn_" name "(as_" type "(b), as_" type "(a), c" rest ")"
#define WMMA_BYTES(suffix, type, left_signed, right_signed)                                                  \
  MATRICES, MULTIPLY "__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32" suffix "(" right_signed ", as_" type       \
                     "(b), " left_signed ", as_" type "(a), as_int8(c), false)"
#define WMMA_ROWS(unit, suffix, count, words)                                                                \
  {unit ".f16", MATRICES, AMD_FLOATS("wmma_f32_16x16x16_f16_w32" suffix, "half" count, "")},                 \
      {unit ".bf16", MATRICES, AMD_FLOATS("wmma_f32_16x16x16_bf16_w32" suffix, "short" count, "")},          \
      {unit ".s8.s8", WMMA_BYTES(suffix, words, "true", "true")},                                            \
      {unit ".u8.s8", WMMA_BYTES(suffix, words, "false", "true")},                                           \
      {unit ".s8.u8", WMMA_BYTES(suffix, words, "true", "false")}, {                                         \
    unit ".u8.u8", WMMA_BYTES(suffix, words, "false", "false")                                               \
  }

/* Later chips replaced the instruction by one of twice the depth. */
static const char cdna_bytes[] =
    "#ifdef __gfx90a__\n"
    "#define HALF(a, b, c) __builtin_amdgcn_mfma_i32_16x16x16i8(as_int(b), as_int(a), c, 0, 0, 0)\n" MULTIPLY
    "HALF(a.s1, b.s1, HALF(a.s0, b.s0, as_int4(c)))\n"
    "#else\n" MULTIPLY "__builtin_amdgcn_mfma_i32_16x16x32_i8(as_long(b), as_long(a), as_int4(c), 0, 0, 0)\n"
    "#endif";

static const char f16_dots[] =
    "#define DOT(a, b, c) __builtin_amdgcn_fdot2(as_half2(a), as_half2(b), c, false)\n"
    "#define FOUR(a, b, c) DOT(a.s3, b.s3, DOT(a.s2, b.s2, DOT(a.s1, b.s1, DOT(a.s0, b.s0, c))))\n" MULTIPLY
    "FOUR(a.hi, b.hi, FOUR(a.lo, b.lo, c))";

static const char byte_dots[] =
    "#ifdef __AMDGCN__\n"
    "#define DOT(a, b, c) __builtin_amdgcn_sdot4(as_int(a), as_int(b), c, false)\n"
    "#else\n"
    "#define DOT(a, b, c) (dot_4x8packed_ss_int(a, b) + c)\n"
    "#endif\n" MULTIPLY "DOT(a.s3, b.s3, DOT(a.s2, b.s2, DOT(a.s1, b.s1, DOT(a.s0, b.s0, as_int(c)))))";

static const lowering lowerings[] = {
    XMX_ROWS("xmx8", "int"),
    XMX_ROWS("xmx16", "short"),
    WMMA_ROWS("rdna3", "", "16", "int4"),
    WMMA_ROWS("rdna4", "_gfx12", "8", "int2"),
    {"cdna.f16", MATRICES, AMD_FLOATS("mfma_f32_16x16x16f16", "half4", ", 0, 0, 0")},
    {"cdna.bf16", MATRICES, AMD_FLOATS("mfma_f32_16x16x16bf16_1k", "short4", ", 0, 0, 0")},
    {"cdna.s8.s8", MATRICES, cdna_bytes},
    {"dot.f16", NEEDS_DOTS, f16_dots},
    {"dot.s8.s8", NEEDS_DOTS, byte_dots}};

/* A kernel uses one row, or none. */
static const lowering *lowering_of(const ir_op *kernel) {
  const lowering *found = NULL;
  IR_WALK (op, kernel) {
    if (op->opcode != OP_MMA) continue;
    const char *instruction = ir_get_string(op, KEY_INSTRUCTION);
    for (size_t i = 0; !found && instruction && i < COUNT_OF(lowerings); i++)
      if (strcmp(lowerings[i].instruction, instruction) == 0) found = &lowerings[i];
    if (!found || !instruction || strcmp(found->instruction, instruction) != 0)
      ir_fail(op, TW_UNSUPPORTED, "OpenCL C has no form for this 'tw.mma' in this kernel");
  }
  return found;
}

unsigned needs_of_products(const ir_op *kernel) {
  const lowering *found = lowering_of(kernel);
  return found ? found->needs : 0;
}

/* Intel's compiler chooses the size of subgroups unless it is told. */
void source_product_definitions(source_writer *w, const ir_op *kernel, unsigned needs) {
  const lowering *found = lowering_of(kernel);
  if (found) source_line(w, found->definition);
  const int size = w->machine->subgroup_size;
  if (!(needs & NEEDS_SUBGROUPS) || !w->machine->product_count ||
      w->machine->products->loading != LOADING_BLOCKS)
    return;
  if (ir_holds(kernel, OP_LOAD_MATRIX))
    source_line(w, size == 8 ? BLOCK_READ("8", "uint", "uint8") : BLOCK_READ("_us8", "ushort", "uint4"));
  source_line(w, FORMAT(w, "__attribute__((intel_reqd_sub_group_size(%d)))", size));
}

static const product_row *row_of(const source_writer *w, const ir_op *op) {
  const char *instruction = ir_get_string(op, KEY_INSTRUCTION);
  const product_row *row = instruction ? row_named(w->machine, instruction) : NULL;
  if (!row) ir_fail(op, TW_UNSUPPORTED, "%s has no product for this '%s'", w->machine->name, ir_op_name(op));
  return row;
}

static int word_count(const product_row *row, const matrix_fragment *fragment) {
  return fragment->count * element_bytes(operand_element(row->left)) / (int)sizeof(uint32_t);
}

static c_value operand_words(source_writer *w, const ir_op *op, int first, int count) {
  scalar words[MAX_FRAGMENT];
  for (int i = 0; i < count; i++) {
    const ir_type *type = ir_operand(op, first + i)->type;
    if (!words_holding(type->element, type->lanes))
      ir_fail(op, TW_UNSUPPORTED, "its operands must be narrow");
    words[i].text = pack_words_of(w, type->element, operand_lanes(&w->values, op, first + i), type->lanes);
  }
  return source_variable(w, c_vector_type(w, "uint", count), c_vector(w, "uint", words, count));
}

void source_product(source_writer *w, const ir_op *op) {
  const product_row *row = row_of(w, op);
  const int left = word_count(row, &row->a), right = word_count(row, &row->b), count = row->c.count;
  if (op->result_count != count || op->operand_count != left + right + count)
    ir_fail(op, TW_UNSUPPORTED, "its registers are not those of %s", row->instruction);
  c_value a = operand_words(w, op, 0, left), b = operand_words(w, op, left, right);
  scalar sums[MAX_FRAGMENT];
  for (int i = 0; i < count; i++) sums[i] = *operand_lanes(&w->values, op, left + right + i);
  const char *element = c_type(w, op->results[0]->type->element), *type = c_vector_type(w, element, count);
  c_value result = source_variable(
      w, type, FORMAT(w, "as_%s(MULTIPLY(%s, %s, (%s)))", type, a, b, c_vector(w, element, sums, count)));
  for (int i = 0; i < count; i++)
    define_lanes(&w->values, op->results[i])->text = c_component(w, result, count, i);
}

void source_block_read(source_writer *w, const ir_op *op) {
  const product_row *row = row_of(w, op);
  const ir_attr *strides = ir_get_attr(op, KEY_STRIDES);
  if (row->loading != LOADING_BLOCKS || op->result_count != word_count(row, &row->b) || !strides ||
      strides->count != 1 || strides->items[0]->integer != row->k)
    ir_fail(op, TW_UNSUPPORTED, "it is no block read of %s", row->instruction);
  c_value words = source_variable(w, c_vector_type(w, "uint", op->result_count),
                                  FORMAT(w, "READ_BLOCK(%s)", source_address(w, op, 0)));
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *type = op->results[i]->type;
    if (!words_holding(type->element, type->lanes)) ir_fail(op, TW_UNSUPPORTED, "its results must be narrow");
    unpack_words(w, c_component(w, words, op->result_count, i), type->element, type->lanes,
                 define_lanes(&w->values, op->results[i]));
  }
}
