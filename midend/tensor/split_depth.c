/* A deep contraction with too few results to fill the device is cut along its depth.
 *
 *   tw.contract rows = [49], columns = [512], depth = [3, 3, 512] epilogue (%m, %n, %sum) { ... }
 * becomes
 *   %parts = tw.contract batch = [9], rows = [49], columns = [512], depth = [512]
 *   tw.map (%m, %n) { %sum = tw.reduce [9] (%part) { %parts[%part, %m, %n] } ... }
 *
 * Where only some sizes give few results, split-small-runs does that at the buffer level, in one side of a
 * tw.branch.
 *
 * A long reduction in a map of few points is cut too. The parts are combined in a kernel of their own and not
 * by atomics, so every run gives the same bits. */
#include "midend/tensor/split_depth.h"

#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/passes.h"
#include "midend/schedule.h"
#include "midend/tensor/absorb_total.h"
#include "midend/tensor/few_rows.h"
#include "midend/tensor/regroup.h"

enum {
  TILE_SIDE = 64,   /* the smallest that still reuses its operands well */
  MIN_DEPTH = 1024, /* below this the second launch costs more than it saves */
  MIN_PART_DEPTH = 256,
  MAX_PARTS = 16,
  MAX_PART_DEPTH = 32768, /* a longer chain of additions rounds too much, however full the device is */
  DEPTH_STEP = 32,        /* what a part of the innermost dimension stays a multiple of */
  MIN_LENGTH = 8192,      /* of a reduction */
  MIN_PART_LENGTH = 512,
  RAGGED_PART_LENGTH = 4096, /* where the length is dynamic, or has no divisor that serves */
  MAX_RAGGED_POINTS = 8,
  RUN_STEP = 4
};

static const expr *tile_count(const ir_op *op) {
  const expr *tiles = core_group_size(op, GROUP_BATCH);
  for (dim_group side = GROUP_ROWS; side <= GROUP_COLUMNS; side++)
    tiles = expr_mul(tiles, expr_ceil_div_int(core_group_size(op, side), TILE_SIDE));
  return tiles;
}

static int64_t wanted_parts(const ir_op *op, const target *machine, int64_t tiles) {
  const expr *depth = core_group_size(op, GROUP_DEPTH);
  if (!expr_is_constant(depth) || depth->constant < MIN_DEPTH || is_tiled(op, machine)->max < 0) return 1;
  int64_t parts = tiles > 0 ? machine->compute_units / tiles : 1;
  if (parts > depth->constant / MIN_PART_DEPTH) parts = depth->constant / MIN_PART_DEPTH;
  if (parts > MAX_PARTS) parts = MAX_PARTS;
  int64_t fewest = depth->constant / MAX_PART_DEPTH;
  return parts > fewest ? parts : fewest;
}

/* How many ways each dimension is cut. Outer ones go first, which keeps the contiguous runs long. */
static dim_list choose_cuts(ir_context *context, const dim_list *depths, int64_t parts, int step) {
  dim_list cuts = {.count = depths->count};
  for (int i = 0; i < depths->count; i++) {
    int64_t ways = parts, unit = i == depths->count - 1 ? step : 1;
    while (ways > 1 && depths->at[i]->constant % (ways * unit)) ways--;
    cuts.at[i] = ir_int(context, ways);
    parts /= ways;
  }
  return cuts;
}

/* The extents of one part, without those that the cuts leave at 1. */
static dim_list part_extents(const dim_list *whole, const dim_list *cuts) {
  dim_list extents = {0};
  for (int i = 0; i < cuts->count; i++)
    if (whole->at[i] != cuts->at[i]) extents.at[extents.count++] = expr_div(whole->at[i], cuts->at[i]);
  return extents;
}

/* Where the point `within` a part lies in the whole. */
static dim_list point_in_whole(const dim_list *whole, const dim_list *cuts, const expr *part,
                               const expr *const *within) {
  dim_list point = dim_list_delinearize(cuts, part);
  for (int i = 0; i < cuts->count; i++)
    if (whole->at[i] != cuts->at[i])
      point.at[i] = expr_add(expr_mul(point.at[i], expr_div(whole->at[i], cuts->at[i])), *within++);
  return point;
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
  point.groups[GROUP_DEPTH] = point_in_whole(&extents.groups[GROUP_DEPTH], cuts, batch->at[0], within.at);
  batch->count--;
  for (int i = 0; i < batch->count; i++) batch->at[i] = batch->at[i + 1];

  ir_builder b = builder_at_end(partial->regions[region]);
  ir_value *element = core_inline_region(&b, op->regions[region], &point, NULL);
  end_region_with(&b, &element, 1);
}

/* The sums of the parts, by part and result. A buffer of them is flat, so that its size can have a bound. */
typedef struct partial_sums {
  dim_list dims;
  ir_value *buffer; /* NULL at the tensor level */
  ir_op *op;
} partial_sums;

static dim_list place_of_sum(const partial_sums *sums, const dim_list *point) {
  if (!sums->buffer) return *point;
  return (dim_list){1, {expr_linearize(point->at[0]->pool, point->at, sums->dims.at, sums->dims.count)}};
}

static partial_sums build_parts(ir_builder *b, const ir_op *op, const dim_list *cuts, ir_value *buffer) {
  core_space whole = core_space_of(op), space = whole;
  space.groups[GROUP_BATCH] = (dim_list){1, {dim_list_product(op->context, cuts)}};
  append(&space.groups[GROUP_BATCH], &whole.groups[GROUP_BATCH]);
  space.groups[GROUP_DEPTH] = part_extents(&whole.groups[GROUP_DEPTH], cuts);
  const partial_sums sums = {result_list(&space), buffer,
                             build_core_op(b, OP_CONTRACT, &space, core_sum_element(op))};
  ir_set_attr(sums.op, KEY_PRECISION, ir_get_attr(op, KEY_PRECISION));
  ir_set_attr(sums.op, KEY_PRODUCT, ir_get_attr(op, KEY_PRODUCT));
  inherit_schedule(sums.op, op);
  inline_operand(op, sums.op, CONTRACT_LHS, cuts);
  inline_operand(op, sums.op, CONTRACT_RHS, cuts);

  ir_block *epilogue = core_epilogue(sums.op);
  const core_space point = core_point_of(epilogue);
  const dim_list indices = result_list(&point);
  ir_value *destination = buffer ? buffer
                                 : core_add_result(sums.op, ir_tensor_type(op->context, core_sum_element(op),
                                                                           sums.dims.at, sums.dims.count));
  ir_builder inside = builder_at_end(epilogue);
  build_store(&inside, region_sum(epilogue), destination, place_of_sum(&sums, &indices).at);
  end_region(&inside);
  return sums;
}

static ir_op *build_total(ir_builder *b, const ir_op *op, const partial_sums *sums) {
  core_space point = core_space_of(op);
  dim_list indices = {.count = sums->dims.count};
  const expr **next = indices.at + 1;
  begin_map(b, sums->dims.at + 1, sums->dims.count - 1, next);
  for (dim_group group = GROUP_BATCH; group <= GROUP_COLUMNS; group++)
    for (int i = 0; i < point.groups[group].count; i++) point.groups[group].at[i] = *next++;
  begin_reduce(b, element_is_float(core_sum_element(op)) ? OP_ADDF : OP_ADDI, sums->dims.at, 1, indices.at);
  ir_value *part =
      build_load(b, sums->buffer ? sums->buffer : sums->op->results[0], place_of_sum(sums, &indices).at);
  core_inline_region(b, core_epilogue(op), &point, end_region_yielding(b, part));
  ir_op *total = end_region(b);
  inherit_schedule(total, op);
  return total;
}

static ir_op *cut_contraction(ir_op *op, const dim_list *cuts, bool saves_launches) {
  ir_builder b = builder_before(op);
  const partial_sums sums = build_parts(&b, op, cuts, NULL);
  ir_op *total = build_total(&b, op, &sums);
  ir_set_attr(op, KEY_PRECISION, NULL);
  core_hand_over(op, total);
  if (saves_launches && sums.dims.at[0]->constant <= MAX_ABSORBED_PARTS) absorb_total(total);
  return sums.op;
}

ir_op *split_to_depth(ir_op *op, int64_t most) {
  const core_space space = core_space_of(op);
  int64_t depth = core_group_size(op, GROUP_DEPTH)->constant, fewest = (depth + most - 1) / most;
  for (int64_t parts = fewest; parts <= 4 * fewest; parts++) {
    dim_list cuts = choose_cuts(op->context, &space.groups[GROUP_DEPTH], parts, 1);
    if (dim_list_product(op->context, &cuts)->constant >= fewest) return cut_contraction(op, &cuts, false);
  }
  return NULL;
}

/* Returns how many parts the cuts make. */
static int64_t plan_cuts(const ir_op *op, int64_t wanted, dim_list *out_cuts) {
  const core_space space = core_space_of(op);
  if ((core_sum_element(op) != ELEMENT_F32 && !ir_get_attr(op, KEY_PRODUCT)) || wanted < 2 ||
      ir_get_attr(op, KEY_WORDS) || !expr_is_constant(core_group_size(op, GROUP_DEPTH)))
    return 1;
  *out_cuts = choose_cuts(op->context, &space.groups[GROUP_DEPTH], wanted, DEPTH_STEP);
  return dim_list_product(op->context, out_cuts)->constant;
}

static void split_contraction(ir_op *op, const target *machine) {
  dim_list cuts;
  if (plan_cuts(op, chosen_or(op, CHOICE_SPLIT_K, wanted_parts(op, machine, tile_count(op)->max)), &cuts) > 1)
    cut_contraction(op, &cuts, true);
}

/* The cuts are those that suit a small input, and serve until their parts would fill the device twice. */
static void split_where_small(ir_op *op, const target *machine) {
  const expr *tiles = tile_count(op);
  if (tiles->max <= machine->compute_units / 2 || chosen_or(op, CHOICE_SPLIT_K, 0)) return;
  int64_t small = core_group_size(op, GROUP_BATCH)->divisor;
  for (dim_group side = GROUP_ROWS; side <= GROUP_COLUMNS && small <= machine->compute_units; side++)
    small *= (small_size(core_group_size(op, side)) - 1) / TILE_SIDE + 1;
  dim_list cuts;
  const int64_t parts = plan_cuts(op, wanted_parts(op, machine, small), &cuts);
  const int64_t most = 2 * machine->compute_units / (parts > 4 ? parts : 4);
  const expr *gains = expr_min(expr_sub(ir_int(op->context, most), tiles), is_tiled(op, machine));
  if (parts < 2 || small > most || gains->max < 0) return;

  const expr *results = core_group_size(op, GROUP_BATCH);
  results = expr_mul(results, expr_mul(core_group_size(op, GROUP_ROWS), core_group_size(op, GROUP_COLUMNS)));
  const expr *size = expr_mul_int(expr_min_int(results, most * TILE_SIDE * TILE_SIDE), parts);
  ir_builder b = builder_before(op);
  begin_host_branch(&b, gains);
  ir_value *buffer =
      build_allocation(&b, ir_memref_type(b.context, core_sum_element(op), &size, 1, SPACE_UNASSIGNED));
  const partial_sums sums = build_parts(&b, op, &cuts, buffer);
  ir_set_int(sums.op, KEY_FEW_RESULTS, 1);
  build_total(&b, op, &sums);
  begin_host_else(&b);
  ir_insert(op, b.block, NULL);
  end_region(&b);
}

/* The map's first reduction, if the ops before it only compute values. */
static ir_op *leading_reduction(const ir_op *map) {
  IR_FOR_EACH_OP (op, map->regions[0]) {
    if (op->opcode == OP_REDUCE) return op;
    if (op->region_count || op->result_count == 0) break;
  }
  return NULL;
}

/* A tensor of each part's reduction, at each point of the map. Without `cuts`, the last part may be short. */
static ir_value *build_reduced_parts(ir_op *map, const ir_op *reduce, const dim_list *cuts) {
  core_space space = core_space_of(map), reduced = core_space_of(reduce);
  const expr *length = core_group_size(reduce, GROUP_EXTENTS),
             *part = ir_int(map->context, RAGGED_PART_LENGTH);
  dim_list dims = {1, {cuts ? dim_list_product(map->context, cuts) : expr_ceil_div(length, part)}};
  dim_list extents = cuts ? part_extents(&reduced.groups[GROUP_EXTENTS], cuts) : (dim_list){1, {part}};
  append(&dims, &space.groups[GROUP_EXTENTS]);
  const expr *indices[IR_MAX_RANK], *within[IR_MAX_RANK];
  ir_builder b = builder_before(map);
  ir_mapping mapping = {.pool = map->context->arena};
  begin_map(&b, dims.at, dims.count, indices);
  for (int i = 1; i < dims.count; i++)
    map_put(&mapping, map->regions[0]->arguments[i - 1], build_index(&b, indices[i]));
  for (const ir_op *op = map->regions[0]->first; op != reduce; op = op->next) ir_clone(&b, op, &mapping);

  begin_reduce(&b, reduce_combiner(reduce), extents.at, extents.count, within);
  const expr *position = cuts ? NULL : expr_add(expr_mul(indices[0], part), within[0]);
  if (!cuts) begin_if(&b, build_less(&b, position, length));
  dim_list point = cuts ? point_in_whole(&reduced.groups[GROUP_EXTENTS], cuts, indices[0], within)
                        : dim_list_delinearize(&reduced.groups[GROUP_EXTENTS], position);
  for (int i = 0; i < point.count; i++)
    map_put(&mapping, reduce->regions[0]->arguments[i], build_index(&b, point.at[i]));
  ir_value *element = ir_inline_block(&b, reduce->regions[0], &mapping);
  if (!cuts) {
    begin_else(&b, &element, 1);
    element = end_region_yielding(&b, build_identity(&b, reduce_combiner(reduce), element->type));
  }
  return end_map(&b, end_region_yielding(&b, element));
}

static void split_reduction(ir_op *map, const target *machine) {
  ir_op *reduce = leading_reduction(map);
  if (!reduce || ir_get_attr(map, KEY_FOLD) || map->regions[0]->argument_count == IR_MAX_RANK) return;
  const core_space reduced = core_space_of(reduce);
  const expr *length = core_group_size(reduce, GROUP_EXTENTS), *points = core_group_size(map, GROUP_EXTENTS);
  if (length->max < MIN_LENGTH || points->max > machine->compute_units) return;
  dim_list cuts = {0};
  if (expr_is_constant(length)) {
    const int64_t wanted = length->constant / MIN_PART_LENGTH, filling = (int64_t)4 * machine->compute_units;
    cuts = choose_cuts(map->context, &reduced.groups[GROUP_EXTENTS], wanted < filling ? wanted : filling,
                       RUN_STEP);
  } else if (!element_is_float(reduce->results[0]->type->element)) {
    return; /* it is most likely of a mask, which is short and which the host may count for itself */
  }
  const bool is_even = !expr_is(dim_list_product(map->context, &cuts), 1);
  if (!is_even && points->max > MAX_RAGGED_POINTS) return;

  ir_value *parts = build_reduced_parts(map, reduce, is_even ? &cuts : NULL);
  core_space point = core_point_of(map->regions[0]);
  dim_list indices = {.count = 1};
  append(&indices, &point.groups[GROUP_EXTENTS]);
  ir_builder b = builder_before(reduce);
  begin_reduce(&b, reduce_combiner(reduce), parts->type->dims, 1, indices.at);
  ir_replace_op(reduce, end_region_yielding(&b, build_load(&b, parts, indices.at)));
}

void split_depth(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->is_cooperative) return;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode == OP_CONTRACT) split_contraction(*op, options->target);
    if ((*op)->opcode == OP_MAP && !core_updates(*op)) split_reduction(*op, options->target);
  }
}

void split_small_runs(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->is_cooperative) return;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CONTRACT && !ir_enclosing(*op, OP_KERNEL))
      split_where_small(*op, options->target);
}
