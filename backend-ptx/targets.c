#include "backend-ptx/targets.h"

#include "midend/warp_fragments.h"

#define OF_A_WARP .threads = 32, .positions = 4, .loading = LOADING_QUADS

/* Bytes come in two types, and either operand can have either. */
#define BYTES_8X8X16 8, 8, 16, .rate = 1600, .a = {QUADS_8X16}, .b = {UPRIGHT_QUADS_16X8}, .c = {PAIRS_8X8}
#define BYTES_16X8X32                                                                                        \
  16, 8, 32, .rate = 1600, .a = {QUADS_16X32}, .b = {UPRIGHT_QUADS_32X8}, .c = {PAIRS_16X8}
#define BYTE_ROW(left, right, ...)                                                                           \
  { "mma.sync." #left "." #right, OPERAND_##left, OPERAND_##right, __VA_ARGS__, OF_A_WARP }
#define EACH_MIX(x, y, ...)                                                                                  \
  BYTE_ROW(x, x, __VA_ARGS__), BYTE_ROW(x, y, __VA_ARGS__), BYTE_ROW(y, x, __VA_ARGS__),                     \
      BYTE_ROW(y, y, __VA_ARGS__)

static const product_row turing_products[] = {
    {"mma.sync", OPERAND_F16, OPERAND_F16, 16, 8, 8, .rate = 800, OF_A_WARP, .a = {PAIRS_16X8},
     .b = {UPRIGHT_PAIRS_8X8}, .c = {PAIRS_16X8}},
    EACH_MIX(U8, S8, BYTES_8X8X16),
};

#define WIDE_ROW(type, depth, speed, left, right)                                                            \
  {                                                                                                          \
    "mma.sync", OPERAND_##type, OPERAND_##type, 16, 8, depth, .rate = speed, OF_A_WARP, .a = {left},         \
                                                              .b = {right}, .c = {                           \
                                                                PAIRS_16X8                                   \
                                                              }                                              \
  }
#define AMPERE_ROWS                                                                                          \
  WIDE_ROW(F16, 16, 800, PAIRS_16X16, UPRIGHT_PAIRS_16X8),                                                   \
      WIDE_ROW(BF16, 16, 800, PAIRS_16X16, UPRIGHT_PAIRS_16X8),                                              \
      WIDE_ROW(TF32, 8, 400, SINGLES_16X8, UPRIGHT_SINGLES_8X8), EACH_MIX(U8, S8, BYTES_16X8X32)

static const product_row ampere_products[] = {AMPERE_ROWS};
static const product_row ada_products[] = {AMPERE_ROWS,
                                           EACH_MIX(E4M3, E5M2, BYTES_16X8X32, .has_short_sums = true)};

#define EVERY_CARD                                                                                           \
  .device = "cuda", .is_cooperative = true, .max_threads = 1024, .subgroup_size = 32, .vector_bytes = 16,    \
  .vector_registers = 255, .aligns_vectors = true, .has_fma = true, .has_rounding = true,                    \
  .has_f16_conversion = true, .has_exp2 = true, .has_three_input_logic = true, .index_bits = 32,             \
  .max_buffers = 256, .shared_banks = 32

const target ptx_sm_75 = {.name = "cuda:sm_75",
                          EVERY_CARD,
                          .compute_units = 40,
                          .shared_bytes = 64 * 1024,
                          PRODUCTS(turing_products)};

const target ptx_sm_80 = {.name = "cuda:sm_80",
                          EVERY_CARD,
                          .compute_units = 108,
                          .l2_bytes = 6 << 20, /* of an RTX 3090 */
                          .has_nan_min_max = true,
                          .shared_bytes = 99 * 1024,           /* the limit of sm_86, sm_89 and sm_120 */
                          .optional_shared_bytes = 163 * 1024, /* that of sm_80 itself */
                          .has_async_copy = true,
                          .overlaps_launches = true,
                          PRODUCTS(ampere_products)};

const target ptx_sm_89 = {.name = "cuda:sm_89",
                          EVERY_CARD,
                          .extends = &ptx_sm_80,
                          .compute_units = 108,
                          .l2_bytes = 24 << 20, /* of an RTX 4060 */
                          .has_nan_min_max = true,
                          .shared_bytes = 99 * 1024,
                          .has_async_copy = true,
                          .overlaps_launches = true,
                          .has_f8_conversion = true,
                          PRODUCTS(ada_products)};

/* wgmma, with rates fitted to an H100 */
static const matrix_group warpgroup = {.subgroups = 4,
                                       .swizzle_bytes = 128,
                                       .registers = 64 * 1024,
                                       .multiply_adds = 2048,
                                       .loaded_bytes = 70,
                                       .copied_bytes = 24,
                                       .written_results = 8};

const target ptx_sm_90a = {.name = "cuda:sm_90a",
                           EVERY_CARD,
                           .compute_units = 132,
                           .l2_bytes = 50 << 20,
                           .has_nan_min_max = true,
                           .shared_bytes = 227 * 1024,
                           .has_async_copy = true,
                           .overlaps_launches = true,
                           .has_f8_conversion = true,
                           PRODUCTS(ada_products),
                           .matrix_group = &warpgroup};
