/* From one gpu.func to one kernel in OpenCL C 1.2, for drivers that take no SPIR-V.
 *
 * Each scalar is assigned once, unless a loop carries it or a branch yields it. Integers are unsigned, since
 * only those wrap in C. */
#ifndef BACKEND_SPIRV_SOURCE_WRITER_H
#define BACKEND_SPIRV_SOURCE_WRITER_H

#include "backend-spirv/scalarize.h"
#include "midend/target.h"
#include "support/text.h"

byte_span write_source(const ir_op *kernel, const char *name, unsigned needs, const target *machine);
/* What its matrix instructions ask of a device. */
unsigned needs_of_products(const ir_op *kernel);

/* A name or a literal, which needs no parentheses as an operand. */
typedef const char *c_value;

typedef struct source_writer {
  scalarizer values;
  const target *machine;
  text out;
  int depth, name_count;
} source_writer;

#define FORMAT(w, ...) arena_format((w)->out.pool, __VA_ARGS__)

/* The runtime gives a variant with products only to devices that have cl_khr_fp16. */
static inline bool has_half_type(const source_writer *w) { return w->machine->product_count; }

/* source_kernel.c */
c_value source_name(source_writer *w);
void source_line(source_writer *w, const char *line);
/* Prints `TYPE NAME = EXPRESSION;` and returns the name. */
c_value source_variable(source_writer *w, const char *type, const char *expression);

/* A vector of `count` of the type, or for one the thing itself. */
const char *c_vector_type(const source_writer *w, const char *type, int count);
const char *c_vector(const source_writer *w, const char *type, const scalar *parts, int count);
c_value c_component(const source_writer *w, c_value vector, int count, int i);

/* source_words.c */
void source_split_word(void *writer, scalar word, ir_element element, scalar *out_lanes);
scalar source_join_word(void *writer, ir_element element, const scalar *lanes);
scalar source_word_or_zero(void *writer, scalar condition, scalar word);
/* `words` names a uint, or a vector of them. */
void unpack_words(source_writer *w, c_value words, ir_element element, int count, scalar *out_lanes);
/* An expression of that kind. */
const char *pack_words_of(source_writer *w, ir_element element, const scalar *lanes, int count);

/* source_products.c */
/* What must stand before the kernel, ending with any attribute that it needs. */
void source_product_definitions(source_writer *w, const ir_op *kernel, unsigned needs);
void source_product(source_writer *w, const ir_op *op);
void source_block_read(source_writer *w, const ir_op *op);

/* source_arithmetic.c */
const char *c_type(const source_writer *w, ir_element element);
/* The integer, read with its sign. */
const char *c_signed(const source_writer *w, c_value x, ir_element element);
scalar source_constant(void *writer, ir_element element, uint64_t pattern);
scalar source_elementwise(void *writer, const ir_op *op, const scalar *operands);
scalar source_choice(void *writer, const ir_op *op, int lane, scalar if_chosen, scalar otherwise);
/* The macro that source_shuffle uses. */
extern const char shuffle_definition[];
void source_shuffle(source_writer *w, const ir_op *op);

/* source_memory.c */
/* Makes `buffer` the memory that starts `offset` bytes after the pointer to bytes `base`. */
void source_buffer(source_writer *w, const ir_value *buffer, c_value base, c_value offset);
void source_allocation(source_writer *w, const ir_value *buffer);
/* Of the first element that an access touches. */
const char *source_address(const source_writer *w, const ir_op *op, int first_lane);
void source_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes);
void source_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes);

#endif
