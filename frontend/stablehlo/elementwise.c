/* Applies an op's formula to whole tensors, or to the single elements of a body. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/formulas.h"

#include <string.h>

enum { MAX_OPERANDS = 3 };

static int kind_of(data_type dtype) {
  return dtype == DTYPE_BOOL ? BOOLS : dtype_is_float(dtype) || dtype_is_coded(dtype) ? FLOATS : INTEGERS;
}

static void check_types(builder *t, const node *n) {
  const data_type dtype = n->operand_types[n->operand_count - 1]->dtype;
  if (!has_trait(n, kind_of(dtype))) op_fail(t, "it does not take %s", dtype_name(dtype));
  for (int i = 0; i < n->operand_count; i++) {
    const data_type needed = !i && has_trait(n, SELECTS) ? DTYPE_BOOL : dtype,
                    given = n->operand_types[i]->dtype;
    if (given != needed) op_fail(t, "operand %d is %s, not %s", i, dtype_name(given), dtype_name(needed));
  }
  const data_type needed = has_trait(n, TESTS) ? DTYPE_BOOL : dtype;
  if (!has_trait(n, CONVERTS) && result_dtype(n) != needed)
    op_fail(t, "its result is %s, not %s", dtype_name(result_dtype(n)), dtype_name(needed));
}

/* The narrow floats are computed with in f32, and the narrow integers in bytes. */
ir_value *apply_formula(builder *t, node *n, ir_value *const *x) {
  check_types(t, n);
  const data_type dtype = n->operand_types[n->operand_count - 1]->dtype;
  if (!dtype_is_narrow(dtype) || has_trait(n, SELECTS | CONVERTS))
    return scalar_widen(t, n->op->row->formula(t, n, x));
  const data_type working = dtype_is_coded(dtype)      ? DTYPE_F32
                            : dtype_is_unsigned(dtype) ? DTYPE_U8
                                                       : DTYPE_I8;
  const source_type type = {working, .bits = dtype_bits(dtype)}, *types[MAX_OPERANDS] = {&type, &type, &type};
  node wide = *n;
  wide.operand_types = types;
  ir_value *elements[MAX_OPERANDS] = {NULL};
  for (int i = 0; i < n->operand_count; i++) elements[i] = scalar_convert(t, x[i], dtype, working);
  ir_value *result = n->op->row->formula(t, &wide, elements);
  return has_trait(n, TESTS) ? result : scalar_convert(t, result, working, dtype);
}

ir_value *uniform_element(builder *t, const value *v) {
  const int64_t count = value_count(t, v);
  const size_t width = (size_t)dtype_bytes(v->dtype);
  if (v->data) {
    if (count <= 0 || memcmp(v->data, v->data + width, (size_t)(count - 1) * width) != 0) return NULL;
    return value_load_single(
        t, value_of_constant(t, &(host_tensor){.dtype = v->dtype, .data = {v->data, width}}));
  }
  const ir_op *map = v->elements ? NULL : ir_defined_by(v->tensor, OP_MAP);
  const ir_op *write = map && !core_updates(map) ? core_only_write(v->tensor) : NULL;
  if (!write) return NULL;
  const ir_value *element = ir_operand(write, 0);
  double real = 0;
  int64_t integer = 0;
  if (ir_match_float(element, &real)) return scalar_widen(t, build_float(t->b, element->type, real));
  return ir_match_int(element, &integer) ? build_int(t->b, element->type, integer) : NULL;
}

/* The operand with axes of 1 added, so that its own stand where CHLO's broadcast_dimensions puts them. */
static value *aligned(builder *t, const node *n, value *x, int rank) {
  const attribute listed = find_attr(n, "broadcast_dimensions");
  if (!listed || !x->shape.count || x->shape.count == rank) return x;
  const axis_list axes = read_axes(n, listed, rank);
  value_expect_rank(t, x, axes.count);
  dim_list shape = dims_repeat(size_of(t, 1), rank);
  dims_place(&shape, &axes, &x->shape);
  const dim_list point = begin_tensor(t, &shape), source = dims_at(&point, &axes);
  return end_view(t, x, &source);
}

static dim_list align_operands(builder *t, node *n) {
  dim_list shape = {0};
  int widest = 0;
  for (int i = 0; i < n->operand_count; i++)
    if (n->operands[i]->shape.count > n->operands[widest]->shape.count) widest = i;
  if (!has_trait(n, BROADCASTS)) shape = n->operands[widest]->shape;
  for (int i = 0; i < n->operand_count; i++) {
    value *x = n->operands[i];
    if (has_trait(n, BROADCASTS)) {
      n->operands[i] = aligned(t, n, x, n->operands[widest]->shape.count);
      shape = shape_broadcast(t, &shape, &n->operands[i]->shape);
    } else if (x->shape.count || !has_trait(n, TAKES_SCALARS)) {
      value_expect_rank(t, x, shape.count);
      for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] =
            size_require_equal(t, shape.at[axis], x->shape.at[axis], "the sizes of the operands");
    }
  }
  return shape;
}

value *hlo_elementwise(builder *t, node *n) {
  const dim_list shape = align_operands(t, n), point = begin_tensor(t, &shape);
  ir_value *x[MAX_OPERANDS] = {NULL};
  for (int i = 0; i < n->operand_count; i++) {
    value *v = n->operands[i];
    const dim_list source = has_trait(n, BROADCASTS) ? point_broadcast(&v->shape, &shape, &point) : point;
    x[i] = i && v == n->operands[0] ? x[0] : uniform_element(t, v);
    if (!x[i]) x[i] = value_load(t, v, v->shape.count ? &source : &(dim_list){0});
  }
  ir_value *result = apply_formula(t, n, x);
  value *y = end_tensor(t, result_dtype(n), result);
  /* A formula may give an operand back, as for the maximum of x and minus infinity in JAX's softmax. */
  for (int i = 0; i < n->operand_count; i++)
    if (result == x[i] && y->dtype == n->operands[i]->dtype &&
        shapes_are_equal(&shape, &n->operands[i]->shape))
      return n->operands[i];
  return as_size_idiom(t, n, y);
}

/* A 16-bit model takes its softmax in f32, and rounds that only to store it. Fused attention stores none. */
value *hlo_convert(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const data_type to = result_dtype(n);
  if (to == x->dtype || dtype_widened(to) != x->dtype || !is_softmax(x)) return hlo_elementwise(t, n);
  const dim_list point = begin_tensor(t, &x->shape);
  return end_tensor(t, to, value_load(t, x, &point));
}

static ir_value *load_bits(builder *t, value *x, const dim_list *point) {
  return scalar_reinterpreted(t, value_load_stored(t, x, point), x->dtype, unsigned_dtype(t, x->dtype));
}

/* An element's parts lie along a last axis, the lowest first. */
value *hlo_bitcast_convert(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const data_type to = result_dtype(n);
  const int from_bits = n->operand_types[0]->bits, to_bits = result_type(n, 0)->bits, rank = x->shape.count;
  if (from_bits == to_bits) return hlo_elementwise(t, n);
  const data_type from_word = unsigned_dtype(t, x->dtype), to_word = unsigned_dtype(t, to);
  dim_list shape = x->shape;
  if (from_bits > to_bits) {
    dims_append(t, &shape, size_of(t, from_bits / to_bits));
    const dim_list point = begin_tensor(t, &shape), source = dims_slice(&point, 0, rank);
    ir_value *by =
        scalar_convert(t, scalar_i64(t, expr_mul_int(point.at[rank], to_bits)), DTYPE_I64, from_word);
    ir_value *part = build_binary(t->b, OP_SHRUI, load_bits(t, x, &source), by);
    if (to == DTYPE_BOOL) part = build_binary(t->b, OP_ANDI, part, scalar_like(t, part, 1));
    return end_tensor(t, to,
                      scalar_reinterpreted(t, scalar_convert(t, part, from_word, to_word), to_word, to));
  }
  value_expect_ranks(t, x, 1, MAX_RANK);
  size_require_equal(t, shape.at[--shape.count], size_of(t, to_bits / from_bits),
                     "the last size and the parts of a result");
  dim_list source = begin_tensor(t, &shape);
  ir_value *whole = scalar_constant(t, to_word, 0);
  source.count = rank;
  for (int bit = 0; bit < to_bits; bit += from_bits) {
    source.at[rank - 1] = size_of(t, bit / from_bits);
    ir_value *part = scalar_convert(t, load_bits(t, x, &source), from_word, to_word);
    whole = build_binary(t->b, OP_ORI, whole, build_binary(t->b, OP_SHLI, part, scalar_like(t, part, bit)));
  }
  return end_tensor(t, to, scalar_reinterpreted(t, whole, to_word, to));
}
