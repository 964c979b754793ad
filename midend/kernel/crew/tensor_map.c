#include "midend/kernel/crew/tensor_map.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"

/* Coordinates are 32-bit and signed, and a tile may overhang. */
enum { ALIGNMENT_BYTES = 16, SWIZZLED_LINES = 8, MAX_EXTENT = 1 << 30 };
static const int64_t max_stride = INT64_C(1) << 36;

/* Takes the group's indices out of the map's offset. A batch that the operand ignores needs no axis. */
static bool add_axes(tensor_map *map, const generator *g, const ir_block *region, dim_group group) {
  const dim_list indices = core_point_of(region).groups[group], *extents = &g->space.groups[group];
  const int before = map->rank;
  map_axis *open = NULL;
  for (int i = indices.count - 1; i >= 0; i--) {
    if (expr_is_constant(indices.at[i])) continue;
    const expr *stride = expr_stride(map->offset, indices.at[i]);
    if (!stride || expr_has_values(stride)) return false;
    map->offset = expr_sub(map->offset, expr_mul(stride, indices.at[i]));
    if (group == GROUP_BATCH && expr_is(stride, 0)) {
      open = NULL;
    } else if (open && stride == expr_mul(open->stride, open->extent)) {
      *open = (map_axis){
          group, i,    open->first + open->count - i, expr_mul(open->extent, extents->at[i]), open->stride,
          1,     false};
    } else {
      if (map->rank == MAX_MAP_RANK) return false;
      open = &map->axes[map->rank++];
      *open = (map_axis){group, i, 1, extents->at[i], stride, 1, false};
    }
  }
  return group == GROUP_BATCH || map->rank == before + 1;
}

static void sort_by_stride(tensor_map *map) {
  for (int i = 2; i < map->rank; i++) {
    const map_axis axis = map->axes[i];
    int at = i;
    for (; at > 1 && expr_estimate(map->axes[at - 1].stride) > expr_estimate(axis.stride); at--)
      map->axes[at] = map->axes[at - 1];
    map->axes[at] = axis;
  }
}

static const expr *within(const expr *guard, const expr *e, int64_t least, int64_t most) {
  guard = both_hold(guard, expr_add_int(e, -least));
  return e->max <= most ? guard : both_hold(guard, expr_add_int(expr_mul_int(e, -1), most));
}

static const expr *guard_of(const tensor_map *map, int alignment) {
  const expr *guard = expr_mul_int(expr_mod_int(map->offset, alignment), -1);
  for (int i = 0; i < map->rank; i++) {
    const map_axis *axis = &map->axes[i];
    guard = within(guard, axis->extent, 1, MAX_EXTENT);
    if (i == 0) continue;
    guard = within(guard, axis->stride, 1, max_stride);
    guard = within(guard, expr_mod_int(axis->stride, alignment), 0, 0);
  }
  return guard;
}

static tensor_map no_map(const generator *g) { return (tensor_map){.guard = ir_int(g->context, 0)}; }

tensor_map describe_box(const generator *g, const ir_op *access, dim_group along, dim_group across) {
  const ir_block *region = access->block;
  const ir_value *buffer = access_target(access);
  tensor_map map = {.argument = buffer->position, .offset = access_offset(access)};
  if (buffer->op || !add_axes(&map, g, region, along) || !add_axes(&map, g, region, across) ||
      !add_axes(&map, g, region, GROUP_BATCH) || !expr_is(map.axes[0].stride, 1) ||
      expr_has_values(map.offset))
    return no_map(g);
  sort_by_stride(&map);
  map.guard = guard_of(&map, ALIGNMENT_BYTES / element_bytes(buffer->type->element));
  return map.guard->max < 0 ? no_map(g) : map;
}

tensor_map describe_tensor_map(const generator *g, const operand *source) {
  const ir_op *load = ir_defined_by(staged_value(g->op->regions[source->region], source->element), OP_LOAD);
  if (!source->is_loaded || !load || !is_read_only_argument(access_target(load))) return no_map(g);
  const dim_group sides[] = {source->depth, source->outer};
  return describe_box(g, load, sides[source->is_transposed], sides[!source->is_transposed]);
}

bool interleave_tensor_map(tensor_map *map, interleaving order) {
  const map_axis lines = map->axes[1];
  const int period = order.holders * order.run;
  if (map->rank != 2 || !expr_is_multiple(lines.extent, period)) return false;
  const int extents[] = {order.unit, order.holders, order.run / order.unit},
            steps[] = {1, order.run, order.unit};
  for (int i = 0; i < 3; i++)
    map->axes[1 + i] = (map_axis){.extent = expr_constant(lines.extent->pool, extents[i]),
                                  .stride = expr_mul_int(lines.stride, steps[i]),
                                  .is_inner = true};
  map->axes[4] = (map_axis){lines.group,
                            lines.first,
                            lines.count,
                            expr_div_int(lines.extent, period),
                            expr_mul_int(lines.stride, period),
                            period,
                            false};
  map->rank = 5;
  return true;
}

bool can_share_lines(const tensor_map *map, int lines, int sharers) {
  for (int i = 1; i < map->rank; i++)
    if (!map->axes[i].is_inner && lines % (sharers * map->axes[i].unit)) return false;
  return map->rank && lines % (sharers * SWIZZLED_LINES) == 0;
}

static int64_t box_lines(const tensor_map *map, const ir_type *tile) {
  return tile->dims[tile->rank - 2]->constant / (map->sharers ? map->sharers : 1);
}

static int64_t box_side(const map_axis *axis, int64_t lines) {
  if (axis->is_inner) return axis->extent->constant;
  return axis->group == GROUP_BATCH ? 1 : lines / axis->unit;
}

ir_value *build_tensor_map(ir_builder *b, const tensor_map *map, const ir_value *buffer) {
  const ir_type *tile = buffer->type;
  const expr *extents[MAX_MAP_RANK], *strides[MAX_MAP_RANK];
  int64_t box[MAX_MAP_RANK];
  for (int i = 0; i < map->rank; i++) {
    extents[i] = map->axes[i].extent;
    strides[i] = map->axes[i].stride;
    box[i] = i == 0 ? tile->dims[tile->rank - 1]->constant : box_side(&map->axes[i], box_lines(map, tile));
  }
  ir_value *handle = build_value(b, OP_TENSOR_MAP, ir_scalar_type(b->context, ELEMENT_I64), NULL, 0);
  ir_set_int(handle->op, KEY_ARGUMENT, map->argument);
  ir_set_expr(handle->op, KEY_OFFSET, map->offset);
  ir_set_exprs(handle->op, KEY_EXTENTS, extents, map->rank);
  ir_set_exprs(handle->op, KEY_STRIDES, strides + 1, map->rank - 1);
  ir_set_attr(handle->op, KEY_BOX, attr_ints(b->context, box, map->rank));
  ir_set_attr(handle->op, KEY_SWIZZLE, ir_get_attr(buffer->op, KEY_SWIZZLE));
  return handle;
}

static const expr *coordinate(const generator *g, const map_axis *axis, const dim_list *batch,
                              const expr *const *origins) {
  if (axis->is_inner) return ir_int(g->context, 0);
  if (axis->group != GROUP_BATCH) return expr_div_int(origins[axis->group], axis->unit);
  return expr_linearize(axis->extent->pool, batch->at + axis->first,
                        g->space.groups[GROUP_BATCH].at + axis->first, axis->count);
}

void build_coordinates(ir_builder *b, const generator *g, const tensor_map *map, const dim_list *batch,
                       const expr *const *origins, ir_value **out_indices) {
  for (int i = 0; i < map->rank; i++)
    out_indices[i] = build_index(b, coordinate(g, &map->axes[i], batch, origins));
}

void copy_mapped_tile(const pipeline *p, const tensor_map *map, ir_value *handle, const shared_tile *tile,
                      const expr *step, ir_value *barriers) {
  ir_builder *b = &p->variant->builder;
  const dim_group along = map->axes[0].group,
                  across = tile->source.is_transposed ? tile->source.depth : tile->source.outer;
  const expr *zero = ir_int(b->context, 0), *line = zero, *origins[GROUP_COUNT];
  if (map->sharers)
    line =
        expr_mul_int(expr_mod_int(p->variant->workgroup, map->sharers), box_lines(map, tile->buffer->type));
  origins[across] = expr_add(tile_origin(tile, across, step), line);
  for (int panel = 0; panel < tile->buffer->type->dims[1]->constant; panel++) {
    ir_value *operands[3 + MAX_MAP_RANK] = {barriers, build_index(b, tile->stage), handle};
    origins[along] = expr_add_int(tile_origin(tile, along, step), (int64_t)panel * tile->panel);
    build_coordinates(b, p->generator, map, &tile->batch, origins, operands + 3);
    ir_op *copy = build_access(b, OP_TENSOR_COPY, NULL, tile->buffer,
                               (const expr *[]){tile->stage, ir_int(b->context, panel), line, zero});
    ir_splice_operands(copy, copy->operand_count, 0, operands, 3 + map->rank);
    if (map->sharers) ir_set_int(copy, KEY_CLUSTER, map->sharers);
  }
}
