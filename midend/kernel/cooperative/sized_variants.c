#include "midend/kernel/cooperative/sized_variants.h"

#include "midend/kernel/cooperative/coalescing.h"

#include <math.h>
#include <string.h>

enum { SAMPLES = 6 /* inputs of 2, 4 and so on times the small one */ };
static const double least_gain = 1.15, most_cost = 1e12;

static bool is_same(const contract_schedule *a, const contract_schedule *b) {
  return memcmp(a, b, sizeof *a) == 0;
}

static const expr *scaled(const expr *extent, int64_t small, int64_t times) {
  return expr_constant(extent->pool, small > extent->max / times ? extent->max : small * times);
}

static contraction sample_of(const contraction *c, int number) {
  const int64_t times = INT64_C(2) << number;
  const bool has_fixed_sides =
      expr_is_constant(c->sizes[SIDE_ROWS]) && expr_is_constant(c->sizes[SIDE_COLUMNS]);
  contraction sample = *c;
  sample.batch = scaled(c->batch, c->batch->divisor, has_fixed_sides ? times : 1);
  for (int side = 0; side < 2; side++)
    sample.sizes[side] = scaled(c->sizes[side], small_size(c->sizes[side]), times);
  return sample;
}

static double cost_on(const contraction *sample, const tile_family *family, const contract_schedule *s) {
  return family->cost(sample, s, tiles_per_unit(sample, s->tile, true));
}

/* False if no tile gains enough, on any sample, over the better of the two. */
static bool choose_middle(const contraction *c, const tile_family *family, const contract_schedule *large,
                          const contract_schedule *small, contract_schedule *out_middle) {
  double most = 0;
  for (int i = 0; i < SAMPLES; i++) {
    const contraction own = sample_of(c, i);
    const contract_schedule s = family->choose(&own, true);
    double total = 0, greatest = 0;
    for (int j = 0; j < SAMPLES; j++) {
      const contraction sample = sample_of(c, j);
      const double gain = fmin(cost_on(&sample, family, large), cost_on(&sample, family, small)) /
                          cost_on(&sample, family, &s);
      total += fmax(gain - 1, 0);
      greatest = fmax(greatest, gain);
    }
    if (greatest >= least_gain && total > most) most = total, *out_middle = s;
  }
  return most > 0;
}

static const expr *cost_of_run(const contraction *c, const tile_family *family, const contract_schedule *s) {
  const double first = fmin(family->cost(c, s, 1), most_cost),
               each = fmin(family->cost(c, s, 2), most_cost) - first;
  return expr_add_int(expr_mul_int(count_waves(c, s), llround(each)), llround(first - each));
}

/* At least 0 where `s` costs no more than `other`. */
static const expr *beats(const contraction *c, const tile_family *family, const contract_schedule *s,
                         const contract_schedule *other) {
  return expr_sub(cost_of_run(c, family, other), cost_of_run(c, family, s));
}

static void generate_where(const contraction *c, const tile_family *family, const contract_schedule *s,
                           const expr *gains, const expr *guard) {
  if (gains->max >= 0) family->generate(c, s, guard ? both_hold(gains, guard) : gains);
}

void generate_sizes(const contraction *c, const tile_family *family, const expr *guard) {
  const contract_schedule large = family->choose(c, true), small = family->choose(c, false);
  contract_schedule middle;
  if (!is_same(&large, &small) && !ir_get_attr(c->g->op, KEY_FEW_RESULTS)) {
    const bool has_middle = family->cost && choose_middle(c, family, &large, &small, &middle);
    const expr *gains = expr_add_int(tiled_grid(c, &large), -(c->g->target->compute_units + 1) / 2);
    if (family->cost && memcmp(&large.tile, &small.tile, sizeof large.tile) != 0)
      gains = beats(c, family, &large, &small);
    generate_where(c, family, &large,
                   has_middle ? both_hold(gains, beats(c, family, &large, &middle)) : gains, guard);
    const size_t before = c->g->variants.count;
    if (has_middle) generate_where(c, family, &middle, beats(c, family, &middle, &small), guard);
    for (size_t i = before; i < c->g->variants.count; i++)
      ir_set_int(c->g->variants.items[i], KEY_OPTIONAL, 1);
  }
  family->generate(c, &small, guard);
}
