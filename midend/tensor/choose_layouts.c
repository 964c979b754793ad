/* Orders the dimensions of every tensor that is not an input or an output, so that each kernel's innermost
 * loop walks memory one element at a time. As a rule nothing is copied: only indices change.
 *
 *   %c : tensor<1x64x56x56> = tw.contract rows = [56, 56], columns = [64] { write c[0, %n, %y, %x] }
 *   %p = tw.map (%n, %y, %x) { pool(c[0, %n, ...]) }
 * becomes
 *   %c : tensor<1x56x56x64> = tw.contract rows = [56, 56], columns = [64] { write c[0, %y, %x, %n] }
 *   %p = tw.map (%y, %x, %n) { pool(c[0, ..., %n]) }
 *
 * A contraction makes its columns together, a map follows what it reads, and a tensor follows its writer.
 * So a convolutional network runs channels-last from its first convolution on. On a CPU, a convolution that
 * would read an input or write an output across its channels goes through a transposed copy. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/choose_products.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"

enum { PROBED_RUN = 4, LONG_RUN = 16, MIN_COPIED_CHANNELS = 8, MIN_COPIED_ELEMENTS = 1 << 10 };
enum { SHALLOW_DEPTH = 16, LONG_LINE = 96, DENSE_STRIDE = 5, MAX_UNSAMPLED = 16, MIN_SAMPLED_CHANNELS = 6 };
enum { MIN_COPIED_WINDOW = 7 };

static void sort_by_key(int *order, const int64_t *keys, int count) {
  for (int i = 0; i < count; i++) {
    int at = i;
    for (; at > 0 && keys[order[at - 1]] > keys[i]; at--) order[at] = order[at - 1];
    order[at] = i;
  }
}

static ir_op *apply_order(ir_op *op, dim_group group, const int64_t *keys) {
  regrouping plan = regrouping_identity(op);
  int order[IR_MAX_RANK];
  sort_by_key(order, keys, plan.counts[group]);
  bool is_changed = false;
  for (int i = 0; i < plan.counts[group]; i++) {
    is_changed |= order[i] != i;
    plan.sources[group][i].position = order[i];
  }
  return is_changed ? regroup(op, &plan) : op;
}

static ir_op *order_depth(ir_op *op) {
  const ir_block *lhs = op->regions[CONTRACT_LHS];
  const ir_op *read = largest_read(lhs);
  int count = ir_get_attr(op, KEY_DEPTH)->count;
  int64_t keys[IR_MAX_RANK] = {0};
  for (int i = 0; read && i < count; i++) {
    access_pattern pattern = access_along(read, lhs->arguments[lhs->argument_count - count + i], 0);
    if (!pattern.stride) return op;
    keys[i] = -expr_estimate(pattern.stride);
  }
  return apply_order(op, GROUP_DEPTH, keys);
}

static bool has_fixed_layout(const ir_value *result) {
  IR_FOR_EACH_USE (use, result)
    if (use->op->opcode != OP_EXTRACT) return true;
  return core_updates(result->op) || !ir_defined_by(ir_operand(result->op, result->position), OP_EMPTY);
}

/* A broadcast read is repeated from cache, so it has no say in the order. */
static bool moves_with_every_index(const ir_op *access, const ir_block *body) {
  for (int i = 0; i < body->argument_count; i++)
    if (!expr_is_constant(index_expr(body->arguments[i])) &&
        access_along(access, body->arguments[i], 0).kind == ACCESS_INVARIANT)
      return false;
  return true;
}

/* Whether the access takes turns between two contiguous runs, as a shuffle of channels does. */
static bool interleaves(const ir_op *access, ir_value *index) {
  const expr *offset = access_offset(access), *at = index_expr(index);
  if (expr_is_constant(at)) return false;
  const expr *third = expr_replace(offset, at, ir_int(access->context, 2));
  return expr_is(expr_sub(third, expr_replace(offset, at, ir_int(access->context, 0))), 1) &&
         !expr_is(expr_sub(third, expr_replace(offset, at, ir_int(access->context, 1))), 1);
}

/* The elements that the map would access contiguously with this index innermost. */
static int64_t count_contiguous(const ir_op *map, ir_value *index) {
  int64_t elements = 0;
  IR_WALK (op, map) {
    bool is_fixed_write = op->opcode == OP_WRITE && has_fixed_layout(core_result_of(op));
    if (!is_fixed_write && (op->opcode != OP_EXTRACT || ir_defined_by(access_target(op), OP_CONSTANT)))
      continue;
    if ((access_along(op, index, PROBED_RUN).kind != ACCESS_CONTIGUOUS && !interleaves(op, index)) ||
        !moves_with_every_index(op, map->regions[0]))
      continue;
    elements += expr_estimate(ir_type_element_count(access_target(op)->type)) * (is_fixed_write ? 2 : 1);
  }
  return elements;
}

static ir_op *order_map(ir_op *map) {
  const ir_block *body = map->regions[0];
  const expr *extents[IR_MAX_RANK];
  int64_t keys[IR_MAX_RANK] = {0}, most = 0;
  int best = -1;
  for (int i = core_extents(body, extents) - 1; i >= 0; i--) {
    int64_t elements = extents[i]->max >= PROBED_RUN ? count_contiguous(map, body->arguments[i]) : 0;
    if (elements <= most) continue;
    most = elements;
    best = i;
  }
  if (best < 0) return map;
  keys[best] = 1;
  return apply_order(map, GROUP_EXTENTS, keys);
}

/* The tensor's dimensions in the order that the loops of `region` move them, slowest first. */
static void order_for_access(const ir_op *access, const ir_block *region, int *out_order) {
  const expr *indices[IR_MAX_RANK], *extents[IR_MAX_RANK];
  int64_t keys[IR_MAX_RANK];
  int rank = access_indices(access, indices), count = core_extents(region, extents);
  for (int i = 0; i < rank; i++) {
    int loop = count - 1;
    while (loop >= 0 && !expr_depends_on(indices[i], index_expr(region->arguments[loop]))) loop--;
    keys[i] = 2 * (int64_t)loop;
    if (loop < 0) continue;
    /* Of k floordiv 32 and k mod 32, the second moves at the first step. */
    const expr *index = index_expr(region->arguments[loop]);
    keys[i] += expr_replace(indices[i], index, ir_int(access->context, 0)) !=
               expr_replace(indices[i], index, ir_int(access->context, 1));
  }
  sort_by_key(out_order, keys, rank);
}

/* A contraction that alone reads the tensor orders the outer dimensions, so that its depth is one run. */
static void prefer_reader(const ir_value *result, int *order) {
  const ir_op *read = ir_has_one_use(result) ? result->uses->op : NULL;
  const ir_op *reader = read ? enclosing_core_op(read) : NULL;
  if (!reader || reader->opcode != OP_CONTRACT || !ir_ancestor_in(read, reader->regions[CONTRACT_LHS]))
    return;
  int wanted[IR_MAX_RANK], rank = result->type->rank;
  order_for_access(read, reader->regions[CONTRACT_LHS], wanted);
  for (int i = 0; i < rank && wanted[rank - 1] == order[rank - 1]; i++) order[i] = wanted[i];
}

static void permute_access(ir_op *access, ir_value *tensor, const int *order) {
  const expr *indices[IR_MAX_RANK], *permuted[IR_MAX_RANK];
  for (int i = access_indices(access, indices) - 1; i >= 0; i--) permuted[i] = indices[order[i]];
  access_retarget(access, tensor, permuted);
}

/* Dimension i of the copy is dimension order[i] of the tensor. */
static ir_value *build_permuted_copy(ir_builder *b, ir_value *tensor, const int *order) {
  const expr *dims[IR_MAX_RANK] = {0}, *indices[IR_MAX_RANK], *original[IR_MAX_RANK];
  const int rank = tensor->type->rank;
  for (int i = 0; i < rank; i++) dims[i] = tensor->type->dims[order[i]];
  begin_map(b, dims, rank, indices);
  for (int i = 0; i < rank; i++) original[order[i]] = indices[i];
  return end_map(b, build_load(b, tensor, original));
}

static void permute_result(ir_value *result, ir_op *write, const int *order) {
  ir_op *op = result->op;
  const ir_type *type = result->type;
  const expr *dims[IR_MAX_RANK];
  for (int i = 0; i < type->rank; i++) dims[i] = type->dims[order[i]];
  ir_op_list reads = {0};
  IR_FOR_EACH_USE (use, result) VEC_PUSH(op->context->arena, &reads, use->op);
  ir_set_type(result, ir_tensor_type(op->context, type->element, dims, type->rank));
  ir_builder b = builder_before(op);
  ir_set_operand(op, result->position, build_allocation(&b, result->type));
  permute_access(write, ir_operand(op, result->position), order);
  VEC_FOR_EACH (read, &reads) permute_access(*read, result, order);
}

static void order_result(ir_value *result) {
  ir_op *op = result->op, *write = core_only_write(result);
  const ir_type *type = result->type;
  if (!write || type->rank < 2 || has_fixed_layout(result)) return;
  int order[IR_MAX_RANK];
  order_for_access(write, core_epilogue(op), order);
  prefer_reader(result, order);

  bool moves_data = false;
  for (int i = 0, previous = -1; i < type->rank; i++) {
    if (expr_is(type->dims[order[i]], 1)) continue;
    moves_data |= order[i] < previous;
    previous = order[i];
  }
  if (moves_data) permute_result(result, write, order);
}

/* A constant that a map reads against the grain, such as a depthwise filter, is stored in the map's order. */
static void order_constant(ir_op *read, ir_op *map) {
  const ir_block *body = map->regions[0];
  ir_value *constant = access_target(read), *last = body->arguments[body->argument_count - 1];
  if (access_along(read, last, PROBED_RUN).kind != ACCESS_STRIDED) return;
  const ir_op *reduce = ir_enclosing(read, OP_REDUCE);
  if (reduce && count_contiguous(map, last) == 0) return; /* the reduction is what will be vectorized */

  int order[IR_MAX_RANK];
  order_for_access(read, body, order);
  ir_builder b = builder_before(map);
  permute_access(read, build_permuted_copy(&b, constant, order), order);
}

static void order_constants(ir_op *map) {
  ir_op_list ops = ir_collect(map);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_EXTRACT && ir_defined_by(access_target(*op), OP_CONSTANT))
      order_constant(*op, map);
}

/* The one dimension of the access that `index` steps along, unless the access is contiguous in it. Or -1. */
static int find_crossed_dim(const ir_op *access, ir_value *index) {
  const expr *indices[IR_MAX_RANK];
  const ir_type *type = access_target(access)->type;
  if (access_along(access, index, 0).kind != ACCESS_STRIDED || type->element == ELEMENT_I1 ||
      expr_estimate(ir_type_element_count(type)) < MIN_COPIED_ELEMENTS)
    return -1;
  int found = -1;
  for (int i = access_indices(access, indices) - 1; i >= 0; i--) {
    if (!expr_depends_on(indices[i], index_expr(index))) continue;
    const expr *stride = expr_stride(indices[i], index_expr(index));
    if (found >= 0 || !stride || !expr_is(stride, 1)) return -1;
    found = i;
  }
  return found;
}

static void order_with_last(int last, int rank, int *out_order) {
  for (int i = 0; i < rank; i++) out_order[i] = i == rank - 1 ? last : i + (i >= last);
}

static void read_in_order(ir_op *op, ir_value *tensor, const int *order) {
  ir_builder b = builder_before(op);
  ir_value *copy = build_permuted_copy(&b, tensor, order);
  const ir_op_list ops = ir_collect(op);
  VEC_FOR_EACH (read, &ops)
    if ((*read)->opcode == OP_EXTRACT && access_target(*read) == tensor) permute_access(*read, copy, order);
}

static void read_from_copy(ir_op *op, ir_value *tensor, int last) {
  int order[IR_MAX_RANK];
  order_with_last(last, tensor->type->rank, order);
  read_in_order(op, tensor, order);
}

/* Windows over channels that lie apart are runs of a few taps, and cannot take Winograd's transform. */
static void copy_channels_last(ir_op *op) {
  const ir_block *lhs = op->regions[CONTRACT_LHS];
  const expr *extents[IR_MAX_RANK];
  const int count = core_extents(lhs, extents), depth = ir_get_attr(op, KEY_DEPTH)->count;
  const ir_op *read = largest_read(lhs);
  if (!read || depth < 2 || ir_is_inside(access_target(read), op)) return;
  const int64_t elements = expr_estimate(ir_type_element_count(access_target(read)->type));
  if (expr_estimate(expr_product(&op->context->exprs, extents, count)) / 3 * 2 < elements) return;
  const expr *indices[IR_MAX_RANK];
  access_indices(read, indices);
  int channels = -1;
  for (int i = count - depth; i < count; i++) {
    if (extents[i]->min >= LONG_RUN && access_along(read, lhs->arguments[i], 0).kind == ACCESS_CONTIGUOUS)
      return;
    int dim = extents[i]->min >= MIN_COPIED_CHANNELS ? find_crossed_dim(read, lhs->arguments[i]) : -1;
    for (int row = ir_get_attr(op, KEY_BATCH)->count; dim >= 0 && row < count - depth; row++)
      if (extents[row]->max > 1 && expr_depends_on(indices[dim], index_expr(lhs->arguments[row])))
        dim = -1; /* a tap */
    if (dim >= 0) channels = dim;
  }
  if (channels >= 0) read_from_copy(op, access_target(read), channels);
}

/* For a result of fixed layout, in which vectors along `index` would be stored a lane at a time. */
static void write_through_copy(ir_value *result, ir_value *index) {
  ir_op *op = result->op, *write = core_only_write(result);
  if (!write || !ir_defined_by(ir_operand(op, result->position), OP_EMPTY) || !has_fixed_layout(result))
    return;
  const int dim = find_crossed_dim(write, index), rank = result->type->rank;
  if (dim < 0) return;
  int order[IR_MAX_RANK], back[IR_MAX_RANK];
  order_with_last(dim, rank, order);
  for (int i = 0; i < rank; i++) back[order[i]] = i;
  ir_builder b = builder_after(op);
  ir_value *stand_in = build_allocation(&b, result->type);
  ir_replace_uses(result, stand_in);
  permute_result(result, write, order);
  ir_replace_op(stand_in->op, build_permuted_copy(&b, result, back));
}

/* A shallow product is mostly stores. Where a line of its rows is contiguous in an output and dense in the
 * lhs, as for a filter bank on a signal, that line becomes the columns. */
static ir_op *put_line_in_columns(ir_op *op, const pass_options *options) {
  const core_space space = core_space_of(op);
  const dim_list *rows = &space.groups[GROUP_ROWS];
  const ir_block *lhs = op->regions[CONTRACT_LHS], *rhs = op->regions[CONTRACT_RHS];
  const ir_op *read = largest_read(lhs), *write = core_only_write(op->results[0]);
  const int line = space.groups[GROUP_BATCH].count + rows->count - 1;
  if (op->result_count != 1 || !read || !write || !rows->count || line > IR_MAX_RANK ||
      !has_fixed_layout(op->results[0]) || core_group_size(op, GROUP_DEPTH)->max > SHALLOW_DEPTH ||
      core_group_size(op, GROUP_COLUMNS)->min < MIN_COPIED_CHANNELS ||
      rows->at[rows->count - 1]->max < LONG_LINE || region_yield(rhs)->type->element != ELEMENT_F32 ||
      region_facts_of(rhs).arithmetic || may_multiply_narrow(op, options))
    return op;
  const expr *stride = access_along(read, lhs->arguments[line], 0).stride;
  if (!stride || stride->min < 1 || stride->max > DENSE_STRIDE ||
      access_along(write, core_epilogue(op)->arguments[line], 0).kind != ACCESS_CONTIGUOUS)
    return op;
  regrouping plan = regrouping_identity(op);
  plan.swaps_operands = true;
  plan.counts[GROUP_ROWS] = plan.counts[GROUP_COLUMNS] = 0;
  for (int i = 0; i < rows->count; i++)
    regrouping_add(&plan, i + 1 < rows->count ? GROUP_BATCH : GROUP_COLUMNS, GROUP_ROWS, i);
  for (int i = 0; i < space.groups[GROUP_COLUMNS].count; i++)
    regrouping_add(&plan, GROUP_ROWS, GROUP_COLUMNS, i);
  return regroup(op, &plan);
}

/* Whether one of the map's reductions steps through the tensor element by element. */
static bool is_reduced_in_order(const ir_op *map, const ir_value *tensor) {
  IR_WALK (op, map) {
    const ir_op *reduce =
        op->opcode == OP_EXTRACT && access_target(op) == tensor ? ir_enclosing(op, OP_REDUCE) : NULL;
    for (int i = 0; reduce && i < reduce->regions[0]->argument_count; i++)
      if (access_along(op, reduce->regions[0]->arguments[i], 0).kind == ACCESS_CONTIGUOUS) return true;
  }
  return false;
}

/* A norm or a window that must write in another order than it reads would make each of its passes a lane at a
 * time. */
static void copy_in_order_of(ir_op *map) {
  const ir_block *body = map->regions[0];
  const ir_op *largest = largest_read(body);
  if (!largest || !region_facts_of(body).has_reduction || core_updates(map) ||
      !has_fixed_layout(map->results[0]))
    return;
  ir_value *tensor = access_target(largest), *last = body->arguments[body->argument_count - 1];
  const ir_op_list ops = ir_collect(map);
  const ir_op *crossed = NULL;
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_EXTRACT && access_target(*op) == tensor && moves_with_every_index(*op, body) &&
        !access_is_lookup(*op) && find_crossed_dim(*op, last) >= 0)
      crossed = *op;
  if (!crossed || is_reduced_in_order(map, tensor) || ir_is_inside(tensor, map) ||
      expr_estimate(ir_type_element_count(tensor->type)) / 2 >
          expr_estimate(ir_type_element_count(map->results[0]->type)))
    return;
  int order[IR_MAX_RANK];
  order_for_access(crossed, body, order);
  read_in_order(map, tensor, order);
}

static int64_t estimate_elements(const ir_op *access) {
  return expr_estimate(ir_type_element_count(access_target(access)->type));
}

/* The largest lookup, unless that is small beside another read. The places may well be more than the image.
 */
static const ir_op *sampling_read(const ir_op *map) {
  const ir_op *found = NULL;
  IR_WALK (op, map)
    if (op->opcode == OP_EXTRACT && access_is_lookup(op) &&
        (!found || estimate_elements(op) > estimate_elements(found)))
      found = op;
  return found && estimate_elements(found) > estimate_elements(largest_read(map->regions[0])) / MAX_UNSAMPLED
             ? found
             : NULL;
}

/* The index of a map that samples an image several times at places that data gives, the same in each of many
 * channels, as RoiAlign does. -1 for any other map. */
static int find_sampled_channels(const ir_op *map) {
  const ir_block *body = map->regions[0];
  const ir_op *read = sampling_read(map);
  if (!read || core_updates(map) || ir_is_inside(access_target(read), map) || ir_parent(read) == map ||
      ir_ancestor_in(read, body)->opcode == OP_IF)
    return -1;
  const expr *extents[IR_MAX_RANK];
  const int count = core_extents(body, extents);
  if (estimate_elements(read) / MAX_UNSAMPLED >
          expr_estimate(expr_product(&map->context->exprs, extents, count)) ||
      !count || is_reduced_in_order(map, access_target(read)))
    return -1;
  const access_kind along_last = access_along(read, body->arguments[count - 1], 0).kind;
  if (along_last == ACCESS_CONTIGUOUS) return -1;
  for (int i = along_last == ACCESS_STRIDED ? count - 1 : 0; i < count; i++)
    if (extents[i]->min >= MIN_SAMPLED_CHANNELS &&
        (find_crossed_dim(read, body->arguments[i]) >= 0 ||
         access_along(read, body->arguments[i], 0).kind == ACCESS_CONTIGUOUS))
      return i;
  return -1;
}

static bool fills_vectors(const expr *length, const target *machine) {
  const int64_t lanes = machine->vector_bytes / (int64_t)sizeof(float);
  return expr_is_constant(length) &&
         5 * length->constant > 4 * ((length->constant + lanes - 1) / lanes * lanes);
}

/* The index of the planes under a large window, if they fill vectors and their rows do not. Otherwise -1. */
static int find_windowed_channels(const ir_op *map, const target *machine) {
  const ir_block *body = map->regions[0];
  const ir_op *read = largest_read(body), *window = read ? ir_enclosing(read, OP_REDUCE) : NULL;
  const expr *extents[IR_MAX_RANK], *taps[IR_MAX_RANK];
  const int count = core_extents(body, extents);
  if (!window || window->block != body || count < 3 || core_updates(map) || access_is_lookup(read) ||
      ir_is_inside(access_target(read), map) || core_extents(window->regions[0], taps) != 2)
    return -1;
  for (int i = 0; i < 2; i++)
    if (!expr_is_constant(taps[i]) || taps[i]->constant < MIN_COPIED_WINDOW) return -1;
  if (access_along(read, body->arguments[count - 1], 0).kind != ACCESS_CONTIGUOUS ||
      access_along(read, window->regions[0]->arguments[1], 0).kind != ACCESS_CONTIGUOUS ||
      !expr_is_constant(extents[count - 1]) || fills_vectors(extents[count - 1], machine) ||
      !fills_vectors(extents[count - 3], machine) || find_crossed_dim(read, body->arguments[count - 3]) < 0)
    return -1;
  return count - 3;
}

/* One sample or tap then serves a whole vector of channels. */
static ir_op *read_channels_last(ir_op *map, const ir_op *read, int channels) {
  const int dim = find_crossed_dim(read, map->regions[0]->arguments[channels]);
  if (dim >= 0) read_from_copy(map, access_target(read), dim);
  int64_t keys[IR_MAX_RANK] = {0};
  keys[channels] = 1;
  return apply_order(map, GROUP_EXTENTS, keys);
}

static void lay_out_contraction(ir_op *op, const pass_options *options, bool copies) {
  if (copies) {
    copy_channels_last(op);
    op = put_line_in_columns(op, options);
  }
  op = order_depth(op);
  const ir_block *epilogue = core_epilogue(op);
  const dim_list columns = core_space_of(op).groups[GROUP_COLUMNS];
  for (int i = 0; i < op->result_count; i++) {
    order_result(op->results[i]);
    if (copies && columns.count && columns.at[columns.count - 1]->min >= MIN_COPIED_CHANNELS)
      write_through_copy(op->results[i], epilogue->arguments[epilogue->argument_count - 2]);
  }
}

static void lay_out_map(ir_op *map, const pass_options *options, bool copies) {
  const int sampled = copies ? find_sampled_channels(map) : -1;
  const int channels = copies && sampled < 0 ? find_windowed_channels(map, options->target) : sampled;
  if (channels < 0)
    map = order_map(map);
  else
    map = read_channels_last(map, sampled < 0 ? largest_read(map->regions[0]) : sampling_read(map), channels);
  const ir_block *body = map->regions[0];
  if (body->argument_count) order_constants(map);
  if (body->argument_count && copies) copy_in_order_of(map);
  for (int i = 0; i < map->result_count; i++) {
    order_result(map->results[i]);
    if (channels >= 0) write_through_copy(map->results[i], body->arguments[body->argument_count - 1]);
  }
}

void choose_layouts(ir_op *module, const pass_options *options) {
  const bool copies = options->target && !options->target->is_cooperative;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (each, &ops) {
    ir_op *op = *each;
    if (op->is_erased || !ir_has_trait(op, TRAIT_CORE) || !op->result_count) continue;
    if (op->opcode == OP_CONTRACT)
      lay_out_contraction(op, options, copies);
    else if (op->opcode == OP_MAP)
      lay_out_map(op, options, copies);
    else
      for (int i = 0; i < op->result_count; i++) order_result(op->results[i]);
  }
}
