/* Reads the parts of ONNX Runtime's graphs, in an arena. */
#ifndef PROVIDER_ORT_GRAPH_H
#define PROVIDER_ORT_GRAPH_H

#include "frontend/tensor/inputs.h"
#include "provider/ort_api.h"

typedef struct ort_reader {
  const ort_api *ort;
  arena *pool;
} ort_reader;

#define ORT_CHECK(in, call, ...) ort_check((in)->ort, (in)->pool, (in)->ort->call(__VA_ARGS__))

typedef VEC(const OrtNode *) ort_nodes;
typedef VEC(const OrtValueInfo *) ort_values; /* NULL for one that a node leaves out */
typedef VEC(const OrtOpAttr *) ort_attributes;

/* Fills one of those through a pair of calls, as in ORT_LIST(in, &nodes, Graph, Nodes, graph). */
#define ORT_LIST(in, list, kind, items_of, owner)                                                            \
  do {                                                                                                       \
    ORT_CHECK(in, kind##_GetNum##items_of, owner, &(list)->count);                                           \
    (list)->items = arena_alloc((in)->pool, (list)->count, sizeof(void *));                                  \
    if ((list)->count) ORT_CHECK(in, kind##_Get##items_of, owner, (list)->items, (list)->count);             \
  } while (0)

/* Empty for NULL. */
const char *ort_value_name(const ort_reader *in, const OrtValueInfo *value);
name_list ort_value_names(const ort_reader *in, const ort_values *values);
bool ort_is_constant(const ort_reader *in, const OrtValueInfo *value);
/* Anything but a tensor is only known by its name. */
declared_input ort_declaration(const ort_reader *in, const OrtValueInfo *value);

/* The elements of an attribute that is neither a tensor nor a graph. Each string of a list ends in a NUL. */
byte_span ort_attribute_data(const ort_reader *in, const OrtOpAttr *attribute);
/* NULL if the node has none of that name and type. */
const OrtOpAttr *ort_find_attribute(const ort_reader *in, const OrtNode *node, const char *name,
                                    OrtOpAttrType type);
/* Copies `size` bytes or fewer, and returns how many. */
size_t ort_copy_attribute(const ort_reader *in, const OrtOpAttr *attribute, void *to, size_t size);
size_t ort_attribute_size(const ort_reader *in, const OrtOpAttr *attribute);

/* Sets the type, the shape and the data of a tensor that is dense and in host memory. */
tw_status ort_view_tensor(const ort_api *ort, const OrtValue *value, tw_tensor *out_tensor,
                          tw_error *out_error);

#endif
