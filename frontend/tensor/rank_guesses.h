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
  /* In the second round, declared outputs count for nothing, and a branch may be wrong. */
  bool is_lenient;
  VEC(const ir_attr *) texts, inputs;
  VEC(const char *) equal_axes; /* names */
} rank_guesses;

/* Whether to take the usual way. The same `question` gets the same answer within a region. */
bool guess_usual(builder *t, const expr *question);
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
