#include "midend/kernel/cooperative/epilogue.h"

#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/coalescing.h"

enum { SECTOR_BYTES = 32, REGISTER_BYTES = 4, WIDEST_BAND = 32 };

int epilogue_width(const generator *g, dim_group columns) {
  const ir_block *region = core_epilogue(g->op);
  return access_width(g->target, main_access(region, OP_STORE), innermost_index(region, columns));
}

static bool is_data(ir_value *value, const void *region) { return value->block != region; }

/* What it loads is then loaded an element at a time, so that must be no more than a bias. */
bool can_realign(const generator *g, dim_group columns) {
  const ir_block *region = core_epilogue(g->op);
  const ir_op *store = main_access(region, OP_STORE);
  ir_value *column = innermost_index(region, columns);
  if (!store || g->space.groups[columns].count != 1 || g->space.groups[columns].at[0]->max < WIDEST_BAND ||
      epilogue_width(g, columns) > 1 || expr_has_value(access_offset(store), is_data, region))
    return false;
  ir_value *row = innermost_index(region, columns == GROUP_ROWS ? GROUP_COLUMNS : GROUP_ROWS);
  IR_FOR_EACH_OP (op, region)
    if (op->opcode == OP_LOAD && access_step(op, row) != STEP_INVARIANT &&
        access_step(op, column) != STEP_INVARIANT)
      return false;
  const expr *stride = expr_stride(access_offset(store), index_expr(column));
  return stride && expr_is(stride, 1);
}

/* Planning */

/* Whether the threads that share a row would write less than a sector of it between them. */
static bool writes_partial_sectors(const generator *g, const product *p, int wanted_run) {
  const held_lines *columns = &p->lines[SIDE_COLUMNS];
  if (!has_quads(p->matrix) || columns->run != matrix_run(p->matrix)) return false;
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
  return plan_epilogue_into(NULL, g, p, place, registers);
}

epilogue plan_epilogue_into(const result_sink *sink, const generator *g, product *p, const tile_place *place,
                            int registers) {
  const held_lines *rows = &p->lines[SIDE_ROWS], *columns = &p->lines[SIDE_COLUMNS];
  epilogue e = {.sink = sink, .generator = g, .product = p, .place = *place};
  e.width = epilogue_width(g, place->groups[SIDE_COLUMNS]);
  e.doubles = !sink && writes_partial_sectors(g, p, e.width);
  if (e.doubles) double_matrix_run(p);
  if (e.width > columns->run) e.width = columns->run;
  e.realigns = has_quads(p->matrix) && columns->run == 2 && can_realign(g, place->groups[SIDE_COLUMNS]);
  const int room = registers * REGISTER_BYTES / 2;
  int bytes = 0;
  /* A residual comes from memory and a bias from the cache, so the first round gives room to residuals. */
  for (int round = 0; round < 2 && !e.realigns; round++)
    IR_FOR_EACH_OP (op, core_epilogue(p->variant->op)) {
      if (op->opcode != OP_LOAD || !follows_from_point(op) || !varies_along(&e, op, SIDE_COLUMNS) ||
          varies_along(&e, op, SIDE_ROWS) != (round == 0))
        continue;
      if ((bytes + column_bytes(&e, op)) * columns->run > room) continue;
      bytes += column_bytes(&e, op);
      VEC_PUSH(g->context->arena, &e.loads, op);
    }
  e.band = bytes && bytes * WIDEST_BAND > room ? room / bytes / columns->run * columns->run : WIDEST_BAND;
  if (room <= 0 || e.realigns)
    e.band = columns->run; /* what its rows share of a column takes registers too */
  e.fetched =
      ARENA_NEW(g->context->arena, ir_value *, e.loads.count * (size_t)(rows->count * columns->count));
  return e;
}

/* Points */

static const expr *extent_of(const epilogue *e, int side) {
  return dim_list_product(e->generator->context, &e->generator->space.groups[e->place.groups[side]]);
}

static bool is_ragged(const epilogue *e, int side) {
  return (side == SIDE_ROWS && e->may_lie_past) ||
         !expr_is_multiple(extent_of(e, side), e->product->schedule.size[side]);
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
  if (end > e->fetched_columns) e->fetched_columns = end;
}

void fetch_first_bands(epilogue *e) { fetch_until(e, 2 * e->band); }

/* Stores */

static void begin_if_within(const epilogue *e, int side, int held) {
  ir_builder *b = &e->product->variant->builder;
  begin_if(b, is_ragged(e, side) ? build_less(b, line_of(e, side, held), extent_of(e, side))
                                 : build_bool(b, true));
}

/* Opens the lanes of a run that starts at column `first`, and binds the epilogue's point and sum to them. */
static const expr *begin_writing(const epilogue *e, int row, const expr *first, ir_value *sums,
                                 ir_mapping *out_mapping) {
  ir_builder *b = &e->product->variant->builder;
  const expr *lane = begin_run(b, sums->type->lanes);
  *out_mapping = bind_point(e, line_of(e, SIDE_ROWS, row), expr_add(first, lane));
  map_put(out_mapping, region_sum(core_epilogue(e->product->variant->op)), build_extract_lane(b, sums, lane));
  return lane;
}

static void write_run(const epilogue *e, int row, int column) {
  ir_builder *b = &e->product->variant->builder;
  ir_value *sums = neighbouring_sums(b, &e->product->sums, row, column, e->width);
  ir_mapping mapping;
  const expr *lane = begin_writing(e, row, line_of(e, SIDE_COLUMNS, column), sums, &mapping);
  for (size_t i = 0; i < e->loads.count; i++)
    map_put(&mapping, e->loads.items[i]->results[0],
            build_extract_lane(b, *fetched_at(e, i, row, column), lane));
  emit_rest(b, core_epilogue(e->product->variant->op), &mapping);
  if (e->sink) {
    ir_op *store = b->block->first;
    while (store->opcode != OP_STORE) store = store->next;
    e->sink->put(e, row, column, lane, ir_operand(store, 0));
    ir_erase(store);
  }
  end_run(b, e->width, NULL);
}

/* Whether a crew's consumer has registers for only a little of what it loads. */
static bool is_tight(const epilogue *e) {
  return e->band <= WIDEST_BAND / 4 &&
         ir_get_attr(ir_enclosing(e->product->variant->op, OP_KERNEL), KEY_PERSISTENT);
}

/* A branch that is always taken. Without it, the device's compiler moves too many loads up, and spills. */
static void begin_load_fence(const epilogue *e) {
  variant *v = e->product->variant;
  begin_if(&v->builder, build_less(&v->builder, v->workgroup, build_position(&v->builder, OP_GRID_DIM)));
}

static void write_bands(epilogue *e) {
  ir_builder *b = &e->product->variant->builder;
  const held_lines *rows = &e->product->lines[SIDE_ROWS], *columns = &e->product->lines[SIDE_COLUMNS];
  const int fenced = is_tight(e) ? columns->count / 2 / e->band * e->band : 0;
  for (int first = 0, end; first < columns->count; first = end) {
    if (fenced && first == fenced) begin_load_fence(e);
    end = first + e->band < columns->count ? first + e->band : columns->count;
    const int batch_start = e->sink ? first / e->sink->batch * e->sink->batch : 0;
    if (e->sink && end > batch_start + e->sink->batch) end = batch_start + e->sink->batch;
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
    if (e->sink && end == batch_start + e->sink->batch) e->sink->end_batch(e, batch_start);
    if (end == columns->count && fenced) end_region(b);
  }
}

/* Rows that start anywhere. Four threads hold pairs of each eight columns. Where a row starts at an odd
 * address, each passes its second sum on to the next. A thread whose pair then lies in the following sector
 * writes it one store later. For a row that starts 3 elements into a sector:
 *
 *   column           0 1 2 3 4 5 6 7 8 9 10 11 12
 *   its holder       a a b b c c d d a a b  b  c
 *   its writer       a b b c c d d a a b b  c  c
 *   in which store   - 0 0 0 0 1 1 1 1 1 1  1  1 */

static const expr *to_bound(const expr *variable, void *mapping) {
  ir_value *bound = index_value_of(variable) ? map_get(mapping, index_value_of(variable)) : NULL;
  return bound ? index_expr(bound) : NULL;
}

static const expr *stored_offset(const epilogue *e, int row, const expr *column) {
  ir_mapping mapping = bind_point(e, line_of(e, SIDE_ROWS, row), column);
  return expr_substitute(access_offset(main_access(core_epilogue(e->product->variant->op), OP_STORE)),
                         to_bound, &mapping);
}

static void write_where(const epilogue *e, ir_value *condition, int row, const expr *first, ir_value *sums) {
  ir_builder *b = &e->product->variant->builder;
  if (is_ragged(e, SIDE_ROWS))
    condition = build_and(b, condition, build_less(b, line_of(e, SIDE_ROWS, row), extent_of(e, SIDE_ROWS)));
  begin_if(b, condition ? condition : build_bool(b, true));
  ir_mapping mapping;
  begin_writing(e, row, first, sums, &mapping);
  emit_rest(b, core_epilogue(e->product->variant->op), &mapping);
  end_run(b, sums->type->lanes, NULL);
  end_region(b);
}

static void write_realigned_row(const epilogue *e, int row, const expr *start) {
  const product *p = e->product;
  ir_builder *b = &p->variant->builder;
  const int holders = matrix_holders(p->matrix), period = 2 * holders,
            pairs = p->lines[SIDE_COLUMNS].count / 2;
  const expr *thread = p->variant->thread, *holder = expr_mod_int(thread, holders),
             *one = ir_int(b->context, 1);
  const expr *offset = stored_offset(e, row, start), *parity = expr_mod_int(offset, 2);
  const expr *slot = expr_add(holder, expr_mod_int(expr_div_int(offset, 2), holders));
  const expr *sector = expr_add(start, expr_sub(expr_mul_int(expr_div_int(offset, period), period), offset));
  const expr *first = expr_add(sector, expr_mul_int(expr_mod_int(slot, holders), 2));
  ir_value *is_even = build_less(b, parity, one),
           *is_late = build_less(b, ir_int(b->context, holders - 1), slot);
  ir_value *is_last = build_less(b, ir_int(b->context, holders - 2), holder);
  ir_value *neighbour =
      build_index(b, expr_add(expr_sub(expr_mod_int(thread, p->target->subgroup_size), holder),
                              expr_mod_int(expr_add_int(thread, holders - 1), holders)));
  ir_value *has_ends = build_less(b, holder, parity), *before[2] = {NULL, NULL};
  write_where(e, has_ends, row, start, sum_at(p, row, 0));
  for (int i = 0; i <= pairs; i++) {
    const int own = 2 * (i < pairs ? i : i - 1);
    ir_value *sent = build_select(b, is_last, sum_at(p, row, i ? 2 * i - 1 : 1), sum_at(p, row, own + 1));
    ir_value *passed = build_value(b, OP_SHUFFLE_FROM, sent->type, (ir_value *[]){sent, neighbour}, 2);
    ir_value *pair[] = {build_select(b, is_even, sum_at(p, row, own), passed),
                        build_select(b, is_even, sum_at(p, row, own + 1), sum_at(p, row, own))};
    ir_value *written[2], *condition = i < pairs ? NULL : is_late;
    for (int j = 0; j < 2; j++) {
      written[j] = i == 0 ? pair[j] : i == pairs ? before[j] : build_select(b, is_late, before[j], pair[j]);
      before[j] = pair[j];
    }
    if (i == 0)
      condition = build_and(b, build_less(b, slot, ir_int(b->context, holders)),
                            build_less(b, parity, expr_add_int(holder, 1)));
    write_where(e, condition, row, expr_add_int(first, (int64_t)i * period), gather_vector(b, written, 2, 1));
    if (i == pairs) write_where(e, has_ends, row, expr_add_int(start, (int64_t)i * period - 1), passed);
  }
}

/* A block that reaches past the last column is written an element at a time. */
void emit_epilogue(epilogue *e) {
  const product *p = e->product;
  ir_builder *b = &p->variant->builder;
  if (e->realigns) {
    const int block = p->schedule.size[SIDE_COLUMNS] / p->schedule.parts[SIDE_COLUMNS];
    const expr *start =
        expr_add(e->place.origins[SIDE_COLUMNS], expr_mul_int(p->lines[SIDE_COLUMNS].part, block));
    begin_if(b, build_less(b, expr_add_int(start, block - 1), extent_of(e, SIDE_COLUMNS)));
    for (int row = 0; row < p->lines[SIDE_ROWS].count; row++) write_realigned_row(e, row, start);
    begin_else(b, NULL, 0);
  }
  write_bands(e);
  if (e->realigns) end_region(b);
}
