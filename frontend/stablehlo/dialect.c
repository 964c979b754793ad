/* The table of ops, and what quantized types mean for all of them: an op works on the numbers that its
 * operands stand for, and its results are quantized. The midend finds the integer products in that. */
#include "frontend/stablehlo/dialect.h"

#include "frontend/stablehlo/ops.h"

#include <string.h>

#define NO_FIELDS .keys = NULL

static const op_row ops[] = {
#define OP(name, fewest, most, importer, traits, ...)                                                        \
  {name, fewest, most, hlo_##importer, traits, __VA_ARGS__},
#define ELEMENTWISE(name, count, function, traits, parameter)                                                \
  {name,                                                                                                     \
   count,                                                                                                    \
   count,                                                                                                    \
   hlo_elementwise,                                                                                          \
   (traits) | (parameter) << PARAMETER_SHIFT,                                                                \
   .formula = hlo_##function##_formula},
#define SHARED(name, fewest, most, ...) {name, fewest, most, .detail = KEEPS_CODES, __VA_ARGS__},
#include "frontend/stablehlo/ops.def"
};

const op_row *hlo_row_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(ops); i++)
    if (strcmp(ops[i].name, name) == 0) return &ops[i];
  return NULL;
}

const source_type *expressed_type(builder *t, const source_type *type) {
  if (!type->quantized) return type;
  source_type *plain = arena_copy(t->pool, type, sizeof *type);
  plain->dtype = type->quantized->expressed;
  plain->bits = dtype_bits(plain->dtype);
  plain->quantized = NULL;
  return plain;
}

static bool mean_the_same(const source_type *a, const source_type *b) {
  const quantized_type *p = a->quantized, *q = b->quantized;
  return p && q && a->dtype == b->dtype && p->axis == UNKNOWN && q->axis == UNKNOWN && p->min >= q->min &&
         p->max <= q->max && p->scales.items[0] == q->scales.items[0] &&
         p->zeros.items[0] == q->zeros.items[0];
}

static bool keeps_codes(const node *n) {
  const op_row *row = n->op->row;
  if (has_trait(n, KEEPS_CODES) || row->import == import_call || row->import == import_operands) return true;
  bool moves = has_trait(n, MOVES) && n->result_count == 1 && n->result_types[0]->quantized;
  for (int i = 0; moves && i < n->operand_count; i++)
    moves = (i && !n->operand_types[i]->quantized) || mean_the_same(n->operand_types[i], n->result_types[0]);
  return moves;
}

static value *quantized_as(builder *t, value *x, const source_type *type) {
  const quantized_type *q = type->quantized;
  quantization parameters = quantization_of(t, type);
  VEC_FOR_EACH (zero, &q->zeros) parameters.rounds_with_zero |= *zero % 2 != 0;
  x = value_quantized(t, x, parameters, type->dtype, q->expressed, (float_rounding){0});
  if (q->max - q->min == (INT64_C(1) << type->bits) - 1) return x;
  const dim_list point = begin_tensor(t, &x->shape);
  ir_value *code = value_load(t, x, &point);
  code = scalar_combine(t, COMBINE_MAX, x->dtype, code, build_int(t->b, code->type, q->min));
  return end_tensor(t, x->dtype,
                    scalar_combine(t, COMBINE_MIN, x->dtype, code, build_int(t->b, code->type, q->max)));
}

static value *import_op(builder *t, node *n) {
  if (keeps_codes(n)) return n->op->row->import(t, n);
  const source_type **written = n->result_types;
  node real = *n;
  real.result_types = ARENA_NEW(t->pool, const source_type *, (size_t)n->result_count);
  for (int i = 0; i < n->result_count; i++) real.result_types[i] = expressed_type(t, written[i]);
  for (int i = 0; i < n->operand_count; i++) {
    const source_type *type = n->operand_types[i];
    if (!type->quantized) continue;
    real.operand_types[i] = expressed_type(t, type);
    real.operands[i] =
        value_dequantized(t, n->operands[i], quantization_of(t, type), type->quantized->expressed);
  }
  n->results[0] = n->op->row->import(t, &real);
  for (int i = 0; i < n->result_count; i++)
    if (written[i]->quantized && n->results[i]) n->results[i] = quantized_as(t, n->results[i], written[i]);
  return n->results[0];
}

value *hlo_import_as(const node *n, const op_row *row, attribute fields) {
  source_op op = {.name = n->op->name, .row = row, .line = n->op->line, .column = n->op->column};
  node other = *n;
  other.op = &op;
  if (n->operand_count < row->min_operands || n->operand_count > row->max_operands)
    op_fail(n->t, "%s cannot have %d operands", row->name, n->operand_count);
  const source_attr count = {{"k", 1}, find_field(n, fields, "k")};
  if (count.value) VEC_PUSH(n->t->pool, &op.attrs, count);
  return import_op(n->t, &other);
}

static const char *find_unsupported(node *n) {
  return n->op->row->import == hlo_custom_call ? hlo_find_unsupported_call(n) : NULL;
}

/* A JAX function that only returns its arguments has no op to tell it by. */
const dialect stablehlo_dialect = {.marks = {"stablehlo.", "chlo.", "mhlo.num_replicas", "jax.result_info"},
                                   .ops = ops,
                                   .op_count = COUNT_OF(ops),
                                   .find_unsupported = find_unsupported,
                                   .import = import_op};
