/* The case labels are the field numbers of onnx.proto. */
#include "frontend/onnx/model_proto.h"

#include "frontend/onnx/protobuf.h"

#include <string.h>

static void read_floats(proto_reader *in, onnx_attribute *attribute) {
  for (uint64_t bits = 0; proto_next_number(in, WIRE_FIXED32, &bits);) {
    float real = 0;
    memcpy(&real, &bits, sizeof real);
    VEC_PUSH(in->pool, &attribute->floats, real);
  }
}

static void read_ints(proto_reader *in, onnx_attribute *attribute) {
  for (uint64_t bits = 0; proto_next_number(in, WIRE_VARINT, &bits);)
    VEC_PUSH(in->pool, &attribute->ints, (int64_t)bits);
}

/* Where in the file a message stands. */
typedef struct place {
  int nesting;
  size_t *node_count; /* of the whole file so far */
} place;

static void read_graph(proto_reader in, onnx_graph *graph, place at);

static const onnx_graph *read_subgraph(proto_reader in, place at) {
  if (++at.nesting > MAX_GRAPH_NESTING)
    arena_fail(in.pool, TW_UNSUPPORTED, "subgraphs are nested deeper than the limit of %d",
               MAX_GRAPH_NESTING);
  onnx_graph *graph = ARENA_NEW(in.pool, onnx_graph, 1);
  read_graph(in, graph, at);
  onnx_sort_nodes(in.pool, graph);
  return graph;
}

static onnx_attribute read_attribute(proto_reader in, place at) {
  onnx_attribute attribute = {.name = ""};
  int64_t implied_type = 0; /* the oldest files do not state one */
  while (proto_next(&in)) switch (in.field) {
    case 1: attribute.name = proto_string(&in); break;
    case 2: read_floats(&in, &attribute), implied_type = ATTRIBUTE_FLOAT; break;
    case 3: read_ints(&in, &attribute), implied_type = ATTRIBUTE_INT; break;
    case 4: attribute.bytes = proto_bytes(&in), implied_type = ATTRIBUTE_STRING; break;
    case 5: attribute.bytes = proto_bytes(&in), implied_type = ATTRIBUTE_TENSOR; break;
    case 6: attribute.graph = read_subgraph(proto_enter(&in), at), implied_type = ATTRIBUTE_GRAPH; break;
    case 7: read_floats(&in, &attribute), implied_type = ATTRIBUTE_FLOATS; break;
    case 8: read_ints(&in, &attribute), implied_type = ATTRIBUTE_INTS; break;
    case 9:
      VEC_PUSH(in.pool, &attribute.strings, proto_string(&in));
      implied_type = ATTRIBUTE_STRINGS;
      break;
    case 14: attribute.bytes = proto_bytes(&in), implied_type = ATTRIBUTE_TYPE; break;
    case 20: attribute.type = proto_int(&in); break;
    case 21: attribute.reference = proto_bytes(&in).size ? proto_string(&in) : NULL; break;
    case 22: attribute.bytes = proto_bytes(&in), implied_type = ATTRIBUTE_SPARSE_TENSOR; break;
    default: break;
    }
  if (!attribute.type) attribute.type = implied_type;
  /* A writer may leave a zero out. */
  if (attribute.type == ATTRIBUTE_INT && !attribute.ints.count) VEC_PUSH(in.pool, &attribute.ints, 0);
  if (attribute.type == ATTRIBUTE_FLOAT && !attribute.floats.count) VEC_PUSH(in.pool, &attribute.floats, 0);
  return attribute;
}

static const char *read_domain(const proto_reader *in) {
  const char *domain = proto_string(in);
  return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

void onnx_count_node(arena *pool, size_t *count) {
  if (++*count > MAX_NODES)
    arena_fail(pool, TW_UNSUPPORTED, "the graph has more nodes than the limit of %d", MAX_NODES);
}

static onnx_node read_node(proto_reader in, size_t position, place at) {
  onnx_count_node(in.pool, at.node_count);
  onnx_node node = {.name = "", .op_type = "", .domain = "", .overload = ""};
  while (proto_next(&in)) switch (in.field) {
    case 1: VEC_PUSH(in.pool, &node.inputs, proto_string(&in)); break;
    case 2: VEC_PUSH(in.pool, &node.outputs, proto_string(&in)); break;
    case 3: node.name = proto_string(&in); break;
    case 4: node.op_type = proto_string(&in); break;
    case 5: VEC_PUSH(in.pool, &node.attributes, read_attribute(proto_enter(&in), at)); break;
    case 7: node.domain = read_domain(&in); break;
    case 8: node.overload = proto_string(&in); break;
    default: break;
    }
  if (!*node.name) node.name = arena_format(in.pool, "%s_%zu", node.op_type, position);
  VEC_FOR_EACH (attribute, &node.attributes)
    if (attribute->graph)
      VEC_FOR_EACH (name, &attribute->graph->captures) VEC_PUSH(in.pool, &node.captures, *name);
  return node;
}

static const char *read_name(proto_reader in, unsigned field) {
  const char *name = "";
  while (proto_next(&in))
    if (in.field == field) name = proto_string(&in);
  return name;
}

static declared_dim read_dim(proto_reader in) {
  declared_dim dim = {.size = -1, .is_hint = true};
  while (proto_next(&in)) {
    if (in.field == 1) dim.size = proto_int(&in);
    if (in.field == 2 && proto_bytes(&in).size) dim.name = proto_string(&in);
  }
  return dim;
}

static void read_tensor_type(proto_reader in, declared_input *input) {
  input->holds_tensors = true;
  while (proto_next(&in)) {
    if (in.field == 1) input->dtype = proto_int(&in);
    if (in.field != 2) continue;
    input->has_shape = true;
    for (proto_reader shape = proto_enter(&in); proto_next(&shape);)
      if (shape.field == 1) VEC_PUSH(in.pool, &input->dims, read_dim(proto_enter(&shape)));
  }
}

/* An optional may hold a sequence, and nothing else may be nested. */
static void read_type(proto_reader in, declared_input *input) {
  while (proto_next(&in)) {
    if (in.field == 1) read_tensor_type(proto_enter(&in), input);
    if (!(in.field == 4 && !(input->kind & VALUE_SEQUENCE)) && !(in.field == 9 && !input->kind)) continue;
    input->kind |= in.field == 4 ? VALUE_SEQUENCE : VALUE_OPTIONAL;
    for (proto_reader holder = proto_enter(&in); proto_next(&holder);)
      if (holder.field == 1) read_type(proto_enter(&holder), input);
  }
}

declared_input onnx_read_type(arena *pool, byte_span message) {
  declared_input declared = {.name = ""};
  read_type((proto_reader){.pool = pool, .rest = message}, &declared);
  return declared;
}

static declared_input read_input(proto_reader in) {
  declared_input input = {.name = read_name(in, 1)};
  while (proto_next(&in))
    if (in.field == 2) read_type(proto_enter(&in), &input);
  return input;
}

/* Some exporters write these names for "unknown". */
static declared_input without_placeholders(declared_input input) {
  VEC_FOR_EACH (dim, &input.dims)
    if (dim->name && (strcmp(dim->name, "?") == 0 || strcmp(dim->name, "-1") == 0)) dim->name = NULL;
  return input;
}

/* A sparse tensor has the name of its values. */
static onnx_initializer read_initializer(proto_reader in, bool is_sparse) {
  onnx_initializer initializer = {is_sparse ? "" : read_name(in, 8), in.rest, is_sparse};
  while (is_sparse && proto_next(&in))
    if (in.field == 1) initializer.name = read_name(proto_enter(&in), 8);
  return initializer;
}

static void read_graph(proto_reader in, onnx_graph *graph, place at) {
  while (proto_next(&in)) switch (in.field) {
    case 1: VEC_PUSH(in.pool, &graph->nodes, read_node(proto_enter(&in), graph->nodes.count, at)); break;
    case 5:
    case 15:
      VEC_PUSH(in.pool, &graph->initializers, read_initializer(proto_enter(&in), in.field == 15));
      break;
    case 11: VEC_PUSH(in.pool, &graph->inputs, without_placeholders(read_input(proto_enter(&in)))); break;
    case 12: VEC_PUSH(in.pool, &graph->outputs, read_name(proto_enter(&in), 1)); break;
    default: break;
    }
}

static void read_opset(proto_reader in, onnx_graph *graph) {
  const char *domain = "";
  int64_t version = 0;
  while (proto_next(&in)) {
    if (in.field == 1) domain = read_domain(&in);
    if (in.field == 2) version = proto_int(&in);
  }
  VEC_PUSH(in.pool, &graph->opsets, (onnx_opset){domain, version});
}

int64_t onnx_opset_of(const onnx_graph *graph, const onnx_node *node) {
  for (size_t i = graph->opsets.count; i-- > 0;)
    if (strcmp(graph->opsets.items[i].domain, node->domain) == 0) return graph->opsets.items[i].version;
  return *node->domain ? 1 : 0;
}

static const char *function_key(arena *pool, const onnx_node *call) {
  return arena_format(pool, "%s\n%s\n%s", call->domain, call->op_type, call->overload);
}

/* `out_key` gets what a call of it is known by, unless it is NULL. */
static const onnx_graph *read_function(proto_reader in, place at, const char **out_key) {
  onnx_graph *body = ARENA_NEW(in.pool, onnx_graph, 1);
  onnx_node call = {.op_type = "", .domain = "", .overload = ""};
  while (proto_next(&in)) switch (in.field) {
    case 1: call.op_type = proto_string(&in); break;
    case 4: VEC_PUSH(in.pool, &body->inputs, (declared_input){.name = proto_string(&in)}); break;
    case 5: VEC_PUSH(in.pool, &body->outputs, proto_string(&in)); break;
    case 7: VEC_PUSH(in.pool, &body->nodes, read_node(proto_enter(&in), body->nodes.count, at)); break;
    case 9: read_opset(proto_enter(&in), body); break;
    case 10: call.domain = read_domain(&in); break;
    case 11: VEC_PUSH(in.pool, &body->defaults, read_attribute(proto_enter(&in), at)); break;
    case 13: call.overload = proto_string(&in); break;
    default: break;
    }
  onnx_sort_nodes(in.pool, body);
  if (out_key) *out_key = function_key(in.pool, &call);
  return body;
}

static void add_function(proto_reader in, onnx_model *model, place at) {
  const char *key = NULL;
  const onnx_graph *body = read_function(in, at, &key);
  map_put_string(&model->functions, key, body);
}

const onnx_graph *onnx_read_function(arena *pool, byte_span message) {
  return read_function((proto_reader){.pool = pool, .rest = message}, (place){.node_count = &(size_t){0}},
                       NULL);
}

const onnx_graph *onnx_called_function(const onnx_model *model, const onnx_node *call) {
  if (!model->functions.count) return NULL;
  return map_get_string(&model->functions, function_key(model->functions.pool, call));
}

static bool starts_with(byte_span file, const char *prefix) {
  return file.size >= strlen(prefix) && memcmp(file.data, prefix, strlen(prefix)) == 0;
}

/* A model opens with the tag of a field, and none of these bytes is one that ModelProto has. */
static const char *describe_other_format(byte_span file) {
  if (!file.size) return "empty";
  if (starts_with(file, "version https://git-lfs")) return "a Git LFS pointer (run 'git lfs pull')";
  if (starts_with(file, "PK\3\4"))
    return "a zip archive, such as a PyTorch checkpoint (export it with torch.onnx.export)";
  if (file.size > 1 && file.data[0] == 0x80 && file.data[1] <= 5)
    return "a Python pickle, such as a PyTorch checkpoint (export it with torch.onnx.export)";
  if (file.size > 8 && memcmp(file.data + 4, "ORTM", 4) == 0)
    return "in ONNX Runtime's own .ort format (use the .onnx file that it was converted from)";
  if (starts_with(file, "GGUF")) return "a GGUF checkpoint";
  if (starts_with(file, "\x1f\x8b")) return "a gzip archive (unpack it first)";
  if (starts_with(file, "\x93NUMPY")) return "a NumPy array";
  if (file.size > 9 && memcmp(file.data + 4, "\0\0\0\0{\"", 6) == 0) return "a safetensors checkpoint";
  if (starts_with(file, "\xef\xbb\xbf")) file.data += 3, file.size -= 3;
  while (file.size && *file.data && strchr(" \t\r\n", *file.data)) file.data++, file.size--;
  return starts_with(file, "<") ? "an HTML page (the download probably failed)" : NULL;
}

onnx_model onnx_read_model(arena *pool, byte_span file) {
  const char *other = describe_other_format(file);
  if (other) arena_fail(pool, TW_BAD_INPUT, "not an ONNX model: the file is %s", other);
  onnx_model model = {.functions.pool = pool};
  const place top = {.node_count = &(size_t){0}};
  bool has_graph = false, has_opset = false;
  for (proto_reader in = {.pool = pool, .rest = file}; proto_next(&in);) switch (in.field) {
    case 7: read_graph(proto_enter(&in), &model.graph, top), has_graph = true; break;
    case 8: read_opset(proto_enter(&in), &model.graph), has_opset = true; break;
    case 25: add_function(proto_enter(&in), &model, top); break;
    default: break;
    }
  if (!has_graph || !has_opset)
    arena_fail(pool, TW_BAD_INPUT, "the file is truncated or is not ONNX: it has no %s",
               has_graph ? "opset" : "graph");
  if (!model.graph.outputs.count) arena_fail(pool, TW_BAD_INPUT, "the graph has no outputs");
  onnx_sort_nodes(pool, &model.graph);
  return model;
}

static void read_graph_interface(proto_reader in, onnx_interface *out) {
  hash_map initialized = {.pool = in.pool};
  while (proto_next(&in)) switch (in.field) {
    case 2: out->graph_name = proto_bytes(&in); break;
    case 5:
    case 15:
      map_put_string(&initialized, read_initializer(proto_enter(&in), in.field == 15).name, out);
      break;
    case 10: out->graph_description = proto_bytes(&in); break;
    case 11: VEC_PUSH(in.pool, &out->inputs, read_input(proto_enter(&in))); break;
    case 12: VEC_PUSH(in.pool, &out->outputs, read_input(proto_enter(&in))); break;
    default: break;
    }
  VEC_FOR_EACH (input, &out->inputs) input->has_default = map_get_string(&initialized, input->name);
}

static onnx_property read_property(proto_reader in) {
  onnx_property property = {0};
  while (proto_next(&in))
    if (in.field == 1 || in.field == 2) *(in.field == 1 ? &property.key : &property.value) = proto_bytes(&in);
  return property;
}

onnx_interface onnx_read_interface(arena *pool, byte_span file) {
  onnx_interface read = {0};
  for (proto_reader in = {.pool = pool, .rest = file}; proto_next(&in);) switch (in.field) {
    case 2: read.producer = proto_bytes(&in); break;
    case 4: read.domain = proto_bytes(&in); break;
    case 5: read.version = proto_int(&in); break;
    case 6: read.description = proto_bytes(&in); break;
    case 7: read_graph_interface(proto_enter(&in), &read); break;
    case 14: VEC_PUSH(pool, &read.properties, read_property(proto_enter(&in))); break;
    default: break;
    }
  return read;
}
