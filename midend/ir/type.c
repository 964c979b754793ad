#include "midend/ir/type.h"

static const struct {
  const char *name;
  int bits;
} elements[ELEMENT_COUNT] = {{"i1", 1},     {"i8", 8},   {"i16", 16},  {"i32", 32}, {"i64", 64},
                             {"index", 64}, {"f16", 16}, {"bf16", 16}, {"f32", 32}, {"f64", 64}};

const char *element_name(ir_element element) { return elements[element].name; }
int element_bits(ir_element element) { return elements[element].bits; }
int element_bytes(ir_element element) { return (elements[element].bits + 7) / 8; }

static void row_major_strides(const ir_type *type, const expr **out_strides) {
  for (int i = type->rank - 1; i >= 0; i--)
    out_strides[i] = i == type->rank - 1 ? expr_constant(type->dims[i]->pool, 1)
                                         : expr_mul(out_strides[i + 1], type->dims[i + 1]);
}

const ir_type *ir_intern_type(ir_context *context, ir_type type) {
  if (type.rank > IR_MAX_RANK)
    arena_fail(context->arena, TW_UNSUPPORTED, "a rank of %d is over the limit of %d", type.rank,
               IR_MAX_RANK);
  const expr *dense[IR_MAX_RANK] = {0};
  if (!type.strides || type.kind != TYPE_MEMREF) {
    row_major_strides(&type, dense);
    type.strides = dense;
  }
  if (type.kind == TYPE_TENSOR || (type.kind == TYPE_MEMREF && !type.offset))
    type.offset = ir_int(context, 0);
  if (type.kind != TYPE_MEMREF) type.space = SPACE_UNASSIGNED;
  if (type.kind != TYPE_VECTOR) type.lanes = 1;

  uintptr_t key[5 + 2 * IR_MAX_RANK] = {type.kind, type.element, (uintptr_t)type.lanes, type.space,
                                        (uintptr_t)type.offset};
  size_t size = 5;
  for (int i = 0; i < type.rank; i++) {
    key[size++] = (uintptr_t)type.dims[i];
    key[size++] = (uintptr_t)type.strides[i];
  }
  const ir_type *interned = map_get_bytes(&context->types, key, size * sizeof *key);
  if (interned) return interned;
  type.dims = arena_copy(context->lasting, type.dims, (size_t)type.rank * sizeof(expr *));
  type.strides = arena_copy(context->lasting, type.strides, (size_t)type.rank * sizeof(expr *));
  interned = arena_copy(context->lasting, &type, sizeof type);
  map_put_bytes(&context->types, key, size * sizeof *key, interned);
  return interned;
}

const ir_type *ir_scalar_type(ir_context *context, ir_element element) {
  return ir_vector_type(context, element, 1);
}

const ir_type *ir_vector_type(ir_context *context, ir_element element, int lanes) {
  ir_type_kind kind = lanes == 1 ? TYPE_SCALAR : TYPE_VECTOR;
  const ir_type **known = &context->plain_types[((unsigned)lanes * ELEMENT_COUNT + element) % IR_PLAIN_TYPES];
  if (!*known || (*known)->element != element || (*known)->lanes != lanes)
    *known = ir_intern_type(context, (ir_type){.kind = kind, .element = element, .lanes = lanes});
  return *known;
}

const ir_type *ir_tensor_type(ir_context *context, ir_element element, const expr *const *dims, int rank) {
  return ir_intern_type(context,
                        (ir_type){.kind = TYPE_TENSOR, .element = element, .dims = dims, .rank = rank});
}

const ir_type *ir_memref_type(ir_context *context, ir_element element, const expr *const *dims, int rank,
                              ir_space space) {
  return ir_intern_type(
      context,
      (ir_type){.kind = TYPE_MEMREF, .element = element, .dims = dims, .rank = rank, .space = space});
}

const ir_type *ir_type_with_element(ir_context *context, const ir_type *type, ir_element element) {
  ir_type changed = *type;
  changed.element = element;
  return ir_intern_type(context, changed);
}

bool ir_type_is_static(const ir_type *type) {
  for (int i = 0; i < type->rank; i++)
    if (!expr_is_constant(type->dims[i])) return false;
  return true;
}

bool ir_type_is_dense(const ir_type *type) {
  const expr *dense[IR_MAX_RANK];
  row_major_strides(type, dense);
  for (int i = 0; i < type->rank; i++)
    if (type->strides[i] != dense[i]) return false;
  return expr_is(type->offset, 0);
}

const expr *ir_type_element_count(const ir_type *type) {
  return expr_product(type->offset->pool, type->dims, type->rank);
}

const expr *ir_type_span(const ir_type *type) {
  if (ir_type_is_dense(type)) return ir_type_element_count(type);
  const expr *last = expr_constant(type->offset->pool, 1), *rows = last;
  for (int i = 0; i < type->rank; i++) {
    last = expr_add(last, expr_mul(expr_add_int(type->dims[i], -1), type->strides[i]));
    rows = expr_max(rows, expr_mul(type->dims[i], type->strides[i]));
  }
  return expr_add(type->offset, expr_max(last, rows));
}

const expr *ir_type_bytes(const ir_type *type) {
  return expr_mul_int(ir_type_span(type), element_bytes(type->element));
}

static bool print_alike(const expr *x, const expr *y) {
  return x == y || (!expr_is_constant(x) && !expr_is_constant(y));
}

bool types_look_alike(const ir_type *type, const ir_type *other) {
  if (type == other) return true;
  if (!ir_type_is_shaped(type) || type->kind != other->kind || type->element != other->element ||
      type->rank != other->rank || type->space != other->space ||
      ir_type_is_dense(type) != ir_type_is_dense(other))
    return false;
  for (int i = 0; i < type->rank; i++)
    if (!print_alike(type->dims[i], other->dims[i]) || !print_alike(type->strides[i], other->strides[i]))
      return false;
  return print_alike(type->offset, other->offset);
}

bool have_same_dims(const ir_type *type, const ir_type *other) {
  bool are_same = type->rank == other->rank;
  for (int i = 0; are_same && i < type->rank; i++) are_same = type->dims[i] == other->dims[i];
  return are_same;
}
