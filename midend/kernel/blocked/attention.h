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
  bool has_blocks;             /* there may be several blocks of keys */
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
  ir_value *is_first_block, *is_last_block;
  dim_list next_batch; /* with the next key: where the next block starts, here or in the next workgroup */
  const expr *next_key;
  span window; /* the keys that the tile takes, within the block */
  const expr *tile_row, *panel;
  const expr *kept_row; /* the tile's first row in the queries, the outputs and the statistics */
  const expr *row;      /* within the tile, when packing and finishing */
  ir_value *scalar;     /* what the current sweep multiplies by */
  ir_value *is_zero_row;
} attention;

static inline const expr *slot_count(const attention *a) {
  return expr_mul_int(expr_round_up(a->own_rows.count, a->run_rows), a->members);
}
/* A batch and a row. Rows past the end repeat the last one, so that whole tiles can be computed. */
core_space point_of_slot(const attention *a, const expr *slot);
/* A point of the key or the value region, at a position along the depth or the columns. */
core_space shared_point(const attention *a, int region, const expr *key, const expr *position);
/* Inlines a region that has rows. `position` is its last index. */
ir_value *emit_for_slot(ir_builder *b, const attention *a, int region, const expr *slot, const expr *position,
                        ir_value *sum);

enum {
  STATISTIC_MAXIMUM,
  STATISTIC_TOTAL,
  STATISTIC_CORRECTION,
  STATISTIC_SUBTRACTED,
  STATISTIC_QUERY_STEP,
  STATISTIC_COUNT
};
/* `row` counts within the tile. */
ir_value *read_statistic(ir_builder *b, const attention *a, int which, const expr *row);
void write_statistic(ir_builder *b, const attention *a, int which, const expr *row, ir_value *value);

/* attention_softmax.c */

/* Turns the tile's sums into weights, and updates its statistics. */
void emit_online_softmax(ir_builder *b, const attention *a);

/* attention_prefetch.c */

/* Fetches what the region's largest read, or the epilogue's write, takes at a point, even out of bounds. */
void prefetch_region(ir_builder *b, const attention *a, int region, const core_space *point);
bool has_row_mask(const attention *a);
void prefetch_mask(ir_builder *b, const expr *k, const void *state);
/* For some rows of the tile: their outputs, the next tile's queries, and their share of the next block. */
void prefetch_for_rows(ir_builder *b, const attention *a, const expr *first, int count);

/* attention_ranges.c */

const expr *select_index(ir_builder *b, ir_value *condition, const expr *x, const expr *y);
/* A tile's keys end at a multiple of this, unless they are the last: half a panel, where that is a wide
 * vector. */
int key_granule(const attention *a);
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

enum { FOLDED_VECTORS = 4 };
/* Lane i of the result combines the lanes of vector i. */
ir_value *fold_four_vectors(ir_builder *b, ir_opcode combiner, ir_value *const *vectors);
int most_rows_in_place(const target *machine);
void multiply_in_place(ir_builder *b, const row_product *p);

#endif
