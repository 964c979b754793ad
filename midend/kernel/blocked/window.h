/* A sliding window, as in pooling and depthwise convolution, for several neighbouring points at once:
 *
 *   for each line of the window
 *     if the line is padding:  every tap of every point takes the fill
 *     else:                    every tap of every point, sharing their loads
 *
 * Where channels come last, the points lie side by side. Where the vectors run along the width, the points
 * lie one above the other, so a line is a column of the window and has one mask.
 */
#ifndef MIDEND_KERNEL_BLOCKED_WINDOW_H
#define MIDEND_KERNEL_BLOCKED_WINDOW_H

#include "midend/kernel/generator.h"

enum { MAX_WINDOWS = 8 };

/* Whether a step of `index` moves the window along its dimension `dim`, which is short and constant. */
bool window_slides(const ir_op *reduce, ir_value *index, int dim);
/* Whether a vector of channels may go down the image by itself. Its taps must be whole cache lines that
 * spread over the sets of L1. The processor does not prefetch such a walk, so the image must fit the last
 * cache. */
bool window_suits_bands(const ir_op *reduce, int sliding);
/* Each scope maps the enclosing map's indices at one point, and gains the reduction's result. The points
 * differ in `index` alone, and the window's lines lie along its dimension `sliding`. */
void emit_windows(ir_builder *b, const ir_op *reduce, const ir_value *index, int sliding, hash_map *scopes,
                  int count);

#endif
