/* Runs a program's steps over each block of points. Under a condition or in a loop, arithmetic still runs in
 * every lane, since it is total; the mask only holds back stores, failures and further iterations. */
#include "midend/interpreter/program.h"
#include "support/bad_index.h"
#include "support/file.h"

#include <string.h>

/* Or one huge weight, and what is made from it, would be in memory together. */
enum { BLOCKS_BETWEEN_DROPS = 1 << 17 };

typedef struct block {
  interpreter *machine;
  int count;
  const lane *mask; /* NULL where every lane is active */
  bool starts_row;
} block;

static void run_steps(const step_list *steps, block b);

static bool is_active(block b, int i) { return !b.mask || b.mask[i]; }
static void copy_lanes(block b, lane *to, const lane *from) {
  memcpy(to, from, (size_t)b.count * sizeof *to);
}

static void blend_lanes(block b, lane *to, const lane *from) {
  if (!b.mask) copy_lanes(b, to, from);
  for (int i = 0; b.mask && i < b.count; i++) to[i] = b.mask[i] ? from[i] : to[i];
}

static uint64_t base_of(const linear_form *form) {
  uint64_t base = form->constant;
  for (size_t t = 0; t < form->per_block.count; t++)
    base += form->per_block.items[t].coefficient * (uint64_t)*form->per_block.items[t].source;
  return base;
}

static void run_linear(const linear_form *form, lane *out, int count) {
  uint64_t base = base_of(form);
  const int64_t *table = form->table;
  FOR_EACH_LANE(i, count) out[i] = (lane)(base + (uint64_t)table[i]);
  for (size_t t = 0; t < form->per_lane.count; t++) {
    linear_term term = form->per_lane.items[t];
    for (int i = 0; i < count; i++)
      out[i] = (lane)((uint64_t)out[i] + term.coefficient * (uint64_t)term.source[i]);
  }
}

static void run_division(const step *s, int count) {
  const lane *x = s->operands[0], *y = s->operands[1];
  for (int i = 0; i < count; i++) {
    if (i && x[i] == x[i - 1] && y[i] == y[i - 1]) { /* as it is for an outer index */
      s->result[i] = s->result[i - 1];
      continue;
    }
    lane divisor = y[i] < 1 ? 1 : y[i], rest = x[i] % divisor;
    s->result[i] = s->kind == STEP_MODULO ? rest + (rest < 0 ? divisor : 0) : x[i] / divisor - (rest < 0);
  }
}

static void fail_check(const step *s, interpreter *machine, int64_t position) {
  char detail[BAD_INDEX_TEXT_BYTES];
  describe_bad_index((int64_t[]){position, ir_get_attr(s->op, KEY_WRAPS) ? -s->size : 0, s->size}, detail);
  interpreter_fail(machine, s->op, TW_BAD_INPUT,
                   arena_format(machine->scratch, "index out of range: %s", detail));
}

static void run_check(const step *s, block b) {
  for (int i = 0; i < b.count; i++) {
    bool is_in_range = s->operands[0][i] >= 0 && s->operands[0][i] < s->size;
    if (!is_in_range && is_active(b, i)) fail_check(s, b.machine, s->operands[0][i]);
    s->result[i] = is_in_range ? s->operands[0][i] : 0;
  }
}

static void transfer(const step *s, int first, int count, int64_t base, const int64_t *offsets) {
  if (s->kind == STEP_LOAD)
    load_lanes(s->result + first, s->element, s->data, base, offsets + first, count);
  else
    store_lanes(s->operands[0] + first, s->element, s->data, base, offsets + first, count);
}

static void run_access(const step *s, block b) {
  const linear_form *form = &s->form;
  uint64_t base = base_of(form), size = (uint64_t)s->size, least = (uint64_t)form->least,
           most = (uint64_t)form->most;
  bool is_in_bounds =
      !form->per_lane.count && most - least < size && base + least < size && base + most < size;
  if (is_in_bounds && (s->kind == STEP_LOAD || !b.mask)) {
    const int whole = s->has_word_runs ? b.count - b.count % WORD_RUN : 0;
    if (s->kind == STEP_LOAD)
      load_word_runs(s->result, s->data, (int64_t)base, form->table, whole);
    else
      store_word_runs(s->operands[0], s->data, (int64_t)base, form->table, whole);
    if (whole < b.count) transfer(s, whole, b.count - whole, (int64_t)base, form->table);
    return;
  }
  int64_t offsets[MAX_LANES];
  run_linear(form, offsets, b.count);
  for (int first = 0, end = 0; first < b.count; first = end + 1) {
    for (end = first; end < b.count && is_active(b, end); end++)
      if ((uint64_t)offsets[end] >= size)
        interpreter_fail(b.machine, s->op, TW_BAD_INPUT, "an access lies outside its tensor");
    if (end > first) transfer(s, first, end - first, 0, offsets);
  }
}

static void run_arm(const step *s, const step_region *arm, block b) {
  run_steps(&arm->steps, b);
  for (size_t i = 0; i < s->results.count; i++) blend_lanes(b, s->results.items[i], arm->yields.items[i]);
}

static void run_if(const step *s, block b) {
  const lane *condition = s->operands[0];
  lane sum = 0;
  FOR_EACH_LANE(i, b.count) sum += condition[i];
  if (sum == 0 || sum == -b.count) {
    run_arm(s, &s->regions[sum == 0], b);
    return;
  }
  for (int r = 0; r < 2; r++) {
    block arm = b;
    lane *mask = s->regions[r].mask;
    for (int i = 0; i < b.count; i++) mask[i] = is_active(b, i) && (condition[i] != 0) == (r == 0);
    arm.mask = mask;
    run_arm(s, &s->regions[r], arm);
  }
}

static void run_for(const step *s, block b) {
  const step_region *body = &s->regions[0];
  lane *induction = s->result, *mask = body->mask, *const *next = s->regions[1].yields.items;
  const lane *upper = s->operands[1], *stride = s->operands[2];
  copy_lanes(b, induction, s->operands[0]);
  for (size_t i = 0; i < s->results.count; i++) copy_lanes(b, s->results.items[i], s->initial.items[i]);
  for (block inner = {b.machine, b.count, mask, b.starts_row};;) {
    int running = 0;
    for (int i = 0; i < b.count; i++) {
      mask[i] = is_active(b, i) && induction[i] < upper[i];
      if (mask[i]) count_iteration(b.machine, s->op, stride[i]);
      running += (int)mask[i];
    }
    if (!running) return;
    run_steps(&body->steps, inner);
    for (size_t i = 0; i < s->results.count; i++) copy_lanes(b, next[i], body->yields.items[i]);
    for (size_t i = 0; i < s->results.count; i++) blend_lanes(inner, s->results.items[i], next[i]);
    for (int i = 0; i < b.count; i++)
      if (mask[i] && __builtin_add_overflow(induction[i], stride[i], &induction[i])) induction[i] = INT64_MAX;
  }
}

static bool is_empty(const dimension *dimensions, int rank) {
  for (int i = 0; i < rank; i++)
    if (dimensions[i].extent <= 0) return true;
  return false;
}

/* Moves to the next block, and returns the outermost dimension that changed, or -1 once back at the first. */
static int advance(dimension *dimensions, int rank) {
  int i = rank - 1;
  for (; i >= 0 && dimensions[i].extent - dimensions[i].first <= dimensions[i].tile; i--)
    dimensions[i].first = 0;
  if (i >= 0) dimensions[i].first += dimensions[i].tile;
  return i;
}

static void run_reduce(const step *s, block b) {
  if (s->is_once_per_row && !b.starts_row) return;
  copy_lanes(b, s->result, s->operands[0]);
  if (is_empty(s->dimensions, s->rank)) return;
  do run_steps(&s->regions[0].steps, b);
  while (advance(s->dimensions, s->rank) >= 0);
}

static void run_steps(const step_list *steps, block b) {
  arena_check_stop(b.machine->context->arena);
  for (size_t i = 0; i < steps->count; i++) {
    const step *s = steps->items[i];
    switch (s->kind) {
    case STEP_COMPUTE: compute_lanes(s->compute, s->result, s->operands, b.count); break;
    case STEP_LINEAR: run_linear(&s->form, s->result, b.count); break;
    case STEP_FLOOR_DIVIDE:
    case STEP_MODULO: run_division(s, b.count); break;
    case STEP_CHECK: run_check(s, b); break;
    case STEP_LOAD:
    case STEP_STORE: run_access(s, b); break;
    case STEP_IF: run_if(s, b); break;
    case STEP_FOR: run_for(s, b); break;
    case STEP_REDUCE: run_reduce(s, b); break;
    }
  }
}

/* Only the outermost tiled dimension can be cut short, so the points of a block are its first lanes. */
static int points_in_block(const program *p) {
  for (int i = 0; i < p->row_rank; i++) {
    const dimension *d = &p->dimensions[i];
    if (d->extent - d->first < d->tile) return (int)(d->extent - d->first) * d->lane_stride;
  }
  return p->lanes;
}

static int advance_program(program *p) {
  dimension *swept = p->swept;
  if (!swept) return advance(p->dimensions, p->rank);
  const int at = (int)(swept - p->dimensions);
  if (advance(swept, 1) == 0) return at;
  const int inner = advance(swept + 1, p->rank - at - 1);
  return inner >= 0 ? at + 1 + inner : advance(p->dimensions, at);
}

void run_program(program *p) {
  if (is_empty(p->dimensions, p->rank)) return;
  int changed = -1;
  int64_t blocks = 0;
  do {
    run_steps(&p->steps, (block){p->machine, points_in_block(p), NULL, changed < p->row_rank});
    if (++blocks % BLOCKS_BETWEEN_DROPS == 0) file_drop_pages(p->machine->context->arena);
  } while ((changed = advance_program(p)) >= 0);
}
