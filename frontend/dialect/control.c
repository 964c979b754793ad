/* Branches and loops over an op's regions, which the host runs. */
#include "frontend/dialect/node.h"
#include "frontend/tensor/branches.h"
#include "frontend/tensor/compound.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/read_back.h"

const expr *condition_of(builder *t, value *flag) {
  if (flag->dtype != DTYPE_BOOL || value_count(t, flag) != 1)
    op_fail(t, "a condition is %s%s, not one bool", dtype_name(flag->dtype), shape_text(t, &flag->shape));
  const expr *condition = read_back_list(t, flag, 0, 1).at[0];
  return expr_is_constant(condition) ? size_of(t, condition->constant != 0) : condition;
}

/* A binary search among the regions from `begin` up to `end`. */
typedef struct region_choice {
  node *n;
  const expr *chosen;
  value *const *arguments;
  int argument_count, begin, end;
} region_choice;

static value **choose_among(region_choice *c);

static int middle_of(const region_choice *c) { return (c->begin + c->end) / 2; }

static value **choose_in_half(int side, void *state) {
  region_choice half = *(region_choice *)state;
  *(side ? &half.begin : &half.end) = middle_of(state);
  return choose_among(&half);
}

static value **choose_among(region_choice *c) {
  node *n = c->n;
  if (c->end - c->begin == 1)
    return import_region(n, region_at(n, c->begin), c->arguments, c->argument_count, n->result_count);
  const void *sides[] = {region_at(n, c->begin), region_at(n, middle_of(c))};
  return compute_branch(n->t, size_less(n->t, c->chosen, size_of(n->t, middle_of(c))), sides, n->result_count,
                        choose_in_half, c);
}

value *import_chosen_region(node *n, const expr *chosen, value *const *arguments, int count) {
  builder *t = n->t;
  const int end = (int)n->op->regions.count;
  region_at(n, 0);
  chosen = size_select(size_less(t, chosen, size_of(t, 0)), size_of(t, end), chosen);
  return give_results(n, choose_among(&(region_choice){n, chosen, arguments, count, 0, end}));
}

bool is_loop_invariant(const node *n, int position) {
  const source_block *body = region_at(n, 1);
  return (size_t)position < body->arguments.count && (size_t)position < body->results.count &&
         body->arguments.items[position] == body->results.items[position];
}

/* What the body hands on untouched is not carried, so that a weight stays a constant. */
static value **with_invariants(const node *n, value *const *carried) {
  value **all = ARENA_NEW(n->t->pool, value *, (size_t)n->operand_count + 1);
  for (int i = 0; i < n->operand_count; i++) all[i] = is_loop_invariant(n, i) ? n->operands[i] : *carried++;
  return all;
}

static int pick_carried(const node *n, value *const *all, value **out_carried) {
  int count = 0;
  for (int i = 0; i < n->operand_count; i++)
    if (!is_loop_invariant(n, i)) out_carried[count++] = all[i];
  return count;
}

static const expr *goes_on_with(node *n, value *const *all) {
  return condition_of(n->t, import_region(n, region_at(n, 0), all, n->operand_count, 1)[0]);
}

typedef struct conditional_loop {
  node *n;
  bool is_counted;
} conditional_loop;

static void import_iteration(iteration *step, void *state) {
  const conditional_loop *l = state;
  node *n = l->n;
  value **next = import_region(n, region_at(n, 1), with_invariants(n, step->carried), n->operand_count,
                               n->operand_count);
  pick_carried(n, next, step->results);
  if (!l->is_counted) step->continues = goes_on_with(n, next);
}

value *import_conditional_loop(node *n, const expr *count) {
  builder *t = n->t;
  if (n->result_count != n->operand_count)
    op_fail(t, "it has %d results for %d operands", n->result_count, n->operand_count);
  value **initial = ARENA_NEW(t->pool, value *, (size_t)n->operand_count + 1);
  const loop plan = {.count = count,
                     .enters = count ? NULL : goes_on_with(n, n->operands),
                     .initial = initial,
                     .carried_count = pick_carried(n, n->operands, initial),
                     .body = import_iteration,
                     .state = &(conditional_loop){n, count}};
  return give_results(n, with_invariants(n, compute_loop(t, &plan)));
}

typedef struct optional_state {
  const node *top;
  value *given;
  attribute initial;
} optional_state;

static value **build_state(int side, void *argument) {
  const optional_state *s = argument;
  value **chosen = ARENA_NEW(s->top->t->pool, value *, 1);
  *chosen = side ? read_value(s->top, s->initial) : optional_element(s->top->t, s->given);
  return chosen;
}

value *given_or_initial(const node *top, value *optional, const program_state *state) {
  const void *sides[] = {state, state->initial};
  return *compute_branch(top->t, optional_is_present(top->t, optional), sides, 1, build_state,
                         &(optional_state){top, optional, state->initial});
}
