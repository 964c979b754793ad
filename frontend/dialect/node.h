/* What an op's importer sees: its operands, types, attributes and regions, and the tensor builder. */
#ifndef FRONTEND_DIALECT_NODE_H
#define FRONTEND_DIALECT_NODE_H

#include "frontend/dialect/program.h"
#include "frontend/tensor/quantize.h"

enum { MAX_FIXED_RESULTS = 4 }; /* `results` has room for this many, whatever the text says */

typedef struct dialect_node {
  source_program *program;
  const source_op *op;
  const source_function *function;
  struct program_walk *walk;
  value **frame; /* the values of this call of the function, by slot */
  builder *t;
  int operand_count, result_count;
  value **operands, **results;
  /* As written. A dialect's own `import` may change them for the row's. */
  const source_type **operand_types, **result_types;
} node;

static inline value *operand_at(const node *n, int position) { return n->operands[position]; }
/* The same, where it must have the element type of operand `like`. */
value *operand_alike(const node *n, int position, int like);
/* Fails unless the op has such a result. */
const source_type *result_type(const node *n, int position);
static inline data_type result_dtype(const node *n) { return result_type(n, 0)->dtype; }
/* The written shape of a result, which must have no `?`. */
dim_list result_shape(const node *n, int position);
/* The scales, of the expressed type, and the zero points, of the stored one. */
quantization quantization_of(builder *t, const source_type *type);

/* Attributes. The first gives NULL for one that is absent, and the second fails. One that nobody asks for is
 * ignored, as MLIR lets any op carry annotations. */
attribute find_attr(const node *n, const char *name);
attribute need_attr(const node *n, const char *name);
/* A field of `{a = 1}` or of `#dialect.kind<a = 1>`, or NULL. `record` may be NULL. */
attribute find_field(const node *n, attribute record, const char *name);

typedef struct int_list {
  int count;
  const int64_t *at;
} int_list;

/* Each takes NULL for an attribute that is absent. A bool is 0 or 1, and an attribute with no value is 1. */
int64_t read_int(const node *n, attribute a, int64_t if_absent);
double read_real(const node *n, attribute a, double if_absent);
/* From `array<i64: 1, 2>`, `dense<...>`, or lists in brackets, which are flattened. `at` is NULL if absent.
 */
int_list read_ints(const node *n, attribute a);
/* From `GT`, `"GT"`, `@GT`, `#dialect<kind GT>` or `#dialect.kind<GT>`. */
const char *read_name(const node *n, attribute a, const char *if_absent);
/* The position of that word among `choices`, which end in NULL. The first is the default. */
int read_enum(const node *n, attribute a, const char *const *choices);
#define READ_ENUM(n, a, ...) read_enum(n, a, (const char *const[]){__VA_ARGS__, NULL})
const source_type *read_type(const node *n, attribute a);
/* From `dense<...> : type`, `dense_resource<...> : type`, or a number with a type. */
host_tensor read_tensor(const node *n, attribute a);
/* The same as a value. A large one that repeats an element takes no memory, and so has no `data`. */
value *read_value(const node *n, attribute a);
/* Whether each of its elements equals `number`. */
bool is_filled_with(const node *n, attribute a, double number);
/* For an attribute with a syntax of its own. */
scanner scan_attr(const node *n, attribute a);

/* Fails unless the op has such a region. */
const source_block *region_at(const node *n, int position);
/* Imports a region's ops at the cursor, and returns the `result_count` values that it ends with. */
value **import_region(node *n, const source_block *block, value *const *arguments, int count,
                      int result_count);
/* The function that an attribute names, which has a body. */
const source_function *function_named(const node *n, attribute name);
/* Inlines it with the node's operands and results. */
value *inline_function(node *n, const source_function *callee);
/* A bool with one element as 0 or 1, which is read back if only the run knows it. */
const expr *condition_of(builder *t, value *flag);
/* Runs the region at position `chosen`, or the last one if there is none there, and gives its results. The
 * regions take `arguments`. */
value *import_chosen_region(node *n, const expr *chosen, value *const *arguments, int count);
/* Carries the operands through the second region for as long as the first gives true. `count` is the number
 * of iterations if the dialect can tell that, and otherwise NULL. */
value *import_conditional_loop(node *n, const expr *count);
/* The element of an optional input, or where that is absent, the state's initial value. */
value *given_or_initial(const node *top, value *optional, const program_state *state);
/* Whether the second region gives that operand back untouched. */
bool is_loop_invariant(const node *n, int position);
/* For an importer that goes through the ops of a region or a function itself. The node has no operands yet.
 * Until the matching leave_op, errors name this op, and it counts towards the limits. */
node enter_op(const node *outer, const source_function *function, const source_op *op);
void leave_op(const node *outer);

/* Stores all the node's results, and returns the first. */
value *give_results(node *n, value *const *results);

/* Importers that any dialect may name. The constant is the attribute "value", or else "values". */
value *import_call(builder *t, node *n);
value *import_literal(builder *t, node *n);
value *import_operands(builder *t, node *n); /* gives each operand as a result */

#endif
