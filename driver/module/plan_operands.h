/* The state of a launch plan being written, and the records that its steps refer to: values, variables and
 * buffers. Records are written when first needed, so each comes before those that refer to it. */
#ifndef DRIVER_MODULE_PLAN_OPERANDS_H
#define DRIVER_MODULE_PLAN_OPERANDS_H

#include "driver/module/plan_builder.h"
#include "driver/module/record_writer.h"
#include "midend/ir/builder.h"

typedef struct buffer_place {
  buffer_space space;
  int64_t index;
  const expr *offset; /* in bytes */
} buffer_place;

typedef struct plan_builder {
  arena *pool;
  const ir_op *entry;
  const model_signature *signature;
  module_writer *writer;
  record_writer out;
  hash_map records;                          /* the position of each plain record, by its words */
  hash_map values;                           /* by expression */
  hash_map variables;                        /* by symbol */
  hash_map places;                           /* by IR value */
  hash_map kernels;                          /* by name */
  hash_map slots;                            /* by IR value */
  hash_map binders;                          /* by symbol: the op that binds it */
  hash_map waiting_asserts, waiting_outputs; /* by such an op: what needs its symbols, and no later ones */
  word_vec *exits;                           /* of the innermost loop: where its jumps hold their targets */
  const ir_attr *messages;
  plan_summary summary;
} plan_builder;

/* Each of these returns a record's position among those of its tag. */
int64_t intern_record(plan_builder *b, record_tag tag, const int64_t *words, size_t count);
int64_t value_record(plan_builder *b, value_op op, int64_t left, int64_t right);
int64_t constant_value(plan_builder *b, int64_t constant);
int64_t value_of(plan_builder *b, const expr *e);
/* What takes the place of `values` for the kernels of a dispatch that has offsets. */
hash_map values_during(plan_builder *b, const ir_op *dispatch);
int64_t attribute_value(plan_builder *b, const ir_op *op, ir_key key, int64_t if_absent);
/* For a symbol that an op binds, or with NULL for the plan's own use. */
int64_t add_variable(plan_builder *b, const expr *symbol);
int64_t variable_value(plan_builder *b, int64_t variable);
int64_t buffer_record(plan_builder *b, const ir_op *user, int operand);

void set_place(plan_builder *b, const ir_value *value, buffer_space space, int64_t index, const expr *offset);
const buffer_place *place_of(const plan_builder *b, const ir_op *user, int operand);

#endif
