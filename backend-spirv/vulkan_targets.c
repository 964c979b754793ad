/* The records of the Vulkan target. Drivers list signed bytes more widely than any other mix of signs. */
#include "backend-spirv/targets.h"
#include "support/vulkan_variants.h"

#define EVERY_DEVICE                                                                                         \
  .device = "vulkan", .is_cooperative = true, .max_threads = 256,                                            \
  .max_buffers = 60, /* a kernel's record says which of the first 63 it only reads */                        \
      .compute_units = 32, .vector_bytes = 16, .vector_registers = 96, .aligns_vectors = true,               \
  .has_loose_floats = true, .has_vector_fma = true, .has_rounding = true, .has_f16_conversion = true,        \
  .gains_by_f16_storage = true, .index_bits = 32, .shared_banks = 32, .tries_plain_code = true

const target vulkan_plain = {.name = VULKAN_PLAIN,
                             EVERY_DEVICE,
                             .optional_subgroup_size = 8,
                             .may_truncate_to_f16 = true,
                             .shared_bytes = 32 * 1024};

/* Subgroups of 32 are NVIDIA's and AMD's, whose code for f16 is the same. Mesa's compiler for Intel's GPUs
 * spills unless half of their 128 registers are left to it. A depth of 8 is lavapipe's. */
static const target target_16x16;
#define ROW(name, operand, speed, rows, columns, depth, subgroup)                                            \
  {                                                                                                          \
    name, operand, operand, HIDDEN_LAYOUT(rows, columns, depth, subgroup),                                   \
        .rate = (speed),                                                                                     \
        .registers = (subgroup) == 32 ? 192                                                                  \
                     : (depth) == 8   ? 96                                                                   \
                                      : 64                                                                   \
  }
#define VARIANT(id, rows, columns, half_depth, byte_depth, subgroup)                                         \
  static const product_row products_##id[] = {                                                               \
      ROW("matrix.f16", OPERAND_F16, 400, rows, columns, half_depth, subgroup),                              \
      ROW("matrix.s8.s8", OPERAND_S8, 800, rows, columns, byte_depth, subgroup)};                            \
  static const target target_##id = {.name = "vulkan:" #id,                                                  \
                                     EVERY_DEVICE,                                                           \
                                     .extends =                                                              \
                                         (subgroup) == 32 && (byte_depth) ? &target_16x16 : &vulkan_plain,   \
                                     .subgroup_size = (subgroup),                                            \
                                     .shared_bytes = ((half_depth) == 8 ? 32 : 48) * 1024,                   \
                                     .products = products_##id,                                              \
                                     .product_count = (byte_depth) ? 2 : 1,                                  \
                                     .tries_products = true};
VULKAN_MATRIX_VARIANTS(VARIANT)

#define LISTED(id, ...) &target_##id,
const target *const vulkan_variants[] = {VULKAN_MATRIX_VARIANTS(LISTED) NULL};
