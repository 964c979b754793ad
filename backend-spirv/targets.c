/* Intel's and AMD's instructions all give a thread one column of the sums. So the rows here describe them
 * with their operands exchanged, which transposes the product. A thread then holds runs of one row: it stores
 * them as vectors, and attention's weights are already where the next product needs them.
 *
 * The order of the depth does not matter to a sum, if both operands have the same. So a thread takes
 * neighbouring depths, even where the vendor numbers them otherwise. */
#include "backend-spirv/targets.h"

#include "support/opencl_limits.h"

#include <stdlib.h>

/* A thread has `length` neighbouring depths of one line, and the next group of threads starts `step` later.
 */
#define LEFT_RUN(length, step)                                                                               \
  {                                                                                                          \
    .count = (length), .row_per_position = 1, .column_per_group = (step), .columns = { FIRST_32_OFFSETS }    \
  }
#define RIGHT_RUN(length, step)                                                                              \
  {                                                                                                          \
    .count = (length), .column_per_position = 1, .row_per_group = (step), .rows = { FIRST_32_OFFSETS }       \
  }

/* A thread has one, two or four neighbouring depths of each of 8 columns. */
#define SINGLES_OF_8                                                                                         \
  {                                                                                                          \
    .count = 8, .row_per_position = 1, .columns = { 0, 1, 2, 3, 4, 5, 6, 7 }                                 \
  }
#define EIGHT_TIMES(...)                                                                                     \
  __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define PAIRS_OF_8                                                                                           \
  {                                                                                                          \
    .count = 16, .row_per_position = 2, .rows = {EIGHT_TIMES(0, 1)}, .columns = {                            \
      0,                                                                                                     \
      0,                                                                                                     \
      1,                                                                                                     \
      1,                                                                                                     \
      2,                                                                                                     \
      2,                                                                                                     \
      3,                                                                                                     \
      3,                                                                                                     \
      4,                                                                                                     \
      4,                                                                                                     \
      5,                                                                                                     \
      5,                                                                                                     \
      6,                                                                                                     \
      6,                                                                                                     \
      7,                                                                                                     \
      7                                                                                                      \
    }                                                                                                        \
  }
#define QUADS_OF_8                                                                                           \
  {                                                                                                          \
    .count = 32, .row_per_position = 4, .rows = {EIGHT_TIMES(0, 1, 2, 3)}, .columns = {                      \
      0,                                                                                                     \
      0,                                                                                                     \
      0,                                                                                                     \
      0,                                                                                                     \
      1,                                                                                                     \
      1,                                                                                                     \
      1,                                                                                                     \
      1,                                                                                                     \
      2,                                                                                                     \
      2,                                                                                                     \
      2,                                                                                                     \
      2,                                                                                                     \
      3,                                                                                                     \
      3,                                                                                                     \
      3,                                                                                                     \
      3,                                                                                                     \
      4,                                                                                                     \
      4,                                                                                                     \
      4,                                                                                                     \
      4,                                                                                                     \
      5,                                                                                                     \
      5,                                                                                                     \
      5,                                                                                                     \
      5,                                                                                                     \
      6,                                                                                                     \
      6,                                                                                                     \
      6,                                                                                                     \
      6,                                                                                                     \
      7,                                                                                                     \
      7,                                                                                                     \
      7,                                                                                                     \
      7                                                                                                      \
    }                                                                                                        \
  }

/* Such kernels are built with 256 registers, of which addresses take many. */
#define XMX(width, depth, right)                                                                             \
  width, 8, depth, .threads = (width), .positions = (width), .registers = 208, .loading = LOADING_BLOCKS,    \
                   .a = LEFT_RUN(depth, 0), .b = right, .c = LEFT_RUN(8, 0)
#define AMD(wave, depth) 16, 16, depth, .threads = (wave), .positions = 16, .registers = 192
/* Both halves of the wave give the same operands, and they take the sums in turn. */
#define RDNA3                                                                                                \
  AMD(32, 16),                                                                                               \
      .a = LEFT_RUN(16, 0), .b = RIGHT_RUN(16, 0),                                                           \
      .c = {                                                                                                 \
          .count = 8, .row_per_position = 1, .column_per_group = 1, .columns = {0, 2, 4, 6, 8, 10, 12, 14}}
#define RDNA4 AMD(32, 16), .a = LEFT_RUN(8, 8), .b = RIGHT_RUN(8, 8), .c = LEFT_RUN(8, 8)
#define CDNA(depth)                                                                                          \
  AMD(64, depth), .a = LEFT_RUN((depth) / 4, (depth) / 4), .b = RIGHT_RUN((depth) / 4, (depth) / 4),         \
                  .c = LEFT_RUN(4, 4)
/* Each of 8 x 8 threads has a whole row and a whole column, and so needs no subgroup. */
#define DOTS(depth)                                                                                          \
  8, 8, depth, .threads = 64, .positions = 8, .is_dot = true,                                                \
               .a = {.count = (depth), .row_per_group = 1, .columns = {FIRST_32_OFFSETS}},                   \
               .b = RIGHT_RUN(depth, 0), .c = {.count = 1, .row_per_group = 1, .column_per_position = 1}

#define FLOAT_ROWS(name, speed, ...)                                                                         \
  {name ".f16", OPERAND_F16, OPERAND_F16, __VA_ARGS__, .rate = (speed)}, {                                   \
    name ".bf16", OPERAND_BF16, OPERAND_BF16, __VA_ARGS__, .rate = (speed)                                   \
  }
#define BYTE_ROWS(name, speed, ...)                                                                          \
  {name ".s8.s8", OPERAND_S8, OPERAND_S8, __VA_ARGS__, .rate = (speed)},                                     \
      {name ".u8.s8", OPERAND_U8, OPERAND_S8, __VA_ARGS__, .rate = (speed)},                                 \
      {name ".s8.u8", OPERAND_S8, OPERAND_U8, __VA_ARGS__, .rate = (speed)}, {                               \
    name ".u8.u8", OPERAND_U8, OPERAND_U8, __VA_ARGS__, .rate = (speed)                                      \
  }

static const product_row xmx8_products[] = {FLOAT_ROWS("xmx8", 800, XMX(8, 16, PAIRS_OF_8)),
                                            BYTE_ROWS("xmx8", 1600, XMX(8, 32, QUADS_OF_8))};
static const product_row xmx16_products[] = {FLOAT_ROWS("xmx16", 800, XMX(16, 16, SINGLES_OF_8)),
                                             BYTE_ROWS("xmx16", 1600, XMX(16, 32, PAIRS_OF_8))};
static const product_row rdna3_products[] = {FLOAT_ROWS("rdna3", 200, RDNA3), BYTE_ROWS("rdna3", 200, RDNA3)};
static const product_row rdna4_products[] = {FLOAT_ROWS("rdna4", 400, RDNA4), BYTE_ROWS("rdna4", 800, RDNA4)};
static const product_row cdna_products[] = {FLOAT_ROWS("cdna", 800, CDNA(16)),
                                            {"cdna.s8.s8", OPERAND_S8, OPERAND_S8, CDNA(32), .rate = 800}};
#define BYTE_DOTS                                                                                            \
  { "dot.s8.s8", OPERAND_S8, OPERAND_S8, DOTS(16), .rate = 400 }
static const product_row dot_products[] = {BYTE_DOTS};
static const product_row half_products[] = {{"dot.f16", OPERAND_F16, OPERAND_F16, DOTS(16), .rate = 150},
                                            BYTE_DOTS};

#define EVERY_DEVICE                                                                                         \
  .device = "opencl", .is_cooperative = true, .max_threads = USUAL_THREADS,                                  \
  .max_buffers = 40, /* of 16 bytes each, and 1024 bytes of arguments are assured */                         \
      .vector_bytes = 16, .vector_registers = 96, /* of Intel's 128, which also hold addresses */            \
      .aligns_vectors = true, .has_fma = true, .has_vector_fma = true, .has_rounding = true,                 \
  .has_f16_conversion = true, .gains_by_f16_storage = true, .index_bits = 32, .shared_banks = 32

/* What every OpenCL GPU in use offers. Subgroups are of 8 threads or more wherever they exist. */
#define ANY_GPU                                                                                              \
  EVERY_DEVICE, .optional_subgroup_size = 8, .optional_registers = 255, .compute_units = 32,                 \
                .shared_bytes = USUAL_LOCAL_KIB * 1024
const target opencl_plain = {.name = "opencl", ANY_GPU};

#define ADDS(rows) .extends = &opencl_plain, PRODUCTS(rows), .tries_products = true
#define MATRIX_UNIT(subgroup, units)                                                                         \
  EVERY_DEVICE, .subgroup_size = (subgroup), .compute_units = (units), .has_exp2 = true,                     \
                .shared_bytes = MATRIX_LOCAL_KIB * 1024

static const target xmx8 = {.name = "opencl:xmx8", MATRIX_UNIT(8, 32), ADDS(xmx8_products)};
static const target xmx16 = {.name = "opencl:xmx16", MATRIX_UNIT(16, 32), ADDS(xmx16_products)};
static const target rdna3 = {.name = "opencl:rdna3", MATRIX_UNIT(32, 48), ADDS(rdna3_products)};
static const target rdna4 = {.name = "opencl:rdna4", MATRIX_UNIT(32, 48), ADDS(rdna4_products)};
static const target cdna = {.name = "opencl:cdna", MATRIX_UNIT(64, 104), ADDS(cdna_products)};
static const target dot = {.name = "opencl:dot", ANY_GPU, ADDS(dot_products)};
static const target half = {
    .name = "opencl:half", ANY_GPU, .extends = &dot, PRODUCTS(half_products), .tries_products = true};

const target *const opencl_variants[] = {&xmx8, &xmx16, &rdna3, &rdna4, &cdna, &half, &dot, NULL};

/* Whether the text at `*at` gives that limit, from `least` to `most`. It then moves past it. */
static bool read_limit(const char **at, const char *start, int least, int most, int *out_value) {
  if (strncmp(*at, start, strlen(start)) != 0) return false;
  const char *digits = *at + strlen(start);
  char *end = NULL;
  const long value = strtol(digits, &end, 10);
  if (*digits < '1' || *digits > '9' || value < least || value > most) return false;
  *at = end;
  *out_value = (int)value;
  return true;
}

const target *with_limits(arena *pool, const target *variant, const char *limits) {
  if (!variant || !*limits) return variant;
  target limited = *variant;
  int local = MATRIX_LOCAL_KIB;
  for (const char *at = limits; *at;)
    if (!(read_limit(&at, "+threads=", LEAST_THREADS, USUAL_THREADS, &limited.max_threads) ||
          read_limit(&at, "+local=", LEAST_LOCAL_KIB, MATRIX_LOCAL_KIB, &local) ||
          read_limit(&at, "+units=", 1, MOST_UNITS, &limited.compute_units)) ||
        limited.max_threads & (limited.max_threads - 1))
      arena_fail(pool, TW_BAD_INPUT,
                 "bad limits '%s' in the target; use +threads=64, 128 or 256, +local=%d to %d for KiB, and "
                 "+units=1 to %d",
                 limits, LEAST_LOCAL_KIB, MATRIX_LOCAL_KIB, MOST_UNITS);
  if (limited.shared_bytes > local * 1024) limited.shared_bytes = local * 1024;
  limited.name = arena_format(pool, "%s%s", variant->name, limits);
  limited.extends = with_limits(pool, variant->extends, limits);
  return arena_copy(pool, &limited, sizeof limited);
}
