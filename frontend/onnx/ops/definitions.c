/* Ops that are imported by inlining the function that ONNX defines them as. */
#include "frontend/onnx/node.h"

/* One of an op's bodies. Those of a later opset come first. */
typedef struct definition {
  op_kind kind;
  int first_opset;
  uint32_t dtypes;          /* a bit for each type of the first input that it serves */
  uint32_t inputs;          /* a bit for each input that is given */
  uint32_t raised;          /* a bit for each of `flags` that is not 0 */
  const char *const *flags; /* the attributes that choose among the bodies, ending in NULL */
  byte_span body;           /* a FunctionProto, which has a default for every other attribute */
} definition;

static const definition definitions[] = {
#define DEFINITION(name, first_opset, dtypes, inputs, raised, body, ...)                                     \
  {KIND_##name,                                                                                              \
   first_opset,                                                                                              \
   dtypes,                                                                                                   \
   inputs,                                                                                                   \
   raised,                                                                                                   \
   (const char *const[]){__VA_ARGS__},                                                                       \
   {(const uint8_t *)(body), sizeof(body) - 1}},
#include "frontend/onnx/generated/definitions.def"
};

static bool serves(const definition *d, node *n) {
  if (d->kind != n->kind || d->first_opset > n->opset) return false;
  uint32_t inputs = 0, raised = 0;
  for (int i = 0; i < n->input_count; i++) inputs |= (uint32_t)(n->inputs[i] != NULL) << i;
  for (int i = 0; d->flags[i]; i++) raised |= (uint32_t)(node_int(n, d->flags[i], 0) != 0) << i;
  return d->dtypes >> n->inputs[0]->dtype & 1 && d->inputs == inputs && d->raised == raised;
}

value *import_definition(builder *t, node *n) {
  for (const definition *d = definitions; d < definitions + COUNT_OF(definitions); d++) {
    if (!serves(d, n)) continue;
    const onnx_graph *body = onnx_read_function(t->pool, d->body);
    VEC_FOR_EACH (usual, &body->defaults) node_attribute(n, usual->name, (attribute_type)usual->type);
    node_inline(n, body);
    return n->outputs[0];
  }
  op_fail(t, "an input is missing, or it is not defined for %s", dtype_name(n->inputs[0]->dtype));
}
