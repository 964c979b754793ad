/* If. A condition that is known picks its branch here, and any other is tested by the host. */
#include "frontend/onnx/node.h"
#include "frontend/tensor/compound.h"
#include "frontend/tensor/rank_guesses.h"
#include "midend/ir/host_flow.h"

enum { MAX_CHOSEN_ELEMENTS = 64 };

typedef struct branch {
  node *n;
  const onnx_graph *graph;
  region *inside;
  value **results; /* NULL if it is wrong for the shapes at hand */
  const char *failure, *failed_location;
  const onnx_node *failed_node;
} branch;

static const onnx_graph *branch_graph(builder *t, node *n, const char *name) {
  const onnx_graph *graph = node_graph(n, name, 0);
  if (graph->outputs.count != (size_t)n->output_count)
    op_fail(t, "it has %d outputs, but its %s has %zu", n->output_count, name, graph->outputs.count);
  return graph;
}

static void import_branch(void *state) {
  branch *b = state;
  b->results = node_import_graph(b->n, b->graph, NULL, 0);
}

/* A branch that is wrong is left empty, since the model may be right never to take it. */
static branch try_branch(builder *t, node *n, const onnx_graph *graph) {
  ir_builder start = *t->b;
  const onnx_node *current = n->importer->current;
  branch b = {.n = n, .graph = graph, .inside = region_enter(t, graph)};
  tw_error *error = ARENA_NEW(t->pool, tw_error, 1);
  tw_status status = arena_try(t->pool, import_branch, &b, error);
  region_leave(t, b.inside);
  if (status == TW_OK) return b;
  if (status != TW_BAD_INPUT || is_guessing(t))
    arena_refuse(t->pool, status, latest_refusal(t->pool), "%s", error->message);
  b.failure = error->message;
  b.failed_location = t->b->location;
  b.failed_node = n->importer->current;
  *t->b = start;
  n->importer->current = current;
  IR_FOR_EACH_OP_REVERSE (op, start.block) ir_erase(op);
  return b;
}

/* The one branch that is right always runs, after a check that it was the one to take. */
static void keep_only(builder *t, node *n, ir_op *op, const branch *sides, int kept) {
  const branch *wrong = &sides[!kept];
  if (!sides[kept].results) {
    t->b->location = wrong->failed_location;
    n->importer->current = wrong->failed_node;
    op_fail(t, "%s", wrong->failure);
  }
  const expr *takes_first = ir_get_expr(op, KEY_CONDITION);
  ir_builder before = builder_before(op);
  before.location = wrong->failed_location;
  build_assert(&before, kept ? expr_add_int(expr_mul_int(takes_first, -1), -1) : takes_first, wrong->failure);
  IR_FOR_EACH_OP (inner, op->regions[kept])
    if (inner->next) ir_insert(inner, op->block, op);
  ir_erase(op);
  for (int i = 0; i < n->output_count; i++) n->outputs[i] = sides[kept].results[i];
}

/* Where sizes choose between branches of different ranks, as in PyTorch's squeeze, one of them is guessed to
 * be wrong. Returns whether it was. */
static bool guess_branch(builder *t, node *n, const expr *condition, branch *sides) {
  if (!n->inputs[0]->elements) return false;
  for (int i = 0; i < n->output_count; i++) {
    const value *a = sides[0].results[i], *b = sides[1].results[i];
    if (!node_wants_output(n, i) || a->compound || b->compound || a->shape.count == b->shape.count) continue;
    const int wrong = guess_condition(t, condition, a->shape.count < b->shape.count);
    const char *assumed =
        arena_format(t->pool, "its condition is %s, which gives the shape %s", wrong ? "true" : "false",
                     shape_text(t, wrong ? &a->shape : &b->shape));
    sides[wrong].results = NULL;
    sides[wrong].failure = note_assumption(t, condition, assumed);
    sides[wrong].failed_location = t->b->location;
    return true;
  }
  return false;
}

static void check_alike(builder *t, node *n, const value *a, const value *b) {
  if (a->dtype != b->dtype)
    op_fail(t, "one branch gives %s and the other %s", dtype_name(a->dtype), dtype_name(b->dtype));
  if (a->shape.count == b->shape.count) return;
  const char *shapes = arena_format(t->pool, "its branches give %s and %s", shape_text(t, &a->shape),
                                    shape_text(t, &b->shape));
  if (is_guessing(t)) op_fail(t, "%s", shapes);
  value_refuse_unknown(t, n->inputs[0], arena_format(t->pool, "%s, so a rank", shapes));
}

/* Reshape gives 0 and -1 a meaning, and sees them only as constants or as data. */
static bool is_plain_size(const expr *e) { return e->min >= 0 && e->max > 0 && symbolic_is_modest(e); }

/* Sizes and flags that both branches know stay known. NULL for other results. */
static value *choose_known(builder *t, const expr *condition, const branch *sides, value *a, value *b) {
  int64_t count = value_count(t, a);
  if (count < 1 || count > MAX_CHOSEN_ELEMENTS || !shapes_are_equal(&a->shape, &b->shape)) return NULL;
  if (a->dtype != DTYPE_BOOL && a->dtype != DTYPE_I32 && a->dtype != DTYPE_I64) return NULL;
  const expr *elements[MAX_CHOSEN_ELEMENTS];
  for (int i = 0; i < count; i++) {
    const expr *x = list_known_size(t, a, i), *y = list_known_size(t, b, i);
    if (!x || !y || !region_exports(sides[0].inside, x) || !region_exports(sides[0].inside, y)) return NULL;
    if (x != y && a->dtype != DTYPE_BOOL && !(is_plain_size(x) && is_plain_size(y))) return NULL;
    elements[i] = size_select(condition, x, y);
  }
  return value_of_integers(t, a->dtype, &a->shape, elements);
}

static void keep_result(builder *t, ir_block *block, const branch *side, ir_value *slot, value *result) {
  ir_builder resume = *t->b;
  *t->b = builder_before(block->last);
  region *inside = region_enter(t, side->graph);
  value_keep(t, slot, result);
  region_leave(t, inside);
  *t->b = resume;
}

typedef struct merger {
  node *n;
  ir_op *op;
  const branch *sides;
  const expr *condition;
  const char *output;
  hash_map sizes; /* the symbol of each pair, so that what is equal in both branches stays equal */
} merger;

static value *merge_results(builder *t, merger *m, value *a, value *b) {
  ir_op *op = m->op;
  const branch *sides = m->sides;
  ir_builder before = builder_before(op);
  ir_value *slot = build_slot(&before);
  for (int i = 0; i < 2; i++) keep_result(t, op->regions[i], &sides[i], slot, i ? b : a);
  dim_list shape = a->shape, bound = {0};
  for (int axis = 0; axis < shape.count; axis++) {
    const expr *pair[] = {a->shape.at[axis], b->shape.at[axis]};
    if (pair[0] == pair[1] && region_exports(sides[0].inside, pair[0])) continue;
    if ((shape.at[axis] = map_get_bytes(&m->sizes, pair, sizeof pair))) continue;
    const char *label = arena_format(t->pool, "axis %d of %s", axis, m->output);
    int64_t least = pair[0]->min < pair[1]->min ? pair[0]->min : pair[1]->min;
    int64_t most = pair[0]->max > pair[1]->max ? pair[0]->max : pair[1]->max;
    shape.at[axis] = bound.at[axis] = new_size(t, label, least > 0 ? least : 0, most);
    map_put_bytes(&m->sizes, pair, sizeof pair, shape.at[axis]);
  }
  build_slot_sizes(t->b, slot, bound.at, shape.count);
  value *result = value_fetch(t, slot, a->dtype, &shape);
  result->source = a->source ? a->source : b->source;
  return result;
}

static value *merge_tensors(void *state, value *a, value *b) {
  merger *m = state;
  builder *t = m->n->t;
  check_alike(t, m->n, a, b);
  value *known = a == b ? a : choose_known(t, m->condition, m->sides, a, b);
  return known ? known : merge_results(t, m, a, b);
}

value *import_if(builder *t, node *n) {
  const onnx_graph *graphs[] = {branch_graph(t, n, "then_branch"), branch_graph(t, n, "else_branch")};
  const expr *condition = node_condition(n, n->inputs[0]);
  if (expr_is_constant(condition)) {
    value **results = node_import_graph(n, graphs[!condition->constant], NULL, 0);
    for (int i = 0; i < n->output_count; i++) n->outputs[i] = results[i];
    return n->outputs[0];
  }
  branch sides[2];
  begin_host_branch(t->b, expr_add_int(condition, -1));
  sides[0] = try_branch(t, n, graphs[0]);
  begin_host_else(t->b);
  sides[1] = try_branch(t, n, graphs[1]);
  ir_op *op = end_region(t->b);
  if (!sides[0].results || !sides[1].results || guess_branch(t, n, condition, sides)) {
    keep_only(t, n, op, sides, !sides[0].results);
    return n->outputs[0];
  }
  merger m = {n, op, sides, condition, .sizes.pool = t->pool};
  const finished_branches both = {op, sides[0].inside, merge_tensors, &m};
  for (int i = 0; i < n->output_count; i++) {
    m.output = n->output_names->items[i];
    if (node_wants_output(n, i))
      n->outputs[i] = merge_branch_values(t, &both, sides[0].results[i], sides[1].results[i]);
  }
  return n->outputs[0];
}
