/* Reads types. One that cannot be handled is still read, so that one message can name all of them. */
#include "frontend/dialect/program.h"
#include "midend/text/literal.h"
#include "midend/text/number.h"

#include <string.h>

enum { MAX_TUPLE_TENSORS = 1 << 16, MAX_ALIAS_CHAIN = 200 };

static const struct {
  const char *name;
  data_type dtype;
} element_names[] = {{"f32", DTYPE_F32},
                     {"i32", DTYPE_I32},
                     {"i1", DTYPE_BOOL},
                     {"i64", DTYPE_I64},
                     {"f16", DTYPE_F16},
                     {"bf16", DTYPE_BF16},
                     {"f64", DTYPE_F64},
                     {"index", DTYPE_I64},
                     {"i2", DTYPE_I2},
                     {"i4", DTYPE_I4},
                     {"i8", DTYPE_I8},
                     {"i16", DTYPE_I16},
                     {"ui2", DTYPE_U2},
                     {"ui4", DTYPE_U4},
                     {"ui8", DTYPE_U8},
                     {"ui16", DTYPE_U16},
                     {"ui32", DTYPE_U32},
                     {"ui64", DTYPE_U64},
                     {"si8", DTYPE_I8},
                     {"si16", DTYPE_I16},
                     {"si32", DTYPE_I32},
                     {"si64", DTYPE_I64},
                     {"u2", DTYPE_U2},
                     {"u4", DTYPE_U4},
                     {"u8", DTYPE_U8},
                     {"u16", DTYPE_U16},
                     {"u32", DTYPE_U32},
                     {"f8E4M3FN", DTYPE_E4M3},
                     {"f8E4M3FNUZ", DTYPE_E4M3_UZ},
                     {"f8E5M2", DTYPE_E5M2},
                     {"f8E5M2FNUZ", DTYPE_E5M2_UZ},
                     {"f8E8M0FNU", DTYPE_E8M0},
                     {"f4E2M1FN", DTYPE_E2M1},
                     {"f6E2M3FN", DTYPE_E2M3},
                     {"f6E3M2FN", DTYPE_E3M2}};

const char *behind_aliases(const source_program *program, const char *at) {
  for (int chain = 0; *at == '#' || *at == '!'; chain++) {
    const char *definition = map_get_bytes(&program->aliases, at, 1 + scan_word_length(at + 1));
    if (!definition) break;
    if (definition > at) scan_fail(&program->text, at, "this alias is used before it is defined");
    if (chain == MAX_ALIAS_CHAIN)
      scan_fail(&program->text, at, "aliases are nested deeper than the limit of %d", MAX_ALIAS_CHAIN);
    at = definition;
  }
  return at;
}

static void read_plain_element(scanner *in, source_type *type) {
  for (size_t i = 0; i < COUNT_OF(element_names); i++) {
    if (!scan_accept_word(in, element_names[i].name)) continue;
    type->dtype = element_names[i].dtype;
    type->bits = type->dtype == DTYPE_BOOL ? 1 : dtype_bits(type->dtype);
    return;
  }
  type->dtype = DTYPE_I64;
  type->bits = 48;
  if (scan_accept_word(in, "i48")) return;
  const char *at = in->at;
  if (*at == '!')
    scan_name(in, '!', "a type");
  else
    scan_word(in, "a type");
  type->unsupported = arena_format(in->pool, "the type %.*s", (int)(in->token_end - at), at);
  if (*in->at == '<') scan_skip_brackets(in);
}

static void read_scale(scanner *in, quantized_type *q) {
  const char *at = in->at;
  const double scale = number_real_of_bits(ELEMENT_F64, scan_element_bits(in, ELEMENT_F64));
  if (!(scale > 0)) scan_fail(in, at, "a scale must be positive");
  const int64_t zero = scan_accept(in, ':') ? scan_integer(in) : 0;
  VEC_PUSH(in->pool, &q->scales, scale);
  VEC_PUSH(in->pool, &q->zeros, zero);
}

static void read_quantized(scanner *in, source_type *type) {
  const scanner start = *in;
  quantized_type *q = ARENA_NEW(in->pool, quantized_type, 1);
  source_type expressed = {0};
  scan_expect(in, '<');
  read_plain_element(in, type);
  const bool is_unsigned = dtype_is_unsigned(type->dtype);
  q->min = is_unsigned ? 0 : -(INT64_C(1) << (type->bits > 48 ? 48 : type->bits - 1));
  q->max = q->min + (INT64_C(1) << (type->bits > 48 ? 49 : type->bits)) - 1;
  if (scan_accept(in, '<')) {
    const int64_t least = q->min, most = q->max;
    q->min = scan_integer(in);
    scan_expect(in, ':');
    q->max = scan_integer(in);
    scan_expect(in, '>');
    if (q->min < least || q->min > q->max || q->max > most)
      scan_fail(in, start.at, "this range does not fit the type");
  }
  scan_expect(in, ':');
  read_plain_element(in, &expressed);
  const bool has_axis = scan_accept(in, ':');
  if (*in->at == '{' || type->unsupported || type->bits == 1 || type->bits > 48 ||
      dtype_is_float(type->dtype) || dtype_is_coded(type->dtype) || !dtype_is_float(expressed.dtype)) {
    type->unsupported =
        *in->at == '{' ? "quantized types with blocks" : "quantized types that are not integers for floats";
    *in = start;
    scan_skip_brackets(in);
    return;
  }
  const int64_t axis = has_axis ? scan_integer(in) : UNKNOWN;
  if (has_axis && (axis < 0 || axis >= MAX_RANK))
    scan_fail(in, start.at, "the quantized axis is out of range");
  q->axis = (int)axis;
  q->expressed = expressed.dtype;
  scan_expect(in, ',');
  if (has_axis) scan_expect(in, '{');
  do read_scale(in, q);
  while (has_axis && scan_list_continues(in, '}', 1));
  scan_expect(in, '>');
  type->quantized = q;
}

static void read_dims(scanner *in, source_type *type) {
  if (scan_accept(in, '*')) {
    type->rank = UNKNOWN;
    scan_expect(in, 'x');
    return;
  }
  for (int64_t count = 1; *in->at == '?' || scan_is_digit(*in->at); scan_expect(in, 'x')) {
    const char *at = in->at;
    if (type->rank == MAX_RANK) scan_fail(in, at, "the rank is over the limit of %d", MAX_RANK);
    const uint64_t size = *at == '?' ? 1 : scan_digits(in, false);
    if (__builtin_mul_overflow(count, size ? size : 1, &count) || count > INT64_MAX / 16)
      scan_fail(in, at, "the size of this type does not fit 64 bits");
    type->dims[type->rank++] = *at == '?' ? UNKNOWN : (int64_t)size;
    scan_advance(in, *at == '?');
  }
}

static void read_tensor_type(source_program *program, scanner *in, source_type *type) {
  scan_expect(in, '<');
  read_dims(in, type);
  const char *at = in->at;
  const source_type *element = scan_type(program, in);
  if (element->rank || element->is_tuple) scan_fail(in, at, "expected the type of an element");
  type->dtype = element->dtype;
  type->bits = element->bits;
  type->unsupported = element->unsupported;
  const quantized_type *q = type->quantized = element->quantized;
  if (q && q->axis != UNKNOWN && type->rank != UNKNOWN &&
      (q->axis >= type->rank ||
       (type->dims[q->axis] != UNKNOWN && type->dims[q->axis] != (int64_t)q->scales.count)))
    scan_fail(in, at, "there must be a scale for each position along the quantized axis");
  if (scan_accept(in, ',')) skip_attribute(in); /* an encoding, such as the bounds of dynamic sizes */
  scan_expect(in, '>');
}

static void read_tuple(source_program *program, scanner *in, source_type *type) {
  type->is_tuple = true;
  type->tensor_count = 0;
  for (scan_expect(in, '<'); scan_list_continues(in, '>', type->items.count);) {
    const source_type *item = scan_type(program, in);
    type->tensor_count += item->tensor_count;
    if (type->tensor_count > MAX_TUPLE_TENSORS)
      scan_fail(in, in->token_end, "a tuple holds more tensors than the limit of %d", MAX_TUPLE_TENSORS);
    VEC_PUSH(in->pool, &type->items, item);
  }
}

static const source_type *read_aliased_type(source_program *program, scanner *in, const char *definition) {
  const source_type *type = map_get(&program->decoded, definition - 1); /* no attribute starts there */
  scanner there = *in;
  there.at = definition;
  if (!type) map_put(&program->decoded, definition - 1, type = scan_type(program, &there));
  scan_name(in, *in->at, "a type");
  return type;
}

const source_type *scan_type(source_program *program, scanner *in) {
  const char *definition = behind_aliases(program, in->at);
  if (definition != in->at) return read_aliased_type(program, in, definition);
  source_type *type = ARENA_NEW(in->pool, source_type, 1);
  type->tensor_count = 1;
  scan_enter(in);
  if (scan_accept_word(in, "tensor")) {
    read_tensor_type(program, in, type);
  } else if (scan_accept_word(in, "tuple")) {
    read_tuple(program, in, type);
  } else if (scan_accept_word(in, "!quant.uniform")) {
    read_quantized(in, type);
  } else if (scan_accept_word(in, "!stablehlo.token")) {
    *type = (source_type){DTYPE_BOOL, 1, 1, .tensor_count = 1};
  } else if (scan_accept_word(in, "!tosa.shape")) {
    scan_expect(in, '<');
    *type = (source_type){DTYPE_I64, 64, 1, {scan_integer(in)}, .tensor_count = 1};
    if (type->dims[0] < 0 || type->dims[0] > UINT8_MAX) scan_fail(in, in->token_end, "this is not a rank");
    scan_expect(in, '>');
  } else {
    read_plain_element(in, type);
  }
  scan_leave(in);
  return type;
}

const char *source_type_text(arena *pool, const source_type *type) {
  text out = {.pool = pool};
  text_format(&out, "%s[%s", dtype_name(type->dtype), type->rank == UNKNOWN ? "..." : "");
  for (int i = 0; i < type->rank; i++) {
    text_add(&out, i ? ", " : "");
    if (type->dims[i] == UNKNOWN)
      text_add(&out, "?");
    else
      number_print_integer(&out, type->dims[i]);
  }
  text_add(&out, "]");
  return text_string(&out);
}
