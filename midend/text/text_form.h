/* The IR as text, in MLIR's syntax. What is printed parses back to the same IR. */
#ifndef MIDEND_TEXT_TEXT_FORM_H
#define MIDEND_TEXT_TEXT_FORM_H

#include "midend/ir/ir.h"

/* Large constants are printed as references to files under `folder`, which are written if they are not
 * there yet. With a NULL folder they stand in the text. */
void ir_print(text *out, const ir_op *op, const char *folder);
/* The same with references that the caller has named, by attribute, and will give to the parser. */
void ir_print_with_references(text *out, const ir_op *op, const hash_map *names);
/* A module that holds these kernels alone, and declares the symbols that they mention. */
void ir_print_kernels(text *out, const ir_op *const *kernels, size_t count);
void ir_print_type(text *out, const ir_type *type);

/* Returns a verified module. `path` names the source in errors, and constants are found beside it. */
ir_op *ir_parse(ir_context *context, const char *path, byte_span source);

#endif
