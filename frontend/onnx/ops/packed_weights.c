/* The ops on weights that are quantized in blocks, and packed several to a byte. */
#include "frontend/onnx/ops/packed_weights.h"

#include "frontend/onnx/node.h"

data_type packed_dtype(builder *t, int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) op_refuse(t, "bits = %lld is not supported", (long long)bits);
  return bits == 2 ? DTYPE_U2 : bits == 4 ? DTYPE_U4 : DTYPE_U8;
}

value *middle_of(builder *t, data_type dtype) {
  const expr *middle = size_of(t, 1 << (dtype_bits(dtype) - 1));
  return value_of_integers(t, dtype, &(dim_list){0}, &middle);
}

static int64_t bounded_attribute(builder *t, node *n, const char *name, int64_t least) {
  int64_t number = node_required_int(n, name);
  if (number < least || number > INT32_MAX) op_fail(t, "%s = %lld is out of range", name, (long long)number);
  return number;
}

/* Older files have flat scales and zero points. */
static value *as_matrix(builder *t, value *v, const expr *rows, const expr *columns, const char *name) {
  size_require_equal(t, size_product(t, &v->shape), expr_mul(rows, columns),
                     arena_format(t->pool, "the size of %s and what the attributes give", name));
  return value_reshaped(t, v, &(dim_list){2, {rows, columns}});
}

/* NULL where g_idx is absent, or lists the blocks in order. */
static value *read_blocks(builder *t, node *n, const expr *depth, int64_t block_size) {
  value *blocks = node_optional_input(n, 4);
  if (!blocks) return NULL;
  value_expect_rank(t, blocks, 1);
  size_require(t, expr_sub(blocks->shape.at[0], depth), "g_idx has fewer than K elements");
  for (int64_t k = 0; k < depth->constant; k++)
    if (!blocks->data || stored_int(blocks->dtype, blocks->data, (size_t)k) != k / block_size) return blocks;
  return NULL;
}

/* [N, K] */
static value *read_weights(builder *t, node *n, const expr *columns, const expr *depth, data_type dtype,
                           int64_t block_size) {
  const expr *blocks = expr_ceil_div_int(depth, block_size);
  const int per_byte = 8 / dtype_bits(dtype);
  if (block_size % per_byte) op_fail(t, "a block does not fill whole bytes");
  value *bytes = as_matrix(t, n->inputs[1], columns, expr_mul_int(blocks, block_size / per_byte), "B");
  quantization q = {as_matrix(t, node_input_alike(n, 2), columns, blocks, "scales"),
                    node_optional_input(n, 3), 1, block_size, .blocks = read_blocks(t, n, depth, block_size)};
  bool is_packed = q.zero && !dtype_is_float(q.zero->dtype);
  q.zero = q.zero ? as_matrix(t, q.zero, columns, expr_ceil_div_int(blocks, is_packed ? per_byte : 1),
                              "zero_points")
                  : middle_of(t, dtype);
  if (is_packed) q.zero = value_unpacked(t, q.zero, dtype, blocks);
  return value_dequantized(t, value_unpacked(t, bytes, dtype, depth), q, n->inputs[0]->dtype);
}

value *import_matmul_n_bits(builder *t, node *n) {
  value *x = n->inputs[0], *bias = node_optional_input_alike(n, 5);
  value_expect_ranks(t, x, 1, MAX_RANK);
  const expr *columns = size_of(t, bounded_attribute(t, n, "N", 0)),
             *depth = size_of(t, bounded_attribute(t, n, "K", 0));
  int64_t block_size = bounded_attribute(t, n, "block_size", 1),
          accuracy_level = node_int(n, "accuracy_level", 0);
  data_type dtype = packed_dtype(t, node_int(n, "bits", 4));
  if (node_int(n, "weight_prepacked", 0))
    op_refuse(t, "weights in a CUDA kernel's own layout are not supported");
  if (value_count(t, node_input(n, 1)) == 0) { /* which leaves the product out */
    dim_list shape = x->shape;
    shape.at[shape.count - 1] = columns;
    if (bias) shape_require_broadcast(t, &bias->shape, &shape);
    dim_list point = begin_tensor(t, &shape);
    return end_tensor(t, x->dtype,
                      bias ? value_load_broadcast(t, bias, &shape, &point) : scalar_constant(t, x->dtype, 0));
  }
  value *weights = read_weights(t, n, columns, depth, dtype, block_size);
  value *y = compute_gemm(t, x, weights, bias, (gemm){false, true, 1, 1});
  if (accuracy_level == 4) ir_set_string(y->tensor->op, KEY_PRECISION, "int8");
  return y;
}

static value *read_table(builder *t, node *n) {
  value *table = n->inputs[0];
  int axis = checked_axis(t, node_int(n, "quantize_axis", 1), table->shape.count),
      last = table->shape.count - 1;
  quantization q = {node_input(n, 2), node_optional_input_alike(n, 3), axis, node_int(n, "block_size", 128),
                    .blocks = NULL};
  value_expect_rank(t, q.scale, last + 1);
  if (q.zero) value_expect_rank(t, q.zero, last + 1);
  node_int(n, "bits", 4); /* concerns only uint8 */
  if (table->dtype == DTYPE_U8) {
    data_type dtype = packed_dtype(t, node_int(n, "bits", 4));
    table = value_unpacked(t, table, dtype, expr_mul_int(table->shape.at[last], 8 / dtype_bits(dtype)));
    q.zero = q.zero ? value_unpacked(t, q.zero, dtype, q.scale->shape.at[last]) : middle_of(t, dtype);
  }
  return value_dequantized(t, table, q, q.scale->dtype);
}

static ir_value *is_valid_index(builder *t, ir_value *index, const expr *size) {
  ir_value *is_above_least = scalar_at_most(t, DTYPE_I64, scalar_i64(t, expr_mul_int(size, -1)), index);
  return build_and(t->b, is_above_least, scalar_less(t, DTYPE_I64, index, scalar_i64(t, size)));
}

/* Unlike in Gather, an index that is out of range gives zeros. */
value *import_gather_block_quantized(builder *t, node *n) {
  value *table = read_table(t, n), *indices = node_input(n, 1);
  int axis = checked_axis(t, node_int(n, "gather_axis", 0), table->shape.count);
  const expr *size = table->shape.at[axis];
  value_expect_integers(t, indices);
  dim_list point = begin_tensor(t, &indices->shape);
  ir_value *index = value_load_as(t, indices, &point, DTYPE_I64);
  ir_value *is_valid = is_valid_index(t, index, size);
  value *rows = value_gathered(
      t, table, end_tensor(t, DTYPE_I64, build_select(t->b, is_valid, index, scalar_like(t, index, 0))),
      axis);
  point = begin_tensor(t, &rows->shape);
  dim_list which = dims_slice(&point, axis, axis + indices->shape.count);
  is_valid = is_valid_index(t, value_load_as(t, indices, &which, DTYPE_I64), size);
  ir_value *element = value_load_stored(t, rows, &point);
  return end_tensor(t, rows->dtype, build_select(t->b, is_valid, element, scalar_like(t, element, 0)));
}

/* What the codes of bitsandbytes stand for: small floats, or the quantiles of a normal distribution. */
static const float code_values[][16] = {{0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, 0,
                                         -1 / 192.0F, -2 / 3.0F, -1, -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
                                        {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F,
                                         -0.18477343F, -0.091050036F, 0, 0.0795803F, 0.1609302F, 0.2461123F,
                                         0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

/* Selects among `count` values by the code's bits, which unlike a table works on whole vectors. */
static ir_value *decode_by_bits(builder *t, ir_value *code, const float *values, int count) {
  if (count == 1) return scalar_constant(t, DTYPE_F32, *values);
  ir_value *bit = build_binary(t->b, OP_ANDI, code, scalar_like(t, code, count >> 1));
  ir_value *is_clear = scalar_equal(t, bit, scalar_like(t, code, 0)),
           *low = decode_by_bits(t, code, values, count / 2);
  return build_select(t->b, is_clear, low, decode_by_bits(t, code, values + count / 2, count / 2));
}

/* Codes and blocks run on from one row of the weights to the next, and a byte's first code is its high one.
 */
value *import_matmul_bnb4(builder *t, node *n) {
  const dim_list shape = {
      2, {size_of(t, bounded_attribute(t, n, "N", 0)), size_of(t, bounded_attribute(t, n, "K", 0))}};
  const expr *count = size_product(t, &shape), *one = size_of(t, 1),
             *byte_count = expr_ceil_div_int(count, 2);
  int64_t block_size = bounded_attribute(t, n, "block_size", 1),
          kind = bounded_attribute(t, n, "quant_type", 0);
  if (kind > 1) op_refuse(t, "quant_type = %lld is not supported", (long long)kind);
  if (!node_int(n, "transB", 1)) op_refuse(t, "transB = 0, which is for training, is not supported");
  node_int(n, "training_mode", 0); /* changes no result */
  value_expect_ranks(t, n->inputs[0], 1, MAX_RANK);
  value *codes = value_unpacked(t, as_matrix(t, node_input(n, 1), one, byte_count, "B"), DTYPE_U4,
                                expr_mul_int(byte_count, 2));
  value *scales = as_matrix(t, node_input_alike(n, 2), one, expr_ceil_div_int(count, block_size), "absmax");
  dim_list point = begin_tensor(t, &shape);
  const expr *position = point_number(t, &point, &shape), *origin = size_of(t, 0);
  const expr *swapped = expr_add(expr_add_int(position, 1), expr_mul_int(expr_mod_int(position, 2), -2));
  ir_value *code = value_load(t, codes, &(dim_list){2, {origin, swapped}});
  ir_value *weight = decode_by_bits(t, code, code_values[kind], 16);
  ir_value *scale =
      value_load_as(t, scales, &(dim_list){2, {origin, expr_div_int(position, block_size)}}, DTYPE_F32);
  value *weights =
      end_tensor(t, scales->dtype, scalar_convert(t, times(t, weight, scale), DTYPE_F32, scales->dtype));
  return compute_gemm(t, n->inputs[0], weights, NULL, (gemm){false, true, 1, 1});
}
