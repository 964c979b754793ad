/* tw.contract for workgroups of many threads. A workgroup sums one tile of the result:
 *
 *   for each step along the depth:
 *     stage a later step's tiles of both operands     staging.h
 *     sums += this step's tiles, multiplied           product.h
 *   run the epilogue on the sums
 *
 * Where the target has a matrix_group, a producer does the staging (crew/contract.c) for shapes that suit it.
 *
 * A convolution is the same loop: its operand's region works out each element's place in the image. A few
 * rows have little to reuse, so there the other operand is streamed once (few_rows.c). */
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/sized_variants.h"
#include "midend/schedule.h"

#include <math.h>
#include <string.h>

enum {
  STEP_BYTES = 64,   /* of each line of a tile, in one step */
  MAX_STAGES = 4,    /* of asynchronous copies */
  STAGING_COST = 64, /* of one element, in multiply-adds by a matrix instruction */
  FEW_SUMS = 32,     /* of a thread, which leave it registers to load for the epilogue before the product */

  MIN_STREAMED_STEPS = 4, /* with fewer, most of a loop's copies would be of steps past the last */
  MIN_WIDE_STEPS = 8, /* a wide tile has its compute unit to itself, so nothing hides its start and its end */
  MIN_ALTERNATING_STEPS = 2,
  MIN_CUT_TILE = 2048, /* of results */
  ROOMY_WAVES = 4,
  RESERVED_BYTES = 1024, /* of shared memory, that a device keeps for each workgroup */

  BAND_TILES = 8 /* rows of tiles that run together, so that they share columns in the cache */
};

static const product_schedule matrix_tiles[] = {
    {{128, 128}, {2, 2}}, {{128, 64}, {2, 2}}, {{64, 128}, {2, 2}}, {{64, 64}, {2, 2}},
    {{128, 32}, {4, 1}},  {{32, 64}, {2, 2}},  {{16, 64}, {1, 4}},  {{32, 32}, {2, 2}}};
/* For devices with the optional shared memory, whose matrix instructions outrun their cache on the others. */
static const product_schedule wide_tiles[] = {{{128, 256}, {2, 4}}, {{256, 128}, {4, 2}}};
static const product_schedule scalar_tiles[] = {
    {{128, 128}, {16, 16}}, {{128, 64}, {16, 16}}, {{64, 64}, {16, 16}}, {{128, 32}, {32, 8}},
    {{32, 64}, {8, 16}},    {{16, 64}, {8, 16}},   {{32, 32}, {8, 8}}};
/* With vectors of sums, which run along the columns. */
static const product_schedule vector_tiles[] = {
    {{64, 128}, {16, 16}}, {{128, 64}, {32, 8}}, {{64, 64}, {16, 16}}, {{128, 32}, {32, 8}},
    {{32, 64}, {8, 16}},   {{16, 64}, {8, 16}},  {{32, 32}, {8, 8}}};

contraction describe_contraction(generator *g) {
  const ir_block *ending = core_epilogue(g->op);
  const ir_op *store = main_access(ending, OP_STORE);
  bool is_swapped = access_step(store, innermost_index(ending, GROUP_ROWS)) <
                    access_step(store, innermost_index(ending, GROUP_COLUMNS));
  contraction c = {.g = g,
                   .matrix = choose_matrix_product(g, (int[]){CONTRACT_LHS, CONTRACT_RHS}, 2),
                   .batch = core_group_size(g->op, GROUP_BATCH),
                   .depth = core_group_size(g->op, GROUP_DEPTH)};
  /* A matrix instruction gives neighbouring rows to neighbouring threads, so where each writes single
   * elements, those fill more sectors along its rows. */
  const dim_group contiguous = is_swapped ? GROUP_ROWS : GROUP_COLUMNS;
  if (c.matrix && epilogue_width(g, contiguous) == 1 &&
      !(has_quads(c.matrix) && can_realign(g, contiguous)) &&
      access_step(store, innermost_index(ending, contiguous)) == 1)
    is_swapped = !is_swapped;
  if (c.matrix && is_swapped) c.matrix = find_product_of(g->target, c.matrix->right, c.matrix->left);
  for (int side = 0; side < 2; side++) {
    bool is_lhs = (side == SIDE_ROWS) != is_swapped;
    c.groups[side] = is_lhs ? GROUP_ROWS : GROUP_COLUMNS;
    c.sizes[side] = core_group_size(g->op, c.groups[side]);
    c.operands[side] = describe_factor(g, c.matrix, is_lhs ? CONTRACT_LHS : CONTRACT_RHS, c.groups[side],
                                       GROUP_DEPTH, product_element(c.matrix) != ELEMENT_I8);
    if (has_group_product(g->target, c.matrix)) c.maps[side] = describe_tensor_map(g, &c.operands[side]);
  }
  return c;
}

/* Schedules */

static bool has_vector_sums(const contraction *c) { return !c->matrix && c->g->target->has_vector_fma; }
static bool has_short_sums(const contraction *c) { return c->matrix && c->matrix->has_short_sums; }

static bool alternates(const contraction *c) { return c->operands[SIDE_ROWS].alternates; }

/* Those of a thread's sums, and of the operands on their way to shared memory and out of it. */
static int held_registers(const contraction *c, const contract_schedule *s) {
  const int threads = product_threads(c->matrix, s->tile);
  int each_step = c->matrix ? s->depth / c->matrix->k * c->matrix->address_registers : 0;
  for (int side = 0; side < 2; side++)
    each_step += tile_registers(&c->operands[side], s->tile.size[side], s->depth, threads);
  return s->tile.size[SIDE_ROWS] * s->tile.size[SIDE_COLUMNS] / threads * (1 + has_short_sums(c)) +
         (s->ahead ? s->ahead : 1) * each_step;
}

static int64_t staged_bytes(const contraction *c, const contract_schedule *s) {
  int64_t bytes = revealing_bytes(c->matrix, s->tile);
  for (int side = 0; side < 2; side++)
    bytes += tile_bytes(&c->operands[side], s->tile.size[side], s->depth, s->stages);
  return bytes;
}

static bool is_wide(product_schedule tile) {
  return tile.size[SIDE_ROWS] + tile.size[SIDE_COLUMNS] == wide_tiles->size[0] + wide_tiles->size[1];
}

/* The others hold fragments and indices. */
static bool fits_registers(const contraction *c, const contract_schedule *s) {
  return held_registers(c, s) <= product_registers(c->g->target, c->matrix) * 2 / 3;
}

static bool fits_target(const contraction *c, const contract_schedule *s) {
  const target *machine = c->g->target;
  return product_threads(c->matrix, s->tile) <= machine->max_threads &&
         staged_bytes(c, s) <= (is_wide(s->tile) ? machine->optional_shared_bytes : machine->shared_bytes) &&
         fits_registers(c, s) && holds_whole_instructions(c->matrix, s->tile);
}

/* Multiply-adds hold their factors in registers too, which may leave no room for the next step's operands. */
static bool fetches_ahead(const contraction *c, const contract_schedule *s) {
  return c->depth->max > s->depth &&
         (c->matrix || held_registers(c, s) <= c->g->target->vector_registers / 2);
}

/* The table's parts suit quads. For another instruction, they are joined where they are too small for it or
 * too many for the target, and cut where a thread would hold too much. */
static product_schedule fit_parts(const contraction *c, contract_schedule s) {
  int *parts = s.tile.parts;
  const int *size = s.tile.size, most = c->g->target->max_threads;
  for (int side = 0; side < 2; side++)
    while (parts[side] > 1 && (size[side] / parts[side] < instruction_lines(c->matrix, side) ||
                               product_threads(c->matrix, s.tile) > most))
      parts[side] /= 2;
  while (!fits_registers(c, &s) && 2 * product_threads(c->matrix, s.tile) <= most) {
    product_schedule cut = s.tile;
    cut.parts[size[SIDE_COLUMNS] / parts[SIDE_COLUMNS] > size[SIDE_ROWS] / parts[SIDE_ROWS]] *= 2;
    if (!holds_whole_instructions(c->matrix, cut)) break;
    s.tile = cut;
  }
  return s.tile;
}

static contract_schedule schedule_for(const contraction *c, product_schedule tile) {
  /* Short sums are held twice, so the largest tile takes twice the threads. */
  if (has_short_sums(c) && memcmp(&tile, matrix_tiles, sizeof tile) == 0) tile.parts[SIDE_COLUMNS] *= 2;
  contract_schedule s = {tile, STEP_BYTES / element_bytes(product_element(c->matrix)), MAX_STAGES, 1, 0};
  if (c->matrix && !has_quads(c->matrix)) tile = s.tile = fit_parts(c, s);
  const dim_list *depths = &c->g->space.groups[GROUP_DEPTH];
  /* Small tiles take longer steps, to do as much between barriers, if no step then straddles a window. */
  contract_schedule longer = {tile, 2 * s.depth, MAX_STAGES, 1, 0};

  if (tile.size[SIDE_ROWS] + tile.size[SIDE_COLUMNS] <= (has_vector_sums(c) ? 192 : 128) && depths->count &&
      expr_is_multiple(depths->at[depths->count - 1], longer.depth) &&
      large_size(c->depth) >= MAX_STAGES * longer.depth && fits_target(c, &longer))
    return longer;
  if (c->depth->max <= s.depth / 2 && s.depth > product_depth(c->matrix)) s.depth /= 2;
  while (s.stages > 2 && (!fits_target(c, &s) || c->depth->max <= (int64_t)(s.stages - 2) * s.depth))
    s.stages--;
  return s;
}

static contract_schedule with_chosen_steps(const contraction *c, contract_schedule usual) {
  const int step = STEP_BYTES / element_bytes(product_element(c->matrix));
  const int64_t depth = chosen_or(c->g->op, CHOICE_BLOCK_DEPTH, usual.depth);
  contract_schedule s = usual;
  s.depth = depth >= (int64_t)2 * step                          ? 2 * step
            : depth >= step || step == product_depth(c->matrix) ? step
                                                                : step / 2;
  s.stages = (int)chosen_or(c->g->op, CHOICE_STAGES, usual.stages);
  while (s.stages > 2 && !fits_target(c, &s)) s.stages--;
  return fits_target(c, &s) ? s : usual;
}

double tiles_per_unit(const contraction *c, product_schedule tile, bool is_large) {
  double tiles = (double)(is_large ? large_size(c->batch) : c->batch->divisor);
  for (int side = 0; side < 2; side++)
    tiles *= ceil((double)(is_large ? large_size : small_size)(c->sizes[side]) / tile.size[side]);
  return ceil(tiles / c->g->target->compute_units);
}

/* For each unit of depth. */
static int tile_cost(const contraction *c, product_schedule tile) {
  const int rows = tile.size[SIDE_ROWS], columns = tile.size[SIDE_COLUMNS];
  return rows * columns + (c->matrix ? STAGING_COST : STAGING_COST / 4) * (rows + columns);
}

/* The work of the busiest compute unit. */
static double schedule_cost(const contraction *c, product_schedule tile, bool is_large) {
  return tiles_per_unit(c, tile, is_large) * tile_cost(c, tile);
}

static bool is_no_worse(const contraction *c, product_schedule tile, product_schedule other, bool is_large) {
  int nearer = distance_from_chosen(c->g->op, other) - distance_from_chosen(c->g->op, tile);
  return nearer ? nearer > 0 : schedule_cost(c, tile, is_large) <= schedule_cost(c, other, is_large);
}

/* A workgroup that has a compute unit to itself waits for every load. So it gets more subgroups, and has more
 * steps on their way. */
static contract_schedule with_steps_ahead(const contraction *c, contract_schedule s, bool is_large) {
  const double neighbours = tiles_per_unit(c, s.tile, is_large) - 1;
  contract_schedule cut = s;
  cut.tile.parts[s.tile.size[SIDE_ROWS] <= s.tile.size[SIDE_COLUMNS]] *= 2;
  if (neighbours < 1 && has_quads(c->matrix) &&
      s.tile.size[SIDE_ROWS] * s.tile.size[SIDE_COLUMNS] >= MIN_CUT_TILE && fits_target(c, &cut))
    s = cut;
  const expr *steps = expr_ceil_div_int(c->depth, s.depth);
  /* The loop takes that many steps in each turn, and more than two gain nothing. */
  const int wanted = neighbours >= 2 ? 1 : expr_is_multiple(steps, 2) ? 2 : 3;
  s.ahead = (int)chosen_or(c->g->op, CHOICE_STAGES, wanted);
  if (s.ahead > MAX_STAGES) s.ahead = MAX_STAGES;
  while (s.ahead > 1 &&
         (!expr_is_multiple(steps, s.ahead) || steps->max <= s.ahead || !fits_registers(c, &s)))
    s.ahead--;
  return s;
}

static contract_schedule choose_schedule(const contraction *c, bool is_large) {
  const product_schedule *tiles = c->matrix ? matrix_tiles : has_vector_sums(c) ? vector_tiles : scalar_tiles;
  size_t count = c->matrix            ? COUNT_OF(matrix_tiles)
                 : has_vector_sums(c) ? COUNT_OF(vector_tiles)
                                      : COUNT_OF(scalar_tiles);

  contract_schedule best = schedule_for(c, tiles[count - 1]);
  for (size_t i = count - 1; i-- > 0;) {
    contract_schedule s = schedule_for(c, tiles[i]);
    if (fits_target(c, &s) && is_no_worse(c, s.tile, best.tile, is_large)) best = s;
  }
  /* A second workgroup on each compute unit hides more than a fourth stage does. */
  const contract_schedule shorter = {best.tile, best.depth, MAX_STAGES - 1, 1, 0};
  const int half = (c->g->target->shared_bytes - RESERVED_BYTES) / 2;
  if (tiles_per_unit(c, best.tile, is_large) > 1 && staged_bytes(c, &best) > half &&
      staged_bytes(c, &shorter) <= half)
    best = shorter;
  best = with_chosen_steps(c, best);
  return alternates(c) ? with_steps_ahead(c, best, is_large) : best;
}

/* Tiles */

static const expr *tile_count(const contraction *c, const contract_schedule *s, int side) {
  return expr_ceil_div_int(c->sizes[side], s->tile.size[side]);
}

const expr *tiled_grid(const contraction *c, const contract_schedule *s) {
  return expr_mul(c->batch, expr_mul(tile_count(c, s, SIDE_ROWS), tile_count(c, s, SIDE_COLUMNS)));
}

const expr *count_waves(const contraction *c, const contract_schedule *s) {
  return expr_ceil_div_int(tiled_grid(c, s), c->g->target->compute_units);
}

/* Tiles go down each column of a band in turn. The last band has the rows that are left. */
tile_place locate_tile(const contraction *c, const contract_schedule *s, const expr *workgroup) {
  const expr *row_tiles = tile_count(c, s, SIDE_ROWS), *column_tiles = tile_count(c, s, SIDE_COLUMNS);
  const expr *tiles = expr_mul(row_tiles, column_tiles), *tile = expr_mod(workgroup, tiles);
  const int band = column_tiles->max > BAND_TILES ? BAND_TILES : 1;
  if (expr_is(c->batch, 1)) tile = workgroup;
  const expr *band_tiles = expr_mul_int(column_tiles, band), *within = expr_mod(tile, band_tiles);
  const expr *first = expr_mul_int(expr_div(tile, band_tiles), band);
  const expr *height = expr_is_multiple(row_tiles, band)
                           ? ir_int(c->g->context, band)
                           : expr_max_int(expr_min_int(expr_sub(row_tiles, first), band), 1);
  return (tile_place){dim_list_delinearize(&c->g->space.groups[GROUP_BATCH], expr_div(workgroup, tiles)),
                      {c->groups[SIDE_ROWS], c->groups[SIDE_COLUMNS]},
                      {expr_mul_int(expr_add(first, expr_mod(within, height)), s->tile.size[SIDE_ROWS]),
                       expr_mul_int(expr_div(within, height), s->tile.size[SIDE_COLUMNS])}};
}

static bool can_stream(const contraction *c, const contract_schedule *s) {
  if (alternates(c)) return s->depth > product_depth(c->matrix);
  return c->matrix && c->operands[SIDE_ROWS].is_copied && c->operands[SIDE_COLUMNS].is_copied &&
         s->depth > c->matrix->k && s->stages > 2 && large_size(c->depth) >= MIN_STREAMED_STEPS * s->depth;
}

static void generate_tiled(const contraction *c, const contract_schedule *s, const expr *guard) {
  generator *g = c->g;
  int threads = product_threads(c->matrix, s->tile);
  const char *suffix =
      arena_format(g->context->arena, "%dx%d", s->tile.size[SIDE_ROWS], s->tile.size[SIDE_COLUMNS]);
  variant v = begin_variant(g, suffix, guard, tiled_grid(c, s), threads);
  if (is_wide(s->tile)) ir_set_int(ir_enclosing(v.op, OP_KERNEL), KEY_OPTIONAL, 1);
  const tile_place place = locate_tile(c, s, v.workgroup);
  shared_tile tiles[2];
  tiles[SIDE_ROWS] = make_tile(&v, &c->operands[SIDE_ROWS], s->tile.size[SIDE_ROWS], s->depth, s->stages);
  tiles[SIDE_COLUMNS] = make_column_tile(&v, c->matrix, &c->operands[SIDE_COLUMNS],
                                         s->tile.size[SIDE_COLUMNS], s->depth, s->stages);
  for (int side = 0; side < 2; side++) {
    tiles[side].batch = place.batch;
    tiles[side].outer_origin = place.origins[side];
  }
  product sums = make_product(&v, g->target, c->matrix, s->tile, &tiles[SIDE_ROWS], &tiles[SIDE_COLUMNS],
                              epilogue_width(g, c->groups[SIDE_COLUMNS]));
  pipeline p = {.generator = g,
                .variant = &v,
                .threads = threads,
                .stages = s->stages,
                .steps = expr_ceil_div_int(c->depth, s->depth),
                .tiles = {&tiles[SIDE_ROWS], &tiles[SIDE_COLUMNS]},
                .fetches_ahead = fetches_ahead(c, s),
                .ahead = s->ahead ? s->ahead : 1};
  /* Intel's compiler copies each word that a loop carries, and so would wait for its load. */
  p.stores_late = p.fetches_ahead && c->matrix && c->matrix->loading == LOADING_BLOCKS;
  epilogue e = plan_epilogue(g, &sums, &place, g->target->vector_registers / 4);
  (can_stream(c, s) ? start_copies : start_pipeline)(&p);
  if (sums.sums.held.count <= FEW_SUMS) fetch_first_bands(&e);
  (can_stream(c, s) ? stream_steps : add_steps)(&p, &sums);
  reveal_sums(&sums);
  emit_epilogue(&e);
}

/* A variant for the sizes at which a wide tile leaves less work to the busiest compute unit than the usual
 * one. Its steps are whole lines of the cache. */
static void generate_wide(const contraction *c) {
  if (!c->matrix || !c->g->target->optional_shared_bytes || ir_get_attr(c->g->op, KEY_FEW_RESULTS)) return;
  const contract_schedule usual = choose_schedule(c, true);
  const bool may_be_tall = /* it would spill the addresses of windows of bytes */
      product_element(c->matrix) != ELEMENT_I8 || c->g->space.groups[GROUP_DEPTH].count == 1;
  contract_schedule s = {wide_tiles[may_be_tall && !is_no_worse(c, wide_tiles[0], wide_tiles[1], true)],
                         2 * STEP_BYTES / element_bytes(product_element(c->matrix)), MAX_STAGES - 1, 1, 0};
  const int nearer = distance_from_chosen(c->g->op, usual.tile) - distance_from_chosen(c->g->op, s.tile);
  const expr *gains = expr_min(expr_sub(expr_mul_int(count_waves(c, &usual), tile_cost(c, usual.tile)),
                                        expr_mul_int(count_waves(c, &s), tile_cost(c, s.tile))),
                               expr_add_int(c->depth, (int64_t)-MIN_WIDE_STEPS * s.depth));
  if (!nearer && !is_no_worse(c, s.tile, usual.tile, true)) return;
  if (nearer) gains = ir_int(c->g->context, nearer);
  for (int side = 0; side < 2; side++)
    if (!c->operands[side].is_copied ||
        c->operands[side].width * c->operands[side].loaded_bytes < c->g->target->vector_bytes)
      return;
  s = with_chosen_steps(c, s);
  if (gains->max >= 0 && fits_target(c, &s)) generate_tiled(c, &s, gains);
}

/* Without asynchronous copies, a second stage still halves the barriers. */
static void alternate_stages(contraction *c) {
  const int step = STEP_BYTES / element_bytes(product_element(c->matrix));
  for (int side = 0; side < 2; side++)
    c->operands[side].alternates =
        !c->g->target->has_async_copy && c->depth->min >= (int64_t)MIN_ALTERNATING_STEPS * step;
}

/* A variant for the devices whose threads have more registers, at sizes that keep them busy. With twice the
 * sums in each thread, multiply-adds read a third less from shared memory. */
static void generate_roomy(const contraction *usual) {
  const target *machine = usual->g->target;
  if (usual->matrix || !machine->optional_registers || ir_get_attr(usual->g->op, KEY_FEW_RESULTS)) return;
  product_schedule tile = choose_schedule(usual, true).tile;
  if (tile.size[SIDE_ROWS] * tile.size[SIDE_COLUMNS] < vector_tiles->size[0] * vector_tiles->size[1]) return;
  tile.parts[SIDE_ROWS] /= 2;
  target roomy = *machine;
  roomy.vector_registers = machine->optional_registers;
  roomy.has_vector_fma = false;
  generator g = *usual->g;
  g.target = &roomy;
  contraction c = *usual;
  c.g = &g;
  alternate_stages(&c);
  const contract_schedule s = {tile, STEP_BYTES / element_bytes(ELEMENT_F32), MAX_STAGES, 1, 1};
  const expr *gains = expr_add_int(count_waves(&c, &s), -ROOMY_WAVES);
  if (gains->max < 0 || !alternates(&c) || !fits_target(&c, &s)) return;
  generate_tiled(&c, &s, gains);
  ir_op *kernel = g.variants.items[g.variants.count - 1];
  ir_set_int(kernel, KEY_OPTIONAL, 1);
  ir_set_int(kernel, KEY_ROOMY, 1);
  ir_set_string(kernel, KEY_SYM_NAME,
                arena_format(g.context->arena, "%s_roomy", ir_get_string(kernel, KEY_SYM_NAME)));
  usual->g->variants = g.variants;
}

static double cost_of_tiles(const contraction *c, const contract_schedule *s, double tiles) {
  return tiles * tile_cost(c, s->tile);
}

static bool is_tuned_away_from_crews(const contraction *c) {
  return distance_from_chosen(c->g->op, choose_schedule(c, false).tile) <
         distance_from_chosen(c->g->op, crew_family.choose(c, false).tile);
}

void generate_cooperative_contract(generator *g) {
  contraction c = describe_contraction(g);
  if (generate_few_rows(&c)) return;
  for (int side = 0; side < 2; side++) widen_padded_operand(g, &c.operands[side]);
  if (has_quads(c.matrix) || hides_sums(c.matrix)) alternate_stages(&c);

  const expr *suits = crew_guard(&c);
  if (suits->max >= 0 && is_tuned_away_from_crews(&c)) suits = ir_int(g->context, -1);
  const bool always_suits = expr_is_nonnegative(suits);
  if (suits->max >= 0) generate_sizes(&c, &crew_family, always_suits ? NULL : suits);
  if (always_suits) return;
  generate_wide(&c);
  generate_roomy(&c);
  /* What crews leave over is not worth a third tile. */
  const tile_family tiled = {choose_schedule, c.matrix && suits->max < 0 ? cost_of_tiles : NULL,
                             generate_tiled};
  generate_sizes(&c, &tiled, NULL);
}
