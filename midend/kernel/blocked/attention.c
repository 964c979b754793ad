/* The generator of tw.attention for workgroups of one thread. A workgroup owns some rows of one head:
 *
 *   pack the queries
 *   for each block of keys
 *     pack the keys and the values
 *     for each tile of rows
 *       scores = queries * keys                         a few rows, which stay in L1
 *       update each row's maximum and total; scores = exp(scores - maximum)
 *       outputs = outputs * exp(old maximum - maximum) + scores * values
 *   run the epilogue on outputs / total
 *
 * A few rows, as when decoding, would not repay the packing. Each then has a workgroup of its own, which
 * reads the keys and the values in place. Where the op names a product, packing also narrows the operands.
 * Values are never made integers, since a masked one would have a say in the scale of the others. */
#include "midend/kernel/blocked/sweep.h"
#include "midend/kernel/blocked/word_scales.h"
#include "midend/schedule.h"

#include <math.h>

enum { MAX_BLOCK_KEYS = 256, MAX_BLOCK_ROWS = 400, MIN_BLOCK_ROWS = 50, FEW_ROWS = 3 };
enum {
  STATISTIC_MAXIMUM,
  STATISTIC_TOTAL,
  STATISTIC_CORRECTION,
  STATISTIC_BLOCK,
  STATISTIC_QUERY_STEP,
  STATISTIC_COUNT
};

typedef struct attention {
  const generator *g;
  const ir_op *op;
  tile_shape tile, value_tile; /* they differ only in the product */
  int64_t block_rows, block_keys;
  const expr *row_count, *key_count, *depth, *columns;
  ir_value *queries, *scores, *weights, *outputs, *statistics;
  scaled_panels keys;
  ir_value *values;
  dim_list batch;
  span own_rows, block; /* the workgroup's rows, and the block of keys */
  const expr *tile_row, *panel;
  const expr *row;  /* within the tile, or within the workgroup when packing and finishing */
  ir_value *scalar; /* what the current sweep subtracts or multiplies by */
  ir_value *is_zero_row;
} attention;

static const expr *zero(const attention *a) { return ir_int(a->g->context, 0); }

static ir_element operand_type_of(const attention *a) { return product_element(a->tile.product); }
static bool takes_words(const attention *a) { return operand_type_of(a) == ELEMENT_I16; }
/* The block's keys, and up to a whole step of the product more, whose weights and values are 0. */
static const expr *padded_keys(const attention *a) {
  return expr_round_up(a->block.count, product_depth(a->value_tile.product));
}

static ir_value *emit_region(ir_builder *b, const attention *a, int region, const expr *first,
                             const expr *second, ir_value *sum) {
  core_signature signature = core_signature_of(a->op->regions[region]);
  core_space point = {.groups[GROUP_BATCH] = a->batch};
  point.groups[signature.groups[1]] = (dim_list){1, {first}};
  point.groups[signature.groups[2]] = (dim_list){1, {second}};
  ir_value *element = core_inline_region(b, a->op->regions[region], &point, sum);
  return element ? build_float_cast(b, element, sum || takes_words(a) ? ELEMENT_F32 : operand_type_of(a))
                 : NULL;
}

/* Rows past the end repeat the last one, so that whole tiles can be computed. */
static const expr *row_of_slot(const attention *a, const expr *slot) {
  return expr_min(expr_add(a->own_rows.first, slot), expr_add_int(a->row_count, -1));
}

static ir_value *square_query(ir_builder *b, const expr *k, const void *state) {
  const attention *a = state;
  ir_value *query = emit_region(b, a, ATTENTION_QUERY, row_of_slot(a, a->row), k, NULL);
  return build_binary(b, OP_MULF, query, query);
}

static ir_value *pack_query(ir_builder *b, const expr *k, const void *state) {
  const attention *a = state;
  ir_value *query = emit_region(b, a, ATTENTION_QUERY, row_of_slot(a, a->row), k, NULL);
  build_store(b, takes_words(a) ? build_word(b, query, a->scalar) : query, a->queries,
              (const expr *[]){a->row, k});
  return NULL;
}

static ir_value *key_element(ir_builder *b, const expr *key, const expr *k, const void *state) {
  return emit_region(b, state, ATTENTION_KEY, key, k, NULL);
}

static ir_value *value_element(ir_builder *b, const expr *column, const expr *key, const void *state) {
  const attention *a = state;
  if (expr_is_multiple(a->key_count, product_depth(a->value_tile.product)))
    return emit_region(b, a, ATTENTION_VALUE, column, expr_add(a->block.first, key), NULL);
  const expr *existing = expr_min(key, expr_add_int(a->block.count, -1));
  ir_value *value = emit_region(b, a, ATTENTION_VALUE, column, expr_add(a->block.first, existing), NULL);
  return build_select(b, build_less(b, key, a->block.count), value, build_zero(b, value->type));
}

static ir_value *read_query(ir_builder *b, int row, const expr *k, const void *state) {
  const attention *a = state;
  return build_load(b, a->queries, (const expr *[]){expr_add_int(a->tile_row, row), k});
}

static ir_value *read_key(ir_builder *b, int vector, const expr *lane, const expr *k, const void *state) {
  const attention *a = state;
  return load_from_panel(b, a->keys.panels, a->panel, k, expr_add_int(lane, (int64_t)vector * a->tile.lanes));
}

static ir_value *read_weight(ir_builder *b, int row, const expr *key, const void *state) {
  return build_load(b, ((const attention *)state)->weights, (const expr *[]){ir_int(b->context, row), key});
}

static ir_value *read_value(ir_builder *b, int vector, const expr *lane, const expr *key, const void *state) {
  const attention *a = state;
  return load_from_panel(b, a->values, a->panel, key, expr_add_int(lane, (int64_t)vector * a->tile.lanes));
}

static ir_value *load_statistic(ir_builder *b, const attention *a, int which, const expr *slot) {
  return build_load(b, a->statistics, (const expr *[]){ir_int(b->context, which), slot});
}

static void store_statistic(ir_builder *b, const attention *a, int which, const expr *slot, ir_value *value) {
  build_store(b, value, a->statistics, (const expr *[]){ir_int(b->context, which), slot});
}

static ir_value *modify_score(ir_builder *b, const expr *key, const void *state) {
  const attention *a = state;
  const expr *at[] = {a->row, key}, *row = row_of_slot(a, expr_add(a->tile_row, a->row));
  ir_value *score =
      emit_region(b, a, ATTENTION_SCORE, row, expr_add(a->block.first, key), build_load(b, a->scores, at));
  build_store(b, score, a->scores, at);
  return score;
}

static ir_value *exponentiate_score(ir_builder *b, const expr *key, const void *state) {
  const attention *a = state;
  const expr *at[] = {a->row, key};
  ir_value *weight =
               build_unary(b, OP_EXP, build_binary(b, OP_SUBF, build_load(b, a->scores, at), a->scalar)),
           *stored = weight;
  if (a->tile.product) ir_set_int(weight->op, KEY_APPROXIMATE, 1);
  if (operand_type_of(a) == ELEMENT_BF16) {
    stored = build_cast(b, OP_TRUNCF, weight, ELEMENT_BF16);
    ir_set_int(stored->op, KEY_FLUSHES, 1);
  }
  build_store(b, stored, a->weights, at);
  return weight;
}

/* For a tile of sums of words, which scale_columns has made floats. */
static void scale_rows(ir_builder *b, const attention *a, register_tile *tile) {
  for (int i = 0; takes_words(a) && i < tile_sum_count(a->tile); i++) {
    ir_value *step =
        load_statistic(b, a, STATISTIC_QUERY_STEP, expr_add_int(a->tile_row, i / a->tile.vectors));
    tile->sums[i] = build_binary(b, OP_MULF, tile->sums[i], build_broadcast(b, step, a->tile.lanes));
  }
}

static ir_value *reduce_scores(ir_builder *b, const attention *a, ir_opcode combiner,
                               ir_value *(*emit)(ir_builder *, const expr *, const void *)) {
  ir_value *totals = build_identity(b, combiner == OP_ADDF ? OP_ADDF : OP_MAXIMUMF,
                                    ir_vector_type(b->context, ELEMENT_F32, tile_columns(a->tile)));
  totals = emit_reducing_sweep(b, a->block.count, combiner, totals, (element_emitter){emit, a});
  return build_lane_reduction(b, combiner, totals);
}

/* Subtracting 0 from a row that is all -inf so far gives weights of 0, and no NaN. */
static ir_value *finite_or_zero(ir_builder *b, ir_value *maximum) {
  ir_value *is_masked = build_cmpf(b, CMPF_OEQ, maximum, build_float(b, maximum->type, -INFINITY));
  return build_select(b, is_masked, build_zero(b, maximum->type), maximum);
}

static ir_value *update_maximum(ir_builder *b, const expr *row, const void *state) {
  const attention *a = state;
  const expr *slot = expr_add(a->tile_row, row);
  ir_value *old = load_statistic(b, a, STATISTIC_MAXIMUM, slot);
  ir_value *maximum = build_binary(b, OP_MAXIMUMF, old, load_statistic(b, a, STATISTIC_BLOCK, slot));
  ir_value *subtracted = finite_or_zero(b, maximum);
  store_statistic(b, a, STATISTIC_MAXIMUM, slot, maximum);
  store_statistic(b, a, STATISTIC_BLOCK, slot, subtracted);
  store_statistic(b, a, STATISTIC_CORRECTION, slot,
                  build_unary(b, OP_EXP, build_binary(b, OP_SUBF, old, subtracted)));
  return NULL;
}

/* The maximum may miss a NaN among the scores, but that one's weight and the row's total are NaN all the
 * same. */
static void emit_online_softmax(ir_builder *b, attention *a) {
  const expr *height = ir_int(b->context, a->tile.rows);
  a->row = begin_for(b, zero(a), height, 1);
  ir_value *greatest =
      reduce_scores(b, a, a->g->target->has_nan_min_max ? OP_MAXIMUMF : LOOSE_MAXIMUM, modify_score);
  store_statistic(b, a, STATISTIC_BLOCK, expr_add(a->tile_row, a->row), greatest);
  end_region(b);
  emit_sweep(b, zero(a), height, a->tile.rows == 1 ? 1 : a->tile.lanes, (element_emitter){update_maximum, a});

  a->row = begin_for(b, zero(a), height, 1);
  const expr *slot = expr_add(a->tile_row, a->row);
  a->scalar = load_statistic(b, a, STATISTIC_BLOCK, slot);
  ir_value *added = reduce_scores(b, a, OP_ADDF, exponentiate_score),
           *total = load_statistic(b, a, STATISTIC_TOTAL, slot);
  store_statistic(b, a, STATISTIC_TOTAL, slot,
                  build_fma(b, total, load_statistic(b, a, STATISTIC_CORRECTION, slot), added));
  for (int i = 0; padded_keys(a) != a->block.count && i < product_depth(a->value_tile.product) - 1; i++)
    build_store(b, build_zero(b, ir_scalar_type(b->context, operand_type_of(a))), a->weights,
                (const expr *[]){a->row, expr_add_int(a->block.count, i)});
  end_region(b);
}

static void emit_row_tile(ir_builder *b, attention *a) {
  a->panel = begin_for(b, zero(a), a->block.count, tile_columns(a->tile));
  product_sums sums = start_tile(b, a->tile);
  multiply_into_tile(b, &sums, a->depth, &(tile_operands){.lhs = read_query, .rhs = read_key, .state = a});
  register_tile tile = finish_tile(b, &sums);
  scale_columns(b, &tile, &a->keys, a->panel);
  scale_rows(b, a, &tile);
  store_tile(b, &tile, a->scores, zero(a), a->panel);
  end_region(b);

  emit_online_softmax(b, a);

  a->panel = begin_for(b, zero(a), a->columns, tile_columns(a->tile));
  sums = start_tile(b, a->value_tile);
  multiply_into_tile(b, &sums, padded_keys(a),
                     &(tile_operands){.lhs = read_weight, .rhs = read_value, .state = a});
  tile = finish_tile(b, &sums);
  register_tile earlier = load_tile(b, a->tile, a->outputs, a->tile_row, a->panel);
  for (int i = 0; i < tile_sum_count(a->tile); i++) {
    ir_value *correction =
        load_statistic(b, a, STATISTIC_CORRECTION, expr_add_int(a->tile_row, i / a->tile.vectors));
    tile.sums[i] = build_fma(b, earlier.sums[i], build_broadcast(b, correction, a->tile.lanes), tile.sums[i]);
  }
  store_tile(b, &tile, a->outputs, a->tile_row, a->panel);
  end_region(b);
}

/* results[i] = the sum over k of vector[k] * matrix(i, k), added to results[i] * scale unless that is NULL.
 */
typedef struct row_product {
  panel_source matrix;
  ir_value *vector, *results, *scale;
  const expr *result; /* the one being summed along the depth */
} row_product;

static ir_value *product_term(ir_builder *b, const expr *k, const void *state) {
  const row_product *p = state;
  ir_value *element = p->matrix.element(b, expr_add(p->matrix.columns.first, p->result), k, p->matrix.state);
  return build_binary(b, OP_MULF, build_load(b, p->vector, (const expr *[]){ir_int(b->context, 0), k}),
                      element);
}

static void store_result(ir_builder *b, const row_product *p, ir_value *sum) {
  const expr *at[] = {ir_int(b->context, 0), p->result};
  build_store(b, p->scale ? build_fma(b, build_load(b, p->results, at), p->scale, sum) : sum, p->results, at);
}

static ir_value *sum_in_lane(ir_builder *b, const expr *result, const void *state) {
  row_product p = *(const row_product *)state;
  p.result = result;
  ir_value *sum = build_zero(b, ir_scalar_type(b->context, ELEMENT_F32));
  const expr *k = begin_loop(b, ir_int(b->context, 0), p.matrix.depth, 1, &sum, 1);
  sum = build_accumulation(b, OP_ADDF, sum, product_term(b, k, &p));
  end_loop(b, &sum, 1);
  store_result(b, &p, sum);
  return NULL;
}

static void multiply_row(ir_builder *b, const attention *a, row_product p) {
  const expr *count = p.matrix.columns.count;
  if (!p.matrix.is_depth_contiguous) {
    int width = expr_is_constant(count) ? lanes_dividing(a->g->target, count, 8) : 4 * a->tile.lanes;
    emit_sweep(b, zero(a), count, width, (element_emitter){sum_in_lane, &p});
    return;
  }
  p.result = begin_for(b, zero(a), count, 1);
  int width = lanes_dividing(a->g->target, p.matrix.depth, 2);
  ir_value *sums = build_zero(b, ir_vector_type(b->context, ELEMENT_F32, width));
  sums = emit_reducing_sweep(b, p.matrix.depth, OP_ADDF, sums, (element_emitter){product_term, &p});
  store_result(b, &p, build_lane_reduction(b, OP_ADDF, sums));
  end_region(b);
}

static void emit_block(ir_builder *b, attention *a) {
  const panel_source keys = {key_element,  a,        a->block,
                             a->key_count, a->depth, is_depth_contiguous(a->op->regions[ATTENTION_KEY])};
  const panel_source values = {value_element,         a,
                               {zero(a), a->columns}, a->columns,
                               padded_keys(a),        is_depth_contiguous(a->op->regions[ATTENTION_VALUE])};
  if (a->tile.rows > 1) {
    pack_scaled_panels(b, &a->keys, &keys);
    pack_panels(b, a->values, a->value_tile, &values);
    a->tile_row = begin_for(b, zero(a), a->own_rows.count, a->tile.rows);
    emit_row_tile(b, a);
    end_region(b);
    return;
  }
  a->tile_row = zero(a);
  multiply_row(b, a, (row_product){keys, a->queries, a->scores, NULL, NULL});
  emit_online_softmax(b, a);
  ir_value *correction = load_statistic(b, a, STATISTIC_CORRECTION, zero(a));
  multiply_row(b, a, (row_product){values, a->scores, a->outputs, correction, NULL});
}

static void start_rows(ir_builder *b, attention *a) {
  const ir_type *real = ir_scalar_type(b->context, ELEMENT_F32);
  a->row = begin_for(b, zero(a), expr_round_up(a->own_rows.count, a->tile.rows), 1);
  if (takes_words(a)) {
    ir_value *squares = build_zero(b, ir_vector_type(b->context, ELEMENT_F32, a->tile.lanes));
    squares = emit_reducing_sweep(b, a->depth, OP_ADDF, squares, (element_emitter){square_query, a});
    const word_scale scale =
        build_word_scale(b, build_lane_reduction(b, OP_ADDF, squares), a->depth, WORD_NORM);
    store_statistic(b, a, STATISTIC_QUERY_STEP, a->row, scale.step);
    a->scalar = scale.inverse;
  }
  emit_sweep(b, zero(a), a->depth, lanes_dividing(a->g->target, a->depth, 4),
             (element_emitter){pack_query, a});
  store_statistic(b, a, STATISTIC_MAXIMUM, a->row, build_float(b, real, -INFINITY));
  store_statistic(b, a, STATISTIC_TOTAL, a->row, build_zero(b, real));
  register_tile zeros = build_zero_tile(b, (tile_shape){1, a->tile.vectors, a->tile.lanes, NULL});
  store_tile(b, &zeros, a->outputs, a->row, begin_for(b, zero(a), a->columns, tile_columns(a->tile)));
  end_region(b);
  end_region(b);
}

static ir_value *finish_element(ir_builder *b, const expr *column, const void *state) {
  const attention *a = state;
  ir_value *sum =
      build_binary(b, OP_MULF, build_load(b, a->outputs, (const expr *[]){a->row, column}), a->scalar);
  sum = build_select(b, a->is_zero_row, build_zero(b, sum->type), sum);
  return emit_region(b, a, ATTENTION_EPILOGUE, expr_add(a->own_rows.first, a->row), column, sum);
}

static void finish_rows(ir_builder *b, attention *a) {
  a->row = begin_for(b, zero(a), a->own_rows.count, 1);
  ir_value *total = load_statistic(b, a, STATISTIC_TOTAL, a->row);
  a->scalar = build_binary(b, OP_DIVF, build_float(b, total->type, 1), total);
  zeroed_rows zeroed = ir_get_int(a->op, KEY_ZERO_MASKED_ROWS, ZERO_NO_ROWS);
  a->is_zero_row =
      zeroed ? build_cmpf(b, zeroed == ZERO_NAN_ROWS ? CMPF_UEQ : CMPF_OEQ, total, build_zero(b, total->type))
             : build_less(b, a->key_count, ir_int(b->context, 1));
  emit_sweep(b, zero(a), a->columns, lanes_dividing(a->g->target, a->columns, 2),
             (element_emitter){finish_element, a});
  end_region(b);
}

static void allocate_scratch(variant *v, attention *a) {
  int64_t width = tile_columns(a->tile), columns = expr_round_up(a->columns, width)->constant;
  a->queries = scratch_rows(v, operand_type_of(a), a->block_rows, a->depth->constant);
  if (a->tile.rows > 1) {
    a->keys = scratch_scaled_panels(v, a->block_keys, a->depth->constant, a->tile);
    a->values = scratch_panels(v, columns, a->block_keys, a->value_tile);
  }
  a->scores = scratch_rows(v, ELEMENT_F32, a->tile.rows, a->block_keys);
  a->weights = a->value_tile.product
                   ? scratch_rows(v, operand_type_of(a), a->tile.rows, a->block_keys + a->tile.product->k)
                   : a->scores;
  a->outputs = scratch_rows(v, ELEMENT_F32, a->block_rows, columns);
  a->statistics = scratch_rows(v, ELEMENT_F32, STATISTIC_COUNT, a->block_rows);
}

/* Each block of rows packs the keys and values again, so rows are split only as far as the device needs. */
static void choose_blocks(attention *a, const expr *heads) {
  int64_t rows = expr_estimate(a->row_count), most_rows = MAX_BLOCK_ROWS, width = tile_columns(a->tile);
  int64_t fewest_heads = expr_is_constant(heads) ? heads->constant : heads->divisor;
  while (most_rows / 2 >= MIN_BLOCK_ROWS &&
         2 * fewest_heads * ((rows + most_rows - 1) / most_rows) < a->g->target->compute_units)
    most_rows /= 2;
  most_rows = chosen_or(a->g->op, CHOICE_BLOCK_ROWS, most_rows);
  a->block_rows = a->tile.rows == 1 ? 1 : (most_rows + a->tile.rows - 1) / a->tile.rows * a->tile.rows;
  int64_t keys =
      a->tile.rows == 1 ? MAX_BLOCK_KEYS : chosen_or(a->g->op, CHOICE_BLOCK_COLUMNS, MAX_BLOCK_KEYS);
  if (a->key_count->max < keys) keys = a->key_count->max;
  a->block_keys = (keys + width - (keys > 0)) / width * width;
}

static void generate_variant(generator *g, attention a, const expr *guard) {
  const dim_list *batch = &g->space.groups[GROUP_BATCH];
  const expr *heads = dim_list_product(g->context, batch);
  a.value_tile = a.tile;
  if (takes_words(&a)) a.value_tile.product = NULL;
  choose_blocks(&a, heads);
  const expr *row_blocks = expr_ceil_div_int(a.row_count, a.block_rows);

  variant v = begin_variant(g, a.tile.rows == 1 ? "row" : "tiled", guard, expr_mul(heads, row_blocks), 1);
  ir_builder *b = &v.builder;
  a.op = v.op;
  allocate_scratch(&v, &a);
  a.batch = dim_list_delinearize(batch, expr_div(v.workgroup, row_blocks));
  const expr *share = expr_mod(v.workgroup, row_blocks);
  a.own_rows = a.tile.rows == 1 ? (span){share, ir_int(g->context, 1)}
                                : even_share(a.row_count, share, row_blocks, a.tile.rows);
  start_rows(b, &a);
  a.block = block_of(a.key_count, begin_for(b, zero(&a), expr_ceil_div_int(a.key_count, a.block_keys), 1),
                     a.block_keys);
  emit_block(b, &a);
  end_region(b);
  finish_rows(b, &a);
}

void generate_blocked_attention(generator *g) {
  const dim_list *groups = g->space.groups;
  attention a = {.g = g,
                 .row_count = groups[GROUP_ROWS].at[0],
                 .key_count = groups[GROUP_KEYS].at[0],
                 .depth = groups[GROUP_DEPTH].at[0],
                 .columns = groups[GROUP_COLUMNS].at[0]};
  if (!expr_is_constant(a.depth) || !expr_is_constant(a.columns))
    ir_fail(g->op, TW_UNSUPPORTED, "tw.attention needs a constant depth and constant columns");
  a.tile = choose_tile(g->target, named_product(g), ir_int(g->context, MAX_BLOCK_ROWS),
                       ir_int(g->context, MAX_BLOCK_KEYS));
  bool has_many_rows = a.row_count->max > FEW_ROWS;
  if (a.row_count->min <= FEW_ROWS) {
    attention few = a;
    few.tile.rows = 1;
    few.tile.product = NULL;
    generate_variant(g, few, has_many_rows ? expr_sub(ir_int(g->context, FEW_ROWS), a.row_count) : NULL);
  }
  if (has_many_rows) generate_variant(g, a, NULL);
}
