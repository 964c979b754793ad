#include "midend/kernel/cooperative/staging.h"

#include "midend/ir/clone.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/product/sums.h"
#include "midend/tensor/region_values.h"

#include <math.h>
#include <string.h>

enum { MIN_COPY_BYTES = 4, VECTOR_BYTES = 16, BANK_BYTES = 4, MAX_PADDING_BYTES = 32, TURNED_LINES = 16 };

/* Operands */

ir_element yielded_element(const ir_op *op, int region) {
  return region_yield(op->regions[region])->type->element;
}

ir_value *staged_value(const ir_block *region, ir_element element) {
  return element == ELEMENT_I8 ? unwidened(region_yield(region)) : region_yield(region);
}

static bool yields_zero(const ir_block *block) {
  double value = 0;
  int64_t integer = 0;
  if (ir_match_int(region_yield(block), &integer)) return integer == 0;
  return ir_match_float(region_yield(block), &value) && value == 0 && !signbit(value);
}

/* Whether that value of the block is a load, or zero under conditions that hold for whole runs along `index`,
 * and does nothing else that would be unsafe to do where those conditions fail. */
static bool is_plain_load(const ir_block *block, const ir_value *value, const ir_value *index) {
  const ir_op *source = value->op;
  if (!source || source->block != block) return false;
  IR_FOR_EACH_OP (op, block)
    if (op != source && op != block->last &&
        (op->region_count || ir_has_trait(op, TRAIT_READS | TRAIT_WRITES | TRAIT_MAY_FAULT)))
      return false;
  if (source->opcode != OP_IF) return source->opcode == OP_LOAD;
  return source->result_count == 1 && !(index && value_depends_on(ir_operand(source, 0), index)) &&
         yields_zero(source->regions[1]) &&
         is_plain_load(source->regions[0], region_yield(source->regions[0]), index);
}

operand describe_operand(const generator *g, int region, dim_group outer, dim_group depth, ir_element element,
                         bool may_transpose) {
  const ir_block *block = g->op->regions[region];
  const ir_op *load = main_access(block, OP_LOAD);
  ir_value *across = innermost_index(block, outer), *along = innermost_index(block, depth);
  operand o = {.region = region, .outer = outer, .depth = depth, .element = element};
  if (region == CONTRACT_RHS && ir_get_attr(g->op, KEY_WORDS)) { /* a run is the fields of one word */
    o.width = widest_run(g->target, element_bytes(element) == 1 ? ELEMENT_F16 : element);
    o.loaded_bytes = element_bytes(element);
    return o;
  }
  o.is_transposed = may_transpose && access_step(load, across) < access_step(load, along);
  ir_value *index = o.is_transposed ? across : along;
  o.width = access_width(g->target, load, index);
  if (o.width > widest_run(g->target, element)) o.width = widest_run(g->target, element);
  o.loaded_bytes = element_bytes(load ? access_target(load)->type->element : element);
  const ir_value *value = staged_value(block, element);
  o.is_loaded = value->type->element == element && is_plain_load(block, value, o.width > 1 ? index : NULL);
  o.is_copied =
      o.is_loaded && g->target->has_async_copy && o.width * element_bytes(element) >= MIN_COPY_BYTES;
  return o;
}

void widen_padded_operand(const generator *g, operand *source) {
  if (!(ir_get_int(g->op, KEY_PADDED, 0) >> source->region & 1) || !source->is_loaded) return;
  source->width = widest_run(g->target, source->element);
  source->is_copied = g->target->has_async_copy;
}

/* Tiles */

/* pad-shared-memory swizzles such a tile, and does not pad it. */
static bool is_swizzled_later(const operand *source) {
  return source->is_copied && element_bytes(source->element) <= 2 &&
         source->width * element_bytes(source->element) == VECTOR_BYTES;
}

const expr *interleaved_line(interleaving order, const expr *line) {
  if (order.run <= order.unit) return line;
  int period = order.holders * order.run;
  const expr *holder = expr_mod_int(expr_div_int(line, order.unit), order.holders);
  const expr *turn = expr_mod_int(expr_div_int(line, order.unit * order.holders), order.run / order.unit);
  const expr *start =
      expr_add(expr_mul_int(expr_div_int(line, period), period), expr_mul_int(holder, order.run));
  return expr_add(start, expr_add(expr_mul_int(turn, order.unit), expr_mod_int(line, order.unit)));
}

static int stages_of(const operand *source, int asked) {
  return source->is_copied ? asked : 1 + source->alternates;
}

shared_tile make_tile(variant *v, const operand *source, int outer, int depth, int stages) {
  shared_tile tile = {.source = *source, .outer = outer, .depth = depth, .stages = stages_of(source, stages)};
  int64_t dims[] = {tile.stages, has_transposed_tile(source) ? depth : outer,
                    has_transposed_tile(source) ? outer : depth};
  tile.buffer = variant_buffer(v, source->element, dims, 3, false);
  tile.stage = ir_int(v->builder.context, 0);
  return tile;
}

/* Spare lines put the next panel in other banks. */
shared_tile make_paneled_tile(variant *v, const operand *source, int outer, int depth, int panel) {
  enum { SPARE_LINES = 2 };
  shared_tile tile = {.source = *source, .outer = outer, .depth = depth, .stages = 1, .panel = panel};
  tile.buffer =
      variant_buffer(v, source->element, (int64_t[]){1, depth / panel, outer + SPARE_LINES, panel}, 4, false);
  ir_set_int(tile.buffer->op, KEY_PACKED, 1);
  tile.stage = ir_int(v->builder.context, 0);
  return tile;
}

shared_tile make_swizzled_tile(variant *v, const target *machine, const operand *source, int outer, int depth,
                               int stages) {
  shared_tile tile = {.source = *source, .outer = outer, .depth = depth, .stages = stages};
  const int length = source->is_transposed ? outer : depth, bytes = element_bytes(source->element);
  tile.panel = machine->matrix_group->swizzle_bytes / bytes;
  while (length % tile.panel) tile.panel /= 2;
  int64_t dims[] = {stages, length / tile.panel, tile_lines(&tile), tile.panel};
  tile.buffer = variant_buffer(v, source->element, dims, 4, false);
  ir_set_int(tile.buffer->op, KEY_SWIZZLE, (int64_t)tile.panel * bytes);
  tile.stage = ir_int(v->builder.context, 0);
  return tile;
}

int64_t tile_bytes(const operand *source, int outer, int depth, int stages) {
  int64_t padding =
      has_transposed_tile(source) ? (int64_t)depth * MAX_PADDING_BYTES : (int64_t)outer * VECTOR_BYTES;
  const int line = source->is_transposed ? outer : depth;
  if (is_swizzled_later(source) && !(line & (line - 1))) padding = 0;
  return stages_of(source, stages) * ((int64_t)outer * depth * element_bytes(source->element) + padding);
}

int tile_registers(const operand *source, int outer, int depth, int threads) {
  int runs = (outer * depth / source->width + threads - 1) / threads,
      bytes = source->width * source->loaded_bytes;
  int addresses = bytes < VECTOR_BYTES ? 2 : 0;
  return runs * (addresses + (source->is_copied ? 0 : (bytes + 3) / 4));
}

/* Returns the index that runs along the line. */
static const expr **line_indices(const shared_tile *tile, const expr *stage, const expr *line,
                                 const expr *start, const expr **out_indices) {
  *out_indices++ = stage;
  if (tile->panel) *out_indices++ = expr_div_int(start, tile->panel);
  *out_indices++ = line;
  *out_indices = tile->panel ? expr_mod_int(start, tile->panel) : start;
  return out_indices;
}

void tile_indices(const shared_tile *tile, const expr *outer, const expr *depth, const expr **out_indices) {
  const bool is_transposed = has_transposed_tile(&tile->source);
  line_indices(tile, tile->stage, is_transposed ? depth : outer, is_transposed ? outer : depth, out_indices);
}

int tile_lines(const shared_tile *tile) { return tile->source.is_transposed ? tile->depth : tile->outer; }

const expr *tile_origin(const shared_tile *tile, dim_group group, const expr *step) {
  if (tile->skipped_steps) step = expr_add(step, tile->skipped_steps);
  if (group == tile->source.outer)
    return tile->outer_origin ? tile->outer_origin : expr_mul_int(step, tile->outer);
  return tile->depth_origin ? tile->depth_origin : expr_mul_int(step, tile->depth);
}

const expr *both_hold(const expr *guard, const expr *other) {
  return expr_is_nonnegative(other) ? guard : expr_is_nonnegative(guard) ? other : expr_min(guard, other);
}

/* Transfers: each thread moves a few runs of each tile. */

typedef struct transfer {
  const expr *line, *start;  /* in the tile, along its two dimensions */
  const expr *outer, *depth; /* in the operand, perhaps past its end */
} transfer;

static int runs_per_line(const shared_tile *tile) {
  return (tile->source.is_transposed ? tile->outer : tile->depth) / tile->source.width;
}
static int transfer_count(const pipeline *p, const shared_tile *tile) {
  return (tile_lines(tile) * runs_per_line(tile) + p->threads - 1) / p->threads;
}

/* Several short lines are stored in one pass over the banks. Once each is padded by a vector, lines that
 * are as many apart as they hold vectors fall side by side, while neighbouring ones would overlap. */
static const expr *spread_line(const pipeline *p, const shared_tile *tile, const expr *line) {
  int span = p->generator->target->shared_banks * BANK_BYTES / VECTOR_BYTES;
  int vectors = runs_per_line(tile) * tile->source.width * element_bytes(tile->source.element) / VECTOR_BYTES;
  if (tile->panel || is_swizzled_later(&tile->source) || vectors < 2 || vectors >= span || span % vectors ||
      tile_lines(tile) % span)
    return line;
  return interleaved_line((interleaving){.unit = 1, .holders = span / vectors, .run = vectors}, line);
}

static transfer transfer_at(const pipeline *p, const shared_tile *tile, const expr *step, int number) {
  const expr *run = expr_add_int(p->variant->thread, (int64_t)number * p->threads);
  transfer t = {.line = spread_line(p, tile, expr_div_int(run, runs_per_line(tile))),
                .start = expr_mul_int(expr_mod_int(run, runs_per_line(tile)), tile->source.width)};
  if (tile->source.is_turned) { /* neighbouring threads store neighbouring elements */
    const expr *group = expr_div_int(run, TURNED_LINES);
    t.line = expr_add(expr_mul_int(expr_div_int(group, runs_per_line(tile)), TURNED_LINES),
                      expr_mod_int(run, TURNED_LINES));
    t.start = expr_mul_int(expr_mod_int(group, runs_per_line(tile)), tile->source.width);
  }
  bool is_transposed = tile->source.is_transposed;
  t.outer = expr_add(tile_origin(tile, tile->source.outer, step),
                     is_transposed ? t.start : interleaved_line(tile->order, t.line));
  t.depth = expr_add(tile_origin(tile, tile->source.depth, step), is_transposed ? t.line : t.start);
  return t;
}

static const expr *group_size(const pipeline *p, dim_group group) {
  return dim_list_product(p->generator->context, &p->generator->space.groups[group]);
}

/* Whether a transfer can lie past the end of this side of the operand. */
static bool overhangs(const pipeline *p, const shared_tile *tile, dim_group group) {
  bool is_outer = group == tile->source.outer, has_lines = is_outer != tile->source.is_transposed;
  return !expr_is_multiple(group_size(p, group), is_outer ? tile->outer : tile->depth) ||
         (has_lines && tile_lines(tile) * runs_per_line(tile) % p->threads);
}

static const expr *clamped(const pipeline *p, const shared_tile *tile, dim_group group, const expr *index) {
  if (!overhangs(p, tile, group)) return index;
  bool has_runs = (group == tile->source.outer) == tile->source.is_transposed;
  const int run = has_runs ? tile->source.width : 1; /* the last of a padded row reaches past its extent */
  return clamp_run(index, expr_mul_int(expr_ceil_div_int(group_size(p, group), run), run), run);
}

static ir_value *is_within_depth(const pipeline *p, const shared_tile *tile, const transfer *t) {
  ir_builder *b = &p->variant->builder;
  if (expr_is_multiple(group_size(p, tile->source.depth), tile->depth)) return NULL;
  return build_less(b, t->depth, group_size(p, tile->source.depth));
}

static core_space operand_point(const pipeline *p, const shared_tile *tile, const expr *outer,
                                const expr *depth) {
  const dim_list *extents = p->generator->space.groups;
  core_space point = {.groups[GROUP_BATCH] = tile->batch};
  point.groups[tile->source.outer] = dim_list_delinearize(&extents[tile->source.outer], outer);
  point.groups[tile->source.depth] = dim_list_delinearize(&extents[tile->source.depth], depth);
  return point;
}

/* Opens an `if` where some threads have no run left. */
static bool begin_if_in_tile(ir_builder *b, const shared_tile *tile, const transfer *t) {
  if (t->line->max < tile_lines(tile)) return false;
  begin_if(b, build_less(b, t->line, ir_int(b->context, tile_lines(tile))));
  return true;
}

/* Turns the plain load that gave `value` into a copy, and the conditions around it into the copy's own. */
static void replace_by_copy(ir_builder *b, ir_value *value, ir_value *is_read, const shared_tile *tile,
                            const expr *const *destination) {
  ir_op *source = value->op;
  if (unwidened(value) != value) {
    value = unwidened(value);
    ir_erase(source);
    source = value->op;
  }
  if (source->opcode == OP_IF) {
    ir_mapping mapping = {.pool = b->context->arena};
    ir_value *inner = ir_inline_block(b, source->regions[0], &mapping);
    replace_by_copy(b, inner, build_and(b, is_read, ir_operand(source, 0)), tile, destination);
  } else {
    if (!is_read) is_read = build_bool(b, true);
    ir_op *copy = build_access(b, OP_ASYNC_COPY, NULL, tile->buffer, destination);
    for (int i = 0; i < source->operand_count; i++) ir_add_operand(copy, ir_operand(source, i));
    ir_add_operand(copy, is_read);
    ir_set_int(copy, KEY_ELEMENTS, tile->source.width);
  }
  ir_erase(source);
}

/* It writes zeros unless `is_wanted`, which may be NULL. */
static void copy_run(const pipeline *p, const shared_tile *tile, const expr *step, const expr *stage,
                     int number, ir_value *is_wanted) {
  ir_builder *b = &p->variant->builder;
  transfer t = transfer_at(p, tile, step, number);
  bool is_guarded = begin_if_in_tile(b, tile, &t);
  core_space point = operand_point(p, tile, clamped(p, tile, tile->source.outer, t.outer), t.depth);
  ir_value *value = core_inline_region(b, p->variant->op->regions[tile->source.region], &point, NULL);
  const expr *at[MAX_TILE_RANK];
  line_indices(tile, stage, t.line, t.start, at);
  ir_value *is_read = is_within_depth(p, tile, &t);
  if (!is_read) is_read = is_wanted;
  /* Many copies of the one last line would queue for it. */
  if (overhangs(p, tile, tile->source.outer))
    is_read = build_and(b, is_read, build_less(b, t.outer, group_size(p, tile->source.outer)));
  replace_by_copy(b, value, is_read, tile, at);
  if (is_guarded) end_region(b);
}

static void copy_tile(const pipeline *p, const shared_tile *tile, const expr *step, const expr *stage) {
  for (int i = 0; i < transfer_count(p, tile); i++) copy_run(p, tile, step, stage, i, NULL);
}

static const ir_type *run_type(ir_context *context, const shared_tile *tile) {
  return ir_vector_type(context, tile->source.element, tile->source.width);
}

/* It clamps and selects instead of branching, so that all of a thread's loads are in flight together. */
static ir_value *fetch_run(const pipeline *p, const shared_tile *tile, const transfer *t) {
  ir_builder *b = &p->variant->builder;
  const operand *source = &tile->source;
  if (expr_is(group_size(p, source->depth), 0)) return build_zero(b, run_type(b->context, tile));
  const expr *outer = clamped(p, tile, source->outer, t->outer),
             *depth = clamped(p, tile, source->depth, t->depth);
  ir_value *is_within = is_within_depth(p, tile, t);
  const expr **running = source->is_transposed ? &outer : &depth;
  *running = expr_add(*running, begin_run(b, source->width));
  core_space point = operand_point(p, tile, outer, depth);
  ir_value *value = core_inline_region(b, p->variant->op->regions[source->region], &point, NULL);
  value = as_operand(b, value, source->element);
  if (is_within) value = build_select(b, is_within, value, build_zero(b, value->type));
  return end_run(b, source->width, value);
}

static void fetch_tile(pipeline *p, const shared_tile *tile, const expr *step) {
  for (int i = 0; i < transfer_count(p, tile); i++) {
    transfer t = transfer_at(p, tile, step, i);
    VEC_PUSH(p->generator->context->arena, &p->fetched, fetch_run(p, tile, &t));
  }
}

static void store_run(ir_builder *b, const shared_tile *tile, const transfer *t, ir_value *run) {
  const expr *at[MAX_TILE_RANK];
  if (tile->source.is_turned) {
    /* Threads past the last line store nothing, but place-barriers does not know that. */
    const expr *line = expr_min_int(t->line, tile->depth - 1);
    for (int i = 0; i < tile->source.width; i++) {
      tile_indices(tile, expr_add_int(t->start, i), line, at);
      build_store(b, build_extract_lane(b, run, ir_int(b->context, i)), tile->buffer, at);
    }
    return;
  }
  const expr *lane = begin_run(b, tile->source.width);
  const expr **along = line_indices(tile, tile->stage, t->line, t->start, at);
  *along = expr_add(*along, lane);
  build_store(b, build_extract_lane(b, run, lane), tile->buffer, at);
  end_run(b, tile->source.width, NULL);
}

static void store_run_in_tile(ir_builder *b, const shared_tile *tile, const transfer *t, ir_value *run) {
  const bool is_guarded = begin_if_in_tile(b, tile, t);
  store_run(b, tile, t, run);
  if (is_guarded) end_region(b);
}

/* Returns the first of `runs` that it did not take. */
static ir_value **store_tile(const pipeline *p, const shared_tile *tile, ir_value **runs) {
  ir_builder *b = &p->variant->builder;
  const expr *zero = ir_int(b->context, 0);
  for (int i = 0; i < transfer_count(p, tile); i++) {
    transfer t = transfer_at(p, tile, zero, i);
    store_run_in_tile(b, tile, &t, *runs++);
  }
  return runs;
}

static void stage_through_registers(pipeline *p, const shared_tile *tile, const expr *step) {
  fetch_tile(p, tile, step);
  store_tile(p, tile, p->fetched.items);
  p->fetched.count = 0;
}

void transfer_tile(pipeline *p, const shared_tile *tile, const expr *step) {
  if (tile->source.is_copied)
    copy_tile(p, tile, step, tile->stage);
  else
    stage_through_registers(p, tile, step);
}

/* The pipeline */

static bool has_copies(const pipeline *p) {
  return p->tiles[0]->source.is_copied || p->tiles[1]->source.is_copied;
}

/* A step past the end still commits its empty group, so that every wait counts alike. */
static void copy_step(const pipeline *p, const expr *step) {
  ir_builder *b = &p->variant->builder;
  begin_if(b, build_less(b, step, p->steps));
  for (int i = 0; i < 2; i++)
    if (p->tiles[i]->source.is_copied) copy_tile(p, p->tiles[i], step, expr_mod_int(step, p->stages));
  end_region(b);
  build_op(b, OP_ASYNC_COMMIT, NULL, 0);
}

static void wait_for_copies(ir_builder *b, int pending) {
  ir_set_int(build_op(b, OP_ASYNC_WAIT, NULL, 0), KEY_PENDING, pending);
}

static void fetch_step(pipeline *p, const expr *step) {
  p->fetched.count = 0;
  for (int i = 0; i < 2; i++)
    if (!p->tiles[i]->source.is_copied) fetch_tile(p, p->tiles[i], step);
}

static void fetch_first_step(pipeline *p) {
  ir_builder *b = &p->variant->builder;
  const expr *zero = ir_int(b->context, 0);
  if (expr_is_less(zero, p->steps)) {
    fetch_step(p, zero);
    return;
  }
  begin_if(b, build_less(b, zero, p->steps));
  fetch_step(p, zero);
  int count = (int)p->fetched.count;
  begin_else(b, p->fetched.items, count);
  VEC_FOR_EACH (run, &p->fetched) *run = build_zero(b, (*run)->type);
  const ir_op *branch = end_region_with(b, p->fetched.items, count);
  for (int i = 0; i < count; i++) p->fetched.items[i] = branch->results[i];
}

static void store_fetched(pipeline *p) {
  store_tile(p, p->tiles[1], store_tile(p, p->tiles[0], p->fetched.items));
  p->fetched.count = 0;
}

void start_pipeline(pipeline *p) {
  ir_builder *b = &p->variant->builder;
  bool copies_fixed = p->fixed && p->fixed->source.is_copied;
  if (copies_fixed) {
    transfer_tile(p, p->fixed, ir_int(b->context, 0));
    build_op(b, OP_ASYNC_COMMIT, NULL, 0);
  }
  int started = has_copies(p) ? p->stages - 1 : 0;
  for (int step = 0; step < started; step++) copy_step(p, ir_int(b->context, step));
  if (p->fixed && !copies_fixed) stage_through_registers(p, p->fixed, ir_int(b->context, 0));
  if (p->fetches_ahead) fetch_first_step(p);
  if (p->stores_late) store_fetched(p);
  if (copies_fixed) wait_for_copies(b, started);
}

static ir_value **with_fetched(const pipeline *p, ir_value *const *values, int count) {
  ir_value **all = ARENA_NEW(p->generator->context->arena, ir_value *, (size_t)count + p->fetched.count);
  memcpy(all, values, (size_t)count * sizeof(ir_value *));
  for (size_t i = 0; i < p->fetched.count; i++) all[(size_t)count + i] = p->fetched.items[i];
  return all;
}

const expr *begin_steps(pipeline *p, ir_value **values, int count) {
  ir_builder *b = &p->variant->builder;
  ir_value **carried = with_fetched(p, values, count), **runs = carried + count;
  const expr *step =
      begin_loop(b, ir_int(b->context, 0), p->steps, 1, carried, count + (int)p->fetched.count);
  memcpy(values, carried, (size_t)count * sizeof(ir_value *));
  if (has_copies(p)) wait_for_copies(b, p->stages - 2);
  for (int i = 0; i < 2; i++) {
    shared_tile *tile = p->tiles[i];
    tile->stage = expr_mod_int(step, tile->stages);
    if (tile->source.is_copied || p->stores_late) continue;
    if (p->fetches_ahead)
      runs = store_tile(p, tile, runs);
    else
      stage_through_registers(p, tile, step);
  }
  if (has_copies(p)) copy_step(p, expr_add_int(step, p->stages - 1));
  if (p->fetches_ahead) fetch_step(p, clamp_run(expr_add_int(step, 1), p->steps, 1));
  return step;
}

void end_steps(pipeline *p, ir_value **values, int count) {
  if (p->stores_late) store_fetched(p);
  ir_value **carried = with_fetched(p, values, count);
  end_loop(&p->variant->builder, carried, count + (int)p->fetched.count);
  memcpy(values, carried, (size_t)count * sizeof(ir_value *));
}

/* A pipeline that orders its own accesses */

static bool alternates(const pipeline *p) { return p->tiles[0]->source.alternates; }

/* Stores a run of the next step, and gives its registers to the step that follows those which are held. */
static void pass_run(pipeline *p, int side, const expr *step, int number) {
  shared_tile next = *p->tiles[side];
  const size_t first = (size_t)expr_mod_int(step, p->ahead)->constant * p->fetched.count / (size_t)p->ahead;
  ir_value **held = &p->fetched.items[first + (size_t)(side * transfer_count(p, p->tiles[0]) + number)];
  const transfer t = transfer_at(p, &next, clamp_run(expr_add_int(step, 1 + p->ahead), p->steps, 1), number);
  next.stage = expr_mod_int(expr_add_int(step, 1), next.stages);
  store_run_in_tile(&p->variant->builder, &next, &t, *held);
  *held = fetch_run(p, &next, &t);
}

void copy_ahead(pipeline *p, const expr *step, int share, int shares) {
  ir_builder *b = &p->variant->builder;
  const expr *later = expr_add_int(step, p->stages - 1);
  ir_value *exists = build_less(b, later, p->steps);
  for (int i = 0; i < 2; i++) {
    const int count = transfer_count(p, p->tiles[i]);
    for (int run = share * count / shares; run < (share + 1) * count / shares; run++)
      if (alternates(p))
        pass_run(p, i, step, run);
      else
        copy_run(p, p->tiles[i], later, expr_mod_int(later, p->stages), run, exists);
  }
  if (share == shares - 1 && !alternates(p)) build_op(b, OP_ASYNC_COMMIT, NULL, 0);
}

static void fetch_first_steps(pipeline *p) {
  for (int step = 0; step <= p->ahead; step++)
    for (int i = 0; i < 2; i++)
      fetch_tile(p, p->tiles[i], clamp_run(ir_int(p->generator->context, step), p->steps, 1));
  ir_value **rest = store_tile(p, p->tiles[1], store_tile(p, p->tiles[0], p->fetched.items));
  const size_t count = p->fetched.count - (size_t)(rest - p->fetched.items);
  p->fetched = (ir_value_list){rest, count, count};
}

void start_copies(pipeline *p) {
  for (int i = 0; i < 2; i++) ir_set_int(p->tiles[i]->buffer->op, KEY_ORDERED, 1);
  if (alternates(p)) {
    fetch_first_steps(p);
    return;
  }
  for (int step = 1 - p->stages; step < 0; step++) copy_ahead(p, ir_int(p->generator->context, step), 0, 1);
}

void turn_to_step(pipeline *p, const expr *step) {
  if (!alternates(p)) wait_for_copies(&p->variant->builder, p->stages - 2);
  build_op(&p->variant->builder, OP_BARRIER, NULL, 0);
  for (int i = 0; i < 2; i++) p->tiles[i]->stage = expr_mod_int(step, p->tiles[i]->stages);
}

void finish_copies(pipeline *p) {
  if (!alternates(p)) wait_for_copies(&p->variant->builder, 0);
}
