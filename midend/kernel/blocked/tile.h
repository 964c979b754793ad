/* The register tile: the inner loop of every matrix product on a CPU.
 *
 *   for k:  b0, b1 = rhs[k, two vectors]
 *           for each row r:  a = broadcast(lhs[r, k]);  sum[r][0] += a * b0;  sum[r][1] += a * b1
 */
#ifndef MIDEND_KERNEL_BLOCKED_TILE_H
#define MIDEND_KERNEL_BLOCKED_TILE_H

#include "midend/kernel/generator.h"
#include "midend/kernel/product/sums.h"

enum { MAX_TILE_SUMS = 32, TILE_UNROLL = 4 };

/* The steps from one prefetch to the next. */
static inline int tile_unroll(const product_row *product) { return is_paired(product) ? 1 : TILE_UNROLL; }

typedef struct tile_shape {
  int rows, vectors, lanes;
  const product_row *product; /* or NULL */
} tile_shape;

/* The results, once a product is done. */
typedef struct register_tile {
  tile_shape shape;
  ir_value *sums[MAX_TILE_SUMS]; /* row-major */
} register_tile;

/* Each emits scalar code for one element, of the type that the product takes. */
typedef struct tile_operands {
  ir_value *(*lhs)(ir_builder *b, int row, const expr *k, const void *state);
  ir_value *(*rhs)(ir_builder *b, int vector, const expr *lane, const expr *k, const void *state);
  /* Optional: called once per tile_unroll steps. */
  void (*prefetch)(ir_builder *b, const expr *k, const void *state);
  const void *state;
  bool is_rolled; /* a loop of single steps, which keeps LLVM from holding one step's operands for the next */
  bool is_looped; /* a loop however short the depth */
} tile_operands;

/* The tile that fills the target's registers, for a product of about this size. */
tile_shape choose_tile(const target *machine, const product_row *product, const expr *rows,
                       const expr *columns);
/* Whether tiles of that height alone would waste next to nothing. */
bool nearly_divides(int height, int64_t rows);
static inline int tile_columns(tile_shape shape) { return shape.vectors * shape.lanes; }
static inline int tile_sum_count(tile_shape shape) { return shape.rows * shape.vectors; }

register_tile build_zero_tile(ir_builder *b, tile_shape shape);
/* These address a two-dimensional buffer from the tile's first element. */
register_tile load_tile(ir_builder *b, tile_shape shape, ir_value *buffer, const expr *row,
                        const expr *column);
void store_tile(ir_builder *b, const register_tile *tile, ir_value *buffer, const expr *row,
                const expr *column);

static inline product_sums start_tile(ir_builder *b, tile_shape shape) {
  return start_sums(b, shape.product, shape.rows, shape.vectors, shape.lanes);
}
/* `depth` is a whole number of the product's steps, but for the paired product's. */
void multiply_into_tile(ir_builder *b, product_sums *sums, const expr *depth, const tile_operands *operands);
register_tile finish_tile(ir_builder *b, const product_sums *sums);

#endif
