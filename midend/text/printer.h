/* What the printer's files share. */
#ifndef MIDEND_TEXT_PRINTER_H
#define MIDEND_TEXT_PRINTER_H

#include "midend/ir/ir.h"

typedef struct printer {
  text *out;
  ir_context *context;
  const char *folder; /* for large constants, or NULL */
  bool hides_shapes;  /* the parser would work the same ones out from bare question marks */
  int depth;
  hash_map numbers; /* of an op with results or of an argument, plus one */
  uintptr_t result_count, argument_count;
} printer;

void print_type(printer *p, const ir_type *type);
void print_string(printer *p, const char *string);
void print_symbol_name(printer *p, const char *name);
/* With `is_bare`, an expression goes without #tw.expr<>. */
void print_attr(printer *p, const ir_attr *attr, bool is_bare);
void print_constant(printer *p, const ir_attr *value, const ir_type *type);
/* Prints `lead` and a dictionary of the attributes that `hidden` does not list, if there are any. */
void print_attr_dict(printer *p, const ir_op *op, const char *lead, const char *const *hidden);
/* The same for a module, with the context's symbols. `module` may be NULL. */
void print_module_attrs(printer *p, const ir_op *module, const char *lead);

#endif
