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
#include "midend/kernel/blocked/contract_schedule.h"
#include "midend/kernel/blocked/map_schedule.h"
#include "midend/kernel/blocked/panel.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

enum { PREFETCH_TO_L2 = 2 };
enum { SHALLOW_DEPTH = 320 }; /* beyond this, finding a tile's rows is a small part of its work */

typedef struct contraction {
  const generator *g;
  const ir_op *op;
  contract_schedule s;
  contract_sizes sizes;
  ir_value *packed_lhs, *packed_rhs, *partial_sums, *scaled_sums;
  bool has_depth_blocks;
  /* The workgroup */
  dim_list batch;
  span rows, columns;
  /* The block of the depth */
  span runs, within_run, depth;
  ir_value *is_first_block, *is_last_block;
  /* The panel and the tile, counted from the workgroup's first column and row */
  const expr *panel, *next_panel_offset;
  const expr *tile_number, *tile_row;
  int tile_height;
  const expr *run; /* of the block, where the lhs is read in place; otherwise 0, and the block is one run */
  const expr *overlap;  /* rows at the tile's top that the tile before it has done */
  const expr *line_row; /* the tile's first row, where all its rows are known to lie in one line */
} contraction;

static const expr *constant(const contraction *c, int64_t value) { return ir_int(c->g->context, value); }

static ir_element sum_element(const contraction *c) {
  return region_sum(core_epilogue(c->op))->type->element;
}

static core_space point_at(const contraction *c, const expr *row, const expr *column) {
  core_space point = {.groups[GROUP_BATCH] = c->batch};
  dim_list *rows = &point.groups[GROUP_ROWS];
  if (row) *rows = dim_list_delinearize(&c->g->space.groups[GROUP_ROWS], c->line_row ? c->line_row : row);
  if (row && c->line_row)
    rows->at[rows->count - 1] = expr_add(rows->at[rows->count - 1], expr_sub(row, c->line_row));
  if (column) point.groups[GROUP_COLUMNS] = dim_list_delinearize(&c->g->space.groups[GROUP_COLUMNS], column);
  return point;
}

/* The run and the place in it are kept apart, since a sum of the two would need dividing again. */
static dim_list depth_at(const contraction *c, const expr *run, const expr *place) {
  dim_list outer = c->g->space.groups[GROUP_DEPTH];
  outer.count -= c->s.run_dims;
  dim_list point = dim_list_delinearize(&outer, expr_add(c->runs.first, run));
  expr_delinearize(expr_add(c->within_run.first, place), outer.at + outer.count, c->s.run_dims,
                   point.at + outer.count);
  point.count += c->s.run_dims;
  return point;
}

/* These two give what the region yields. */
static ir_value *emit_lhs(ir_builder *b, const contraction *c, const expr *row, const expr *run,
                          const expr *place) {
  core_space point = point_at(c, row, NULL);
  point.groups[GROUP_DEPTH] = depth_at(c, run, place);
  return core_inline_region(b, c->op->regions[CONTRACT_LHS], &point, NULL);
}

static ir_value *emit_rhs(ir_builder *b, const contraction *c, const expr *column, const expr *k) {
  core_space point = point_at(c, NULL, column);
  point.groups[GROUP_DEPTH] = dim_list_delinearize(&c->g->space.groups[GROUP_DEPTH], k);
  return core_inline_region(b, c->op->regions[CONTRACT_RHS], &point, NULL);
}

static ir_value *operand_in(ir_builder *b, const contraction *c, ir_value *element) {
  return as_operand(b, c->s.tile.product, c->s.scales_runs ? split_scaled_operand(element).whole : element);
}

/* A run's last vector may spill into the next run, which is packed later, or into the row's slack. */
static void pack_run(ir_builder *b, const contraction *c, const expr *slot, const expr *run) {
  const expr *row = expr_min(expr_add(c->rows.first, slot), expr_add_int(c->sizes.rows, -1));
  const expr *count = c->within_run.count;
  int width = lanes_dividing(c->g->target, count, 8);
  const expr *whole =
      expr_is_multiple(count, width) ? count : expr_mul_int(expr_div_int(count, width), width);
  for (int is_rest = 0; is_rest <= (whole != count); is_rest++) {
    const expr *at = begin_for(b, is_rest ? whole : constant(c, 0), is_rest ? count : whole, width);
    const expr *lane = begin_lanes(b, width, is_rest ? expr_mod_int(count, width) : NULL);
    register_tile piece = {
        {1, 1, width, NULL},
        {end_region_yielding(b, operand_in(b, c, emit_lhs(b, c, row, run, expr_add(at, lane))))}};
    store_tile(b, &piece, c->packed_lhs, slot, expr_add(expr_mul(run, count), at));
    end_region(b);
  }
}

static void pack_lhs(ir_builder *b, const contraction *c) {
  const expr *slot = begin_for(b, constant(c, 0), expr_round_up(c->rows.count, c->s.tile.rows), 1);
  pack_run(b, c, slot, begin_for(b, constant(c, 0), c->runs.count, 1));
  end_region(b);
  end_region(b);
}

static ir_value *rhs_element(ir_builder *b, const expr *column, const expr *k, const void *state) {
  const contraction *c = state;
  return operand_in(b, c, emit_rhs(b, c, column, expr_add(c->depth.first, k)));
}

static void pack_rhs(ir_builder *b, const contraction *c) {
  const bool is_packed = ir_get_attr(c->op, KEY_PACKED),
             transposes = !is_packed && is_depth_contiguous(c->op->regions[CONTRACT_RHS]);
  pack_panels(
      b, c->packed_rhs, c->s.tile,
      &(panel_source){rhs_element, c, c->columns, c->sizes.columns, c->depth.count, is_packed, transposes});
}

static const expr *first_row_of_tile(const contraction *c) {
  return expr_sub(expr_add(c->rows.first, c->tile_row), c->overlap);
}

static ir_value *read_lhs(ir_builder *b, int row, const expr *k, const void *state) {
  const contraction *c = state;
  if (c->s.packs_lhs)
    return build_load(b, c->packed_lhs, (const expr *[]){expr_add_int(c->tile_row, row), k});
  const bool is_zero_row = row == c->tile_height;
  ir_value *element = emit_lhs(b, c, expr_add_int(first_row_of_tile(c), is_zero_row ? 0 : row), c->run, k);
  ir_value *operand = operand_in(b, c, element);
  return is_zero_row ? build_int(b, operand->type, split_scaled_operand(element).zero) : operand;
}

/* A tile wider than the weights' last panels reads those panels again. */
static const expr *first_column_of(const contraction *c, int vector) {
  const int lanes = c->s.tile.lanes;
  const expr *column = expr_add_int(expr_add(c->columns.first, c->panel), (int64_t)vector * lanes);
  const expr *padded = expr_round_up(c->sizes.columns, ir_get_int(c->op, KEY_PACKED, 1));
  return expr_is_multiple(padded, tile_columns(c->s.tile)) ? column
                                                           : expr_min(column, expr_add_int(padded, -lanes));
}

static ir_value *read_rhs(ir_builder *b, int vector, const expr *lane, const expr *k, const void *state) {
  const contraction *c = state;
  const int lanes = c->s.tile.lanes;
  k = expr_add(expr_mul(c->run, c->within_run.count), k);
  if (c->s.packs_rhs)
    return load_from_panel(b, c->packed_rhs, c->panel, k, expr_add_int(lane, (int64_t)vector * lanes));
  return rhs_element(b, expr_add(first_column_of(c, vector), lane), k, c);
}

static ir_value *packed_weights(const contraction *c) {
  return access_target(largest_read(c->op->regions[CONTRACT_RHS]));
}

static void prefetch(ir_builder *b, ir_value *buffer, const expr *offset) {
  const expr *indices[IR_MAX_RANK];
  for (int i = 0; i < buffer->type->rank; i++)
    indices[i] = i == buffer->type->rank - 1 ? offset : ir_int(b->context, 0);
  ir_set_int(build_access(b, OP_PREFETCH, NULL, buffer, indices), KEY_LOCALITY, PREFETCH_TO_L2);
}

/* The tiles of a panel share out the fetching of the next one, so that memory is read at an even pace. */
static void prefetch_weights(ir_builder *b, const expr *k, const void *state) {
  const contraction *c = state;
  ir_value *weights = packed_weights(c);
  int64_t panel_width = ir_get_int(c->op, KEY_PACKED, 1);
  const expr *tiles = expr_is_constant(c->sizes.rows) ? constant(c, c->s.block_tiles)
                                                      : expr_div_int(c->rows.count, c->s.tile.rows);
  /* Elements of the buffer for one step of a panel: fewer than its width where they hold several weights. */
  const int64_t panels = (c->sizes.columns->constant + panel_width - 1) / panel_width;
  const int64_t step_elements = ir_type_element_count(weights->type)->constant /
                                (c->sizes.batch->constant * panels * c->sizes.depth->constant);
  const int64_t line = line_elements(weights->type->element),
                unrolled = (int64_t)TILE_UNROLL * product_depth(c->s.tile.product);
  const expr *per_step = expr_ceil_div(constant(c, step_elements), expr_max_int(tiles, 2));
  /* Two prefetches per unrolled step are all that the loop has room for. */
  if (tile_columns(c->s.tile) > panel_width) per_step = expr_min_int(per_step, line / unrolled);
  const int64_t steps_per_line = per_step->max * unrolled > line ? unrolled / 2 : unrolled;
  const expr *progress =
      expr_add(expr_mul(c->tile_number, c->depth.count), expr_add(expr_mul(c->run, c->within_run.count), k));
  for (int64_t column = 0; column < tile_columns(c->s.tile); column += panel_width)
    for (int64_t step = 0; step < unrolled; step += steps_per_line) {
      const expr *panel =
          expr_add(c->next_panel_offset, expr_mul_int(c->sizes.depth, column / panel_width * step_elements));
      prefetch(b, weights, expr_add(panel, expr_mul(expr_add_int(progress, step), per_step)));
    }
}

static ir_value *weights_offset(ir_builder *b, const contraction *c, const expr *column, const expr *k) {
  const ir_block *rhs = c->op->regions[CONTRACT_RHS];
  core_space point = point_at(c, NULL, column);
  point.groups[GROUP_DEPTH] = dim_list_delinearize(&c->g->space.groups[GROUP_DEPTH], k);
  return build_index(b, access_offset(emit_value_at(b, largest_read(rhs)->results[0], rhs, &point)->op));
}

static const expr *find_next_panel(ir_builder *b, const contraction *c) {
  const expr *following = expr_add_int(c->panel, tile_columns(c->s.tile));
  const expr *next_column = expr_add(c->columns.first, following),
             *next_k = expr_add(c->depth.first, c->depth.count);
  ir_value *in_block = weights_offset(b, c, next_column, c->depth.first);
  if (!c->has_depth_blocks) return index_expr(in_block);
  ir_value *next_workgroup = weights_offset(b, c, next_column, constant(c, 0));
  ir_value *later =
      build_select(b, c->is_last_block, next_workgroup, weights_offset(b, c, c->columns.first, next_k));
  return index_expr(build_select(b, build_less(b, following, c->columns.count), in_block, later));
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

/* The panels share out the fetching of what the next batch has in the tile's rows of [row, batch, run]. */
static void prefetch_next_batch(ir_builder *b, const contraction *c, const ir_op *access, int64_t run,
                                int height) {
  int64_t width = tile_columns(c->s.tile), panels = (c->sizes.columns->constant + width - 1) / width;
  int64_t share = (run + panels - 1) / panels;
  for (int row = 0; row < height; row++) {
    const expr *place = expr_mul(expr_add_int(first_row_of_tile(c), row), c->sizes.batch);
    place = expr_mul_int(expr_add(place, expr_add_int(c->batch.at[0], 1)), run);
    place = expr_add(place, expr_mul_int(expr_div_int(expr_add(c->columns.first, c->panel), width), share));
    for (int64_t line = 0; line < share; line += line_elements(ELEMENT_F32))
      prefetch(b, access_target(access), expr_add_int(place, line));
  }
}

static void multiply_run(ir_builder *b, const contraction *c, product_sums *sums) {
  multiply_into_tile(b, sums, c->s.packs_lhs ? c->depth.count : c->within_run.count,
                     &(tile_operands){read_lhs, read_rhs, c->next_panel_offset ? prefetch_weights : NULL, c,
                                      c->s.rows_overlap});
}

static register_tile sum_runs(ir_builder *b, contraction *c, tile_shape shape) {
  product_sums sums = start_tile(b, shape);
  c->run = begin_loop(b, constant(c, 0), c->s.packs_lhs ? constant(c, 1) : c->runs.count, 1, sums.held.items,
                      (int)sums.held.count);
  multiply_run(b, c, &sums);
  end_loop(b, sums.held.items, (int)sums.held.count);
  return finish_tile(b, &sums);
}

/* The integer sums fill the registers, so the scaled ones are kept in scratch. */
static register_tile sum_scaled_runs(ir_builder *b, contraction *c, tile_shape shape) {
  const expr *zero = constant(c, 0);
  register_tile tile = build_zero_tile(b, shape);
  store_tile(b, &tile, c->scaled_sums, zero, zero);
  c->run = begin_for(b, zero, c->runs.count, 1);
  product_sums sums =
      start_sums(b, shape.product, shape.rows + c->s.has_zero_row, shape.vectors, shape.lanes);
  multiply_run(b, c, &sums);
  ir_value *column_scales[MAX_TILE_SUMS];
  const expr *first_step = expr_add(c->depth.first, expr_mul(c->run, c->within_run.count));
  const bool scales_columns = split_scaled_operand(region_yield(c->op->regions[CONTRACT_RHS])).scale;
  for (int v = 0; scales_columns && v < shape.vectors; v++) {
    const expr *column = expr_add(first_column_of(c, v), begin_lanes(b, shape.lanes, NULL));
    column_scales[v] = end_region_yielding(b, split_scaled_operand(emit_rhs(b, c, column, first_step)).scale);
  }
  for (int row = 0; row < shape.rows; row++) {
    ir_value *scale =
        split_scaled_operand(emit_lhs(b, c, expr_add_int(first_row_of_tile(c), row), c->run, zero)).scale;
    scale = build_broadcast(b, scale, shape.lanes);
    tile = load_tile(b, (tile_shape){1, shape.vectors, shape.lanes, NULL}, c->scaled_sums, constant(c, row),
                     zero);
    for (int v = 0; v < shape.vectors; v++) {
      ir_value *sum = sums_at(b, &sums, row, v);
      if (c->s.has_zero_row) sum = build_binary(b, OP_SUBI, sum, sums_at(b, &sums, shape.rows, v));
      sum = build_cast(b, OP_SITOFP, sum, ELEMENT_F32);
      tile.sums[v] = build_fma(b, scales_columns ? build_binary(b, OP_MULF, sum, column_scales[v]) : sum,
                               scale, tile.sums[v]);
    }
    store_tile(b, &tile, c->scaled_sums, constant(c, row), zero);
  }
  end_region(b);
  return load_tile(b, shape, c->scaled_sums, zero, zero);
}

static void emit_tile(ir_builder *b, contraction *c, int height) {
  tile_shape shape = {height, c->s.tile.vectors, c->s.tile.lanes, c->s.tile.product};
  c->tile_height = height;
  const expr *rows = expr_min_int(expr_sub(c->rows.count, c->tile_row), height),
             *columns = constant(c, tile_columns(shape));
  if (!c->s.short_rows || c->line_row) rows = constant(c, height);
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
  register_tile tile = (c->s.scales_runs ? sum_scaled_runs : sum_runs)(b, c, shape);
  if (c->has_depth_blocks) add_earlier_blocks(b, c, &tile);

  if (c->s.unrolls_epilogue) {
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
  if (c->s.unrolls_epilogue) end_region(b);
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
  bool prefetches = c->g->target->has_prefetch && !c->s.packs_rhs && c->s.tile.rows > 1 &&
                    c->s.block_tiles > 1 && largest_read(c->op->regions[CONTRACT_RHS]);
  c->next_panel_offset = prefetches ? find_next_panel(b, c) : NULL;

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
  if (c->s.scales_runs)
    c->scaled_sums = scratch_rows(v, ELEMENT_F32, c->s.tile.rows, tile_columns(c->s.tile));
  if (c->s.packs_rhs) c->packed_rhs = scratch_panels(v, c->s.block_columns, depth, c->s.tile);
  c->has_depth_blocks =
      c->sizes.runs->max > c->s.block_runs || c->sizes.run_length->max > c->s.block_run_length;
  c->partial_sums = c->has_depth_blocks
                        ? scratch_rows(v, sum_element(c), rows, c->s.block_columns)
                        : scratch_rows(v, sum_element(c), c->s.tile.rows, tile_columns(c->s.tile));
}

static void generate_variant(generator *g, const contract_schedule *s, const expr *guard) {
  contraction c = {.g = g, .s = *s, .sizes = contract_sizes_of(g, s->run_dims)};
  const expr *tiles = expr_ceil_div_int(c.sizes.rows, s->tile.rows),
             *row_blocks = expr_ceil_div_int(tiles, s->block_tiles);
  const expr *column_blocks = expr_ceil_div_int(c.sizes.columns, s->block_columns);
  int batch_at = s->batch_varies_fastest, rows_at = !batch_at;
  dim_list grid = {3, {[2] = column_blocks}};
  grid.at[batch_at] = c.sizes.batch;
  grid.at[rows_at] = row_blocks;
  variant v =
      begin_variant(g, s->tile.rows == 1 ? "row" : "tiled", guard, dim_list_product(g->context, &grid), 1);
  c.op = v.op;
  allocate_scratch(&v, &c);

  dim_list place = dim_list_delinearize(&grid, v.workgroup);
  c.batch = dim_list_delinearize(&g->space.groups[GROUP_BATCH], place.at[batch_at]);
  c.columns = block_of(c.sizes.columns, place.at[2], s->block_columns);
  c.rows = even_share(c.sizes.rows, place.at[rows_at], row_blocks, s->tile.rows);
  emit_depth_blocks(&v.builder, &c);
}

void generate_blocked_contract(generator *g) {
  contract_schedule s = choose_contract_schedule(g, false);
  const expr *rows = contract_sizes_of(g, 0).rows;
  int least_rows = s.short_rows ? s.short_rows : s.tile.rows;
  if (!expr_is_constant(rows) && rows->min < least_rows) {
    contract_schedule few = choose_contract_schedule(g, true);
    generate_variant(g, &few,
                     rows->max < least_rows ? NULL : expr_sub(ir_int(g->context, least_rows - 1), rows));
    if (rows->max < least_rows) return;
  }
  generate_variant(g, &s, NULL);
}
