/* The records of the Vulkan target. Drivers list signed bytes more widely than any other mix of signs. */
#include "backend-spirv/targets.h"
#include "midend/warp_fragments.h"
#include "support/vulkan_variants.h"

#define EVERY_DEVICE                                                                                         \
  .device = "vulkan", .is_cooperative = true, .max_threads = 256,                                            \
  .max_buffers = 60, /* a kernel's record says which of the first 63 it only reads */                        \
      .vector_bytes = 16, .aligns_vectors = true, .has_loose_floats = true, .has_rounding = true,            \
  .has_f16_conversion = true, .has_exp2 = true, .gains_by_f16_storage = true, .index_bits = 32,              \
  .shared_banks = 32, .tries_plain_code = true
#define FEW_REGISTERS .vector_registers = 96, .has_vector_fma = true

const target vulkan_plain = {.name = VULKAN_PLAIN,
                             EVERY_DEVICE,
                             FEW_REGISTERS,
                             .compute_units = 32,
                             .optional_subgroup_size = 8,
                             .optional_registers = 255,
                             .may_truncate_to_f16 = true,
                             .shared_bytes = 32 * 1024};

/* What the runtime looks for on a device. */
#define SHAPE(id, rows, columns, half_depth, byte_depth, subgroup)                                           \
  M_##id = (rows), N_##id = (columns), HALVES_##id = (half_depth), BYTES_##id = (byte_depth),                \
  THREADS_##id = (subgroup),
enum { VULKAN_MATRIX_VARIANTS(SHAPE) };

#define MATRIX_UNIT(id, plainer, units, kibibytes)                                                           \
  .name = "vulkan:" #id, EVERY_DEVICE, .extends = &(plainer), .subgroup_size = THREADS_##id,                 \
  .compute_units = (units), .shared_bytes = (kibibytes)*1024, .products = products_##id,                     \
  .product_count = BYTES_##id ? 2 : 1, .tries_products = true
#define HALVES "matrix.f16", OPERAND_F16, OPERAND_F16, .rate = 400
#define BYTES "matrix.s8.s8", OPERAND_S8, OPERAND_S8, .rate = 800

/* Only NVIDIA's cards list these shapes. Vulkan does not promise the layout, so the trial checks it. */
#define OF_A_WARP(depth)                                                                                     \
  .m = M_turing, .n = N_turing, .k = (depth), .threads = THREADS_turing, .positions = 4,                     \
  .loading = LOADING_WHOLE_QUADS, .c = {PAIRS_16X8}
static const product_row products_turing[] = {
    {HALVES, OF_A_WARP(HALVES_turing), .a = {PAIRS_16X16}, .b = {UPRIGHT_PAIRS_16X8}},
    {BYTES, OF_A_WARP(BYTES_turing), .a = {QUADS_16X32}, .b = {UPRIGHT_QUADS_32X8}}};
static const target target_turing = {MATRIX_UNIT(turing, vulkan_plain, 108, 48), .vector_registers = 255};

#define HIDDEN_ROW(id, depth, held, addresses)                                                               \
  HIDDEN_LAYOUT(M_##id, N_##id, depth, THREADS_##id), .registers = (held), .address_registers = (addresses)
#define HIDDEN_UNIT(id, plainer, units, kibibytes, held, half_addresses, byte_addresses)                     \
  static const product_row products_##id[] = {{HALVES, HIDDEN_ROW(id, HALVES_##id, held, half_addresses)},   \
                                              {BYTES, HIDDEN_ROW(id, BYTES_##id, held, byte_addresses)}};    \
  static const target target_##id = {MATRIX_UNIT(id, plainer, units, kibibytes), FEW_REGISTERS}

HIDDEN_UNIT(16x16, vulkan_plain, 48, 48, 192, 0, 0);
HIDDEN_UNIT(rdna3, target_16x16, 48, 48, 192, 0, 0);
/* Mesa's compiler for Intel's GPUs spills unless half of their 128 registers are left to it. It also loads a
 * matrix a word at a time, each from an address of its own. */
HIDDEN_UNIT(xmx16, vulkan_plain, 32, 48, 64, 6, 8);
HIDDEN_UNIT(xmx8, vulkan_plain, 32, 48, 64, 6, 8);
HIDDEN_UNIT(lavapipe, vulkan_plain, 32, 32, 96, 0, 0);

#define LISTED(id, ...) &target_##id,
const target *const vulkan_variants[] = {VULKAN_MATRIX_VARIANTS(LISTED) NULL};
