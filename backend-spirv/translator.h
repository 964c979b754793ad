/* From one gpu.func to one SPIR-V entry point. */
#ifndef BACKEND_SPIRV_TRANSLATOR_H
#define BACKEND_SPIRV_TRANSLATOR_H

#include "backend-spirv/module.h"
#include "backend-spirv/scalarize.h"
#include "midend/target.h"

/* Each gives a whole module. */
byte_span translate_for_opencl(const ir_op *kernel, const char *name);
byte_span translate_for_vulkan(const ir_op *kernel, const char *name, const target *machine);

typedef struct translator {
  scalarizer values;
  spirv_module *module;
  spirv_id block;     /* the label of the one being written */
  spirv_id half_bits; /* a private i16, where an OpenCL kernel converts f16 */

  /* Of a shader */
  const target *machine;
  spirv_id push_constants;
  hash_map arrays;       /* from a memref.alloc's result to the shape of its array's elements */
  hash_map leaders;      /* from a value that stands for a matrix of sums to its product_row */
  bool has_memory_model; /* Vulkan's own, which cooperative matrices need */
} translator;

static inline bool is_shader(const translator *t) { return t->module->client == FOR_VULKAN; }

/* kernel.c */
void begin_block(translator *t, spirv_id label);
void jump(translator *t, spirv_id label);
/* Ends the function too. */
void translate_body(translator *t, const ir_op *kernel);
void translate_op(void *writer, const ir_op *op);
void translate_barrier(translator *t, SpvScope among);
spirv_id load_id(translator *t, spirv_id built_in, int axis, int bits);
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

/* Between a register and the type that stored_element gives. */
spirv_id from_stored(translator *t, spirv_id x, ir_element element);
spirv_id to_stored(translator *t, spirv_id x, ir_element element);

/* memory.c, for OpenCL */
/* Makes `buffer` the memory that starts `offset` bytes after the pointer to bytes `base`. */
void define_buffer(translator *t, const ir_value *buffer, spirv_id base, spirv_id offset);
/* The variable behind a memref.alloc. A private one must come first in its function. */
spirv_id declare_allocation(translator *t, const ir_value *buffer);
void define_allocation(translator *t, const ir_value *buffer, spirv_id variable);
void translate_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes);
void translate_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes);

/* shader_division.c. The op is a division or a remainder of integers. */
spirv_id divide_in_shader(translator *t, const ir_op *op, spirv_id x, spirv_id y);

/* shader_entry.c */
spirv_id shader_workgroup(translator *t);

/* shader_memory.c. A buffer argument's scalar is its address, and an allocation's is its variable. */
spirv_id load_at_address(translator *t, spirv_id address, spirv_id type, int alignment);
void define_shader_allocations(translator *t, const ir_op *kernel);
void translate_shader_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes);
void translate_shader_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes);
/* The first element that a matrix op moves, and the distance between its lines. */
spirv_id matrix_pointer(translator *t, const ir_op *op, spirv_id *out_stride);

/* shader_words.c */
void translate_split_word(void *writer, scalar word, ir_element element, scalar *out_lanes);
scalar translate_join_word(void *writer, ir_element element, const scalar *lanes);
scalar translate_word_or_zero(void *writer, scalar condition, scalar word);
/* Of an i32, or of a vector that fills one. */
spirv_id word_of(translator *t, const ir_value *value);
void translate_pair_fma(translator *t, const ir_op *op);

/* shader_matrices.c */
void find_leading_sums(translator *t, const ir_op *kernel);
/* 0 unless the value stands for a matrix. */
spirv_id leader_type(translator *t, const ir_value *value);
/* The matrix that such a value becomes, given `value` by a loop or a branch. */
spirv_id sums_for_leader(translator *t, const ir_value *leader, const ir_value *value);
void translate_matrix_op(translator *t, const ir_op *op);

#endif
