#include "midend/ir/builder.h"

#include "midend/ir/index.h"
#include "midend/ir/level.h"
#include "support/half.h"

#include <math.h>

ir_builder builder_before(ir_op *op) { return (ir_builder){op->context, op->block, op, op->location}; }
ir_builder builder_after(ir_op *op) { return (ir_builder){op->context, op->block, op->next, op->location}; }

ir_builder builder_at_start(ir_block *block) {
  return (ir_builder){block->parent->context, block, block->first, block->parent->location};
}

ir_builder builder_at_end(ir_block *block) {
  return (ir_builder){block->parent->context, block, NULL, block->parent->location};
}

ir_op *build_op(ir_builder *b, ir_opcode opcode, ir_value *const *operands, int count) {
  ir_op *op = ir_create_op(b->context, opcode, b->location);
  ir_splice_operands(op, 0, 0, operands, count);
  ir_insert(op, b->block, b->before);
  return op;
}

ir_value *build_value(ir_builder *b, ir_opcode opcode, const ir_type *type, ir_value *const *operands,
                      int count) {
  return ir_add_result(build_op(b, opcode, operands, count), type);
}

static ir_value *build_constant(ir_builder *b, const ir_type *type, const ir_attr *value) {
  ir_value *constant = build_value(b, OP_CONSTANT, type, NULL, 0);
  ir_set_attr(constant->op, KEY_VALUE, value);
  return constant;
}

ir_value *build_int(ir_builder *b, const ir_type *type, int64_t value) {
  int unused_bits = 64 - element_bits(type->element);
  value = type->element == ELEMENT_I1 ? value & 1 : (int64_t)((uint64_t)value << unused_bits) >> unused_bits;
  return build_constant(b, type, attr_int(b->context, value));
}

ir_value *build_float(ir_builder *b, const ir_type *type, double value) {
  if (type->element == ELEMENT_F32) value = (float)value;
  if (type->element == ELEMENT_F16) value = f16_to_float(f16_from_double(value));
  if (type->element == ELEMENT_BF16) value = bf16_to_float(bf16_from_double(value));
  return build_constant(b, type, attr_float(b->context, isnan(value) ? NAN : value));
}

ir_value *build_zero(ir_builder *b, const ir_type *type) {
  return element_is_float(type->element) ? build_float(b, type, 0) : build_int(b, type, 0);
}

ir_value *build_bool(ir_builder *b, bool value) {
  return build_int(b, ir_scalar_type(b->context, ELEMENT_I1), value);
}

ir_value *build_tensor_constant(ir_builder *b, const ir_type *type, const void *data) {
  return build_constant(b, type, attr_blob(b->context, data, (size_t)ir_type_bytes(type)->constant));
}

static const ir_attr *constant_of(const ir_value *value, ir_attr_kind kind) {
  const ir_attr *attr = ir_defined_by(value, OP_CONSTANT) ? ir_get_attr(value->op, KEY_VALUE) : NULL;
  return attr && attr->kind == kind ? attr : NULL;
}

bool ir_match_int(const ir_value *value, int64_t *out_value) {
  const ir_attr *attr = constant_of(value, ATTR_INT);
  if (attr) *out_value = attr->integer;
  return attr != NULL;
}

bool ir_match_float(const ir_value *value, double *out_value) {
  const ir_attr *attr = constant_of(value, ATTR_FLOAT);
  if (attr) *out_value = attr->real;
  return attr != NULL;
}

ir_value *build_unary(ir_builder *b, ir_opcode opcode, ir_value *x) {
  return build_value(b, opcode, x->type, &x, 1);
}

ir_value *build_binary(ir_builder *b, ir_opcode opcode, ir_value *x, ir_value *y) {
  return build_value(b, opcode, x->type, (ir_value *[]){x, y}, 2);
}

ir_value *build_fma(ir_builder *b, ir_value *x, ir_value *y, ir_value *addend) {
  return build_value(b, OP_FMA, x->type, (ir_value *[]){x, y, addend}, 3);
}

static ir_value *build_comparison(ir_builder *b, ir_opcode opcode, int predicate, ir_value *x, ir_value *y) {
  const ir_type *type = ir_vector_type(b->context, ELEMENT_I1, x->type->lanes);
  ir_value *result = build_value(b, opcode, type, (ir_value *[]){x, y}, 2);
  ir_set_int(result->op, KEY_PREDICATE, predicate);
  return result;
}

ir_value *build_cmpi(ir_builder *b, cmpi_predicate predicate, ir_value *x, ir_value *y) {
  return build_comparison(b, OP_CMPI, predicate, x, y);
}

ir_value *build_cmpf(ir_builder *b, cmpf_predicate predicate, ir_value *x, ir_value *y) {
  return build_comparison(b, OP_CMPF, predicate, x, y);
}

ir_value *build_select(ir_builder *b, ir_value *condition, ir_value *if_true, ir_value *if_false) {
  return build_value(b, OP_SELECT, if_true->type, (ir_value *[]){condition, if_true, if_false}, 3);
}

ir_value *build_cast(ir_builder *b, ir_opcode opcode, ir_value *x, ir_element to) {
  return build_value(b, opcode, ir_vector_type(b->context, to, x->type->lanes), &x, 1);
}

ir_value *build_float_cast(ir_builder *b, ir_value *x, ir_element to) {
  if (x->type->element == to) return x;
  if (element_bits(x->type->element) == element_bits(to)) x = build_cast(b, OP_EXTF, x, ELEMENT_F32);
  return build_cast(b, element_bits(x->type->element) < element_bits(to) ? OP_EXTF : OP_TRUNCF, x, to);
}

ir_value *build_and(ir_builder *b, ir_value *x, ir_value *y) {
  int64_t known = 0;
  if (!x) return y;
  if (ir_match_int(x, &known)) return known ? y : x;
  if (ir_match_int(y, &known)) return known ? x : y;
  return build_binary(b, OP_ANDI, x, y);
}

ir_value *build_less(ir_builder *b, const expr *x, const expr *y) {
  if (expr_is_less(x, y)) return build_bool(b, true);
  if (expr_is_at_most(y, x)) return build_bool(b, false);
  ir_value *left = build_index(b, x);
  return build_cmpi(b, CMPI_SLT, left, build_index(b, y));
}

ir_value *build_broadcast(ir_builder *b, ir_value *x, int lanes) {
  if (x->type->lanes == lanes) return x;
  const ir_type *type = ir_vector_type(b->context, x->type->element, lanes);
  if (ir_defined_by(x, OP_CONSTANT)) return build_constant(b, type, ir_get_attr(x->op, KEY_VALUE));
  return build_value(b, OP_BROADCAST, type, &x, 1);
}

ir_value *build_extract_lane(ir_builder *b, ir_value *vector, const expr *lane) {
  if (vector->type->kind == TYPE_SCALAR) return vector;
  const ir_type *type = ir_scalar_type(b->context, vector->type->element);
  return build_value(b, OP_EXTRACT_LANE, type, (ir_value *[]){vector, build_index(b, lane)}, 2);
}

ir_value *build_insert_lane(ir_builder *b, ir_value *x, ir_value *vector, const expr *lane) {
  if (vector->type->kind == TYPE_SCALAR) return x;
  return build_value(b, OP_INSERT_LANE, vector->type, (ir_value *[]){x, vector, build_index(b, lane)}, 3);
}

ir_value *build_shuffle(ir_builder *b, ir_value *x, ir_value *y, const int64_t *picks, int count) {
  ir_value *shuffled = build_value(b, OP_SHUFFLE_LANES, ir_vector_type(b->context, x->type->element, count),
                                   (ir_value *[]){x, y}, 2);
  ir_set_attr(shuffled->op, KEY_MASK, attr_ints(b->context, picks, count));
  return shuffled;
}

ir_value *build_concatenation(ir_builder *b, ir_value *const *parts, int count, int step) {
  if (count == 1) return parts[0];
  ir_value *low = build_concatenation(b, parts, count / 2, step),
           *high = build_concatenation(b, &parts[count / 2 * step], count / 2, step);
  int64_t *picks = ARENA_NEW(b->context->arena, int64_t, 2 * (size_t)low->type->lanes);
  for (int i = 0; i < 2 * low->type->lanes; i++) picks[i] = i;
  return build_shuffle(b, low, high, picks, 2 * low->type->lanes);
}

ir_value *build_allocation(ir_builder *b, const ir_type *type) {
  ir_value *sizes[IR_MAX_RANK];
  int count = 0;
  for (int i = 0; i < type->rank; i++)
    if (!expr_is_constant(type->dims[i])) sizes[count++] = build_index(b, type->dims[i]);
  return build_value(b, type->kind == TYPE_TENSOR ? OP_EMPTY : OP_ALLOC, type, sizes, count);
}

ir_op *build_access(ir_builder *b, ir_opcode opcode, ir_value *value, ir_value *target,
                    const expr *const *indices) {
  ir_value *operands[2 + IR_MAX_RANK];
  int count = 0;
  if (value) operands[count++] = value;
  operands[count++] = target;
  for (int i = 0; i < target->type->rank; i++) operands[count++] = build_index(b, indices[i]);
  return build_op(b, opcode, operands, count);
}

ir_value *build_load(ir_builder *b, ir_value *target, const expr *const *indices) {
  ir_op *load =
      build_access(b, target->type->kind == TYPE_TENSOR ? OP_EXTRACT : OP_LOAD, NULL, target, indices);
  return ir_add_result(load, ir_scalar_type(b->context, target->type->element));
}

ir_op *build_store(ir_builder *b, ir_value *value, ir_value *target, const expr *const *indices) {
  return build_access(b, target->type->kind == TYPE_TENSOR ? OP_WRITE : OP_STORE, value, target, indices);
}

void builder_enter(ir_builder *b, ir_block *block) {
  b->block = block;
  b->before = NULL;
}

ir_op *ir_create_module(ir_context *context) {
  ir_op *module = ir_create_op(context, OP_MODULE, NULL);
  ir_set_level(module, LEVEL_TENSOR);
  return module;
}

ir_op *begin_function(ir_builder *b, ir_opcode opcode, const char *name) {
  ir_op *function = build_op(b, opcode, NULL, 0);
  ir_set_string(function, KEY_SYM_NAME, name);
  builder_enter(b, function->regions[0]);
  return function;
}

const expr *begin_for(ir_builder *b, const expr *lower, const expr *upper, int64_t step) {
  return begin_loop(b, lower, upper, step, NULL, 0);
}

const expr *begin_loop(ir_builder *b, const expr *lower, const expr *upper, int64_t step, ir_value **carried,
                       int count) {
  ir_value *bounds[3];
  bounds[0] = build_index(b, lower);
  bounds[1] = build_index(b, upper);
  bounds[2] = build_index(b, ir_int(b->context, step));
  ir_op *loop = build_op(b, OP_FOR, bounds, 3);
  ir_splice_operands(loop, 3, 0, carried, count);
  ir_value *induction = ir_add_argument(loop->regions[0], bounds[0]->type);
  for (int i = 0; i < count; i++) {
    ir_add_result(loop, carried[i]->type);
    carried[i] = ir_add_argument(loop->regions[0], carried[i]->type);
  }
  builder_enter(b, loop->regions[0]);
  return index_expr(induction);
}

void end_loop(ir_builder *b, ir_value **carried, int count) {
  ir_op *loop = end_region_with(b, carried, count);
  for (int i = 0; i < count; i++) carried[i] = loop->results[i];
}

ir_op *begin_if(ir_builder *b, ir_value *condition) {
  ir_op *branch = build_op(b, OP_IF, &condition, 1);
  builder_enter(b, branch->regions[0]);
  return branch;
}

void begin_else(ir_builder *b, ir_value *const *values, int count) {
  ir_op *branch = b->block->parent;
  build_op(b, OP_SCF_YIELD, values, count);
  for (int i = 0; i < count; i++) ir_add_result(branch, values[i]->type);
  builder_enter(b, branch->regions[1]);
}

const expr *begin_lanes(ir_builder *b, int width, const expr *active) {
  bool is_partial = active && !expr_is_at_most(ir_int(b->context, width), active);
  ir_value *count = is_partial ? build_index(b, active) : NULL;
  ir_op *lanes = build_op(b, OP_LANES, &count, is_partial);
  ir_set_int(lanes, KEY_WIDTH, width);
  builder_enter(b, lanes->regions[0]);
  return index_expr(ir_add_argument(b->block, ir_scalar_type(b->context, ELEMENT_INDEX)));
}

ir_op *end_region_with(ir_builder *b, ir_value *const *values, int count) {
  ir_op *op = b->block->parent;
  if (op->opcode == OP_IF && b->block == op->regions[0]) begin_else(b, NULL, 0);
  build_op(b, ir_terminator_of(b->block), values, count);
  if (op->opcode == OP_LANES || op->opcode == OP_REDUCE) {
    int lanes = (int)ir_get_int(op, KEY_WIDTH, 1);
    for (int i = 0; i < count; i++)
      ir_add_result(op, ir_vector_type(b->context, values[i]->type->element, lanes));
  }
  b->block = op->block;
  b->before = op->next;
  return op;
}

ir_op *end_region(ir_builder *b) { return end_region_with(b, NULL, 0); }

ir_value *end_region_yielding(ir_builder *b, ir_value *value) {
  return end_region_with(b, &value, 1)->results[0];
}
