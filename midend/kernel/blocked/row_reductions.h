/* A map's reductions, with vectors along the row. Two that do not need each other, such as a least and a
 * greatest element, share one pass over it. */
#ifndef MIDEND_KERNEL_BLOCKED_ROW_REDUCTIONS_H
#define MIDEND_KERNEL_BLOCKED_ROW_REDUCTIONS_H

#include "midend/kernel/generator.h"

/* Each scope maps the map's indices at one row, and gains the results. Each reduction is done for all of the
 * rows before the next, so that one row's wait is another's work. Rows that
 * always go alone take two vectors at a time instead. */
void emit_row_reductions(ir_builder *b, const target *machine, const ir_op *map, hash_map *scopes, int count,
                         bool is_alone);

#endif
