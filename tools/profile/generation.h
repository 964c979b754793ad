/* How fast a decoder reads a prompt, and generates from it. */
#ifndef TOOLS_PROFILE_GENERATION_H
#define TOOLS_PROFILE_GENERATION_H

#include "tools/model/decoder.h"

typedef struct token_rate {
  int64_t tokens;
  double per_second; /* the median of the rounds */
} token_rate;

typedef struct generation_rates {
  token_rate prompt, generation;
} generation_rates;

/* Takes the numbers of tokens from `rates`, and fills in the rest. Each round is a prompt, in one run, and
 * then a run for each generated token. It gives the model a new session, in which a failure is left for
 * tw_session_error. */
tw_status measure_generation(model *started, const decoder_input *inputs, size_t wanted_rounds,
                             generation_rates *rates);

#endif
