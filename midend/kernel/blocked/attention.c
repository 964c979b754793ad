/* The generator of tw.attention for workgroups of one thread. A workgroup owns some rows of the heads that
 * share their keys:
 *
 *   for each block of the keys that its rows see
 *     pack the keys and the values
 *     for each tile of rows
 *       in the first block, pack its queries
 *       scores = queries * keys                         over the keys that it sees; these stay in L1
 *       update each row's maximum and total; scores = exp(scores - maximum)
 *       outputs = outputs * exp(old maximum - maximum) + scores * values
 *       in the last block, run the epilogue on outputs / total
 *
 * A few rows would not repay the packing, and read the keys and the values in place. Where the op names a
 * product, packing also narrows the operands.
 * Values are never made integers, since a masked one would have a say in the scale of the others. */
#include "midend/kernel/blocked/attention.h"

#include "midend/ir/index.h"
#include "midend/schedule.h"

#include <math.h>

enum { MAX_BLOCK_KEYS = 256, MAX_BLOCK_ROWS = 400, MIN_BLOCK_ROWS = 50 };
/* In f32 a taller tile is no faster, and leaves more of the last one empty. */
enum { ENOUGH_ROWS = 8 };

static const expr *zero(const attention *a) { return ir_int(a->g->context, 0); }

static ir_element operand_type_of(const attention *a) { return product_element(a->tile.product); }
static bool takes_words(const attention *a) { return operand_type_of(a) == ELEMENT_I16; }
/* The keys, and up to a whole step of the product more, whose weights and values are 0. */
static const expr *padded_keys(const attention *a, span keys) {
  return expr_round_up(keys.count, product_depth(a->value_tile.product));
}

static const expr *row_of_slot(const attention *a, const expr *slot) {
  const expr *run = expr_div_int(slot, (int64_t)a->run_rows * a->members);
  return expr_add(expr_mul_int(run, a->run_rows), expr_mod_int(slot, a->run_rows));
}

core_space point_of_slot(const attention *a, const expr *slot) {
  const expr *row =
      expr_min(expr_add(a->own_rows.first, row_of_slot(a, slot)), expr_add_int(a->row_count, -1));
  core_space point = {.groups = {[GROUP_BATCH] = a->batch, [GROUP_ROWS] = {1, {row}}}};
  if (a->members == 1) return point;
  const expr **head = &point.groups[GROUP_BATCH].at[a->batch.count - 1];
  *head = expr_add(*head, expr_mod_int(expr_div_int(slot, a->run_rows), a->members));
  return point;
}

core_space shared_point(const attention *a, int region, const expr *key, const expr *position) {
  core_space point = {.groups = {[GROUP_BATCH] = a->batch, [GROUP_KEYS] = {1, {key}}}};
  point.groups[region == ATTENTION_KEY ? GROUP_DEPTH : GROUP_COLUMNS] = (dim_list){1, {position}};
  return point;
}

static ir_value *emit_region(ir_builder *b, const attention *a, int region, const core_space *point,
                             ir_value *sum) {
  ir_value *element = core_inline_region(b, a->op->regions[region], point, sum);
  return element ? build_float_cast(b, element, sum || takes_words(a) ? ELEMENT_F32 : operand_type_of(a))
                 : NULL;
}

ir_value *emit_for_slot(ir_builder *b, const attention *a, int region, const expr *slot, const expr *position,
                        ir_value *sum) {
  core_space point = point_of_slot(a, slot);
  point.groups[core_signature_of(a->op->regions[region]).groups[2]] = (dim_list){1, {position}};
  return emit_region(b, a, region, &point, sum);
}

static ir_value *emit_shared(ir_builder *b, const attention *a, int region, const expr *key,
                             const expr *position) {
  const core_space point = shared_point(a, region, key, position);
  return emit_region(b, a, region, &point, NULL);
}

static const expr *current_slot(const attention *a) { return expr_add(a->tile_row, a->row); }

static ir_value *square_query(ir_builder *b, const expr *k, const void *state) {
  const attention *a = state;
  ir_value *query = emit_for_slot(b, a, ATTENTION_QUERY, current_slot(a), k, NULL);
  return build_binary(b, OP_MULF, query, query);
}

static ir_value *pack_query(ir_builder *b, const expr *k, const void *state) {
  const attention *a = state;
  ir_value *query = emit_for_slot(b, a, ATTENTION_QUERY, current_slot(a), k, NULL);
  build_store(b, takes_words(a) ? build_word(b, query, a->scalar) : query, a->queries,
              (const expr *[]){expr_add(a->kept_row, a->row), k});
  return NULL;
}

static ir_value *key_element(ir_builder *b, const expr *key, const expr *k, const void *state) {
  return emit_shared(b, state, ATTENTION_KEY, key, k);
}

/* Keys past the end repeat the last one, so that a ragged panel is transposed as the others are. */
static ir_value *repeated_key_element(ir_builder *b, const expr *key, const expr *k, const void *state) {
  return key_element(b, expr_min(key, expr_add_int(((const attention *)state)->key_count, -1)), k, state);
}

static ir_value *value_element(ir_builder *b, const expr *column, const expr *key, const void *state) {
  const attention *a = state;
  if (expr_is_multiple(a->key_count, product_depth(a->value_tile.product)))
    return emit_shared(b, a, ATTENTION_VALUE, expr_add(a->block.first, key), column);
  const expr *existing = expr_min(key, expr_add_int(a->block.count, -1));
  ir_value *value = emit_shared(b, a, ATTENTION_VALUE, expr_add(a->block.first, existing), column);
  return build_select(b, build_less(b, key, a->block.count), value, build_zero(b, value->type));
}

static ir_value *value_in_window(ir_builder *b, const expr *column, const expr *key, const void *state) {
  return value_element(b, column, expr_add(((const attention *)state)->window.first, key), state);
}

static ir_value *read_query(ir_builder *b, int row, const expr *k, const void *state) {
  const attention *a = state;
  return build_load(b, a->queries, (const expr *[]){expr_add_int(a->kept_row, row), k});
}

static ir_value *read_key(ir_builder *b, int vector, const expr *lane, const expr *k, const void *state) {
  const attention *a = state;
  return load_from_panel(b, a->keys.panels, expr_add(a->window.first, a->panel), k,
                         expr_add_int(lane, (int64_t)vector * a->tile.lanes));
}

static ir_value *read_weight(ir_builder *b, int row, const expr *key, const void *state) {
  return build_load(b, ((const attention *)state)->weights, (const expr *[]){ir_int(b->context, row), key});
}

static ir_value *read_value(ir_builder *b, int vector, const expr *lane, const expr *key, const void *state) {
  const attention *a = state;
  return load_from_panel(b, a->values, a->panel, expr_add(a->window.first, key),
                         expr_add_int(lane, (int64_t)vector * a->tile.lanes));
}

ir_value *read_statistic(ir_builder *b, const attention *a, int which, const expr *row) {
  return build_load(b, a->statistics,
                    (const expr *[]){ir_int(b->context, which), expr_add(a->kept_row, row)});
}

void write_statistic(ir_builder *b, const attention *a, int which, const expr *row, ir_value *value) {
  build_store(b, value, a->statistics,
              (const expr *[]){ir_int(b->context, which), expr_add(a->kept_row, row)});
}

static ir_value *broadcast_statistic(ir_builder *b, const attention *a, int which, int row) {
  return build_broadcast(b, read_statistic(b, a, which, ir_int(b->context, row)), a->tile.lanes);
}

/* For the keys from the panel's first on. */
static void multiply_by_keys(ir_builder *b, const attention *a, int vectors) {
  const bool is_whole = vectors == a->tile.vectors;
  product_sums sums = start_tile(b, (tile_shape){a->tile.rows, vectors, a->tile.lanes, a->tile.product});
  multiply_into_tile(b, &sums, a->depth,
                     &(tile_operands){.lhs = read_query,
                                      .rhs = read_key,
                                      .prefetch = has_row_mask(a) ? prefetch_mask : NULL,
                                      .state = a,
                                      .is_rolled = !is_whole});
  register_tile tile = finish_tile(b, &sums);
  scale_columns(b, &tile, &a->keys, expr_add(a->window.first, a->panel));
  for (int i = 0; takes_words(a) && i < tile_sum_count(tile.shape); i++)
    tile.sums[i] =
        build_binary(b, OP_MULF, tile.sums[i], broadcast_statistic(b, a, STATISTIC_QUERY_STEP, i / vectors));
  store_tile(b, &tile, a->scores, zero(a), a->panel);
}

static void emit_scores(ir_builder *b, attention *a) {
  const int width = tile_columns(a->tile);
  const bool may_end_in_half =
      key_granule(a) < width && !expr_is_multiple(expr_round_up(a->window.count, width / 2), width);
  const expr *end = may_end_in_half ? expr_add_int(a->window.count, -width / 2) : a->window.count;
  a->panel = begin_for(b, zero(a), end, width);
  multiply_by_keys(b, a, a->tile.vectors);
  end_region(b);
  if (!may_end_in_half) return;
  a->panel = expr_round_up(expr_max_int(end, 0), width);
  begin_if(b, build_less(b, a->panel, a->window.count));
  multiply_by_keys(b, a, a->tile.vectors / 2);
  end_region(b);
}

static void add_weighted_values(ir_builder *b, attention *a) {
  a->panel = begin_for(b, zero(a), a->columns, tile_columns(a->tile));
  product_sums sums = start_tile(b, a->value_tile);
  multiply_into_tile(b, &sums, padded_keys(a, a->window),
                     &(tile_operands){.lhs = read_weight, .rhs = read_value, .state = a});
  register_tile tile = finish_tile(b, &sums);
  if (a->has_blocks) {
    const register_tile earlier = load_tile(b, a->tile, a->outputs, a->kept_row, a->panel);
    for (int i = 0; i < tile_sum_count(a->tile); i++)
      tile.sums[i] =
          build_fma(b, earlier.sums[i], broadcast_statistic(b, a, STATISTIC_CORRECTION, i / a->tile.vectors),
                    tile.sums[i]);
  }
  store_tile(b, &tile, a->outputs, a->kept_row, a->panel);
  end_region(b);
}

static void emit_row_tile(ir_builder *b, attention *a) {
  emit_scores(b, a);
  emit_online_softmax(b, a);
  add_weighted_values(b, a);
}

static void emit_rows_in_place(ir_builder *b, attention *a, panel_source keys, panel_source values) {
  keys.columns = (span){expr_add(a->block.first, a->window.first), a->window.count};
  multiply_in_place(b, &(row_product){a, keys, a->queries, a->scores, a->kept_row, zero(a), NULL, false});
  emit_online_softmax(b, a);
  ir_value *corrections[MAX_SHARING_HEADS];
  for (int i = 0; i < a->tile.rows; i++)
    corrections[i] = read_statistic(b, a, STATISTIC_CORRECTION, ir_int(b->context, i));
  values.element = value_in_window;
  values.depth = a->window.count;
  multiply_in_place(b, &(row_product){a, values, a->scores, a->outputs, zero(a), a->kept_row,
                                      a->has_blocks ? corrections : NULL, true});
}

static void start_rows(ir_builder *b, attention *a) {
  const ir_type *real = ir_scalar_type(b->context, ELEMENT_F32);
  a->row = begin_for(b, zero(a), ir_int(b->context, a->tile.rows), 1);
  if (takes_words(a)) {
    ir_value *squares = build_zero(b, ir_vector_type(b->context, ELEMENT_F32, a->tile.lanes));
    squares = emit_reducing_sweep(b, a->depth, OP_ADDF, squares, (element_emitter){square_query, a});
    const word_scale scale =
        build_word_scale(b, build_lane_reduction(b, OP_ADDF, squares), a->depth, WORD_NORM);
    write_statistic(b, a, STATISTIC_QUERY_STEP, a->row, scale.step);
    a->scalar = scale.inverse;
  }
  emit_sweep(b, zero(a), a->depth, lanes_dividing(a->g->target, a->depth, 4),
             (element_emitter){pack_query, a});
  if (a->has_blocks) {
    write_statistic(b, a, STATISTIC_MAXIMUM, a->row, build_float(b, real, -INFINITY));
    write_statistic(b, a, STATISTIC_TOTAL, a->row, build_zero(b, real));
    register_tile zeros = build_zero_tile(b, (tile_shape){1, a->tile.vectors, a->tile.lanes, NULL});
    store_tile(b, &zeros, a->outputs, expr_add(a->kept_row, a->row),
               begin_for(b, zero(a), a->columns, tile_columns(a->tile)));
    end_region(b);
  }
  end_region(b);
}

static ir_value *finish_element(ir_builder *b, const expr *column, const void *state) {
  const attention *a = state;
  ir_value *sum = build_load(b, a->outputs, (const expr *[]){expr_add(a->kept_row, a->row), column});
  if (!a->is_partial)
    sum = build_select(b, a->is_zero_row, build_zero(b, sum->type), build_binary(b, OP_MULF, sum, a->scalar));
  return emit_for_slot(b, a, ATTENTION_EPILOGUE, current_slot(a), column, sum);
}

static void finish_rows(ir_builder *b, attention *a) {
  a->row = begin_for(b, zero(a), ir_int(b->context, a->tile.rows), 1);
  begin_if(b, build_less(b, row_of_slot(a, current_slot(a)), a->own_rows.count));
  ir_value *total = read_statistic(b, a, STATISTIC_TOTAL, a->row);
  a->scalar = build_binary(b, OP_DIVF, build_float(b, total->type, 1), total);
  a->is_zero_row = is_zero_row(b, a->op, total);
  for (int i = 0; a->is_partial && i < PARTIAL_COLUMNS; i++)
    emit_for_slot(b, a, ATTENTION_EPILOGUE, current_slot(a), expr_add_int(a->columns, i),
                  i == PARTIAL_TOTAL ? total : read_statistic(b, a, STATISTIC_MAXIMUM, a->row));
  emit_sweep(b, zero(a), a->columns, lanes_dividing(a->g->target, a->columns, 2),
             (element_emitter){finish_element, a});
  end_region(b);
  end_region(b);
}

static void emit_block(ir_builder *b, attention *a) {
  panel_source keys = {key_element,  a,        a->block,
                       a->key_count, a->depth, is_depth_contiguous(a->op->regions[ATTENTION_KEY])};
  const panel_source values = {value_element,
                               a,
                               {zero(a), a->columns},
                               a->columns,
                               padded_keys(a, a->block),
                               is_depth_contiguous(a->op->regions[ATTENTION_VALUE])};
  if (a->is_tiled) {
    if (keys.is_depth_contiguous && !expr_is_multiple(a->key_count, tile_columns(a->tile))) {
      keys.element = repeated_key_element;
      keys.column_limit = expr_round_up(a->key_count, tile_columns(a->tile));
    }
    pack_scaled_panels(b, &a->keys, &keys);
    pack_panels(b, a->values, a->value_tile, &values);
  }
  a->tile_row = begin_for(b, zero(a), slot_count(a), a->tile.rows);
  a->kept_row = a->has_blocks ? a->tile_row : zero(a);
  begin_if(b, a->is_first_block);
  start_rows(b, a);
  end_region(b);
  a->window = window_of_tile(b, a);
  const bool may_skip = a->ranges && a->has_blocks;
  if (may_skip) begin_if(b, build_less(b, zero(a), a->window.count));
  if (a->is_tiled)
    emit_row_tile(b, a);
  else
    emit_rows_in_place(b, a, keys, values);
  if (may_skip) end_region(b);
  begin_if(b, a->is_last_block);
  finish_rows(b, a);
  end_region(b);
  end_region(b);
}

static void allocate_scratch(variant *v, attention *a) {
  int64_t width = tile_columns(a->tile), columns = expr_round_up(a->columns, width)->constant;
  const int64_t all_slots = a->block_rows * a->members, slots = a->has_blocks ? all_slots : a->tile.rows;
  a->ranges = skips_keys(a) ? scratch_ranges(v, all_slots / a->tile.rows) : NULL;
  a->queries = scratch_rows(v, operand_type_of(a), slots, a->depth->constant);
  if (a->is_tiled) {
    a->keys = scratch_scaled_panels(v, a->block_keys, a->depth->constant, a->tile);
    a->values = scratch_panels(v, columns, a->block_keys, a->value_tile);
  }
  a->scores = scratch_rows(v, ELEMENT_F32, a->tile.rows, a->block_keys + width);
  a->weights =
      a->value_tile.product ? scratch_rows(v, operand_type_of(a), a->tile.rows, a->block_keys) : a->scores;
  a->outputs = scratch_rows(v, ELEMENT_F32, slots, columns);
  a->statistics = scratch_rows(v, ELEMENT_F32, STATISTIC_COUNT, slots);
}

/* Each block of rows packs the keys and values again, so rows are split only as far as the device needs. */
static const expr *count_row_blocks(const attention *a, const expr *groups) {
  if (!a->is_tiled) return expr_min_int(a->row_count, 1);
  const expr *fewest = expr_ceil_div_int(a->row_count, a->block_rows);
  const int64_t fewest_groups = expr_is_constant(groups) ? groups->constant : groups->divisor;
  if (fewest_groups < 1 || chosen_or(a->g->op, CHOICE_BLOCK_ROWS, 0)) return fewest;
  const int64_t filling = (a->g->target->compute_units / 2 + fewest_groups - 1) / fewest_groups;
  const int64_t least_runs = (MIN_BLOCK_ROWS - 1) / (a->members * a->run_rows) + 1;
  const expr *most = expr_ceil_div_int(a->row_count, least_runs * a->run_rows);
  return filling > 1 ? expr_max(fewest, expr_min_int(most, filling)) : fewest;
}

static void choose_blocks(attention *a) {
  const int64_t width = tile_columns(a->tile);
  int64_t rows = (chosen_or(a->g->op, CHOICE_BLOCK_ROWS, MAX_BLOCK_ROWS) + a->members - 1) / a->members;
  a->block_rows = a->is_tiled ? (rows + a->run_rows - 1) / a->run_rows * a->run_rows : FEW_QUERIES;
  int64_t keys = a->is_tiled ? chosen_or(a->g->op, CHOICE_BLOCK_COLUMNS, MAX_BLOCK_KEYS) : MAX_BLOCK_KEYS;
  if (a->key_count->max < keys) keys = a->key_count->max;
  a->block_keys = (keys + width - (keys > 0)) / width * width;
  a->has_blocks = a->key_count->max > a->block_keys;
}

static dim_list batch_of_group(const attention *a, const dim_list *groups, const expr *group) {
  dim_list batch = dim_list_delinearize(groups, group);
  if (a->members > 1) batch.at[batch.count - 1] = expr_mul_int(batch.at[batch.count - 1], a->members);
  return batch;
}

/* There is always one, since it starts and finishes the rows. */
static void begin_blocks(ir_builder *b, attention *a) {
  const key_range seen = emit_ranges(b, a);
  const expr *count = expr_max_int(expr_sub(seen.end, seen.first), 0);
  const expr *blocks =
      a->has_blocks ? expr_max_int(expr_ceil_div_int(count, a->block_keys), 1) : ir_int(b->context, 1);
  const expr *number = begin_for(b, zero(a), blocks, 1);
  a->block = block_of(count, number, a->block_keys);
  a->block.first = expr_add(a->block.first, seen.first);
  a->is_first_block = build_less(b, number, ir_int(b->context, 1));
  a->is_last_block = build_less(b, expr_add_int(blocks, -2), number);
}

static void generate_variant(generator *g, attention a, const expr *guard) {
  dim_list groups = g->space.groups[GROUP_BATCH];
  const int last = groups.count - 1;
  if (a.members > 1) groups.at[last] = expr_div_int(groups.at[last], a.members);
  const expr *heads = dim_list_product(g->context, &groups);
  a.value_tile = a.tile;
  if (takes_words(&a)) a.value_tile.product = NULL;
  a.run_rows = a.is_tiled ? a.tile.rows : 1;
  choose_blocks(&a);
  const expr *row_blocks = count_row_blocks(&a, heads);

  variant v = begin_variant(g, a.is_tiled ? "tiled" : "row", guard, expr_mul(heads, row_blocks), 1);
  ir_builder *b = &v.builder;
  a.op = v.op;
  allocate_scratch(&v, &a);
  a.batch = batch_of_group(&a, &groups, a.is_tiled ? expr_div(v.workgroup, row_blocks) : v.workgroup);
  /* Later rows tend to see more keys, and threads end closer together if the long workgroups go first. */
  const expr *share = expr_sub(expr_add_int(row_blocks, -1), expr_mod(v.workgroup, row_blocks));
  a.own_rows = a.is_tiled ? even_share(a.row_count, share, row_blocks, a.run_rows)
                          : (span){zero(&a), expr_min_int(a.row_count, FEW_QUERIES)};
  begin_blocks(b, &a);
  if (a.is_tiled) {
    const expr *next = select_index(b, a.is_last_block, expr_add_int(v.workgroup, 1), v.workgroup);
    a.next_batch = batch_of_group(&a, &groups, expr_div(expr_max_int(next, 0), row_blocks));
    a.next_key = select_index(b, a.is_last_block, zero(&a), expr_add_int(a.block.first, a.block_keys));
  }
  emit_block(b, &a);
  end_region(b);
}

void generate_blocked_attention(generator *g) {
  const dim_list *groups = g->space.groups;
  attention a = {.g = g,
                 .is_tiled = true,
                 .members = heads_sharing_keys(g->op),
                 .is_partial = ir_get_attr(g->op, KEY_PARTIAL),
                 .row_count = groups[GROUP_ROWS].at[0],
                 .key_count = groups[GROUP_KEYS].at[0],
                 .depth = groups[GROUP_DEPTH].at[0],
                 .columns = groups[GROUP_COLUMNS].at[0]};
  if (!expr_is_constant(a.depth) || !expr_is_constant(a.columns))
    ir_fail(g->op, TW_UNSUPPORTED, "tw.attention needs a constant depth and constant columns");
  if (ir_get_attr(g->op, KEY_WEIGHT_STEP)) ir_fail(g->op, TW_UNSUPPORTED, "'weight_step' needs Tensor Cores");
  if (a.is_partial) a.columns = expr_add_int(a.columns, -PARTIAL_COLUMNS);
  a.tile = choose_tile(g->target, named_product(g->op, g->target), ir_int(g->context, MAX_BLOCK_ROWS),
                       ir_int(g->context, MAX_BLOCK_KEYS));
  bool has_many_rows = a.row_count->max > FEW_QUERIES;
  if (a.row_count->min <= FEW_QUERIES) {
    attention few = a;
    few.is_tiled = false;
    few.tile.rows = most_rows_in_place(g->target);
    while (few.members % few.tile.rows) few.tile.rows--;
    few.tile.product = NULL;
    generate_variant(g, few, has_many_rows ? expr_sub(ir_int(g->context, FEW_QUERIES), a.row_count) : NULL);
  }
  if (!a.tile.product && a.tile.rows > ENOUGH_ROWS) a.tile.rows = ENOUGH_ROWS;
  if (has_many_rows) generate_variant(g, a, NULL);
}
