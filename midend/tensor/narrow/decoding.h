/* Regions that widen what they read. */
#ifndef MIDEND_TENSOR_NARROW_DECODING_H
#define MIDEND_TENSOR_NARROW_DECODING_H

#include "midend/ir/core_ops.h"

/* A constant of fewer elements is not worth keeping narrow. */
enum { MIN_NARROW_ELEMENTS = 1024 };

/* What an element of the tensor will take in the module: 2 or 4 for constant bytes that use no more. */
int stored_bits(const ir_value *tensor);
/* Whether a region of constants yields more bits than it reads, so that computing it ahead would grow the
 * module. */
bool decodes_constants(const ir_block *region);
/* The same for a part of it that has this type. */
bool widens_constants(const ir_block *region, ir_element to);

#endif
