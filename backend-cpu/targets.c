#include "backend-cpu/targets.h"

#define VECTOR_ROW(name, left, right, depth, percent, spare)                                                 \
  name, OPERAND_##left, OPERAND_##right, 1, 1, depth, .rate = (percent), .spare_registers = (spare)
/* Either operand may be the unsigned one. */
#define BOTH_WAYS(name, percent, spare, registers, limit)                                                    \
  {VECTOR_ROW(name, U8, S8, 4, percent, spare), .right_registers = (registers), .right_limit = (limit)}, {   \
    VECTOR_ROW(name ".swapped", S8, U8, 4, percent, spare), .right_registers = (registers),                  \
                                                            .right_limit = 2 * (limit)                       \
  }

/* pmaddubsw saturates the sum of each two products. That cannot happen with small right operands, nor with a
 * signed left one whose sign psignb has moved to the right one. pmaddwd takes any bytes, once widened. */
#define SMALL_BYTES BOTH_WAYS("pmaddubsw", 190, 3, 1, 64)
#define SIGNED_BYTES                                                                                         \
  { VECTOR_ROW("psignb", S8, S8, 4, 170, 4), .right_limit = 127, .right_registers = 1 }
#define WIDENED_BYTES BOTH_WAYS("pmaddwd.bytes", 130, 4, 2, 0)
#define WORDS                                                                                                \
  { VECTOR_ROW("pmaddwd", S16, S16, 2, 155, 2), .right_registers = 1 }
#define VNNI_BYTES BOTH_WAYS("vpdpbusd", 400, 2, 1, 0)
/* The instruction is as fast as vdpbf16ps. Rounding the left operand takes a pass of its own. */
#define VNNI_WORDS                                                                                           \
  { VECTOR_ROW("vpdpwssd", S16, S16, 2, 190, 2), .right_registers = 1 }
#define SDOT                                                                                                 \
  { VECTOR_ROW("sdot", S8, S8, 4, 400, 2), .right_registers = 1 }

static const product_row sse2_products[] = {WIDENED_BYTES, WORDS};
static const product_row avx2_products[] = {SMALL_BYTES, SIGNED_BYTES, WIDENED_BYTES, WORDS};
static const product_row avx512_products[] = {SMALL_BYTES, WIDENED_BYTES, WORDS};
static const product_row vnni_products[] = {VNNI_BYTES, VNNI_WORDS};
static const product_row bf16_products[] = {
    VNNI_BYTES, VNNI_WORDS, {VECTOR_ROW("vdpbf16ps", BF16, BF16, 2, 200, 2), .right_registers = 1}};

/* Zen 5 has two pipes for multiply-adds and two for additions. Three terms take two of each. */
static const product_row paired_product = {VECTOR_ROW("paired", F32, F32, 3, 130, 10), .right_registers = 3};

/* Two products fit a 16-bit sum unless all four bytes are -128. */
static const product_row neon_products[] = {
    {VECTOR_ROW("smull.pairs", S8, S8, 4, 100, 12), .right_registers = 1, .right_limit = 127},
    {VECTOR_ROW("smull", S8, S8, 4, 67, 12), .right_registers = 1}};
static const product_row dotprod_products[] = {SDOT};
static const product_row i8mm_products[] = {
    SDOT,
    {"smmla", OPERAND_S8, OPERAND_S8, 2, 2, 8, .rate = 800, .right_registers = 2, .spare_registers = 6},
    {VECTOR_ROW("bfdot", BF16, BF16, 2, 200, 2), .right_registers = 1},
    {"bfmmla", OPERAND_BF16, OPERAND_BF16, 2, 2, 4, .rate = 400, .right_registers = 2, .spare_registers = 6}};

/* One panel width lets every variant read the same packed weights. Where a processor has no masked access,
 * LLVM branches on each lane. */
#define EVERY_CPU                                                                                            \
  .device = "cpu", .max_threads = 1, .compute_units = 16, .has_masks = true, .has_prefetch = true,           \
  .index_bits = 64, .panel_width = 16, .l1_bytes = 32 << 10
#define RECENT_CPU EVERY_CPU, .has_fma = true, .has_rounding = true, .has_f16_conversion = true
#define AVX512 RECENT_CPU, .vector_bytes = 64, .vector_registers = 32, .l2_bytes = 1 << 20
#define AVX2 RECENT_CPU, .vector_bytes = 32, .vector_registers = 16, .l2_bytes = 512 << 10
#define NEON                                                                                                 \
  RECENT_CPU, .vector_bytes = 16, .vector_registers = 32, .has_nan_min_max = true, .l2_bytes = 512 << 10
#define EXTENDS(id) .extends = &cpu_variants[id].record

/* Features are listed over the baseline processor, so that code uses only what the runtime checks for.
 * Without fast-dpwssd, LLVM splits that instruction in two to shorten a chain that a tile does not wait for.
 */
#define X86(tuned_for, list)                                                                                 \
  { .triple = "x86_64-unknown-linux-gnu", .processor = "x86-64", .tuning = (tuned_for), .features = (list) }
#define ARM(list)                                                                                            \
  { .triple = "aarch64-unknown-linux-gnu", .processor = "generic", .tuning = "generic", .features = (list) }
#define AVX2_FEATURES "+avx2,+fma,+f16c"
#define AVX512_FEATURES AVX2_FEATURES ",+avx512f,+avx512vl,+avx512bw,+avx512dq"
#define AVX512_BF16_FEATURES AVX512_FEATURES ",+avx512vnni,+fast-dpwssd,+avx512bf16"

const cpu_variant cpu_variants[CPU_VARIANT_COUNT] = {
    [CPU_ZEN5] = {{.name = "cpu:zen5",
                   AVX512,
                   EXTENDS(CPU_AVX512_BF16),
                   PRODUCTS(bf16_products),
                   .has_bf16_rounding = true,
                   .paired_product = &paired_product},
                  X86("x86-64-v4", AVX512_BF16_FEATURES)},
    [CPU_AVX512_BF16] = {{.name = "cpu:avx512_bf16",
                          AVX512,
                          EXTENDS(CPU_AVX512_VNNI),
                          PRODUCTS(bf16_products),
                          .has_bf16_rounding = true},
                         X86("x86-64-v4", AVX512_BF16_FEATURES)},
    [CPU_AVX512_VNNI] = {{.name = "cpu:avx512_vnni", AVX512, EXTENDS(CPU_AVX512), PRODUCTS(vnni_products)},
                         X86("x86-64-v4", AVX512_FEATURES ",+avx512vnni,+fast-dpwssd")},
    [CPU_AVX512] = {{.name = "cpu:avx512", AVX512, PRODUCTS(avx512_products)},
                    X86("x86-64-v4", AVX512_FEATURES)},
    [CPU_AVX_VNNI] = {{.name = "cpu:avx_vnni", AVX2, EXTENDS(CPU_AVX2), PRODUCTS(vnni_products)},
                      X86("x86-64-v3", AVX2_FEATURES ",+avxvnni,+fast-dpwssd")},
    [CPU_AVX2] = {{.name = "cpu:avx2", AVX2, PRODUCTS(avx2_products)}, X86("x86-64-v3", AVX2_FEATURES)},
    [CPU_SSE2] = {{.name = "cpu:sse2",
                   EVERY_CPU,
                   .vector_bytes = 16,
                   .vector_registers = 16,
                   .l2_bytes = 256 << 10,
                   PRODUCTS(sse2_products)},
                  X86("generic", "+sse2")},
    [CPU_NEON_I8MM] = {{.name = "cpu:neon_i8mm",
                        NEON,
                        EXTENDS(CPU_NEON_DOTPROD),
                        PRODUCTS(i8mm_products),
                        .has_bf16_rounding = true},
                       ARM("+neon,+dotprod,+i8mm,+bf16")},
    [CPU_NEON_DOTPROD] = {{.name = "cpu:neon_dotprod", NEON, EXTENDS(CPU_NEON), PRODUCTS(dotprod_products)},
                          ARM("+neon,+dotprod")},
    [CPU_NEON] = {{.name = "cpu:neon", NEON, PRODUCTS(neon_products)}, ARM("+neon")},
};
