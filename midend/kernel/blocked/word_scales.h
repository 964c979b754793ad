/* Panels that a kernel packs itself, in the type that its product takes. 16-bit integers get a scale for each
 * column, as a contraction's operands do in midend/tensor/narrow/rounded_products.c. */
#ifndef MIDEND_KERNEL_BLOCKED_WORD_SCALES_H
#define MIDEND_KERNEL_BLOCKED_WORD_SCALES_H

#include "midend/kernel/blocked/panel.h"
#include "midend/tensor/narrow/rounded_products.h"

typedef struct scaled_panels {
  tile_shape tile;
  ir_value *panels;
  ir_value *floats, *scales; /* NULL unless the product takes integers */
} scaled_panels;

scaled_panels scratch_scaled_panels(variant *v, int64_t columns, int64_t depth, tile_shape tile);
/* For integers, the source gives f32, and each column gets the norm WORD_NORM. */
void pack_scaled_panels(ir_builder *b, const scaled_panels *to, const panel_source *source);
/* Makes floats of a tile of integer sums, whose columns are those of `panel`. */
void scale_columns(ir_builder *b, register_tile *tile, const scaled_panels *from, const expr *panel);

#endif
