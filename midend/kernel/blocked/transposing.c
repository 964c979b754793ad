#include "midend/kernel/blocked/transposing.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/map_schedule.h"
#include "midend/kernel/blocked/panel.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/kernel/lane_analysis.h"
#include "midend/tensor/region_facts.h"

enum {
  RUN_BYTES = 16, /* shuffles within so many are cheap on every processor */
  MAX_TILE_COLUMNS = 64,
  BLOCK_BYTES = 64 << 10,
  BLOCK_RUNS = 16, /* along each column */
  CROWDING_BYTES = 2 << 10,
  PREFETCHED_ROWS = 4,
  SHORT_ROW_LINES = 4
};

typedef struct transposition {
  dim_run outer, rows, columns; /* it reads along the rows, and writes along the columns */
  int tile_rows, tile_columns;
  const ir_block *body;
  ir_value *staged; /* the read, with its padding if it has any */
  ir_value *scratch;
  ir_value *uses_scratch;                             /* otherwise tiles go straight to the result */
  const expr *outer_point, *first_row, *first_column; /* the last two are where scratch starts */
  const expr *row, *skipped_columns;                  /* within scratch */
} transposition;

static ir_value *last_index(const ir_op *map, const dim_run *run) {
  return map->regions[0]->arguments[run->positions[run->extents.count - 1]];
}

/* The largest read, or the branch that it is in. NULL unless that gives one number and writes nothing. */
static ir_value *staged_value(const ir_op *map) {
  const ir_op *read = largest_read(map->regions[0]),
              *top = read ? ir_ancestor_in(read, map->regions[0]) : NULL;
  if (!top || top->result_count != 1 || ir_holds(top, OP_STORE)) return NULL;
  const ir_element element = top->results[0]->type->element;
  return element == ELEMENT_I1 || element == ELEMENT_INDEX ? NULL : top->results[0];
}

static bool plan_transposition(const generator *g, transposition *t) {
  const ir_block *body = g->op->regions[0];
  if (core_updates(g->op) || region_facts_of(body).has_reduction || !staged_value(g->op)) return false;
  dim_run others = dims_where(g->op, NULL, true);
  t->columns = split_last(g->op, &others);
  const ir_op *read = largest_read(body), *write = main_access(body, OP_STORE);
  if (!others.extents.count || !write ||
      access_along(read, last_index(g->op, &t->columns), 0).kind != ACCESS_STRIDED ||
      access_along(write, last_index(g->op, &t->columns), 0).kind != ACCESS_CONTIGUOUS)
    return false;
  t->outer = others;
  while (t->outer.extents.count &&
         access_along(read, last_index(g->op, &t->outer), 0).kind != ACCESS_CONTIGUOUS)
    t->outer.extents.count--;
  const int rest = t->outer.extents.count;
  if (!rest) return false;
  t->rows = split_last(g->op, &t->outer);
  for (int i = rest; i < others.extents.count; i++)
    append_dim(&t->outer, others.positions[i], others.extents.at[i]);

  const int bytes = element_bytes(staged_value(g->op)->type->element);
  const int64_t columns = dim_list_product(g->context, &t->columns.extents)->max;
  t->tile_rows = t->tile_columns = RUN_BYTES / bytes;
  while (2 * t->tile_columns <= columns && 2 * t->tile_columns <= native_lanes(g->target) &&
         2 * t->tile_columns * bytes <= g->target->vector_bytes)
    t->tile_columns *= 2;
  return columns >= t->tile_columns && dim_list_product(g->context, &t->rows.extents)->max >= t->tile_rows;
}

static ir_mapping map_point(ir_builder *b, const transposition *t, const expr *row, const expr *column) {
  ir_mapping mapping = {.pool = b->context->arena};
  for (int i = 0; i < t->body->argument_count; i++)
    map_put(&mapping, t->body->arguments[i], build_index(b, ir_int(b->context, 0)));
  map_run(b, t->body, &t->outer, t->outer_point, &mapping);
  map_run(b, t->body, &t->rows, expr_add(t->first_row, row), &mapping);
  map_run(b, t->body, &t->columns, expr_add(t->first_column, column), &mapping);
  return mapping;
}

static void finish_point(ir_builder *b, const transposition *t, const expr *const *place, ir_value *staged) {
  ir_mapping point = map_point(b, t, place[0], place[1]);
  map_put(&point, t->staged, staged);
  emit_rest(b, t->body, &point);
}

/* Each vector is several runs of `count` lanes. Interleaving halves, log2(count) times, transposes the
 * square that the vectors have at each run. */
static void transpose_squares(ir_builder *b, ir_value **vectors, int count) {
  const int lanes = vectors[0]->type->lanes;
  int64_t picks[MAX_TILE_COLUMNS];
  for (int done = 1; done < count; done *= 2) {
    ir_value *next[RUN_BYTES];
    for (int i = 0; i < count; i++) {
      for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lane / count * count + i % 2 * count / 2 + lane % count / 2 + lane % 2 * lanes;
      next[i] = build_shuffle(b, vectors[i / 2], vectors[i / 2 + count / 2], picks, lanes);
    }
    for (int i = 0; i < count; i++) vectors[i] = next[i];
  }
}

static bool is_plain_copy(const transposition *t) {
  const ir_op *write = main_access(t->body, OP_STORE);
  return ir_operand(write, 0) == t->staged && ir_has_one_use(t->staged) && write->block == t->body &&
         !access_is_lookup(write) && region_facts_of(t->body).reads == 1;
}

static void store_transposed(ir_builder *b, const transposition *t, ir_value *const *vectors, const expr *row,
                             const expr *column, bool is_to_scratch) {
  for (int i = 0; i < t->tile_rows; i++) {
    const expr *lane = begin_lanes(b, t->tile_columns, NULL),
               *place[] = {expr_add_int(row, i), expr_add(column, lane)};
    ir_value *element = build_extract_lane(b, vectors[i], lane);
    if (is_to_scratch)
      build_store(b, element, t->scratch, place);
    else
      finish_point(b, t, place, element);
    end_region(b);
  }
}

static void stage_tile(ir_builder *b, const transposition *t, const expr *row, const expr *column) {
  ir_value *runs[MAX_TILE_COLUMNS], *vectors[RUN_BYTES];
  for (int i = 0; i < t->tile_columns; i++) {
    ir_mapping point =
        map_point(b, t, expr_add(row, begin_lanes(b, t->tile_rows, NULL)), expr_add_int(column, i));
    runs[i] = end_region_yielding(b, ir_clone_slice(b, t->staged, t->body, &point));
  }
  for (int i = 0; i < t->tile_rows; i++)
    vectors[i] = build_concatenation(b, runs + i, t->tile_columns / t->tile_rows, t->tile_rows);
  transpose_squares(b, vectors, t->tile_rows);
  begin_if(b, t->uses_scratch);
  store_transposed(b, t, vectors, row, column, true);
  begin_else(b, NULL, 0);
  if (is_plain_copy(t)) store_transposed(b, t, vectors, row, column, false);
  end_region(b);
}

/* A tile that would pass the end moves back over its neighbour. */
static const expr *begin_tiles(ir_builder *b, const expr *count, int tile) {
  const expr *first = begin_for(b, ir_int(b->context, 0), count, tile);
  return expr_is_multiple(count, tile) ? first : expr_min(first, expr_add_int(count, -tile));
}

static ir_value *emit_point(ir_builder *b, const expr *position, const void *state) {
  const transposition *t = state;
  const expr *indices[] = {t->row, expr_add(t->skipped_columns, position)};
  finish_point(b, t, indices, build_load(b, t->scratch, indices));
  return NULL;
}

static const expr *mapped_index(const expr *variable, void *point) {
  return index_value_of(variable) ? index_expr(ir_mapped(point, index_value_of(variable))) : NULL;
}

/* A block's rows lie apart in the result, so the processor sees no stream in them. */
static void prefetch_later_row(ir_builder *b, const transposition *t, const expr *rows, const expr *columns) {
  const ir_op *write = main_access(t->body, OP_STORE);
  ir_value *result = access_target(write);
  if (access_is_lookup(write)) return;
  const expr *row = expr_add_int(t->row, PREFETCHED_ROWS);
  const expr *short_row = ir_int(b->context, SHORT_ROW_LINES * (int64_t)line_elements(result->type->element));
  begin_if(b, build_and(b, build_less(b, short_row, dim_list_product(b->context, &t->columns.extents)),
                        build_less(b, row, rows)));
  const expr *column = begin_for(b, ir_int(b->context, 0), columns, line_elements(result->type->element));
  ir_mapping point = map_point(b, t, row, expr_add(t->skipped_columns, column));
  const expr *offset = ir_int(b->context, 0), *indices[IR_MAX_RANK];
  for (int i = access_indices(write, indices) - 1; i >= 0; i--)
    offset = expr_add(offset,
                      expr_mul(expr_substitute(indices[i], mapped_index, &point), result->type->strides[i]));
  prefetch(b, result, offset, PREFETCH_TO_L1);
  end_region(b);
  end_region(b);
}

/* How far before a block its scratch starts, so that it holds a whole tile. */
static const expr *shortfall(span block, const expr *total, int tile) {
  if (expr_is_multiple(total, tile)) return expr_constant(total->pool, 0);
  return expr_max_int(expr_add_int(expr_mul_int(block.count, -1), tile), 0);
}

static int64_t block_size(const expr *total, int64_t most, int tile) {
  return total->max < most ? (total->max + tile - 1) / tile * tile : most / tile * tile;
}

/* A plain copy may write a point twice, so it needs scratch only if the result's rows crowd a few cache sets.
 */
static ir_value *build_scratch_test(ir_builder *b, const transposition *t, const ir_op *map) {
  const expr *stride = access_along(main_access(t->body, OP_STORE), last_index(map, &t->rows), 0).stride;
  if (!is_plain_copy(t) || !stride) return build_bool(b, true);
  if (!expr_is_constant(stride))
    stride = dim_list_product(b->context, &t->columns.extents); /* the usual one */
  return build_less(b, expr_mod_int(stride, CROWDING_BYTES / element_bytes(t->staged->type->element)),
                    ir_int(b->context, 1));
}

bool generate_transposing_map(generator *g) {
  transposition t = {0};
  if (!plan_transposition(g, &t)) return false;
  const expr *rows = dim_list_product(g->context, &t.rows.extents),
             *columns = dim_list_product(g->context, &t.columns.extents);
  const ir_element element = staged_value(g->op)->type->element;
  const int64_t elements = BLOCK_BYTES / element_bytes(element);
  const int64_t width =
                    block_size(columns, elements / block_size(rows, BLOCK_RUNS * t.tile_rows, t.tile_rows),
                               t.tile_columns),
                height = block_size(rows, elements / width, t.tile_rows);
  const expr *guard = expr_min(expr_add_int(rows, -t.tile_rows), expr_add_int(columns, -t.tile_columns));
  const bool always_fits = expr_is_nonnegative(guard);
  const dim_list grid = {3,
                         {dim_list_product(g->context, &t.outer.extents), expr_ceil_div_int(rows, height),
                          expr_ceil_div_int(columns, width)}};
  variant v =
      begin_variant(g, "transposed", always_fits ? NULL : guard, dim_list_product(g->context, &grid), 1);
  ir_builder *b = &v.builder;
  t.body = v.op->regions[0];
  t.staged = staged_value(v.op);
  t.scratch = scratch_rows(&v, element, height, width);
  t.uses_scratch = build_scratch_test(b, &t, v.op);

  const dim_list place = dim_list_delinearize(&grid, v.workgroup);
  const span own_rows = block_of(rows, place.at[1], height),
             own_columns = block_of(columns, place.at[2], width);
  const expr *skipped_rows = shortfall(own_rows, rows, t.tile_rows),
             *row_end = expr_add(skipped_rows, own_rows.count);
  t.outer_point = place.at[0];
  t.skipped_columns = shortfall(own_columns, columns, t.tile_columns);
  t.first_row = expr_sub(own_rows.first, skipped_rows);
  t.first_column = expr_sub(own_columns.first, t.skipped_columns);
  const expr *column = begin_tiles(b, expr_add(t.skipped_columns, own_columns.count), t.tile_columns);
  stage_tile(b, &t, begin_tiles(b, row_end, t.tile_rows), column);
  end_region(b);
  end_region(b);

  begin_if(b, t.uses_scratch);
  t.row = begin_for(b, skipped_rows, row_end, 1);
  if (ir_type_bytes(access_target(main_access(t.body, OP_STORE))->type)->max > g->target->l2_bytes)
    prefetch_later_row(b, &t, row_end, own_columns.count);
  const int lanes = masks_cheaply(g->target, ELEMENT_I8) ? lanes_of_widest_value(g) : native_lanes(g->target);
  emit_sweep(b, ir_int(g->context, 0), own_columns.count, lanes, (element_emitter){emit_point, &t});
  end_region(b);
  end_region(b);
  return always_fits;
}
