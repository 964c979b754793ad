/* Blocks of operands in a thread's scratch. A panel is one tile's columns, stored step by step along the
 * depth, so that the inner loop reads it from start to end. A column has one 32-bit word in each step. */
#ifndef MIDEND_KERNEL_BLOCKED_PANEL_H
#define MIDEND_KERNEL_BLOCKED_PANEL_H

#include "midend/kernel/blocked/tile.h"

enum { CACHE_LINE_BYTES = 64 };
static inline int line_elements(ir_element element) { return CACHE_LINE_BYTES / element_bytes(element); }

enum { PREFETCH_TO_L2 = 2, PREFETCH_TO_L1 = 3 };
/* The offset is in elements, and may lie outside the buffer. */
void prefetch(ir_builder *b, ir_value *buffer, const expr *offset, int locality);

typedef struct span {
  const expr *first, *count;
} span;

static inline const expr *expr_round_up(const expr *e, int64_t to) {
  return expr_mul_int(expr_ceil_div_int(e, to), to);
}

/* Block `number` of `total`, in blocks of `size`. */
span block_of(const expr *total, const expr *number, int64_t size);
/* Share `number` of `total`, dealt out in whole units as evenly as possible, so that none is a sliver. */
span even_share(const expr *total, const expr *number, const expr *shares, int64_t unit);

ir_value *scratch_rows(variant *v, ir_element element, int64_t rows, int64_t columns);
ir_value *scratch_panels(variant *v, int64_t columns, int64_t depth, tile_shape tile);

typedef struct panel_source {
  ir_value *(*element)(ir_builder *b, const expr *column, const expr *k, const void *state);
  const void *state;
  span columns;
  const expr *column_limit, *depth;
  bool is_depth_contiguous; /* so it is read along the depth and transposed in registers */
} panel_source;

/* Whether every load of an operand region moves by at most one element along its last index. */
bool is_depth_contiguous(const ir_block *region);
/* Within each group of four words, alternates `unit` words of x and of y, from their low or high halves. */
ir_value *interleave_words(ir_builder *b, ir_value *x, ir_value *y, int unit, int half);
/* Columns past the limit get unspecified values. The depth is a whole number of words. */
void pack_panels(ir_builder *b, ir_value *panels, tile_shape tile, const panel_source *source);
/* The same for a source that has the module's panels, up to its limit. Its scales change every `period`
 * steps, which divide the depth; or `period` is 0. */
void decode_panels(ir_builder *b, ir_value *panels, tile_shape tile, const panel_source *source, int period);
/* `panel` is the panel's first column within the block, and `column` counts from there. */
ir_value *load_from_panel(ir_builder *b, ir_value *panels, const expr *panel, const expr *k,
                          const expr *column);

#endif
