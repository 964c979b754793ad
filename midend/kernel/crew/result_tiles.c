#include "midend/kernel/crew/result_tiles.h"

#include "midend/kernel/cooperative/coalescing.h"

/* Lines of 64 bytes, swizzled, have no bank conflicts whether a thread writes 4 bytes of a row or 16. */
enum {
  PANEL_COLUMNS = 32,
  ELEMENT_BYTES = 2,
  BUFFERS = 2,
  MOST_PANELS = 16 /* in one batch of each subgroup */
};

tensor_map describe_result_map(const contraction *c) {
  const ir_block *region = core_epilogue(c->g->op);
  const ir_op *store = main_access(region, OP_STORE);
  bool is_box = store && store->block == region &&
                element_bytes(access_target(store)->type->element) == ELEMENT_BYTES &&
                epilogue_width(c->g, c->groups[SIDE_COLUMNS]) * ELEMENT_BYTES == c->g->target->vector_bytes;
  IR_FOR_EACH_OP (op, region) is_box &= op == store || !ir_holds(op, OP_STORE);
  return is_box ? describe_box(c->g, store, c->groups[SIDE_COLUMNS], c->groups[SIDE_ROWS]) : (tensor_map){0};
}

static int subgroup_count(const contract_schedule *s) { return s->tile.parts[SIDE_ROWS] * s->teams; }
static int batch_panels(const contract_schedule *s) { return 2 * subgroup_count(s) > MOST_PANELS ? 1 : 2; }

int result_tiles_bytes(const contraction *c, const contract_schedule *s) {
  return subgroup_count(s) * BUFFERS * batch_panels(s) * c->matrix->m * PANEL_COLUMNS * ELEMENT_BYTES;
}

/* The rows that a thread holds of one instruction's, and the columns of one panel. */
static int block_lines(const product *p) { return held_line(p->matrix, SIDE_ROWS, p->matrix->m); }
static int panel_lines(const product *p) { return held_line(p->matrix, SIDE_COLUMNS, PANEL_COLUMNS); }

/* The indices of the first element of the panel that has a held row and column. */
static void locate_panel(const epilogue *e, int row, int column, const expr **out_indices) {
  const result_tiles *results = (const result_tiles *)e->sink;
  const crew *workers = results->crew;
  const product *p = e->product;
  const int batch = e->sink->batch, batches = p->lines[SIDE_COLUMNS].count / batch;
  const expr *earlier = expr_mul_int(expr_div_int(workers->round, workers->teams), batches);
  out_indices[0] = workers->consumer;
  out_indices[1] = expr_mod_int(expr_add_int(earlier, column / batch), BUFFERS);
  out_indices[2] =
      ir_int(e->generator->context, (row / block_lines(p) * batch + column % batch) / panel_lines(p));
  out_indices[3] = out_indices[4] = ir_int(e->generator->context, 0);
}

static void put_result(const epilogue *e, int row, int column, const expr *lane, ir_value *value) {
  const product *p = e->product;
  const expr *at[5];
  locate_panel(e, row, column, at);
  at[3] = expr_mod_int(p->lines[SIDE_ROWS].at[row], p->matrix->m);
  at[4] = expr_add(expr_mod_int(p->lines[SIDE_COLUMNS].at[column], PANEL_COLUMNS), lane);
  build_store(&p->variant->builder, value, ((const result_tiles *)e->sink)->buffer, at);
}

static void store_panel(const epilogue *e, int row, int column) {
  const result_tiles *results = (const result_tiles *)e->sink;
  const product *p = e->product;
  ir_builder *b = &p->variant->builder;
  const expr *at[5], *origins[GROUP_COUNT];
  const expr *first_row = expr_mul_int(expr_div_int(p->lines[SIDE_ROWS].at[row], p->matrix->m), p->matrix->m);
  origins[e->place.groups[SIDE_ROWS]] = expr_add(e->place.origins[SIDE_ROWS], first_row);
  origins[e->place.groups[SIDE_COLUMNS]] =
      expr_add_int(e->place.origins[SIDE_COLUMNS], (int64_t)column / panel_lines(p) * PANEL_COLUMNS);
  locate_panel(e, row, column, at);
  ir_value *operands[1 + MAX_MAP_RANK] = {results->handle};
  build_coordinates(b, e->generator, results->map, &e->place.batch, origins, operands + 1);
  ir_op *store = build_access(b, OP_TENSOR_STORE, NULL, results->buffer, at);
  ir_splice_operands(store, store->operand_count, 0, operands, 1 + results->map->rank);
}

static void wait_for_stores(ir_builder *b, int pending) {
  ir_set_int(build_op(b, OP_STORE_WAIT, NULL, 0), KEY_PENDING, pending);
}

static void store_batch(const epilogue *e, int first) {
  const product *p = e->product;
  ir_builder *b = &p->variant->builder;
  build_op(b, OP_ASYNC_FENCE, NULL, 0);
  build_op(b, OP_SUBGROUP_BARRIER, NULL, 0);
  begin_if(b, leads_subgroup(((const result_tiles *)e->sink)->crew));
  for (int row = 0; row < p->lines[SIDE_ROWS].count; row += block_lines(p))
    for (int column = first; column < first + e->sink->batch; column += panel_lines(p))
      store_panel(e, row, column);
  wait_for_stores(b, BUFFERS - 1);
  end_region(b);
  build_op(b, OP_SUBGROUP_BARRIER, NULL, 0);
}

result_tiles make_result_tiles(crew *workers, const contraction *c, const contract_schedule *s,
                               const tensor_map *map) {
  const int blocks = s->tile.size[SIDE_ROWS] / s->tile.parts[SIDE_ROWS] / c->matrix->m;
  const int batch = held_line(c->matrix, SIDE_COLUMNS, batch_panels(s) / blocks * PANEL_COLUMNS);
  const int64_t dims[] = {subgroup_count(s), BUFFERS, batch_panels(s), c->matrix->m, PANEL_COLUMNS};
  const ir_op *store = main_access(core_epilogue(c->g->op), OP_STORE);
  ir_value *buffer = variant_buffer(&workers->variant, access_target(store)->type->element, dims, 5, false);
  ir_set_int(buffer->op, KEY_SWIZZLE, (int64_t)PANEL_COLUMNS * ELEMENT_BYTES);
  return (result_tiles){{batch, put_result, store_batch},
                        workers,
                        map,
                        buffer,
                        build_tensor_map(&workers->variant.builder, map, buffer)};
}

void finish_result_tiles(const result_tiles *results) {
  crew *workers = results->crew;
  ir_builder *b = &workers->variant.builder;
  begin_if(b, build_and(b, leads_subgroup(workers), is_last_tile(workers)));
  wait_for_stores(b, 0);
  end_region(b);
}
