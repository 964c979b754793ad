/* What the parts of the cache-blocked generator of tw.attention share.
 *
 * A workgroup holds each of its queries in a slot. Heads that share their keys and values are the members of
 * a group, and go to one workgroup. Slots are in the order [run of rows, member, row of the run]. */
#ifndef MIDEND_KERNEL_BLOCKED_ATTENTION_H
#define MIDEND_KERNEL_BLOCKED_ATTENTION_H

#include "midend/kernel/blocked/sweep.h"
#include "midend/kernel/blocked/word_scales.h"
#include "midend/tensor/attention_facts.h"
#include "midend/tensor/key_range.h"

typedef struct attention {
  const generator *g;
  const ir_op *op;
  bool is_tiled, is_partial;
  tile_shape tile, value_tile; /* they differ only in the product; their rows are slots */
  int members, run_rows;
  int64_t block_rows, block_keys;
  const expr *row_count, *key_count, *depth, *columns;
  ir_value *queries, *scores, *weights, *outputs, *statistics;
  ir_value *ranges; /* of the keys of each tile of slots; NULL where each takes all */
  scaled_panels keys;
  ir_value *values;
  dim_list batch;       /* of the first member */
  span own_rows, block; /* the workgroup's rows, and the block of keys */
  span window;          /* the keys that the tile takes, within the block */
  const expr *tile_row, *panel;
  const expr *row;  /* a slot: within the tile, or within the workgroup when packing and finishing */
  ir_value *scalar; /* what the current sweep subtracts or multiplies by */
  ir_value *is_zero_row;
} attention;

static inline const expr *slot_count(const attention *a) {
  return expr_mul_int(expr_round_up(a->own_rows.count, a->run_rows), a->members);
}
/* A batch and a row. Rows past the end repeat the last one, so that whole tiles can be computed. */
core_space point_of_slot(const attention *a, const expr *slot);
/* A point of the key or the value region, at a position along the depth or the columns. */
core_space shared_point(const attention *a, int region, const expr *key, const expr *position);

/* attention_ranges.c */

bool skips_keys(const attention *a);
ir_value *scratch_ranges(variant *v, int64_t tiles);
/* Fills in the tiles' ranges, and returns one that covers them all. */
key_range emit_ranges(ir_builder *b, const attention *a);
span window_of_tile(ir_builder *b, const attention *a);

/* attention_rows.c */

/* For each row r of the tile and each i of the matrix's columns,
 *   results[r, i] = results[r, i] * scales[r] + the sum over k of vectors[r, k] * matrix(i, k) */
typedef struct row_product {
  const attention *a;
  panel_source matrix;
  ir_value *vectors, *results;
  const expr *vector_row, *result_row; /* the tile's first row in each */
  ir_value **scales;                   /* NULL to overwrite the results */
  bool sums_keys;
} row_product;

/* Fetches what the region's largest read takes at that point, which may be out of bounds. */
void prefetch_region(ir_builder *b, const attention *a, int region, const core_space *point);
int most_rows_in_place(const target *machine);
void multiply_in_place(ir_builder *b, const row_product *p);

#endif
