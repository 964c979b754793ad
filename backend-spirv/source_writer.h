/* From one gpu.func to one kernel in OpenCL C 1.2, for drivers that take no SPIR-V.
 *
 * As in the SPIR-V, a vector is one scalar per lane, and f16 and bf16 are their bits. Each scalar is assigned
 * once, unless a loop carries it or a branch yields it. Integers are unsigned, since only those wrap in C. */
#ifndef BACKEND_SPIRV_SOURCE_WRITER_H
#define BACKEND_SPIRV_SOURCE_WRITER_H

#include "midend/ir/builder.h"
#include "support/text.h"

byte_span write_source(const ir_op *kernel, const char *name, unsigned needs);

/* A name or a literal, which needs no parentheses as an operand. */
typedef const char *c_value;

typedef struct source_writer {
  text out;
  hash_map lanes;  /* from an ir_value to its c_values. A memref has one: a pointer to its first element */
  hash_map wholes; /* for some vectors, the variable of which those are components */
  int index_bits, depth, name_count;
} source_writer;

static inline const c_value *source_lanes(const source_writer *w, const ir_value *value) {
  return map_get(&w->lanes, value);
}
static inline const c_value *source_operand(const source_writer *w, const ir_op *op, int position) {
  return source_lanes(w, ir_operand(op, position));
}
#define FORMAT(w, ...) arena_format((w)->out.pool, __VA_ARGS__)

/* source_kernel.c */
/* For the caller to fill in. */
c_value *source_define(source_writer *w, const ir_value *value);
c_value source_name(source_writer *w);
void source_line(source_writer *w, const char *line);
/* Prints `TYPE NAME = EXPRESSION;` and returns the name. */
c_value source_variable(source_writer *w, const char *type, const char *expression);
/* For a type that stays whole: the value as one expression, and a new variable that holds it. */
const char *source_whole(const source_writer *w, const ir_value *value);
void source_define_whole(source_writer *w, const ir_value *value, const char *expression);

/* source_arithmetic.c */
const char *c_type(const source_writer *w, ir_element element);
/* The integer, read with its sign. */
const char *c_signed(const source_writer *w, c_value x, ir_element element);
void source_constant(source_writer *w, const ir_op *op);
void source_elementwise(source_writer *w, const ir_op *op);
void source_lane_op(source_writer *w, const ir_op *op);
/* The macro that source_shuffle uses. */
extern const char shuffle_definition[];
void source_shuffle(source_writer *w, const ir_op *op);

/* source_memory.c */
/* Makes `buffer` the memory that starts `offset` bytes after the pointer to bytes `base`. */
void source_buffer(source_writer *w, const ir_value *buffer, c_value base, c_value offset);
void source_allocation(source_writer *w, const ir_value *buffer);
void source_load(source_writer *w, const ir_op *op);
void source_store(source_writer *w, const ir_op *op);

#endif
