/* Integer scaling and tables, which TOSA defines bit for bit. */
#include "frontend/tosa/ops.h"

enum { DOUBLE_ROUNDING_BIT = 30, BYTE_ENTRIES = 256, WORD_ENTRIES = 513, FRACTION_BITS = 7 };

static ir_value *load_single_as(builder *t, value *v, data_type stored) {
  value_expect_integers(t, v);
  ir_value *element = value_load_single(t, v);
  if (!v->data) return scalar_convert(t, element, stored, DTYPE_I64);
  return build_int(t->b, scalar_type(t, DTYPE_I64), stored_int(stored, v->data, 0));
}

ir_value *load_single_integer(builder *t, value *v) { return load_single_as(t, v, v->dtype); }

/* INEXACT_ROUND permits rounding once. */
bool rounds_twice(node *n) {
  return READ_ENUM(n, find_attr(n, "rounding_mode"), "SINGLE_ROUND", "DOUBLE_ROUND", "INEXACT_ROUND") == 1;
}

static ir_value *integer(builder *t, int64_t number) {
  return build_int(t->b, scalar_type(t, DTYPE_I64), number);
}

ir_value *fixed_point_scaled(builder *t, ir_value *x, ir_value *multiplier, ir_value *shift, bool is_double) {
  ir_builder *b = t->b;
  shift = build_binary(b, OP_ANDI, shift, integer(t, 63));
  ir_value *half = build_binary(b, OP_SHRUI, build_binary(b, OP_SHLI, integer(t, 1), shift), integer(t, 1));
  if (is_double) {
    ir_value *is_long = scalar_less(t, DTYPE_I64, integer(t, DOUBLE_ROUNDING_BIT + 1), shift);
    ir_value *extra = build_select(b, is_long, integer(t, 1 << DOUBLE_ROUNDING_BIT), integer(t, 0));
    ir_value *less = build_binary(b, OP_SUBI, half, extra), *more = build_binary(b, OP_ADDI, half, extra);
    half = build_select(b, scalar_less(t, DTYPE_I64, x, integer(t, 0)), less, more);
  }
  return build_binary(b, OP_SHRSI, build_binary(b, OP_ADDI, build_binary(b, OP_MULI, x, multiplier), half),
                      shift);
}

ir_value *saturated_sum(builder *t, ir_value *x, ir_value *zero, data_type dtype) {
  x = build_binary(t->b, OP_ADDI, x, zero);
  if (dtype_bits(dtype) == 64) return x;
  const int64_t count = INT64_C(1) << dtype_bits(dtype), least = dtype_is_unsigned(dtype) ? 0 : -count / 2;
  x = build_binary(t->b, OP_MINSI, build_binary(t->b, OP_MAXSI, x, integer(t, least)),
                   integer(t, least + count - 1));
  return scalar_convert(t, x, DTYPE_I64, dtype);
}

static ir_value *load_for_channel(builder *t, node *n, int position, const dim_list *point) {
  value *v = operand_at(n, position);
  const dim_list *shape = &operand_at(n, 0)->shape;
  if (!read_int(n, find_attr(n, "per_channel"), 0) || !shape->count) return load_single_integer(t, v);
  value_expect_integers(t, v);
  value_expect_shape(t, v, dims_of(shape->at[shape->count - 1]), "the numbers of scales and of channels");
  return scalar_convert(t, value_load_item(t, v, point->at[point->count - 1]), v->dtype, DTYPE_I64);
}

data_type as_flagged(node *n, const char *flag, data_type dtype) {
  const bool is_whole = !dtype_is_float(dtype) && !dtype_is_narrow(dtype);
  return is_whole && read_int(n, find_attr(n, flag), 0) ? unsigned_dtype(n->t, dtype) : dtype;
}

value *tosa_rescale(builder *t, node *n) {
  enum { INPUT, MULTIPLIER, SHIFT, INPUT_ZERO, OUTPUT_ZERO };
  value *x = operand_at(n, INPUT), *zero = operand_at(n, INPUT_ZERO),
        *output_zero = operand_at(n, OUTPUT_ZERO);
  const data_type to = result_dtype(n);
  expect_integer_result(n);
  const dim_list point = begin_tensor(t, &x->shape);
  ir_value *element =
      scalar_convert(t, value_load(t, x, &point), as_flagged(n, "input_unsigned", x->dtype), DTYPE_I64);
  element = build_binary(t->b, OP_SUBI, element,
                         load_single_as(t, zero, as_flagged(n, "input_unsigned", zero->dtype)));
  ir_value *multiplier = load_for_channel(t, n, MULTIPLIER, &point),
           *shift = load_for_channel(t, n, SHIFT, &point);
  element = fixed_point_scaled(t, element, multiplier, shift, rounds_twice(n));
  ir_value *offset = load_single_as(t, output_zero, as_flagged(n, "output_unsigned", output_zero->dtype));
  return end_tensor(t, to, saturated_sum(t, element, offset, as_flagged(n, "output_unsigned", to)));
}

/* A byte names an entry. The high bits of a 16-bit integer name two, and its low bits interpolate. */
value *tosa_table(builder *t, node *n) {
  value *x = operand_at(n, 0), *table = operand_at(n, 1);
  const bool is_byte = x->dtype == DTYPE_I8;
  if (!is_byte && x->dtype != DTYPE_I16) op_fail(t, "it does not take %s", dtype_name(x->dtype));
  const int entries = is_byte ? BYTE_ENTRIES : WORD_ENTRIES;
  value_expect_shape(t, operand_alike(n, 1, 0), dims_of(size_of(t, entries)),
                     "the given and needed sizes of the table");
  const dim_list point = begin_tensor(t, &x->shape);
  ir_value *whole = value_load_as(t, x, &point, DTYPE_I32), *bits = scalar_like(t, whole, FRACTION_BITS);
  const expr *place = scalar_to_index(t, is_byte ? whole : build_binary(t->b, OP_SHRSI, whole, bits));
  place = expr_min_int(expr_max_int(expr_add_int(place, entries / 2), 0), entries / 2 * 2 - 1);
  ir_value *entry = value_load_item(t, table, place);
  if (is_byte) return end_tensor(t, DTYPE_I8, entry);
  entry = scalar_convert(t, entry, DTYPE_I16, DTYPE_I32);
  ir_value *next = scalar_convert(t, value_load_item(t, table, expr_add_int(place, 1)), DTYPE_I16, DTYPE_I32);
  ir_value *fraction = build_binary(t->b, OP_ANDI, whole, scalar_like(t, whole, (1 << FRACTION_BITS) - 1));
  ir_value *rise = build_binary(t->b, OP_MULI, build_binary(t->b, OP_SUBI, next, entry), fraction);
  return end_tensor(t, DTYPE_I32,
                    build_binary(t->b, OP_ADDI, build_binary(t->b, OP_SHLI, entry, bits), rise));
}
