#include "frontend/onnx/external_files.h"

#include "frontend/onnx/protobuf.h"

typedef enum { MODEL, GRAPH, FUNCTION, NODE, ATTRIBUTE, SPARSE_TENSOR, TENSOR } message_kind;

/* The fields of onnx.proto on the way to a tensor that the importer can read. */
static const struct {
  message_kind parent;
  unsigned field;
  message_kind child;
} ways[] = {{MODEL, 7, GRAPH},         {MODEL, 25, FUNCTION},          {GRAPH, 1, NODE},
            {GRAPH, 5, TENSOR},        {GRAPH, 15, SPARSE_TENSOR},     {FUNCTION, 7, NODE},
            {FUNCTION, 11, ATTRIBUTE}, {NODE, 5, ATTRIBUTE},           {ATTRIBUTE, 5, TENSOR},
            {ATTRIBUTE, 6, GRAPH},     {ATTRIBUTE, 22, SPARSE_TENSOR}, {SPARSE_TENSOR, 1, TENSOR},
            {SPARSE_TENSOR, 2, TENSOR}};

typedef struct message {
  message_kind kind;
  byte_span bytes;
} message;

name_list onnx_list_external_files(arena *pool, byte_span model) {
  name_list files = {0};
  hash_map seen = {.pool = pool};
  VEC(message) pending = {0};
  VEC_PUSH(pool, &pending, (message){MODEL, model});
  while (pending.count) {
    const message next = pending.items[--pending.count];
    const char *file = next.kind == TENSOR ? onnx_external_location(pool, next.bytes) : NULL;
    if (file && !map_get_string(&seen, file)) {
      map_put_string(&seen, file, file);
      VEC_PUSH(pool, &files, file);
    }
    for (proto_reader in = {.pool = pool, .rest = next.bytes}; next.kind != TENSOR && proto_next(&in);)
      for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (ways[i].parent == next.kind && ways[i].field == in.field)
          VEC_PUSH(pool, &pending, (message){ways[i].child, proto_bytes(&in)});
  }
  return files;
}
