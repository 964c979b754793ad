/* DequantizePacked: the blocks that GGUF files hold weights in. Each format is a function from a block's
 * bytes to one of its elements. Integers here are i32. */
#include "frontend/onnx/node.h"

#include <string.h>

/* The element that is being decoded. */
typedef struct place {
  builder *t;
  value *bytes;
  const expr *block; /* its first byte */
  const expr *element;
} place;

/* Integers */

static ir_value *by_number(const place *p, ir_opcode opcode, ir_value *x, int number) {
  return build_binary(p->t->b, opcode, x, scalar_like(p->t, x, number));
}

static ir_value *bits_of(const place *p, ir_value *x, const expr *first, int count) {
  x = build_binary(p->t->b, OP_SHRUI, x, scalar_of_index(p->t, first, DTYPE_I32));
  return by_number(p, OP_ANDI, x, (1 << count) - 1);
}

static ir_value *joined(const place *p, ir_value *low, ir_value *high, int low_bits) {
  return build_binary(p->t->b, OP_ORI, low, by_number(p, OP_SHLI, high, low_bits));
}

/* Which run of `length` elements this one is in. */
static const expr *run_of(const place *p, int length) { return expr_div_int(p->element, length); }

/* Item `index` of an array of little-endian integers at `offset`. */
static ir_value *word(const place *p, int offset, int bytes, const expr *index) {
  const expr *first = expr_add(p->block, expr_mul_int(index, bytes));
  ir_value *x = NULL;
  for (int i = 0; i < bytes; i++) {
    const dim_list point = dims_of(expr_add_int(first, offset + i));
    ir_value *byte = value_load_as(p->t, p->bytes, &point, DTYPE_I32);
    x = i ? joined(p, x, byte, 8 * i) : byte;
  }
  return x;
}

static ir_value *signed_byte(const place *p, int offset, const expr *index) {
  return by_number(p, OP_SHRSI, by_number(p, OP_SHLI, word(p, offset, 1, index), 24), 24);
}

/* Item `index` of an array of fields at `offset`. They fill the lowest `bits` of `stripe` bytes, then the
 * next bits of the same bytes, and so on until those are full. */
static ir_value *field(const place *p, int offset, int bits, int stripe, const expr *index) {
  const expr *layer = expr_div_int(index, stripe);
  const expr *byte =
      expr_add(expr_mul_int(expr_div_int(layer, 8 / bits), stripe), expr_mod_int(index, stripe));
  return bits_of(p, word(p, offset, 1, byte), expr_mul_int(expr_mod_int(layer, 8 / bits), bits), bits);
}

static ir_value *own_field(const place *p, int offset, int bits, int stripe) {
  return field(p, offset, bits, stripe, p->element);
}

static ir_value *look_up(const place *p, const int8_t *table, int count, ir_value *index) {
  value *items = value_of_constant(
      p->t, &(host_tensor){"", DTYPE_I8, 1, {count}, {(const uint8_t *)table, (size_t)count}});
  const dim_list point = dims_of(expr_min_int(expr_max_int(scalar_to_index(p->t, index), 0), count - 1));
  return value_load_as(p->t, items, &point, DTYPE_I32);
}

/* Floats */

static ir_value *half_of_bits(const place *p, ir_value *bits) {
  return scalar_widen(
      p->t, build_cast(p->t->b, OP_BITCAST, build_cast(p->t->b, OP_TRUNCI, bits, ELEMENT_I16), ELEMENT_F16));
}

static ir_value *half(const place *p, int offset) {
  return half_of_bits(p, word(p, offset, 2, size_of(p->t, 0)));
}
static ir_value *as_real(const place *p, ir_value *x) {
  return scalar_convert(p->t, x, DTYPE_I32, DTYPE_F32);
}

/* unit * (count - zero) */
static ir_value *steps(const place *p, ir_value *unit, ir_value *count, int zero) {
  return times(p->t, unit, as_real(p, by_number(p, OP_SUBI, count, zero)));
}

/* Formats with one scale for a block */

static ir_value *q1_0(const place *p) {
  return steps(p, half(p, 0), by_number(p, OP_SHLI, own_field(p, 2, 1, 1), 1), 1);
}
static ir_value *q2_0(const place *p) { return steps(p, half(p, 0), own_field(p, 2, 2, 1), 1); }
static ir_value *tq2_0(const place *p) { return steps(p, half(p, 64), own_field(p, 0, 2, 32), 1); }
static ir_value *q4_0(const place *p) { return steps(p, half(p, 0), own_field(p, 2, 4, 16), 8); }
static ir_value *q4_1(const place *p) {
  return plus(p->t, steps(p, half(p, 0), own_field(p, 4, 4, 16), 0), half(p, 2));
}

static ir_value *five_bits(const place *p, int offset) {
  ir_value *low = own_field(p, offset + 4, 4, 16);
  return joined(p, low, own_field(p, offset, 1, 1), 4);
}

static ir_value *q5_0(const place *p) { return steps(p, half(p, 0), five_bits(p, 2), 16); }
static ir_value *q5_1(const place *p) {
  return plus(p->t, steps(p, half(p, 0), five_bits(p, 4), 0), half(p, 2));
}
static ir_value *q8_0(const place *p) { return steps(p, half(p, 0), signed_byte(p, 2, p->element), 0); }
static ir_value *q8_1(const place *p) { return steps(p, half(p, 0), signed_byte(p, 4, p->element), 0); }

static ir_value *q8_k(const place *p) {
  ir_value *unit = build_cast(p->t->b, OP_BITCAST, word(p, 0, 4, size_of(p->t, 0)), ELEMENT_F32);
  return steps(p, unit, signed_byte(p, 4, p->element), 0);
}

/* A byte is a fraction of 256 whose digits in base 3 are elements. A block has three stripes of them. */
static ir_value *tq1_0(const place *p) {
  static const int8_t powers[] = {1, 3, 9, 27, 81};
  static const struct { int first, offset, stripe; } parts[] = {{240, 48, 4}, {160, 32, 16}, {0, 0, 32}};
  ir_value *fraction = NULL;
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    const expr *index = expr_max_int(expr_add_int(p->element, -parts[i].first), 0);
    ir_value *digit = scalar_of_index(p->t, expr_div_int(index, parts[i].stripe), DTYPE_I32);
    ir_value *byte = word(p, parts[i].offset, 1, expr_mod_int(index, parts[i].stripe));
    byte = build_binary(p->t->b, OP_MULI, byte, look_up(p, powers, COUNT_OF(powers), digit));
    fraction = i ? build_select(p->t->b, build_less(p->t->b, p->element, size_of(p->t, parts[i - 1].first)),
                                byte, fraction)
                 : byte;
  }
  fraction = by_number(p, OP_MULI, by_number(p, OP_ANDI, fraction, UINT8_MAX), 3);
  return steps(p, half(p, 52), by_number(p, OP_SHRUI, fraction, 8), 1);
}

/* Formats whose runs of 16 or 32 elements have small scales of their own */

static ir_value *q2_k(const place *p) {
  ir_value *unit = steps(p, half(p, 80), field(p, 0, 4, 16, run_of(p, 16)), 0);
  ir_value *depth = steps(p, half(p, 82), field(p, 0, 4, 16, expr_add_int(run_of(p, 16), 16)), 0);
  return minus(p->t, steps(p, unit, own_field(p, 16, 2, 32), 0), depth);
}

static ir_value *q3_k(const place *p) {
  ir_value *scale = joined(p, field(p, 96, 4, 8, run_of(p, 16)), field(p, 104, 2, 4, run_of(p, 16)), 4);
  ir_value *code = joined(p, own_field(p, 32, 2, 32), own_field(p, 0, 1, 32), 2);
  return steps(p, steps(p, half(p, 108), scale, 32), code, 4);
}

/* The run's unit if `which` is 0, and its depth below 0 if that is 1. Each counts 6 bits of the block's own.
 * Those of the first four runs fill the low bits of a byte, and the others borrow their high bits. */
static ir_value *six_bit_scale(const place *p, int which) {
  const expr *run = run_of(p, 32), *index = expr_add_int(expr_mod_int(run, 4), INT64_C(4) * which);
  ir_value *byte = word(p, 4, 1, index), *early = by_number(p, OP_ANDI, byte, 63);
  ir_value *late = joined(p, field(p, 12, 4, 4, index), by_number(p, OP_SHRUI, byte, 6), 4);
  ir_value *count = build_select(p->t->b, build_less(p->t->b, run, size_of(p->t, 4)), early, late);
  return steps(p, half(p, 2 * which), count, 0);
}

static ir_value *with_six_bit_scales(const place *p, ir_value *code) {
  ir_value *height = steps(p, six_bit_scale(p, 0), code, 0);
  return minus(p->t, height, six_bit_scale(p, 1));
}

static ir_value *q4_k(const place *p) { return with_six_bit_scales(p, own_field(p, 16, 4, 32)); }
static ir_value *q5_k(const place *p) {
  return with_six_bit_scales(p, joined(p, own_field(p, 48, 4, 32), own_field(p, 16, 1, 32), 4));
}

static ir_value *q6_k(const place *p) {
  ir_value *unit = steps(p, half(p, 208), signed_byte(p, 192, run_of(p, 16)), 0);
  return steps(p, unit, joined(p, own_field(p, 0, 4, 64), own_field(p, 128, 2, 32), 4), 32);
}

/* Formats whose nibbles name uneven levels */

static ir_value *uneven_steps(const place *p, ir_value *unit, int offset) {
  static const int8_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return steps(p, unit, look_up(p, levels, COUNT_OF(levels), own_field(p, offset, 4, 16)), 0);
}

static ir_value *iq4_nl(const place *p) { return uneven_steps(p, half(p, 0), 2); }

static ir_value *iq4_xs(const place *p) {
  ir_value *scale = joined(p, field(p, 4, 4, 1, run_of(p, 32)), field(p, 2, 2, 1, run_of(p, 32)), 4);
  return uneven_steps(p, steps(p, half(p, 0), scale, 32), 8);
}

/* The code is a float4_e2m1fn, but for having no -0. */
static ir_value *float4_steps(const place *p, ir_value *half_unit, ir_value *code) {
  static const int8_t doubled[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return steps(p, half_unit, look_up(p, doubled, COUNT_OF(doubled), code), 0);
}

/* Its scale is a float8_e8m0fnu that has no NaN. */
static ir_value *mxfp4(const place *p) {
  ir_value *power = word(p, 0, 1, size_of(p->t, 0));
  ir_value *subnormal = by_number(p, OP_SHLI, by_number(p, OP_ADDI, power, 1), 21);
  ir_value *normal = by_number(p, OP_SHLI, by_number(p, OP_SUBI, power, 1), 23);
  ir_value *bits = build_binary(p->t->b, OP_MAXSI, subnormal, normal);
  return float4_steps(p, build_cast(p->t->b, OP_BITCAST, bits, ELEMENT_F32), own_field(p, 1, 4, 16));
}

/* Its scales are float8_e4m3fn without a sign. The code 0x7f means 0, and 0xff is a number like the rest. */
static ir_value *nvfp4(const place *p) {
  ir_value *code = word(p, 0, 1, run_of(p, 16));
  ir_value *is_zero = scalar_equal(p->t, code, scalar_like(p->t, code, 0x7f));
  ir_value *unit =
      scaled(p->t, half_of_bits(p, by_number(p, OP_SHLI, by_number(p, OP_ANDI, code, 0x7f), 7)), 128);
  return float4_steps(p, build_select(p->t->b, is_zero, scalar_like(p->t, unit, 0), unit),
                      own_field(p, 4, 4, 8));
}

/* Formats in which a run of 4 or 8 elements is an entry of a codebook */

typedef struct codebook {
  int width; /* the elements of an entry, whose 16 bits choose a level for each */
  int8_t levels[8];
  const uint16_t *entries;
  int count;
} codebook;

#define LEVELS(...)                                                                                          \
  { __VA_ARGS__ }
#define CODEBOOK(name, width, levels, ...)                                                                   \
  static const uint16_t name##_entries[] = {__VA_ARGS__};                                                    \
  static const codebook name = {width, LEVELS levels, name##_entries, COUNT_OF(name##_entries)};
#include "frontend/onnx/generated/codebooks.def"

static ir_value *level_in(const place *p, const codebook *book, ir_value *entry) {
  const int bits = 16 / book->width, count = book->count * book->width;
  int8_t *table = ARENA_NEW(p->t->pool, int8_t, (size_t)count);
  for (int i = 0; i < count; i++)
    table[i] = book->levels[book->entries[i / book->width] >> i % book->width * bits & ((1 << bits) - 1)];
  ir_value *within = scalar_of_index(p->t, expr_mod_int(p->element, book->width), DTYPE_I32);
  return look_up(p, table, count, joined(p, within, entry, __builtin_ctz((unsigned)book->width)));
}

/* unit * (2 * count + 1) */
static ir_value *odd_steps(const place *p, ir_value *unit, ir_value *count) {
  return steps(p, unit, by_number(p, OP_SHLI, count, 1), -1);
}

static ir_value *signed_steps(const place *p, ir_value *unit, ir_value *level, ir_value *is_negative) {
  return steps(p, steps(p, unit, level, 0), by_number(p, OP_MULI, is_negative, -2), -1);
}

/* Of eight elements, an even number are negative, so seven bits say which. */
static ir_value *even_sign(const place *p, ir_value *seven) {
  ir_value *parity = seven;
  for (int distance = 4; distance; distance /= 2)
    parity = build_binary(p->t->b, OP_XORI, parity, by_number(p, OP_SHRUI, parity, distance));
  return bits_of(p, joined(p, seven, parity, 7), expr_mod_int(p->element, 8), 1);
}

/* `extras` serves 32 elements: four times seven signs, and a scale in the last four bits. */
static ir_value *with_extras(const place *p, double fraction, ir_value *level, ir_value *extras) {
  ir_value *unit = odd_steps(p, scaled(p->t, half(p, 0), fraction), by_number(p, OP_SHRUI, extras, 28));
  return signed_steps(p, unit, level,
                      even_sign(p, bits_of(p, extras, expr_mul_int(expr_mod_int(run_of(p, 8), 4), 7), 7)));
}

static ir_value *iq2_xxs(const place *p) {
  const expr *pair = expr_mul_int(run_of(p, 32), 2);
  ir_value *entry = word(p, 2, 1, expr_add(expr_mul_int(pair, 4), expr_mod_int(run_of(p, 8), 4)));
  return with_extras(p, 0.125, level_in(p, &iq2xxs_grid, entry), word(p, 6, 4, pair));
}

static ir_value *iq3_xxs(const place *p) {
  ir_value *level = level_in(p, &iq3xxs_grid, word(p, 2, 1, run_of(p, 4)));
  return with_extras(p, 0.25, level, word(p, 66, 4, run_of(p, 32)));
}

static ir_value *two_bit_unit(const place *p, int offset) {
  return odd_steps(p, scaled(p->t, half(p, 0), 0.125), field(p, offset, 4, 1, run_of(p, 16)));
}

static ir_value *iq2_xs(const place *p) {
  ir_value *code = word(p, 2, 2, run_of(p, 8)),
           *level = level_in(p, &iq2xs_grid, by_number(p, OP_ANDI, code, 511));
  return signed_steps(p, two_bit_unit(p, 66), level, even_sign(p, by_number(p, OP_SHRUI, code, 9)));
}

static ir_value *iq2_s(const place *p) {
  ir_value *entry = joined(p, word(p, 2, 1, run_of(p, 8)), field(p, 66, 2, 1, run_of(p, 8)), 8);
  return signed_steps(p, two_bit_unit(p, 74), level_in(p, &iq2s_grid, entry), own_field(p, 34, 1, 1));
}

static ir_value *iq3_s(const place *p) {
  ir_value *entry = joined(p, word(p, 2, 1, run_of(p, 4)), field(p, 66, 1, 1, run_of(p, 4)), 8);
  ir_value *unit = odd_steps(p, half(p, 0), field(p, 106, 4, 1, run_of(p, 32)));
  return signed_steps(p, unit, level_in(p, &iq3s_grid, entry), own_field(p, 74, 1, 1));
}

/* The levels are -1, 0 and 1, each moved up or down by an eighth. */
static ir_value *nudged_steps(const place *p, ir_value *unit, ir_value *entry, ir_value *is_lowered) {
  ir_value *eighths = by_number(p, OP_SHLI, level_in(p, &iq1s_grid, entry), 3);
  eighths = build_binary(p->t->b, OP_SUBI, eighths, by_number(p, OP_SHLI, is_lowered, 1));
  return steps(p, scaled(p->t, unit, 0.125), eighths, -1);
}

static ir_value *triplet(const place *p, ir_value *x, const expr *run) {
  return bits_of(p, x, expr_mul_int(expr_mod_int(run, 4), 3), 3);
}

static ir_value *iq1_s(const place *p) {
  ir_value *extras = word(p, 34, 2, run_of(p, 32));
  ir_value *entry = joined(p, word(p, 2, 1, run_of(p, 8)), triplet(p, extras, run_of(p, 8)), 8);
  ir_value *unit = odd_steps(p, half(p, 0), bits_of(p, extras, size_of(p->t, 12), 3));
  return nudged_steps(p, unit, entry, by_number(p, OP_SHRUI, extras, 15));
}

/* The block's scale is spread over the top four bits of the four words that hold the runs' scales. */
static ir_value *iq1_m(const place *p) {
  ir_value *bits = scalar_constant(p->t, DTYPE_I32, 0), *extras = field(p, 32, 4, 1, run_of(p, 8));
  for (int i = 0; i < 4; i++) bits = joined(p, bits, field(p, 48, 4, 1, size_of(p->t, 4 * i + 3)), 4 * i);
  ir_value *entry = joined(p, word(p, 0, 1, run_of(p, 8)), by_number(p, OP_ANDI, extras, 7), 8);
  ir_value *unit =
      odd_steps(p, half_of_bits(p, bits), triplet(p, word(p, 48, 2, run_of(p, 64)), run_of(p, 16)));
  return nudged_steps(p, unit, entry, by_number(p, OP_SHRUI, extras, 3));
}

/* The op */

typedef struct block_format {
  const char *name;
  ir_value *(*decode)(const place *p);
  int elements, bytes;
} block_format;

#define FORMAT(name, elements, bytes)                                                                        \
  { "gguf:" #name, name, elements, bytes }
static const block_format formats[] = {
    FORMAT(q1_0, 128, 18),    FORMAT(q2_0, 64, 18),    FORMAT(q4_0, 32, 18),     FORMAT(q4_1, 32, 20),
    FORMAT(q5_0, 32, 22),     FORMAT(q5_1, 32, 24),    FORMAT(q8_0, 32, 34),     FORMAT(q8_1, 32, 36),
    FORMAT(q2_k, 256, 84),    FORMAT(q3_k, 256, 110),  FORMAT(q4_k, 256, 144),   FORMAT(q5_k, 256, 176),
    FORMAT(q6_k, 256, 210),   FORMAT(q8_k, 256, 292),  FORMAT(iq1_s, 256, 50),   FORMAT(iq1_m, 256, 56),
    FORMAT(iq2_xxs, 256, 66), FORMAT(iq2_xs, 256, 74), FORMAT(iq2_s, 256, 82),   FORMAT(iq3_xxs, 256, 98),
    FORMAT(iq3_s, 256, 110),  FORMAT(iq4_nl, 32, 18),  FORMAT(iq4_xs, 256, 136), FORMAT(tq1_0, 256, 54),
    FORMAT(tq2_0, 256, 66),   FORMAT(mxfp4, 32, 17),   FORMAT(nvfp4, 64, 36)};

static const block_format *read_format(builder *t, node *n) {
  const char *name = node_string(n, "format", "");
  for (size_t i = 0; i < COUNT_OF(formats); i++)
    if (strcmp(formats[i].name, name) == 0) return &formats[i];
  op_refuse(t, "format = '%s' is not supported", name);
}

value *import_dequantize_packed(builder *t, node *n) {
  value *bytes = n->inputs[0];
  const block_format *format = read_format(t, n);
  const data_type dtype = node_dtype(n, "output_dtype", DTYPE_F32);
  if (bytes->dtype != DTYPE_U8 || !dtype_is_float(dtype)) op_fail(t, "it takes uint8, and gives floats");
  const int_list sizes = node_ints(n, "shape");
  if (!sizes.count || sizes.at[sizes.count - 1] % format->elements)
    op_fail(t, "its shape must end in a multiple of %d", format->elements);
  dim_list shape = {0};
  for (int i = 0; i < sizes.count; i++)
    dims_append(t, &shape, size_require_valid(t, size_of(t, sizes.at[i])));
  const dim_list blocks = {
      2, {expr_div_int(size_product(t, &shape), format->elements), size_of(t, format->elements)}};
  value_expect_shape(t, bytes, dims_of(expr_mul_int(blocks.at[0], format->bytes)),
                     "the given and needed numbers of bytes");
  const dim_list point = begin_tensor(t, &blocks);
  ir_value *element =
      format->decode(&(place){t, bytes, expr_mul_int(point.at[0], format->bytes), point.at[1]});
  return value_reshaped(t, end_tensor(t, dtype, scalar_convert(t, element, DTYPE_F32, dtype)), &shape);
}
