/* Intel's and AMD's matrix instructions, for a CPU's OpenCL driver. imitation_layer.c puts this before a
 * kernel, after a definition of the chip and of THREADS, the size of its subgroups.
 *
 * It knows nothing of the compiler's tables. The places of elements are those of the specification of
 * cl_intel_subgroup_matrix_multiply_accumulate, and of AMD's Matrix Instruction Calculator. D[i][j] is the sum
 * over k of A[i][k] B[k][j]. A slot counts the elements in a lane's registers, from the low bits up. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

enum { F16, BF16, S8, U8 };

#if defined(INTEL)
#define SUMS 8
#define D_ROW(lane, slot) (slot)
#define D_COLUMN(lane) (lane)
#define SHARE (depth / THREADS) /* of each row of A */
#define A_LANE(i, k) ((k) / SHARE)
#define A_SLOT(sum, k) ((sum) * SHARE + (k) % SHARE)
#define B_LANE(j, k) (j)
#define B_SLOT(k) (k)
#else
#define __AMDGCN__ 1
#define D_COLUMN(lane) ((lane) % 16)
#define A_LANE B_LANE
#define A_SLOT(sum, k) B_SLOT(k)
#endif

#if defined(__gfx1100__) /* each half of the wave must give all of both operands */
#define SUMS 8
#define D_ROW(lane, slot) (2 * (slot) + (lane) / 16)
#define B_LANE(j, k) ((j) + lane / 16 * 16)
#define B_SLOT(k) (k)
#elif defined(__gfx1201__)
#define SUMS 8
#define D_ROW(lane, slot) ((lane) / 16 * 8 + (slot))
#define B_LANE(j, k) ((j) + 16 * (bits == 16 ? (k) / 4 % 2 : (k) / 8))
#define B_SLOT(k) (bits == 16 ? (k) / 8 * 4 + (k) % 4 : (k) % 8)
#elif defined(__gfx90a__) || defined(__gfx942__)
#define SUMS 4
#define D_ROW(lane, slot) ((lane) / 16 * 4 + (slot))
#define B_LANE(j, k) ((j) + (k) / (depth / 4) * 16)
#define B_SLOT(k) ((k) % (depth / 4))
#endif

#ifdef SUMS
float element_at(const uint *words, uint lane, int slot, int type) {
  const int bits = type <= BF16 ? 16 : 8;
  const uint field = intel_sub_group_shuffle(words[slot * bits / 32], lane) >> slot * bits % 32;
  return type == F16    ? (float)as_half((ushort)field)
         : type == BF16 ? as_float(field << 16)
         : type == S8   ? (float)(char)field
                        : (float)(uchar)field;
}

/* An f32 holds one step's sum of bytes exactly. */
__attribute__((noinline)) float8 products(uint8 a, int a_type, uint8 b, int b_type, int depth) {
  const uint lane = get_sub_group_local_id();
  const int bits = a_type <= BF16 ? 16 : 8;
  uint left[8], right[8];
  float sums[8] = {0};
  vstore8(a, 0, left);
  vstore8(b, 0, right);
#pragma unroll 1
  for (int k = 0; k < depth; k++) {
#ifdef SWAPS_DEPTHS /* a chip that does not do what its manual says */
    const float factor = element_at(right, B_LANE(D_COLUMN(lane), k), B_SLOT(k) ^ 1, b_type);
#else
    const float factor = element_at(right, B_LANE(D_COLUMN(lane), k), B_SLOT(k), b_type);
#endif
#pragma unroll
    for (int i = 0; i < SUMS; i++) sums[i] += element_at(left, A_LANE(D_ROW(lane, i), k), A_SLOT(i, k), a_type) * factor;
  }
  return vload8(0, sums);
}

#define EITHER __attribute__((overloadable, always_inline))
EITHER uint8 words(int8 x) { return as_uint8(x); }
EITHER uint8 words(int4 x) { return as_uint4(x).s01230123; }
EITHER uint8 words(int2 x) { return as_uint2(x).s01010101; }
EITHER uint8 words(int x) { return (uint8)x; }
EITHER uint8 words(long x) { return words(as_int2(x)); }
#define ALSO(type, same) EITHER uint8 words(type x) { return words(as_##same(x)); }
ALSO(uint8, int8) ALSO(short16, int8) ALSO(half16, int8)
ALSO(short8, int4) ALSO(ushort8, int4) ALSO(half8, int4)
ALSO(short4, int2) ALSO(half4, int2)
#define FLOATS(a, b, type) products(words(a), type, words(b), type, 16)
#define BYTES(a, a_type, b, b_type, depth) convert_int8(products(words(a), a_type, words(b), b_type, depth))
#endif

#if defined(INTEL) && THREADS == 8
#define SIGNED_A int8
#define UNSIGNED_A uint8
#define intel_sub_group_block_read8 read_block
#define BLOCK uint8 read_block(const __local uint *at)
#elif defined(INTEL)
#define SIGNED_A short8
#define UNSIGNED_A ushort8
#define intel_sub_group_block_read_us8 read_block
#define BLOCK ushort8 read_block(const __local ushort *at)
#endif

#ifdef INTEL
EITHER float8 intel_sub_group_f16_f16_matrix_mad_k16(SIGNED_A a, int8 b, float8 c) { return c + FLOATS(a, b, F16); }
EITHER float8 intel_sub_group_bf16_bf16_matrix_mad_k16(SIGNED_A a, int8 b, float8 c) { return c + FLOATS(a, b, BF16); }
EITHER int8 intel_sub_group_i8_i8_matrix_mad_k32(SIGNED_A a, int8 b, int8 c) { return c + BYTES(a, S8, b, S8, 32); }
EITHER int8 intel_sub_group_i8_u8_matrix_mad_k32(SIGNED_A a, uint8 b, int8 c) { return c + BYTES(a, S8, b, U8, 32); }
EITHER int8 intel_sub_group_u8_i8_matrix_mad_k32(UNSIGNED_A a, int8 b, int8 c) { return c + BYTES(a, U8, b, S8, 32); }
EITHER int8 intel_sub_group_u8_u8_matrix_mad_k32(UNSIGNED_A a, uint8 b, int8 c) { return c + BYTES(a, U8, b, U8, 32); }

/* The address must be the same in all lanes, and a multiple of 16. Otherwise this reads zeros. */
EITHER BLOCK {
  const uint address = (uint)(size_t)at;
  if (intel_sub_group_shuffle(address, 0) != address || address % 16) return 0;
  at += get_sub_group_local_id();
  return (UNSIGNED_A)(at[0], at[THREADS], at[2 * THREADS], at[3 * THREADS], at[4 * THREADS], at[5 * THREADS],
                      at[6 * THREADS], at[7 * THREADS]);
}
#else
#define __kernel __kernel __attribute__((intel_reqd_sub_group_size(THREADS)))

/* Within each 32 lanes, the source is (lane & bits 0 to 4 | bits 5 to 9) ^ bits 10 to 14. */
#define __builtin_amdgcn_ds_swizzle(x, pattern) \
  intel_sub_group_shuffle(x, get_sub_group_local_id() & 32 | \
                                 (get_sub_group_local_id() & (pattern) & 31 | (pattern) >> 5 & 31) ^ (pattern) >> 10 & 31)
#define __builtin_amdgcn_ds_bpermute(address, x) intel_sub_group_shuffle(x, (uint)(address) / 4 % THREADS)
#define __builtin_amdgcn_fdot2(a, b, c, clamp) (dot(convert_float2(a), convert_float2(b)) + c)
#define __builtin_amdgcn_sdot4(a, b, c, clamp) \
  ((int)dot(convert_float4(as_char4(a)), convert_float4(as_char4(b))) + c)
#define WMMA_BYTES(a_signed, a, b_signed, b, c, clamp) (c + BYTES(a, a_signed ? S8 : U8, b, b_signed ? S8 : U8, 16))
#endif

#if defined(__gfx1100__)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) (c + FLOATS(a, b, F16))
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) (c + FLOATS(a, b, BF16))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32 WMMA_BYTES
#elif defined(__gfx1201__)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) (c + FLOATS(a, b, F16))
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) (c + FLOATS(a, b, BF16))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 WMMA_BYTES
#elif defined(__gfx90a__) || defined(__gfx942__)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, cbsz, abid, blgp) (c + FLOATS(a, b, F16).lo)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, cbsz, abid, blgp) (c + FLOATS(a, b, BF16).lo)
#endif
#if defined(__gfx90a__)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, cbsz, abid, blgp) (c + BYTES(a, S8, b, S8, 16).lo)
#elif defined(__gfx942__)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, cbsz, abid, blgp) (c + BYTES(a, S8, b, S8, 32).lo)
#endif
