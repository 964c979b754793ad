/* cvt. The common conversions are lane functions; the rest go through an exact intermediate. */
#include "instructions/formats.h"
#include "machine/machine.h"
#include "ptx/decoder.h"

#include <math.h>

#define CONVERSION(name, Result, Source, expression)                                                         \
  LANE_FUNCTION(name, Result, Source, Source, Source, expression)

INLINE uint32_t clamped_byte(int32_t number, int32_t least) {
  return (uint32_t)(number < least               ? least
                    : number > least + UINT8_MAX ? least + UINT8_MAX
                                                 : number) &
         UINT8_MAX;
}

// clang-format off
CONVERSION(extend_s32, int64_t, int32_t, a)
CONVERSION(extend_u32, uint64_t, uint32_t, a)
CONVERSION(truncate_64, uint32_t, uint64_t, a)
CONVERSION(f32_from_f16, float, uint32_t, f16_to_float(a))
CONVERSION(f32_from_bf16, uint32_t, uint32_t, a << 16)
CONVERSION(f32_from_s32, float, int32_t, a)
CONVERSION(f32_from_u32, float, uint32_t, a)
CONVERSION(f32_from_s64, float, int64_t, a)
CONVERSION(f32_from_f64, float, double, a)
CONVERSION(f64_from_f32, double, float, a)
CONVERSION(f16_from_f32, uint32_t, float, float_to_f16(a))
CONVERSION(bf16_from_f32, uint32_t, float, float_to_bf16(a))
CONVERSION(f16_pair, uint32_t, float, float_to_f16(a) << 16 | float_to_f16(b))
CONVERSION(bf16_pair, uint32_t, float, float_to_bf16(a) << 16 | float_to_bf16(b))
CONVERSION(tf32_from_f32, uint32_t, float, a != a ? 0x7fffe000 : (float_bits(a) + 0x1000) & 0xffffe000)
CONVERSION(s32_from_f32, int32_t, float, a != a ? 0 : a >= 0x1p31f ? INT32_MAX : a < -0x1p31f ? INT32_MIN : (int32_t)a)
CONVERSION(f16_pair_from_e4m3, uint32_t, uint32_t, float_to_f16(byte_to_float(a >> 8, E4M3)) << 16 | float_to_f16(byte_to_float(a, E4M3)))
CONVERSION(nearest_s32, int32_t, float, a != a ? 0 : a >= 0x1p31f ? INT32_MAX : a < -0x1p31f ? INT32_MIN : (int32_t)rintf(a))
CONVERSION(pack_u8, uint32_t, int32_t, (uint32_t)c << 16 | clamped_byte(a, 0) << 8 | clamped_byte(b, 0))
CONVERSION(pack_s8, uint32_t, int32_t, (uint32_t)c << 16 | clamped_byte(a, INT8_MIN) << 8 | clamped_byte(b, INT8_MIN))
CONVERSION(round_even, float, float, rintf(a))
CONVERSION(round_zero, float, float, truncf(a))
CONVERSION(round_down, float, float, floorf(a))
CONVERSION(round_up, float, float, ceilf(a))
// clang-format on

static const struct common_form {
  ptx_type to, from;
  int mode;
  lane_function *compute;
} common_forms[] = {
    {S64, S32, 0, extend_s32},
    {U64, U32, 0, extend_u32},
    {U32, U64, 0, truncate_64},
    {F32, F16, 0, f32_from_f16},
    {F32, BF16, 0, f32_from_bf16},
    {F32, S32, 0, f32_from_s32},
    {F32, U32, 0, f32_from_u32},
    {F32, S64, 0, f32_from_s64},
    {F32, F64, 0, f32_from_f64},
    {F64, F32, 0, f64_from_f32},
    {F16, F32, 0, f16_from_f32},
    {BF16, F32, 0, bf16_from_f32},
    {F16X2, F32, 0, f16_pair},
    {BF16X2, F32, 0, bf16_pair},
    {F16X2, E4M3X2, 0, f16_pair_from_e4m3},
    {TF32, F32, 0, tf32_from_f32},
    {S32, F32, MODE_INTEGRAL | ROUND_ZERO, s32_from_f32},
    {S32, F32, MODE_INTEGRAL | ROUND_EVEN, nearest_s32},
    {F32, F32, MODE_INTEGRAL | ROUND_EVEN, round_even},
    {F32, F32, MODE_INTEGRAL | ROUND_ZERO, round_zero},
    {F32, F32, MODE_INTEGRAL | ROUND_DOWN, round_down},
    {F32, F32, MODE_INTEGRAL | ROUND_UP, round_up},
};

VECTORIZED static void run_between_integers(warp *self, instruction *op, uint32_t mask) {
  (void)mask;
  uint64_t bits[LANES];
  read_addresses(self, op, 1, 0, bits);
  ptx_type from = op->source_type, to = op->type;
  EACH_LANE(lane) bits[lane] = extend(extend(bits[lane], from), to);
  void *result = lanes_of(self, op, 0);
  if (op->operands[0].wide)
    memcpy(result, bits, sizeof bits);
  else
    EACH_LANE(lane)((uint32_t *)result)[lane] = (uint32_t)bits[lane];
}

static uint64_t saturate_to_integer(const instruction *op, long double number) {
  int width = 8 * (int)type_size(op->type);
  if (isnan(number))
    return op->source_type == F64 || width == 64 ? extend(UINT64_C(1) << (width - 1), op->type) : 0;
  long double limit = ldexpl(1, width - type_is_signed(op->type));
  number = fminl(fmaxl(number, type_is_signed(op->type) ? -limit : 0), limit - 1);
  return number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
}

static uint64_t convert(const instruction *op, uint64_t bits) {
  ptx_type from = element_type(op->source_type), to = element_type(op->type);
  rounding mode = (rounding)(op->mode & MODE_ROUNDING);
  if ((op->mode & MODE_FLUSH) && from == F32) bits = flush_subnormal((uint32_t)bits);
  long double number = type_is_float(from)    ? (long double)float_decode(bits, from)
                       : type_is_signed(from) ? (long double)(int64_t)extend(bits, from)
                                              : (long double)extend(bits, from);
  if (op->mode & MODE_INTEGRAL) number = round_to_integer(number, mode);
  if (!type_is_float(to)) return saturate_to_integer(op, number);
  if (op->mode & MODE_SATURATE) number = number > 1 ? 1 : number > 0 ? number : 0;
  if ((op->mode & MODE_RELU) && number < 0) number = 0;
  bits = float_encode(number, to, mode);
  return (op->mode & MODE_FLUSH) && to == F32 ? flush_subnormal((uint32_t)bits) : bits;
}

static bool is_pair(ptx_type type) { return element_type(type) != type; }
static unsigned element_bits(ptx_type type) { return 8 * type_size(element_type(type)); }

/* A pair is made from another pair, or from two sources of which the first gives its upper half. */
static void run_exactly(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) {
    const uint64_t source = read_lane(self, op, 1, lane);
    uint64_t bits = convert(op, source);
    if (is_pair(op->source_type))
      bits |= convert(op, source >> element_bits(op->source_type)) << element_bits(op->type);
    else if (is_pair(op->type))
      bits = bits << element_bits(op->type) | convert(op, read_lane(self, op, 2, lane));
    write_lane(self, op, 0, lane, bits);
  }
}

static void decode_mode(decoder *state) {
  instruction *op = state->op;
  if (op->type == TF32) {
    if (op->source_type != F32 || !take_modifier(state, "rna")) decode_unknown(state);
    return;
  }
  int integral = take_choice(state, INTEGER_ROUNDINGS), mode = take_choice(state, FLOAT_ROUNDINGS);
  bool from_float = type_is_float(op->source_type), to_float = type_is_float(op->type);
  bool inexact = to_float && (!from_float || element_bits(op->type) < element_bits(op->source_type));
  if ((inexact && mode == NO_INDEX) || (from_float && !to_float && integral == NO_INDEX))
    decode_unknown(state);
  op->mode = integral != NO_INDEX ? integral | MODE_INTEGRAL : mode != NO_INDEX ? mode : 0;
  if (to_float && element_bits(op->type) == 8 &&
      (op->mode || !is_pair(op->type) || !take_modifier(state, "satfinite")))
    decode_unknown(state);
  if (take_modifier(state, "ftz")) op->mode |= MODE_FLUSH;
  if (take_modifier(state, "sat")) op->mode |= MODE_SATURATE;
  if (take_modifier(state, "relu")) op->mode |= MODE_RELU;
}

static void require_target(decoder *state) {
  const instruction *op = state->op;
  if (op->type == TF32 || op->type == F16X2 || (op->mode & MODE_RELU)) decode_require(state, 80, 70);
  if (op->type >= E4M3 || op->source_type >= E4M3)
    decode_require(state, 89, state->function->module->target < 90 ? 81 : 78);
  if (element_type(op->type) == BF16) decode_require(state, op->source_type == F32 ? 80 : 90, 70);
  if (op->source_type == BF16) decode_require(state, op->type == F32 ? 80 : 90, 71);
}

static bool decode_pack(decoder *state) {
  const ptx_type to = take_type(state);
  if ((to != U8 && to != S8) || take_type(state) != S32 || take_type(state) != B32 ||
      !take_modifier(state, "sat"))
    decode_unknown(state);
  decode_require(state, 72, 65);
  read_destination(state, B32);
  for (int index = 0; index < 3; index++) read_source(state, B32);
  state->op->compute = to == U8 ? pack_u8 : pack_s8;
  return true;
}

bool decode_conversion(decoder *state) {
  if (!text_is(state->opcode, "cvt")) return false;
  if (take_modifier(state, "pack")) return decode_pack(state);
  instruction *op = state->op;
  op->type = take_type(state);
  op->source_type = take_type(state);
  decode_mode(state);
  require_target(state);
  read_destination(state, type_is_float(op->type) || type_size(op->type) == 8 ? op->type : NO_TYPE);
  for (int index = is_pair(op->type) == is_pair(op->source_type); index < 2; index++)
    read_loose_source(state, op->source_type);
  bool exact_registers = decoded_operand(state, 0)->wide == (type_size(op->type) == 8) &&
                         decoded_operand(state, 1)->wide == (type_size(op->source_type) == 8);
  for (const struct common_form *form = common_forms; form < common_forms + COUNT_OF(common_forms); form++)
    if (exact_registers && form->to == op->type && form->from == op->source_type && form->mode == op->mode)
      op->compute = form->compute;
  bool integers = !type_is_float(op->type) && !type_is_float(op->source_type) && !op->mode;
  if (!op->compute) op->execute = integers ? run_between_integers : run_exactly;
  return true;
}
