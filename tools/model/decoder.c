#include "tools/model/decoder.h"

#include <string.h>

enum { LEAST_CACHE_RANK = 3 };

bool is_mask_name(const char *name) { return strcasestr(name, "mask"); }

bool is_cache_name(const char *name) { return strcasestr(name, "past") || strcasestr(name, "cache"); }

static bool find_role(const model_tensor *input, decoder_role *out_role) {
  const uint32_t rank = input->axes.count;
  const bool is_integer = input->dtype == TW_INT64 || input->dtype == TW_INT32;
  if (is_mask_name(input->name)) {
    *out_role = ROLE_MASK;
    return rank == 2;
  }
  if (strcasestr(input->name, "position")) {
    *out_role = ROLE_POSITIONS;
    return is_integer && (rank == 1 || rank == 2);
  }
  if (!is_cache_name(input->name)) {
    *out_role = ROLE_TOKENS;
    return is_integer && rank == 2;
  }
  *out_role = input->dtype == TW_BOOL ? ROLE_HAS_PAST : ROLE_CACHE; /* Optimum's use_cache_branch */
  return input->dtype == TW_BOOL ? rank <= 1 : rank >= LEAST_CACHE_RANK;
}

/* "3.key", of "past_key_values.3.key" and of "present.3.key" */
static const char *from_first_digit(const char *name) { return name + strcspn(name, "0123456789"); }

/* An output of the same type that is not taken: one whose name ends alike, or else the first. */
static bool find_present(const model_interface *interface, const model_tensor *past, bool *is_taken,
                         uint32_t *out_position) {
  bool is_found = false;
  for (uint32_t i = 0; i < interface->output_count; i++) {
    const model_tensor *output = &interface->outputs[i];
    if (is_taken[i] || output->dtype != past->dtype || output->axes.count != past->axes.count ||
        !(strcasestr(output->name, "present") || is_cache_name(output->name)))
      continue;
    const bool ends_alike = strcmp(from_first_digit(output->name), from_first_digit(past->name)) == 0;
    if (!is_found || ends_alike) *out_position = i;
    is_found = true;
    if (ends_alike) break;
  }
  return is_found && (is_taken[*out_position] = true);
}

const decoder_input *find_decoder_inputs(const model *opened) {
  const model_interface *interface = &opened->interface;
  decoder_input *inputs = ARENA_NEW(opened->pool, decoder_input, interface->input_count);
  bool *is_taken = ARENA_NEW(opened->pool, bool, interface->output_count);
  uint32_t counts[ROLE_CACHE + 1] = {0};
  for (uint32_t i = 0; i < interface->input_count; i++) {
    if (!find_role(&interface->inputs[i], &inputs[i].role)) return NULL;
    if (inputs[i].role == ROLE_CACHE &&
        !find_present(interface, &interface->inputs[i], is_taken, &inputs[i].present))
      return NULL;
    counts[inputs[i].role]++;
  }
  return counts[ROLE_TOKENS] == 1 && counts[ROLE_CACHE] ? inputs : NULL;
}

int64_t fixed_cache_size(const model *opened, const decoder_input *inputs, uint32_t position, uint32_t axis) {
  const int64_t own = opened->interface.inputs[position].axes.at[axis];
  return own >= 0 ? own : opened->interface.outputs[inputs[position].present].axes.at[axis];
}
