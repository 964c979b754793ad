/* Pack and Unpack. A row of codes is cut into groups, each group is read as a number in some radix, and those
 * numbers lie end to end in a stream of bits, which is cut into words. */
#include "frontend/onnx/node.h"

typedef struct packing {
  int axis, group_size, group_bits;
  int64_t radix;
  data_type working; /* holds a group, or a word */
  value *powers;     /* of the radix, one for each code of a group */
} packing;

static packing read_packing(builder *t, node *n) {
  const bool has_bits = node_attribute(n, "bits", ATTRIBUTE_INT);
  if (has_bits &&
      (node_attribute(n, "radix", ATTRIBUTE_INT) || node_attribute(n, "group_size", ATTRIBUTE_INT)))
    op_fail(t, "it takes either bits, or radix and group_size");
  const int64_t bits = node_int(n, "bits", 1);
  if (bits < 1 || bits > 8) op_fail(t, "bits must be from 1 to 8");
  const int64_t radix = has_bits ? 1 << bits : node_required_int(n, "radix"),
                group_size = has_bits ? 1 : node_required_int(n, "group_size");
  if (radix < 2 || radix > 256 || group_size < 1)
    op_fail(t, "radix must be from 2 to 256, and group_size positive");
  int64_t *powers = ARENA_NEW(t->pool, int64_t, 64), span = 1;
  for (int64_t i = 0; i < group_size; i++) {
    powers[i] = span;
    if (__builtin_mul_overflow(span, radix, &span)) op_fail(t, "a group does not fit 63 bits");
  }
  const int group_bits = 64 - __builtin_clzll((uint64_t)span - 1);
  const host_tensor table = {
      "", DTYPE_I64, 1, {group_size}, {(const uint8_t *)powers, (size_t)group_size * sizeof *powers}};
  return (packing){node_axis_of(n, n->inputs[0], -1),
                   (int)group_size,
                   group_bits,
                   radix,
                   group_bits > 32 ? DTYPE_U64 : DTYPE_U32,
                   value_of_constant(t, &table)};
}

static ir_value *load_power(builder *t, const packing *p, const expr *place) {
  return value_load_as(t, p->powers, &(dim_list){1, {place}}, p->working);
}

static const expr *count_words(const packing *p, const expr *groups, data_type word) {
  return expr_ceil_div_int(expr_mul_int(groups, p->group_bits), dtype_bits(word));
}

/* Cuts the stream that `x` holds in fields of `from` bits into `count` fields of `to` bits. */
static value *recut(builder *t, const packing *p, value *x, int from, int to, const expr *count,
                    data_type dtype) {
  dim_list shape = x->shape;
  shape.at[p->axis] = count;
  dim_list point = begin_tensor(t, &shape);
  const expr *start = expr_mul_int(point.at[p->axis], to);
  const int overlaps = from % to == 0 ? 1 : to % from == 0 ? to / from : (to + from - 2) / from + 1;
  const dim_list extent = dims_of(size_of(t, overlaps));
  point.at[p->axis] = expr_add(expr_div_int(start, from), begin_reduction(t, OP_ADDI, &extent).at[0]);
  const expr *lead = expr_sub(expr_mul_int(point.at[p->axis], from), start);
  ir_value *is_used = build_and(t->b, build_less(t->b, lead, size_of(t, to)),
                                build_less(t->b, point.at[p->axis], x->shape.at[p->axis]));
  ir_value *field = scalar_convert(t, value_load_or_0(t, is_used, x, &point), x->dtype, p->working);
  const expr *down = expr_max_int(expr_mul_int(lead, -1), 0),
             *up = expr_min_int(expr_max_int(lead, 0), to - 1);
  field = build_binary(t->b, OP_SHRUI, field, scalar_of_index(t, down, p->working));
  field = end_region_yielding(t->b, build_binary(t->b, OP_SHLI, field, scalar_of_index(t, up, p->working)));
  field = build_binary(t->b, OP_ANDI, field, build_int(t->b, field->type, INT64_MAX >> (63 - to)));
  return end_tensor(t, dtype, scalar_convert(t, field, p->working, dtype));
}

static value *join_groups(builder *t, const packing *p, value *codes) {
  const expr *length = codes->shape.at[p->axis];
  dim_list shape = codes->shape, extent = dims_of(size_of(t, p->group_size));
  shape.at[p->axis] = expr_ceil_div_int(length, p->group_size);
  dim_list point = begin_tensor(t, &shape);
  const expr *place = begin_reduction(t, OP_ADDI, &extent).at[0];
  point.at[p->axis] = expr_add(expr_mul_int(point.at[p->axis], p->group_size), place);
  ir_value *code = value_load_or_0(t, build_less(t->b, point.at[p->axis], length), codes, &point);
  ir_value *term =
      build_binary(t->b, OP_MULI, scalar_convert(t, code, DTYPE_U8, p->working), load_power(t, p, place));
  return end_tensor(t, p->working, end_region_yielding(t->b, term));
}

static data_type checked_word(builder *t, data_type word) {
  if (word != DTYPE_U8 && word != DTYPE_U32)
    op_fail(t, "its words are %s, not uint8 or uint32", dtype_name(word));
  return word;
}

value *import_pack(builder *t, node *n) {
  value *codes = n->inputs[0];
  if (codes->dtype != DTYPE_U8) op_fail(t, "its codes are %s, not uint8", dtype_name(codes->dtype));
  const packing p = read_packing(t, n);
  const data_type word = checked_word(t, node_dtype(n, "output_type", DTYPE_U8));
  value *groups = p.group_size == 1 ? codes : join_groups(t, &p, codes);
  return recut(t, &p, groups, p.group_bits, dtype_bits(word), count_words(&p, groups->shape.at[p.axis], word),
               word);
}

value *import_unpack(builder *t, node *n) {
  value *words = n->inputs[0];
  const packing p = read_packing(t, n);
  const data_type word = checked_word(t, words->dtype);
  dim_list shape = words->shape;
  shape.at[p.axis] = size_require_valid(t, node_size(n, node_input(n, 1)));
  const expr *group_count = expr_ceil_div_int(shape.at[p.axis], p.group_size);
  size_require_equal(t, words->shape.at[p.axis], count_words(&p, group_count, word),
                     "the given and needed numbers of words");
  value *groups = recut(t, &p, words, dtype_bits(word), p.group_bits, group_count,
                        p.group_size == 1 ? DTYPE_U8 : p.working);
  if (p.group_size == 1) return groups;
  dim_list point = begin_tensor(t, &shape);
  ir_value *power = load_power(t, &p, expr_mod_int(point.at[p.axis], p.group_size));
  point.at[p.axis] = expr_div_int(point.at[p.axis], p.group_size);
  ir_value *code = build_binary(t->b, OP_DIVUI, value_load(t, groups, &point), power);
  code = build_binary(t->b, OP_REMUI, code, build_int(t->b, code->type, p.radix));
  return end_tensor(t, DTYPE_U8, scalar_convert(t, code, p.working, DTYPE_U8));
}
