/* The geometry that convolutions and pools share. Every list has one item per spatial axis. */
#ifndef FRONTEND_ONNX_OPS_WINDOW_H
#define FRONTEND_ONNX_OPS_WINDOW_H

#include "frontend/onnx/scalar.h"

typedef enum { PADDING_EXPLICIT, PADDING_VALID, PADDING_SAME_UPPER, PADDING_SAME_LOWER } padding_mode;

typedef struct window {
  dim_list input, kernel, output;
  dim_list strides, dilations, before, after;
  padding_mode padding;
  bool may_overhang; /* with ceil_mode, the last window may reach past the padding */
} window;

/* A list attribute of `count` items, each at least `least`. If absent, each is `least`. */
dim_list window_attribute(node *n, const char *name, int count, int64_t least);
/* Reads the attributes, but sets no output and no automatic padding. */
window window_over(node *n, const dim_list *input, dim_list kernel);
/* The same over the spatial axes of `x`. `weights` is NULL for a pool. */
window window_read(node *n, const value *x, const value *weights);
/* The distance from a window's first tap to just past its last. */
const expr *window_span(const window *w, int axis);
/* Shares `total` out as the automatic padding says. */
void window_share_padding(window *w, int axis, const expr *total);
/* Sets the output, and the automatic padding. */
void window_slide(node *n, window *w, bool rounds_up);

/* The point of x that a tap of an output position reads, and whether that lies in x: NULL if always. */
dim_list window_source(node *n, const window *w, const expr *image, const expr *channel,
                       const dim_list *position, const dim_list *tap, ir_value **out_is_inside);

#endif
