/* The generator of tw.contract for workgroups of one thread. A workgroup owns a block of rows and columns:
 *
 *   for each block of the depth
 *     pack the lhs and the rhs into scratch, unless tiles can read them in place
 *     for each panel of columns                       the panel stays in L1, and the next is prefetched
 *       for each tile of rows                         the lhs block stays in L2
 *         sums += lhs * rhs                           in registers
 *         run the epilogue, or keep the sums in scratch for the next block
 *
 * Edges cost nothing in the inner loop: a tile always computes its whole shape, over padding or over rows
 * that its neighbour also has, and the epilogue skips the excess. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/contraction.h"
#include "midend/kernel/blocked/map_schedule.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/tensor/region_facts.h"

enum { SHALLOW_DEPTH = 320 }; /* beyond this, finding a tile's rows is a small part of its work */

static ir_element sum_element(const contraction *c) {
  return region_sum(core_epilogue(c->op))->type->element;
}

static void emit_epilogue(ir_builder *b, const contraction *c, const expr *row, const expr *column,
                          ir_value *sum) {
  core_space point = point_at(c, expr_add(first_row_of_tile(c), row),
                              expr_add(expr_add(c->columns.first, c->panel), column));
  core_inline_region(b, core_epilogue(c->op), &point, sum);
}

static void finish_in_registers(ir_builder *b, const contraction *c, const register_tile *tile) {
  tile_shape shape = tile->shape;
  for (int i = 0; i < tile_sum_count(shape); i++) {
    const expr *lane = begin_lanes(b, shape.lanes, NULL);
    emit_epilogue(b, c, constant(c, i / shape.vectors),
                  expr_add_int(lane, (int64_t)(i % shape.vectors) * shape.lanes),
                  build_extract_lane(b, tile->sums[i], lane));
    end_region(b);
  }
}

/* Without depth blocks, one tile of scratch serves them all. */
static void locate_sums(const contraction *c, const expr **out_indices) {
  out_indices[0] = c->has_depth_blocks ? c->tile_row : constant(c, 0);
  out_indices[1] = c->has_depth_blocks ? c->panel : constant(c, 0);
}

typedef struct scratch_row {
  const contraction *c;
  const expr *row;
} scratch_row;

static ir_value *finish_element(ir_builder *b, const expr *column, const void *state) {
  const scratch_row *at = state;
  const expr *indices[2];
  locate_sums(at->c, indices);
  indices[0] = expr_add(indices[0], at->row);
  indices[1] = expr_add(indices[1], column);
  emit_epilogue(b, at->c, at->row, column, build_load(b, at->c->partial_sums, indices));
  return NULL;
}

static void finish_from_scratch(ir_builder *b, const contraction *c, const expr *rows, const expr *columns) {
  scratch_row at = {c, begin_for(b, c->overlap, expr_add(c->overlap, rows), 1)};
  int width = c->s.tile.lanes * (expr_is_constant(columns) && c->s.tile.vectors % 2 == 0 ? 2 : 1);
  /* Several vectors at once hide the latency of a long epilogue. */
  if (c->s.decodes_panel && expr_is(columns, tile_columns(c->s.tile))) width = tile_columns(c->s.tile);
  /* A masked store would hold up the load of the next row, where that is a residual in the same place. */
  if (expr_is_constant(columns) && columns->constant % width && columns->constant % 4 == 0)
    width = (int)columns->constant;
  emit_sweep(b, constant(c, 0), columns, width, (element_emitter){finish_element, &at});
  end_region(b);
}

/* Each block of the depth is summed from zero, so that no chain of additions is as long as the whole. */
static void add_earlier_blocks(ir_builder *b, const contraction *c, register_tile *tile) {
  int count = tile_sum_count(tile->shape);
  begin_if(b, c->is_first_block);
  begin_else(b, tile->sums, count);
  register_tile earlier = load_tile(b, tile->shape, c->partial_sums, c->tile_row, c->panel);
  for (int i = 0; i < count; i++)
    tile->sums[i] =
        build_binary(b, sum_element(c) == ELEMENT_F32 ? OP_ADDF : OP_ADDI, earlier.sums[i], tile->sums[i]);
  end_loop(b, tile->sums, count);
}

static register_tile sum_runs(ir_builder *b, contraction *c, tile_shape shape) {
  product_sums sums = start_tile(b, shape);
  c->run = begin_loop(b, constant(c, 0), c->s.packs_lhs ? constant(c, 1) : c->runs.count, 1, sums.held.items,
                      (int)sums.held.count);
  multiply_run(b, c, &sums);
  end_loop(b, sums.held.items, (int)sums.held.count);
  return finish_tile(b, &sums);
}

/* Long rows of results and residuals lie too far apart for the processor to follow, and a deep product has
 * pushed them out of L2. */
static bool should_prefetch_results(const contraction *c) {
  enum { LONG = 512, MANY_ROWS = 48, TALL_TILE = 5 };
  return c->g->target->has_prefetch && product_element(c->s.tile.product) == ELEMENT_F32 &&
         c->s.tile.rows >= TALL_TILE && c->sizes.rows->max >= MANY_ROWS && c->sizes.columns->min >= LONG &&
         c->sizes.depth->min >= LONG;
}

/* Whether an access in the epilogue goes element by element. */
static bool scatters(const contraction *c) {
  const ir_block *epilogue = core_epilogue(c->op);
  if (!c->g->space.groups[GROUP_COLUMNS].count) return false;
  ir_value *column = epilogue->arguments[epilogue->argument_count - 2];
  IR_FOR_EACH_OP (op, epilogue) {
    if (op->opcode != OP_LOAD && op->opcode != OP_STORE) continue;
    const access_kind kind = access_along(op, column, c->s.tile.lanes).kind;
    if (kind != ACCESS_INVARIANT && kind != ACCESS_CONTIGUOUS) return true;
  }
  return false;
}

/* Finishing a tile in its registers takes as much code as multiplying it, and saves a store and a load for
 * each sum. That is nothing beside many steps of the product, and a short tile has few of the rows. Products
 * that are paired are the ones where a model's time goes, and keep even that. */
static bool finishes_in_registers(const contraction *c, int height) {
  enum { MANY_STEPS = 256, MANY_STEPS_IF_SHORT = 64 };
  const int64_t steps = c->sizes.depth->min / product_depth(c->s.tile.product);
  if (!c->s.unrolls_epilogue || scatters(c)) return false;
  return height < c->s.tile.rows ? steps < MANY_STEPS_IF_SHORT
                                 : steps < MANY_STEPS || is_paired(c->s.tile.product);
}

static void emit_tile(ir_builder *b, contraction *c, int height) {
  tile_shape shape = {height, c->s.tile.vectors, c->s.tile.lanes, c->s.tile.product};
  const expr *rows = expr_min_int(expr_sub(c->rows.count, c->tile_row), height),
             *columns = constant(c, tile_columns(shape));
  if ((!c->s.short_rows && expr_is_multiple(c->sizes.rows, height)) || c->line_row)
    rows = constant(c, height);
  if (c->sizes.columns->max <= columns->constant)
    columns = c->sizes.columns;
  else if (!expr_is_multiple(c->sizes.columns, columns->constant))
    columns = expr_min(columns, expr_sub(c->columns.count, c->panel));
  c->overlap = c->s.packs_lhs ? constant(c, 0) : expr_sub(constant(c, height), rows);

  if (c->s.prefetches_next_batch) {
    prefetch_next_batch(b, c, ir_operand(c->op->regions[CONTRACT_LHS]->last, 0)->op, c->sizes.depth->constant,
                        height);
    prefetch_next_batch(b, c, core_epilogue(c->op)->last->previous, c->sizes.columns->constant, height);
  }
  if (should_prefetch_results(c)) {
    begin_if(b, c->is_last_block);
    prefetch_for_epilogue(b, c, shape);
    end_region(b);
  }
  register_tile tile = (c->s.scales_runs ? sum_scaled_runs : sum_runs)(b, c, shape);
  if (c->has_depth_blocks) add_earlier_blocks(b, c, &tile);

  const bool is_unrolled = finishes_in_registers(c, height);
  if (is_unrolled) {
    ir_value *is_whole = build_less(b, constant(c, height - 1), rows);
    is_whole = build_and(b, is_whole, build_less(b, constant(c, tile_columns(shape) - 1), columns));
    begin_if(b, build_and(b, c->is_last_block, is_whole));
    const expr *overlap = c->overlap;
    c->overlap = constant(c, 0);
    finish_in_registers(b, c, &tile);
    c->overlap = overlap;
    begin_else(b, NULL, 0);
  }
  const expr *corner[2];
  locate_sums(c, corner);
  store_tile(b, &tile, c->partial_sums, corner[0], corner[1]);
  begin_if(b, c->is_last_block);
  finish_from_scratch(b, c, rows, columns);
  end_region(b);
  if (is_unrolled) end_region(b);
}

/* Whether an access in the region jumps from the end of one line of rows to the start of the next. */
static bool jumps_between_lines(const generator *g, const ir_block *region) {
  const dim_list *rows = &g->space.groups[GROUP_ROWS];
  ir_value *const *end = region->arguments + g->space.groups[GROUP_BATCH].count + rows->count;
  for (int i = 1; i < rows->count; i++)
    IR_FOR_EACH_OP (op, region)
      if (!can_merge(op, end[-1 - i], end[-i], rows->at[rows->count - i])) return true;
  return false;
}

/* Tiles within one line of an image then get code of their own, in which one address serves all rows. */
static bool should_follow_lines(const generator *g, const contract_schedule *s, const contract_sizes *sizes) {
  const dim_list *rows = &g->space.groups[GROUP_ROWS];
  if (s->tile.rows == 1 || rows->count < 2 || sizes->depth->max > SHALLOW_DEPTH ||
      expr_estimate(rows->at[rows->count - 1]) < 2 * (int64_t)s->tile.rows)
    return false;
  return jumps_between_lines(g, core_epilogue(g->op)) ||
         (!s->packs_lhs && jumps_between_lines(g, g->op->regions[CONTRACT_LHS]));
}

static void emit_tall_tile(ir_builder *b, contraction *c) {
  bool follows_lines = should_follow_lines(c->g, &c->s, &c->sizes);
  int height = c->s.tile.rows;
  if (follows_lines) {
    const dim_list *extents = &c->g->space.groups[GROUP_ROWS];
    const expr *line = extents->at[extents->count - 1], *first = expr_add(c->rows.first, c->tile_row);
    begin_if(b, build_less(b, expr_add_int(expr_mod(first, line), height - 1), line));
    c->line_row = first;
    emit_tile(b, c, height);
    c->line_row = NULL;
    begin_else(b, NULL, 0);
  }
  emit_tile(b, c, height);
  if (follows_lines) end_region(b);
}

/* Rows for tall tiles: all but a remainder that one or two short tiles cover with less waste. */
static const expr *count_tall_rows(ir_builder *b, const contraction *c) {
  int tall = c->s.tile.rows, low = c->s.short_rows;
  if (!low) return c->rows.count;
  const expr *rest = expr_mod_int(c->rows.count, tall), *whole = expr_sub(c->rows.count, rest);
  ir_value *has_rest = build_less(b, constant(c, 0), rest);
  ir_value *two_fit = build_and(b, has_rest, build_less(b, rest, constant(c, 2 * low - tall + 1)));
  ir_value *fewer = build_index(b, expr_max_int(expr_add_int(whole, -tall), 0));
  ir_value *rows = build_select(b, two_fit, fewer, build_index(b, whole));
  /* A tall tile that is read in place needs that many rows to exist. */
  ir_value *one_is_short = build_and(b, build_less(b, constant(c, low), rest),
                                     build_less(b, constant(c, tall - 1), c->sizes.rows));
  return index_expr(build_select(b, one_is_short, build_index(b, expr_add_int(whole, tall)), rows));
}

static void emit_panels(ir_builder *b, contraction *c) {
  const expr *tall_rows = count_tall_rows(b, c);
  c->panel = begin_for(b, constant(c, 0), c->columns.count, tile_columns(c->s.tile));
  plan_prefetches(b, c);
  if (c->s.decodes_panel) pack_rhs(b, c);

  c->tile_row = begin_for(b, constant(c, 0), tall_rows, c->s.tile.rows);
  c->tile_number = expr_div_int(c->tile_row, c->s.tile.rows);
  emit_tall_tile(b, c);
  end_region(b);
  if (c->s.short_rows) {
    c->tile_row = begin_for(b, expr_max_int(tall_rows, 0), c->rows.count, c->s.short_rows);
    c->tile_number = expr_ceil_div_int(c->tile_row, c->s.tile.rows);
    emit_tile(b, c, c->s.short_rows);
    end_region(b);
  }
  end_region(b);
}

static void emit_depth_blocks(ir_builder *b, contraction *c) {
  const expr *pieces = expr_max_int(expr_ceil_div_int(c->sizes.run_length, c->s.block_run_length), 1);
  const expr *blocks = expr_mul(expr_max_int(expr_ceil_div_int(c->sizes.runs, c->s.block_runs), 1), pieces);
  const expr *block = begin_for(b, constant(c, 0), blocks, 1);
  c->runs = block_of(c->sizes.runs, expr_div(block, pieces), c->s.block_runs);
  c->within_run = block_of(c->sizes.run_length, expr_mod(block, pieces), c->s.block_run_length);
  c->depth.first = expr_add(expr_mul(c->runs.first, c->sizes.run_length), c->within_run.first);
  c->depth.count = expr_mul(c->runs.count, c->within_run.count);
  c->is_first_block = build_less(b, block, constant(c, 1));
  c->is_last_block = build_less(b, expr_add_int(blocks, -2), block);
  if (c->s.packs_lhs) pack_lhs(b, c);
  if (c->s.packs_rhs) pack_rhs(b, c);
  emit_panels(b, c);
  end_region(b);
}

static void allocate_scratch(variant *v, contraction *c) {
  int64_t depth = (int64_t)c->s.block_runs * c->s.block_run_length;
  int64_t rows = (int64_t)(c->s.block_tiles + 1) * c->s.tile.rows;
  if (c->s.packs_lhs)
    c->packed_lhs =
        scratch_rows(v, product_element(c->s.tile.product), rows, depth + native_lanes(c->g->target));
  if (c->s.packs_rhs) c->packed_rhs = scratch_panels(v, c->s.block_columns, depth, c->s.tile);
  if (c->s.decodes_panel) c->packed_rhs = scratch_panels(v, tile_columns(c->s.tile), depth, c->s.tile);
  c->has_depth_blocks =
      c->sizes.runs->max > c->s.block_runs || c->sizes.run_length->max > c->s.block_run_length;
  c->partial_sums = c->has_depth_blocks
                        ? scratch_rows(v, sum_element(c), rows, c->s.block_columns)
                        : scratch_rows(v, sum_element(c), c->s.tile.rows, tile_columns(c->s.tile));
}

static void generate_variant(generator *g, const contract_schedule *s, row_range range, const expr *guard) {
  contraction c = {.g = g, .s = *s, .sizes = contract_sizes_of(g, s->run_dims)};
  const expr *tiles = expr_ceil_div_int(c.sizes.rows, s->tile.rows),
             *row_blocks = expr_ceil_div_int(tiles, s->block_tiles);
  const expr *column_blocks = expr_ceil_div_int(c.sizes.columns, s->block_columns);
  int batch_at = s->batch_varies_fastest, rows_at = !batch_at;
  dim_list grid = {3, {[2] = column_blocks}};
  grid.at[batch_at] = c.sizes.batch;
  grid.at[rows_at] = row_blocks;
  variant v = begin_variant(g,
                            s->tile.rows == 1          ? "row"
                            : range == HANDFUL_OF_ROWS ? "handful"
                            : range == SOME_ROWS       ? "some"
                                                       : "tiled",
                            guard, dim_list_product(g->context, &grid), 1);
  c.op = v.op;
  allocate_scratch(&v, &c);

  dim_list place = dim_list_delinearize(&grid, v.workgroup);
  c.batch = dim_list_delinearize(&g->space.groups[GROUP_BATCH], place.at[batch_at]);
  c.columns = block_of(c.sizes.columns, place.at[2], s->block_columns);
  c.rows = even_share(c.sizes.rows, place.at[rows_at], row_blocks, s->tile.rows);
  emit_depth_blocks(&v.builder, &c);
}

/* Adds a variant for fewer rows than `limit`, if there can be so few. Returns whether it serves every size.
 */
static bool generate_for_rows_below(generator *g, row_range range, int64_t limit) {
  const expr *rows = contract_sizes_of(g, 0).rows;
  if (expr_is_constant(rows) || rows->min >= limit) return false;
  const contract_schedule s = choose_contract_schedule(g, range);
  generate_variant(g, &s, range, rows->max < limit ? NULL : expr_sub(ir_int(g->context, limit - 1), rows));
  return rows->max < limit;
}

void generate_blocked_contract(generator *g) {
  const contract_schedule s = choose_contract_schedule(g, ANY_ROWS),
                          some = s.decodes_panel ? choose_contract_schedule(g, SOME_ROWS) : s;
  const int least_rows = some.short_rows ? some.short_rows : some.tile.rows;
  const bool has_handfuls = gains_by_handfuls(g, &s);
  if (generate_for_rows_below(g, SINGLE_ROWS, has_handfuls ? MIN_HANDFUL : least_rows)) return;
  if (has_handfuls && generate_for_rows_below(g, HANDFUL_OF_ROWS, least_rows)) return;
  if (s.decodes_panel) generate_for_rows_below(g, SOME_ROWS, MIN_DECODING_ROWS);
  generate_variant(g, &s, ANY_ROWS, NULL);
}
