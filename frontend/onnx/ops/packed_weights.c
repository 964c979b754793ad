/* The ops on weights that are quantized in blocks, and packed several to a byte. */
#include "frontend/onnx/ops/contraction.h"
#include "frontend/onnx/ops/gathers.h"
#include "frontend/onnx/quantize.h"

static onnx_dtype packed_dtype(node *n) {
  int64_t bits = node_int(n, "bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) node_refuse(n, "bits = %lld is not supported", (long long)bits);
  return bits == 2 ? ONNX_UINT2 : bits == 4 ? ONNX_UINT4 : ONNX_UINT8;
}

/* Without zero points, the middle of the range stands for 0. */
static value *middle_of(node *n, onnx_dtype dtype) {
  const expr *middle = size_of(n, 1 << (dtype_bits(dtype) - 1));
  return value_of_integers(n, dtype, &(dim_list){0}, &middle);
}

static int64_t bounded_attribute(node *n, const char *name, int64_t least) {
  int64_t number = node_required_int(n, name);
  if (number < least || number > INT32_MAX)
    node_fail(n, "%s = %lld is out of range", name, (long long)number);
  return number;
}

/* Older files have flat scales and zero points. */
static value *as_matrix(node *n, value *v, const expr *rows, const expr *columns, const char *name) {
  size_require_equal(n, dim_list_product(n->b->context, &v->shape), expr_mul(rows, columns),
                     arena_format(n->pool, "the size of %s and what N, K, bits and block_size give", name));
  return value_reshaped(n, v, &(dim_list){2, {rows, columns}});
}

/* NULL where g_idx is absent, or lists the blocks in order. */
static value *read_blocks(node *n, const expr *depth, int64_t block_size) {
  value *blocks = node_optional_input(n, 4);
  if (!blocks) return NULL;
  node_expect_rank(n, blocks, 1, 1);
  size_require(n, expr_sub(blocks->shape.at[0], depth), "g_idx has fewer than K elements");
  for (int64_t k = 0; k < depth->constant; k++)
    if (!blocks->data || stored_int(blocks->dtype, blocks->data, (size_t)k) != k / block_size) return blocks;
  return NULL;
}

/* [N, K] */
static value *read_weights(node *n, const expr *columns, const expr *depth, onnx_dtype dtype,
                           int64_t block_size) {
  const expr *blocks = expr_ceil_div_int(depth, block_size);
  const int per_byte = 8 / dtype_bits(dtype);
  if (block_size % per_byte) node_fail(n, "a block does not fill whole bytes");
  value *bytes = as_matrix(n, n->inputs[1], columns, expr_mul_int(blocks, block_size / per_byte), "B");
  quantization q = {as_matrix(n, node_input_alike(n, 2), columns, blocks, "scales"),
                    node_optional_input(n, 3), 1, block_size, read_blocks(n, depth, block_size)};
  bool is_packed = q.zero && !dtype_is_float(q.zero->dtype);
  q.zero = q.zero ? as_matrix(n, q.zero, columns, expr_ceil_div_int(blocks, is_packed ? per_byte : 1),
                              "zero_points")
                  : middle_of(n, dtype);
  if (is_packed) q.zero = value_unpacked(n, q.zero, dtype, blocks);
  return value_dequantized(n, value_unpacked(n, bytes, dtype, depth), q, n->inputs[0]->dtype);
}

void import_matmul_n_bits(node *n) {
  value *x = n->inputs[0], *bias = node_optional_input_alike(n, 5);
  node_expect_rank(n, x, 1, ONNX_MAX_RANK);
  const expr *columns = size_of(n, bounded_attribute(n, "N", 0)),
             *depth = size_of(n, bounded_attribute(n, "K", 0));
  int64_t block_size = bounded_attribute(n, "block_size", 1),
          accuracy_level = node_int(n, "accuracy_level", 0);
  onnx_dtype dtype = packed_dtype(n);
  if (node_int(n, "weight_prepacked", 0))
    node_refuse(n, "weights in a CUDA kernel's own layout are not supported");
  if (value_count(n, node_input(n, 1)) == 0) { /* which leaves the product out */
    dim_list shape = x->shape;
    shape.at[shape.count - 1] = columns;
    if (bias) shape_require_broadcast(n, &bias->shape, &shape);
    dim_list point = begin_tensor(n, &shape);
    n->outputs[0] = end_tensor(
        n, x->dtype, bias ? value_load_broadcast(n, bias, &shape, &point) : scalar_constant(n, x->dtype, 0));
    return;
  }
  value *weights = read_weights(n, columns, depth, dtype, block_size);
  n->outputs[0] = compute_gemm(n, x, weights, bias, (gemm){false, true, 1, 1});
  if (accuracy_level == 4) ir_set_string(n->outputs[0]->tensor->op, KEY_PRECISION, "int8");
}

static value *read_table(node *n) {
  value *table = n->inputs[0];
  int axis = node_axis(n, node_int(n, "quantize_axis", 1), table->shape.count), last = table->shape.count - 1;
  quantization q = {node_input(n, 2), node_optional_input_alike(n, 3), axis, node_int(n, "block_size", 128),
                    NULL};
  node_expect_rank(n, q.scale, last + 1, last + 1);
  if (q.zero) node_expect_rank(n, q.zero, last + 1, last + 1);
  node_int(n, "bits", 4); /* concerns only uint8 */
  if (table->dtype == ONNX_UINT8) {
    onnx_dtype dtype = packed_dtype(n);
    table = value_unpacked(n, table, dtype, expr_mul_int(table->shape.at[last], 8 / dtype_bits(dtype)));
    q.zero = q.zero ? value_unpacked(n, q.zero, dtype, q.scale->shape.at[last]) : middle_of(n, dtype);
  }
  return value_dequantized(n, table, q, q.scale->dtype);
}

static ir_value *is_valid_index(node *n, ir_value *index, const expr *size) {
  ir_value *is_above_least =
      scalar_at_most(n, ONNX_INT64, scalar_of_index(n, expr_mul_int(size, -1), ONNX_INT64), index);
  return build_and(n->b, is_above_least,
                   scalar_less(n, ONNX_INT64, index, scalar_of_index(n, size, ONNX_INT64)));
}

/* Unlike in Gather, an index that is out of range gives zeros. */
void import_gather_block_quantized(node *n) {
  value *table = read_table(n), *indices = node_input(n, 1);
  int axis = node_axis(n, node_int(n, "gather_axis", 0), table->shape.count);
  const expr *size = table->shape.at[axis];
  node_expect_integers(n, indices);
  dim_list point = begin_tensor(n, &indices->shape);
  ir_value *index = scalar_convert(n, value_load(n, indices, &point), indices->dtype, ONNX_INT64);
  ir_value *is_valid = is_valid_index(n, index, size);
  value *rows = value_gathered(
      n, table, end_tensor(n, ONNX_INT64, build_select(n->b, is_valid, index, scalar_like(n, index, 0))),
      axis);
  point = begin_tensor(n, &rows->shape);
  dim_list which = dims_slice(&point, axis, axis + indices->shape.count);
  is_valid =
      is_valid_index(n, scalar_convert(n, value_load(n, indices, &which), indices->dtype, ONNX_INT64), size);
  ir_value *element = value_load_stored(n, rows, &point);
  n->outputs[0] =
      end_tensor(n, rows->dtype, build_select(n->b, is_valid, element, scalar_like(n, element, 0)));
}
