/* What the parser's files share: parse_type.c and parse_attr.c read the parts of an op, parse_form.c the
 * form in which it is written, and parse.c blocks, names and the module. */
#ifndef MIDEND_TEXT_PARSER_H
#define MIDEND_TEXT_PARSER_H

#include "midend/ir/upstream.h"
#include "midend/text/scanner.h"

/* The values that a name stands for, while they are in scope. */
typedef struct binding {
  ir_value *const *values;
  int count;
} binding;

typedef struct op_position {
  const ir_op *op;
  const char *at;
} op_position;

typedef struct parser {
  scanner in;
  ir_context *context;
  arena *pool;
  hash_map opcodes;                              /* entries of the op table, by name */
  hash_map symbols;                              /* declared ones, by name */
  hash_map names;                                /* bindings */
  hash_map aliases;                              /* from #name or !name to the text that it stands for */
  hash_map globals;                              /* constant ones, by name */
  const expr *(*read_variable)(struct parser *); /* within an affine map or access, and otherwise NULL */
  void *variables;                               /* for that function */
  const char *counted, *line_start; /* how far lines have been counted, and where that line starts */
  int line;
  VEC(binding *) scope;
  VEC(op_position) positions;
  ir_value_list operands; /* of the op being read, until it takes them */
  const ir_type *scalars[ELEMENT_COUNT];
  ir_op *module; /* once the whole file is read */
} parser;

/* A type as written, where NULL stands for a question mark that no #tw.shape explains. */
typedef struct written_type {
  const char *at;
  ir_type_kind kind;
  ir_element element;
  int lanes, rank;
  bool has_layout;
  ir_space space;
  const expr *offset, *dims[IR_MAX_RANK], *strides[IR_MAX_RANK];
} written_type;

const expr *parse_expr(parser *p);
void parse_written_type(parser *p, written_type *out_type);
/* Fails on a bare question mark. */
const ir_type *resolve_type(parser *p, written_type *type);
const ir_type *parse_type(parser *p);
/* These two make a new symbol for each bare question mark. */
const ir_type *resolve_open_type(parser *p, written_type *type);
const ir_type *parse_argument_type(parser *p);
/* Reads a type that must describe `value`. */
void parse_type_of(parser *p, const ir_value *value);

/* A word or a string. */
const char *parse_identifier(parser *p, const char *what);
const char *parse_symbol_name(parser *p);
void parse_attr(parser *p, ir_op *op, const char *name);
/* Does nothing unless a brace follows. */
void parse_attr_dict(parser *p, ir_op *op);
const ir_attr *parse_constant(parser *p, const ir_type **out_type);
/* Steps over a constant's value and reads its type, which decides how the value is read. */
const ir_type *parse_constant_type(parser *p);
/* `dense<...>`, with no type after it. */
const ir_attr *parse_bracketed_constant(parser *p, const ir_type *type);

ir_value *parse_operand(parser *p);
/* Adds an argument to a block, under a name that lasts until the block has been read. */
void declare_argument(parser *p, ir_block *block, token name, const ir_type *type);
/* `(%a: type, ...)`, where a name alone is an index. */
void parse_arguments(parser *p, ir_block *block);
/* `{ ops }` */
void parse_block(parser *p, ir_block *block);

/* Both start after the op's name. */
void parse_custom_form(parser *p, ir_op *op);
void parse_generic_form(parser *p, ir_op *op);

/* Where an alias is named, moves to its text and returns true. The caller goes on at `out_after`. */
bool enter_alias(parser *p, scanner *out_after);
void name_op(parser *p, const char *name, ir_opcode opcode);
/* These add operands: `(%a, %b)` or the same in other brackets, and `%a, %b : type, type`. */
void parse_operand_list(parser *p, ir_op *op, char opener, char closer);
void parse_typed_operands(parser *p, ir_op *op);
/* `(%a = %x, ...)`: the values become operands, and the names arguments of the first region. */
void parse_carried(parser *p, ir_op *loop);
void parse_flags(parser *p, ir_op *op);
/* `{attributes}` of a function's argument, of which only bufferization.writable is kept. */
void parse_argument_attrs(parser *p, ir_op *function, int position);

/* The parts of the generic form: `(operands) <{properties}>`, `{attributes} : (types) ->`, and one result's
 * type or all of them. */
void parse_generic_head(parser *p, ir_op *op);
void parse_generic_operand_types(parser *p, ir_op *op);
void parse_generic_result(parser *p, ir_op *op);
void parse_generic_results(parser *p, ir_op *op);

#endif
