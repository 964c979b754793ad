/* On a GPU, a matrix times a vector is a contraction again, so that it is streamed as a single row is.
 * simplify-contractions made it a map, which suits fusion and CPUs.
 *
 *   tw.map (%n) { %sum = tw.reduce addf (%k) { x[%k] * w[%k, %n] } ... }
 * becomes
 *   tw.contract lhs (%k) { x[%k] } rhs (%n, %k) { w[%k, %n] } epilogue (%n, %sum) { ... } */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/generator.h"
#include "midend/tensor/few_rows.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"
#include "midend/tensor/regroup.h"

typedef struct raising {
  ir_op *map, *reduce;
  ir_value *factors[2]; /* the vector and the matrix */
  uint64_t batch;       /* the map's indices that the vector has too */
  core_space space;
} raising;

static bool match(raising *r) {
  const ir_block *body = r->map->regions[0];
  const ir_op_list reductions = map_rows_of(r->map).reductions;
  if (reductions.count != 1 || core_updates(r->map) || ir_get_attr(r->map, KEY_FOLD)) return false;
  r->reduce = reductions.items[0];
  const ir_block *term = r->reduce->regions[0];
  const ir_op *product = ir_defined_by(region_yield(term), OP_MULF);
  if (!product || reduce_combiner(r->reduce) != OP_ADDF || term->argument_count != 1 ||
      product->results[0]->type->element != ELEMENT_F32 || region_facts_of(body).has_check)
    return false;
  IR_WALK (op, r->map)
    if (op->opcode == OP_REDUCE && op != r->reduce) return false;
  const dim_list extents = core_space_of(r->map).groups[GROUP_EXTENTS];
  uint64_t all = 0;
  for (int i = 0; i < extents.count; i++) all |= (uint64_t)!expr_is(extents.at[i], 1) << i;
  const int matrix = indices_behind(ir_operand(product, 1), body) == all;
  r->factors[CONTRACT_LHS] = ir_operand(product, !matrix);
  r->factors[CONTRACT_RHS] = ir_operand(product, matrix);
  r->batch = indices_behind(r->factors[CONTRACT_LHS], body);
  r->space.groups[GROUP_BATCH] = dims_pick(&extents, r->batch);
  r->space.groups[GROUP_COLUMNS] = dims_pick(&extents, all & ~r->batch);
  r->space.groups[GROUP_DEPTH] = core_space_of(r->reduce).groups[GROUP_EXTENTS];
  return indices_behind(r->factors[CONTRACT_RHS], body) == all &&
         value_depends_on(r->factors[CONTRACT_RHS], term->arguments[0]) &&
         r->space.groups[GROUP_DEPTH].at[0]->max >= MIN_STREAMED_DEPTH &&
         dim_list_product(r->map->context, &r->space.groups[GROUP_COLUMNS])->max >= MIN_STREAMED_COLUMNS;
}

/* From the map's indices and the reduction's to those of the region. */
static ir_mapping bind_indices(ir_builder *b, const raising *r, const ir_block *region) {
  const core_space point = core_point_of(region);
  const dim_list extents = core_space_of(r->map).groups[GROUP_EXTENTS];
  ir_mapping mapping = {.pool = b->context->arena};
  int next[GROUP_COUNT] = {0};
  for (int i = 0; i < extents.count; i++) {
    const dim_group group = r->batch >> i & 1 ? GROUP_BATCH : GROUP_COLUMNS;
    const bool exists = !expr_is(extents.at[i], 1) && point.groups[group].count;
    map_put(&mapping, r->map->regions[0]->arguments[i],
            build_index(b, exists ? point.groups[group].at[next[group]++] : ir_int(b->context, 0)));
  }
  if (point.groups[GROUP_DEPTH].count)
    map_put(&mapping, r->reduce->regions[0]->arguments[0], build_index(b, point.groups[GROUP_DEPTH].at[0]));
  return mapping;
}

static void raise_product(const raising *r) {
  ir_builder b = builder_before(r->map);
  ir_op *op = build_core_op(&b, OP_CONTRACT, &r->space, ELEMENT_F32);
  const ir_block *body = r->map->regions[0];
  for (int side = CONTRACT_LHS; side <= CONTRACT_RHS; side++) {
    b = builder_at_end(op->regions[side]);
    ir_mapping mapping = bind_indices(&b, r, op->regions[side]);
    end_region_with(&b, &(ir_value *){ir_clone_slice(&b, r->factors[side], body, &mapping)}, 1);
  }
  b = builder_at_end(core_epilogue(op));
  ir_mapping mapping = bind_indices(&b, r, core_epilogue(op));
  map_put(&mapping, r->reduce->results[0], region_sum(core_epilogue(op)));
  emit_rest(&b, body, &mapping);
  end_region(&b);
  core_hand_over(r->map, op);
}

void raise_products(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->is_cooperative) return;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    raising r = {.map = *op};
    if (!r.map->is_erased && r.map->opcode == OP_MAP && match(&r)) raise_product(&r);
  }
}
