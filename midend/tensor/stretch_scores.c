/* A mask whose batch or rows may be larger than the scores' cannot join their epilogue, and attention would
 * then stay unfused for the sake of a case that is rare. So the scores are computed for the mask's sizes.
 *
 *   %s = tw.contract {batch = [a]} (%b) { q[%b] } ...
 *   tw.map {extents = [n]} (%b) { s[%b * step] + m }
 * becomes
 *   %s = tw.contract {batch = [n]} (%b) { q[%b * step] } ...
 *   tw.map {extents = [n]} (%b) { s[%b] + m }
 *
 * `step` is 0 where `a` is 1, and otherwise 1. */
#include "midend/tensor/stretch_scores.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"

typedef struct stretching {
  core_space space;
  const expr *steps[IR_MAX_RANK]; /* by position in the batch and then the rows, or NULL */
  int axes[IR_MAX_RANK];          /* of the result, by the same position */
  const expr *dims[IR_MAX_RANK], *read_at[IR_MAX_RANK];
} stretching;

static const expr **batch_or_row(core_space *space, int position) {
  dim_list *batch = &space->groups[GROUP_BATCH];
  return position < batch->count ? &batch->at[position]
                                 : &space->groups[GROUP_ROWS].at[position - batch->count];
}

static int count_batch_and_rows(const core_space *space) {
  return space->groups[GROUP_BATCH].count + space->groups[GROUP_ROWS].count;
}

static bool feeds_a_maximum(const ir_op *map) {
  IR_FOR_EACH_USE (use, map->results[0]) {
    const ir_op *reduce = ir_parent(use->op);
    if (reduce->opcode == OP_REDUCE && reduce_combiner(reduce) == OP_MAXIMUMF) return true;
  }
  return false;
}

static bool plan_axis(stretching *s, const ir_block *body, int axis, int position) {
  const expr *extents[IR_MAX_RANK];
  for (int i = core_extents(body, extents) - 1; i >= 0; i--) {
    const expr *index = index_expr(body->arguments[i]), *step = expr_stride(s->read_at[axis], index);
    if (!step || !expr_is_switch(step) || s->read_at[axis] != expr_mul(index, step)) continue;
    *batch_or_row(&s->space, position) = s->dims[axis] = extents[i];
    s->steps[position] = step;
    s->axes[position] = axis;
    s->read_at[axis] = index;
    return true;
  }
  return false;
}

static bool plan(stretching *s, const ir_op *read, const ir_op *scores) {
  const ir_op *write = core_only_write(scores->results[0]);
  if (!write || write->block != core_epilogue(scores)) return false;
  const expr *written[IR_MAX_RANK];
  bool stretches = false;
  s->space = core_space_of(scores);
  access_indices(read, s->read_at);
  for (int axis = access_indices(write, written) - 1; axis >= 0; axis--) {
    s->dims[axis] = scores->results[0]->type->dims[axis];
    const ir_value *index = index_value_of(written[axis]);
    if (index && index->block == write->block && index->position < count_batch_and_rows(&s->space))
      stretches |= !s->steps[index->position] && plan_axis(s, read->block, axis, index->position);
  }
  return stretches;
}

static void stretch(const stretching *s, ir_op *map, ir_op *read, ir_op *scores) {
  const ir_type *old = scores->results[0]->type;
  ir_builder b = builder_before(map);
  b.location = scores->location;
  ir_op *heir = build_core_op(&b, OP_CONTRACT, &s->space, core_sum_element(scores));
  ir_value *destination = core_add_result(heir, ir_tensor_type(b.context, old->element, s->dims, old->rank));
  for (int r = 0; r < heir->region_count; r++) {
    const bool is_operand = r != CONTRACT_EPILOGUE;
    core_space point = core_point_of(heir->regions[r]);
    core_space own = point;
    const int count = count_batch_and_rows(&own);
    for (int i = 0; i < count; i++)
      if (s->steps[i]) *batch_or_row(&point, i) = expr_mul(*batch_or_row(&own, i), s->steps[i]);
    b = builder_at_end(heir->regions[r]);
    ir_value *element =
        core_inline_region(&b, scores->regions[r], &point, is_operand ? NULL : region_sum(heir->regions[r]));
    end_region_with(&b, &element, is_operand);
    IR_FOR_EACH_OP (write, heir->regions[r]) {
      if (write->opcode != OP_WRITE) continue;
      const expr *at[IR_MAX_RANK];
      access_indices(write, at);
      for (int i = 0; i < count; i++)
        if (s->steps[i]) at[s->axes[i]] = *batch_or_row(&own, i);
      access_retarget(write, destination, at);
    }
  }
  core_copy_attrs(scores, heir);
  heir->results[0]->id = map->results[0]->id;
  access_retarget(read, heir->results[0], s->read_at);
  ir_erase(scores);
}

void stretch_scores(ir_op *map) {
  if (!feeds_a_maximum(map)) return;
  IR_FOR_EACH_OP (read, map->regions[0]) {
    ir_op *scores = read->opcode == OP_EXTRACT ? ir_defined_by(access_target(read), OP_CONTRACT) : NULL;
    stretching s = {0};
    if (scores && scores->block == map->block && scores->result_count == 1 &&
        ir_has_one_use(scores->results[0]) && plan(&s, read, scores))
      stretch(&s, map, read, scores);
  }
}
