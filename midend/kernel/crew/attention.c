/* tw.attention by a crew (crew.h), with a ring each for the queries, the keys and the values. */
#include "midend/kernel/cooperative/attention.h"
#include "midend/kernel/crew/crew.h"
#include "midend/kernel/crew/group_product.h"
#include "midend/schedule.h"

#include <string.h>

enum {
  MAX_RING_STAGES = 3,
  MANY_KEYS = 1024,
  CREW_HEAD_STEP = 32, /* the shortest swizzled line */
  MIN_CREW_SIZE = 33   /* of the rows and of the keys: over half of the smallest tile */
};

static const product_schedule crew_tiles[] = {
    {{128, 128}, {8, 1}}, {{128, 64}, {8, 1}}, {{64, 128}, {4, 1}}, {{64, 64}, {4, 1}}};

static const product_schedule tallest_tile = {{192, 128}, {12, 1}};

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
  if (a->weight_step && a->keys->max > tile.size[SIDE_COLUMNS]) return false;
  const target *machine = a->g->target;
  const int keys = tile.size[SIDE_COLUMNS];
  const int sizes[RING_COUNT][2] = {{tile.size[SIDE_ROWS], a->depth}, {keys, a->depth}, {a->columns, keys}};
  int staging = 0;
  for (int i = 0; i < RING_COUNT; i++) {
    const int registers =
        c->maps[i].rank ? 0 : producer_staging(machine, &c->operands[i], sizes[i][0], sizes[i][1]);
    if (registers > staging) staging = registers;
  }
  const int registers = consumer_registers(machine, product_threads(a->matrix, tile), !staging);
  return fits_producer(2 * staging) && spare_stages(a, tile, 1) >= ATTENTION_STAGES &&
         attention_registers(a, tile) + keys / 4 + ragged_mask_registers(a, keys) <= registers * 4 / 5;
}

/* Tiles come in order of length, so every other round is dealt backwards. */
static const expr *deal_evenly(const crew *workers, const expr *number) {
  const expr *start = expr_mul(workers->round, workers->workgroups), *own = expr_sub(number, start);
  const expr *count = expr_min(workers->workgroups, expr_sub(workers->tiles, start));
  const expr *to_mirror = expr_sub(expr_add_int(count, -1), expr_mul_int(own, 2));
  const expr *dealt = expr_add(number, expr_mul(expr_mod_int(workers->round, 2), to_mirror));
  return expr_max_int(expr_min(dealt, expr_add_int(workers->tiles, -1)), 0);
}

static void place_tile(softmax *s, const attention *a, crew *workers, product_schedule tile,
                       const expr *number) {
  ring *rings = workers->rings;
  place_softmax(s, a, &workers->variant, tile, has_uneven_steps(a) ? deal_evenly(workers, number) : number);
  rings[KEY_RING].steps = rings[VALUE_RING].steps = s->steps;
}

static void produce_tile(const softmax *s, crew *workers) {
  ir_builder *b = &workers->variant.builder;
  ring *rings = workers->rings;
  place_attention_tiles(s, rings[QUERY_RING].tiles, rings[KEY_RING].tiles, rings[VALUE_RING].tiles);
  fill_stage(workers, &rings[QUERY_RING], ir_int(b->context, 0));
  const expr *step = begin_for(b, ir_int(b->context, 0), rings[KEY_RING].steps, 1);
  fill_stage(workers, &rings[KEY_RING], step);
  fill_stage(workers, &rings[VALUE_RING], step);
  end_region(b);
}

static void start_scores(softmax *s, crew *workers, const expr *step) {
  ring *rings = workers->rings;
  await_stage(workers, &rings[KEY_RING], step);
  start_group_product(&s->scores, workers->subgroup, rings[QUERY_RING].tiles, rings[KEY_RING].tiles, false);
}

static void finish_scores(softmax *s, crew *workers, const expr *step, int later_products) {
  finish_group_products(&s->v->builder, later_products, (product *[]){&s->scores}, 1);
  free_stage_before(workers, &workers->rings[KEY_RING], expr_add_int(step, 1));
  emit_scores(s, step);
  scores_to_weights(s);
}

static void finish_values(softmax *s, crew *workers, const expr *step) {
  finish_group_products(&s->v->builder, 0, (product *[]){&s->result}, 1);
  free_stage_before(workers, &workers->rings[VALUE_RING], expr_add_int(step, 1));
}

static void hold_weights(const softmax *s, ir_value_list weights) {
  memcpy(weights.items, all_sums_as_fragments(&s->scores).items, weights.count * sizeof(ir_value *));
}

/* The values run a step behind the scores, so that their product runs during that step's exponentials. */
static void consume_tile(softmax *s, crew *workers, product_schedule tile) {
  const attention *a = s->a;
  ir_builder *b = &workers->variant.builder;
  ring *query = &workers->rings[QUERY_RING], *key = &workers->rings[KEY_RING],
       *value = &workers->rings[VALUE_RING];
  const expr *first = ir_int(b->context, 0), *last = expr_add_int(key->steps, -1);
  s->scores = make_group_product(s->v, a->g->target, a->matrix, tile, query->tiles, key->tiles);
  tile.size[SIDE_COLUMNS] = a->columns;
  s->result = make_group_product(s->v, a->g->target, a->matrix, tile, query->tiles, value->tiles);
  const int registers = (int)s->scores.sums.held.count / 2, count = start_softmax(s, registers);
  const ir_value_list weights = {.items = s->result.sums.held.items + count, .count = (size_t)registers};
  await_stage(workers, query, first);
  start_scores(s, workers, first);
  finish_scores(s, workers, first, 0);
  hold_weights(s, weights);
  await_stage(workers, value, first);

  const expr *step = begin_loop(b, first, last, 1, s->result.sums.held.items, count + registers);
  start_scores(s, workers, expr_add_int(step, 1));
  turn_to_stage(workers, value, step);
  start_group_product_of_fragments(&s->result, weights, value->tiles);
  finish_scores(s, workers, expr_add_int(step, 1), 1);
  /* An assembler moves the wait for a product up past arithmetic, but not past this one. */
  await_stage(workers, value, expr_add_int(step, 1));
  finish_values(s, workers, step);
  rescale_result(s);
  hold_weights(s, weights);
  end_loop(b, s->result.sums.held.items, count + registers);

  free_stage_before(workers, query, query->steps);
  turn_to_stage(workers, value, last);
  start_group_product_of_fragments(&s->result, weights, value->tiles);
  finish_values(s, workers, last);
  write_attention(s);
}

static void generate_crew(const crew_attention *c, product_schedule tile, const expr *guard) {
  const attention *a = &c->a;
  const int keys = tile.size[SIDE_COLUMNS],
            query_stages = spare_stages(a, tile, 2) >= ATTENTION_STAGES ? 2 : 1;
  int stages = (int)chosen_or(a->g->op, CHOICE_STAGES, MAX_RING_STAGES);
  if (stages > spare_stages(a, tile, query_stages)) stages = spare_stages(a, tile, query_stages);
  const expr *steps = expr_ceil_div_int(a->keys, keys);
  crew workers;
  begin_crew(&workers, a->g, tile.size, guard, attention_grid(a, tile), product_threads(a->matrix, tile), 1);
  add_ring_tile(&workers, add_ring(&workers, query_stages, ir_int(a->g->context, 1)), &a->query,
                &c->maps[QUERY_RING], tile.size[SIDE_ROWS], a->depth);
  add_ring_tile(&workers, add_ring(&workers, stages, steps), &a->key, &c->maps[KEY_RING], keys, a->depth);
  add_ring_tile(&workers, add_ring(&workers, stages, steps), &a->value, &c->maps[VALUE_RING], a->columns,
                keys);
  workers.rings[KEY_RING].is_uneven = workers.rings[VALUE_RING].is_uneven = has_uneven_steps(a);
  softmax s;
  place_tile(&s, a, &workers, tile, begin_producer(&workers));
  produce_tile(&s, &workers);
  place_tile(&s, a, &workers, tile, begin_consumers(&workers));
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

/* Where the heads are so narrow that the exponentials take as long as the products, a third group fills the
 * gaps, and over many keys a row takes about a sixth less time. */
static bool gains_by_third_group(const crew_attention *c) {
  const int64_t rows = c->a.rows->constant, tall = tallest_tile.size[SIDE_ROWS],
                usual = crew_tiles[0].size[SIDE_ROWS];
  if (!expr_is_constant(c->a.rows) || c->a.keys->min < MANY_KEYS ||
      chosen_or(c->a.g->op, CHOICE_TILE_ROWS, tall) < tall)
    return false;
  return fits_crew(c, tallest_tile) &&
         attention_grid(&c->a, tallest_tile)->min >= c->a.g->target->compute_units &&
         5 * ((rows + tall - 1) / tall * tall) < 6 * ((rows + usual - 1) / usual * usual);
}

/* One group has nothing to do during its exponentials, so a short tile pays only on a device that is not
 * full. */
bool generate_crew_attention(const attention *plain) {
  generator *g = plain->g;
  crew_attention c = {.a = *plain, .operands = {plain->query, plain->key, plain->value}};
  c.a.depth = padded_head_size(g, GROUP_DEPTH, CREW_HEAD_STEP);
  c.a.columns = padded_head_size(g, GROUP_COLUMNS, CREW_HEAD_STEP);
  const expr *suits =
      both_hold(expr_add_int(c.a.rows, -MIN_CREW_SIZE), expr_add_int(c.a.keys, -MIN_CREW_SIZE));
  for (int i = 0; i < RING_COUNT; i++) {
    c.maps[i] = describe_tensor_map(g, &c.operands[i]);
    if (!suits_crew(g, &c.operands[i], &c.maps[i])) return false;
    suits = both_hold(suits, c.maps[i].guard);
  }
  const int units = g->target->compute_units, short_rows = crew_tiles[2].size[SIDE_ROWS];
  const int64_t chosen_rows = chosen_or(g->op, CHOICE_TILE_ROWS, 0);
  const expr *guards[] = {both_hold(expr_add_int(attention_grid(&c.a, crew_tiles[0]), -(units + 1) / 2),
                                    expr_add_int(c.a.rows, -short_rows - 1)),
                          expr_sub(ir_int(g->context, units), attention_grid(&c.a, crew_tiles[2]))};
  for (int i = 0; i < 2; i++) {
    const product_schedule *tile = choose_crew_tile(&c, &crew_tiles[2 * i]);
    if (tile == crew_tiles && gains_by_third_group(&c)) tile = &tallest_tile;
    if (!tile || (chosen_rows && chosen_rows < tile->size[SIDE_ROWS])) continue;
    const expr *guard = chosen_rows ? suits : both_hold(suits, guards[i]);
    if (guard->max >= 0) generate_crew(&c, *tile, expr_is_nonnegative(guard) ? NULL : guard);
    if (expr_is_nonnegative(guard) || chosen_rows) return expr_is_nonnegative(guard);
  }
  return false;
}
