/* Fetching what a contraction's next tiles will read while these ones multiply. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/contraction.h"
#include "midend/tensor/region_facts.h"

enum { TALL_TILE = 7 };

static ir_value *packed_weights(const contraction *c) {
  return access_target(largest_read(c->op->regions[CONTRACT_RHS]));
}

/* Of a buffer that is packed as [batch..., panel, the rest], for each of `parts` equal parts of a panel. */
static int64_t panel_elements(const contraction *c, const ir_value *buffer, const expr *parts) {
  const int first = c->g->space.groups[GROUP_BATCH].count + 1, rank = buffer->type->rank;
  if (rank < first + 2) return 0;
  return expr_estimate(
      expr_div(expr_product(parts->pool, buffer->type->dims + first, rank - first), expr_max_int(parts, 1)));
}

/* The tiles of a panel share out the fetching of the next one, so that memory is read at an even pace. */
void prefetch_weights(ir_builder *b, const expr *k, const void *state) {
  const contraction *c = state;
  ir_value *weights = packed_weights(c);
  int64_t panel_width = ir_get_int(c->op, KEY_PACKED, 1);
  const expr *tiles = expr_is_constant(c->sizes.rows) ? constant(c, c->s.block_tiles)
                                                      : expr_div_int(c->rows.count, c->s.tile.rows);
  /* Elements of the buffer for one step of a panel: fewer than its width where they hold several weights. */
  const int64_t step_elements = panel_elements(c, weights, c->sizes.depth);
  const int64_t line = line_elements(weights->type->element),
                unrolled = (int64_t)tile_unroll(c->s.tile.product) * product_depth(c->s.tile.product);
  const expr *per_step = expr_ceil_div(constant(c, step_elements), expr_max_int(tiles, 2));
  /* Only a tall tile has room for more than two prefetches per unrolled step. With fewer than four tiles, as
   * in Winograd's products on small images, it needs them to fetch the whole panel. */
  const bool needs_more = c->s.tile.rows >= TALL_TILE && (expr_is_constant(tiles) || c->batch.count);
  if (tile_columns(c->s.tile) > panel_width && !needs_more)
    per_step = expr_min_int(per_step, line / unrolled);
  const int64_t steps_per_line = per_step->max * unrolled > line ? unrolled / 2 : unrolled;
  const expr *progress =
      expr_add(expr_mul(c->tile_number, c->depth.count),
               expr_add(expr_mul(c->run, c->within_run.count), expr_add(c->first_step, k)));
  for (int64_t column = 0; column < tile_columns(c->s.tile); column += panel_width)
    for (int64_t step = 0; step < unrolled; step += steps_per_line) {
      const expr *panel =
          expr_add(c->next_panel_offset, expr_mul_int(c->sizes.depth, column / panel_width * step_elements));
      prefetch(b, weights, expr_add(panel, expr_mul(expr_add_int(progress, step), per_step)), PREFETCH_TO_L2);
    }
}

static ir_value *weights_offset(ir_builder *b, const contraction *c, const ir_op *read, const expr *column,
                                const expr *k) {
  const ir_block *rhs = c->op->regions[CONTRACT_RHS];
  core_space point = point_at(c, NULL, column);
  point.groups[GROUP_DEPTH] = dim_list_delinearize(&c->g->space.groups[GROUP_DEPTH], k);
  return build_index(b, access_offset(emit_value_at(b, read->results[0], rhs, &point)->op));
}

static const expr *find_next_panel(ir_builder *b, const contraction *c, const ir_op *read) {
  const expr *following = expr_add_int(c->panel, tile_columns(c->s.tile));
  const expr *next_column = expr_add(c->columns.first, following),
             *next_k = expr_add(c->depth.first, c->depth.count);
  ir_value *in_block = weights_offset(b, c, read, next_column, c->depth.first);
  if (!c->has_depth_blocks) return index_expr(in_block);
  ir_value *next_workgroup = weights_offset(b, c, read, next_column, constant(c, 0));
  ir_value *later =
      build_select(b, c->is_last_block, next_workgroup, weights_offset(b, c, read, c->columns.first, next_k));
  return index_expr(build_select(b, build_less(b, following, c->columns.count), in_block, later));
}

void plan_prefetches(ir_builder *b, contraction *c) {
  const ir_block *rhs = c->op->regions[CONTRACT_RHS];
  if (!c->g->target->has_prefetch || c->s.packs_rhs || !ir_get_attr(c->op, KEY_PACKED) || !largest_read(rhs))
    return;
  if (!c->s.has_blocks) {
    if (c->s.tile.rows > 1 && c->s.block_tiles > 1)
      c->next_panel_offset = find_next_panel(b, c, largest_read(rhs));
    return;
  }
  IR_FOR_EACH_OP (read, rhs) {
    if (read->opcode != OP_LOAD || c->stream_count == MAX_BLOCK_STREAMS) continue;
    ir_value *buffer = access_target(read);
    const int64_t elements = panel_elements(c, buffer, c->sizes.runs);
    if (elements)
      c->streams[c->stream_count++] = (block_stream){buffer, elements, find_next_panel(b, c, read)};
  }
}

/* The same place in each of the next tile's panels. Weights that tiles read in place go all the way to L1. */
static void prefetch_from_stream(ir_builder *b, const contraction *c, const block_stream *s,
                                 const expr *place) {
  const int64_t panel_width = ir_get_int(c->op, KEY_PACKED, 1);
  for (int64_t panel = 0; panel * panel_width < tile_columns(c->s.tile); panel++) {
    const expr *first = expr_add(s->next_panel_offset, expr_mul_int(c->sizes.runs, panel * s->run_elements));
    prefetch(b, s->buffer, expr_add(first, place), c->s.decodes_panel ? PREFETCH_TO_L2 : PREFETCH_TO_L1);
  }
}

static const expr *count_tiles(const contraction *c) {
  return expr_max_int(expr_ceil_div_int(c->rows.count, c->s.tile.rows), 1);
}

void prefetch_for_run(ir_builder *b, const contraction *c) {
  const expr *progress = expr_add(expr_mul(c->tile_number, c->runs.count), c->run);
  for (const block_stream *s = c->streams; s < c->streams + c->stream_count; s++) {
    const int64_t line = line_elements(s->buffer->type->element), steps = (s->run_elements + line - 1) / line;
    const expr *stride = expr_ceil_div(constant(c, s->run_elements), expr_mul_int(count_tiles(c), steps));
    for (int64_t i = 0; i < steps; i++)
      prefetch_from_stream(b, c, s, expr_mul(expr_add_int(expr_mul_int(progress, steps), i), stride));
  }
}

void prefetch_for_tile(ir_builder *b, const contraction *c) {
  for (const block_stream *s = c->streams; s < c->streams + c->stream_count; s++) {
    const expr *share = expr_ceil_div(expr_mul_int(c->runs.count, s->run_elements), count_tiles(c));
    const expr *place = begin_for(b, constant(c, 0), share, line_elements(s->buffer->type->element));
    prefetch_from_stream(b, c, s, expr_add(expr_mul(c->tile_number, share), place));
    end_region(b);
  }
}

/* The region's last index is a column, and the one before the columns is a row. */
static bool covers_tile(const contraction *c, const ir_op *access, const ir_block *epilogue) {
  const dim_list *groups = c->g->space.groups;
  const int rows_end = groups[GROUP_BATCH].count + groups[GROUP_ROWS].count;
  return groups[GROUP_ROWS].count && groups[GROUP_COLUMNS].count && !access_is_lookup(access) &&
         access_along(access, epilogue->arguments[rows_end - 1], 0).kind == ACCESS_STRIDED &&
         access_along(access, epilogue->arguments[rows_end + groups[GROUP_COLUMNS].count - 1],
                      c->s.tile.lanes)
                 .kind == ACCESS_CONTIGUOUS;
}

void prefetch_for_epilogue(ir_builder *b, const contraction *c, tile_shape shape) {
  const ir_block *epilogue = core_epilogue(c->op);
  IR_FOR_EACH_OP (access, epilogue) {
    if ((access->opcode != OP_LOAD && access->opcode != OP_STORE) || !covers_tile(c, access, epilogue))
      continue;
    ir_value *buffer = access_target(access);
    const expr *row = begin_for(b, constant(c, 0), constant(c, shape.rows), 1);
    for (int column = 0; column < tile_columns(shape); column += line_elements(buffer->type->element)) {
      const core_space point = point_at(c, expr_add(first_row_of_tile(c), row),
                                        expr_add_int(expr_add(c->columns.first, c->panel), column));
      const expr *indices[IR_MAX_RANK];
      for (int i = 0, rank = buffer->type->rank; i < rank; i++)
        indices[i] = index_expr(
            emit_value_at(b, ir_operand(access, access->operand_count - rank + i), epilogue, &point));
      ir_set_int(build_access(b, OP_PREFETCH, NULL, buffer, indices), KEY_LOCALITY, PREFETCH_TO_L2);
    }
    end_region(b);
  }
}

/* The panels share out the fetching of what the next batch has in the tile's rows of [row, batch, run]. */
void prefetch_next_batch(ir_builder *b, const contraction *c, const ir_op *access, int64_t run, int height) {
  int64_t width = tile_columns(c->s.tile), panels = (c->sizes.columns->constant + width - 1) / width;
  int64_t share = (run + panels - 1) / panels;
  for (int row = 0; row < height; row++) {
    const expr *place = expr_mul(expr_add_int(first_row_of_tile(c), row), c->sizes.batch);
    place = expr_mul_int(expr_add(place, expr_add_int(c->batch.at[0], 1)), run);
    place = expr_add(place, expr_mul_int(expr_div_int(expr_add(c->columns.first, c->panel), width), share));
    for (int64_t line = 0; line < share; line += line_elements(ELEMENT_F32))
      prefetch(b, access_target(access), expr_add_int(place, line), PREFETCH_TO_L2);
  }
}
