#include "frontend/onnx/ops/contraction.h"

static void enter_region(node *n, contraction *c) {
  ir_block *region = c->op->regions[c->region];
  *n->b = builder_at_end(region);
  core_space point = core_point_of(region);
  c->batch = point.groups[GROUP_BATCH];
  c->rows = point.groups[GROUP_ROWS];
  c->columns = point.groups[GROUP_COLUMNS];
  c->depth = point.groups[GROUP_DEPTH];
  if (c->region == CONTRACT_EPILOGUE) c->sum = region->arguments[region->argument_count - 1];
}

contraction begin_contraction(node *n, const core_space *space, onnx_dtype dtype) {
  contraction c = {.op = build_core_op(n->b, OP_CONTRACT, space, dtype_element(dtype_widened(dtype))),
                   .dtype = dtype};
  enter_region(n, &c);
  return c;
}

void contraction_yield(node *n, contraction *c, ir_value *element) {
  end_region_with(n->b, &element, 1);
  c->region++;
  enter_region(n, c);
}

value *end_contraction(node *n, contraction *c, ir_value *element, const dim_list *shape,
                       const dim_list *point) {
  const ir_type *type = ir_tensor_type(n->b->context, dtype_element(c->dtype), shape->at, shape->count);
  element = scalar_narrow(n, element, c->dtype);
  build_store(n->b, element, core_add_result(c->op, type), point->at);
  return value_of_tensor(n, c->dtype, end_region(n->b)->results[0]);
}
