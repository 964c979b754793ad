/* A model's inputs and outputs as its author sees them. A module has one or two plain tensors for each. */
#ifndef TOOLS_MODEL_PORTS_H
#define TOOLS_MODEL_PORTS_H

#include "tools/model/model.h"

typedef struct port {
  const model_tensor *tensors; /* a sequence has two: its elements, and its shapes */
  size_t position;             /* of the first among the module's inputs or outputs */
  bool is_sequence, is_optional;
  const cJSON *item_shape; /* or NULL */
} port;

typedef VEC(port) port_list;

typedef struct port_value {
  enum { GIVEN_TENSOR, GIVEN_LIST, GIVEN_NOTHING } form;
  tensor_list items;
} port_value;

port_list input_ports(const model *opened);
port_list output_ports(const model *opened);
/* NULL where there is none, as for the shapes of a sequence. */
const port *find_port(const port_list *ports, const char *name);
static inline bool port_is_tensor(const port *p) { return !p->is_sequence && !p->is_optional; }

/* The module's tensors for that value, by their names. `source` names the value in errors. */
tensor_list pack_value(arena *pool, const port *p, const port_value *value, const char *source);

#endif
