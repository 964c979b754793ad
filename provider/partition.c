/* A node's *stage* is the most times that any path to it passes from one of our nodes to one of ONNX
 * Runtime's. Our nodes of one stage make a part. A path that leaves a part reaches a later stage, so it
 * cannot come back.
 *
 *   ours ── theirs ── ours ── ours       0 ── 1 ── 1 ── 1
 *     └─────────────────────────┘        └──────────────┘
 *
 * Only the importer knows all that it refuses, so each part is imported on trial. A node that it refuses, or
 * whose tensors could not pass between the two sides, becomes theirs, and the stages are counted again.
 * A trial also tells the shapes of a part's results, which a later part needs. ONNX Runtime may not know
 * them, or may have sizes from a model's stale declarations. */
#include "provider/partition.h"

#include "driver/module/signature.h"
#include "frontend/onnx/import.h"
#include "provider/shape_rules.h"
#include "support/deep_stack.h"
#include "support/refusal.h"

#include <limits.h>
#include <string.h>

#define TRIAL_PATH "<part>"

static bool is_ours(const graph_node *node) { return !node->problem; }

static bool is_in_stage(const graph_node *node, int stage) {
  return node && is_ours(node) && node->stage == stage;
}

static void leave_for_cut(const graph *g, graph_node *node, const graph_value *value, const char *fault) {
  node->problem = arena_format(g->in.pool, "'%s' %s", value->declared.name, fault);
  node->lacks_context = true;
}

/* ONNX Runtime packs elements of less than a byte, and its sequences are not tensors. */
static const char *crossing_fault(const graph_value *value) {
  if (!value->declared.holds_tensors) return "is not known to be a tensor";
  return dtype_bits(value->declared.dtype) < CHAR_BIT ? "has elements of less than a byte" : NULL;
}

static const char *entering_fault(const graph_value *value) {
  if (crossing_fault(value)) return crossing_fault(value);
  if (value->declared.dims.count > MAX_RANK) return "has too many axes";
  return value->declared.has_shape ? NULL : "has no known rank";
}

static int earliest_stage(const graph_node *node) {
  int stage = 0;
  VEC_FOR_EACH (value, &node->reads) {
    const graph_node *producer = (*value)->producer;
    const int after = producer ? producer->stage + (is_ours(producer) && !is_ours(node)) : 0;
    if (after > stage) stage = after;
  }
  return stage;
}

static bool enters(const graph_value *value, int stage) {
  return !value->is_constant && !is_in_stage(value->producer, stage);
}

static void place_node(const graph *g, graph_node *node) {
  node->stage = earliest_stage(node);
  node->is_fixed = is_ours(node) && node->reads.count;
  VEC_FOR_EACH (value, &node->reads) {
    const bool is_fixed = (*value)->is_constant || ((*value)->producer && (*value)->producer->is_fixed);
    node->is_fixed &= is_fixed;
    if (is_ours(node) && !is_fixed && !(*value)->awaits_shape && enters(*value, node->stage) &&
        entering_fault(*value))
      leave_for_cut(g, node, *value, entering_fault(*value));
  }
  VEC_FOR_EACH (value, &node->writes) (*value)->awaits_shape = is_ours(node);
  if (is_ours(node)) return;
  node->stage = earliest_stage(node);
  apply_shape_rule(g->in.pool, node);
}

/* A node that only prepares a weight, as DequantizeLinear does, belongs with what reads it, where it costs
 * nothing in a run. False if that makes it theirs. */
static bool follow_consumers(graph_node *node) {
  int stage = INT_MAX;
  VEC_FOR_EACH (value, &node->writes) {
    if ((*value)->is_output) stage = node->stage;
    VEC_FOR_EACH (consumer, &(*value)->consumers) {
      if (!is_ours(*consumer)) node->problem = "it prepares a constant for a node of ONNX Runtime's";
      if ((*consumer)->stage < stage) stage = (*consumer)->stage;
    }
  }
  if (stage != INT_MAX) node->stage = stage;
  node->lacks_context = !is_ours(node);
  return is_ours(node);
}

/* Returns how many stages there are. */
static int count_stages(const graph *g) {
  for (;;) {
    int count = 0;
    bool is_settled = true;
    VEC_FOR_EACH (node, &g->nodes) {
      place_node(g, *node);
      if ((*node)->stage >= count) count = (*node)->stage + 1;
    }
    for (size_t i = g->nodes.count; i-- > 0;)
      if (g->nodes.items[i]->is_fixed) is_settled &= follow_consumers(g->nodes.items[i]);
    if (is_settled) return count;
  }
}

static bool leaves(const graph_value *value, int stage) {
  VEC_FOR_EACH (consumer, &value->consumers)
    if (!is_in_stage(*consumer, stage)) return true;
  return value->is_output;
}

static part_list gather_parts(arena *pool, const graph *g) {
  const size_t count = (size_t)count_stages(g);
  const part_list parts = {ARENA_NEW(pool, graph_part, count), count, count};
  hash_map listed = {.pool = pool};
  VEC_FOR_EACH (each, &g->nodes) {
    graph_node *node = *each;
    if (!is_ours(node)) continue;
    graph_part *part = &parts.items[node->stage];
    VEC_PUSH(pool, &part->nodes, node);
    VEC_FOR_EACH (value, &node->reads) {
      const void *key[] = {part, *value};
      if (!enters(*value, node->stage) || map_get_bytes(&listed, key, sizeof key)) continue;
      map_put_bytes(&listed, key, sizeof key, part);
      VEC_PUSH(pool, &part->inputs, *value);
    }
    VEC_FOR_EACH (value, &node->writes)
      if (leaves(*value, node->stage)) VEC_PUSH(pool, &part->outputs, *value);
  }
  return parts;
}

static bool is_operand_in_stage(const graph_value *value, int stage) {
  VEC_FOR_EACH (consumer, &value->consumers)
    for (size_t i = 0; is_in_stage(*consumer, stage) && i < (*consumer)->operand_count; i++)
      if ((*consumer)->reads.items[i] == value) return true;
  return false;
}

static bool check_boundary(const graph *g, const graph_part *part) {
  const bool passes_captures = g->in.ort->version >= ORT_WITH_FUSED_CAPTURES;
  VEC_FOR_EACH (each, &part->nodes) {
    graph_node *node = *each;
    const char *fault = NULL;
    VEC_FOR_EACH (value, &node->reads) {
      if (!enters(*value, node->stage)) continue;
      fault = entering_fault(*value);
      if (!fault && !passes_captures && !is_operand_in_stage(*value, node->stage))
        fault = "is read only by a subgraph, and this ONNX Runtime would not pass it in";
      if (fault) leave_for_cut(g, node, *value, fault);
      if (fault) return false;
    }
    VEC_FOR_EACH (value, &node->writes) {
      fault = leaves(*value, node->stage) ? crossing_fault(*value) : NULL;
      if (fault) leave_for_cut(g, node, *value, fault);
      if (fault) return false;
    }
  }
  return true;
}

typedef struct trial {
  arena *pool;
  const graph *g;
  byte_span model;
  model_signature *out_signature;
} trial;

static int64_t fixed_size(const expr *size) { return expr_is_constant(size) ? size->constant : -1; }

static bool bears_out(const ir_type *type, const declared_input *declared) {
  if (!declared->has_shape || declared->dims.count != (size_t)type->rank) return false;
  for (int axis = 0; axis < type->rank; axis++) {
    const int64_t size = declared->dims.items[axis].size;
    if (size >= 0 && size != fixed_size(type->dims[axis])) return false;
  }
  return true;
}

static void learn_shapes(const graph *g, const graph_part *part, const model_signature *signature) {
  bool has_learned = false;
  for (size_t i = 0; i < part->outputs.count; i++) {
    graph_value *value = part->outputs.items[i];
    declared_input *declared = &value->declared;
    const ir_type *type = signature->outputs.items[i].type;
    if (bears_out(type, declared)) continue;
    value->is_resized |= declared->has_shape;
    has_learned = declared->has_shape = true;
    declared->dims.count = 0;
    for (int axis = 0; axis < type->rank; axis++)
      VEC_PUSH(g->in.pool, &declared->dims, (declared_dim){.size = fixed_size(type->dims[axis])});
  }
  VEC_FOR_EACH (node, &g->nodes)
    if (has_learned && !is_ours(*node)) apply_shape_rule(g->in.pool, *node);
}

static void import_on_trial(void *state) {
  const trial *t = state;
  file_lend(t->pool, &t->g->lent);
  const ir_op *module = onnx_import(ir_context_create(t->pool), TRIAL_PATH, t->model,
                                    &(input_options){.refuses_rank_guesses = true});
  *t->out_signature = read_signature(ir_entry_function(module));
}

/* A node of an op's own function is known as NODE/INNER. */
static graph_node *node_at(arena *pool, const graph *g, const char *location) {
  for (size_t length = location ? strlen(location) : 0; length; length--) {
    graph_node *node = !location[length] || location[length] == '/'
                           ? map_get_string(&g->owners, arena_string(pool, location, length))
                           : NULL;
    if (node) return node;
  }
  return NULL;
}

graph_node *leave_refused(const graph *g, const graph_part *part, const char *location, const char *problem) {
  problem = arena_format(g->in.pool, "%s", problem);
  graph_node *refused = node_at(g->in.pool, g, location);
  if (refused && is_ours(refused)) {
    refused->problem = problem;
    return refused;
  }
  VEC_FOR_EACH (node, &part->nodes) (*node)->problem = problem;
  return NULL;
}

static bool passes_trial(arena *pool, const graph *g, const graph_part *part, byte_span model) {
  tw_error error;
  model_signature signature;
  const tw_status status =
      try_on_deep_stack(pool, import_on_trial, &(trial){pool, g, model, &signature}, NULL, &error);
  if (status == TW_OK) {
    learn_shapes(g, part, &signature);
    return true;
  }
  if (status == TW_OUT_OF_MEMORY) arena_fail(pool, status, "%s", error.message);
  const refusal why = latest_refusal(pool);
  graph_node *refused =
      leave_refused(g, part, why.node, error.message + (why.names_file ? sizeof TRIAL_PATH + 1 : 0));
  if (refused) refused->lacks_context = why.remedy != REMEDY_NONE;
  return false;
}

typedef struct search_round {
  arena *pool; /* its own, since a graph may take as many rounds as it has nodes */
  graph *g;
  hash_map *accepted; /* the bytes of the models that have passed */
  bool is_last;
} search_round;

static void try_parts(void *state) {
  search_round *r = state;
  const part_list parts = gather_parts(r->pool, r->g);
  VEC_FOR_EACH (part, &parts) {
    if (!part->nodes.count) continue;
    if (!check_boundary(r->g, part)) return;
    const byte_span model = write_model(r->pool, r->g, part);
    if (map_get_bytes(r->accepted, model.data, model.size)) continue;
    if (!passes_trial(r->pool, r->g, part, model)) return;
    map_put_bytes(r->accepted, model.data, model.size, r->g);
  }
  r->is_last = true;
}

part_list partition_graph(graph *g) {
  arena *pool = g->in.pool;
  hash_map accepted = {.pool = pool};
  forget_false_shapes(g);
  VEC_FOR_EACH (node, &g->nodes)
    if ((*node)->is_assigned) (*node)->problem = "a provider has it already";
  for (search_round r = {.g = g, .accepted = &accepted}; !r.is_last;) {
    tw_error error = {TW_OUT_OF_MEMORY, "out of memory"};
    r.pool = arena_create();
    const tw_status status = r.pool ? arena_try(r.pool, try_parts, &r, &error) : error.status;
    arena_destroy(r.pool);
    if (status != TW_OK) arena_fail(pool, status, "%s", error.message);
  }
  const part_list stages = gather_parts(pool, g);
  part_list parts = {0};
  VEC_FOR_EACH (part, &stages)
    if (part->nodes.count) VEC_PUSH(pool, &parts, *part);
  return parts;
}
