#include "midend/kernel/cooperative/team.h"

#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/reducing_loop.h"

enum {
  USUAL_THREADS = 128,
  FILLING_THREADS = 256, /* that keep a compute unit busy */
  MOST_THREADS = 512,
  COALESCED_THREADS = 32, /* neighbours whose accesses merge into whole cache lines */
  SECTOR_THREADS = 8,     /* and into whole sectors, which is enough where workgroups are scarce */
  MAX_FAN_IN = 16,        /* partial results that a thread reads from shared memory in one round */
  MAX_UNROLLED = 8,
  MIN_HALVED_WIDTH = 8 /* runs may be halved, so that a row is a whole number of steps */
};

static int at_most(int value, int limit) { return value < limit ? value : limit; }

team_schedule choose_teams(const target *machine, int64_t rows, int64_t runs, bool is_row_contiguous) {
  int most = at_most(MOST_THREADS, machine->max_threads);
  int64_t filling_size = (int64_t)machine->compute_units * FILLING_THREADS / (rows > 0 ? rows : 1);
  team_schedule s = {.size = 1, .stride = 1};
  if (is_row_contiguous) {
    while (s.size < at_most(COALESCED_THREADS, most) && 2 * s.size <= runs) s.size *= 2;
    while (s.size < most && runs > s.size * (s.size < filling_size ? 4 : 16)) s.size *= 2;
  } else {
    int side_by_side =
        rows >= (int64_t)machine->compute_units * COALESCED_THREADS ? COALESCED_THREADS : SECTOR_THREADS;
    while (s.stride < at_most(side_by_side, most) && s.stride < rows) s.stride *= 2;
    /* Each load is of one element, so long columns take more threads to keep memory busy. */
    while (s.size * s.stride < most && s.size < 8 * filling_size &&
           runs >= s.size * (s.size < filling_size ? 16 : 32))
      s.size *= 2;
  }
  s.threads = at_most(USUAL_THREADS, most);
  if (s.threads < s.size * s.stride) s.threads = s.size * s.stride;
  return s;
}

const expr *team_grid(team_schedule schedule, const expr *rows) {
  return expr_ceil_div_int(rows, schedule.threads / schedule.size);
}

team make_team(variant *v, const target *machine, team_schedule s) {
  const expr *first = expr_mul_int(expr_div_int(v->thread, s.stride * s.size), s.stride);
  const expr *within = s.size == 1 ? v->thread : expr_add(first, expr_mod_int(v->thread, s.stride));
  return (team){.variant = v,
                .target = machine,
                .schedule = s,
                .member = expr_mod_int(expr_div_int(v->thread, s.stride), s.size),
                .row = expr_add(expr_mul_int(v->workgroup, s.threads / s.size), within)};
}

/* Combines across the `fan_in` threads that stand `distance` apart. */
static void combine_through_memory(const team *t, ir_opcode combiner, ir_value **values, int count,
                                   int distance, int fan_in) {
  ir_builder *b = &t->variant->builder;
  const expr *thread = t->variant->thread;
  const expr *first = expr_add(expr_mul_int(expr_div_int(thread, distance * fan_in), distance * fan_in),
                               expr_mod_int(thread, distance));
  ir_value *partials =
      variant_buffer(t->variant, values[0]->type->element, (int64_t[]){count, t->schedule.threads}, 2, false);
  for (int i = 0; i < count; i++)
    build_store(b, values[i], partials, (const expr *[]){ir_int(b->context, i), thread});
  for (int i = 0; i < count; i++)
    for (int j = 0; j < fan_in; j++) {
      const expr *at[] = {ir_int(b->context, i), expr_add_int(first, (int64_t)j * distance)};
      ir_value *partial = build_load(b, partials, at);
      values[i] = j ? build_binary(b, combiner, values[i], partial) : partial;
    }
}

void team_combine(const team *t, ir_opcode combiner, ir_value **values, int count) {
  ir_builder *b = &t->variant->builder;
  int distance = t->schedule.stride, span = t->schedule.stride * t->schedule.size;
  int shuffled = element_bits(values[0]->type->element) == 32 ? t->target->subgroup_size : 0;
  for (; distance < at_most(span, shuffled); distance *= 2)
    for (int i = 0; i < count; i++) {
      ir_value *other = build_unary(b, OP_SHUFFLE_XOR, values[i]);
      ir_set_int(other->op, KEY_MASK, distance);
      values[i] = build_binary(b, combiner, values[i], other);
    }
  for (; distance < span; distance *= MAX_FAN_IN)
    combine_through_memory(t, combiner, values, count, distance, at_most(span / distance, MAX_FAN_IN));
}

typedef struct sweep {
  int width;
  position_emitter *emit;
  void *state;
  ir_opcode combiner;
  ir_value *total; /* NULL where nothing is reduced */
} sweep;

static void emit_run(ir_builder *b, sweep *s, const expr *start) {
  const expr *position = expr_add(start, begin_run(b, s->width));
  ir_value *elements = end_run(b, s->width, s->emit(b, position, s->state));
  for (int lane = 0; s->total && lane < s->width; lane++)
    s->total =
        build_binary(b, s->combiner, s->total, build_extract_lane(b, elements, ir_int(b->context, lane)));
}

static bool unrolls(const team *t, const expr *extent, int width) {
  const int64_t step = (int64_t)t->schedule.size * width;
  return expr_is_constant(extent) && extent->constant % step == 0 && extent->constant <= MAX_UNROLLED * step;
}

/* Short rows are unrolled, so that their loads are all in flight at once and later sweeps reuse them. */
static void emit_sweep(const team *t, const expr *extent, sweep *s) {
  ir_builder *b = &t->variant->builder;
  if (s->width >= MIN_HALVED_WIDTH && !unrolls(t, extent, s->width) && unrolls(t, extent, s->width / 2))
    s->width /= 2;
  int64_t step = (int64_t)t->schedule.size * s->width;
  const expr *first = expr_mul_int(t->member, s->width);
  if (unrolls(t, extent, s->width)) {
    for (int64_t start = 0; start < extent->constant; start += step)
      emit_run(b, s, expr_add_int(first, start));
    return;
  }
  if (!s->total) {
    emit_run(b, s, begin_for(b, first, extent, step));
    end_region(b);
    return;
  }
  reducing_loop loop = {s->combiner, first, extent, step, .additions = s->width};
  emit_run(b, s, begin_reducing_loop(b, &loop, &s->total));
  end_reducing_loop(b, &loop, &s->total);
}

void team_for_each(const team *t, const expr *extent, int width, position_emitter *emit, void *state) {
  emit_sweep(t, extent, &(sweep){.width = width, .emit = emit, .state = state});
}

ir_value *team_reduce(const team *t, ir_opcode combiner, const ir_type *type, const expr *extent, int width,
                      position_emitter *emit, void *state) {
  sweep s = {width, emit, state, combiner, build_identity(&t->variant->builder, combiner, type)};
  emit_sweep(t, extent, &s);
  team_combine(t, combiner, &s.total, 1);
  return s.total;
}
