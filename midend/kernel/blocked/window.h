/* A sliding window, as in pooling and depthwise convolution, for several neighbouring points at once:
 *
 *   for each line of the window
 *     if the line is padding:  every tap of every point takes the fill
 *     else:                    every tap of every point, sharing their loads
 */
#ifndef MIDEND_KERNEL_BLOCKED_WINDOW_H
#define MIDEND_KERNEL_BLOCKED_WINDOW_H

#include "midend/kernel/generator.h"

enum { MAX_WINDOWS = 8 };

/* Whether a step of `index` moves the window along its last dimension, which is short and constant. */
bool window_slides(const ir_op *reduce, ir_value *index);
/* Each scope maps the enclosing map's indices at one point, and gains the reduction's result. The points
 * differ in `index` alone. */
void emit_windows(ir_builder *b, const ir_op *reduce, const ir_value *index, hash_map *scopes, int count);

#endif
