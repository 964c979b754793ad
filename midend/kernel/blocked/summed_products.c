#include "midend/kernel/blocked/summed_products.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/map_schedule.h"
#include "midend/kernel/blocked/panel.h"
#include "midend/kernel/blocked/sweep.h"

enum { TILE_ROWS = 6, BLOCK_ROWS = 32 * TILE_ROWS, MIN_SIDE = 8 };

typedef struct summed_product {
  const ir_op *reduce;
  ir_value *left, *right; /* the factors that the rows and the columns move */
  dim_run batch, rows, columns, depth;
  int width, block_depth;
  /* Of a workgroup. */
  const expr *which;
  span own_rows, own_columns, own_depth;
  ir_value *panel, *totals;
  const expr *row; /* within the block */
} summed_product;

static const expr *size_of_run(const ir_op *op, const dim_run *run) {
  return dim_list_product(op->context, &run->extents);
}

static bool match_product(const ir_op *map, summed_product *p) {
  const map_rows rows = map_rows_of(map);
  if (rows.reductions.count != 1 || core_updates(map)) return false;
  p->reduce = rows.reductions.items[0];
  const ir_value *term = region_yield(p->reduce->regions[0]);
  const ir_opcode combiner = reduce_combiner(p->reduce);
  if (combiner != (term->type->element == ELEMENT_F64 ? OP_ADDF : OP_ADDI) ||
      element_bits(term->type->element) < 32 || !ir_defined_by(term, combiner == OP_ADDF ? OP_MULF : OP_MULI))
    return false;
  const dim_run all = dims_where(map, NULL, true);
  if (!all.extents.count) return false;
  ir_value *const *indices = map->regions[0]->arguments;
  const bool is_flipped =
      value_depends_on(ir_operand(term->op, 0), indices[all.positions[all.extents.count - 1]]);
  p->left = ir_operand(term->op, is_flipped);
  p->right = ir_operand(term->op, !is_flipped);
  for (int i = 0; i < all.extents.count; i++) {
    const bool moves_left = value_depends_on(p->left, indices[all.positions[i]]);
    const bool moves_right = value_depends_on(p->right, indices[all.positions[i]]);
    if (!moves_left && !moves_right) return false;
    append_dim(!moves_right ? &p->rows
               : moves_left ? &p->batch
                            : &p->columns,
               all.positions[i], all.extents.at[i]);
  }
  /* Vectors run along one stretch of columns. */
  dim_run earlier = p->columns;
  p->columns = split_last(map, &earlier);
  for (int i = 0; i < earlier.extents.count; i++)
    append_dim(&p->batch, earlier.positions[i], earlier.extents.at[i]);
  p->depth = dims_where(p->reduce, NULL, true);
  return size_of_run(map, &p->rows)->max >= MIN_SIDE / 2 && size_of_run(map, &p->columns)->max >= MIN_SIDE &&
         size_of_run(map, &p->depth)->max >= MIN_SIDE;
}

/* The row, the column and the step count from the workgroup's first, and are NULL where they do not matter.
 */
static hash_map bind_point(ir_builder *b, const summed_product *p, const expr *row, const expr *column,
                           const expr *step) {
  const ir_block *blocks[] = {p->reduce->block, p->reduce->regions[0]};
  hash_map mapping = {.pool = b->context->arena};
  for (size_t i = 0; i < COUNT_OF(blocks); i++)
    for (int j = 0; j < blocks[i]->argument_count; j++)
      map_put(&mapping, blocks[i]->arguments[j], build_index(b, ir_int(b->context, 0)));
  map_run(b, blocks[0], &p->batch, p->which, &mapping);
  if (row) map_run(b, blocks[0], &p->rows, expr_add(p->own_rows.first, row), &mapping);
  if (column) map_run(b, blocks[0], &p->columns, expr_add(p->own_columns.first, column), &mapping);
  if (step) map_run(b, blocks[1], &p->depth, expr_add(p->own_depth.first, step), &mapping);
  return mapping;
}

static void pack_panel(ir_builder *b, const summed_product *p, const expr *active) {
  const expr *step = begin_for(b, ir_int(b->context, 0), p->own_depth.count, 1);
  hash_map mapping = bind_point(b, p, NULL, begin_lanes(b, p->width, active), step);
  ir_value *line = end_region_yielding(b, ir_clone_slice(b, p->right, p->reduce->block, &mapping));
  store_tile(b, &(register_tile){{1, 1, p->width, NULL}, {line}}, p->panel, step, ir_int(b->context, 0));
  end_region(b);
}

/* Past the last row, a tile computes that one again. */
static void multiply_tile(ir_builder *b, const summed_product *p) {
  const ir_opcode combiner = reduce_combiner(p->reduce);
  const expr *zero = ir_int(b->context, 0);
  register_tile tile = {{TILE_ROWS, 1, p->width, NULL}, {0}};
  for (int i = 0; i < TILE_ROWS; i++)
    tile.sums[i] = build_zero(b, ir_vector_type(b->context, p->left->type->element, p->width));
  const expr *step = begin_loop(b, zero, p->own_depth.count, 1, tile.sums, TILE_ROWS);
  ir_value *right = load_tile(b, (tile_shape){1, 1, p->width, NULL}, p->panel, step, zero).sums[0];
  for (int i = 0; i < TILE_ROWS; i++) {
    const expr *row = expr_min(expr_add_int(p->row, i), expr_add_int(p->own_rows.count, -1));
    hash_map mapping = bind_point(b, p, row, NULL, step);
    ir_value *left = build_broadcast(b, ir_clone_slice(b, p->left, p->reduce->block, &mapping), p->width);
    tile.sums[i] = build_accumulation(b, combiner, tile.sums[i],
                                      build_binary(b, combiner == OP_ADDF ? OP_MULF : OP_MULI, left, right));
  }
  end_loop(b, tile.sums, TILE_ROWS);
  begin_if(b, build_less(b, zero, p->own_depth.first));
  register_tile earlier = load_tile(b, tile.shape, p->totals, p->row, zero);
  for (int i = 0; i < TILE_ROWS; i++)
    earlier.sums[i] = build_binary(b, combiner, earlier.sums[i], tile.sums[i]);
  store_tile(b, &earlier, p->totals, p->row, zero);
  begin_else(b, NULL, 0);
  store_tile(b, &tile, p->totals, p->row, zero);
  end_region(b);
}

static ir_value *finish_element(ir_builder *b, const expr *column, const void *state) {
  const summed_product *p = state;
  hash_map mapping = bind_point(b, p, p->row, column, NULL);
  map_put(&mapping, p->reduce->results[0], build_load(b, p->totals, (const expr *[]){p->row, column}));
  emit_rest(b, p->reduce->block, &mapping);
  return NULL;
}

static void emit_workgroup(ir_builder *b, summed_product *p, int lanes) {
  const expr *zero = ir_int(b->context, 0), *depth = size_of_run(p->reduce, &p->depth);
  const expr *blocks = expr_max_int(expr_ceil_div_int(depth, p->block_depth), 1);
  p->own_depth = block_of(depth, begin_for(b, zero, blocks, 1), p->block_depth);
  begin_if(b, build_less(b, p->own_columns.count, ir_int(b->context, p->width)));
  pack_panel(b, p, p->own_columns.count);
  begin_else(b, NULL, 0);
  pack_panel(b, p, NULL);
  end_region(b);
  p->row = begin_for(b, zero, p->own_rows.count, TILE_ROWS);
  multiply_tile(b, p);
  end_region(b);
  end_region(b);
  p->row = begin_for(b, zero, p->own_rows.count, 1);
  emit_sweep(b, zero, p->own_columns.count, lanes, (element_emitter){finish_element, p});
  end_region(b);
}

bool generate_summed_products(generator *g) {
  summed_product p = {0};
  if (!match_product(g->op, &p)) return false;
  const expr *rows = size_of_run(g->op, &p.rows), *columns = size_of_run(g->op, &p.columns);
  const ir_element element = p.left->type->element;
  const int lanes = g->target->vector_bytes / element_bytes(element);
  int width = lanes * (g->target->vector_registers / (TILE_ROWS + 2));
  while (width > lanes && columns->max <= width / 2) width /= 2;
  const dim_list grid = {
      3,
      {size_of_run(g->op, &p.batch), expr_ceil_div_int(rows, BLOCK_ROWS), expr_ceil_div_int(columns, width)}};
  variant v = begin_variant(g, "tiled", NULL, dim_list_product(g->context, &grid), 1);

  p = (summed_product){.width = width,
                       .block_depth = g->target->l1_bytes * 3 / 4 / (width * element_bytes(element))};
  match_product(v.op, &p);
  const dim_list place = dim_list_delinearize(&grid, v.workgroup);
  p.which = place.at[0];
  p.own_rows = even_share(rows, place.at[1], grid.at[1], TILE_ROWS);
  p.own_columns = block_of(columns, place.at[2], width);
  p.panel = variant_buffer(&v, element, (int64_t[]){p.block_depth, width}, 2, false);
  p.totals = variant_buffer(&v, element, (int64_t[]){BLOCK_ROWS, width}, 2, false);
  emit_workgroup(&v.builder, &p, lanes);
  return true;
}
