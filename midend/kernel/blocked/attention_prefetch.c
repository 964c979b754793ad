/* Fetching what attention will soon read and write. A head's rows are short and lie far apart, as do a
 * mask's, so the processor would not fetch them ahead. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/attention.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

static const ir_op *fetched_access(const attention *a, int which) {
  const ir_block *region = a->op->regions[which];
  const ir_op *access = main_access(region, which == ATTENTION_EPILOGUE ? OP_STORE : OP_LOAD);
  return a->g->target->has_prefetch && access && access->block == region && !access_is_lookup(access) ? access
                                                                                                      : NULL;
}

void prefetch_region(ir_builder *b, const attention *a, int which, const core_space *point) {
  const ir_op *access = fetched_access(a, which);
  if (!access) return;
  ir_value *buffer = access_target(access);
  const expr *indices[IR_MAX_RANK];
  for (int i = 0, rank = buffer->type->rank; i < rank; i++)
    indices[i] = index_expr(
        emit_value_at(b, ir_operand(access, access->operand_count - rank + i), a->op->regions[which], point));
  const bool is_for_tile = which == ATTENTION_QUERY || which == ATTENTION_EPILOGUE;
  ir_set_int(build_access(b, OP_PREFETCH, NULL, buffer, indices), KEY_LOCALITY,
             is_for_tile ? PREFETCH_TO_L1 : PREFETCH_TO_L2);
}

/* The steps of the first product share out the lines that its scores will need. */
void prefetch_mask(ir_builder *b, const expr *k, const void *state) {
  const attention *a = state;
  const expr *row =
      expr_min_int(expr_div_int(k, (int64_t)TILE_UNROLL * product_depth(a->tile.product)), a->tile.rows - 1);
  core_space point = point_of_slot(a, expr_add(a->tile_row, row));
  const expr *first = expr_add(expr_add(a->block.first, a->window.first), a->panel);
  for (int key = 0; key < tile_columns(a->tile); key += line_elements(ELEMENT_F32)) {
    point.groups[GROUP_KEYS] = (dim_list){1, {expr_add_int(first, key)}};
    prefetch_region(b, a, ATTENTION_SCORE, &point);
  }
}

bool has_row_mask(const attention *a) {
  const ir_block *region = a->op->regions[ATTENTION_SCORE];
  const ir_op *read = largest_read(region);
  const uint64_t both = indices_of_group(region, GROUP_ROWS) | indices_of_group(region, GROUP_KEYS);
  return read && (indices_behind(read->results[0], region) & both) == both;
}

/* All of the depth, or of the columns, at that point, if those lie side by side. */
static void prefetch_vector(ir_builder *b, const attention *a, int which, core_space point) {
  enum { MAX_LINES = 8 };
  const ir_op *access = fetched_access(a, which);
  const bool is_depth = which == ATTENTION_QUERY || which == ATTENTION_KEY;
  const dim_group group = is_depth ? GROUP_DEPTH : GROUP_COLUMNS;
  if (!access) return;
  ir_value *index = index_value_of(core_point_of(a->op->regions[which]).groups[group].at[0]);
  if (!index || access_along(access, index, 4).kind != ACCESS_CONTIGUOUS) return;
  const int64_t line = line_elements(access_target(access)->type->element);
  for (int64_t i = 0; i < MAX_LINES && i * line < (is_depth ? a->depth : a->columns)->constant; i++) {
    point.groups[group] = (dim_list){1, {ir_int(b->context, i * line)}};
    prefetch_region(b, a, which, &point);
  }
}

void prefetch_for_rows(ir_builder *b, const attention *a, const expr *first, int count) {
  if (!a->is_tiled) return;
  const expr *zero = ir_int(b->context, 0), *rows = ir_int(b->context, count);
  const expr *slot = expr_add(expr_add(a->tile_row, first), begin_for(b, zero, rows, 1));
  begin_if(b, a->is_first_block);
  prefetch_vector(b, a, ATTENTION_QUERY, point_of_slot(a, expr_add_int(slot, a->tile.rows)));
  end_region(b);
  begin_if(b, a->is_last_block);
  prefetch_vector(b, a, ATTENTION_EPILOGUE, point_of_slot(a, slot));
  end_region(b);
  begin_if(b, build_less(b, slot, ir_int(b->context, a->block_keys)));
  const core_space next = {
      .groups = {[GROUP_BATCH] = a->next_batch, [GROUP_KEYS] = {1, {expr_add(a->next_key, slot)}}}};
  prefetch_vector(b, a, ATTENTION_KEY, next);
  prefetch_vector(b, a, ATTENTION_VALUE, next);
  end_region(b);
  end_region(b);
}
