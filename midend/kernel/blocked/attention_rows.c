/* The two products of an attention with few rows, as when decoding. They read the keys and the values in
 * place, once for all the rows of a tile, and fetch later keys meanwhile, since memory is what they wait for.
 */
#include "midend/ir/index.h"
#include "midend/kernel/blocked/attention.h"
#include "midend/tensor/region_facts.h"

enum { ROW_SUMS = FOLDED_VECTORS, PREFETCH_BYTES = 4096 };

int most_rows_in_place(const target *machine) { return machine->vector_registers / ROW_SUMS - 1; }

/* `key` counts within the window, and `position` along that key's row. */
static void prefetch_later_key(ir_builder *b, const row_product *p, const expr *key, const expr *position) {
  const attention *a = p->a;
  const int which = p->sums_keys ? ATTENTION_VALUE : ATTENTION_KEY;
  const ir_op *read = largest_read(a->op->regions[which]);
  if (!read || p->matrix.is_depth_contiguous == p->sums_keys) return;
  const int64_t row_bytes =
      (p->sums_keys ? a->columns : a->depth)->constant * element_bytes(read->results[0]->type->element);
  key = expr_add_int(expr_add(expr_add(a->block.first, a->window.first), key),
                     PREFETCH_BYTES / (row_bytes + 1) + 1);
  const core_space point = shared_point(a, which, key, position);
  prefetch_region(b, a, which, &point);
}

static ir_value *matrix_element(ir_builder *b, const row_product *p, const expr *result, const expr *k) {
  return p->matrix.element(b, expr_add(p->matrix.columns.first, result), k, p->matrix.state);
}

static ir_value *vector_element(ir_builder *b, const row_product *p, int row, const expr *k) {
  return build_load(b, p->vectors, (const expr *[]){expr_add_int(p->vector_row, row), k});
}

static void store_result(ir_builder *b, const row_product *p, int row, const expr *result, ir_value *sum) {
  const expr *at[] = {expr_add_int(p->result_row, row), result};
  if (p->scales) sum = build_fma(b, build_load(b, p->results, at), p->scales[row], sum);
  build_store(b, sum, p->results, at);
}

/* Each lane has a result of its own. */
static ir_value *sum_in_lane(ir_builder *b, const expr *result, const void *state) {
  const row_product *p = state;
  const int rows = p->a->tile.rows;
  const ir_op *lanes = b->block->parent;
  const expr *first = expr_sub(result, index_expr(b->block->arguments[0]));
  ir_value *sums[MAX_TILE_SUMS];
  for (int row = 0; row < rows; row++) sums[row] = build_zero(b, ir_scalar_type(b->context, ELEMENT_F32));
  const expr *k = begin_loop(b, ir_int(b->context, 0), p->matrix.depth, 1, sums, rows);
  for (int line = 0; line < ir_get_int(lanes, KEY_WIDTH, 1); line += line_elements(ELEMENT_F32))
    prefetch_later_key(b, p, k, expr_add_int(first, line));
  ir_value *element = matrix_element(b, p, result, k);
  for (int row = 0; row < rows; row++)
    sums[row] = build_fma(b, vector_element(b, p, row, k), element, sums[row]);
  end_loop(b, sums, rows);
  for (int row = 0; row < rows; row++) store_result(b, p, row, result, sums[row]);
  return NULL;
}

/* A vector along the depth, of the matrix where `result` is given and otherwise of the row. With `is_last`,
 * it has zeros past the end. */
static ir_value *load_along_depth(ir_builder *b, const row_product *p, const expr *result, int row,
                                  const expr *k, bool is_last) {
  k = expr_add(k, begin_lanes(b, p->a->tile.lanes, NULL));
  if (is_last) begin_if(b, build_less(b, k, p->matrix.depth));
  ir_value *element = result ? matrix_element(b, p, result, k) : vector_element(b, p, row, k);
  if (is_last) {
    begin_else(b, &element, 1);
    element = end_region_yielding(b, build_zero(b, element->type));
  }
  return end_region_yielding(b, element);
}

static void add_along_depth(ir_builder *b, const row_product *p, const expr *first, const expr *k,
                            bool is_last, ir_value **sums) {
  const expr *count = p->matrix.columns.count;
  ir_value *vectors[MAX_TILE_SUMS];
  for (int row = 0; row < p->a->tile.rows; row++)
    vectors[row] = load_along_depth(b, p, NULL, row, k, is_last);
  for (int i = 0; i < ROW_SUMS; i++) {
    const expr *result = expr_add_int(first, i);
    prefetch_later_key(b, p, result, k);
    ir_value *run = load_along_depth(b, p, expr_min(result, expr_add_int(count, -1)), 0, k, is_last);
    for (int row = 0; row < p->a->tile.rows; row++)
      sums[row * ROW_SUMS + i] = build_fma(b, vectors[row], run, sums[row * ROW_SUMS + i]);
  }
}

static ir_value *combine_interleaved(ir_builder *b, ir_opcode combiner, ir_value *x, ir_value *y, int unit) {
  ir_value *low = interleave_words(b, x, y, unit, 0);
  return build_combined(b, combiner, low, interleave_words(b, x, y, unit, 1));
}

ir_value *fold_four_vectors(ir_builder *b, ir_opcode combiner, ir_value *const *vectors) {
  ir_value *first = combine_interleaved(b, combiner, vectors[0], vectors[1], 1);
  ir_value *second = combine_interleaved(b, combiner, vectors[2], vectors[3], 1);
  return fold_lanes(b, combiner, combine_interleaved(b, combiner, first, second, 2), FOLDED_VECTORS);
}

/* The lanes share each sum, and four results are totalled together. Past the last, results are repeated. */
static void sum_across_lanes(ir_builder *b, const row_product *p) {
  const int lanes = p->a->tile.lanes, count = p->a->tile.rows * ROW_SUMS;
  const expr *zero = ir_int(b->context, 0),
             *whole = expr_mul_int(expr_div_int(p->matrix.depth, lanes), lanes);
  const expr *first = begin_for(b, zero, p->matrix.columns.count, ROW_SUMS);
  ir_value *sums[MAX_TILE_SUMS];
  for (int i = 0; i < count; i++) sums[i] = build_zero(b, ir_vector_type(b->context, ELEMENT_F32, lanes));
  add_along_depth(b, p, first, begin_loop(b, zero, whole, lanes, sums, count), false, sums);
  end_loop(b, sums, count);
  if (!expr_is_multiple(p->matrix.depth, lanes)) add_along_depth(b, p, first, whole, true, sums);
  for (int i = 0; i < count; i += ROW_SUMS) {
    ir_value *totals = fold_four_vectors(b, OP_ADDF, sums + i);
    const expr *lane = begin_lanes(b, ROW_SUMS, NULL);
    store_result(b, p, i / ROW_SUMS, expr_add(first, lane), build_extract_lane(b, totals, lane));
    end_region(b);
  }
  end_region(b);
}

void multiply_in_place(ir_builder *b, const row_product *p) {
  if (p->matrix.is_depth_contiguous) {
    sum_across_lanes(b, p);
    return;
  }
  const expr *count = p->matrix.columns.count;
  const int most = p->a->tile.rows == 1 ? 2 * ROW_SUMS : ROW_SUMS;
  const int width =
      expr_is_constant(count) ? lanes_dividing(p->a->g->target, count, most) : ROW_SUMS * p->a->tile.lanes;
  emit_sweep(b, ir_int(b->context, 0), count, width, (element_emitter){sum_in_lane, p});
}
