/* A map that reads along one dimension and writes along another. A workgroup takes a block of the two:
 *
 *   for each tile of the block:  read 16 bytes of each column, transpose them in registers, store to scratch
 *   for each row of the block:   the rest of the map, in vectors, reading scratch
 */
#ifndef MIDEND_KERNEL_BLOCKED_TRANSPOSING_H
#define MIDEND_KERNEL_BLOCKED_TRANSPOSING_H

#include "midend/kernel/generator.h"

/* Adds a variant if the map is such a one. Returns whether that serves every size. */
bool generate_transposing_map(generator *g);

#endif
