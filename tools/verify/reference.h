/* What a model should compute: the interpreter's run of its graph as imported, before any pass. */
#ifndef TOOLS_VERIFY_REFERENCE_H
#define TOOLS_VERIFY_REFERENCE_H

#include "midend/ir/ir.h"
#include "midend/target.h"
#include "tools/model/model.h"

typedef struct node_result {
  const ir_value *value;
  const char *node;
  size_t turn; /* how often its op had run before */
  tw_tensor tensor;
} node_result;

typedef VEC(const node_result *) node_results;

typedef struct reference {
  arena *pool;
  tensor_list outputs;
  node_results results; /* the inputs, and then in the order computed */
  hash_map by_node, by_value;
  precision narrowest;  /* of the types that the graph itself uses */
  bool rounds_to_bytes; /* the graph permits that of a product's left operand, a block at a time */
} reference;

/* Keeps every result. Unless `kept_bits` is 0, each float is rounded to a fraction of so many bits. */
reference *run_reference(const ir_op *graph, const model_request *request, const tensor_list *inputs,
                         int kept_bits);

/* NULL where there is none. */
const node_results *results_of_node(const reference *run, const char *node);
const node_result *result_in_turn(const reference *run, const ir_value *value, size_t turn);

/* Integers count as signed. */
int32_t dtype_of_element(ir_element element);
/* Of the two, the one that keeps fewer bits. */
precision coarser(precision known, int32_t dtype);

#endif
