/* Integer and predicate arithmetic. */
#include "machine/lanes.h"
#include "ptx/decoder.h"

__extension__ typedef __int128 int128;

#define BITS(x) (8u * (unsigned)sizeof(x))

/* For results whose low bits depend on neither the sign nor any higher bits. */
#define SIGNLESS(name, expression)                                                                           \
  UNIFORM_FUNCTION(name##_32, uint32_t, expression) UNIFORM_FUNCTION(name##_64, uint64_t, expression)
#define SIGNLESS_ROW(name)                                                                                   \
  { name##_32, name##_32, name##_32, name##_32, name##_64, name##_64 }

#define EVERY_TYPE(define, name, expression)                                                                 \
  define(name##_u16, uint16_t, expression) define(name##_s16, int16_t, expression)                           \
      define(name##_u32, uint32_t, expression) define(name##_s32, int32_t, expression)                       \
          define(name##_u64, uint64_t, expression) define(name##_s64, int64_t, expression)
#define ROW(name)                                                                                            \
  { name##_u16, name##_s16, name##_u32, name##_s32, name##_u64, name##_s64 }

#define COUNTED(name, T, expression) LANE_FUNCTION(name, T, T, uint32_t, uint32_t, expression)
#define NARROWING(name, T, expression) LANE_FUNCTION(name, uint32_t, T, T, T, expression)
#define WIDENING(name, expression)                                                                           \
  LANE_FUNCTION(name##_u16, uint32_t, uint16_t, uint16_t, uint32_t, expression(uint32_t))                    \
  LANE_FUNCTION(name##_s16, int32_t, int16_t, int16_t, int32_t, expression(int32_t))                         \
  LANE_FUNCTION(name##_u32, uint64_t, uint32_t, uint32_t, uint64_t, expression(uint64_t))                    \
  LANE_FUNCTION(name##_s32, int64_t, int32_t, int32_t, int64_t, expression(int64_t))
#define WIDE_PRODUCT(T) (T) a *(T)b
#define WIDE_SUM(T) (T) a *(T)b + c
#define HIGH_PRODUCT                                                                                         \
  (sizeof a == 8 ? (int64_t)((int128)a * b >> 64) : (int64_t)a * (int64_t)b >> BITS(a) % 64)

INLINE uint64_t low_bits(uint32_t count) { return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1; }

/* How much of a bit field lies inside the value. */
INLINE uint32_t field_length(uint32_t start, uint32_t length, uint32_t width) {
  return start >= width ? 0 : length < width - start ? length : width - start;
}

INLINE uint64_t extract_field(uint64_t bits, uint32_t start, uint32_t length, uint32_t width,
                              bool is_signed) {
  uint64_t kept = low_bits(field_length(start, length, width));
  uint32_t top = start + length - 1 < width ? start + length - 1 : width - 1;
  bool negative = is_signed && length && (bits >> top & 1);
  return (bits >> start % 64 & kept) | (negative ? ~kept : 0);
}

INLINE uint64_t insert_field(uint64_t field, uint64_t into, uint32_t start, uint32_t length, uint32_t width) {
  uint64_t replaced = low_bits(field_length(start, length, width)) << start % 64;
  return (into & ~replaced) | (field << start % 64 & replaced);
}

INLINE uint64_t join(uint32_t low, uint32_t high) { return (uint64_t)high << 32 | low; }

INLINE uint32_t permute_bytes(uint64_t bytes, uint32_t selectors) {
  uint32_t result = 0;
  for (int index = 0; index < 4; index++, selectors >>= 4) {
    uint32_t byte = (uint32_t)(bytes >> 8 * (selectors & 7)) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * index;
  }
  return result;
}

INLINE uint32_t apply_truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; row++)
    result |= truth(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

static uint64_t reverse_bits(uint64_t bits, uint32_t width) {
  uint64_t result = 0;
  for (uint32_t index = 0; index < width; index++) result = result << 1 | (bits >> index & 1);
  return result;
}

/* For the 16-bit halves of a word, each by itself. */
#define HALF(T, operation, shift)                                                                            \
  (uint32_t)(uint16_t) operation((T)(a >> (shift)), (T)(b >> (shift))) << (shift)
#define HALVES(name, T, operation)                                                                           \
  UNIFORM_FUNCTION(name, uint32_t, HALF(T, operation, 0) | HALF(T, operation, 16))
INLINE int sum_of(int a, int b) { return a + b; }
INLINE int least_of(int a, int b) { return a < b ? a : b; }
INLINE int greatest_of(int a, int b) { return a > b ? a : b; }

// clang-format off
HALVES(add_16x2, uint16_t, sum_of)
HALVES(minimum_u16x2, uint16_t, least_of)
HALVES(minimum_s16x2, int16_t, least_of)
HALVES(maximum_u16x2, uint16_t, greatest_of)
HALVES(maximum_s16x2, int16_t, greatest_of)
SIGNLESS(add, a + b)
SIGNLESS(subtract, a - b)
SIGNLESS(multiply, a * b)
SIGNLESS(multiply_add, a * b + c)
SIGNLESS(negate, -a)
SIGNLESS(bit_and, a & b)
SIGNLESS(bit_or, a | b)
SIGNLESS(bit_xor, a ^ b)
SIGNLESS(bit_not, ~a)
COUNTED(shift_left_32, uint32_t, b < 32 ? a << b : 0)
COUNTED(shift_left_64, uint64_t, b < 64 ? a << b : 0)
EVERY_TYPE(COUNTED, shift_right, b < BITS(a) ? a >> b : a >> (BITS(a) - 1) >> 1)
EVERY_TYPE(UNIFORM_FUNCTION, multiply_high, HIGH_PRODUCT)
EVERY_TYPE(UNIFORM_FUNCTION, minimum, a < b ? a : b)
EVERY_TYPE(UNIFORM_FUNCTION, maximum, a > b ? a : b)
/* Division by zero is unspecified, so it gives something that no caller would want. */
EVERY_TYPE(UNIFORM_FUNCTION, divide, !b ? ~b : b < 1 && !(b + 1) ? -a : a / b)
EVERY_TYPE(UNIFORM_FUNCTION, modulo, !b ? ~b : b < 1 && !(b + 1) ? 0 : a % b)
EVERY_TYPE(NARROWING, equal, truth(a == b))
EVERY_TYPE(NARROWING, unequal, truth(a != b))
EVERY_TYPE(NARROWING, less, truth(a < b))
EVERY_TYPE(NARROWING, at_most, truth(a <= b))
WIDENING(multiply_wide, WIDE_PRODUCT)
WIDENING(multiply_add_wide, WIDE_SUM)
UNIFORM_FUNCTION(absolute_16, int16_t, a < 0 ? -a : a)
UNIFORM_FUNCTION(absolute_32, int32_t, a < 0 ? -a : a)
UNIFORM_FUNCTION(absolute_64, int64_t, a < 0 ? -a : a)
COUNTED(extract_u32, uint32_t, extract_field(a, b & 255, c & 255, 32, false))
COUNTED(extract_s32, uint32_t, extract_field(a, b & 255, c & 255, 32, true))
COUNTED(extract_u64, uint64_t, extract_field(a, b & 255, c & 255, 64, false))
COUNTED(extract_s64, uint64_t, extract_field(a, b & 255, c & 255, 64, true))
UNIFORM_FUNCTION(insert_32, uint32_t, insert_field(a, b, c & 255, d & 255, 32))
LANE_FUNCTION(insert_64, uint64_t, uint64_t, uint64_t, uint32_t, insert_field(a, b, c & 255, d & 255, 64))
UNIFORM_FUNCTION(permute, uint32_t, permute_bytes(join(a, b), c))
UNIFORM_FUNCTION(logic_3, uint32_t, apply_truth_table(a, b, c, d))
UNIFORM_FUNCTION(funnel_left_wrap, uint32_t, join(a, b) << c % 32 >> 32)
UNIFORM_FUNCTION(funnel_left_clamp, uint32_t, join(a, b) << (c < 32 ? c : 32) >> 32)
UNIFORM_FUNCTION(funnel_right_wrap, uint32_t, join(a, b) >> c % 32)
UNIFORM_FUNCTION(funnel_right_clamp, uint32_t, join(a, b) >> (c < 32 ? c : 32))
NARROWING(count_ones_32, uint32_t, __builtin_popcount(a))
NARROWING(count_ones_64, uint64_t, __builtin_popcountll(a))
NARROWING(leading_zeros_32, uint32_t, a ? __builtin_clz(a) : 32)
NARROWING(leading_zeros_64, uint64_t, a ? __builtin_clzll(a) : 64)
SIGNLESS(reverse, reverse_bits(a, BITS(a)))

/* A signature has a letter for each operand: t for the instruction's type, w for twice that, u for u32, and
 * p for a predicate. With r, the sources are read in reverse. */
static const struct integer_form {
  const char *opcode, *modifiers, *signature;
  lane_function *by_type[6]; /* u16, s16, u32, s32, u64, s64 */
} forms[] = {
    {"add", "", "ttt", SIGNLESS_ROW(add)},
    {"sub", "", "ttt", SIGNLESS_ROW(subtract)},
    {"mul", "lo", "ttt", SIGNLESS_ROW(multiply)},
    {"mul", "hi", "ttt", ROW(multiply_high)},
    {"mul", "wide", "wtt", {multiply_wide_u16, multiply_wide_s16, multiply_wide_u32, multiply_wide_s32}},
    {"mad", "lo", "tttt", SIGNLESS_ROW(multiply_add)},
    {"mad", "wide", "wttw", {multiply_add_wide_u16, multiply_add_wide_s16, multiply_add_wide_u32, multiply_add_wide_s32}},
    {"and", "", "ttt", SIGNLESS_ROW(bit_and)},
    {"or", "", "ttt", SIGNLESS_ROW(bit_or)},
    {"xor", "", "ttt", SIGNLESS_ROW(bit_xor)},
    {"not", "", "tt", SIGNLESS_ROW(bit_not)},
    {"shl", "", "ttu", SIGNLESS_ROW(shift_left)},
    {"shr", "", "ttu", ROW(shift_right)},
    {"setp", "eq", "ptt", ROW(equal)},
    {"setp", "ne", "ptt", ROW(unequal)},
    {"setp", "lt lo", "ptt", ROW(less)},
    {"setp", "le ls", "ptt", ROW(at_most)},
    {"setp", "gt hi", "pttr", ROW(less)},
    {"setp", "ge hs", "pttr", ROW(at_most)},
    {"neg", "", "tt", SIGNLESS_ROW(negate)},
    {"abs", "", "tt", {NULL, absolute_16, NULL, absolute_32, NULL, absolute_64}},
    {"min", "", "ttt", ROW(minimum)},
    {"max", "", "ttt", ROW(maximum)},
    {"div", "", "ttt", ROW(divide)},
    {"rem", "", "ttt", ROW(modulo)},
    {"bfe", "", "ttuu", {NULL, NULL, extract_u32, extract_s32, extract_u64, extract_s64}},
    {"bfi", "", "tttuu", {[2] = insert_32, [4] = insert_64}},
    {"prmt", "", "tttt", {[2] = permute}},
    {"lop3", "", "ttttu", {[2] = logic_3}},
    {"shf", "l", "tttu", {[2] = funnel_left_wrap}},
    {"shf", "r", "tttu", {[2] = funnel_right_wrap}},
    {"popc", "", "ut", {[2] = count_ones_32, [4] = count_ones_64}},
    {"clz", "", "ut", {[2] = leading_zeros_32, [4] = leading_zeros_64}},
    {"brev", "", "tt", {[2] = reverse_32, [4] = reverse_64}},
};

static const struct {
  const char *opcode;
  lane_function *by_sign[2];
} forms_of_halves[] = {
    {"add", {add_16x2, add_16x2}},
    {"min", {minimum_u16x2, minimum_s16x2}},
    {"max", {maximum_u16x2, maximum_s16x2}},
};
// clang-format on

static ptx_type operand_type(char letter, ptx_type type) {
  if (letter == 'w') return type_size(type) == 2 ? U32 : U64;
  return letter == 't' ? type : letter == 'p' ? PRED : U32;
}

static void decode_form(decoder *state, const struct integer_form *form) {
  instruction *op = state->op;
  ptx_type type = take_type(state);
  if (type_is_float(type) || type_size(type) < 2) decode_unknown(state);
  op->compute = form->by_type[type_size(type) / 4 * 2 + type_is_signed(type)];
  if (text_is(state->opcode, "shf") && !take_modifier(state, "wrap")) {
    if (!take_modifier(state, "clamp")) decode_unknown(state);
    op->compute = *form->modifiers == 'l' ? funnel_left_clamp : funnel_right_clamp;
  }
  if (!op->compute) decode_unknown(state);
  read_destination(state, operand_type(form->signature[0], type));
  for (const char *letter = form->signature + 1; *letter; letter++) {
    if (*letter == 'r')
      swap_sources(state);
    else
      read_source(state, operand_type(*letter, type));
  }
}

static bool decode_halves(decoder *state) {
  for (size_t i = 0; i < COUNT_OF(forms_of_halves); i++) {
    const int sign =
        text_is(state->opcode, forms_of_halves[i].opcode) ? take_choice(state, "u16x2 s16x2") : NO_INDEX;
    if (sign == NO_INDEX) continue;
    decode_require(state, 90, 80);
    state->op->compute = forms_of_halves[i].by_sign[sign];
    read_destination(state, B32);
    read_source(state, B32);
    read_source(state, B32);
    return true;
  }
  return false;
}

bool decode_integer(decoder *state) {
  if (decode_halves(state)) return true;
  for (const struct integer_form *form = forms; form < forms + COUNT_OF(forms); form++) {
    if (!text_is(state->opcode, form->opcode)) continue;
    if (*form->modifiers && take_choice(state, form->modifiers) == NO_INDEX) continue;
    decode_form(state, form);
    return true;
  }
  return false;
}
