/* From one gpu.func to one SPIR-V entry point. */
#ifndef BACKEND_SPIRV_TRANSLATOR_H
#define BACKEND_SPIRV_TRANSLATOR_H

#include "backend-spirv/module.h"
#include "backend-spirv/scalarize.h"

void translate_kernel(spirv_module *module, const ir_op *kernel, const char *name);

typedef struct translator {
  scalarizer values;
  spirv_module *module;
  spirv_id block;     /* the label of the one being written */
  spirv_id half_bits; /* a private i16, where the kernel converts f16 */
} translator;

/* For a type that stays whole. */
spirv_id whole_of(translator *t, const ir_value *value);
void define_whole(translator *t, const ir_value *value, spirv_id whole);
spirv_id whole_type(translator *t);

/* arithmetic.c */
spirv_id register_type(translator *t, ir_element element);
/* Between integer widths, where 1 is a Boolean. */
spirv_id resize_integer(translator *t, spirv_id x, int from_bits, int to_bits, bool is_signed);
scalar translate_constant(void *writer, ir_element element, uint64_t pattern);
scalar translate_elementwise(void *writer, const ir_op *op, const scalar *operands);
scalar translate_choice(void *writer, const ir_op *op, int lane, scalar if_chosen, scalar otherwise);
void translate_whole_fma(translator *t, const ir_op *op);
void translate_shuffle(translator *t, const ir_op *op);

/* memory.c */
/* Makes `buffer` the memory that starts `offset` bytes after the pointer to bytes `base`. */
void define_buffer(translator *t, const ir_value *buffer, spirv_id base, spirv_id offset);
/* The variable behind a memref.alloc. A private one must come first in its function. */
spirv_id declare_allocation(translator *t, const ir_value *buffer);
void define_allocation(translator *t, const ir_value *buffer, spirv_id variable);
void translate_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes);
void translate_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes);

#endif
