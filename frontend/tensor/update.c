#include "frontend/tensor/movement.h"

dim_list begin_update(builder *t, const dim_list *extents) {
  dim_list point = begin_tensor(t, extents);
  ir_set_int(t->b->block->parent, KEY_UPDATES, 1);
  return point;
}

static ir_op *open_map(builder *t) { return ir_enclosing(t->b->block->parent, OP_MAP); }

update_target update_existing(builder *t, value *v) {
  ir_op *map = open_map(t);
  ir_value *destination = value_tensor(t, v);
  ir_add_operand(map, destination);
  return (update_target){value_of_tensor(t, v->dtype, ir_add_result(map, destination->type)), destination};
}

update_target update_fresh(builder *t, data_type dtype, const dim_list *shape) {
  ir_op *map = open_map(t);
  ir_value *destination = core_add_result(map, tensor_type(t, dtype, shape));
  return (update_target){value_of_tensor(t, dtype, map->results[map->result_count - 1]), destination};
}

ir_value *update_load(builder *t, update_target target, const dim_list *point) {
  ir_op *read = build_access(t->b, OP_READ, NULL, target.destination, point->at);
  return scalar_widen(t,
                      ir_add_result(read, ir_scalar_type(t->b->context, target.destination->type->element)));
}

void update_store(builder *t, update_target target, const dim_list *point, ir_value *element) {
  element = value_is_wide(target.result) ? scalar_widen(t, element)
                                         : scalar_narrow(t, element, target.result->dtype);
  build_store(t->b, element, target.destination, point->at);
}

value *value_filled(builder *t, data_type dtype, const dim_list *shape, double number) {
  begin_tensor(t, shape);
  return end_tensor(t, dtype, scalar_constant(t, dtype, number));
}
