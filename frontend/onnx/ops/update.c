#include "frontend/onnx/ops/update.h"

dim_list begin_update(node *n, const dim_list *extents) {
  dim_list point = begin_tensor(n, extents);
  ir_set_int(n->b->block->parent, KEY_UPDATES, 1);
  return point;
}

static ir_op *open_map(node *n) { return ir_enclosing(n->b->block->parent, OP_MAP); }

update_target update_existing(node *n, value *v) {
  ir_op *map = open_map(n);
  ir_value *destination = value_tensor(n, v);
  ir_add_operand(map, destination);
  return (update_target){value_of_tensor(n, v->dtype, ir_add_result(map, destination->type)), destination};
}

update_target update_fresh(node *n, onnx_dtype dtype, const dim_list *shape) {
  ir_op *map = open_map(n);
  ir_value *destination =
      core_add_result(map, ir_tensor_type(n->b->context, dtype_element(dtype), shape->at, shape->count));
  return (update_target){value_of_tensor(n, dtype, map->results[map->result_count - 1]), destination};
}

ir_value *update_load(node *n, update_target target, const dim_list *point) {
  ir_op *read = build_access(n->b, OP_READ, NULL, target.destination, point->at);
  return scalar_widen(n,
                      ir_add_result(read, ir_scalar_type(n->b->context, target.destination->type->element)));
}

void update_store(node *n, update_target target, const dim_list *point, ir_value *element) {
  element = value_is_wide(target.result) ? scalar_widen(n, element)
                                         : scalar_narrow(n, element, target.result->dtype);
  build_store(n->b, element, target.destination, point->at);
}

value *value_filled(node *n, onnx_dtype dtype, const dim_list *shape, double number) {
  begin_tensor(n, shape);
  return end_tensor(n, dtype, scalar_constant(n, dtype, number));
}
