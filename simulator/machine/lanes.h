/* Loops over a warp's 32 lanes, written so that the C compiler vectorizes them. */
#ifndef MACHINE_LANES_H
#define MACHINE_LANES_H

#include "ptx/program.h"

/* Compiles a function twice, and lets the loader pick the AVX2 one where the processor can run it. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif
#define INLINE static inline __attribute__((always_inline))

/* Registers are either the same or apart, so no lane depends on another. */
#ifdef __clang__
#define EACH_LANE(lane) for (int lane = 0; lane < LANES; lane++)
#else
#define EACH_LANE(lane) _Pragma("GCC ivdep") for (int lane = 0; lane < LANES; lane++)
#endif

#define ACTIVE_LANES(lane, mask)                                                                             \
  for (uint32_t lane, lane##_rest = (mask);                                                                  \
       lane##_rest && (lane = (uint32_t)__builtin_ctz(lane##_rest), true); lane##_rest &= lane##_rest - 1)

/* How a register holds each type. */
typedef uint32_t stored_uint16_t, stored_int16_t, stored_uint32_t, stored_int32_t;
typedef uint64_t stored_uint64_t, stored_int64_t;
typedef float stored_float;
typedef double stored_double;

/* Defines a lane_function from an expression in a, b, c and d, which have the types A, B, C and uint32_t. */
#define LANE_FUNCTION(name, Result, A, B, C, expression)                                                     \
  VECTORIZED static void name(void *result, const void *first, const void *second, const void *third,        \
                              const void *fourth) {                                                          \
    EACH_LANE(lane) {                                                                                        \
      A a = (A)((const stored_##A *)first)[lane];                                                            \
      B b = (B)((const stored_##B *)second)[lane];                                                           \
      C c = (C)((const stored_##C *)third)[lane];                                                            \
      uint32_t d = ((const uint32_t *)fourth)[lane];                                                         \
      (void)a, (void)b, (void)c, (void)d;                                                                    \
      ((stored_##Result *)result)[lane] = (stored_##Result)(expression);                                     \
    }                                                                                                        \
  }
#define UNIFORM_FUNCTION(name, T, expression) LANE_FUNCTION(name, T, T, T, T, expression)

/* The file is padded by this much, since a lane_function may load sources that it does not use. */
enum { WIDEST_REGISTER = 8 * LANES };

static const uint32_t lane_bits[LANES] = {
    1u << 0,  1u << 1,  1u << 2,  1u << 3,  1u << 4,  1u << 5,  1u << 6,  1u << 7,
    1u << 8,  1u << 9,  1u << 10, 1u << 11, 1u << 12, 1u << 13, 1u << 14, 1u << 15,
    1u << 16, 1u << 17, 1u << 18, 1u << 19, 1u << 20, 1u << 21, 1u << 22, 1u << 23,
    1u << 24, 1u << 25, 1u << 26, 1u << 27, 1u << 28, 1u << 29, 1u << 30, 1u << 31};

INLINE uint32_t predicate_mask(const uint32_t *predicate) {
  uint32_t mask = 0;
  for (int lane = 0; lane < LANES; lane++) mask |= predicate[lane] & lane_bits[lane];
  return mask;
}

INLINE uint32_t truth(bool condition) { return -(uint32_t)condition; }

/* Extends the low bits to 64, as their type says. */
INLINE uint64_t extend(uint64_t bits, ptx_type type) {
  unsigned unused = 64 - 8 * type_size(type);
  return type_is_signed(type) ? (uint64_t)((int64_t)(bits << unused) >> unused) : bits << unused >> unused;
}

#endif
