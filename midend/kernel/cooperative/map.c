/* tw.map for workgroups of many threads, in one of three forms:
 *
 *   points      a thread takes one vector of points, and runs any reduction in them serially
 *   rows        a team of threads shares each row's reductions, and then its points
 *   transposed  reads that run across the write go through a square tile in shared memory */
#include "midend/kernel/cooperative/map.h"

#include "midend/ir/index.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/team.h"

enum { POINT_THREADS = 256, TILE_SIDE = 32, MIN_TILED_SIDE = 8, MAX_TILES = 3, MIN_ROW_DISTANCE = 8 };

/* Some of the map's dimensions, ordered so that the one which moves its write least is last. */
typedef struct map_axes {
  dim_list extents;
  int positions[IR_MAX_RANK];
  const expr *points;
} map_axes;

static ir_value *map_index(const ir_op *map, int position) { return map->regions[0]->arguments[position]; }

static ir_value *last_index(const ir_op *map, const map_axes *axes) {
  return axes->extents.count ? map_index(map, axes->positions[axes->extents.count - 1]) : NULL;
}

/* Those dimensions whose mark equals `wanted`. */
static map_axes select_axes(const generator *g, const bool *marks, bool wanted) {
  const dim_list *extents = &g->space.groups[GROUP_EXTENTS];
  const ir_op *store = main_access(g->op->regions[0], OP_STORE);
  int64_t steps[IR_MAX_RANK];
  map_axes axes = {0};
  for (int i = 0; i < extents->count; i++) {
    if (marks[i] != wanted) continue;
    steps[i] = access_step(store, map_index(g->op, i));
    int at = axes.extents.count++;
    for (; at > 0 && steps[axes.positions[at - 1]] < steps[i]; at--)
      axes.positions[at] = axes.positions[at - 1];
    axes.positions[at] = i;
  }
  for (int i = 0; i < axes.extents.count; i++) axes.extents.at[i] = extents->at[axes.positions[i]];
  axes.points = dim_list_product(g->context, &axes.extents);
  return axes;
}

static void bind_axes(ir_builder *b, const ir_op *map, const map_axes *axes, const expr *linear,
                      hash_map *mapping) {
  dim_list point = dim_list_delinearize(&axes->extents, linear);
  for (int i = 0; i < point.count; i++)
    map_put(mapping, map_index(map, axes->positions[i]), build_index(b, point.at[i]));
}

/* What the emitters of positions need. */
typedef struct map_walk {
  const ir_op *map, *reduce;
  const map_axes *axes;
  hash_map mapping;
} map_walk;

static ir_value *emit_point(ir_builder *b, const expr *position, void *state) {
  map_walk *walk = state;
  bind_axes(b, walk->map, walk->axes, position, &walk->mapping);
  emit_rest(b, walk->map->regions[0], &walk->mapping);
  return NULL;
}

int point_threads(const generator *g) {
  return g->target->max_threads < POINT_THREADS ? g->target->max_threads : POINT_THREADS;
}

/* Points */

static int point_width(const generator *g, const map_axes *axes) {
  const bool has_reductions = map_rows_of(g->op).reductions.count;
  ir_value *index = last_index(g->op, axes);
  const ir_op *store = main_access(g->op->regions[0], OP_STORE);
  if (access_step(store, index) != 1) return 1;
  /* Without reductions a run may cross from one row into the next, since dense accesses stay contiguous. */
  int width = has_reductions ? access_width(g->target, store, index) : g->target->vector_bytes;
  IR_WALK (op, g->op) {
    if (!ir_has_trait(op, TRAIT_INDEXED) || access_step(op, index) != 1) continue;
    int run = widest_run(g->target, access_target(op)->type->element);
    if (run < width) width = run;
  }
  int64_t wanted_threads = (int64_t)point_threads(g) * (has_reductions ? g->target->compute_units : 1);
  while (width > 1 && large_size(axes->points) / width < wanted_threads / 2) width /= 2;
  return width;
}

static bool is_dense(const generator *g, const map_axes *axes, const ir_op *access) {
  const expr *span = ir_int(g->context, 1);
  for (int i = axes->extents.count - 1; i >= 0; span = expr_mul(span, axes->extents.at[i--]))
    if (!expr_is(axes->extents.at[i], 1) &&
        access_along(access, map_index(g->op, axes->positions[i]), 0).stride != span)
      return false;
  return true;
}

/* Where the main read cannot be one vector, neighbouring threads should take neighbouring points. A thread's
 * points then lie a workgroup apart. */
static bool interleaves_points(const generator *g, const map_axes *axes, int width) {
  const ir_op *read = main_access(g->op->regions[0], OP_LOAD);
  ir_value *index = last_index(g->op, axes);
  if (width == 1 || access_step(read, index) == STEP_INVARIANT) return false;
  return !is_dense(g, axes, read) && access_width(g->target, read, index) == 1;
}

static map_axes all_axes(const generator *g) { return select_axes(g, (bool[IR_MAX_RANK]){0}, false); }

const expr *point_grid(const generator *g) {
  const map_axes axes = all_axes(g);
  return expr_ceil_div_int(axes.points, (int64_t)point_threads(g) * point_width(g, &axes));
}

void emit_points(const generator *g, variant *v, const ir_op *map, const expr *workgroup) {
  const map_axes all = all_axes(g), *axes = &all;
  const int width = point_width(g, axes);
  ir_builder *b = &v->builder;
  map_walk walk = {.map = map, .axes = axes, .mapping = {.pool = g->context->arena}};
  const int64_t threads = point_threads(g), step = interleaves_points(g, axes, width) ? threads : 1;
  const expr *start =
      expr_add(expr_mul_int(workgroup, threads * width), expr_mul_int(v->thread, step == 1 ? width : 1));

  begin_if(b, build_less(b, expr_add_int(start, (width - 1) * step), axes->points));
  emit_point(b, expr_add(start, expr_mul_int(begin_run(b, width), step)), &walk);
  end_run(b, width, NULL);
  if (!expr_is_multiple(axes->points, width * step)) {
    begin_else(b, NULL, 0);
    emit_point(b, begin_for(b, start, axes->points, step), &walk);
    end_region(b);
  }
  end_region(b);
}

static void generate_points(generator *g) {
  variant v = begin_variant(g, "points", NULL, point_grid(g), point_threads(g));
  emit_points(g, &v, v.op, v.workgroup);
}

/* Rows */

static int reduced_width(const generator *g, const ir_op *reduce) {
  const ir_block *region = reduce->regions[0];
  return access_width(g->target, main_access(region, OP_LOAD), innermost_index(region, GROUP_EXTENTS));
}

static ir_value *emit_reduced(ir_builder *b, const expr *position, void *state) {
  map_walk *walk = state;
  core_space space = core_space_of(walk->reduce);
  dim_list point = dim_list_delinearize(&space.groups[GROUP_EXTENTS], position);
  return emit_reduced_element(b, walk->reduce, &point, &walk->mapping);
}

static team_schedule choose_row_teams(const generator *g, ir_op_list reductions, const map_axes *rows,
                                      const map_axes *others) {
  const ir_op *longest = reductions.items[0];
  VEC_FOR_EACH (reduce, &reductions) {
    /* One that reads the same for neighbouring rows says nothing of how those lie. */
    const bool is_shared =
        access_step(main_access(longest->regions[0], OP_LOAD), last_index(g->op, rows)) == STEP_INVARIANT;
    if (expr_estimate(core_group_size(*reduce, GROUP_EXTENTS)) >
        expr_estimate(core_group_size(longest, GROUP_EXTENTS)) - is_shared)
      longest = *reduce;
  }
  const ir_op *load = main_access(longest->regions[0], OP_LOAD);
  int64_t along = access_step(load, innermost_index(longest->regions[0], GROUP_EXTENTS));
  int64_t across = access_step(load, last_index(g->op, rows));
  int64_t runs = small_size(core_group_size(longest, GROUP_EXTENTS)) / reduced_width(g, longest);
  int64_t other_runs = small_size(others->points) / widest_run(g->target, ELEMENT_F32);
  return choose_teams(g->target, small_size(rows->points), runs > other_runs ? runs : other_runs,
                      along < across && across >= MIN_ROW_DISTANCE);
}

static void emit_rows(const generator *g, const team *t, const ir_op *map, const map_axes *rows,
                      const map_axes *others) {
  ir_builder *b = &t->variant->builder;
  map_walk walk = {.map = map, .axes = others, .mapping = {.pool = g->context->arena}};

  bind_axes(b, map, rows, clamp_run(t->row, rows->points, 1), &walk.mapping);
  map_rows split = map_rows_of(map);
  VEC_FOR_EACH (reduce, &split.reductions) {
    ir_value *result = (*reduce)->results[0];
    walk.reduce = *reduce;
    ir_clone_captures(b, *reduce, map->regions[0], &walk.mapping);
    map_put(&walk.mapping, result,
            team_reduce(t, reduce_combiner(*reduce), result->type, core_group_size(*reduce, GROUP_EXTENTS),
                        reduced_width(g, *reduce), emit_reduced, &walk));
  }
  int width = access_width(g->target, main_access(g->op->regions[0], OP_STORE), last_index(g->op, others));
  int read_width = reduced_width(g, walk.reduce);
  if (read_width > 1 && read_width < width) width = read_width; /* each member writes what it has read */
  begin_if(b, build_less(b, t->row, rows->points));
  team_for_each(t, others->points, width, emit_point, &walk);
  end_region(b);
}

static void generate_rows(generator *g, team_schedule schedule, const map_axes *rows,
                          const map_axes *others) {
  variant v = begin_variant(g, "rows", NULL, team_grid(schedule, rows->points), schedule.threads);
  team t = make_team(&v, g->target, schedule);
  emit_rows(g, &t, v.op, rows, others);
}

void emit_single_row(const generator *g, variant *v, const ir_op *map, int threads) {
  const bool is_row[IR_MAX_RANK] = {0};
  const map_axes rows = select_axes(g, is_row, true), others = select_axes(g, is_row, false);
  team t = make_team(v, g->target, (team_schedule){threads, threads, 1});
  t.row = ir_int(g->context, 0);
  emit_rows(g, &t, map, &rows, &others);
}

/* Transposed */

typedef struct transposition {
  int written, read; /* the dimensions along which the write, and the tiled loads, are contiguous */
} transposition;

static bool runs_across(const ir_op *op, const ir_op *map, transposition sides) {
  if (op->opcode != OP_LOAD || access_step(op, map_index(map, sides.read)) != 1) return false;
  int64_t step = access_step(op, map_index(map, sides.written));
  return step >= MIN_TILED_SIDE && step < STEP_ARBITRARY;
}

static bool find_transposition(const generator *g, const map_axes *axes, transposition *out_sides) {
  int last = axes->extents.count - 1;
  if (last < 1 || small_size(axes->extents.at[last]) < MIN_TILED_SIDE || point_threads(g) % TILE_SIDE)
    return false;
  for (int i = 0; i < last; i++) {
    *out_sides = (transposition){.written = axes->positions[last], .read = axes->positions[i]};
    if (small_size(axes->extents.at[i]) < MIN_TILED_SIDE) continue;
    IR_FOR_EACH_OP (op, g->op->regions[0])
      if (runs_across(op, g->op, *out_sides)) return true;
  }
  return false;
}

/* Opens an `if` for the point at `written` and `read` within the workgroup's tile, and maps its indices. */
static hash_map begin_tile_point(const generator *g, variant *v, const dim_list *tile, transposition sides,
                                 const expr *written, const expr *read) {
  ir_builder *b = &v->builder;
  hash_map mapping = {.pool = g->context->arena};
  ir_value *is_inside = NULL;
  for (int i = 0; i < tile->count; i++) {
    const expr *index = tile->at[i], *within = i == sides.written ? written : i == sides.read ? read : NULL;
    if (within) {
      index = expr_add(expr_mul_int(index, TILE_SIDE), within);
      is_inside = build_and(b, is_inside, build_less(b, index, g->space.groups[GROUP_EXTENTS].at[i]));
    }
    map_put(&mapping, map_index(v->op, i), build_index(b, index));
  }
  begin_if(b, is_inside);
  return mapping;
}

static void generate_transposed(generator *g, transposition sides) {
  dim_list counts = g->space.groups[GROUP_EXTENTS];
  counts.at[sides.written] = expr_ceil_div_int(counts.at[sides.written], TILE_SIDE);
  counts.at[sides.read] = expr_ceil_div_int(counts.at[sides.read], TILE_SIDE);
  int threads = point_threads(g), count = 0;
  variant v = begin_variant(g, "transposed", NULL, dim_list_product(g->context, &counts), threads);
  ir_builder *b = &v.builder;
  dim_list tile = dim_list_delinearize(&counts, v.workgroup);

  ir_value *loaded[MAX_TILES], *buffers[MAX_TILES];
  IR_FOR_EACH_OP (op, v.op->regions[0]) {
    if (count == MAX_TILES || !runs_across(op, v.op, sides)) continue;
    loaded[count] = op->results[0];
    buffers[count++] =
        variant_buffer(&v, op->results[0]->type->element, (int64_t[]){TILE_SIDE, TILE_SIDE}, 2, false);
  }
  const expr *fast = expr_mod_int(v.thread, TILE_SIDE);
  for (int line = 0; line < TILE_SIDE; line += threads / TILE_SIDE) {
    const expr *slow = expr_add_int(expr_div_int(v.thread, TILE_SIDE), line);
    hash_map mapping = begin_tile_point(g, &v, &tile, sides, slow, fast);
    for (int i = 0; i < count; i++)
      build_store(b, ir_clone_slice(b, loaded[i], v.op->regions[0], &mapping), buffers[i],
                  (const expr *[]){slow, fast});
    end_region(b);
  }
  for (int line = 0; line < TILE_SIDE; line += threads / TILE_SIDE) {
    const expr *slow = expr_add_int(expr_div_int(v.thread, TILE_SIDE), line);
    hash_map mapping = begin_tile_point(g, &v, &tile, sides, fast, slow);
    for (int i = 0; i < count; i++)
      map_put(&mapping, loaded[i], build_load(b, buffers[i], (const expr *[]){fast, slow}));
    emit_rest(b, v.op->regions[0], &mapping);
    end_region(b);
  }
}

void generate_cooperative_map(generator *g) {
  map_rows split = map_rows_of(g->op);
  bool has_reductions = split.reductions.count > 0;
  if (has_reductions) {
    map_axes rows = select_axes(g, split.is_row, true), others = select_axes(g, split.is_row, false);
    team_schedule schedule = choose_row_teams(g, split.reductions, &rows, &others);
    if (schedule.size > 1 || !expr_is(others.points, 1)) {
      generate_rows(g, schedule, &rows, &others);
      return;
    }
  }
  map_axes all = select_axes(g, (bool[IR_MAX_RANK]){0}, false);
  transposition sides;
  if (!has_reductions && !core_updates(g->op) && find_transposition(g, &all, &sides))
    generate_transposed(g, sides);
  else
    generate_points(g);
}
