#include "provider/context.h"

#include "driver/module/module_writer.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define CONTEXT_OP "EPContext"
#define CONTEXT_DOMAIN "com.microsoft"

enum { MAX_ATTRIBUTES = 8 };

static const char *string_attribute(const ort_reader *in, const OrtNode *node, const char *name) {
  const OrtOpAttr *attribute = ort_find_attribute(in, node, name, ORT_OP_ATTR_STRING);
  return attribute ? (const char *)ort_attribute_data(in, attribute).data : "";
}

bool is_own_context(const ort_reader *in, const OrtNode *node) {
  const char *op_type = NULL, *domain = NULL;
  ORT_CHECK(in, Node_GetOperatorType, node, &op_type);
  ORT_CHECK(in, Node_GetDomain, node, &domain);
  return strcmp(op_type, CONTEXT_OP) == 0 && strcmp(domain, CONTEXT_DOMAIN) == 0 &&
         strcmp(string_attribute(in, node, "source"), PROVIDER_NAME) == 0;
}

/* NULL for a model that came from memory. */
static const char *model_path(const ort_reader *in, const OrtGraph *graph) {
  const char *path = NULL;
  ORT_CHECK(in, Graph_GetModelPath, graph, &path);
  return path && *path ? path : NULL;
}

static void free_unless_taken(void *resource) { free(*(void **)resource); }

static module_source read_embedded(const ort_reader *in, const OrtNode *node) {
  const OrtOpAttr *attribute = ort_find_attribute(in, node, "ep_cache_context", ORT_OP_ATTR_STRING);
  const size_t size = attribute ? ort_attribute_size(in, attribute) : 0;
  void **held = ARENA_NEW(in->pool, void *, 1);
  arena_defer(in->pool, free_unless_taken, held);
  *held = allocate_module(in->pool, size);
  const module_source source = {.data = *held, .size = ort_copy_attribute(in, attribute, *held, size)};
  *held = NULL;
  return source;
}

module_source read_context(const ort_reader *in, const settings *s, const OrtGraph *graph,
                           const OrtNode *node) {
  const OrtOpAttr *mode = ort_find_attribute(in, node, "embed_mode", ORT_OP_ATTR_INT);
  if (!mode || stored_int(DTYPE_I64, ort_attribute_data(in, mode).data, 0)) return read_embedded(in, node);
  const char *file = string_attribute(in, node, "ep_cache_context"), *model = model_path(in, graph);
  if (!model) model = s->context_path;
  if (!model)
    arena_fail(
        in->pool, TW_BAD_INPUT,
        "the module is in the file '%s', but a model in memory has no folder; give the model's path in "
        "the session's entry ep.context_file_path",
        file);
  const char *path = arena_format(in->pool, "%s/%s", file_folder(in->pool, model), file);
  file_map_within(in->pool, path, model); /* which fails for a file outside the model's folder */
  return (module_source){.path = path};
}

const char *context_module_path(const ort_reader *in, const settings *s, const OrtGraph *graph,
                                size_t number) {
  const char *model = s->context_path ? s->context_path : model_path(in, graph);
  if (!model)
    arena_fail(
        in->pool, TW_BAD_INPUT,
        "a model that is written to memory has no folder for its modules; embed them, or give a path in "
        "the session's entry ep.context_file_path");
  const char *dot = strrchr(model, '.');
  const int stem = (int)(dot && !strchr(dot, '/') ? (size_t)(dot - model) : strlen(model));
  return arena_format(in->pool, "%.*s%s_tilewright_%zu.twm", stem, model, s->context_path ? "" : "_ctx",
                      number);
}

typedef struct attribute_set {
  const ort_api *ort;
  OrtOpAttr *items[MAX_ATTRIBUTES];
  size_t count;
} attribute_set;

/* A node takes over its attributes, and leaves NULL in their places. */
static void release_attributes(void *resource) {
  const attribute_set *set = resource;
  for (size_t i = 0; i < set->count; i++)
    if (set->items[i]) set->ort->ReleaseOpAttr(set->items[i]);
}

static void add_attribute(const ort_reader *in, attribute_set *set, const char *name, OrtOpAttrType type,
                          const void *data, size_t length) {
  ORT_CHECK(in, CreateOpAttr, name, data, (int)length, type, &set->items[set->count++]);
}

static void add_string(const ort_reader *in, attribute_set *set, const char *name, const char *string) {
  add_attribute(in, set, name, ORT_OP_ATTR_STRING, string, strlen(string));
}

OrtNode *write_context(const ort_reader *in, const settings *s, module_source source, const OrtNode *fused,
                       const name_list *inputs, const name_list *outputs) {
  if (!in->ort->CreateNode)
    arena_fail(in->pool, TW_UNSUPPORTED, "this build of ONNX Runtime cannot write models");
  if (source.size > INT_MAX)
    arena_fail(in->pool, TW_BAD_INPUT,
               "the module has %zu bytes, and a model holds at most 2 GB; set ep.context_embed_mode to 0",
               source.size);
  const char *name = NULL;
  ORT_CHECK(in, Node_GetName, fused, &name);
  attribute_set *set = arena_copy(in->pool, &(attribute_set){.ort = in->ort}, sizeof *set);
  arena_defer(in->pool, release_attributes, set);
  if (source.data) {
    add_attribute(in, set, "ep_cache_context", ORT_OP_ATTR_STRING, source.data, source.size);
  } else {
    const char *slash = strrchr(source.path, '/');
    add_string(in, set, "ep_cache_context", slash ? slash + 1 : source.path);
  }
  add_attribute(in, set, "embed_mode", ORT_OP_ATTR_INT, &(int64_t){source.data != NULL}, 1);
  add_attribute(in, set, "main_context", ORT_OP_ATTR_INT, &(int64_t){1}, 1);
  add_string(in, set, "source", PROVIDER_NAME);
  add_string(in, set, "ep_sdk_version", TW_VERSION);
  add_string(in, set, "hardware_architecture", s->compile.targets);
  add_string(in, set, "partition_name", name);
  OrtNode *node = NULL;
  ORT_CHECK(in, CreateNode, CONTEXT_OP, CONTEXT_DOMAIN, name, inputs->items, inputs->count, outputs->items,
            outputs->count, set->items, set->count, &node);
  return node;
}
