/* What an op's importer sees of its node: inputs, attributes and a builder. */
#ifndef FRONTEND_ONNX_NODE_H
#define FRONTEND_ONNX_NODE_H

#include "frontend/onnx/model_proto.h"
#include "frontend/onnx/op_table.h"
#include "frontend/onnx/value.h"

/* What all the nodes of one import share. */
typedef struct importer {
  const char *path;
  hash_map mapped_files;
  hash_map folded;     /* from an IR tensor to its known elements */
  hash_map sizes;      /* the expressions that are some tensor's dimension, and so never negative */
  hash_map broadcasts; /* from a broadcast size to the sizes that it was made from */
  hash_map aliases;    /* from a region and a broadcast size to a plainer size that it must equal there */
  hash_map reads;      /* from a value to the symbols that its elements were read into */
  hash_map origins;    /* from such a symbol back to the value */
  hash_map unpacked;   /* from packed constant data and its layout to the value with a byte per element */
  size_t input_symbol_count; /* later symbols are bound while the model runs */
  double interpreted_bytes;  /* of the tensors that the slow path of folding has made */
  struct region *region;     /* the innermost branch or loop body, or NULL */
  const onnx_node *current;  /* for errors */
} importer;

struct node {
  importer *importer;
  struct scope *scope;
  arena *pool;
  ir_builder *b;
  op_kind kind;
  int64_t opset;
  attribute_list attributes;
  bool *is_attribute_read; /* one that no importer asks for is refused */
  int input_count, output_count;
  value **inputs;  /* NULL where one is left out */
  value **outputs; /* has room for OP_MAX_FIXED_OUTPUTS at least */
  const name_list *output_names;
};

typedef struct int_list {
  int count;
  const int64_t *at;
} int_list;

typedef struct size_list {
  int count;
  const expr *const *at;
} size_list;

/* The first is for a model that is wrong, and the second for one that cannot be handled. The file and the
 * node are named on the way up. */
#define node_fail(n, ...) arena_fail((n)->pool, TW_BAD_INPUT, __VA_ARGS__)
#define node_refuse(n, ...) arena_fail((n)->pool, TW_UNSUPPORTED, __VA_ARGS__)

value *node_input(node *n, int position);
value *node_optional_input(node *n, int position);
/* The same, where it must have the element type of input 0. */
value *node_input_alike(node *n, int position);
value *node_optional_input_alike(node *n, int position);
bool node_wants_output(const node *n, int position);
void node_expect_rank(node *n, const value *v, int min, int max);
void node_expect_integers(node *n, const value *v);

/* NULL if absent. */
const onnx_attribute *node_attribute(node *n, const char *name, attribute_type type);
int64_t node_int(node *n, const char *name, int64_t if_absent);
int64_t node_required_int(node *n, const char *name);
double node_real(node *n, const char *name, double if_absent);
const char *node_string(node *n, const char *name, const char *if_absent);
/* `at` is NULL if absent. */
int_list node_ints(node *n, const char *name);
/* The position of a string attribute among `choices`, which end in NULL; the first is the default. */
int node_choice(node *n, const char *name, const char *const *choices);
onnx_dtype node_dtype(node *n, const char *name, onnx_dtype if_absent);

/* A subgraph that takes this many inputs, besides any that have an initializer. */
const onnx_graph *node_graph(node *n, const char *name, int input_count);
/* Imports a subgraph of the node at the cursor, given all its inputs. Returns its outputs. */
value **node_import_graph(node *n, const onnx_graph *graph, value *const *arguments, int count);

/* Asks for --const or --dim. `what` completes "... depends on". */
_Noreturn void node_refuse_unknown(node *n, const value *v, const char *what);
/* These read operands that decide a rank or an axis, and refuse where the elements are not known. */
void node_require_constant(node *n, value *v);
int_list node_constant_ints(node *n, value *v);
int64_t node_constant_int(node *n, value *v);
double node_constant_real(node *n, value *v);
/* `v` with a fixed shape, where it must have `count` elements. */
value *node_list(node *n, value *v, int count);
/* The length of a list of integers, which must be fixed. */
int node_list_length(node *n, value *v);
/* These read back the elements that are not known, and must be called outside any kernel. A size that is read
 * back fails the run if it is negative, and an offset does not. */
size_list node_sizes(node *n, value *v);
size_list node_offsets(node *n, value *v);
const expr *node_size(node *n, value *v);
/* 0 or 1, from a bool tensor of one element. */
const expr *node_condition(node *n, value *v);
/* A list that was an attribute until opset `since`, and is an optional input from then on. */
int_list node_moved_ints(node *n, const char *name, int position, int since);
value *node_moved_list(node *n, const char *name, int position, int since); /* or NULL */

/* Counts a negative axis from the end. */
int node_axis(node *n, int64_t axis, int rank);
/* One bit per axis. */
uint32_t node_axis_set(node *n, int_list axes, int rank);

#endif
