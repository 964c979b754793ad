/* Which schedule to try next for each kernel shape. This knows nothing of models or devices.
 *
 * A shape's search tries each candidate value of each choice on top of its best schedule so far, and goes
 * round again for as long as that finds a better one. */
#ifndef TOOLS_TUNE_SEARCH_H
#define TOOLS_TUNE_SEARCH_H

#include "midend/schedule.h"
#include "midend/target.h"

typedef struct candidate {
  schedule_choice choice;
  int value;
} candidate;

typedef VEC(candidate) candidate_list;

typedef struct shape_search {
  const char *shape;
  double milliseconds; /* of all its dispatches, by default */
  tuned_schedule best;
  double best_ratio;           /* of its time to the default's */
  const tuned_schedule *given; /* to be tried first, or NULL */
  bool is_measured;            /* whether any schedule has had its turn */
  candidate_list candidates;
  size_t next; /* counts on through the candidates, round and round */
  VEC(tuned_schedule) tried;
} shape_search;

/* An object from the names of choices to lists of values. */
candidate_list read_candidates(arena *pool, const char *path);
/* `configured` is NULL for the built-in lists. */
shape_search start_search(arena *pool, const char *shape, const target *machine,
                          const candidate_list *configured);
/* False once there is nothing new to try. */
bool next_schedule(arena *pool, shape_search *search, tuned_schedule *out_schedule);
bool is_default(const tuned_schedule *chosen);

#endif
