#include "midend/interpreter/lanes.h"

#include "midend/ir/float_codes.h"
#include "support/half.h"

#include <math.h>
#include <string.h>

#define EACH(statement)                                                                                      \
  FOR_EACH_LANE(i, count) statement;                                                                         \
  break

#define REINTERPRET(from_type, to_type, value)                                                               \
  ((union {                                                                                                  \
     from_type from;                                                                                         \
     to_type to;                                                                                             \
   }){.from = (value)}                                                                                       \
       .to)

/* Weights are scaled, transformed and packed by the loops that have this. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDE __attribute__((target_clones("fma", "default")))
#else
#define WIDE
#endif

static float as_f32(lane bits) { return REINTERPRET(int32_t, float, (int32_t)bits); }
static lane of_f32(float value) { return REINTERPRET(float, int32_t, value); }

static lane wrap(uint64_t value, int bits) { return (int64_t)(value << (64 - bits)) >> (64 - bits); }
static uint64_t unsigned_of(lane value, int bits) { return (uint64_t)value & (UINT64_MAX >> (64 - bits)); }

static void decode(double *out, const lane *in, ir_element element, int count) {
  switch (element) {
  case ELEMENT_F16: EACH(out[i] = f16_to_float((uint16_t)in[i]));
  case ELEMENT_BF16: EACH(out[i] = bf16_to_float((uint16_t)in[i]));
  case ELEMENT_F32: EACH(out[i] = as_f32(in[i]));
  default: memcpy(out, in, (size_t)count * sizeof *out);
  }
}

static void encode(lane *out, const double *in, ir_element element, int count) {
  switch (element) {
  case ELEMENT_F16: EACH(out[i] = (int16_t)f16_from_double(in[i]));
  case ELEMENT_BF16: EACH(out[i] = (int16_t)bf16_from_double(in[i]));
  case ELEMENT_F32: EACH(out[i] = of_f32((float)in[i]));
  default: memcpy(out, in, (size_t)count * sizeof *out);
  }
}

lane lane_of_constant(const ir_op *constant) {
  const ir_attr *value = ir_get_attr(constant, KEY_VALUE);
  ir_element element = constant->results[0]->type->element;
  if (value->kind == ATTR_INT) return wrap((uint64_t)value->integer, element_bits(element));
  lane bits = 0;
  encode(&bits, &value->real, element, 1);
  return bits;
}

static double (*const math_functions[OP_COUNT])(double) = {
    [OP_ABSF] = fabs, [OP_FLOOR] = floor, [OP_CEIL] = ceil, [OP_ROUNDEVEN] = nearbyint,
    [OP_SQRT] = sqrt, [OP_EXP] = exp,     [OP_EXP2] = exp2, [OP_EXPM1] = expm1,
    [OP_LOG] = log,   [OP_LOG1P] = log1p, [OP_ERF] = erf,   [OP_TANH] = tanh,
    [OP_SIN] = sin,   [OP_COS] = cos,     [OP_ATAN] = atan};

/* To nearest, with ties away from zero, as the instruction does. */
static double round_tf32(double x) {
  return isfinite(x) ? as_f32((of_f32((float)x) + 0x1000) & ~(lane)0x1fff) : x;
}

/* For +, -, *, / and sqrt, a result in f64 that is rounded again equals the correctly rounded one. */
static void compute_floats(lane_op op, lane *out, const lane *const *operands, int count) {
  double values[3][MAX_LANES], *x = values[0], *y = values[1], *z = values[2];
  for (int i = 0; i < ir_info(op.opcode)->operands; i++) decode(values[i], operands[i], op.from, count);
  double (*function)(double) = math_functions[op.opcode];
  switch (op.opcode) {
  case OP_ADDF: EACH(x[i] += y[i]);
  case OP_SUBF: EACH(x[i] -= y[i]);
  case OP_MULF: EACH(x[i] *= y[i]);
  case OP_DIVF: EACH(x[i] /= y[i]);
  case OP_REMF: EACH(x[i] = fmod(x[i], y[i]));
  case OP_POWF: EACH(x[i] = pow(x[i], y[i]));
  case OP_NEGF: EACH(x[i] = -x[i]);
  case OP_MAXIMUMF: EACH(x[i] = isnan(x[i]) || x[i] > y[i] ? x[i] : y[i]);
  case OP_MINIMUMF: EACH(x[i] = isnan(x[i]) || x[i] < y[i] ? x[i] : y[i]);
  case OP_FMA:
    EACH(x[i] = op.to == ELEMENT_F64 ? fma(x[i], y[i], z[i]) : fmaf((float)x[i], (float)y[i], (float)z[i]));
  case OP_ROUND_TF32: EACH(x[i] = round_tf32(x[i]));
  case OP_EXTF:
  case OP_TRUNCF: break;
  default: EACH(x[i] = function(x[i]));
  }
  encode(out, x, op.to, count);
}

static void compare_floats(lane_op op, lane *out, const lane *const *operands, int count) {
  enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
  static const unsigned char holds_if[] = {[CMPF_FALSE] = 0,
                                           [CMPF_OEQ] = EQUAL,
                                           [CMPF_OGT] = GREATER,
                                           [CMPF_OGE] = GREATER | EQUAL,
                                           [CMPF_OLT] = LESS,
                                           [CMPF_OLE] = LESS | EQUAL,
                                           [CMPF_ONE] = LESS | GREATER,
                                           [CMPF_ORD] = LESS | EQUAL | GREATER,
                                           [CMPF_UEQ] = UNORDERED | EQUAL,
                                           [CMPF_UGT] = UNORDERED | GREATER,
                                           [CMPF_UGE] = UNORDERED | GREATER | EQUAL,
                                           [CMPF_ULT] = UNORDERED | LESS,
                                           [CMPF_ULE] = UNORDERED | LESS | EQUAL,
                                           [CMPF_UNE] = UNORDERED | LESS | GREATER,
                                           [CMPF_UNO] = UNORDERED,
                                           [CMPF_TRUE] = UNORDERED | LESS | EQUAL | GREATER};
  double x[MAX_LANES], y[MAX_LANES];
  decode(x, operands[0], op.from, count);
  decode(y, operands[1], op.from, count);
  for (int i = 0; i < count; i++) {
    int outcome = x[i] < y[i] ? LESS : x[i] == y[i] ? EQUAL : x[i] > y[i] ? GREATER : UNORDERED;
    out[i] = holds_if[op.predicate] & outcome ? -1 : 0;
  }
}

/* Extending the sign keeps the unsigned order too. */
static WIDE void compare_integers(int predicate, lane *out, const lane *x, const lane *y, int count) {
  switch (predicate) {
  case CMPI_EQ: EACH(out[i] = -(lane)(x[i] == y[i]));
  case CMPI_NE: EACH(out[i] = -(lane)(x[i] != y[i]));
  case CMPI_SLT: EACH(out[i] = -(lane)(x[i] < y[i]));
  case CMPI_SLE: EACH(out[i] = -(lane)(x[i] <= y[i]));
  case CMPI_SGT: EACH(out[i] = -(lane)(x[i] > y[i]));
  case CMPI_SGE: EACH(out[i] = -(lane)(x[i] >= y[i]));
  case CMPI_ULT: EACH(out[i] = -(lane)((uint64_t)x[i] < (uint64_t)y[i]));
  case CMPI_ULE: EACH(out[i] = -(lane)((uint64_t)x[i] <= (uint64_t)y[i]));
  case CMPI_UGT: EACH(out[i] = -(lane)((uint64_t)x[i] > (uint64_t)y[i]));
  default: EACH(out[i] = -(lane)((uint64_t)x[i] >= (uint64_t)y[i]));
  }
}

static uint64_t divide(ir_opcode opcode, lane x, lane y, int bits) {
  if (y == 0) return 0;
  if (opcode == OP_DIVUI) return unsigned_of(x, bits) / unsigned_of(y, bits);
  if (opcode == OP_REMUI) return unsigned_of(x, bits) % unsigned_of(y, bits);
  if (y == -1) return opcode == OP_DIVSI ? -(uint64_t)x : 0;
  return (uint64_t)(opcode == OP_DIVSI ? x / y : x % y);
}

/* A shift by the width or more leaves nothing but the sign. */
static uint64_t shift(ir_opcode opcode, lane x, lane y, int bits) {
  bool is_in_range = y >= 0 && y < bits;
  if (opcode == OP_SHRSI) return (uint64_t)(x >> (is_in_range ? y : 63));
  if (!is_in_range) return 0;
  return opcode == OP_SHLI ? (uint64_t)x << y : unsigned_of(x, bits) >> y;
}

static void compute_integers(lane_op op, lane *out, const lane *x, const lane *y, int count) {
  int bits = element_bits(op.to);
  switch (op.opcode) {
  case OP_ADDI: EACH(out[i] = wrap((uint64_t)x[i] + (uint64_t)y[i], bits));
  case OP_SUBI: EACH(out[i] = wrap((uint64_t)x[i] - (uint64_t)y[i], bits));
  case OP_MULI: EACH(out[i] = wrap((uint64_t)x[i] * (uint64_t)y[i], bits));
  case OP_MAXSI: EACH(out[i] = x[i] > y[i] ? x[i] : y[i]);
  case OP_MINSI: EACH(out[i] = x[i] < y[i] ? x[i] : y[i]);
  case OP_MAXUI: EACH(out[i] = (uint64_t)x[i] > (uint64_t)y[i] ? x[i] : y[i]);
  case OP_MINUI: EACH(out[i] = (uint64_t)x[i] < (uint64_t)y[i] ? x[i] : y[i]);
  case OP_ANDI: EACH(out[i] = x[i] & y[i]);
  case OP_ORI: EACH(out[i] = x[i] | y[i]);
  case OP_XORI: EACH(out[i] = x[i] ^ y[i]);
  case OP_SHLI:
  case OP_SHRSI:
  case OP_SHRUI: EACH(out[i] = wrap(shift(op.opcode, x[i], y[i], bits), bits));
  default: EACH(out[i] = wrap(divide(op.opcode, x[i], y[i], bits), bits));
  }
}

static void integers_to_floats(lane_op op, lane *out, const lane *in, int count) {
  double x[MAX_LANES];
  int bits = element_bits(op.from);
  /* Going through f64 would round a wide integer twice. */
  bool is_f32 = op.to == ELEMENT_F32;
  for (int i = 0; i < count; i++) {
    uint64_t magnitude = unsigned_of(in[i], bits);
    if (op.opcode == OP_SITOFP)
      x[i] = is_f32 ? (float)in[i] : (double)in[i];
    else
      x[i] = is_f32 ? (float)magnitude : (double)magnitude;
  }
  encode(out, x, op.to, count);
}

static void floats_to_integers(lane_op op, lane *out, const lane *in, int count) {
  double x[MAX_LANES];
  decode(x, in, op.from, count);
  int bits = element_bits(op.to);
  lane least = wrap(UINT64_C(1) << (bits - 1), bits);
  double limit = ldexp(1, op.opcode == OP_FPTOSI ? bits - 1 : bits);
  for (int i = 0; i < count; i++) {
    if (op.opcode == OP_FPTOUI)
      out[i] = x[i] >= limit ? -1 : x[i] > 0 ? wrap((uint64_t)x[i], bits) : 0;
    else
      out[i] = isnan(x[i]) ? 0 : x[i] >= limit ? ~least : x[i] <= -limit ? least : (lane)x[i];
  }
}

static void convert_codes(lane_op op, lane *out, const lane *in, int count) {
  const float_format format = format_of_op(op.opcode);
  double x[MAX_LANES];
  if (decodes_float(op.opcode)) {
    for (int i = 0; i < count; i++) x[i] = real_in_format(format, (uint8_t)in[i]);
    encode(out, x, op.to, count);
    return;
  }
  decode(x, in, op.from, count);
  for (int i = 0; i < count; i++) out[i] = wrap((uint64_t)code_in_format(format, x[i]), format.bits);
}

#define EACH_F32(value)                                                                                      \
  for (int i = 0; i < count; i++) out[i] = of_f32(value);                                                    \
  return true

/* False for an op that has no loop of its own. */
static WIDE bool compute_f32(ir_opcode opcode, lane *out, const lane *x, const lane *y, const lane *z,
                             int count) {
  switch (opcode) {
  case OP_ADDF: EACH_F32(as_f32(x[i]) + as_f32(y[i]));
  case OP_SUBF: EACH_F32(as_f32(x[i]) - as_f32(y[i]));
  case OP_MULF: EACH_F32(as_f32(x[i]) * as_f32(y[i]));
  case OP_NEGF: EACH_F32(-as_f32(x[i]));
  case OP_FMA: EACH_F32(fmaf(as_f32(x[i]), as_f32(y[i]), as_f32(z[i])));
  default: return false;
  }
}

void compute_lanes(lane_op op, lane *out, const lane *const *operands, int count) {
  const lane *x = operands[0], *y = operands[1], *z = operands[2];
  int from_bits = element_bits(op.from), to_bits = element_bits(op.to);
  if (op.to == ELEMENT_F32 && compute_f32(op.opcode, out, x, y, z, count)) return;
  switch (op.opcode) {
  case OP_SELECT: EACH(out[i] = (x[i] & y[i]) | (~x[i] & z[i]));
  case OP_EXTUI: EACH(out[i] = (lane)unsigned_of(x[i], from_bits));
  case OP_EXTSI:
  case OP_TRUNCI:
  case OP_INDEX_CAST:
  case OP_BITCAST: EACH(out[i] = wrap((uint64_t)x[i], to_bits));
  case OP_CMPI: compare_integers(op.predicate, out, x, y, count); break;
  case OP_CMPF: compare_floats(op, out, operands, count); break;
  case OP_SITOFP:
  case OP_UITOFP: integers_to_floats(op, out, x, count); break;
  case OP_FPTOSI:
  case OP_FPTOUI: floats_to_integers(op, out, x, count); break;
  case OP_FROM_E4M3:
  case OP_FROM_E5M2:
  case OP_TO_E4M3:
  case OP_TO_E5M2: convert_codes(op, out, x, count); break;
  default:
    if (element_is_float(op.to))
      compute_floats(op, out, operands, count);
    else
      compute_integers(op, out, x, y, count);
  }
}

#define LOAD_EACH(type)                                                                                      \
  FOR_EACH_LANE(i, count) {                                                                                  \
    type bits;                                                                                               \
    memcpy(&bits, (const char *)data + ((size_t)base + (size_t)offsets[i]) * sizeof bits, sizeof bits);      \
    out[i] = bits;                                                                                           \
  }                                                                                                          \
  break

void load_lanes(lane *out, ir_element element, const void *data, int64_t base, const int64_t *offsets,
                int count) {
  switch (element_bits(element)) {
  case 1: EACH(out[i] = ((const char *)data)[(size_t)base + (size_t)offsets[i]] ? -1 : 0);
  case 8: LOAD_EACH(int8_t);
  case 16: LOAD_EACH(int16_t);
  case 32: LOAD_EACH(int32_t);
  default: LOAD_EACH(int64_t);
  }
}

#define STORE_EACH(type)                                                                                     \
  EACH(memcpy((char *)data + ((size_t)base + (size_t)offsets[i]) * sizeof(type), &(type){(type)in[i]},       \
              sizeof(type)))

void store_lanes(const lane *in, ir_element element, void *data, int64_t base, const int64_t *offsets,
                 int count) {
  switch (element_bits(element)) {
  case 1: EACH(((char *)data)[(size_t)base + (size_t)offsets[i]] = (char)(in[i] & 1));
  case 8: STORE_EACH(int8_t);
  case 16: STORE_EACH(int16_t);
  case 32: STORE_EACH(int32_t);
  default: STORE_EACH(int64_t);
  }
}

enum { AHEAD_BYTES = 256 }; /* which later blocks read, along each row of a weight */

static WIDE void widen_runs(lane *restrict out, const void *data, int64_t base, const int64_t *offsets,
                            int count) {
  for (int first = 0; first < count; first += WORD_RUN) {
    int32_t words[WORD_RUN];
    const char *run = (const char *)data + ((size_t)base + (size_t)offsets[first]) * sizeof *words;
    __builtin_prefetch(run + AHEAD_BYTES);
    memcpy(words, run, sizeof words);
    for (int i = 0; i < WORD_RUN; i++) out[first + i] = words[i];
  }
}

static WIDE void narrow_runs(const lane *in, void *data, int64_t base, const int64_t *offsets, int count) {
  for (int first = 0; first < count; first += WORD_RUN) {
    int32_t words[WORD_RUN];
    for (int i = 0; i < WORD_RUN; i++) words[i] = (int32_t)in[first + i];
    memcpy((char *)data + ((size_t)base + (size_t)offsets[first]) * sizeof *words, words, sizeof words);
  }
}

void load_word_runs(lane *out, const void *data, int64_t base, const int64_t *offsets, int count) {
  widen_runs(out, data, base, offsets, count);
}

void store_word_runs(const lane *in, void *data, int64_t base, const int64_t *offsets, int count) {
  narrow_runs(in, data, base, offsets, count);
}
