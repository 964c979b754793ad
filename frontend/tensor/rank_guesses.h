/* Where a rank depends on a size, as in a Squeeze without axes, the importer guesses, and the module checks
 * the guess when it runs. If the rest of the program then makes no sense, the import starts over with the
 * next combination of guesses, changing the latest first. */
#ifndef FRONTEND_TENSOR_RANK_GUESSES_H
#define FRONTEND_TENSOR_RANK_GUESSES_H

#include "frontend/tensor/value.h"

typedef struct rank_guesses {
  VEC(bool) is_unusual; /* by the order of asking; later ones are usual */
  size_t asked;
  int tries;
  /* Axes of one name get one answer. If that has mattered, the next round asks about each. */
  bool asks_each_axis, has_joined_axes;
  /* In the last rounds, declared outputs count for nothing, and a branch may be wrong. */
  bool is_lenient;
  VEC(const ir_attr *) texts, inputs;
  const char *first_node;       /* of those that the texts name */
  VEC(const char *) equal_axes; /* names */
} rank_guesses;

/* Whether to take `condition`, which is 0 or 1, for true. It gets one answer within a region. */
bool guess_condition(builder *t, const expr *condition, bool usually);
/* Records a guess for the module's descriptor, and returns the message for a run that breaks it. `assumed`
 * completes "the module assumes that". */
const char *note_assumption(builder *t, const expr *question, const char *assumed);
/* Records that some axes of this name are taken to be equal, though the graph does not demand it. */
void note_equal_axes(builder *t, const char *name);
/* Whether a guess has been made that a mismatch should be blamed on. */
static inline bool is_guessing(const builder *t) {
  return t->facts->guesses->asked && !t->facts->guesses->is_lenient;
}

/* Each attempt at the import lies between these. */
void begin_guesses(rank_guesses *guesses);
void end_guesses(rank_guesses *guesses, ir_op *entry);
/* After an attempt has failed. False if nothing is left to try. */
bool change_guesses(rank_guesses *guesses);

#endif
