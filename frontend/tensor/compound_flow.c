/* Takes sequences and optionals through branches and loops, as the tensors that hold them.
 *
 * Only what differs is moved. Two branches pass on the segments after those that they share. A loop that only
 * appends keeps the new items in slots that grow, so n items cost time linear in n. Its body is imported on
 * that assumption first, then with a tensor for each item, and last with the whole sequence carried. */
#include "frontend/tensor/compound.h"
#include "frontend/tensor/read_back.h"
#include "midend/ir/host_flow.h"

typedef VEC(value *) value_list;

/* How the segments after the first `shared` of `model` are passed on. */
typedef struct passage {
  enum { PASS_APPENDED, PASS_LISTED, PASS_PARTS } how;
  value *model;
  int shared, listed_count;
  item_form form;
} passage;

static void take_apart(builder *t, const passage *p, value *v, value_list *tensors) {
  if (!v->compound) {
    VEC_PUSH(t->pool, tensors, v);
    return;
  }
  if (v->compound->kind == VALUE_OPTIONAL_SEQUENCE)
    VEC_PUSH(t->pool, tensors, value_of_integers(t, DTYPE_BOOL, &(dim_list){0}, &v->compound->is_present));
  segment_span own = span_from(segments_of(v), p->shared);
  for (int i = 0; p->how == PASS_LISTED && i < own.count; i++) VEC_PUSH(t->pool, tensors, own.at[i]->data);
  if (p->how != PASS_PARTS) return;
  value *parts[2];
  segments_to_parts(t, own, &p->form, NULL, parts);
  for (int i = 0; i < form_part_count(&p->form); i++) VEC_PUSH(t->pool, tensors, parts[i]);
}

/* Moves `*next` past the tensors that it takes. */
static value *put_together(builder *t, const passage *p, value ***next) {
  if (!p->model->compound) return *(*next)++;
  value *v = compound_extended(t, p->model, p->shared, (segment_span){0});
  if (v->compound->kind == VALUE_OPTIONAL_SEQUENCE) {
    const expr *flag = read_back_list(t, *(*next)++, 0, 1).at[0];
    v = compound_as(t, v, VALUE_OPTIONAL_SEQUENCE, flag);
  }
  for (int i = 0; p->how == PASS_LISTED && i < p->listed_count; i++) v = sequence_appended(t, v, *(*next)++);
  if (p->how != PASS_PARTS) return v;
  const segment *all = segment_of_parts(t, &p->form, *next);
  *next += form_part_count(&p->form);
  return compound_extended(t, v, p->shared, (segment_span){&all, 1});
}

static int shared_segments(const value *a, const value *b) {
  segment_span x = segments_of(a), y = segments_of(b);
  int count = 0;
  while (count < x.count && count < y.count && x.at[count] == y.at[count]) count++;
  return count;
}

static bool are_listed_alike(segment_span a, segment_span b) {
  for (int i = 0; i < a.count && i < b.count; i++)
    if (a.at[i]->kind != SEGMENT_ITEM || b.at[i]->kind != SEGMENT_ITEM ||
        a.at[i]->form.least_rank != b.at[i]->form.least_rank)
      return false;
  return a.count == b.count;
}

/* Exporters leave out the Optional around a value that is always there. */
static void make_kinds_equal(builder *t, value **a, value **b, const char *complaint) {
  const value_kind first = value_kind_of(*a), second = value_kind_of(*b);
  if ((first ^ second) & VALUE_SEQUENCE)
    op_fail(t, complaint, value_kind_name(first), value_kind_name(second));
  if (first == second) return;
  *a = optional_of(t, *a);
  *b = optional_of(t, *b);
}

value *merge_branch_values(builder *t, const finished_branches *branches, value *a, value *b) {
  if (!a->compound && !b->compound) return branches->merge_tensors(branches->state, a, b);
  make_kinds_equal(t, &a, &b, "one branch gives %s and the other %s");
  passage p = {PASS_LISTED, a, shared_segments(a, b), 0, {0}};
  segment_span own[] = {span_from(segments_of(a), p.shared), span_from(segments_of(b), p.shared)};
  p.listed_count = own[0].count;
  if (!are_listed_alike(own[0], own[1])) {
    p.how = PASS_PARTS;
    for (int i = 0; i < 2; i++) p.form = form_covering(t, p.form, own[i], branches->first);
  }
  value_list tensors[2] = {{0}};
  ir_builder resume = *t->b;
  for (int i = 0; i < 2; i++) {
    *t->b = builder_before(branches->op->regions[i]->last);
    region *inside = region_enter(t, &p);
    take_apart(t, &p, i ? b : a, &tensors[i]);
    region_leave(t, inside);
  }
  *t->b = resume;
  value **merged = tensors[0].items;
  for (size_t i = 0; i < tensors[0].count; i++)
    merged[i] = branches->merge_tensors(branches->state, merged[i], tensors[1].items[i]);
  return put_together(t, &p, &merged);
}

typedef struct carried_compound {
  passage passage; /* its model is the initial value */
  ir_value *slots[2];
  const segment *stored; /* what the slots held when they were last fetched */
  const expr *growth;    /* the items that each iteration appends, or NULL if that varies */
  bool is_given_back_plain;
} carried_compound;

typedef struct compound_loop {
  builder *t;
  const loop *plan;
  carried_compound *carried;
  const expr *iterations; /* or NULL */
  bool has_body;
} compound_loop;

static bool is_stored(const carried_compound *c) {
  return c->passage.how == PASS_APPENDED && c->passage.form.dtype;
}

static void start_slots(builder *t, carried_compound *c) {
  value *parts[2];
  segments_to_parts(t, (segment_span){0}, &c->passage.form, NULL, parts);
  for (int i = 0; i < form_part_count(&c->passage.form); i++)
    value_keep(t, c->slots[i] = build_slot(t->b), parts[i]);
}

/* `count` is the number of items in the slots, or NULL. A fetch that nothing reads is dropped later. */
static segment *fetch_slots(builder *t, const carried_compound *c, const expr *count) {
  const item_form *form = &c->passage.form;
  value *parts[2];
  for (int i = 0, last = form_part_count(form) - 1; i <= last; i++) {
    dim_list bound = {0};
    if (i < last || !count)
      bound.at[0] = new_size(t, i < last ? "the elements of a list" : "the items of a list", 0, INT64_MAX);
    dim_list shape = form_part_shape(t, form, i, bound.at[0] ? bound.at[0] : count);
    build_slot_sizes(t->b, c->slots[i], bound.at, shape.count);
    parts[i] = value_fetch(t, c->slots[i], i ? DTYPE_I64 : form->dtype, &shape);
  }
  return segment_of_parts(t, form, parts);
}

static value *current_value(compound_loop *l, carried_compound *c, value ***next, bool is_in_body) {
  value *v = put_together(l->t, &c->passage, next);
  if (!is_stored(c)) return v;
  bool is_counted = !is_in_body && c->growth && l->iterations;
  segment *stored = fetch_slots(l->t, c, is_counted ? expr_mul(c->growth, l->iterations) : NULL);
  for (int i = 0; is_in_body && i < 2; i++) stored->slots[i] = c->slots[i];
  c->stored = stored;
  return compound_extended(l->t, v, v->compound->count, (segment_span){&c->stored, 1});
}

/* Returns whether the assumption held. `given` is what the body got. */
static bool revise_passage(builder *t, passage *p, const value *given, const value *result) {
  const passage before = *p;
  const region *body = t->facts->region;
  const segment_span initial = segments_of(p->model), all = segments_of(result);
  if (p->how == PASS_APPENDED && shared_segments(given, result) == given->compound->count) {
    p->form = form_covering(t, p->form, span_from(all, given->compound->count), body);
  } else if (p->how != PASS_PARTS && !p->form.dtype && are_listed_alike(initial, all)) {
    *p = (passage){PASS_LISTED, p->model, 0, initial.count, {0}};
  } else {
    item_form form = form_covering(t, form_covering(t, p->form, initial, body), all, body);
    *p = (passage){PASS_PARTS, p->model, 0, 0, form};
  }
  return p->how == before.how && forms_are_equal(&p->form, &before.form);
}

static bool revise(builder *t, carried_compound *c, value *given, value **result) {
  passage *p = &c->passage;
  const value_kind kind = value_kind_of(given);
  c->is_given_back_plain = !(value_kind_of(*result) & VALUE_OPTIONAL);
  make_kinds_equal(t, &given, result, "a carried value changes from %s to %s");
  if (value_kind_of(given) == kind) return !kind || revise_passage(t, p, given, *result);
  p->model = optional_of(t, p->model);
  if (p->how == PASS_APPENDED) p->shared = p->model->compound->count;
  return false;
}

static void append_to_slots(builder *t, carried_compound *c, const value *given, const value *result) {
  const item_form *form = &c->passage.form;
  value *parts[2];
  segments_to_parts(t, span_from(segments_of(result), given->compound->count), form,
                    c->stored->data->shape.at[0], parts);
  for (int i = 0; i < form_part_count(form); i++)
    build_append(t->b, c->slots[i], value_stored_tensor(t, parts[i]));
  const expr *growth = parts[form_part_count(form) - 1]->shape.at[0];
  c->growth = region_exports(t->facts->region, growth) ? growth : NULL;
}

static void compound_iteration(iteration *step, void *state) {
  compound_loop *l = state;
  builder *t = l->t;
  const int count = l->plan->carried_count, total = count + l->plan->stacked_count;
  value **given = ARENA_NEW(t->pool, value *, (size_t)count), **next = step->carried;
  for (int i = 0; i < count; i++) given[i] = current_value(l, &l->carried[i], &next, true);
  iteration own = *step;
  own.carried = given;
  own.results = ARENA_NEW(t->pool, value *, (size_t)total);
  l->plan->body(&own, l->plan->state);
  l->has_body = true;
  l->iterations = loop_known_iterations(l->plan, &own);
  step->continues = own.continues;
  for (int i = 0; i < count; i++) step->is_abandoned |= !revise(t, &l->carried[i], given[i], &own.results[i]);
  if (step->is_abandoned) return;
  value_list tensors = {0};
  for (int i = 0; i < count; i++) {
    if (is_stored(&l->carried[i])) append_to_slots(t, &l->carried[i], given[i], own.results[i]);
    take_apart(t, &l->carried[i].passage, own.results[i], &tensors);
  }
  for (int i = count; i < total; i++)
    VEC_PUSH(t->pool, &tensors, value_expect_kind(t, own.results[i], VALUE_TENSOR, "a scan output"));
  for (size_t i = 0; i < tensors.count; i++) step->results[i] = tensors.items[i];
}

/* NULL if an assumption had to be revised. */
static value **try_loop(compound_loop *l) {
  value_list initial = {0};
  for (int i = 0; i < l->plan->carried_count; i++) {
    if (is_stored(&l->carried[i])) start_slots(l->t, &l->carried[i]);
    take_apart(l->t, &l->carried[i].passage, l->carried[i].passage.model, &initial);
  }
  loop plan = *l->plan;
  plan.initial = initial.items;
  plan.carried_count = (int)initial.count;
  plan.body = compound_iteration;
  plan.state = l;
  return compute_loop(l->t, &plan);
}

value **compute_loop_of_any_values(builder *t, const loop *plan) {
  const int count = plan->carried_count, total = count + plan->stacked_count;
  compound_loop l = {.t = t, .plan = plan, .carried = ARENA_NEW(t->pool, carried_compound, (size_t)count)};
  for (int i = 0; i < count; i++) {
    value *initial = plan->initial[i];
    l.carried[i].passage =
        (passage){.model = initial, .shared = initial->compound ? initial->compound->count : 0};
  }
  value **next = try_loop(&l), **results = ARENA_NEW(t->pool, value *, (size_t)total);
  while (!next && l.has_body) next = try_loop(&l);
  for (int i = 0; i < count; i++) {
    results[i] = current_value(&l, &l.carried[i], &next, false);
    if (l.carried[i].is_given_back_plain) results[i] = optional_element(t, results[i]);
  }
  for (int i = count; i < total; i++) results[i] = *next++;
  return results;
}
