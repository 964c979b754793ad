/* If. A condition that is known picks its branch here, and any other is tested by the host. */
#include "frontend/tensor/branches.h"
#include "frontend/onnx/node.h"
#include "frontend/tensor/compound.h"
#include "frontend/tensor/rank_guesses.h"
#include "midend/ir/host_flow.h"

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

typedef struct merger {
  node *n;
  branch_merger tensors;
} merger;

static value *merge_tensors(void *state, value *a, value *b) {
  merger *m = state;
  builder *t = m->n->t;
  check_alike(t, m->n, a, b);
  return merge_branch_tensors(t, &m->tensors, a, b);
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
  merger m = {n, {op, condition, {graphs[0], graphs[1]}, sides[0].inside, .sizes.pool = t->pool}};
  const finished_branches both = {op, sides[0].inside, merge_tensors, &m};
  for (int i = 0; i < n->output_count; i++) {
    m.tensors.output = n->output_names->items[i];
    if (node_wants_output(n, i))
      n->outputs[i] = merge_branch_values(t, &both, sides[0].results[i], sides[1].results[i]);
  }
  return n->outputs[0];
}
