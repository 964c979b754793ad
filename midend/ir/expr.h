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
 * the result is some value that nothing uses.
 *
 * A size is an expression over symbols alone. An atom of a size that grows large is replaced by a name,
 * which keeps its bounds and its divisor and hides the rest. */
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
  /* Of an EXPR_NAMED: what it stands for, and the latest symbol in that. Symbols are numbered in the order in
   * which a run binds them, so a name has a value wherever that one has. */
  const expr *definition, *latest;
  int64_t estimate;
  uint64_t hash;
} expr_variable;

typedef enum {
  EXPR_CONSTANT,
  EXPR_VARIABLE,
  EXPR_NAMED,
  EXPR_DIV,
  EXPR_MOD,
  EXPR_MIN,
  EXPR_MAX,
  EXPR_PRODUCT, /* of two or more atoms */
  EXPR_SUM      /* constant + sum of coefficients[i] * operands[i], each an atom or a product */
} expr_kind;

typedef struct expr_table {
  struct expr_slot *slots;
  size_t count, capacity;
} expr_table;

enum { EXPR_SMALL_CONSTANTS = 256, EXPR_MEMOS = 2048 };

typedef struct expr_pool {
  arena *arena, *lasting_arena; /* the second has the expressions without values, and may be the first */
  expr_table lasting, of_values;
  hash_map names; /* by definition */
  const expr *small_constants[EXPR_SMALL_CONSTANTS];
  struct expr_memo *memos;
} expr_pool;

struct expr {
  expr_kind kind;
  int count;
  int nodes;          /* as a tree, in which a name is a leaf */
  int name_depth;     /* the longest chain of names below and in it */
  bool is_size;       /* whether its variables are all symbols */
  bool has_values;    /* whether any is a VARIABLE_VALUE */
  bool has_divisions; /* whether any atom is a floor division or a modulus */
  const expr *const *operands;
  const int64_t *coefficients;
  int64_t constant;
  const expr_variable *variable;
  int64_t min, max;
  int64_t divisor; /* divides every value that it can take; 0 for the constant 0 */
  expr_pool *pool;
};

const expr *expr_constant(expr_pool *pool, int64_t value);
/* Frees the room that expressions over values take in the pool's table. None of them may be used again. */
void expr_forget_values(expr_pool *pool);
/* Does the same, and goes on in the lasting arena, once the other has been destroyed. */
void expr_leave_arena(expr_pool *pool);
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

/* A name for a size. Anything else, and a size that is a leaf already, is returned as it is. */
const expr *expr_named(const expr *size);
/* The same, but only for a size of many terms or factors. A sum that grows with the model needs this. */
const expr *expr_shortened(const expr *size);
/* Adds each name below `e` that `known` lacks, with its expr_variable as the key and what `resolve` returns
 * as the value. The names in a definition are added before it. */
void expr_resolve_names(const expr *e, hash_map *known,
                        const void *(*resolve)(const expr_variable *name, void *state), void *state);

const expr *expr_product(expr_pool *pool, const expr *const *factors, int count);
/* Row-major conversions between a position in a box and its number. */
const expr *expr_linearize(expr_pool *pool, const expr *const *indices, const expr *const *extents,
                           int count);
void expr_delinearize(const expr *linear, const expr *const *extents, int count, const expr **out_indices);

static inline bool expr_is_constant(const expr *e) { return e->kind == EXPR_CONSTANT; }
static inline bool expr_is(const expr *e, int64_t value) {
  return e->kind == EXPR_CONSTANT && e->constant == value;
}
/* A size that is 0 in some runs and 1 in the others, as is the step along an axis that may be broadcast. */
static inline bool expr_is_switch(const expr *e) { return e->is_size && e->min == 0 && e->max == 1; }
static inline bool expr_is_multiple(const expr *e, int64_t of) { return e->divisor % of == 0; }

/* Proofs: false means "not known". */
bool expr_is_nonnegative(const expr *e);
bool expr_is_less(const expr *a, const expr *b);
bool expr_is_at_most(const expr *a, const expr *b);

/* `replace` is called with each EXPR_VARIABLE, and returns what stands in for it, or NULL to keep it.
 * Names stay as they are. */
const expr *expr_substitute(const expr *e, const expr *(*replace)(const expr *variable, void *state),
                            void *state);
/* The same, but `replace` is called with every part, names included. */
const expr *expr_substitute_parts(const expr *e, const expr *(*replace)(const expr *part, void *state),
                                  void *state);
const expr *expr_replace(const expr *e, const expr *variable, const expr *replacement);
/* Replaces any atom, also within the names that were made from it most directly, but not within later ones.
 */
const expr *expr_replace_atom(const expr *e, const expr *atom, const expr *replacement);
/* Visits each occurrence of a variable. A name counts as its latest symbol. */
void expr_visit_variables(const expr *e, void (*visit)(const expr *variable, void *state), void *state);
/* A name is taken to depend on every symbol up to its latest. */
bool expr_depends_on(const expr *e, const expr *variable);
/* What one step of `variable` adds to `e`, or NULL where that is not the same for every step. */
const expr *expr_stride(const expr *e, const expr *variable);
/* Arithmetic wraps, and a divisor below 1 counts as 1. `lookup` is also asked for the values of names. */
int64_t expr_evaluate(const expr *e, int64_t (*lookup)(const expr_variable *variable, void *state),
                      void *state);
/* For cost models: the value with each variable at a typical size within its bounds. */
int64_t expr_estimate(const expr *e);

/* MLIR's affine syntax, plus min(a, b) and max(a, b). `spellings` has a string for each name in `e`. */
void expr_print(text *out, const expr *e, const hash_map *spellings);
/* For messages: symbols go by their labels. */
const char *expr_describe(const expr *e);

#endif
