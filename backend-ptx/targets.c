#include "backend-ptx/targets.h"

/* Fragments of mma.sync. A is [m, k], B is [k, n] and C is [m, n]. */
#define C_16X8                                                                                               \
  {                                                                                                          \
    .count = 4, .row_per_group = 1, .column_per_position = 2, .rows = {0, 0, 8, 8}, .columns = {             \
      0,                                                                                                     \
      1,                                                                                                     \
      0,                                                                                                     \
      1                                                                                                      \
    }                                                                                                        \
  }

#define HALF_16X8X16(type)                                                                                   \
  {                                                                                                          \
    .inputs = (type), .m = 16, .n = 8, .k = 16,                                                              \
    .a = {.count = 8,                                                                                        \
          .row_per_group = 1,                                                                                \
          .column_per_position = 2,                                                                          \
          .rows = {0, 0, 8, 8, 0, 0, 8, 8},                                                                  \
          .columns = {0, 1, 0, 1, 8, 9, 8, 9}},                                                              \
    .b = {.count = 4, .row_per_position = 2, .column_per_group = 1, .rows = {0, 1, 8, 9}}, .c = C_16X8       \
  }

static const matrix_shape turing_shapes[] = {
    {.inputs = PRECISION_F16,
     .m = 16,
     .n = 8,
     .k = 8,
     .a = C_16X8,
     .b = {.count = 2, .row_per_position = 2, .column_per_group = 1, .rows = {0, 1}},
     .c = C_16X8}};

static const matrix_shape ampere_shapes[] = {
    HALF_16X8X16(PRECISION_F16),
    HALF_16X8X16(PRECISION_BF16),
    {.inputs = PRECISION_TF32,
     .m = 16,
     .n = 8,
     .k = 8,
     .a = {.count = 4,
           .row_per_group = 1,
           .column_per_position = 1,
           .rows = {0, 8, 0, 8},
           .columns = {0, 0, 4, 4}},
     .b = {.count = 2, .row_per_position = 1, .column_per_group = 1, .rows = {0, 4}},
     .c = C_16X8}};

#define EVERY_CARD                                                                                           \
  .device = "cuda", .max_threads = 1024, .subgroup_size = 32, .vector_bytes = 16, .vector_registers = 255,   \
  .aligns_vectors = true, .has_fma = true, .has_rounding = true, .has_f16_conversion = true,                 \
  .has_exp2 = true, .index_bits = 32, .shared_banks = 32

const target ptx_sm_75 = {.name = "cuda:sm_75",
                          EVERY_CARD,
                          .compute_units = 40,
                          .shared_bytes = 64 * 1024,
                          .matrix_shapes = turing_shapes,
                          .matrix_shape_count = COUNT_OF(turing_shapes)};

const target ptx_sm_80 = {.name = "cuda:sm_80",
                          EVERY_CARD,
                          .compute_units = 108,
                          .has_nan_min_max = true,
                          .shared_bytes = 99 * 1024, /* the limit of sm_86 and sm_89 */
                          .has_async_copy = true,
                          .matrix_shapes = ampere_shapes,
                          .matrix_shape_count = COUNT_OF(ampere_shapes)};
