/* What one compilation shares: its arena, its interned objects and its dimension symbols. */
#ifndef MIDEND_IR_CONTEXT_H
#define MIDEND_IR_CONTEXT_H

#include "midend/ir/expr.h"
#include "support/vec.h"

/* Of a tensor and of an iteration space. A model's tensors stop at 12, which leaves room to split. */
enum { IR_MAX_RANK = 32 };
enum { IR_PLAIN_TYPES = 127 };

typedef struct ir_context {
  arena *arena;
  arena *lasting; /* has what the fields below hold; it differs only after ir_begin_scratch */
  expr_pool exprs;
  hash_map types, attrs;
  const struct ir_type *plain_types[IR_PLAIN_TYPES]; /* the latest scalar or vector type with each hash */
  hash_map folded; /* constants by the computation that made them, shared by all targets */
  hash_map byte_ranges, largest_floats; /* of constants, by attribute */
  VEC(const expr *) symbols;            /* symbol i prints as s<i> */
  VEC(const expr *) placeholders;       /* placeholder i prints as d<i> */
  hash_map blob_names;                  /* the printer's memo, by attribute */
  hash_map resources;                   /* byte_spans by name, which the parser takes in place of files */
  hash_map source_ops;                  /* the model's own name for the op at each location, such as Conv */
  struct cache *cache;                  /* for the code of single kernels, or NULL */
  const char *source_path;              /* of the text that was parsed, or NULL */
  double folding_allowance;             /* bytes that a run of fold-constants may make; 0 before the first */
  uint64_t changes; /* counts edits of ops and values, so that a pass which made none is known */
  struct ir_walk_memo {
    VEC(struct ir_op *) ops;
    uint64_t changes;
  } last_walk; /* of ir_collect, since most passes find nothing to change */
  int64_t next_value_id;
  uint32_t last_scope;
} ir_context;

ir_context *ir_context_create(arena *pool);

/* Ops, values and whatever else comes from context->arena between these two calls is freed by the second.
 * Types, attributes and sizes stay. An op from before may be read and cloned, but not changed. */
void ir_begin_scratch(ir_context *context);
void ir_end_scratch(ir_context *context);

/* A new dimension in [min, max], where INT64_MAX is unbounded. `name` is only a label. */
const expr *ir_new_symbol(ir_context *context, const char *name, int64_t min, int64_t max, int64_t divisor);
/* One for a bare question mark. */
static inline const expr *new_unknown_size(ir_context *context) {
  return ir_new_symbol(context, "", 0, INT64_MAX, 1);
}
const expr *ir_placeholder(ir_context *context, int position);

static inline const expr *ir_int(ir_context *context, int64_t value) {
  return expr_constant(&context->exprs, value);
}

#endif
