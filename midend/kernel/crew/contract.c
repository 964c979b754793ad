/* tw.contract by a crew (crew.h), and the choice of its tile. */
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/sized_variants.h"
#include "midend/kernel/crew/crew.h"
#include "midend/kernel/crew/group_product.h"
#include "midend/kernel/crew/result_tiles.h"
#include "midend/schedule.h"

#include <math.h>
#include <string.h>

enum {
  MAX_RING_STAGES = 12,
  MIN_CREW_SIZE = 33,     /* of each side and of the depth: over half of the smallest tile */
  INDEX_REGISTERS = 56,   /* and those that an epilogue computes in */
  RESIDUAL_REGISTERS = 8, /* those of them that only a residual needs */
  MOST_FETCHED_REGISTERS = 96,
  PAIR = 2,                /* crews in a cluster: multiprocessors come in twos, so none is left over */
  MIN_PAIRED_DEPTH = 1024, /* a shallower product waits for its results to be written, not for its operands */
  MIN_PAIRED_WAVES = 2,
  TILE_CYCLES = 600 /* that draining the products and starting again takes */

};

typedef struct crew_tile {
  product_schedule tile;
  int teams;
} crew_tile;

static const crew_tile crew_tiles[] = {
    {{{128, 256}, {8, 1}}, 1}, {{{192, 192}, {12, 1}}, 1}, {{{128, 192}, {8, 1}}, 1},
    {{{128, 192}, {4, 1}}, 2}, {{{128, 128}, {8, 1}}, 1},  {{{128, 128}, {4, 1}}, 2},
    {{{64, 256}, {4, 1}}, 2},  {{{128, 64}, {8, 1}}, 1},   {{{64, 128}, {4, 1}}, 2},
    {{{64, 128}, {4, 1}}, 1},  {{{64, 64}, {4, 1}}, 1}};

static bool is_all_mapped(const contraction *c) {
  return c->maps[SIDE_ROWS].rank && c->maps[SIDE_COLUMNS].rank;
}

/* Those that a consumer has left beside its sums. */
static int spare_registers(const contraction *c, const contract_schedule *s) {
  const int threads = product_threads(c->matrix, s->tile);
  return consumer_registers(c->g->target, threads * s->teams, is_all_mapped(c)) -
         (1 + c->matrix->has_short_sums) * s->tile.size[SIDE_ROWS] * s->tile.size[SIDE_COLUMNS] / threads -
         INDEX_REGISTERS;
}

/* What the epilogue loads anew for each result, as of a residual. */
static int residual_bytes(const contraction *c) {
  const ir_block *region = core_epilogue(c->g->op);
  int bytes = 0;
  IR_FOR_EACH_OP (op, region)
    if (op->opcode == OP_LOAD && access_step(op, innermost_index(region, GROUP_ROWS)) != STEP_INVARIANT &&
        access_step(op, innermost_index(region, GROUP_COLUMNS)) != STEP_INVARIANT)
      bytes += element_bytes(op->results[0]->type->element);
  return bytes;
}

static bool fits_crew(const contraction *c, const contract_schedule *s) {
  int registers = 0;
  for (int side = 0; side < 2; side++)
    if (!c->maps[side].rank)
      registers += producer_staging(c->g->target, &c->operands[side], s->tile.size[side], s->depth);
  return fits_producer(registers) && spare_registers(c, s) >= (residual_bytes(c) ? 0 : -RESIDUAL_REGISTERS);
}

/* For each unit of depth. A tensor map moves the most, and the producer's registers the least. */
static double staging_cycles(const contraction *c, const contract_schedule *s) {
  const matrix_group *rates = c->g->target->matrix_group;
  double all = 0, moved = 0;
  for (int side = 0; side < 2; side++) {
    const operand *source = &c->operands[side];
    const double bytes = (double)s->tile.size[side] * source->loaded_bytes;
    all += bytes / rates->loaded_bytes;
    if (!c->maps[side].rank) moved += bytes / rates->copied_bytes * (source->is_copied ? 1 : 2);
  }
  return fmax(all, moved);
}

/* In cycles of the busiest compute unit. A step waits for its products or for its tiles. An epilogue also
 * waits for memory each time that it has used up what its registers hold of a residual. */
static double cost_of_tiles(const contraction *c, const contract_schedule *s, int64_t depth, double tiles) {
  const matrix_group *rates = c->g->target->matrix_group;
  const double results = (double)s->tile.size[SIDE_ROWS] * s->tile.size[SIDE_COLUMNS];
  const double steps = ceil((double)depth / s->depth);
  const double staging = staging_cycles(c, s); /* even where it is hidden, it takes power */
  double multiplying = results / rates->multiply_adds * element_bytes(product_element(c->matrix)) / 2;
  /* With one group at work, nothing is multiplied while it adds up short sums. */
  if (c->matrix->has_short_sums && s->tile.parts[SIDE_ROWS] == rates->subgroups) multiplying *= 2;
  const double summing = steps * s->depth * (fmax(multiplying, staging) + 0.3 * staging);
  const double residual_registers = results / product_threads(c->matrix, s->tile) * residual_bytes(c) / 4;
  const double waits = floor(residual_registers / fmax(spare_registers(c, s), RESIDUAL_REGISTERS));
  const double ending = TILE_CYCLES * (1 + waits) + results / rates->written_results;
  /* A tensor map is slow to fill in what lies past its edge. */
  if (2 * large_size(c->sizes[SIDE_COLUMNS]) <= s->tile.size[SIDE_COLUMNS]) return INFINITY;
  if (s->teams == 1) return tiles * (summing + ending);
  const double turn = summing + 1.3 * ending; /* one team has half the threads to hide its latencies */
  return (tiles - 1) * fmax(summing * 1.05, turn / 2) + turn;
}

static double crew_cost(const contraction *c, const contract_schedule *s, bool is_large) {
  return cost_of_tiles(c, s, (is_large ? large_size : small_size)(c->depth),
                       tiles_per_unit(c, s->tile, is_large));
}

static double cost_of_deep_tiles(const contraction *c, const contract_schedule *s, double tiles) {
  return cost_of_tiles(c, s, large_size(c->depth), tiles);
}

static int most_stages(const contraction *c, const contract_schedule *s, int other_bytes) {
  const int bytes = (s->tile.size[SIDE_ROWS] + s->tile.size[SIDE_COLUMNS]) * s->depth *
                    element_bytes(product_element(c->matrix));
  const int most = (c->g->target->shared_bytes - RING_BARRIER_BYTES - other_bytes) / bytes;
  return s->stages < most ? s->stages : most;
}

/* A step is one swizzled line deep, if the depth is, and the ring takes what shared memory there is. */
static contract_schedule choose_crew_schedule(const contraction *c, bool is_large) {
  const target *machine = c->g->target;
  const int bytes = element_bytes(product_element(c->matrix));
  int depth = machine->matrix_group->swizzle_bytes / bytes;
  if (c->depth->max <= depth / 2) depth /= 2;
  contract_schedule best = {0};
  for (size_t i = COUNT_OF(crew_tiles); i-- > 0;) {
    const contract_schedule s = {crew_tiles[i].tile, depth, 0, crew_tiles[i].teams, 0};
    if (!best.teams) best = s;
    const int nearer = distance_from_chosen(c->g->op, best.tile) - distance_from_chosen(c->g->op, s.tile);
    if (fits_crew(c, &s) &&
        (nearer ? nearer > 0 : crew_cost(c, &s, is_large) <= crew_cost(c, &best, is_large)))
      best = s;
  }
  best.stages = (int)chosen_or(c->g->op, CHOICE_STAGES, MAX_RING_STAGES);
  return best;
}

/* The tiles of a cluster lie one above the other. */
static contract_schedule stacked(const contract_schedule *s, int cluster) {
  contract_schedule joint = *s;
  joint.tile.size[SIDE_ROWS] *= cluster;
  return joint;
}

static tile_place locate_in_cluster(const contraction *c, const contract_schedule *s, const crew *workers,
                                    const expr *tile) {
  const contract_schedule joint = stacked(s, workers->cluster);
  tile_place place = locate_tile(c, &joint, expr_div_int(tile, workers->cluster));
  const expr *rank = expr_mod_int(workers->variant.workgroup, workers->cluster);
  place.origins[SIDE_ROWS] = expr_add(place.origins[SIDE_ROWS], expr_mul_int(rank, s->tile.size[SIDE_ROWS]));
  return place;
}

static void produce_tile(const contraction *c, const contract_schedule *s, crew *workers, const expr *tile) {
  ring *r = workers->rings;
  const tile_place place = locate_in_cluster(c, s, workers, tile);
  for (int side = 0; side < 2; side++) {
    r->tiles[side].batch = place.batch;
    r->tiles[side].outer_origin = place.origins[side];
  }
  fill_stage(workers, r, begin_for(&workers->variant.builder, ir_int(c->g->context, 0), r->steps, 1));
  end_region(&workers->variant.builder);
}

/* Each step's product is started before the last one's is waited for, so that one is always running. Short
 * sums are added up after each step instead, while another group multiplies. */
static void consume_tile(const contraction *c, const contract_schedule *s, crew *workers, const expr *tile,
                         const result_sink *sink) {
  ir_builder *b = &workers->variant.builder;
  ring *r = workers->rings;
  shared_tile *rows = &r->tiles[SIDE_ROWS], *columns = &r->tiles[SIDE_COLUMNS];
  product sums = make_group_product(&workers->variant, c->g->target, c->matrix, s->tile, rows, columns);
  const tile_place place = locate_in_cluster(c, s, workers, tile);
  /* A bias alone is in the cache, and not worth many registers. */
  const int spare = residual_bytes(c) ? spare_registers(c, s) : spare_registers(c, s) / 2;
  epilogue e = plan_epilogue_into(sink, c->g, &sums, &place,
                                  spare < MOST_FETCHED_REGISTERS ? spare : MOST_FETCHED_REGISTERS);
  e.may_lie_past =
      !expr_is_multiple(c->sizes[SIDE_ROWS], (int64_t)workers->cluster * s->tile.size[SIDE_ROWS]);
  fetch_first_bands(&e);
  await_turn(workers);
  const expr *step =
      begin_loop(b, ir_int(b->context, 0), r->steps, 1, sums.sums.held.items, (int)sums.sums.held.count);
  await_stage(workers, r, step);
  if (c->matrix->has_short_sums) {
    const product_sums part = make_partial_sums(&sums, workers->subgroup, rows, columns);
    free_stage_before(workers, r, expr_add_int(step, 1));
    add_sums(b, &sums.sums, &part);
  } else {
    start_group_product(&sums, workers->subgroup, rows, columns, true);
    finish_group_products(b, 1, NULL, 0);
    free_stage_before(workers, r, step);
  }
  end_loop(b, sums.sums.held.items, (int)sums.sums.held.count);
  pass_turn(workers);
  if (!c->matrix->has_short_sums) {
    finish_group_products(b, 0, (product *[]){&sums}, 1);
    free_stage_before(workers, r, r->steps);
  }
  emit_epilogue(&e);
}

/* Staging the columns in another order gives a thread longer runs to write, at no cost. */
static interleaving weave_columns(const contraction *c, const contract_schedule *s, tensor_map *map) {
  const interleaving order = column_order(c->matrix, s->tile, epilogue_width(c->g, c->groups[SIDE_COLUMNS]));
  const bool can_weave = order.run && !c->operands[SIDE_COLUMNS].is_transposed &&
                         (!map->rank || interleave_tensor_map(map, order));
  return can_weave ? order : (interleaving){0};
}

/* A thread that has no long runs would trade sums to fill sectors, which costs more than the way through
 * shared memory. With a residual it has to, for its loads. */
static bool stores_in_bulk(const contraction *c, interleaving order) {
  return chosen_or(c->g->op, CHOICE_BULK_STORES, order.run || residual_bytes(c) ? 1 : 2) == 2;
}

static void generate_crews(const contraction *c, const contract_schedule *s, const expr *guard, int cluster) {
  tensor_map maps[] = {c->maps[SIDE_ROWS], c->maps[SIDE_COLUMNS]};
  const interleaving order = weave_columns(c, s, &maps[SIDE_COLUMNS]);
  const tensor_map result_map = stores_in_bulk(c, order) ? describe_result_map(c) : (tensor_map){0};
  const bool maps_result = result_map.rank && (guard || expr_is_nonnegative(result_map.guard));
  if (maps_result && guard) guard = both_hold(guard, result_map.guard);
  const contract_schedule joint = stacked(s, cluster);
  crew workers;
  begin_crew(&workers, c->g, s->tile.size, guard, expr_mul_int(tiled_grid(c, &joint), cluster),
             product_threads(c->matrix, s->tile), s->teams);
  if (cluster > 1) {
    join_cluster(&workers, cluster);
    maps[SIDE_COLUMNS].sharers = cluster;
  }
  ring *r = add_ring(&workers, most_stages(c, s, maps_result ? result_tiles_bytes(c, s) : 0),
                     expr_ceil_div_int(c->depth, s->depth));
  for (int side = 0; side < 2; side++)
    add_ring_tile(&workers, r, &c->operands[side], &maps[side], s->tile.size[side], s->depth);
  r->tiles[SIDE_COLUMNS].order = order;
  const result_tiles results =
      maps_result ? make_result_tiles(&workers, c, s, &result_map) : (result_tiles){0};
  produce_tile(c, s, &workers, begin_producer(&workers));
  consume_tile(c, s, &workers, begin_consumers(&workers), maps_result ? &results.sink : NULL);
  if (maps_result) finish_result_tiles(&results);
  end_crew(&workers);
}

/* At least 0 where two crews should share their columns: in a large product, if that adds no wave of tiles.
 */
static const expr *pairing_gains(const contraction *c, const contract_schedule *s) {
  const expr *never = ir_int(c->g->context, -1);
  const contract_schedule pair = stacked(s, PAIR), large = choose_crew_schedule(c, true);
  const int64_t chosen = chosen_or(c->g->op, CHOICE_CLUSTER, 0), units = c->g->target->compute_units;
  tensor_map map = c->maps[SIDE_COLUMNS];
  weave_columns(c, s, &map);
  const int lines = c->operands[SIDE_COLUMNS].is_transposed ? s->depth : s->tile.size[SIDE_COLUMNS];
  if (!is_all_mapped(c) || !can_share_lines(&map, lines, PAIR)) return never;
  if (chosen) return ir_int(c->g->context, chosen - PAIR);
  if (memcmp(s, &large, sizeof large) != 0 || ir_get_attr(c->g->op, KEY_FEW_RESULTS)) return never;
  const expr *paired_waves = expr_ceil_div_int(expr_mul_int(tiled_grid(c, &pair), PAIR), units);
  const expr *is_large = both_hold(expr_add_int(tiled_grid(c, s), -MIN_PAIRED_WAVES * units),
                                   expr_add_int(c->depth, -MIN_PAIRED_DEPTH));
  return both_hold(expr_sub(count_waves(c, s), paired_waves), is_large);
}

static void generate_crew_contract(const contraction *c, const contract_schedule *s, const expr *guard) {
  const expr *gains = pairing_gains(c, s);
  const bool always_gains = expr_is_nonnegative(gains);
  if (gains->max >= 0 && !always_gains) generate_crews(c, s, guard ? both_hold(guard, gains) : gains, PAIR);
  generate_crews(c, s, guard, always_gains ? PAIR : 1);
}

const tile_family crew_family = {choose_crew_schedule, cost_of_deep_tiles, generate_crew_contract};

const expr *crew_guard(const contraction *c) {
  const expr *never = ir_int(c->g->context, -1), *guard = expr_add_int(c->depth, -MIN_CREW_SIZE);
  if (!has_group_product(c->g->target, c->matrix)) return never;
  /* A producer could not keep up with computing both. */
  if (!c->operands[SIDE_ROWS].is_loaded && !c->operands[SIDE_COLUMNS].is_loaded) return never;
  for (int side = 0; side < 2; side++) {
    if (!suits_crew(c->g, &c->operands[side], &c->maps[side])) return never;
    guard = both_hold(both_hold(guard, c->maps[side].guard), expr_add_int(c->sizes[side], -MIN_CREW_SIZE));
  }
  return guard;
}
