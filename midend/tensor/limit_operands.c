/* A GPU kernel takes only so many arguments. Where an op reads more tensors than that, as a Sum or a Concat
 * of hundreds does, the smallest are first copied end to end into one.
 *
 *   %y = tw.map (%i) { a[%i] + b[%i] + c[%i] + ... }
 * becomes
 *   %p = tw.map (%i) { if (%i < 16) a[%i] else b[%i - 16] }
 *   %y = tw.map (%i) { p[%i] + p[%i + 16] + c[%i] + ... }
 */
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/passes.h"

#include <stdlib.h>

enum { PART_ALIGNMENT = 16 }; /* in elements, so that reads can still be vectors */

typedef struct part {
  ir_value *tensor;
  const expr *count, *start;
  ir_value *joined;
} part;

typedef VEC(part) part_list;

static int compare_parts(const void *left, const void *right) {
  const part *a = left, *b = right;
  int64_t a_size = expr_estimate(a->count), b_size = expr_estimate(b->count);
  if (a_size != b_size) return a_size < b_size ? -1 : 1;
  return (a->tensor->id > b->tensor->id) - (a->tensor->id < b->tensor->id);
}

/* Smallest first. */
static part_list tensors_read_by(const ir_op *core) {
  arena *pool = core->context->arena;
  hash_map seen = {.pool = pool};
  part_list parts = {0};
  IR_WALK (op, core) {
    ir_value *tensor = op->opcode == OP_EXTRACT ? access_target(op) : NULL;
    if (!tensor || ir_is_inside(tensor, core) || map_get(&seen, tensor)) continue;
    map_put(&seen, tensor, tensor);
    VEC_PUSH(pool, &parts, (part){tensor, ir_type_element_count(tensor->type), NULL, NULL});
  }
  if (parts.count) qsort(parts.items, parts.count, sizeof(part), compare_parts);
  return parts;
}

/* Takes out up to `most` parts, of whichever element type is the commonest. */
static part_list take_group(arena *pool, part_list *parts, size_t most) {
  size_t counts[ELEMENT_COUNT] = {0}, left = 0;
  ir_element commonest = 0;
  VEC_FOR_EACH (each, parts)
    if (++counts[each->tensor->type->element] > counts[commonest]) commonest = each->tensor->type->element;
  part_list group = {0};
  VEC_FOR_EACH (each, parts) {
    if (each->tensor->type->element == commonest && group.count < most)
      VEC_PUSH(pool, &group, *each);
    else
      parts->items[left++] = *each;
  }
  parts->count = left;
  return group;
}

/* The padding after a part repeats its last element. An empty part has no position, and so is never read. */
static ir_value *load_from_parts(ir_builder *b, const part *parts, size_t count, const expr *position) {
  if (count == 1) {
    if (expr_is(parts->count, 0))
      return build_zero(b, ir_scalar_type(b->context, parts->tensor->type->element));
    const expr *within = expr_min(expr_sub(position, parts->start), expr_add_int(parts->count, -1));
    const expr *point[IR_MAX_RANK];
    expr_delinearize(expr_max_int(within, 0), parts->tensor->type->dims, parts->tensor->type->rank, point);
    return build_load(b, parts->tensor, point);
  }
  size_t half = count / 2;
  begin_if(b, build_less(b, position, parts[half].start));
  ir_value *early = load_from_parts(b, parts, half, position);
  begin_else(b, &early, 1);
  return end_region_yielding(b, load_from_parts(b, parts + half, count - half, position));
}

static void read_joined(ir_op *read, ir_value *joined, const expr *start) {
  const ir_type *type = access_target(read)->type;
  const expr *indices[IR_MAX_RANK];
  const expr *position = expr_linearize(start->pool, indices, type->dims, access_indices(read, indices));
  access_retarget(read, joined, (const expr *[]){expr_add(start, position)});
}

static void join(ir_op *core, part_list group, hash_map *moved) {
  ir_builder b = builder_before(core);
  const expr *total = ir_int(b.context, 0), *position = NULL;
  VEC_FOR_EACH (each, &group) {
    each->start = total;
    total = expr_add(total, expr_mul_int(expr_ceil_div_int(each->count, PART_ALIGNMENT), PART_ALIGNMENT));
  }
  begin_map(&b, &total, 1, &position);
  ir_value *joined = end_map(&b, load_from_parts(&b, group.items, group.count, position));
  VEC_FOR_EACH (each, &group) {
    each->joined = joined;
    map_put(moved, each->tensor, each);
  }
}

/* Joins each tensor at most once. Returns whether it joined any. */
static bool join_round(ir_op *core, size_t limit) {
  part_list parts = tensors_read_by(core);
  hash_map moved = {.pool = core->context->arena};
  const size_t before = parts.count + (size_t)core->result_count;
  size_t used = before;
  while (used > limit) {
    const size_t wanted = used - limit + 1;
    part_list group = take_group(moved.pool, &parts, wanted < limit ? wanted : limit - 1);
    if (group.count < 2) break;
    join(core, group, &moved);
    used -= group.count - 1;
  }
  if (used == before) return false;
  ir_op_list nested = ir_collect(core);
  VEC_FOR_EACH (read, &nested) {
    const part *place = (*read)->opcode == OP_EXTRACT ? map_get(&moved, access_target(*read)) : NULL;
    if (place) read_joined(*read, place->joined, place->start);
  }
  return true;
}

void limit_operands(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->max_buffers) return;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    while (ir_has_trait(*op, TRAIT_CORE) && join_round(*op, (size_t)options->target->max_buffers)) continue;
}
