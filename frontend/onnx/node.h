/* What an op's importer sees of its node: inputs, attributes, and the tensor builder with its usual calls. */
#ifndef FRONTEND_ONNX_NODE_H
#define FRONTEND_ONNX_NODE_H

#include "frontend/onnx/model_proto.h"
#include "frontend/onnx/op_table.h"
#include "frontend/tensor/fold.h"
#include "frontend/tensor/movement.h"
#include "frontend/tensor/products.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tensor/reductions.h"

/* What all the nodes of one import share. */
typedef struct importer {
  const char *path;
  hash_map mapped_files;
  const onnx_node *current; /* for errors */
} importer;

typedef struct node {
  importer *importer;
  struct scope *scope;
  builder *t;
  op_kind kind;
  int64_t opset;
  attribute_list attributes;
  bool *is_attribute_read; /* one that no importer asks for is refused */
  int input_count, output_count;
  value **inputs;  /* NULL where one is left out */
  value **outputs; /* has room for OP_MAX_FIXED_OUTPUTS at least */
  const name_list *output_names;
} node;

typedef struct int_list {
  int count;
  const int64_t *at;
} int_list;

value *node_input(node *n, int position);
value *node_optional_input(node *n, int position);
/* The same, where it must have the element type of input 0. */
value *node_input_alike(node *n, int position);
value *node_optional_input_alike(node *n, int position);
bool node_wants_output(const node *n, int position);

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
#define NODE_CHOICE(n, name, ...) node_choice(n, name, (const char *const[]){__VA_ARGS__, NULL})
data_type node_dtype(node *n, const char *name, data_type if_absent);

/* The axes that Softmax, LogSoftmax and Hardmax work along. */
uint32_t node_softmax_axes(node *n);
/* Over groups of the channels, which are axis 1, with inputs 1 and 2 as the scale and the bias. */
value *node_normalize_groups(builder *t, node *n, value *x, const expr *groups, bool scales_each_channel);
/* As Conv, with the node's attributes. `bias` may be NULL. */
value *node_convolve(builder *t, node *n, value *x, value *weights, value *bias);
/* For an op that is defined on reals but also takes integers: imports the node with its first input as
 * floats, and converts the result back. */
value *import_through_floats(builder *t, node *n, op_importer *import);

/* A subgraph that takes this many inputs, besides any that have an initializer. */
const onnx_graph *node_graph(node *n, const char *name, int input_count);
/* Imports a subgraph of the node at the cursor, given all its inputs. Returns its outputs. */
value **node_import_graph(node *n, const onnx_graph *graph, value *const *arguments, int count);
/* Imports the node as a call of `function`, and sets its outputs. */
void node_inline(node *n, const onnx_graph *function);

/* These read operands that decide a rank or an axis, and refuse where the elements are not known. */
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

/* The attribute "axis", which counts from the end if it is negative. */
int node_axis_of(node *n, const value *v, int64_t if_absent);
/* One bit per axis. */
uint32_t node_axis_set(node *n, int_list axes, int rank);

#endif
