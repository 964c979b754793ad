#include "frontend/tensor/rank_guesses.h"

#include "frontend/tensor/read_back.h"
#include "frontend/tensor/region.h"
#include "frontend/tensor/sizes.h"
#include "frontend/tensor/tied_sizes.h"

#include <string.h>

enum { MAX_TRIES_PER_ROUND = 32 };

bool guess_condition(builder *t, const expr *condition, bool usually) {
  static const bool answers[] = {false, true};
  rank_guesses *guesses = t->facts->guesses;
  const expr *question = guesses->asks_each_axis ? condition : size_by_names(t, condition);
  if (expr_is_constant(question)) question = condition;
  guesses->has_joined_axes |= question != condition;
  const bool *answer = map_get(&t->facts->answers, question);
  if (answer) return *answer;
  if (guesses->asked == guesses->is_unusual.count) VEC_PUSH(t->pool, &guesses->is_unusual, false);
  const bool holds = usually != guesses->is_unusual.items[guesses->asked++];
  region_learn(t, &t->facts->answers, question, &answers[holds]);
  region_learn(t, &t->facts->answers, expr_sub(size_of(t, 1), question), &answers[!holds]);
  return holds;
}

const char *note_assumption(builder *t, const expr *question, const char *assumed) {
  rank_guesses *guesses = t->facts->guesses;
  const char *input = input_behind(t, question);
  if (!guesses->first_node) guesses->first_node = t->b->location;
  VEC_PUSH(t->pool, &guesses->texts,
           attr_string(t->b->context, arena_format(t->pool, "node '%s': %s", t->b->location, assumed)));
  VEC_PUSH(t->pool, &guesses->inputs, attr_string(t->b->context, input ? input : ""));
  return arena_format(t->pool, "the rank of its result varies, and the module assumes that %s; %s", assumed,
                      input ? arena_format(t->pool, "compile with --const for the input '%s'", input)
                            : "compile with --dim for the sizes of this run");
}

void note_equal_axes(builder *t, const char *name) {
  VEC_FOR_EACH (known, &t->facts->guesses->equal_axes)
    if (strcmp(*known, name) == 0) return;
  VEC_PUSH(t->pool, &t->facts->guesses->equal_axes, name);
}

void begin_guesses(rank_guesses *guesses) {
  guesses->asked = guesses->texts.count = guesses->inputs.count = 0;
  guesses->first_node = NULL;
}

void end_guesses(rank_guesses *guesses, ir_op *entry) {
  ir_context *context = entry->context;
  VEC_FOR_EACH (name, &guesses->equal_axes) {
    const char *assumed =
        arena_format(context->arena, "axes named '%s' are equal where sizes are computed from them", *name);
    VEC_PUSH(context->arena, &guesses->texts, attr_string(context, assumed));
    VEC_PUSH(context->arena, &guesses->inputs, attr_string(context, ""));
  }
  const int count = (int)guesses->texts.count;
  if (!count) return;
  ir_set_attr(entry, KEY_ASSUMPTIONS, attr_array(entry->context, guesses->texts.items, count));
  ir_set_attr(entry, KEY_ASSUMED_INPUTS, attr_array(entry->context, guesses->inputs.items, count));
}

bool change_guesses(rank_guesses *guesses) {
  size_t count = ++guesses->tries < MAX_TRIES_PER_ROUND ? guesses->asked : 0;
  while (count && guesses->is_unusual.items[count - 1]) count--;
  guesses->is_unusual.count = count;
  if (count) return guesses->is_unusual.items[count - 1] = true;
  guesses->tries = 0;
  guesses->asks_each_axis = guesses->has_joined_axes;
  guesses->has_joined_axes = false;
  if (guesses->asks_each_axis) return true;
  if (guesses->is_lenient) return false;
  return guesses->is_lenient = true;
}
