/* Imports MLIR text in a dialect of whole-tensor ops, such as StableHLO, onto frontend/tensor.
 *
 * This layer does all that the dialects share. It reads modules, functions, calls, types, locations, aliases,
 * resources, and ops in generic form or in the usual pretty one (program.h). It refuses, in one message,
 * every op and type that the entry needs and that cannot be had. It makes the entry's arguments and results
 * the model's inputs and outputs, with a symbol for each `?`. It inlines calls, folds what is computed from
 * sizes, checks each result against its written type, and gives errors a line and a column.
 *
 * To add a dialect, make a layer that uses this one, and list its `dialect` in driver/compile/model_source.c:
 *
 *   static value *import_reverse(builder *t, node *n) {
 *     value *x = operand_at(n, 0);                           node.h has what an importer may ask
 *     int64_t axis = read_int(n, need_attr(n, "axis"), 0);
 *     ...
 *   }
 *   static const op_row ops[] = {
 *       {"toy.reverse", 1, 1, .import = import_reverse},
 *       {"toy.yield", 0, MANY, NULL, .ends_block = true},
 *   };
 *   const dialect toy_dialect = {.marks = {"toy."}, .ops = ops, .op_count = COUNT_OF(ops)};
 *
 * Layers are linked into one program, so an importer that is not static needs a name that ONNX's lack.
 *
 * The usual pretty form is items, then `{attributes}`, then `: types`. An item is an operand, an attribute
 * with or without `key =`, or more items in parentheses or in `key = {...}`. Commas between items are
 * optional. An op that is written otherwise has a `read` function, for which reader.h has the parts. */
#ifndef FRONTEND_DIALECT_DIALECT_H
#define FRONTEND_DIALECT_DIALECT_H

#include "frontend/tensor/inputs.h"
#include "frontend/tensor/value.h"

struct dialect_node;
struct reader;
struct source_op;
struct source_program;

enum { MANY = INT32_MAX };

typedef struct op_row {
  const char *name;
  int min_operands, max_operands;
  /* Returns the first result, and stores any others in the node. */
  value *(*import)(builder *t, struct dialect_node *n);
  /* These two are for importers that serve several ops. The formula gives one element from the operands'. */
  int detail;
  ir_value *(*formula)(builder *t, struct dialect_node *n, ir_value *const *x);
  /* The names that the generic form has for attributes of the pretty one, as "dims=permutation". Attributes
   * without a key take the names that start with "=", in turn. */
  const char *keys;
  void (*read)(struct reader *r, struct source_op *op); /* starts after the op's name */
  bool ends_block;
} op_row;

typedef struct dialect {
  /* Text is in this dialect if it has an op that starts with one of these, or an attribute with such a name.
   */
  const char *marks[4];
  const op_row *ops;
  size_t op_count;
  /* Both may be NULL. The first names what is not supported about an op that has a row, or returns NULL. The
   * second stands in for every row's importer, and may call it. */
  const char *(*find_unsupported)(struct dialect_node *n);
  value *(*import)(builder *t, struct dialect_node *n);
  /* So may these. The first replaces the usual form, also for ops without a row. The second may rewrite the
   * program once it has been read. */
  void (*read)(struct reader *r, struct source_op *op);
  void (*prepare)(struct source_program *program);
} dialect;

bool dialect_is_used(const dialect *language, byte_span source);
/* Returns a module at the tensor level. `entry` may be NULL. */
ir_op *dialect_import(ir_context *context, const dialect *language, const char *path, byte_span source,
                      const char *entry, const input_options *options);

#endif
