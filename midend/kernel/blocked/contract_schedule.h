/* How a contraction is cut into register tiles, cache blocks and workgroups. */
#ifndef MIDEND_KERNEL_BLOCKED_CONTRACT_SCHEDULE_H
#define MIDEND_KERNEL_BLOCKED_CONTRACT_SCHEDULE_H

#include "midend/kernel/blocked/tile.h"

/* The numbers of rows that a variant serves. A handful are too few for the usual tile. Some are too few to
 * share the decoding of a panel. */
typedef enum { SINGLE_ROWS, HANDFUL_OF_ROWS, SOME_ROWS, ANY_ROWS } row_range;
enum { MIN_HANDFUL = 2, MIN_DECODING_ROWS = 40 };

typedef struct contract_schedule {
  tile_shape tile;
  int short_rows;    /* a second tile height that wastes less at the last rows, or 0 */
  int block_tiles;   /* a workgroup takes at most this many tiles of rows, */
  int block_columns; /* and this many columns */
  /* The depth is a number of runs, such as a window's positions times the channels at each. A block is
   * `block_runs` whole runs, or one piece of a longer run. */
  int run_dims, block_runs, block_run_length;
  bool packs_lhs, packs_rhs; /* into scratch, a block at a time; otherwise tiles read them in place */

  int scale_period;   /* steps of the depth for which decoded weights have one scale, or 0 */
  bool scales_runs;   /* each run is summed in integers, and scaled by itself */
  bool has_blocks;    /* the runs are blocks of quantized weights, which tiles take from the module */
  bool decodes_panel; /* those are laid out as bytes in scratch, a panel at a time */

  bool loops_over_run; /* even a short one, since LLVM would load the scales early and spill */

  bool batch_varies_fastest;  /* between workgroups: narrow groups of a convolution share cache lines */
  bool prefetches_next_batch; /* its rows are short, and lie right after this one's */
  bool unrolls_epilogue;
  bool rows_overlap; /* so closely that sharing their loads would spill the sums */
} contract_schedule;

/* The extents with each group flattened. */
typedef struct contract_sizes {
  const expr *batch, *rows, *columns, *depth;
  const expr *runs, *run_length;
} contract_sizes;

/* Of an operand with scaled runs: sitofp(whole - zero) * scale. */
typedef struct scaled_operand {
  ir_value *whole;
  ir_value *zero, *scale; /* NULL for 0 and for 1 */
} scaled_operand;

scaled_operand split_scaled_operand(ir_value *element);
contract_sizes contract_sizes_of(const generator *g, int run_dims);
/* Whether a handful of rows deserve a variant, in place of reading the weights once for each. */
bool gains_by_handfuls(const generator *g, const contract_schedule *s);
contract_schedule choose_contract_schedule(const generator *g, row_range range);

#endif
