/* From one gpu.func to one kernel in OpenCL C 1.2, for drivers that take no SPIR-V.
 *
 * Each scalar is assigned once, unless a loop carries it or a branch yields it. Integers are unsigned, since
 * only those wrap in C. */
#ifndef BACKEND_SPIRV_SOURCE_WRITER_H
#define BACKEND_SPIRV_SOURCE_WRITER_H

#include "backend-spirv/scalarize.h"
#include "support/text.h"

byte_span write_source(const ir_op *kernel, const char *name, unsigned needs);

/* A name or a literal, which needs no parentheses as an operand. */
typedef const char *c_value;

typedef struct source_writer {
  scalarizer values;
  text out;
  int depth, name_count;
} source_writer;

#define FORMAT(w, ...) arena_format((w)->out.pool, __VA_ARGS__)

/* source_kernel.c */
c_value source_name(source_writer *w);
void source_line(source_writer *w, const char *line);
/* Prints `TYPE NAME = EXPRESSION;` and returns the name. */
c_value source_variable(source_writer *w, const char *type, const char *expression);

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
void source_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes);
void source_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes);

#endif
