/* Integer expressions for dimensions and indices, always simplified and interned: equal forms are
 * equal pointers.
 *
 * An expression is a polynomial over atoms, and an atom is a variable, a floor division, a modulus, a
 * minimum or a maximum. Variables know their bounds and a divisor, which is what lets reshapes cancel:
 *
 *   given                       written                    becomes
 *   j < n                       (i * n + j) floordiv n     i
 *                               m floordiv 7 * 7 + m mod 7 m
 *   8 divides k, lane < 8       (k + lane) mod 32          k mod 32 + lane
 *   n <= 512                    min(n, 512)                n
 *
 * A divisor is taken to be positive. Where it is zero at run time the space being indexed is empty, and
 * the result is some value that nothing uses. */
#ifndef MIDEND_IR_EXPR_H
#define MIDEND_IR_EXPR_H

#include "support/hash_map.h"
#include "support/text.h"

typedef struct expr expr;

typedef enum {
  VARIABLE_SYMBOL,      /* a dimension, bound once per run; prints as s0, s1, ... */
  VARIABLE_PLACEHOLDER, /* an operand of the op that holds the expression; prints as d0, d1, ... */
  VARIABLE_VALUE        /* an index value of the IR; never stored in a type or an attribute */
} variable_kind;

typedef struct expr_variable {
  variable_kind kind;
  int64_t ordinal;   /* orders the variables of a kind */
  int64_t min, max;  /* inclusive; INT64_MIN and INT64_MAX mean unbounded */
  int64_t divisor;   /* at least 1 */
  const expr *limit; /* an exclusive symbolic upper bound, or NULL */
  const char *name;  /* a symbol's label in the model */
  void *value;       /* the ir_value of a VARIABLE_VALUE */
} expr_variable;

typedef enum {
  EXPR_CONSTANT,
  EXPR_VARIABLE,
  EXPR_DIV,
  EXPR_MOD,
  EXPR_MIN,
  EXPR_MAX,
  EXPR_PRODUCT, /* of two or more atoms */
  EXPR_SUM      /* constant + sum of coefficients[i] * operands[i], each an atom or a product */
} expr_kind;

typedef struct expr_pool {
  arena *arena;
  hash_map interned;
} expr_pool;

struct expr {
  expr_kind kind;
  int count;
  const expr *const *operands;
  const int64_t *coefficients;
  int64_t constant;
  const expr_variable *variable;
  int64_t min, max;
  int64_t divisor; /* divides every value that it can take; 0 for the constant 0 */
  expr_pool *pool;
};

const expr *expr_constant(expr_pool *pool, int64_t value);
/* Each call makes a new variable from a copy of `variable`. */
const expr *expr_new_variable(expr_pool *pool, const expr_variable *variable);

const expr *expr_add(const expr *a, const expr *b);
const expr *expr_sub(const expr *a, const expr *b);
const expr *expr_mul(const expr *a, const expr *b);
const expr *expr_div(const expr *a, const expr *b); /* rounds down */
const expr *expr_mod(const expr *a, const expr *b); /* in [0, b) */
const expr *expr_min(const expr *a, const expr *b);
const expr *expr_max(const expr *a, const expr *b);
const expr *expr_ceil_div(const expr *a, const expr *b);

/* The same with a constant on the right. */
const expr *expr_add_int(const expr *a, int64_t b);
const expr *expr_mul_int(const expr *a, int64_t b);
const expr *expr_div_int(const expr *a, int64_t b);
const expr *expr_mod_int(const expr *a, int64_t b);
const expr *expr_min_int(const expr *a, int64_t b);
const expr *expr_max_int(const expr *a, int64_t b);
const expr *expr_ceil_div_int(const expr *a, int64_t b);

const expr *expr_product(expr_pool *pool, const expr *const *factors, int count);
/* Row-major conversions between a position in a box and its number. */
const expr *expr_linearize(expr_pool *pool, const expr *const *indices, const expr *const *extents,
                           int count);
void expr_delinearize(const expr *linear, const expr *const *extents, int count, const expr **out_indices);

static inline bool expr_is_constant(const expr *e) { return e->kind == EXPR_CONSTANT; }
static inline bool expr_is(const expr *e, int64_t value) {
  return e->kind == EXPR_CONSTANT && e->constant == value;
}
static inline bool expr_is_multiple(const expr *e, int64_t of) { return e->divisor % of == 0; }

/* Proofs: false means "not known". */
bool expr_is_nonnegative(const expr *e);
bool expr_is_less(const expr *a, const expr *b);
bool expr_is_at_most(const expr *a, const expr *b);

/* `replace` is called with each EXPR_VARIABLE, and returns what stands in for it, or NULL to keep it. */
const expr *expr_substitute(const expr *e, const expr *(*replace)(const expr *variable, void *state),
                            void *state);
const expr *expr_replace(const expr *e, const expr *variable, const expr *replacement);
/* Visits each occurrence of a variable. */
void expr_visit_variables(const expr *e, void (*visit)(const expr *variable, void *state), void *state);
bool expr_depends_on(const expr *e, const expr *variable);
/* What one step of `variable` adds to `e`, or NULL where that is not the same for every step. */
const expr *expr_stride(const expr *e, const expr *variable);
/* Arithmetic wraps, and a divisor below 1 counts as 1. */
int64_t expr_evaluate(const expr *e, int64_t (*lookup)(const expr_variable *variable, void *state),
                      void *state);
/* For cost models: the value with each variable at a typical size within its bounds. */
int64_t expr_estimate(const expr *e);

/* MLIR's affine syntax, plus min(a, b) and max(a, b). */
void expr_print(text *out, const expr *e);
/* For messages: symbols go by their labels. */
const char *expr_describe(const expr *e);

#endif
