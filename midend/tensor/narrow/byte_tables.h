/* What follows from a single byte has 256 values, which can be computed ahead and looked up. */
#ifndef MIDEND_TENSOR_NARROW_BYTE_TABLES_H
#define MIDEND_TENSOR_NARROW_BYTE_TABLES_H

#include "midend/ir/core_ops.h"

/* The earliest byte from which, with constants alone, `value` is computed. NULL if there is none. */
ir_value *byte_behind(ir_value *value);

/* Such a value as an entry of a table, for another byte in place of its own. */
ir_value *emit_for_byte(ir_builder *b, ir_value *value, ir_value *byte);

/* Opens a map of `rows` rows that have an entry for each byte. Returns that byte. end_map closes it. */
ir_value *begin_byte_table(ir_builder *b, int64_t rows, const expr **out_row);
ir_value *look_up_byte(ir_builder *b, ir_value *table, const expr *row, ir_value *byte);

/* Erases the region's arithmetic and reads that nothing uses. */
void erase_unused_values(const ir_block *region);

#endif
