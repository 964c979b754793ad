/* A deep contraction with too few results to fill the device is cut along its depth.
 *
 *   tw.contract rows = [49], columns = [512], depth = [3, 3, 512] epilogue (%m, %n, %sum) { ... }
 * becomes
 *   %parts = tw.contract batch = [9], rows = [49], columns = [512], depth = [512]
 *   tw.map (%m, %n) { %sum = tw.reduce [9] (%part) { %parts[%part, %m, %n] } ... }
 *
 * The parts are added in a kernel of their own and not by atomics, so every run gives the same bits. */
#include "midend/passes.h"
#include "midend/tensor/regroup.h"

enum {
  TILE_SIDE = 64,   /* the smallest that still reuses its operands well */
  MIN_DEPTH = 1024, /* below this the second launch costs more than it saves */
  MIN_PART_DEPTH = 256,
  MAX_PARTS = 16,
  DEPTH_STEP = 32 /* what a part of the innermost dimension stays a multiple of */
};

static const expr *group_size(const ir_op *op, const core_space *space, dim_group group) {
  return dim_list_product(op->context, &space->groups[group]);
}

static int64_t wanted_parts(const ir_op *op, const core_space *space, const target *machine) {
  const expr *depth = group_size(op, space, GROUP_DEPTH), *tiles = group_size(op, space, GROUP_BATCH);
  if (!expr_is_constant(depth) || depth->constant < MIN_DEPTH) return 1;
  for (dim_group side = GROUP_ROWS; side <= GROUP_COLUMNS; side++) {
    if (group_size(op, space, side)->max <= 1)
      return 1; /* a single row is shared out along its depth anyway */
    tiles = expr_mul(tiles, expr_ceil_div_int(group_size(op, space, side), TILE_SIDE));
  }
  int64_t parts = tiles->max > 0 ? machine->compute_units / tiles->max : 1;
  if (parts > depth->constant / MIN_PART_DEPTH) parts = depth->constant / MIN_PART_DEPTH;
  return parts < MAX_PARTS ? parts : MAX_PARTS;
}

/* How many ways each dimension is cut. Outer ones go first, which keeps the contiguous runs long. */
static dim_list choose_cuts(ir_context *context, const dim_list *depths, int64_t parts) {
  dim_list cuts = {.count = depths->count};
  for (int i = 0; i < depths->count; i++) {
    int64_t ways = parts, unit = i == depths->count - 1 ? DEPTH_STEP : 1;
    while (ways > 1 && depths->at[i]->constant % (ways * unit)) ways--;
    cuts.at[i] = ir_int(context, ways);
    parts /= ways;
  }
  return cuts;
}

static void append(dim_list *list, const dim_list *more) {
  for (int i = 0; i < more->count; i++) list->at[list->count++] = more->at[i];
}

/* A point's batch, rows and columns as one list. */
static dim_list result_list(const core_space *point) {
  dim_list list = {0};
  for (dim_group group = GROUP_BATCH; group <= GROUP_COLUMNS; group++) append(&list, &point->groups[group]);
  return list;
}

static void inline_operand(const ir_op *op, const ir_op *partial, int region, const dim_list *cuts) {
  core_space extents = core_space_of(op), point = core_point_of(partial->regions[region]);
  dim_list *batch = &point.groups[GROUP_BATCH], within = point.groups[GROUP_DEPTH];
  dim_list part = dim_list_delinearize(cuts, batch->at[0]);
  batch->count--;
  for (int i = 0; i < batch->count; i++) batch->at[i] = batch->at[i + 1];
  point.groups[GROUP_DEPTH].count = cuts->count;
  for (int i = 0, next = 0; i < cuts->count; i++) {
    const expr *length = expr_div(extents.groups[GROUP_DEPTH].at[i], cuts->at[i]);
    const expr *start = expr_mul(part.at[i], length);
    point.groups[GROUP_DEPTH].at[i] = expr_is(length, 1) ? start : expr_add(start, within.at[next++]);
  }
  ir_builder b = builder_at_end(partial->regions[region]);
  ir_value *element = core_inline_region(&b, op->regions[region], &point, NULL);
  end_region_with(&b, &element, 1);
}

static ir_value *build_parts(ir_op *op, const dim_list *cuts) {
  core_space whole = core_space_of(op), space = whole;
  space.groups[GROUP_BATCH] = (dim_list){1, {dim_list_product(op->context, cuts)}};
  append(&space.groups[GROUP_BATCH], &whole.groups[GROUP_BATCH]);
  dim_list *depths = &space.groups[GROUP_DEPTH];
  depths->count = 0;
  for (int i = 0; i < cuts->count; i++) {
    const expr *length = expr_div(whole.groups[GROUP_DEPTH].at[i], cuts->at[i]);
    if (!expr_is(length, 1)) depths->at[depths->count++] = length;
  }
  ir_builder b = builder_before(op);
  ir_op *partial = build_core_op(&b, OP_CONTRACT, &space, ELEMENT_F32);
  ir_set_attr(partial, "precision", ir_get_attr(op, "precision"));
  inline_operand(op, partial, CONTRACT_LHS, cuts);
  inline_operand(op, partial, CONTRACT_RHS, cuts);

  ir_block *epilogue = core_epilogue(partial);
  core_space point = core_point_of(epilogue);
  dim_list dims = result_list(&space), indices = result_list(&point);
  ir_value *destination =
      core_add_result(partial, ir_tensor_type(op->context, ELEMENT_F32, dims.at, dims.count));
  b = builder_at_end(epilogue);
  build_store(&b, epilogue->arguments[epilogue->argument_count - 1], destination, indices.at);
  return end_region(&b)->results[0];
}

static void split(ir_op *op, const dim_list *cuts) {
  ir_value *parts = build_parts(op, cuts);
  core_space point = core_space_of(op);
  const expr *indices[IR_MAX_RANK], **next = indices + 1;
  ir_builder b = builder_before(op);
  begin_map(&b, parts->type->dims + 1, parts->type->rank - 1, next);
  for (dim_group group = GROUP_BATCH; group <= GROUP_COLUMNS; group++)
    for (int i = 0; i < point.groups[group].count; i++) point.groups[group].at[i] = *next++;
  begin_reduce(&b, OP_ADDF, parts->type->dims, 1, indices);
  ir_value *sum = end_region_yielding(&b, build_load(&b, parts, indices));
  core_inline_region(&b, core_epilogue(op), &point, sum);
  ir_set_attr(op, "precision", NULL);
  core_hand_over(op, end_region(&b));
}

void split_depth(ir_op *module, const pass_options *options) {
  if (!options->target || options->target->max_threads == 1) return;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode != OP_CONTRACT) continue;
    const ir_block *epilogue = core_epilogue(*op);
    if (epilogue->arguments[epilogue->argument_count - 1]->type->element != ELEMENT_F32) continue;
    core_space space = core_space_of(*op);
    int64_t parts = wanted_parts(*op, &space, options->target);
    if (parts < 2) continue;
    dim_list cuts = choose_cuts((*op)->context, &space.groups[GROUP_DEPTH], parts);
    if (!expr_is(dim_list_product((*op)->context, &cuts), 1)) split(*op, &cuts);
  }
}
