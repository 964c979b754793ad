#include "midend/kernel/cooperative/epilogue.h"

#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/coalescing.h"

enum { SECTOR_BYTES = 32, REGISTER_BYTES = 4, WIDEST_BAND = 32 };

int epilogue_width(const generator *g, dim_group columns) {
  const ir_block *region = core_epilogue(g->op);
  return access_width(g->target, main_access(region, OP_STORE), innermost_index(region, columns));
}

/* Planning */

/* Whether the threads that share a row would write less than a sector of it between them. */
static bool writes_partial_sectors(const generator *g, const product *p, int wanted_run) {
  const held_lines *columns = &p->lines[SIDE_COLUMNS];
  if (!p->matrix || columns->run != matrix_run(p->matrix)) return false;
  if (wanted_run <= columns->run || columns->count % (2 * columns->run)) return false;
  int bytes = element_bytes(access_target(main_access(core_epilogue(g->op), OP_STORE))->type->element);
  return columns->run * matrix_holders(p->matrix) * bytes < SECTOR_BYTES;
}

static bool follows_from_point(const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    const ir_op *source = ir_operand(op, i)->op;
    if (source && source->block == op->block && source->opcode != OP_CONSTANT &&
        (source->opcode != OP_INDEX || !follows_from_point(source)))
      return false;
  }
  return true;
}

static bool varies_along(const epilogue *e, const ir_op *load, int side) {
  const dim_list indices = core_point_of(load->block).groups[e->place.groups[side]];
  for (int i = 0; i < indices.count; i++)
    if (index_value_of(indices.at[i]) && value_depends_on(load->results[0], index_value_of(indices.at[i])))
      return true;
  return false;
}

/* What a thread holds of the load for each of its columns. */
static int column_bytes(const epilogue *e, const ir_op *load) {
  int bytes = element_bytes(load->results[0]->type->element);
  if (bytes * e->width < REGISTER_BYTES) bytes = REGISTER_BYTES;
  return bytes * (varies_along(e, load, SIDE_ROWS) ? e->product->lines[SIDE_ROWS].count : 1);
}

epilogue plan_epilogue(const generator *g, product *p, const tile_place *place, int registers) {
  const held_lines *rows = &p->lines[SIDE_ROWS], *columns = &p->lines[SIDE_COLUMNS];
  epilogue e = {.generator = g, .product = p, .place = *place};
  e.width = epilogue_width(g, place->groups[SIDE_COLUMNS]);
  e.doubles = writes_partial_sectors(g, p, e.width);
  if (e.doubles) double_matrix_run(p);
  if (e.width > columns->run) e.width = columns->run;
  const int room = registers * REGISTER_BYTES / 2;
  int bytes = 0;
  IR_FOR_EACH_OP (op, core_epilogue(p->variant->op)) {
    if (op->opcode != OP_LOAD || !follows_from_point(op) || !varies_along(&e, op, SIDE_COLUMNS)) continue;
    if ((bytes + column_bytes(&e, op)) * columns->run > room) continue;
    bytes += column_bytes(&e, op);
    VEC_PUSH(g->context->arena, &e.loads, op);
  }
  e.band = bytes && bytes * WIDEST_BAND > room ? room / bytes / columns->run * columns->run : WIDEST_BAND;
  if (room <= 0) e.band = columns->run; /* what its rows share of a column takes registers too */
  e.fetched =
      ARENA_NEW(g->context->arena, ir_value *, e.loads.count * (size_t)(rows->count * columns->count));
  return e;
}

/* Points */

static const expr *extent_of(const epilogue *e, int side) {
  return dim_list_product(e->generator->context, &e->generator->space.groups[e->place.groups[side]]);
}

static bool is_ragged(const epilogue *e, int side) {
  return !expr_is_multiple(extent_of(e, side), e->product->schedule.size[side]);
}

static const expr *line_of(const epilogue *e, int side, int held) {
  return expr_add(e->place.origins[side], e->product->lines[side].at[held]);
}

static ir_mapping bind_point(const epilogue *e, const expr *row, const expr *column) {
  ir_builder *b = &e->product->variant->builder;
  const ir_block *region = core_epilogue(e->product->variant->op);
  const dim_list *extents = e->generator->space.groups;
  const dim_group *groups = e->place.groups;
  core_space point = {.groups[GROUP_BATCH] = e->place.batch};
  point.groups[groups[SIDE_ROWS]] = dim_list_delinearize(&extents[groups[SIDE_ROWS]], row);
  point.groups[groups[SIDE_COLUMNS]] = dim_list_delinearize(&extents[groups[SIDE_COLUMNS]], column);
  return core_bind_point(b, region, &point);
}

static ir_value **fetched_at(const epilogue *e, size_t load, int row, int column) {
  const held_lines *lines = e->product->lines;
  return &e->fetched[((int)load * lines[SIDE_ROWS].count + row) * lines[SIDE_COLUMNS].count + column];
}

/* Loads */

/* Past an edge it reads the last line instead, and nothing uses that. */
static ir_value *fetch_run(const epilogue *e, const ir_op *load, int row, int column) {
  ir_builder *b = &e->product->variant->builder;
  const expr *at[] = {line_of(e, SIDE_ROWS, row), line_of(e, SIDE_COLUMNS, column)};
  for (int side = 0; side < 2; side++)
    if (is_ragged(e, side))
      at[side] = clamp_run(at[side], extent_of(e, side), side == SIDE_ROWS ? 1 : e->width);
  ir_mapping mapping = bind_point(e, at[SIDE_ROWS], expr_add(at[SIDE_COLUMNS], begin_run(b, e->width)));
  return end_run(b, e->width, ir_clone_slice(b, load->results[0], load->block, &mapping));
}

static void fetch_until(epilogue *e, int end) {
  const held_lines *lines = e->product->lines;
  if (end > lines[SIDE_COLUMNS].count) end = lines[SIDE_COLUMNS].count;
  for (size_t i = 0; i < e->loads.count; i++) {
    const bool has_rows = varies_along(e, e->loads.items[i], SIDE_ROWS);
    for (int row = 0; row < lines[SIDE_ROWS].count; row++)
      for (int column = e->fetched_columns; column < end; column += e->width)
        *fetched_at(e, i, row, column) =
            row && !has_rows ? *fetched_at(e, i, 0, column) : fetch_run(e, e->loads.items[i], row, column);
  }
  e->fetched_columns = end;
}

void fetch_first_bands(epilogue *e) { fetch_until(e, 2 * e->band); }

/* Stores */

static void begin_if_within(const epilogue *e, int side, int held) {
  ir_builder *b = &e->product->variant->builder;
  begin_if(b, is_ragged(e, side) ? build_less(b, line_of(e, side, held), extent_of(e, side))
                                 : build_bool(b, true));
}

static void write_run(const epilogue *e, int row, int column) {
  ir_builder *b = &e->product->variant->builder;
  const ir_block *region = core_epilogue(e->product->variant->op);
  ir_value *sums = neighbouring_sums(&e->product->variant->builder, &e->product->sums, row, column, e->width);
  const expr *lane = begin_run(b, e->width);
  ir_mapping mapping =
      bind_point(e, line_of(e, SIDE_ROWS, row), expr_add(line_of(e, SIDE_COLUMNS, column), lane));
  map_put(&mapping, region->arguments[region->argument_count - 1], build_extract_lane(b, sums, lane));
  for (size_t i = 0; i < e->loads.count; i++)
    map_put(&mapping, e->loads.items[i]->results[0],
            build_extract_lane(b, *fetched_at(e, i, row, column), lane));
  emit_rest(b, region, &mapping);
  end_run(b, e->width, NULL);
}

void emit_epilogue(epilogue *e) {
  ir_builder *b = &e->product->variant->builder;
  const held_lines *rows = &e->product->lines[SIDE_ROWS], *columns = &e->product->lines[SIDE_COLUMNS];
  for (int first = 0, end; first < columns->count; first = end) {
    end = first + e->band < columns->count ? first + e->band : columns->count;
    fetch_until(e, end + e->band);
    if (e->doubles) trade_sums(e->product, first, end);
    for (int row = 0; row < rows->count; row++) {
      begin_if_within(e, SIDE_ROWS, row);
      for (int column = first; column < end; column += e->width) {
        begin_if_within(e, SIDE_COLUMNS, column);
        write_run(e, row, column);
        end_region(b);
      }
      end_region(b);
    }
  }
}
