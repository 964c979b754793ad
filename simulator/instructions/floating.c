/* Floating-point arithmetic. The approximate instructions give the C library's result, and a multiplication
 * is never fused with an addition unless the instruction says so. */
#include "instructions/formats.h"
#include "machine/machine.h"
#include "ptx/decoder.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

#define MATH(name, x) _Generic(x, float : name##f, default : name)
#define BOTH(name, expression)                                                                               \
  UNIFORM_FUNCTION(name##_32, float, expression) UNIFORM_FUNCTION(name##_64, double, expression)
#define TEST(name, expression)                                                                               \
  LANE_FUNCTION(name##_32, uint32_t, float, float, float, truth(expression))                                 \
  LANE_FUNCTION(name##_64, uint32_t, double, double, double, truth(expression))
#define PAIR(name) name##_32, name##_64

/* A NaN loses to a number, and -0 is less than +0. */
#define IS_NEGATIVE(x) (MATH(copysign, x)(1, x) < 0)
#define LESSER (((a < b) | (b != b) | ((a == b) & IS_NEGATIVE(a))) ? a : b)
#define GREATER (((a > b) | (b != b) | ((a == b) & IS_NEGATIVE(b))) ? a : b)

// clang-format off
BOTH(add, a + b)
BOTH(subtract, a - b)
BOTH(multiply, a * b)
BOTH(divide, a / b)
BOTH(multiply_add, MATH(fma, a)(a, b, c))
BOTH(negate, -a)
BOTH(absolute, MATH(fabs, a)(a))
BOTH(copy_sign, MATH(copysign, a)(b, a))
BOTH(minimum, LESSER)
BOTH(maximum, GREATER)
BOTH(minimum_nan, ((a != a) | (b != b)) ? NAN : LESSER)
BOTH(maximum_nan, ((a != a) | (b != b)) ? NAN : GREATER)
BOTH(reciprocal, 1 / a)
BOTH(root, MATH(sqrt, a)(a))
BOTH(reciprocal_root, 1 / MATH(sqrt, a)(a))
/* A card may be 2 ulp off. This moves an inexact result by one, either way, so that nothing relies on less. */
static float rough_exp2(float x) {
  const float power = exp2f(x);
  if (!isnormal(power) || x == floorf(x)) return power;
  return nextafterf(power, fmodf(fabsf(x) * 4096, 2) < 1 ? 0 : FLT_MAX);
}
BOTH(power_of_2, rough_exp2((float)a))
BOTH(hyperbolic_tangent, MATH(tanh, a)(a))
UNIFORM_FUNCTION(logarithm, float, log2f(a))
UNIFORM_FUNCTION(sine, float, sinf(a))
UNIFORM_FUNCTION(cosine, float, cosf(a))
UNIFORM_FUNCTION(divide_roughly, float, fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b)
TEST(equal, a == b)
TEST(differing, (a < b) | (a > b))
TEST(less, a < b)
TEST(at_most, a <= b)
TEST(not_differing, !((a < b) | (a > b)))
TEST(not_equal, a != b)
TEST(not_at_least, !(a >= b))
TEST(not_greater, !(a > b))
TEST(ordered, (a == a) & (b == b))
TEST(unordered, (a != a) | (b != b))
TEST(is_finite, isfinite(a))
TEST(is_infinite, isinf(a))
TEST(is_number, !isnan(a))
TEST(is_nan, isnan(a))

enum { MAY_ROUND = 1, MUST_ROUND = 2, PREDICATE = 4, REVERSED = 8 };

/* The targets are the first that have the form for f16 and for bf16, or 0 for none. The first match wins. */
static const struct float_form {
  const char *opcode, *modifiers;
  int sources, flags, f16_target, bf16_target;
  lane_function *single, *twice;
} forms[] = {
    {"fma", "", 3, MUST_ROUND, 53, 80, PAIR(multiply_add)},
    {"add", "", 2, MAY_ROUND, 53, 90, PAIR(add)},
    {"mul", "", 2, MAY_ROUND, 53, 90, PAIR(multiply)},
    {"sub", "", 2, MAY_ROUND, 53, 90, PAIR(subtract)},
    {"mad", "", 3, MUST_ROUND, 0, 0, PAIR(multiply_add)},
    {"div", "approx", 2, 0, 0, 0, divide_roughly, NULL},
    {"div", "full", 2, 0, 0, 0, divide_32, NULL},
    {"div", "", 2, MUST_ROUND, 0, 0, PAIR(divide)},
    {"neg", "", 1, 0, 53, 80, PAIR(negate)},
    {"abs", "", 1, 0, 53, 80, PAIR(absolute)},
    {"copysign", "", 2, 0, 0, 0, PAIR(copy_sign)},
    {"min", "NaN", 2, 0, 80, 80, PAIR(minimum_nan)},
    {"max", "NaN", 2, 0, 80, 80, PAIR(maximum_nan)},
    {"min", "", 2, 0, 80, 80, PAIR(minimum)},
    {"max", "", 2, 0, 80, 80, PAIR(maximum)},
    {"rcp", "approx", 1, 0, 0, 0, PAIR(reciprocal)},
    {"rcp", "", 1, MUST_ROUND, 0, 0, PAIR(reciprocal)},
    {"sqrt", "approx", 1, 0, 0, 0, root_32, NULL},
    {"sqrt", "", 1, MUST_ROUND, 0, 0, PAIR(root)},
    {"rsqrt", "approx", 1, 0, 0, 0, PAIR(reciprocal_root)},
    {"ex2", "approx", 1, 0, 75, 90, PAIR(power_of_2)},
    {"tanh", "approx", 1, 0, 75, 90, PAIR(hyperbolic_tangent)},
    {"lg2", "approx", 1, 0, 0, 0, logarithm, NULL},
    {"sin", "approx", 1, 0, 0, 0, sine, NULL},
    {"cos", "approx", 1, 0, 0, 0, cosine, NULL},
    {"setp", "eq", 2, PREDICATE, 53, 90, PAIR(equal)},
    {"setp", "ne", 2, PREDICATE, 53, 90, PAIR(differing)},
    {"setp", "lt", 2, PREDICATE, 53, 90, PAIR(less)},
    {"setp", "le", 2, PREDICATE, 53, 90, PAIR(at_most)},
    {"setp", "gt", 2, PREDICATE | REVERSED, 53, 90, PAIR(less)},
    {"setp", "ge", 2, PREDICATE | REVERSED, 53, 90, PAIR(at_most)},
    {"setp", "equ", 2, PREDICATE, 53, 90, PAIR(not_differing)},
    {"setp", "neu", 2, PREDICATE, 53, 90, PAIR(not_equal)},
    {"setp", "ltu", 2, PREDICATE, 53, 90, PAIR(not_at_least)},
    {"setp", "leu", 2, PREDICATE, 53, 90, PAIR(not_greater)},
    {"setp", "gtu", 2, PREDICATE | REVERSED, 53, 90, PAIR(not_at_least)},
    {"setp", "geu", 2, PREDICATE | REVERSED, 53, 90, PAIR(not_greater)},
    {"setp", "num", 2, PREDICATE, 53, 90, PAIR(ordered)},
    {"setp", "nan", 2, PREDICATE, 53, 90, PAIR(unordered)},
    {"testp", "finite", 1, PREDICATE, 0, 0, PAIR(is_finite)},
    {"testp", "infinite", 1, PREDICATE, 0, 0, PAIR(is_infinite)},
    {"testp", "number", 1, PREDICATE, 0, 0, PAIR(is_number)},
    {"testp", "notanumber", 1, PREDICATE, 0, 0, PAIR(is_nan)},
};
// clang-format on

/* f32 or f64 with a directed rounding, .ftz or .sat. */
VECTORIZED static void run_modified(warp *self, instruction *op, uint32_t mask) {
  static const int host_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  (void)mask;
  bool flush = (op->mode & MODE_FLUSH) && op->source_type == F32;
  uint32_t flushed[3][LANES], *result = lanes_of(self, op, 0);
  const void *sources[3] = {result, result, result};
  for (int index = 0; index < op->operand_count - 1; index++) {
    const uint32_t *source = sources[index] = lanes_of(self, op, index + 1);
    if (!flush) continue;
    EACH_LANE(lane) flushed[index][lane] = flush_subnormal(source[lane]);
    sources[index] = flushed[index];
  }
  if (op->mode & MODE_ROUNDING) fesetround(host_modes[op->mode & MODE_ROUNDING]);
  op->compute(result, sources[0], sources[1], sources[2], result);
  if (op->mode & MODE_ROUNDING) fesetround(FE_TONEAREST);
  if (flush && op->type == F32) EACH_LANE(lane) result[lane] = flush_subnormal(result[lane]);
  if (op->mode & MODE_SATURATE) {
    float *numbers = (float *)result;
    EACH_LANE(lane) numbers[lane] = numbers[lane] > 1 ? 1 : numbers[lane] > 0 ? numbers[lane] : 0;
  }
}

/* The 16-bit types compute in f64, and round once at the end. */
static void run_half(warp *self, instruction *op, uint32_t mask) {
  ptx_type element = element_type(op->source_type);
  uint32_t packed[LANES] = {0};
  for (unsigned shift = 0; shift < 8 * type_size(op->source_type); shift += 16) {
    double sources[3][LANES] = {{0}}, results[LANES];
    for (int index = 1; index < op->operand_count; index++) ACTIVE_LANES(lane, mask)
    sources[index - 1][lane] = float_decode(read_lane(self, op, index, lane) >> shift, element);
    op->compute(op->type == PRED ? (void *)packed : results, sources[0], sources[1], sources[2], sources[2]);
    if (op->type == PRED) break;
    ACTIVE_LANES(lane, mask)
    packed[lane] |= (uint32_t)float_encode(results[lane], element, ROUND_EVEN) << shift;
  }
  memcpy(lanes_of(self, op, 0), packed, sizeof packed);
}

static void decode_half(decoder *state, const struct float_form *form) {
  instruction *op = state->op;
  int target = element_type(op->source_type) == F16 ? form->f16_target : form->bf16_target;
  if (!target || op->mode || (op->type == PRED && type_size(op->source_type) == 4)) decode_unknown(state);
  decode_require(state, target, target >= 80 ? 70 : 60);
  op->execute = run_half;
}

static void decode_form(decoder *state, const struct float_form *form) {
  instruction *op = state->op;
  ptx_type type = op->source_type = take_type(state);
  op->type = form->flags & PREDICATE ? PRED : type;
  op->compute = type == F32 ? form->single : form->twice;
  int mode = form->flags & (MAY_ROUND | MUST_ROUND) ? take_choice(state, FLOAT_ROUNDINGS) : NO_INDEX;
  if (!op->compute || type == TF32 || (mode == NO_INDEX && (form->flags & MUST_ROUND))) decode_unknown(state);
  op->mode = (mode == NO_INDEX ? ROUND_EVEN : mode) | (take_modifier(state, "ftz") ? MODE_FLUSH : 0);
  if (op->type == F32 && take_modifier(state, "sat")) op->mode |= MODE_SATURATE;
  if (!strcmp(form->modifiers, "NaN")) decode_require(state, 80, 70);
  if (!strcmp(form->opcode, "tanh")) decode_require(state, 75, 70);
  if (type != F32 && type != F64)
    decode_half(state, form);
  else if (op->mode)
    op->execute = run_modified;
  read_destination(state, op->type);
  for (int index = 0; index < form->sources; index++) read_source(state, type);
  if (form->flags & REVERSED) swap_sources(state);
}

bool decode_floating(decoder *state) {
  if (!state->modifier_count || !type_is_float(type_named(state->modifiers[state->modifier_count - 1])))
    return false;
  for (const struct float_form *form = forms; form < forms + COUNT_OF(forms); form++) {
    if (!text_is(state->opcode, form->opcode) || (*form->modifiers && !take_modifier(state, form->modifiers)))
      continue;
    decode_form(state, form);
    return true;
  }
  return false;
}
