/* A slice, a reshape or a cast that is only read becomes a map, which fusion turns into its readers' indices.
 * The others become views when they are bufferized.
 *
 *   %s = tensor.extract_slice %t[2] [4] [3]       =>    %s = tw.map (%i) { write %t[2 + 3 * %i], %s[%i] }
 *   %u = tensor.insert_slice %s into %t[2] ...    =>    %u = tw.map {updates} (%i) { %t[2 + %i] = %s[%i] }
 */
#include "frontend/linalg/lower.h"
#include "midend/mlir/views.h"

static bool is_only_read(const ir_value *tensor) {
  IR_FOR_EACH_USE (use, tensor)
    if (use->op->opcode != OP_EXTRACT && use->op->opcode != OP_RETURN) return false;
  return true;
}

/* Fusing the source into the map must not make it read the destination, or all of that would be copied. */
static bool should_update(const ir_op *insertion) { return ir_has_one_use(slice_whole(insertion)); }

void lower_tensor_view(ir_op *op, hash_map *trusted) {
  bool inserts = op->opcode == OP_INSERT_SLICE;
  if (ir_parent(op)->opcode != OP_FUNC || !(inserts ? should_update(op) : is_only_read(op->results[0])))
    return;
  ir_builder b = builder_before(op);
  const ir_type *part = slice_part(op);
  dim_list point = {.count = part->rank};
  begin_map(&b, part->dims, part->rank, point.at);
  ir_op *map = b.block->parent;
  dim_list outer = view_source_point(op, &point);
  ir_value *element = build_load(&b, ir_operand(op, 0), inserts ? point.at : outer.at);
  if (op->opcode != OP_EXTRACT_SLICE) map_put(trusted, element->op, element);
  if (inserts) {
    ir_set_int(map, KEY_UPDATES, 1);
    ir_add_operand(map, slice_whole(op));
    ir_add_result(map, slice_whole(op)->type);
    build_store(&b, element, slice_whole(op), outer.at);
    end_region(&b);
  } else {
    end_map(&b, element);
  }
  ir_replace_op(op, map->results[0]);
}
