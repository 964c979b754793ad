/* The builder, a tensor of the source program while it is imported, and the maps that make new ones:
 *
 *   dim_list point = begin_tensor(t, &x->shape);
 *   value *y = end_tensor(t, x->dtype, build_unary(t->b, OP_EXP, value_load(t, x, &point)));
 */
#ifndef FRONTEND_TENSOR_VALUE_H
#define FRONTEND_TENSOR_VALUE_H

#include "frontend/tensor/dtype.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/index.h"
#include "support/refusal.h"

/* What is learnt while one program is built. */
typedef struct build_facts {
  hash_map folded;     /* from an IR tensor to its known elements */
  hash_map sizes;      /* the expressions that are some tensor's dimension, and so never negative */
  hash_map broadcasts; /* from a broadcast size to the sizes that it was made from */
  hash_map aliases;    /* from a region and a broadcast size to a plainer size that it must equal there */
  hash_map leaders;    /* from a region and a size to one that it must broadcast to there */
  hash_map ties;       /* from a region and an input's axis to an earlier one that it must equal there */
  hash_map answers;    /* from a size that decides a rank to the guess about it */
  hash_map reads;      /* from a value to the symbols that its elements were read into */
  hash_map origins;    /* from such a symbol back to the value */
  hash_map unpacked;   /* from packed constant data and its layout to the value with a byte per element */
  size_t input_symbol_count; /* later symbols are bound while the model runs */
  double interpreted_bytes;  /* of the tensors that the slow path of folding has made */
  struct region *region;     /* the innermost branch or loop body, or NULL */
  struct rank_guesses *guesses;
  size_t draw_count;    /* of the random ops so far, where their locations do not tell them apart */
  bool axes_lack_names; /* so any two that must be equal are tied */
} build_facts;

static inline build_facts no_build_facts(arena *pool) {
  const hash_map empty = {.pool = pool};
  return (build_facts){empty, empty, empty, empty, empty, empty, empty, empty, empty, empty, .region = NULL};
}

/* Builds one op of the source program. The operands serve only to say which of them decided a size. */
typedef struct builder {
  arena *pool;
  ir_builder *b;
  build_facts *facts;
  int operand_count;
  struct value *const *operands; /* NULL where one is left out */
  const char *const *operand_names;
} builder;

/* The first is for a program that is wrong, and the second for one that cannot be handled. The file and the
 * op are named on the way up. */
#define op_fail(t, ...) arena_fail((t)->pool, TW_BAD_INPUT, __VA_ARGS__)
#define op_refuse(t, ...) arena_fail((t)->pool, TW_UNSUPPORTED, __VA_ARGS__)

/* A tensor whose elements are known has `data` or `elements`, and becomes IR only when something reads it.
 * The IR of a 16-bit float tensor may hold f32, which is how statistics keep their range. */
typedef struct value {
  data_type dtype;
  dim_list shape;
  const uint8_t *data;         /* of a constant */
  const expr *const *elements; /* of a small integer tensor that is computed from dimensions */
  ir_value *tensor;
  const char *source; /* an input of the model that the elements depend on, if they are not known */
  const struct compound *compound; /* makes it a sequence or an optional, which has only a dtype besides */
} value;

/* Otherwise the op may be folded, which what the host runs is not. */
static inline bool op_depends_on_input(const builder *t) {
  for (int i = 0; i < t->operand_count; i++)
    if (t->operands[i] && t->operands[i]->source) return true;
  return false;
}

static inline const ir_type *tensor_type(builder *t, data_type dtype, const dim_list *shape) {
  return ir_tensor_type(t->b->context, dtype_element(dtype), shape->at, shape->count);
}

value *value_of_constant(builder *t, const host_tensor *tensor);
value *value_of_tensor(builder *t, data_type dtype, ir_value *tensor);
value *value_of_integers(builder *t, data_type dtype, const dim_list *shape, const expr *const *elements);

void value_expect_ranks(builder *t, const value *v, int min, int max);
static inline void value_expect_rank(builder *t, const value *v, int rank) {
  value_expect_ranks(t, v, rank, rank);
}
void value_expect_integers(builder *t, const value *v);

/* The number of elements, or -1 where it is dynamic. */
int64_t value_count(builder *t, const value *v);
static inline bool value_is_known(const value *v) { return v->data || v->elements; }
static inline bool value_is_wide(const value *v) {
  return v->tensor && v->tensor->type->element != dtype_element(v->dtype);
}
/* May be called from within a region. */
ir_value *value_tensor(builder *t, value *v);
/* The same in the type that its dtype names, never wider. */
ir_value *value_stored_tensor(builder *t, value *v);

/* An element as it is stored, and widened for arithmetic. */
ir_value *value_load_stored(builder *t, value *v, const dim_list *point);
ir_value *value_load(builder *t, value *v, const dim_list *point);
ir_value *value_load_as(builder *t, value *v, const dim_list *point, data_type dtype);
static inline ir_value *value_load_item(builder *t, value *vector, const expr *position) {
  return value_load(t, vector, &(dim_list){1, {position}});
}
/* The element of a tensor that must have exactly one. */
ir_value *value_load_single(builder *t, value *v);
/* The stored element where `condition` holds, and `otherwise` elsewhere. A NULL condition is true. */
ir_value *value_load_if(builder *t, ir_value *condition, value *v, const dim_list *point,
                        ir_value *otherwise);
ir_value *value_load_or_0(builder *t, ir_value *condition, value *v, const dim_list *point);

dim_list begin_tensor(builder *t, const dim_list *shape);
/* `element` is stored or widened. end_wide_tensor keeps it as it is. */
value *end_tensor(builder *t, data_type dtype, ir_value *element);
value *end_wide_tensor(builder *t, data_type dtype, ir_value *element);
/* Closes the map with the element of `v` at `source`. */
value *end_view(builder *t, value *v, const dim_list *source);
/* Close it with end_region_yielding. */
dim_list begin_reduction(builder *t, ir_opcode combiner, const dim_list *extents);

/* The same elements in row-major order, in a shape of the same size. */
value *value_reshaped(builder *t, value *v, const dim_list *shape);
/* As scalar_convert does to each element. */
value *value_converted(builder *t, value *x, data_type to);
/* A caller holds an element of fewer than 8 bits in the low bits of a byte. The others are ignored in what it
 * gives, and 0 in what it gets. Tensors of other types pass through. */
value *value_from_caller(builder *t, value *x);
value *value_for_caller(builder *t, value *x);

#endif
