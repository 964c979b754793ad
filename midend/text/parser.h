/* What the parser's files share: parse_type.c and parse_attr.c read the parts of an op, parse_form.c the
 * form in which it is written, and parse.c blocks, names and the module. */
#ifndef MIDEND_TEXT_PARSER_H
#define MIDEND_TEXT_PARSER_H

#include "midend/ir/core_ops.h"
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
  hash_map opcodes;                 /* entries of the op table, by name */
  hash_map symbols;                 /* declared ones, by name */
  hash_map names;                   /* bindings */
  hash_map aliases;                 /* from #name or !name to the text that it stands for */
  hash_map callees;                 /* the functions that are called, by name */
  const hash_map *map_variables;    /* by name, within an affine map */
  bool takes_values;                /* an expression may name values, as in affine.load */
  hash_map readers;                 /* by the name of the op */
  const char *counted, *line_start; /* how far lines have been counted, and where that line starts */
  int line;
  VEC(binding *) scope;
  VEC(op_position) positions;
  ir_value_list operands; /* of the op being read, until it takes them */
  const ir_type *scalars[ELEMENT_COUNT];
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
/* Makes a new symbol for each bare question mark. */
const ir_type *parse_argument_type(parser *p);
/* Reads a type that must describe `value`. */
void parse_type_of(parser *p, const ir_value *value);

const char *parse_symbol_name(parser *p);
void parse_attr(parser *p, ir_op *op, const char *name);
/* Does nothing unless a brace follows. */
void parse_attr_dict(parser *p, ir_op *op);
const ir_attr *parse_constant(parser *p, const ir_type **out_type);

ir_value *parse_operand(parser *p);
/* Adds an argument to a block, under a name that lasts until the block has been read. */
void declare_argument(parser *p, ir_block *block, token name, const ir_type *type);
/* `(%a: type, ...)`, where a name alone is an index. */
void parse_arguments(parser *p, ir_block *block);
/* `{ ops }` */
void parse_block(parser *p, ir_block *block);
/* `ops }`, after which only the first `outer_names` names stay in scope. */
void parse_block_ops(parser *p, ir_block *block, size_t outer_names);

/* Both start after the op's name. */
void parse_custom_form(parser *p, ir_op *op);
void parse_generic_form(parser *p, ir_op *op);

/* Where an alias is named, moves to its text and returns true. The caller goes on at `out_after`. */
bool enter_alias(parser *p, scanner *out_after);
/* An array of expressions over placeholders: the map's dimensions and then its symbols. */
const ir_attr *parse_affine_map(parser *p, int *out_variables);
/* `[1, 2]` */
int parse_integers(parser *p, int64_t *out_values);
/* `(%a, %b)`, or the same in other brackets, added to `values`. */
void parse_operand_list(parser *p, char opener, char closer, ir_value_list *values);
/* Reads a type that must describe `type`. */
void parse_type_like(parser *p, const ir_type *type);
void check_written_type(parser *p, const written_type *written, const ir_type *type);
/* A size that an operand gives. It must be known before the run starts. */
const expr *size_of_value(parser *p, const char *at, ir_value *value);
void bind_value(parser *p, token name, ir_value *value);

/* Ops that are read as other ops. Each reader starts after the name, builds at `b`, and returns the results.
 */
typedef ir_value_list op_reader(parser *p, ir_builder *b, const char *name);
op_reader read_generic, read_named_linalg, read_map, read_reduce, read_transpose;
op_reader read_affine_for, read_affine_apply, read_affine_access, read_call, read_while, read_condition;
op_reader read_extract_slice, read_insert_slice, read_pad, read_reshape, read_cast, read_view,
    read_init_tensor, read_alloc_tensor, read_materialize;
op_reader read_derived_math;
/* The same for the generic form. */
op_reader read_quoted_linalg, read_quoted_affine, read_quoted_view;
/* Builds an op with the operands and the properties of the generic form. */
ir_op *parse_generic_head(parser *p, ir_builder *b, ir_opcode opcode);
/* Reads on to the types of the results. */
void skip_generic_operand_types(parser *p, ir_op *op);
void skip_types(parser *p);
/* Notes the functions that calls name, before any is read. */
void find_callees(parser *p);
/* Steps over a private function that is called, since each call reads it afresh. */
bool skip_callee(parser *p);
/* An elementwise op on tensors becomes a linalg.generic, which is returned. */
ir_op *map_over_tensors(parser *p, const char *at, ir_op *op);

static inline ir_value_list one_result(parser *p, ir_value *value) {
  ir_value_list results = {0};
  if (value) VEC_PUSH(p->pool, &results, value);
  return results;
}

static inline ir_value_list all_results(const ir_op *op) {
  return (ir_value_list){op->results, (size_t)op->result_count, 0};
}

#endif
