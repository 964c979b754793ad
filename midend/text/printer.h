/* What the printer's files share. */
#ifndef MIDEND_TEXT_PRINTER_H
#define MIDEND_TEXT_PRINTER_H

#include "midend/ir/upstream.h"

typedef struct printer {
  text *out;
  ir_context *context;
  const char *folder;         /* for large constants, or NULL */
  const hash_map *references; /* or their names, if the caller keeps them */
  bool hides_shapes;          /* the parser would work the same ones out from bare question marks */
  hash_map *mentioned; /* if not NULL, the symbols printed so far, which are also listed in `symbols` */
  VEC(const expr *) symbols;
  hash_map names;        /* the spellings of the named sizes printed so far */
  text declared_names;   /* their items of tw.symbols */
  size_t end_of_symbols; /* where those belong in `out` */
  int depth;
  hash_map numbers; /* of an op with results or of an argument, plus one */
  uintptr_t result_count, argument_count;
} printer;

static inline void add(printer *p, const char *string) { text_add(p->out, string); }
void print_type(printer *p, const ir_type *type);
void print_string(printer *p, const char *string);
void print_symbol_name(printer *p, const char *name);
/* With `is_bare`, an expression goes without #tw.expr<>. */
void print_attr(printer *p, const ir_attr *attr, bool is_bare);
void print_constant(printer *p, const ir_attr *value, const ir_type *type);
/* Prints `lead` and a dictionary of the attributes that `hidden` does not list, if there are any. */
void print_attr_dict(printer *p, const ir_op *op, const char *lead, const ir_key *hidden);
/* The same for a module, with the context's symbols. */
void print_module_attrs(printer *p, const ir_op *module, const char *lead);
/* Completes those with the named sizes, which are known only once the body is printed. */
void insert_declared_names(printer *p);
/* The attributes of a module that declares only the symbols which have been mentioned. */
void print_mentioned_symbols(printer *p, const char *lead);

void print_value(printer *p, const ir_value *value);
void print_operands(printer *p, const ir_op *op, int first, int end);
void print_typed_range(printer *p, const ir_op *op, int first, int end); /* `%a, %b : type, type` */
/* Nothing at all where there are no results. */
void print_result_types(printer *p, const ir_op *op, const char *before, const char *after);
/* ` : (operand types) -> result types` */
void print_signature(printer *p, const ir_op *op);
void print_flags(printer *p, const ir_op *op);
void print_arguments(printer *p, const ir_block *block, bool hides_index_type);
/* `lead` and then `%a = %x, ...)`, if the loop carries anything. */
void print_carried(printer *p, const ir_op *loop, const char *lead);
void print_region(printer *p, const ir_block *block);
/* The same, with a label that lists its arguments. */
void print_labelled_region(printer *p, const ir_block *block);

#endif
