/* Ops on values in registers, in OpenCL C. */
#include "backend-spirv/kernel_facts.h"
#include "backend-spirv/source_writer.h"

#include <inttypes.h>

static int bits_of(const source_writer *w, ir_element element) {
  return element == ELEMENT_INDEX ? w->index_bits : element_bits(element);
}

static const char *unsigned_type(int bits) {
  return bits == 1 ? "bool" : bits == 8 ? "uchar" : bits == 16 ? "ushort" : bits == 32 ? "uint" : "ulong";
}

static const char *signed_type(int bits) { return bits == 1 ? "int" : unsigned_type(bits) + 1; }

const char *c_type(const source_writer *w, ir_element element) {
  if (element == ELEMENT_F32) return "float";
  return element == ELEMENT_F64 ? "double" : unsigned_type(bits_of(w, element));
}

const char *c_signed(const source_writer *w, c_value x, ir_element element) {
  return FORMAT(w, element == ELEMENT_I1 ? "-(%s)%s" : "(%s)%s", signed_type(bits_of(w, element)), x);
}

/* C would promote a narrow integer to int, whose products can overflow. */
static const char *c_unsigned(const source_writer *w, c_value x, ir_element element) {
  return bits_of(w, element) < 32 ? FORMAT(w, "(uint)%s", x) : x;
}

static c_value integer_literal(const source_writer *w, uint64_t pattern, int bits) {
  if (bits == 64) return FORMAT(w, "%" PRIu64 "ul", pattern);
  pattern &= (UINT64_C(1) << bits) - 1;
  if (bits == 32) return FORMAT(w, "%" PRIu64 "u", pattern);
  return FORMAT(w, "(%s)%" PRIu64, unsigned_type(bits), pattern);
}

/* Floats are given by their bits, which no locale and no driver's parser can change. */
void source_constant(source_writer *w, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  uint64_t pattern = constant_bits(op);
  c_value constant = type->element == ELEMENT_F32   ? FORMAT(w, "as_float(0x%08" PRIx64 "u)", pattern)
                     : type->element == ELEMENT_F64 ? FORMAT(w, "as_double(0x%016" PRIx64 "ul)", pattern)
                                                    : integer_literal(w, pattern, bits_of(w, type->element));
  c_value *lanes = source_define(w, op->results[0]);
  for (int i = 0; i < type->lanes; i++) lanes[i] = constant;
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
  if (!patterns[op->opcode]) ir_fail(op, TW_UNSUPPORTED, "'%s' has no OpenCL C form", ir_op_name(op));
  return patterns[op->opcode];
}

static const char *substitute(const source_writer *w, const ir_op *op, int lane, char kind, char which) {
  if (which == 't') {
    ir_element element = op->results[0]->type->element;
    if (kind == '$') return c_type(w, element);
    return (kind == 'S' ? signed_type : unsigned_type)(bits_of(w, element));
  }
  const ir_value *operand = ir_operand(op, which - 'a');
  c_value x = source_lanes(w, operand)[lane];
  return kind == '$' ? x : (kind == 'S' ? c_signed : c_unsigned)(w, x, operand->type->element);
}

static const char *expand(const source_writer *w, const char *pattern, const ir_op *op, int lane) {
  text out = {.pool = w->out.pool};
  for (const char *at = pattern; *at; at++)
    if (*at == '$' || *at == 'S' || *at == 'U') {
      text_add(&out, substitute(w, op, lane, at[0], at[1]));
      at++;
    } else {
      text_append(&out, at, 1);
    }
  return text_string(&out);
}

/* vload_half and vstore_half need no extension, but take the f16 from memory. Drivers keep it in a register.
 */
static c_value convert_half(source_writer *w, c_value x, bool widens) {
  c_value bits = source_variable(w, "ushort", widens ? x : "0");
  if (widens)
    return source_variable(w, "float", FORMAT(w, "vload_half(0, (__private const half *)&%s)", bits));
  source_line(w, FORMAT(w, "vstore_half_rte(%s, 0, (__private half *)&%s);", x, bits));
  return bits;
}

static c_value source_one_lane(source_writer *w, const ir_op *op, const char *pattern, int lane) {
  ir_element to = op->results[0]->type->element;
  c_value first = source_operand(w, op, 0)[lane];
  if (converts_half(op)) return convert_half(w, first, op->opcode == OP_EXTF);
  if (op->opcode == OP_BITCAST && bits_of(w, to) <= 16) return first;
  const char *expression = expand(w, pattern, op, lane);
  /* Converting to bool would test all of the bits. */
  bool wraps = to == ELEMENT_I1 && op->opcode != OP_CMPF && op->opcode != OP_CMPI;
  return source_variable(w, c_type(w, to), wraps ? FORMAT(w, "(%s) & 1", expression) : expression);
}

void source_elementwise(source_writer *w, const ir_op *op) {
  if (op->opcode == OP_FMA && stays_whole(op->results[0]->type)) {
    source_define_whole(w, op->results[0],
                        FORMAT(w, "fma(%s, %s, %s)", source_whole(w, ir_operand(op, 0)),
                               source_whole(w, ir_operand(op, 1)), source_whole(w, ir_operand(op, 2))));
    return;
  }
  const char *pattern = pattern_of(op);
  c_value *lanes = source_define(w, op->results[0]);
  for (int lane = 0; lane < op->results[0]->type->lanes; lane++)
    lanes[lane] = source_one_lane(w, op, pattern, lane);
}

/* `if_chosen` where the op's last operand is `lane`. */
static c_value select_lane(source_writer *w, const ir_op *op, int lane, c_value if_chosen,
                           c_value otherwise) {
  const ir_value *position = ir_operand(op, op->operand_count - 1);
  int64_t known = 0;
  if (ir_match_int(position, &known)) return known == lane ? if_chosen : otherwise;
  return source_variable(
      w, c_type(w, op->results[0]->type->element),
      FORMAT(w, "%s == %d ? %s : %s", *source_lanes(w, position), lane, if_chosen, otherwise));
}

static c_value extracted_lane(source_writer *w, const ir_op *op) {
  const c_value *source = source_operand(w, op, 0);
  c_value result = source[0];
  for (int i = 1; i < ir_operand(op, 0)->type->lanes; i++) result = select_lane(w, op, i, source[i], result);
  return result;
}

static c_value moved_lane(source_writer *w, const ir_op *op, int lane) {
  switch (op->opcode) {
  case OP_STEP: return integer_literal(w, (uint64_t)lane, bits_of(w, op->results[0]->type->element));
  case OP_EXTRACT_LANE: return extracted_lane(w, op);
  case OP_INSERT_LANE:
    return select_lane(w, op, lane, *source_operand(w, op, 0), source_operand(w, op, 1)[lane]);
  case OP_SHUFFLE_LANES: {
    const ir_value *source = shuffle_source(op, lane, &lane);
    return source_lanes(w, source)[lane];
  }
  default: return *source_operand(w, op, 0);
  }
}

void source_lane_op(source_writer *w, const ir_op *op) {
  c_value *lanes = source_define(w, op->results[0]);
  for (int lane = 0; lane < op->results[0]->type->lanes; lane++) lanes[lane] = moved_lane(w, op, lane);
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

void source_shuffle(source_writer *w, const ir_op *op) {
  const char *type = c_type(w, op->results[0]->type->element);
  *source_define(w, op->results[0]) =
      source_variable(w, type,
                      FORMAT(w, "as_%s(SHUFFLE_XOR(as_uint(%s), %du))", type, *source_operand(w, op, 0),
                             (int)ir_get_int(op, KEY_MASK, 0)));
}
