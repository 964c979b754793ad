#include "frontend/dialect/node.h"

#include "midend/text/number.h"

#include <string.h>

value *operand_alike(const node *n, int position, int like) {
  value *v = operand_at(n, position);
  if (v->dtype != operand_at(n, like)->dtype)
    op_fail(n->t, "operand %d is %s, but operand %d is %s", position, dtype_name(v->dtype), like,
            dtype_name(operand_at(n, like)->dtype));
  return v;
}

const source_type *result_type(const node *n, int position) {
  if (position >= n->result_count)
    op_fail(n->t, "it has %d results, and needs %d", n->result_count, position + 1);
  return n->result_types[position];
}

dim_list result_shape(const node *n, int position) {
  const source_type *type = result_type(n, position);
  dim_list shape = {0};
  for (int i = 0; i < type->rank && type->dims[i] != UNKNOWN; i++)
    dims_append(n->t, &shape, size_of(n->t, type->dims[i]));
  if (shape.count != type->rank) op_fail(n->t, "its result must have a static shape");
  return shape;
}

quantization quantization_of(builder *t, const source_type *type) {
  const quantized_type *q = type->quantized;
  const size_t count = q->scales.count;
  value *parts[2];
  for (int is_zero = 0; is_zero < 2; is_zero++) {
    const data_type dtype = is_zero ? type->dtype : q->expressed;
    const size_t width = (size_t)dtype_bytes(dtype);
    uint8_t *data = arena_alloc(t->pool, count, width);
    for (size_t i = 0; i < count; i++) {
      const uint64_t bits = is_zero ? (uint64_t)q->zeros.items[i]
                                    : number_bits_of_real(dtype_element(dtype), q->scales.items[i]);
      memcpy(data + i * width, &bits, width);
      if (is_zero && stored_int(dtype, data, i) != q->zeros.items[i])
        op_fail(t, "a zero point of %lld does not fit %s", (long long)q->zeros.items[i], dtype_name(dtype));
    }
    parts[is_zero] = value_of_constant(
        t, &(host_tensor){NULL, dtype, q->axis != UNKNOWN, {(int64_t)count}, {data, count * width}});
  }
  return (quantization){.scale = parts[0], .zero = parts[1], .axis = q->axis == UNKNOWN ? 0 : q->axis};
}

const source_block *region_at(const node *n, int position) {
  if ((size_t)position >= n->op->regions.count)
    op_fail(n->t, "it has %zu regions, and needs %d", n->op->regions.count, position + 1);
  return n->op->regions.items[position];
}

const source_function *function_named(const node *n, attribute name) {
  const char *word = read_name(n, name, "");
  const source_function *function = map_get_string(&n->program->functions_by_name, word);
  if (!function || !function->body) op_fail(n->t, "the function '%s' is not defined", word);
  if (function->unsupported.count) refuse_unsupported(n->program, &function->unsupported);
  return function;
}

value *give_results(node *n, value *const *results) {
  for (int i = 0; i < n->result_count; i++) n->results[i] = results[i];
  return n->result_count ? results[0] : NULL;
}

value *import_call(builder *t, node *n) {
  (void)t;
  return inline_function(n, function_named(n, need_attr(n, "callee")));
}

value *import_literal(builder *t, node *n) {
  (void)t;
  return read_value(n, find_attr(n, "values") ? find_attr(n, "values") : need_attr(n, "value"));
}

value *import_operands(builder *t, node *n) {
  if (n->result_count != n->operand_count)
    op_fail(t, "it has %d results for %d operands", n->result_count, n->operand_count);
  return give_results(n, n->operands);
}
