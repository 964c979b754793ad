/* The parts of an op's text, for the ops that have a pretty form of their own. */
#ifndef FRONTEND_DIALECT_READER_H
#define FRONTEND_DIALECT_READER_H

#include "frontend/dialect/program.h"

typedef struct reader {
  scanner in;
  arena *pool;
  source_program *program;
  source_function *function;
  hash_map rows, names;
  VEC(struct bound_name *) scope;
  const char *counted, *line_start; /* how far lines have been counted, and where that line starts */
  int line;
  size_t result_count;                                /* that the op being read has names for */
  bool is_guessing;                                   /* at the form of the latest op, which has no row */
  size_t tensor_count;                                /* that tuples have been spread into */
  void (*read_form)(struct reader *r, source_op *op); /* of an op that has none of its own */
} reader;

/* An argument of a region that has yet to be read. */
typedef struct parameter {
  token name;
  const source_type *type;
} parameter;

typedef VEC(parameter) parameter_list;

/* All that follows an op's name in the usual form. */
void read_usual_form(reader *r, source_op *op);
/* `%a` or `%a#1`, which joins the op's operands. */
void read_operand(reader *r, source_op *op);
/* The items of the usual form. They end before a colon, a brace, or a word that no key explains. */
void read_items(reader *r, source_op *op);
/* `{a = 1, b}`, if a brace follows. */
void read_attributes(reader *r, source_op *op);
void add_attribute(reader *r, source_op *op, const char *name, attribute given);
/* `: (a, b) -> c`, `: a, b -> c`, or `: a, b` of which the last are the results'. */
void read_op_types(reader *r, source_op *op);
/* `type` or `(type, type)` */
type_list read_types(reader *r);
/* `%a: type`, with any attributes and location. */
parameter read_parameter(reader *r);
/* `(%a = %x, %b = %y)`. The values become operands, and the names parameters of the same types. */
parameter_list read_carried(reader *r, source_op *op);
/* `{ ops }`, which joins the op's regions. Without parameters, a label may declare some. */
void read_region(reader *r, source_op *op, parameter_list parameters);
/* Adds the region that a short form stands for: one op that takes two values of `type` and gives a third. */
void add_binary_region(reader *r, source_op *op, token name, const source_type *type);

#endif
