/* The loop of a tiled product along its depth. */
#include "midend/kernel/cooperative/contraction.h"

#include <string.h>

void add_steps(pipeline *p, product *sums) {
  ir_builder *b = &p->variant->builder;
  product_sums carried = pack_sums(sums);
  begin_steps(p, carried.held.items, (int)carried.held.count);
  split_lanes(b, &carried, &sums->sums);
  multiply_tiles(sums, p->tiles[SIDE_ROWS], p->tiles[SIDE_COLUMNS]);
  carried = pack_sums(sums);
  end_steps(p, carried.held.items, (int)carried.held.count);
  split_lanes(b, &carried, &sums->sums);
}

/* Those of the rows, and then those of the columns. */
static void load_both_fragments(const pipeline *p, const product *sums, int depth, ir_value **out_fragments) {
  for (int side = 0; side < 2; out_fragments += fragment_count(sums, side++))
    memcpy(out_fragments, load_fragments(sums, side, p->tiles[side], depth),
           (size_t)fragment_count(sums, side) * sizeof(ir_value *));
}

/* Fragments are loaded while those before them are multiplied, even across the barrier between two steps. So
 * a subgroup always has matrix instructions to issue, and its copies and their addresses go between them. */
static void overlapped_step(pipeline *p, product *sums, const expr *step, ir_value **loaded, int count) {
  const int slices = p->tiles[0]->depth / sums->matrix->k;
  for (int side = 0; side < 2; side++) p->tiles[side]->stage = expr_mod_int(step, p->tiles[side]->stages);
  for (int next = 1; next <= slices; next++) {
    ir_value **current = arena_copy(p->generator->context->arena, loaded, (size_t)count * sizeof(ir_value *));
    if (next == slices) turn_to_step(p, expr_add_int(step, 1));
    load_both_fragments(p, sums, next % slices * sums->matrix->k, loaded);
    if (next < slices) copy_ahead(p, step, next - 1, slices - 1);
    multiply_fragments(sums, current, current + fragment_count(sums, SIDE_ROWS));
  }
}

static void whole_step(pipeline *p, product *sums, const expr *step) {
  turn_to_step(p, step);
  copy_ahead(p, step, 0, 1);
  multiply_tiles(sums, p->tiles[SIDE_ROWS], p->tiles[SIDE_COLUMNS]);
}

/* Where operands pass through registers, that pays only if no other workgroup fills the gaps. A Vulkan driver
 * would also take fragments of bytes apart, to pass them from one turn to the next. */
static bool overlaps_steps(const pipeline *p, const product_row *matrix) {
  if (p->tiles[0]->source.is_copied) return true;
  return p->ahead > 1 && has_quads(matrix) && product_element(matrix) != ELEMENT_I8;
}

void stream_steps(pipeline *p, product *sums) {
  ir_builder *b = &p->variant->builder;
  const size_t held = sums->sums.held.count, fetched = p->fetched.count;
  const int count = overlaps_steps(p, sums->matrix)
                        ? fragment_count(sums, SIDE_ROWS) + fragment_count(sums, SIDE_COLUMNS)
                        : 0;
  const int total = (int)(held + fetched) + count;
  ir_value **carried = ARENA_NEW(b->context->arena, ir_value *, (size_t)total),
           **loaded = carried + held + fetched;
  memcpy(carried, sums->sums.held.items, held * sizeof(ir_value *));
  for (size_t i = 0; i < fetched; i++) carried[held + i] = p->fetched.items[i];
  p->fetched.items = carried + held;
  if (count) {
    turn_to_step(p, ir_int(b->context, 0));
    load_both_fragments(p, sums, 0, loaded);
  }
  const expr *turn =
      begin_loop(b, ir_int(b->context, 0), expr_div_int(p->steps, p->ahead), 1, carried, total);
  sums->sums.held.items = carried;
  for (int i = 0; i < p->ahead; i++) {
    const expr *step = expr_add_int(expr_mul_int(turn, p->ahead), i);
    if (count)
      overlapped_step(p, sums, step, loaded, count);
    else
      whole_step(p, sums, step);
  }
  memmove(carried, sums->sums.held.items, held * sizeof(ir_value *));
  sums->sums.held.items = carried;
  end_loop(b, carried, total);
  finish_copies(p);
}
