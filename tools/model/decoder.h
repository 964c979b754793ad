/* Recognizes a language model that takes tokens and a KV cache, by the names that exporters give its inputs.
 */
#ifndef TOOLS_MODEL_DECODER_H
#define TOOLS_MODEL_DECODER_H

#include "tools/model/model.h"

typedef enum { ROLE_TOKENS, ROLE_MASK, ROLE_POSITIONS, ROLE_HAS_PAST, ROLE_CACHE } decoder_role;

typedef struct decoder_input {
  decoder_role role;
  uint32_t present; /* of a cache: the output that the next run takes as this input */
} decoder_input;

bool is_mask_name(const char *name);
bool is_cache_name(const char *name);
/* One for each input, or NULL if the model is no decoder. */
const decoder_input *find_decoder_inputs(const model *opened);
/* The size of a cache's axis, where the model fixes it in the input or in its present. Otherwise negative. */
int64_t fixed_cache_size(const model *opened, const decoder_input *inputs, uint32_t position, uint32_t axis);

#endif
