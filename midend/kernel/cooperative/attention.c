/* tw.attention for workgroups of many threads, with an online softmax: the scores never reach global memory.
 * A workgroup takes a tile of rows, and walks over the keys:
 *
 *   scores  = score(query * keys of this step)
 *   highest = the maximum of each row so far; what has been summed is rescaled when it rises
 *   weights = exp(scores - highest)
 *   total  += the weights of each row
 *   result += weights * values of this step
 *
 * and hands result / total to the epilogue. Both products give a thread the same rows. Where the target has a
 * matrix_group, a producer does the staging (crew.h) for shapes that suit it. */
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/crew.h"
#include "midend/kernel/cooperative/product.h"
#include "midend/kernel/cooperative/team.h"
#include "midend/schedule.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
  STAGES = 2,
  MAX_HEAD_SIZE = 256,
  MAX_RING_STAGES = 3,
  CREW_HEAD_STEP = 32, /* the shortest swizzled line */
  MIN_CREW_SIZE = 33   /* of the rows and of the keys: over half of the smallest tile */
};

/* Tiles of scores, largest first. */
static const product_schedule matrix_tiles[] = {
    {{128, 64}, {4, 1}}, {{64, 64}, {4, 1}}, {{64, 32}, {4, 1}}, {{64, 16}, {4, 1}}, {{16, 16}, {1, 1}}};
static const product_schedule crew_tiles[] = {
    {{128, 128}, {8, 1}}, {{128, 64}, {8, 1}}, {{64, 128}, {4, 1}}, {{64, 64}, {4, 1}}};
static const product_schedule scalar_tiles[] = {
    {{64, 32}, {16, 8}}, {{32, 32}, {16, 8}}, {{32, 16}, {16, 8}}, {{16, 16}, {16, 8}}, {{8, 8}, {8, 8}}};

typedef struct attention {
  generator *g;
  const matrix_shape *matrix;
  operand query, key, value, weights;
  const expr *batch, *rows, *keys;
  int depth, columns; /* rounded up to what a product takes */
} attention;

static int padded_extent(const generator *g, dim_group group, int unit) {
  const expr *extent = dim_list_product(g->context, &g->space.groups[group]);
  if (!expr_is_constant(extent) || extent->constant > MAX_HEAD_SIZE)
    ir_fail(g->op, TW_UNSUPPORTED, "attention needs a fixed head size of at most %d, not %s", MAX_HEAD_SIZE,
            expr_describe(extent));
  return extent->constant ? ((int)extent->constant + unit - 1) / unit * unit : unit;
}

static attention describe_attention(generator *g) {
  const matrix_shape *matrix =
      choose_matrix_shape(g, (int[]){ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE}, 3);
  ir_element element = product_element(matrix);
  return (attention){.g = g,
                     .matrix = matrix,
                     .query = describe_operand(g, ATTENTION_QUERY, GROUP_ROWS, GROUP_DEPTH, element, false),
                     .key = describe_operand(g, ATTENTION_KEY, GROUP_KEYS, GROUP_DEPTH, element,
                                             !matrix || !fragment_order(matrix).run),
                     .value = describe_operand(g, ATTENTION_VALUE, GROUP_COLUMNS, GROUP_KEYS, element, true),
                     .weights = {.element = element},
                     .batch = dim_list_product(g->context, &g->space.groups[GROUP_BATCH]),
                     .rows = dim_list_product(g->context, &g->space.groups[GROUP_ROWS]),
                     .keys = dim_list_product(g->context, &g->space.groups[GROUP_KEYS]),
                     .depth = padded_extent(g, GROUP_DEPTH, matrix ? 16 : 8),
                     .columns = padded_extent(g, GROUP_COLUMNS, matrix ? 16 : 8)};
}

/* Those of the scores and the result, and those that a mask with a line for each row is loaded into. */
static int sum_registers(const attention *a, product_schedule tile) {
  const ir_block *score = a->g->op->regions[ATTENTION_SCORE];
  bool has_row_mask =
      access_step(main_access(score, OP_LOAD), innermost_index(score, GROUP_ROWS)) != STEP_INVARIANT;
  int keys = tile.size[SIDE_COLUMNS], per_row = keys + a->columns + (has_row_mask ? keys / 2 : 0);
  return tile.size[SIDE_ROWS] * per_row / product_threads(a->g->target, a->matrix, tile);
}

static bool fits_target(const attention *a, product_schedule tile) {
  const target *machine = a->g->target;
  int rows = tile.size[SIDE_ROWS], keys = tile.size[SIDE_COLUMNS],
      threads = product_threads(machine, a->matrix, tile);
  int64_t bytes = tile_bytes(&a->query, rows, a->depth, 1) + tile_bytes(&a->key, keys, a->depth, STAGES) +
                  tile_bytes(&a->value, a->columns, keys, STAGES);
  if (!a->matrix) bytes += tile_bytes(&a->weights, rows, keys, 1);
  if (machine->subgroup_size < tile.parts[SIDE_COLUMNS]) /* the partial maxima and totals of each row */
    bytes += (int64_t)2 * rows * tile.parts[SIDE_COLUMNS] * element_bytes(ELEMENT_F32);
  int registers = sum_registers(a, tile) + tile_registers(&a->key, keys, a->depth, threads) +
                  tile_registers(&a->value, a->columns, keys, threads);
  return threads <= machine->max_threads && bytes <= machine->shared_bytes &&
         registers <= machine->vector_registers * 3 / 5;
}

static const expr *grid_for(const attention *a, product_schedule tile) {
  return expr_mul(a->batch, expr_ceil_div_int(a->rows, tile.size[SIDE_ROWS]));
}

/* The state of one variant as it is emitted. */
typedef struct softmax {
  const attention *a;
  variant *v;
  dim_list batch;
  const expr *first_row;
  int step_keys;
  team row_holders;
  product scores, result;
  ir_value **highest, **total; /* by held row; each thread totals its own columns until the end */
  double scale;                /* a positive factor of the scores that is left to the exponential */
} softmax;

/* The factor, if the score region only multiplies by a positive constant, and otherwise 0. */
static double pure_scale(const ir_op *op) {
  const ir_block *region = op->regions[ATTENTION_SCORE];
  const ir_value *sum = region->arguments[region->argument_count - 1], *score = ir_operand(region->last, 0);
  if (score == sum) return 1;
  const ir_op *scaling = score->op;
  if (!scaling || (scaling->opcode != OP_MULF && scaling->opcode != OP_DIVF)) return 0;
  int at = ir_operand(scaling, 0) == sum ? 1 : 0;
  double factor = 0;
  if (ir_operand(scaling, 1 - at) != sum || !ir_match_float(ir_operand(scaling, at), &factor)) return 0;
  if (scaling->opcode == OP_DIVF) factor = at == 1 ? 1 / factor : 0;
  return factor > FLT_EPSILON && factor <= 1 ? factor : 0;
}

static ir_value *build_f32(ir_builder *b, double value) {
  return build_float(b, ir_scalar_type(b->context, ELEMENT_F32), value);
}

/* Runs the score region on `width` neighbouring sums of a row. */
static void score_run(softmax *s, core_space *point, const expr *key, int row, int column, int width) {
  ir_builder *b = &s->v->builder;
  ir_value *sums = sum_vector(&s->scores, row, column, width);
  const expr *lane = begin_run(b, width);
  point->groups[GROUP_KEYS] = (dim_list){1, {expr_add(key, lane)}};
  sums = core_inline_region(b, s->v->op->regions[ATTENTION_SCORE], point, build_extract_lane(b, sums, lane));
  sums = end_run(b, width, build_float_cast(b, sums, ELEMENT_F32));
  for (int i = 0; i < width; i++)
    *sum_at(&s->scores, row, column + i) = build_extract_lane(b, sums, ir_int(b->context, i));
}

static void score_tile(softmax *s, const expr *first_key, bool is_ragged) {
  ir_builder *b = &s->v->builder;
  const attention *a = s->a;
  const held_lines *rows = &s->scores.lines[SIDE_ROWS], *keys = &s->scores.lines[SIDE_COLUMNS];
  int width = is_ragged ? 1 : keys->run;
  core_space point = {.groups[GROUP_BATCH] = s->batch};
  for (int i = 0; i < rows->count; i++) {
    point.groups[GROUP_ROWS] = (dim_list){1, {clamp_run(expr_add(s->first_row, rows->at[i]), a->rows, 1)}};
    for (int j = 0; j < keys->count; j += width) {
      const expr *key = expr_add(first_key, keys->at[j]);
      if (s->scale == 0) score_run(s, &point, is_ragged ? clamp_run(key, a->keys, 1) : key, i, j, width);
      if (!is_ragged) continue;
      ir_value **score = sum_at(&s->scores, i, j), *exists = build_less(b, key, a->keys);
      *score = build_select(b, exists, *score, build_f32(b, -INFINITY));
    }
  }
}

/* Only the last step can run past the keys, so the others do not pay for the test. */
static void emit_scores(softmax *s, const expr *step) {
  ir_builder *b = &s->v->builder;
  product *scores = &s->scores;
  int keys = s->step_keys;
  const expr *first_key = expr_mul_int(step, keys);
  bool is_ragged = !expr_is_multiple(s->a->keys, keys);
  if (!is_ragged || s->a->keys->max < keys) {
    score_tile(s, first_key, is_ragged);
    return;
  }
  ir_value **sums =
      arena_copy(b->context->arena, scores->sums, (size_t)scores->sum_count * sizeof(ir_value *));
  begin_if(b, build_less(b, expr_add_int(first_key, keys - 1), s->a->keys));
  score_tile(s, first_key, false);
  begin_else(b, scores->sums, scores->sum_count);
  scores->sums = sums;
  score_tile(s, first_key, true);
  const ir_op *branch = end_region_with(b, sums, scores->sum_count);
  memcpy(sums, branch->results, (size_t)scores->sum_count * sizeof(ir_value *));
}

/* A NaN may be dropped here, since its weight carries it into the total anyway. */
static ir_value *build_higher(const softmax *s, ir_value *x, ir_value *highest) {
  ir_builder *b = &s->v->builder;
  if (s->a->g->target->has_nan_min_max) return build_binary(b, OP_MAXIMUMF, x, highest);
  return build_select(b, build_cmpf(b, CMPF_OGT, x, highest), x, highest);
}

/* It subtracts before it scales: a mask of -3.4e38 would overflow the other way round. */
static ir_value *build_weight(const softmax *s, ir_value *score, ir_value *highest) {
  ir_builder *b = &s->v->builder;
  bool has_exp2 = s->a->g->target->has_exp2;
  double factor = (s->scale == 0 ? 1 : s->scale) * (has_exp2 ? M_LOG2E : 1);
  ir_value *below = build_binary(b, OP_SUBF, score, highest);
  if (factor != 1) below = build_binary(b, OP_MULF, below, build_f32(b, factor));
  ir_value *weight = build_unary(b, has_exp2 ? OP_EXP2 : OP_EXP, below);
  if (has_exp2) ir_set_int(weight->op, "flushes", 1); /* the total of a row is at least 1 */
  return weight;
}

static void scores_to_weights(softmax *s) {
  ir_builder *b = &s->v->builder;
  int rows = s->scores.lines[SIDE_ROWS].count, keys = s->scores.lines[SIDE_COLUMNS].count;
  ir_value **before = arena_copy(b->context->arena, s->highest, (size_t)rows * sizeof(ir_value *));
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < keys; j++) s->highest[i] = build_higher(s, *sum_at(&s->scores, i, j), s->highest[i]);
  team_combine(&s->row_holders, OP_MAXIMUMF, s->highest, rows);
  for (int i = 0; i < rows; i++) {
    ir_value *rescale = build_weight(s, before[i], s->highest[i]);
    s->total[i] = build_binary(b, OP_MULF, s->total[i], rescale);
    for (int j = 0; j < keys; j++) {
      ir_value **score = sum_at(&s->scores, i, j);
      *score = build_weight(s, *score, s->highest[i]);
      s->total[i] = build_binary(b, OP_ADDF, s->total[i], *score);
    }
    for (int j = 0; j < s->result.lines[SIDE_COLUMNS].count; j++)
      *sum_at(&s->result, i, j) = build_binary(b, OP_MULF, *sum_at(&s->result, i, j), rescale);
  }
}

static void store_weights(const softmax *s, const shared_tile *weights) {
  ir_builder *b = &s->v->builder;
  const held_lines *rows = &s->scores.lines[SIDE_ROWS], *keys = &s->scores.lines[SIDE_COLUMNS];
  for (int i = 0; i < rows->count; i++)
    for (int j = 0; j < keys->count; j += keys->run) {
      ir_value *run = sum_vector(&s->scores, i, j, keys->run);
      const expr *lane = begin_run(b, keys->run), *at[3];
      tile_indices(weights, rows->at[i], expr_add(keys->at[j], lane), at);
      build_store(b, build_extract_lane(b, run, lane), weights->buffer, at);
      end_run(b, keys->run, NULL);
    }
}

/* Matrix instructions take the weights from the registers that hold them. Multiply-adds need other threads'
 * too. */
static void add_weighted_values(softmax *s, const shared_tile *weights, const shared_tile *values) {
  if (!s->a->matrix) {
    store_weights(s, weights);
    multiply_tiles(&s->result, weights, values);
    return;
  }
  for (int key = 0; key < values->depth; key += s->a->matrix->k) {
    ir_value **fragments = sums_as_fragments(&s->scores, key);
    multiply_fragments(&s->result, fragments, load_fragments(&s->result, SIDE_COLUMNS, values, key));
  }
}

/* A total is 0 in a row that is wholly masked, and 0 / 0 is the NaN that the plain softmax gives. */
static void divide_by_totals(softmax *s) {
  ir_builder *b = &s->v->builder;
  int rows = s->result.lines[SIDE_ROWS].count;
  bool zeroes_masked = ir_get_int(s->v->op, "zero_masked_rows", 0);
  ir_value *zero = build_f32(b, 0), *has_keys = build_less(b, ir_int(b->context, 0), s->a->keys);
  team_combine(&s->row_holders, OP_ADDF, s->total, rows);
  for (int i = 0; i < rows; i++) {
    ir_value *is_kept = zeroes_masked ? build_cmpf(b, CMPF_OGT, s->total[i], zero) : has_keys;
    ir_value *inverse = build_binary(b, OP_DIVF, build_f32(b, 1), s->total[i]);
    for (int j = 0; j < s->result.lines[SIDE_COLUMNS].count; j++) {
      ir_value **sum = sum_at(&s->result, i, j);
      *sum = build_select(b, is_kept, build_binary(b, OP_MULF, *sum, inverse), zero);
    }
  }
}

/* Makes the result, the maxima and the totals one list, for the loop to carry. Returns its length. The
 * maxima start finite, so that a step whose scores are all -inf gives weights of 0 and not NaN. */
static int start_softmax(softmax *s) {
  ir_builder *b = &s->v->builder;
  int rows = s->result.lines[SIDE_ROWS].count, count = s->result.sum_count + 2 * rows;
  ir_value **state = ARENA_NEW(b->context->arena, ir_value *, (size_t)count);
  for (int i = 0; i < count; i++) state[i] = s->result.sums[0];
  s->result.sums = state;
  s->highest = state + s->result.sum_count;
  s->total = s->highest + rows;
  for (int i = 0; i < rows; i++) s->highest[i] = build_f32(b, -FLT_MAX);
  return count;
}

/* Whether its fragments can stay in registers from step to step. */
static bool has_room_for_query(const softmax *s, const pipeline *p) {
  const attention *a = s->a;
  int registers = sum_registers(a, s->scores.schedule) + p->fixed->outer * a->depth *
                                                             element_bytes(a->query.element) /
                                                             element_bytes(ELEMENT_F32) / p->threads;

  return registers <= a->g->target->vector_registers * 2 / 3;
}

static void walk_keys(softmax *s, pipeline *p, const shared_tile *weights) {
  const attention *a = s->a;
  const shared_tile *query = p->fixed, *key = p->tiles[0];
  int count = start_softmax(s);
  start_pipeline(p);
  ir_value **held_query[MAX_HEAD_SIZE];
  bool holds_query = a->matrix && has_room_for_query(s, p);
  for (int k = 0; holds_query && k < a->depth; k += a->matrix->k)
    held_query[k] = load_fragments(&s->scores, SIDE_ROWS, query, k);

  const expr *step = begin_steps(p, s->result.sums, count);
  for (int k = 0; holds_query && k < a->depth; k += a->matrix->k)
    multiply_fragments(&s->scores, held_query[k], load_fragments(&s->scores, SIDE_COLUMNS, key, k));
  if (!holds_query) multiply_tiles(&s->scores, query, key);
  emit_scores(s, step);
  scores_to_weights(s);
  add_weighted_values(s, weights, p->tiles[1]);
  end_steps(p, s->result.sums, count);
}

/* For the tile of rows with this number. */
static void place_softmax(softmax *s, const attention *a, variant *v, product_schedule tile,
                          const expr *number) {
  const generator *g = a->g;
  const int rows = tile.size[SIDE_ROWS], threads = product_threads(g->target, a->matrix, tile);
  const int holders = a->matrix ? matrix_holders(a->matrix) : tile.parts[SIDE_COLUMNS];
  dim_list at = dim_list_delinearize(&(dim_list){2, {a->batch, expr_ceil_div_int(a->rows, rows)}}, number);
  *s = (softmax){.a = a,
                 .v = v,
                 .batch = dim_list_delinearize(&g->space.groups[GROUP_BATCH], at.at[0]),
                 .first_row = expr_mul_int(at.at[1], rows),
                 .step_keys = tile.size[SIDE_COLUMNS],
                 .row_holders = make_team(v, g->target, (team_schedule){threads, holders, 1}),
                 .scale = pure_scale(g->op)};
}

static void place_tiles(const softmax *s, shared_tile *query, shared_tile *key, shared_tile *value) {
  query->batch = key->batch = value->batch = s->batch;
  query->outer_origin = s->first_row;
  query->depth_origin = key->depth_origin = value->outer_origin = ir_int(s->a->g->context, 0);
}

static void write_result(softmax *s) {
  divide_by_totals(s);
  emit_epilogue(s->a->g, &s->result, &s->batch, (dim_group[]){GROUP_ROWS, GROUP_COLUMNS},
                (const expr *[]){s->first_row, ir_int(s->a->g->context, 0)});
}

static void generate_tiled(const attention *a, product_schedule tile, const expr *guard) {
  generator *g = a->g;
  int rows = tile.size[SIDE_ROWS], keys = tile.size[SIDE_COLUMNS],
      threads = product_threads(g->target, a->matrix, tile);
  variant v = begin_variant(g, arena_format(g->context->arena, "%dx%d", rows, keys), guard, grid_for(a, tile),
                            threads);
  softmax s;
  place_softmax(&s, a, &v, tile, v.workgroup);

  shared_tile query = make_tile(&v, &a->query, rows, a->depth, 1);
  shared_tile key = make_tile(&v, &a->key, keys, a->depth, STAGES);
  shared_tile value = make_tile(&v, &a->value, a->columns, keys, STAGES), weights = {0};
  if (a->matrix)
    key.order = fragment_order(a->matrix);
  else
    weights = make_tile(&v, &a->weights, rows, keys, 1);
  place_tiles(&s, &query, &key, &value);

  int key_run = a->matrix ? 1 : widest_run(g->target, ELEMENT_F32);
  s.scores = make_product(&v, g->target, a->matrix, tile, &query, &key, key_run);
  tile.size[SIDE_COLUMNS] = a->columns;
  s.result = make_product(&v, g->target, a->matrix, tile, &weights, &value, epilogue_width(g, GROUP_COLUMNS));
  pipeline p = {.generator = g,
                .variant = &v,
                .threads = threads,
                .stages = STAGES,
                .steps = expr_ceil_div_int(a->keys, keys),
                .fixed = &query,
                .tiles = {&key, &value}};
  walk_keys(&s, &p, &weights);
  write_result(&s);
}

/* Crews */

enum { QUERY_RING, KEY_RING, VALUE_RING, RING_COUNT };

typedef struct crew_attention {
  attention a;
  operand operands[RING_COUNT];
  tensor_map maps[RING_COUNT];
} crew_attention;

static int spare_stages(const attention *a, product_schedule tile, int query_stages) {
  const int bytes = element_bytes(a->query.element);
  const int spare = a->g->target->shared_bytes - RING_BARRIER_BYTES -
                    query_stages * tile.size[SIDE_ROWS] * a->depth * bytes;
  return spare / (tile.size[SIDE_COLUMNS] * (a->depth + a->columns) * bytes);
}

static bool fits_crew(const crew_attention *c, product_schedule tile) {
  const attention *a = &c->a;
  const target *machine = a->g->target;
  const int keys = tile.size[SIDE_COLUMNS];
  const int sizes[RING_COUNT][2] = {{tile.size[SIDE_ROWS], a->depth}, {keys, a->depth}, {a->columns, keys}};
  int staging = 0;
  for (int i = 0; i < RING_COUNT; i++) {
    const int registers =
        c->maps[i].rank ? 0 : producer_staging(machine, &c->operands[i], sizes[i][0], sizes[i][1]);
    if (registers > staging) staging = registers;
  }
  const int registers = consumer_registers(machine, product_threads(machine, a->matrix, tile), !staging);
  return fits_producer(2 * staging) && spare_stages(a, tile, 1) >= STAGES &&
         sum_registers(a, tile) <= registers * 7 / 10;
}

static void produce_tile(const softmax *s, crew *workers) {
  ir_builder *b = &workers->variant.builder;
  ring *rings = workers->rings;
  place_tiles(s, rings[QUERY_RING].tiles, rings[KEY_RING].tiles, rings[VALUE_RING].tiles);
  fill_stage(workers, &rings[QUERY_RING], ir_int(b->context, 0));
  const expr *step = begin_for(b, ir_int(b->context, 0), rings[KEY_RING].steps, 1);
  fill_stage(workers, &rings[KEY_RING], step);
  fill_stage(workers, &rings[VALUE_RING], step);
  end_region(b);
}

/* A step's scores are started right behind the last step's weighted values, and one wait finishes both.
 * While one group takes its exponentials, the other's products run. */
static void consume_tile(softmax *s, crew *workers, product_schedule tile) {
  const attention *a = s->a;
  ir_builder *b = &workers->variant.builder;
  ring *query = &workers->rings[QUERY_RING], *key = &workers->rings[KEY_RING],
       *value = &workers->rings[VALUE_RING];
  s->scores = make_product(s->v, a->g->target, a->matrix, tile, query->tiles, key->tiles, 1);
  tile.size[SIDE_COLUMNS] = a->columns;
  s->result = make_product(s->v, a->g->target, a->matrix, tile, query->tiles, value->tiles, 1);
  const int count = start_softmax(s);
  await_stage(workers, query, ir_int(b->context, 0));

  const expr *step = begin_loop(b, ir_int(b->context, 0), key->steps, 1, s->result.sums, count);
  await_stage(workers, key, step);
  start_group_product(&s->scores, workers->subgroup, query->tiles, key->tiles, false);
  finish_group_products(b, 0, (product *[]){&s->scores, &s->result}, 2);
  free_stage_before(workers, key, expr_add_int(step, 1));
  free_stage_before(workers, value, step);
  emit_scores(s, step);
  scores_to_weights(s);
  await_stage(workers, value, step);
  start_group_product_of_sums(&s->result, &s->scores, value->tiles);
  end_loop(b, s->result.sums, count);

  free_stage_before(workers, query, query->steps);
  finish_group_products(b, 0, (product *[]){&s->result}, 1);
  free_stage_before(workers, value, value->steps);
  write_result(s);
}

static void generate_crew(const crew_attention *c, product_schedule tile, const expr *guard) {
  const attention *a = &c->a;
  const int keys = tile.size[SIDE_COLUMNS], query_stages = spare_stages(a, tile, 2) >= STAGES ? 2 : 1;
  int stages = (int)chosen_or(a->g->op, CHOICE_STAGES, MAX_RING_STAGES);
  if (stages > spare_stages(a, tile, query_stages)) stages = spare_stages(a, tile, query_stages);
  const expr *steps = expr_ceil_div_int(a->keys, keys);
  crew workers;
  begin_crew(&workers, a->g, tile.size, guard, grid_for(a, tile),
             product_threads(a->g->target, a->matrix, tile));
  add_ring_tile(&workers, add_ring(&workers, query_stages, ir_int(a->g->context, 1)), &a->query,
                &c->maps[QUERY_RING], tile.size[SIDE_ROWS], a->depth);
  add_ring_tile(&workers, add_ring(&workers, stages, steps), &a->key, &c->maps[KEY_RING], keys, a->depth);
  add_ring_tile(&workers, add_ring(&workers, stages, steps), &a->value, &c->maps[VALUE_RING], a->columns,
                keys);
  softmax s;
  place_softmax(&s, a, &workers.variant, tile, begin_producer(&workers));
  produce_tile(&s, &workers);
  place_softmax(&s, a, &workers.variant, tile, begin_consumers(&workers));
  consume_tile(&s, &workers, tile);
  end_crew(&workers);
}

/* Of the two tiles from `first` on, which have the same rows. NULL if neither fits. */
static const product_schedule *choose_crew_tile(const crew_attention *c, const product_schedule *first) {
  const product_schedule *narrow = first + 1;
  const int nearer = distance_from_chosen(c->a.g->op, *narrow) - distance_from_chosen(c->a.g->op, *first);
  if (fits_crew(c, *first) && (nearer ? nearer > 0 : c->a.keys->max > narrow->size[SIDE_COLUMNS]))
    return first;
  return fits_crew(c, *narrow) ? narrow : NULL;
}

/* One group has nothing to do during its exponentials, so a short tile pays only on a device that is not
 * full. Returns whether these variants take every size. */
static bool generate_crews(const attention *plain) {
  generator *g = plain->g;
  crew_attention c = {.a = *plain, .operands = {plain->query, plain->key, plain->value}};
  c.a.depth = padded_extent(g, GROUP_DEPTH, CREW_HEAD_STEP);
  c.a.columns = padded_extent(g, GROUP_COLUMNS, CREW_HEAD_STEP);
  const expr *suits =
      both_hold(expr_add_int(c.a.rows, -MIN_CREW_SIZE), expr_add_int(c.a.keys, -MIN_CREW_SIZE));
  for (int i = 0; i < RING_COUNT; i++) {
    c.maps[i] = describe_tensor_map(g, &c.operands[i]);
    if (!suits_crew(g, &c.operands[i], &c.maps[i])) return false;
    suits = both_hold(suits, c.maps[i].guard);
  }
  const int units = g->target->compute_units, short_rows = crew_tiles[2].size[SIDE_ROWS];
  const int64_t chosen_rows = chosen_or(g->op, CHOICE_TILE_ROWS, 0);
  const expr *guards[] = {both_hold(expr_add_int(grid_for(&c.a, crew_tiles[0]), -(units + 1) / 2),
                                    expr_add_int(c.a.rows, -short_rows - 1)),
                          expr_sub(ir_int(g->context, units), grid_for(&c.a, crew_tiles[2]))};
  for (int i = 0; i < 2; i++) {
    const product_schedule *tile = choose_crew_tile(&c, &crew_tiles[2 * i]);
    if (!tile || (chosen_rows && chosen_rows < tile->size[SIDE_ROWS])) continue;
    const expr *guard = chosen_rows ? suits : both_hold(suits, guards[i]);
    if (guard->max >= 0) generate_crew(&c, *tile, expr_is_nonnegative(guard) ? NULL : guard);
    if (expr_is_nonnegative(guard) || chosen_rows) return expr_is_nonnegative(guard);
  }
  return false;
}

/* The tallest tile reads the keys least often, but it takes enough rows to fill the device. */
void generate_cooperative_attention(generator *g) {
  attention a = describe_attention(g);
  if (has_group_product(g->target, a.matrix) && generate_crews(&a)) return;
  const product_schedule *tiles = a.matrix ? matrix_tiles : scalar_tiles;
  size_t count = a.matrix ? COUNT_OF(matrix_tiles) : COUNT_OF(scalar_tiles), usual = 1;
  while (usual < count - 1 && !fits_target(&a, tiles[usual])) usual++;
  for (size_t i = 0; i < count; i++)
    if (fits_target(&a, tiles[i]) &&
        distance_from_chosen(g->op, tiles[i]) < distance_from_chosen(g->op, tiles[usual]))
      usual = i;
  if (usual && fits_target(&a, tiles[0]) && !distance_from_chosen(g->op, tiles[0])) {
    const expr *guard = expr_min(expr_add_int(grid_for(&a, tiles[0]), -(g->target->compute_units + 1) / 2),
                                 expr_add_int(a.rows, -tiles[usual].size[SIDE_ROWS] - 1));
    if (guard->max >= 0) generate_tiled(&a, tiles[0], guard->min >= 0 ? NULL : guard);
    if (guard->min >= 0) return;
  }
  generate_tiled(&a, tiles[usual], NULL);
}
