#include "midend/kernel/blocked/kept_weights.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/map_schedule.h"

enum { MAX_COMPARED_DEPTH = 8 };

/* The position in the row, within the reduction and after it. */
typedef struct row_indices {
  const expr *inside, *after;
} row_indices;

static bool is_same_element(const row_indices *at, ir_value *inside, ir_value *after, int depth) {
  if (inside == after) return !value_depends_on(after, index_value_of(at->after));
  const ir_op *a = inside->op, *b = after->op;
  if (!a || !b || a->opcode != b->opcode || inside->type != after->type || depth > MAX_COMPARED_DEPTH)
    return false;
  double numbers[2];
  if (ir_match_float(inside, &numbers[0]) && ir_match_float(after, &numbers[1]))
    return numbers[0] == numbers[1];
  if (a->opcode == OP_LOAD)
    return access_target(a) == access_target(b) && !access_is_lookup(b) &&
           access_offset(a) == expr_replace(access_offset(b), at->after, at->inside);
  if (a->opcode != OP_EXP && a->opcode != OP_ADDF && a->opcode != OP_SUBF && a->opcode != OP_MULF &&
      a->opcode != OP_DIVF && a->opcode != OP_EXTF)
    return false;
  for (int i = 0; i < a->operand_count; i++)
    if (!is_same_element(at, ir_operand(a, i), ir_operand(b, i), depth + 1)) return false;
  return true;
}

/* The result may share its buffer with an input, so nothing may read that after the sum. */
void keep_weights(const ir_op *map, int dim) {
  const ir_block *body = map->regions[0];
  const ir_op_list reductions = map_rows_of(map).reductions;
  ir_op *store = body->last->previous;
  if (core_updates(map) || !reductions.count || !store || store->opcode != OP_STORE ||
      access_is_lookup(store) || access_along(store, body->arguments[dim], 4).kind != ACCESS_CONTIGUOUS)
    return;
  IR_WALK (op, map)
    if (op->opcode == OP_STORE && op != store) return;
  const ir_op *sum = reductions.items[reductions.count - 1],
              *quotient = ir_defined_by(ir_operand(store, 0), OP_DIVF);
  const dim_run summed = dims_where(sum, NULL, true);
  const expr *extents[IR_MAX_RANK];
  core_extents(body, extents);
  if (!quotient || ir_operand(quotient, 1) != sum->results[0] ||
      !ir_defined_by(ir_operand(quotient, 0), OP_EXP) || summed.extents.count != 1 ||
      summed.extents.at[0] != extents[dim])
    return;
  const row_indices at = {index_expr(sum->regions[0]->arguments[summed.positions[0]]),
                          index_expr(body->arguments[dim])};
  ir_value *weight = region_yield(sum->regions[0]);
  if (!is_same_element(&at, weight, ir_operand(quotient, 0), 0)) return;

  const expr *indices[IR_MAX_RANK];
  const int rank = access_indices(store, indices);
  ir_builder b = builder_before(ir_operand(store, 0)->op);
  ir_set_operand(b.before, 0, build_load(&b, access_target(store), indices));
  for (int i = 0; i < rank; i++) indices[i] = expr_replace(indices[i], at.after, at.inside);
  b = builder_before(sum->regions[0]->last);
  build_store(&b, weight, access_target(store), indices);
}
