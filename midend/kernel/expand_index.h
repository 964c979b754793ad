/* An index expression as arithmetic, on scalars or on vectors. */
#ifndef MIDEND_KERNEL_EXPAND_INDEX_H
#define MIDEND_KERNEL_EXPAND_INDEX_H

#include "midend/ir/builder.h"

typedef struct index_expander {
  ir_builder *builder;
  const ir_type *type;
  /* Offered each subexpression. It returns its value, as it must for a variable, or NULL to have it expanded.
   */
  ir_value *(*known)(const struct index_expander *expander, const expr *e);
  void *state;
} index_expander;

/* Sums and products are built from the outermost loop inward, with the constant last. Each partial result
 * can then be hoisted or shared, and the constant becomes an instruction's displacement. */
ir_value *expand_index(const index_expander *expander, const expr *e);

#endif
