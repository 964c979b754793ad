/* Places buffers with known live ranges in one block of memory. This knows nothing of ops. */
#ifndef MIDEND_BUFFER_PACKING_H
#define MIDEND_BUFFER_PACKING_H

#include "midend/ir/context.h"

typedef struct live_range {
  int start, end; /* half-open and not empty */
  const expr *bytes;
  const expr *offset; /* set by pack_live_ranges */
} live_range;

typedef struct packing {
  const expr *bytes;
  const expr *peak_live; /* the most bytes that are live at once, without padding */
} packing;

/* Ranges that share a step share no byte, whatever values the symbols take. They come in order of start. */
packing pack_live_ranges(ir_context *context, live_range *ranges, int count, int64_t alignment);

#endif
