/* Ops on values in registers, in OpenCL C. */
#include "backend-spirv/source_writer.h"

#include <inttypes.h>

static const char *unsigned_type(int bits) {
  return bits == 1 ? "bool" : bits == 8 ? "uchar" : bits == 16 ? "ushort" : bits == 32 ? "uint" : "ulong";
}

static const char *signed_type(int bits) { return bits == 1 ? "int" : unsigned_type(bits) + 1; }

const char *c_type(const source_writer *w, ir_element element) {
  if (element == ELEMENT_F32) return "float";
  return element == ELEMENT_F64 ? "double" : unsigned_type(register_bits(&w->values, element));
}

const char *c_signed(const source_writer *w, c_value x, ir_element element) {
  return FORMAT(w, element == ELEMENT_I1 ? "-(%s)%s" : "(%s)%s",
                signed_type(register_bits(&w->values, element)), x);
}

/* C would promote a narrow integer to int, whose products can overflow. */
static const char *c_unsigned(const source_writer *w, c_value x, ir_element element) {
  return register_bits(&w->values, element) < 32 ? FORMAT(w, "(uint)%s", x) : x;
}

static c_value integer_literal(const source_writer *w, uint64_t pattern, int bits) {
  if (bits == 64) return FORMAT(w, "%" PRIu64 "ul", pattern);
  pattern &= (UINT64_C(1) << bits) - 1;
  if (bits == 32) return FORMAT(w, "%" PRIu64 "u", pattern);
  return FORMAT(w, "(%s)%" PRIu64, unsigned_type(bits), pattern);
}

/* Floats are given by their bits, which no locale and no driver's parser can change. */
scalar source_constant(void *writer, ir_element element, uint64_t pattern) {
  const source_writer *w = writer;
  return (scalar){.text = element == ELEMENT_F32 ? FORMAT(w, "as_float(0x%08" PRIx64 "u)", pattern)
                          : element == ELEMENT_F64
                              ? FORMAT(w, "as_double(0x%016" PRIx64 "ul)", pattern)
                              : integer_literal(w, pattern, register_bits(&w->values, element))};
}

/* In a pattern, a, b and c after `$` are the operands. After `S` or `U` they are read as signed or unsigned.
 * `$t` is the result's type, `St` its signed twin and `Ut` its unsigned one. */
static const char *const patterns[OP_COUNT] = {
    [OP_ADDF] = "$a + $b",
    [OP_SUBF] = "$a - $b",
    [OP_MULF] = "$a * $b",
    [OP_DIVF] = "$a / $b",
    [OP_NEGF] = "copysign($a, as_$t(~as_Ut($a)))", /* for the reason that flip_sign gives */
    [OP_ADDI] = "Ua + Ub",
    [OP_SUBI] = "Ua - Ub",
    [OP_MULI] = "Ua * Ub",
    [OP_DIVSI] = "Sa / Sb",
    [OP_DIVUI] = "Ua / Ub",
    [OP_REMSI] = "Sa % Sb",
    [OP_REMUI] = "Ua % Ub",
    [OP_MAXSI] = "Sa > Sb ? $a : $b",
    [OP_MINSI] = "Sa < Sb ? $a : $b",
    [OP_MAXUI] = "Ua > Ub ? $a : $b",
    [OP_MINUI] = "Ua < Ub ? $a : $b",
    [OP_ANDI] = "$a & $b",
    [OP_ORI] = "$a | $b",
    [OP_XORI] = "$a ^ $b",
    [OP_SHLI] = "Ua << Ub",
    [OP_SHRSI] = "Sa >> Ub",
    [OP_SHRUI] = "Ua >> Ub",
    [OP_SELECT] = "$a ? $b : $c",
    [OP_EXTF] = "$a",
    [OP_TRUNCF] = "($t)$a",
    [OP_EXTSI] = "Sa",
    [OP_EXTUI] = "$a",
    [OP_TRUNCI] = "$a",
    [OP_INDEX_CAST] = "Sa",
    [OP_SITOFP] = "convert_$t(Sa)",
    [OP_UITOFP] = "convert_$t(Ua)",
    [OP_FPTOSI] = "(St)$a",
    [OP_FPTOUI] = "($t)$a",
    [OP_BITCAST] = "as_$t($a)",
    [OP_FMA] = "fma($a, $b, $c)",
    [OP_ABSF] = "fabs($a)",
    [OP_FLOOR] = "floor($a)",
    [OP_CEIL] = "ceil($a)",
    [OP_ROUNDEVEN] = "rint($a)",
    [OP_SQRT] = "sqrt($a)",
    [OP_EXP2] = "exp2($a)",
};

static const char *const integer_comparisons[] = {
    [CMPI_EQ] = "$a == $b", [CMPI_NE] = "$a != $b",  [CMPI_SLT] = "Sa < Sb", [CMPI_SLE] = "Sa <= Sb",
    [CMPI_SGT] = "Sa > Sb", [CMPI_SGE] = "Sa >= Sb", [CMPI_ULT] = "Ua < Ub", [CMPI_ULE] = "Ua <= Ub",
    [CMPI_UGT] = "Ua > Ub", [CMPI_UGE] = "Ua >= Ub"};

static const char *const float_comparisons[] = {[CMPF_FALSE] = "false",
                                                [CMPF_OEQ] = "$a == $b",
                                                [CMPF_OGT] = "$a > $b",
                                                [CMPF_OGE] = "$a >= $b",
                                                [CMPF_OLT] = "$a < $b",
                                                [CMPF_OLE] = "$a <= $b",
                                                [CMPF_ONE] = "$a < $b || $a > $b",
                                                [CMPF_ORD] = "!isnan($a) && !isnan($b)",
                                                [CMPF_UEQ] = "!($a < $b || $a > $b)",
                                                [CMPF_UGT] = "!($a <= $b)",
                                                [CMPF_UGE] = "!($a < $b)",
                                                [CMPF_ULT] = "!($a >= $b)",
                                                [CMPF_ULE] = "!($a > $b)",
                                                [CMPF_UNE] = "$a != $b",
                                                [CMPF_UNO] = "isnan($a) || isnan($b)",
                                                [CMPF_TRUE] = "true"};

static const char *pattern_of(const ir_op *op) {
  if (op->opcode == OP_CMPI) return integer_comparisons[ir_get_int(op, KEY_PREDICATE, 0)];
  if (op->opcode == OP_CMPF) return float_comparisons[ir_get_int(op, KEY_PREDICATE, 0)];
  if (op->opcode == OP_EXP2 && ir_get_attr(op, KEY_FLUSHES)) return "native_exp2($a)";
  if (!patterns[op->opcode]) ir_fail(op, TW_UNSUPPORTED, "'%s' has no OpenCL C form", ir_op_name(op));
  return patterns[op->opcode];
}

static const char *substitute(const source_writer *w, const ir_op *op, const scalar *operands, char kind,
                              char which) {
  if (which == 't') {
    ir_element element = op->results[0]->type->element;
    if (kind == '$') return c_type(w, element);
    return (kind == 'S' ? signed_type : unsigned_type)(register_bits(&w->values, element));
  }
  const ir_value *operand = ir_operand(op, which - 'a');
  c_value x = operands[which - 'a'].text;
  return kind == '$' ? x : (kind == 'S' ? c_signed : c_unsigned)(w, x, operand->type->element);
}

static const char *expand(const source_writer *w, const ir_op *op, const scalar *operands) {
  text out = {.pool = w->out.pool};
  for (const char *at = pattern_of(op); *at; at++)
    if (*at == '$' || *at == 'S' || *at == 'U') {
      text_add(&out, substitute(w, op, operands, at[0], at[1]));
      at++;
    } else {
      text_append(&out, at, 1);
    }
  return text_string(&out);
}

/* vload_half and vstore_half need no extension, but take the f16 from memory. Drivers keep it in a register.
 */
static c_value convert_half(source_writer *w, c_value x, bool widens) {
  if (has_half_type(w))
    return source_variable(w, widens ? "float" : "ushort",
                           FORMAT(w, widens ? "as_half(%s)" : "as_ushort((half)%s)", x));
  c_value bits = source_variable(w, "ushort", widens ? x : "0");
  if (widens)
    return source_variable(w, "float", FORMAT(w, "vload_half(0, (__private const half *)&%s)", bits));
  source_line(w, FORMAT(w, "vstore_half_rte(%s, 0, (__private half *)&%s);", x, bits));
  return bits;
}

scalar source_elementwise(void *writer, const ir_op *op, const scalar *operands) {
  source_writer *w = writer;
  ir_element to = op->results[0]->type->element;
  if (converts_half(op)) return (scalar){.text = convert_half(w, operands[0].text, op->opcode == OP_EXTF)};
  if (op->opcode == OP_BITCAST && register_bits(&w->values, to) <= 16) return operands[0];
  const char *expression = expand(w, op, operands);
  /* Converting to bool would test all of the bits. */
  bool wraps = to == ELEMENT_I1 && op->opcode != OP_CMPF && op->opcode != OP_CMPI;
  return (scalar){
      .text = source_variable(w, c_type(w, to), wraps ? FORMAT(w, "(%s) & 1", expression) : expression)};
}

scalar source_choice(void *writer, const ir_op *op, int lane, scalar if_chosen, scalar otherwise) {
  source_writer *w = writer;
  const char *choice =
      FORMAT(w, "%s == %d ? %s : %s", operand_lanes(&w->values, op, op->operand_count - 1)->text, lane,
             if_chosen.text, otherwise.text);
  return (scalar){.text = source_variable(w, c_type(w, op->results[0]->type->element), choice)};
}

/* AMD's drivers have neither extension. Their swizzle takes an and-mask in its low 5 bits, and an xor-mask
 * from bit 10 on. */
const char shuffle_definition[] =
    "#if defined(__AMDGCN__)\n"
    "#define SHUFFLE_XOR(x, mask) (uint)__builtin_amdgcn_ds_swizzle(x, 31 | mask << 10)\n"
    "#elif defined(cl_intel_subgroups)\n"
    "#define SHUFFLE_XOR(x, mask) intel_sub_group_shuffle_xor(x, mask)\n"
    "#else\n"
    "#define SHUFFLE_XOR(x, mask) sub_group_shuffle_xor(x, mask)\n"
    "#endif";

/* Only AMD's subgroups of 64 reach as far as 32, which a swizzle does not. */
void source_shuffle(source_writer *w, const ir_op *op) {
  const char *type = c_type(w, op->results[0]->type->element), *x = operand_lanes(&w->values, op, 0)->text;
  const int mask = (int)ir_get_int(op, KEY_MASK, 0);
  define_lanes(&w->values, op->results[0])->text = source_variable(
      w, type,
      mask < 32
          ? FORMAT(w, "as_%s(SHUFFLE_XOR(as_uint(%s), %du))", type, x, mask)
          : FORMAT(w,
                   "as_%s(__builtin_amdgcn_ds_bpermute(((int)get_local_id(0) %% 64 ^ %d) * 4, as_int(%s)))",
                   type, mask, x));
}
