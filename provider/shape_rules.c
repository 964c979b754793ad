#include "provider/shape_rules.h"

#include <string.h>

#define ML "ai.onnx.ml"

typedef enum {
  SAME_SHAPE,
  SAME_RANK,
  ONE_MORE_AXIS,
  OTHER_COLUMNS, /* the same but for the last axis, and a vector gives a row */
  MATRIX,
  LABELS_AND_SCORES
} shape_rule;

static const struct {
  const char *domain, *op_type;
  shape_rule rule;
} rules[] = {{"", "Cast", SAME_SHAPE},
             {"", "Identity", SAME_SHAPE},
             {"", "RegexFullMatch", SAME_SHAPE},
             {"", "StringNormalizer", SAME_RANK},
             {"", "TfIdfVectorizer", SAME_RANK},
             {ML, "ArrayFeatureExtractor", OTHER_COLUMNS},
             {ML, "Binarizer", SAME_SHAPE},
             {ML, "CategoryMapper", SAME_SHAPE},
             {ML, "DictVectorizer", MATRIX},
             {ML, "FeatureVectorizer", MATRIX},
             {ML, "Imputer", SAME_SHAPE},
             {ML, "LabelEncoder", SAME_SHAPE},
             {ML, "LinearClassifier", LABELS_AND_SCORES},
             {ML, "LinearRegressor", MATRIX},
             {ML, "Normalizer", SAME_SHAPE},
             {ML, "OneHotEncoder", ONE_MORE_AXIS},
             {ML, "Scaler", SAME_SHAPE},
             {ML, "SVMClassifier", LABELS_AND_SCORES},
             {ML, "SVMRegressor", MATRIX},
             {ML, "TreeEnsemble", MATRIX},
             {ML, "TreeEnsembleClassifier", LABELS_AND_SCORES},
             {ML, "TreeEnsembleRegressor", MATRIX}};

static void give_shape(arena *pool, shape_rule rule, const graph_value *input, size_t position,
                       graph_value *result) {
  const size_t given = input->declared.dims.count;
  size_t rank = rule == LABELS_AND_SCORES && position == 0 ? 1 : 2, kept = 0;
  if (rule != MATRIX && rule != LABELS_AND_SCORES && !input->declared.has_shape) {
    result->awaits_shape = input->awaits_shape;
    return;
  }
  if (rule == SAME_SHAPE || rule == SAME_RANK || rule == ONE_MORE_AXIS)
    rank = given + (rule == ONE_MORE_AXIS);
  if (rule == SAME_SHAPE || rule == ONE_MORE_AXIS) kept = given;
  if (rule == OTHER_COLUMNS && given > 1) rank = given, kept = given - 1;
  result->declared.has_shape = true;
  result->declared.dims.count = 0;
  for (size_t axis = 0; axis < rank; axis++)
    VEC_PUSH(pool, &result->declared.dims,
             axis < kept ? input->declared.dims.items[axis] : (declared_dim){.size = -1});
}

static size_t count_dynamic_axes(const graph_value *value) {
  size_t count = 0;
  VEC_FOR_EACH (dim, &value->declared.dims) count += dim->size < 0;
  return count;
}

/* Whoever makes a model's input dynamic by hand leaves the old sizes on all that follows. */
static bool may_be_stale(const graph_node *node, const graph_value *result) {
  if (strcmp(node->op_type, "Shape") == 0) return false;
  VEC_FOR_EACH (value, &node->reads)
    if ((*value)->is_resized) return true;
  return node->reads.count && count_dynamic_axes(result) < count_dynamic_axes(node->reads.items[0]);
}

static void drop_sizes(graph_value *value) {
  value->is_resized = true;
  VEC_FOR_EACH (dim, &value->declared.dims)
    if (dim->size >= 0) *dim = (declared_dim){.size = -1};
}

static const shape_rule *find_rule(const graph_node *node) {
  for (size_t i = 0; node->operand_count && i < COUNT_OF(rules); i++)
    if (strcmp(rules[i].op_type, node->op_type) == 0 && strcmp(rules[i].domain, node->domain) == 0)
      return &rules[i].rule;
  return NULL;
}

void apply_shape_rule(arena *pool, const graph_node *node) {
  const shape_rule *rule = find_rule(node);
  for (size_t position = 0; position < node->writes.count; position++) {
    graph_value *result = node->writes.items[position];
    const bool is_stale = result->declared.has_shape && may_be_stale(node, result);
    if (is_stale) drop_sizes(result);
    if (rule && (is_stale ? *rule == SAME_SHAPE : !result->declared.has_shape))
      give_shape(pool, *rule, node->reads.items[0], position, result);
  }
}

/* ONNX Runtime checks the sizes of the model's inputs alone, and what a loop carries may grow. */
static void drop_carried_sizes(const graph *g) {
  VEC_FOR_EACH (node, &g->nodes)
    VEC_FOR_EACH (value, &(*node)->reads)
      if (!(*value)->producer && !(*value)->is_constant && !(*value)->is_captured) drop_sizes(*value);
}

void forget_false_shapes(const graph *g) {
  hash_map forgotten = {.pool = g->in.pool};
  if (g->parent) drop_carried_sizes(g);
  VEC_FOR_EACH (each, &g->nodes) {
    const graph_node *node = *each;
    bool is_false = strcmp(node->op_type, "OneHotEncoder") == 0 && node->reads.count && node->writes.count &&
                    !node->reads.items[0]->declared.has_shape && node->writes.items[0]->declared.has_shape;
    VEC_FOR_EACH (value, &node->reads) is_false |= map_get(&forgotten, *value) != NULL;
    if (!is_false) continue;
    VEC_FOR_EACH (value, &node->writes) {
      (*value)->declared.has_shape = false;
      (*value)->declared.dims.count = 0;
      map_put(&forgotten, *value, node);
    }
  }
}
