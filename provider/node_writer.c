/* The numbers are those of the fields in onnx.proto. */
#include "provider/node_writer.h"

#include "frontend/onnx/model_proto.h"
#include "frontend/onnx/op_table.h"
#include "provider/proto_writer.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_COPIED_CONSTANT = 1024 };

typedef struct node_writer {
  graph *g;
  const ort_reader *in;
  graph_node *owner;
  int nesting;
} node_writer;

void put_declaration(text *message, unsigned field, const declared_input *declared) {
  const text empty = {.pool = message->pool};
  text info = empty, type = empty, tensor = empty, shape = empty;
  VEC_FOR_EACH (dim, &declared->dims) {
    text axis = empty;
    if (dim->size >= 0) put_int(&axis, 1, dim->size);
    if (dim->size < 0 && dim->name) put_string(&axis, 2, dim->name);
    put_message(&shape, 1, &axis);
  }
  put_int(&tensor, 1, declared->dtype);
  if (declared->has_shape) put_message(&tensor, 2, &shape);
  put_message(&type, 1, &tensor);
  put_string(&info, 1, declared->name);
  if (declared->holds_tensors) put_message(&info, 2, &type);
  put_message(message, field, &info);
}

static void check_dtype(const node_writer *w, const char *name, int64_t dtype) {
  const device_info *device = &w->g->settings->device;
  if (!dtype_bits(dtype))
    arena_fail(w->in->pool, TW_UNSUPPORTED, "'%s' has the type %s", name, dtype_name(dtype));
  if (dtype == DTYPE_F64 && strncmp(device->id, "cpu", 3) != 0 && !(device->features & FEATURE_F64))
    arena_fail(w->in->pool, TW_UNSUPPORTED, "'%s' is float64, which %s lacks", name, device->id);
}

/* The name by which the importer finds the memory. Several subgraphs may read one constant. */
static const char *lend(graph *g, byte_span data) {
  const char *location = map_get_bytes(&g->lent_numbers, &data, sizeof data);
  if (location) return location;
  location = arena_format(g->in.pool, "%zu", g->lent.count);
  VEC_PUSH(g->in.pool, &g->lent, data);
  map_put_bytes(&g->lent_numbers, &data, sizeof data, location);
  return location;
}

/* `name` is empty for an attribute, whose memory does not last. */
static text write_tensor(const node_writer *w, const char *name, const OrtValue *item) {
  text tensor = {.pool = w->in->pool}, entry = tensor;
  tw_tensor view;
  tw_error error;
  size_t size = 0;
  if (ort_view_tensor(w->in->ort, item, &view, &error))
    arena_fail(w->in->pool, error.status, "'%s': %s", name, error.message);
  check_dtype(w, name, view.dtype);
  ORT_CHECK(w->in, GetTensorSizeInBytes, item, &size);
  for (int axis = 0; axis < view.rank; axis++) put_int(&tensor, 1, view.shape[axis]);
  put_int(&tensor, 2, view.dtype);
  put_string(&tensor, 8, name);
  if (size <= LARGEST_COPIED_CONSTANT || !*name) {
    put_bytes(&tensor, 9, view.data, size);
    return tensor;
  }
  put_string(&entry, 1, "location");
  put_string(&entry, 2, lend(w->g, (byte_span){view.data, size}));
  put_message(&tensor, 13, &entry);
  put_int(&tensor, 14, 1);
  return tensor;
}

static text write_constant(const node_writer *w, const OrtValueInfo *info) {
  const OrtValue *item = NULL;
  const char *name = ort_value_name(w->in, info);
  ORT_CHECK(w->in, ValueInfo_GetInitializerValue, info, &item);
  if (!item) arena_fail(w->in->pool, TW_UNSUPPORTED, "the constant '%s' cannot be read", name);
  return write_tensor(w, name, item);
}

static text write_message(const node_writer *w, const OrtNode *node, const char *name);

/* Refusals name a node, so no two may share a name. */
static const char *name_node(const node_writer *w, const OrtNode *node) {
  const char *given = NULL;
  ORT_CHECK(w->in, Node_GetName, node, &given);
  const char *name = given;
  if (!*given) ORT_CHECK(w->in, Node_GetOperatorType, node, &given);
  for (size_t number = w->g->owners.count; !*name || map_get_string(&w->g->owners, name); number++)
    name = arena_format(w->in->pool, "%s_%zu", given, number);
  map_put_string(&w->g->owners, name, w->owner);
  return name;
}

/* A subgraph gets each constant that it reads as its own initializer, wherever ONNX Runtime keeps it. */
static void put_constants(const node_writer *w, text *message, hash_map *written, const ort_values *read) {
  VEC_FOR_EACH (item, read) {
    const char *name = ort_value_name(w->in, *item);
    if (!*item || map_get_string(written, name) || !ort_is_constant(w->in, *item)) continue;
    const text tensor = write_constant(w, *item);
    put_message(message, GRAPH_INITIALIZER, &tensor);
    map_put_string(written, name, name);
  }
}

static void put_names(const node_writer *w, text *message, unsigned field, const ort_values *values) {
  VEC_FOR_EACH (item, values)
    put_declaration(message, field, &(declared_input){.name = ort_value_name(w->in, *item)});
}

static text write_subgraph(node_writer w, const OrtGraph *subgraph) {
  if (++w.nesting > MAX_GRAPH_NESTING)
    arena_fail(w.in->pool, TW_UNSUPPORTED, "subgraphs are nested deeper than %d", MAX_GRAPH_NESTING);
  text message = {.pool = w.in->pool};
  hash_map written = {.pool = w.in->pool};
  ort_nodes nodes = {0};
  ort_values values = {0};
  ORT_LIST(w.in, &nodes, Graph, Nodes, subgraph);
  VEC_FOR_EACH (node, &nodes) {
    const text own = write_message(&w, *node, name_node(&w, *node));
    put_message(&message, GRAPH_NODE, &own);
    ORT_LIST(w.in, &values, Node, Inputs, *node);
    put_constants(&w, &message, &written, &values);
  }
  ORT_LIST(w.in, &values, Graph, Inputs, subgraph);
  put_names(&w, &message, GRAPH_INPUT, &values);
  ORT_LIST(w.in, &values, Graph, Outputs, subgraph);
  put_names(&w, &message, GRAPH_OUTPUT, &values);
  put_constants(&w, &message, &written, &values);
  return message;
}

static const OrtGraph *find_subgraph(const node_writer *w, const OrtNode *node, const char *attribute) {
  size_t count = 0;
  ORT_CHECK(w->in, Node_GetNumSubgraphs, node, &count);
  const OrtGraph **subgraphs = arena_alloc(w->in->pool, count, sizeof(void *));
  const char **names = ARENA_NEW(w->in->pool, const char *, count);
  if (count) ORT_CHECK(w->in, Node_GetSubgraphs, node, subgraphs, count, names);
  for (size_t i = 0; i < count; i++)
    if (strcmp(names[i], attribute) == 0) return subgraphs[i];
  arena_fail(w->in->pool, TW_UNSUPPORTED, "its %s cannot be read", attribute);
}

typedef struct held_value {
  const ort_api *ort;
  OrtValue *value;
} held_value;

static void release_value(void *resource) {
  const held_value *held = resource;
  if (held->value) held->ort->ReleaseValue(held->value);
}

static text write_tensor_attribute(const node_writer *w, const OrtOpAttr *attribute) {
  held_value *held = arena_copy(w->in->pool, &(held_value){w->in->ort, NULL}, sizeof *held);
  arena_defer(w->in->pool, release_value, held);
  ORT_CHECK(w->in, OpAttr_GetTensorAttributeAsOrtValue, attribute, &held->value);
  return write_tensor(w, "", held->value);
}

static attribute_type put_elements(const node_writer *w, text *message, OrtOpAttrType type, byte_span data) {
  const bool is_single = type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_FLOAT;
  switch (type) {
  case ORT_OP_ATTR_INT:
  case ORT_OP_ATTR_INTS:
    for (size_t i = 0; i < data.size / sizeof(int64_t); i++)
      put_int(message, is_single ? 3 : 8, stored_int(DTYPE_I64, data.data, i));
    return is_single ? ATTRIBUTE_INT : ATTRIBUTE_INTS;
  case ORT_OP_ATTR_FLOAT:
  case ORT_OP_ATTR_FLOATS:
    put_bytes(message, is_single ? 2 : 7, data.data, data.size);
    return is_single ? ATTRIBUTE_FLOAT : ATTRIBUTE_FLOATS;
  case ORT_OP_ATTR_STRING: put_bytes(message, 4, data.data, data.size); return ATTRIBUTE_STRING;
  case ORT_OP_ATTR_STRINGS:
    for (size_t at = 0; at < data.size; at += strlen((const char *)data.data + at) + 1)
      put_string(message, 9, (const char *)data.data + at);
    return ATTRIBUTE_STRINGS;
  default: arena_fail(w->in->pool, TW_UNSUPPORTED, "it has an attribute of a type that cannot be read");
  }
}

typedef struct named_attribute {
  const char *name;
  const OrtOpAttr *attribute;
} named_attribute;

static text write_attribute(const node_writer *w, const OrtNode *node, named_attribute given) {
  text message = {.pool = w->in->pool};
  OrtOpAttrType type = 0;
  ORT_CHECK(w->in, OpAttr_GetType, given.attribute, &type);
  put_string(&message, 1, given.name);
  if (type == ORT_OP_ATTR_GRAPH) {
    const text subgraph = write_subgraph(*w, find_subgraph(w, node, given.name));
    put_message(&message, 6, &subgraph);
  } else if (type == ORT_OP_ATTR_TENSOR) {
    const text tensor = write_tensor_attribute(w, given.attribute);
    put_message(&message, 5, &tensor);
  } else {
    put_int(&message, 20, put_elements(w, &message, type, ort_attribute_data(w->in, given.attribute)));
  }
  return message;
}

static int by_name(const void *left, const void *right) {
  return strcmp(((const named_attribute *)left)->name, ((const named_attribute *)right)->name);
}

/* They come out of a hash table, and the compile cache needs equal bytes each time. */
static void put_attributes(const node_writer *w, text *message, const OrtNode *node) {
  ort_attributes attributes = {0};
  ORT_LIST(w->in, &attributes, Node, Attributes, node);
  named_attribute *sorted = ARENA_NEW(w->in->pool, named_attribute, attributes.count);
  for (size_t i = 0; i < attributes.count; i++) {
    sorted[i].attribute = attributes.items[i];
    ORT_CHECK(w->in, OpAttr_GetName, attributes.items[i], &sorted[i].name);
  }
  qsort(sorted, attributes.count, sizeof *sorted, by_name);
  for (size_t i = 0; i < attributes.count; i++) {
    const text attribute = write_attribute(w, node, sorted[i]);
    put_message(message, 5, &attribute);
  }
}

static void check_op(const node_writer *w, const char *name, const char *domain, const char *op_type) {
  const int64_t *opset = map_get_string(&w->g->opsets, domain);
  VEC_FOR_EACH (pattern, &w->g->settings->excluded)
    if (strcmp(*pattern, op_type) == 0 || fnmatch(*pattern, name, 0) == 0)
      arena_fail(w->in->pool, TW_BAD_INPUT, "the option exclude names %s", *pattern);
  if (!opset || (!*domain && *opset > NEWEST_OPSET) || onnx_find_op(domain, op_type, *opset) == KIND_COUNT)
    arena_fail(w->in->pool, TW_UNSUPPORTED, "the op %s%s%s is not supported at this opset", domain,
               *domain ? "." : "", op_type);
}

static void put_operands(const node_writer *w, text *message, unsigned field, const ort_values *values) {
  VEC_FOR_EACH (item, values) {
    const declared_input declared = *item ? ort_declaration(w->in, *item) : (declared_input){.name = ""};
    if (declared.holds_tensors) check_dtype(w, declared.name, declared.dtype);
    put_string(message, field, declared.name);
  }
}

static text write_message(const node_writer *w, const OrtNode *node, const char *name) {
  text message = {.pool = w->in->pool};
  const char *op_type = NULL, *domain = NULL;
  ort_values values = {0};
  ORT_CHECK(w->in, Node_GetOperatorType, node, &op_type);
  ORT_CHECK(w->in, Node_GetDomain, node, &domain);
  check_op(w, name, strcmp(domain, "ai.onnx") == 0 ? "" : domain, op_type);
  ORT_LIST(w->in, &values, Node, Inputs, node);
  put_operands(w, &message, 1, &values);
  ORT_LIST(w->in, &values, Node, Outputs, node);
  put_operands(w, &message, 2, &values);
  put_string(&message, 3, name);
  put_string(&message, 4, op_type);
  put_attributes(w, &message, node);
  put_string(&message, 7, domain);
  return message;
}

void write_node(graph *g, graph_node *node) {
  const node_writer w = {g, &g->in, node, 0};
  node->name = name_node(&w, node->node);
  node->message = write_message(&w, node->node, node->name);
  for (size_t i = 0; i < node->operand_count; i++) {
    graph_value *item = node->reads.items[i];
    if (item->is_constant && !item->constant.length) item->constant = write_constant(&w, item->info);
  }
}
