/* The matrix_fragments of NVIDIA's mma.sync, which Vulkan's matrices have on those cards too. A is [m, k], B
 * is [k, n] and C is [m, n]. */
#ifndef MIDEND_WARP_FRAGMENTS_H
#define MIDEND_WARP_FRAGMENTS_H

#define PAIRS_16X8                                                                                           \
  .count = 4, .row_per_group = 1, .column_per_position = 2, .rows = {0, 0, 8, 8}, .columns = {0, 1, 0, 1}
#define PAIRS_16X16                                                                                          \
  .count = 8, .row_per_group = 1, .column_per_position = 2, .rows = {0, 0, 8, 8, 0, 0, 8, 8},                \
  .columns = {0, 1, 0, 1, 8, 9, 8, 9}
#define SINGLES_16X8                                                                                         \
  .count = 4, .row_per_group = 1, .column_per_position = 1, .rows = {0, 8, 0, 8}, .columns = {0, 0, 4, 4}
#define UPRIGHT_PAIRS_8X8 .count = 2, .row_per_position = 2, .column_per_group = 1, .rows = {0, 1}
#define UPRIGHT_PAIRS_16X8 .count = 4, .row_per_position = 2, .column_per_group = 1, .rows = {0, 1, 8, 9}
#define UPRIGHT_SINGLES_8X8 .count = 2, .row_per_position = 1, .column_per_group = 1, .rows = {0, 4}
#define PAIRS_8X8 .count = 2, .row_per_group = 1, .column_per_position = 2, .columns = {0, 1}
#define QUADS_8X16 .count = 4, .row_per_group = 1, .column_per_position = 4, .columns = {0, 1, 2, 3}
#define QUADS_16X32                                                                                          \
  .count = 16, .row_per_group = 1, .column_per_position = 4,                                                 \
  .rows = {0, 0, 0, 0, 8, 8, 8, 8, 0, 0, 0, 0, 8, 8, 8, 8},                                                  \
  .columns = {0, 1, 2, 3, 0, 1, 2, 3, 16, 17, 18, 19, 16, 17, 18, 19}
#define UPRIGHT_QUADS_16X8 .count = 4, .row_per_position = 4, .column_per_group = 1, .rows = {0, 1, 2, 3}
#define UPRIGHT_QUADS_32X8                                                                                   \
  .count = 8, .row_per_position = 4, .column_per_group = 1, .rows = {0, 1, 2, 3, 16, 17, 18, 19}

#endif
