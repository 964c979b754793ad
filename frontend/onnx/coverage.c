#include "frontend/onnx/model_proto.h"
#include "frontend/onnx/op_table.h"
#include "support/text.h"

enum { MAX_CALL_DEPTH = 64 };

typedef struct missing_op {
  const char *label, *example;
  size_t count;
} missing_op;

typedef struct survey {
  arena *pool;
  const onnx_model *model;
  size_t node_count;
  hash_map by_label;
  VEC(missing_op *) missing;
} survey;

/* NULL if the op is supported. */
static const char *label_if_missing(arena *pool, const onnx_node *node, int64_t opset) {
  const char *name = *node->domain ? arena_format(pool, "%s.%s", node->domain, node->op_type) : node->op_type;
  op_kind newest = onnx_find_op(node->domain, node->op_type, INT64_MAX);
  if (!*node->domain && opset > NEWEST_OPSET)
    arena_fail(pool, TW_UNSUPPORTED,
               "opset %lld is newer than %d, the newest that is supported; export with an older one",
               (long long)opset, NEWEST_OPSET);
  if (newest == KIND_COUNT) return name;
  if (onnx_find_op(node->domain, node->op_type, opset) != KIND_COUNT) return NULL;
  return arena_format(pool, "%s before opset %d", name, onnx_op_table[newest].first_opset);
}

static void note_missing(survey *s, const char *label, const char *prefix, const onnx_node *node) {
  missing_op *op = map_get_string(&s->by_label, label);
  if (!op) {
    const char *example = arena_format(s->pool, "%s%s", prefix, node->name);
    op = arena_copy(s->pool, &(missing_op){label, example, 0}, sizeof *op);
    map_put_string(&s->by_label, label, op);
    VEC_PUSH(s->pool, &s->missing, op);
  }
  op->count++;
}

/* `prefix` names the calls that led here, and `owner` is the graph or the function that has the opsets. */
static void survey_graph(survey *s, const onnx_graph *graph, const onnx_graph *owner, const char *prefix,
                         int depth) {
  VEC_FOR_EACH (node, &graph->nodes) {
    onnx_count_node(s->pool, &s->node_count);
    const onnx_graph *function = onnx_called_function(s->model, node);
    if (function && depth >= MAX_CALL_DEPTH)
      arena_fail(s->pool, TW_UNSUPPORTED,
                 "node '%s': functions are recursive, or nested deeper than the limit of %d", node->name,
                 MAX_CALL_DEPTH);
    const char *label = function ? NULL : label_if_missing(s->pool, node, onnx_opset_of(owner, node));
    if (function)
      survey_graph(s, function, function, arena_format(s->pool, "%s%s/", prefix, node->name), depth + 1);
    if (label) note_missing(s, label, prefix, node);
    VEC_FOR_EACH (attribute, &node->attributes)
      if (attribute->graph) survey_graph(s, attribute->graph, owner, prefix, depth + 1);
  }
}

size_t onnx_check_coverage(arena *pool, const onnx_model *model) {
  survey s = {.pool = pool, .model = model, .by_label.pool = pool};
  survey_graph(&s, &model->graph, &model->graph, "", 0);
  if (!s.missing.count) return s.node_count;
  text list = {.pool = pool};
  VEC_FOR_EACH (op, &s.missing) {
    text_format(&list, "%s%s ", list.length ? ", " : "", (*op)->label);
    if ((*op)->count == 1)
      text_format(&list, "(1 node, '%s')", (*op)->example);
    else
      text_format(&list, "(%zu nodes, such as '%s')", (*op)->count, (*op)->example);
  }
  arena_fail(pool, TW_UNSUPPORTED, "unsupported op%s: %s", s.missing.count > 1 ? "s" : "",
             text_string(&list));
}
