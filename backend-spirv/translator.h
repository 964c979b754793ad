/* From one gpu.func to one SPIR-V entry point.
 *
 * A vector is held as one SPIR-V scalar per lane, and is whole only in memory and as stays_whole says. The
 * threads of a GPU are scalar anyway, and so every width works, not only the few that SPIR-V has. f16 and
 * bf16 are held as their bits, which needs no optional capability. */
#ifndef BACKEND_SPIRV_TRANSLATOR_H
#define BACKEND_SPIRV_TRANSLATOR_H

#include "backend-spirv/kernel_facts.h"
#include "backend-spirv/module.h"

void translate_kernel(spirv_module *module, const ir_op *kernel, const char *name);

typedef struct translator {
  spirv_module *module;
  hash_map lanes;  /* from an ir_value to its ids. A memref has one: a pointer to its first element */
  hash_map wholes; /* for some vectors, the one id that those were taken from */
  int index_bits;
  spirv_id block;     /* the label of the one being written */
  spirv_id half_bits; /* a private i16, where the kernel converts f16 */
} translator;

static inline const spirv_id *lanes_of(const translator *t, const ir_value *value) {
  return map_get(&t->lanes, value);
}
static inline const spirv_id *operand_lanes(const translator *t, const ir_op *op, int position) {
  return lanes_of(t, ir_operand(op, position));
}
/* For the caller to fill in. */
spirv_id *define_lanes(translator *t, const ir_value *value);
/* For a type that stays whole. */
spirv_id whole_of(translator *t, const ir_value *value);
void define_whole(translator *t, const ir_value *value, spirv_id whole);
spirv_id whole_type(translator *t);

/* arithmetic.c */
int register_bits(const translator *t, ir_element element);
spirv_id register_type(translator *t, ir_element element);
/* Between integer widths, where 1 is a Boolean. */
spirv_id resize_integer(translator *t, spirv_id x, int from_bits, int to_bits, bool is_signed);
void translate_constant(translator *t, const ir_op *op);
void translate_elementwise(translator *t, const ir_op *op);
void translate_lane_op(translator *t, const ir_op *op);
void translate_shuffle(translator *t, const ir_op *op);

/* memory.c */
/* Makes `buffer` the memory that starts `offset` bytes after the pointer to bytes `base`. */
void define_buffer(translator *t, const ir_value *buffer, spirv_id base, spirv_id offset);
/* The variable behind a memref.alloc. A private one must come first in its function. */
spirv_id declare_allocation(translator *t, const ir_value *buffer);
void define_allocation(translator *t, const ir_value *buffer, spirv_id variable);
void translate_load(translator *t, const ir_op *op);
void translate_store(translator *t, const ir_op *op);

#endif
