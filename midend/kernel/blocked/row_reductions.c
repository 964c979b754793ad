#include "midend/kernel/blocked/row_reductions.h"

#include "midend/ir/access.h"
#include "midend/kernel/blocked/map_schedule.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/kernel/reducing_loop.h"

typedef struct reduction_emitter {
  const ir_op *reduce;
  const hash_map *mapping;
  dim_run swept;
  dim_list point;
} reduction_emitter;

static void set_point(dim_list *point, const dim_run *run, const expr *linear) {
  dim_list part = dim_list_delinearize(&run->extents, linear);
  for (int i = 0; i < part.count; i++) point->at[run->positions[i]] = part.at[i];
}

static ir_value *emit_reduced(ir_builder *b, const expr *position, const void *state) {
  const reduction_emitter *e = state;
  dim_list point = e->point;
  set_point(&point, &e->swept, position);
  return emit_reduced_element(b, e->reduce, &point, e->mapping);
}

/* Returns the dimensions that are swept. */
static dim_run split_reduction(const ir_op *reduce, dim_run *out_looped) {
  *out_looped = dims_where(reduce, NULL, true);
  return split_last(reduce, out_looped);
}

static bool can_share_pass(const ir_op *first, const ir_op *second) {
  dim_run looped[2];
  const dim_run swept[] = {split_reduction(first, &looped[0]), split_reduction(second, &looped[1])};
  return (reduce_combiner(first) == OP_ADDF) == (reduce_combiner(second) == OP_ADDF) &&
         dim_list_product(first->context, &looped[0].extents) ==
             dim_list_product(first->context, &looped[1].extents) &&
         dim_list_product(first->context, &swept[0].extents) ==
             dim_list_product(first->context, &swept[1].extents) &&
         !value_depends_on(second->results[0], first->results[0]);
}

static void emit_pass(ir_builder *b, const target *machine, ir_op *const *reductions, int count,
                      hash_map *mapping, bool is_alone) {
  reduction_emitter emitters[MAX_TOTALS] = {0};
  element_emitter bodies[MAX_TOTALS];
  ir_opcode combiners[MAX_TOTALS] = {0};
  dim_run looped[MAX_TOTALS];
  for (int i = 0; i < count; i++) {
    const ir_op *reduce = reductions[i];
    ir_clone_captures(b, reduce, reduce->block, mapping);
    emitters[i] = (reduction_emitter){
        reduce, mapping, split_reduction(reduce, &looped[i]), {.count = reduce->regions[0]->argument_count}};
    for (int j = 0; j < emitters[i].point.count; j++) emitters[i].point.at[j] = ir_int(b->context, 0);
    bodies[i] = (element_emitter){emit_reduced, &emitters[i]};
    combiners[i] = reduce_combiner(reduce);
  }
  const expr *length = dim_list_product(b->context, &emitters[0].swept.extents);
  /* Several vectors in flight hide the latency of the combiner. */
  int width = expr_is_constant(length) ? lanes_dividing(machine, length, 4 / count) : native_lanes(machine);
  if (width == native_lanes(machine) && is_alone && expr_estimate(length) >= 8 * (int64_t)width) width *= 2;

  ir_value *totals[MAX_TOTALS];
  for (int i = 0; i < count; i++)
    totals[i] = build_identity(b, combiners[i],
                               ir_vector_type(b->context, reductions[i]->results[0]->type->element, width));
  int64_t additions = chained_additions(&(reducing_loop){.end = length, .step = width, .additions = 1});
  reducing_loop loop = {
      combiners[0],           ir_int(b->context, 0),   dim_list_product(b->context, &looped[0].extents), 1,
      .additions = additions, .more_totals = count - 1};
  const expr *line = begin_reducing_loop(b, &loop, totals);
  for (int i = 0; i < count; i++) set_point(&emitters[i].point, &looped[i], line);
  emit_reducing_sweeps(b, length, combiners, totals, bodies, count);
  end_reducing_loop(b, &loop, totals);
  for (int i = 0; i < count; i++)
    map_put(mapping, reductions[i]->results[0], build_lane_reduction(b, combiners[i], totals[i]));
}

void emit_row_reductions(ir_builder *b, const target *machine, const ir_op *map, hash_map *scopes, int count,
                         bool is_alone) {
  const ir_op_list all = map_rows_of(map).reductions;
  for (size_t first = 0; first < all.count;) {
    const int sharing = 1 + (first + 1 < all.count && can_share_pass(all.items[first], all.items[first + 1]));
    for (int i = 0; i < count; i++) emit_pass(b, machine, all.items + first, sharing, &scopes[i], is_alone);
    first += (size_t)sharing;
  }
}
