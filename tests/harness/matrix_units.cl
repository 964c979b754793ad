/* Intel's and AMD's matrix instructions, for a CPU's OpenCL driver. imitation_layer.c puts this before a
 * kernel, after a definition of the chip and of THREADS, the size of its subgroups.
 *
 * It knows nothing of the compiler's tables. The places of elements are those of the specification of
 * cl_intel_subgroup_matrix_multiply_accumulate, and of AMD's Matrix Instruction Calculator. D[i][j] is the sum
 * over k of A[i][k] B[k][j]. A slot counts the elements in a lane's registers, from the low bits up. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

enum { F16, BF16, S8, U8 };

#define FROM intel_sub_group_shuffle

#if defined(__gfx1100__) /* each half of the wave must give all of both operands */
#define SUMS 8
#define D_ROW(slot) (2 * (slot) + lane / 16)
#define WHOLE_LINES(own) own
#elif defined(__gfx1201__) /* the halves of the wave have two words of a line in turn */
#define SUMS 8
#define D_ROW(slot) (lane / 16 * 8 + (slot))
#define JOIN(low, high) (uint16)(low.s01, high.s01, low.s23, high.s23, low.s89, high.s89, low.sab, high.sab)
#define WHOLE_LINES(own) ({ const uint16 low = FROM(own, lane % 16), high = FROM(own, lane % 16 + 16); JOIN(low, high); })
#elif defined(__gfx90a__) || defined(__gfx942__) /* each quarter of the wave has a quarter of a line */
#define SUMS 4
#define D_ROW(slot) (lane / 16 * 4 + (slot))
#define QUARTER(own, q) FROM(own.s0189, lane % 16 + 16 * q)
#define WHOLE_LINES(own) ({                                                                                    \
  const uint4 p = QUARTER(own, 0), q = QUARTER(own, 1), r = QUARTER(own, 2), s = QUARTER(own, 3);              \
  type > BF16 && depth == 16 ? (uint16)(p.x, q.x, r.x, s.x, (uint4)0, p.z, q.z, r.z, s.z, (uint4)0)            \
                             : (uint16)(p.lo, q.lo, r.lo, s.lo, p.hi, q.hi, r.hi, s.hi); })
#endif

#if defined(INTEL) || defined(SUMS)
/* The first 16 slots. An f32 holds one step's sum of bytes exactly. */
#define ELEMENTS(words, type)                                                                                  \
  (type == F16    ? convert_float16(as_half16(words))                                                          \
   : type == BF16 ? as_float16(convert_uint16(as_ushort16(words)) << 16)                                       \
   : type == S8   ? convert_float16(as_char16((words).lo))                                                     \
                  : convert_float16(as_uchar16((words).lo)))
#define LATER_BYTES(words) (words).s45674567
#ifdef SWAPS_DEPTHS /* a chip that does not do what its manual says */
#define B_ELEMENTS(words, type) ELEMENTS(words, type).s1032547698badcfe
#else
#define B_ELEMENTS ELEMENTS
#endif

#ifdef INTEL
/* Lane j has column j of B and of D. Each lane has an equal share of every row of A, and the rows follow each other. */
__attribute__((noinline)) float8 products(uint8 a, int type, uint8 b, int b_type, int depth) {
  const union { float16 halves[2]; float at[32]; } column = {{B_ELEMENTS(b, b_type), B_ELEMENTS(LATER_BYTES(b), b_type)}};
  const float16 own = ELEMENTS(a, type), later = ELEMENTS(LATER_BYTES(a), type);
  float8 sums = 0;
  for (int lane = 0; lane < THREADS; lane++) {
    const float16 x = FROM(own, lane);
    if (depth == THREADS) {
      sums += x.lo * column.at[lane];
    } else if (depth == 2 * THREADS) {
      sums += x.even * column.at[2 * lane] + x.odd * column.at[2 * lane + 1];
    } else {
      const float16 y = FROM(later, lane);
      sums += (float8)(x.s048c, y.s048c) * column.at[4 * lane] + (float8)(x.s159d, y.s159d) * column.at[4 * lane + 1] +
              (float8)(x.s26ae, y.s26ae) * column.at[4 * lane + 2] + (float8)(x.s37bf, y.s37bf) * column.at[4 * lane + 3];
    }
  }
  return sums;
}
#else
/* Lanes i, 16 + i and so on have row i of A, and column i of B and of D. */
__attribute__((noinline)) float8 products(uint8 a, int type, uint8 b, int b_type, int depth) {
  const uint lane = get_sub_group_local_id();
  const uint16 both = (uint16)(a, b), lines = WHOLE_LINES(both);
  const float16 column = B_ELEMENTS(lines.hi, b_type);
  union { float8 all; float at[8]; } sums = {0};
  for (int i = 0; i < SUMS; i++) {
    const uint8 row = FROM(lines.lo, lane / 16 * 16 + D_ROW(i));
    float16 terms = ELEMENTS(row, type) * column;
    if (depth == 32) terms += ELEMENTS(LATER_BYTES(row), type) * B_ELEMENTS(LATER_BYTES(lines.hi), b_type);
    const float8 eight = terms.lo + terms.hi;
    const float4 four = eight.lo + eight.hi;
    sums.at[i] = four.x + four.y + four.z + four.w;
  }
  return sums.all;
}
#endif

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
#define __AMDGCN__ 1
#define __kernel __kernel __attribute__((intel_reqd_sub_group_size(THREADS)))

/* Within each 32 lanes, the source is (lane & bits 0 to 4 | bits 5 to 9) ^ bits 10 to 14. */
#define __builtin_amdgcn_ds_swizzle(x, pattern) \
  intel_sub_group_shuffle(x, get_sub_group_local_id() & 32 | \
                                 (get_sub_group_local_id() & (pattern) & 31 | (pattern) >> 5 & 31) ^ (pattern) >> 10 & 31)
#ifndef REACH /* with less, a chip that permutes only within parts of the wave */
#define REACH THREADS
#endif
#define __builtin_amdgcn_ds_bpermute(address, x) \
  intel_sub_group_shuffle(x, get_sub_group_local_id() / REACH * REACH + (uint)(address) / 4 % REACH)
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
