#include "tools/profile/generation.h"

#include "runtime/clock.h"
#include "runtime/dtype.h"
#include "tools/model/inputs.h"
#include "tools/profile/statistics.h"

#include <string.h>

enum { MEASURE_MS = 1000, MIN_ROUNDS = 3, MAX_ROUNDS = 1000, WARM_UP_TOKENS = 2 };
enum { SMALLEST_VOCABULARY = 2, TOKEN_STEP = 7919 };

/* An input other than a cache has an element for each position, of which a run takes a part. */
typedef struct conversation {
  model *started;
  const decoder_input *roles;
  tensor_list whole, fed;
} conversation;

static int64_t vocabulary_size(const model *started) {
  const model_tensor *first = started->interface.outputs;
  const int64_t last = first->axes.count ? first->axes.at[first->axes.count - 1] : 0;
  return strcasestr(first->name, "logits") && last > 0 ? last : SMALLEST_VOCABULARY;
}

static void set_element(const tw_tensor *tensor, size_t i, int64_t value) {
  const size_t width = tensor_dtype_bytes(tensor->dtype);
  if (tensor_is_float(tensor))
    tensor_set_float(tensor, i, (double)value);
  else
    memcpy((char *)tensor->data + i * width, &value, width);
}

/* A cache starts empty, and a state of a fixed size as zeros. */
static tw_tensor whole_input(const model *started, const decoder_input *roles, uint32_t position,
                             int64_t length) {
  const model_tensor *input = &started->interface.inputs[position];
  const decoder_role role = roles[position].role;
  tw_tensor tensor = {
      .dtype = input->dtype, .rank = role == ROLE_CACHE ? (int)input->axes.count : 1, .shape = {length}};
  for (int axis = 0; role == ROLE_CACHE && axis < tensor.rank; axis++) {
    const int64_t fixed = fixed_cache_size(started, roles, position, (uint32_t)axis);
    tensor.shape[axis] = fixed >= 0 ? fixed : axis == 0;
  }
  tensor.data = arena_alloc(started->pool, tensor_checked_size(started->pool, input->name, &tensor), 1);
  const int64_t vocabulary = vocabulary_size(started);
  for (int64_t i = 0; role != ROLE_CACHE && i < length; i++)
    set_element(&tensor, (size_t)i,
                role == ROLE_TOKENS      ? i * TOKEN_STEP % vocabulary
                : role == ROLE_POSITIONS ? i
                                         : role == ROLE_MASK || i > 0);
  return tensor;
}

static tw_tensor part_of(tw_tensor whole, uint32_t rank, int64_t first, int64_t count) {
  whole.byte_offset = (uint64_t)first * tensor_dtype_bytes(whole.dtype);
  whole.rank = (int)rank;
  for (int axis = 0; axis < whole.rank; axis++) whole.shape[axis] = axis == whole.rank - 1 ? count : 1;
  return whole;
}

static tw_status run_tokens(conversation *talk, int64_t past, int64_t count) {
  model *started = talk->started;
  for (size_t i = 0; i < talk->fed.count; i++) {
    const tw_tensor whole = talk->whole.items[i].tensor;
    const uint32_t rank = started->interface.inputs[i].axes.count;
    tw_tensor *fed = &talk->fed.items[i].tensor;
    switch (talk->roles[i].role) {
    case ROLE_CACHE: *fed = past ? started->results[talk->roles[i].present] : whole; break;
    case ROLE_MASK: *fed = part_of(whole, rank, 0, past + count); break;
    case ROLE_HAS_PAST: *fed = part_of(whole, rank, past, 1); break;
    default: *fed = part_of(whole, rank, past, count);
    }
  }
  return model_try_run(started, &talk->fed);
}

static tw_status run_round(conversation *talk, int64_t prompt, int64_t more, double *out_prompt_ms,
                           double *out_generation_ms) {
  const double start = clock_milliseconds();
  tw_status status = run_tokens(talk, 0, prompt);
  const double middle = clock_milliseconds();
  for (int64_t i = 0; i < more && status == TW_OK; i++) status = run_tokens(talk, prompt + i, 1);
  *out_prompt_ms = middle - start;
  *out_generation_ms = clock_milliseconds() - middle;
  return status;
}

/* Its caches grow in place, and never leave a GPU. */
static void begin_loop_session(const conversation *talk) {
  model *started = talk->started;
  started->request.session.in_place_caches = 1;
  model_begin_session(started);
  started->results = ARENA_NEW(started->pool, tw_tensor, started->interface.output_count);
  started->fed = ARENA_NEW(started->pool, tw_tensor, talk->fed.count);
  for (size_t i = 0; i < talk->fed.count; i++)
    if (talk->roles[i].role == ROLE_CACHE && strcmp(tw_session_device(started->session), "cpu") != 0)
      started->results[talk->roles[i].present].memory = TW_MEMORY_DEVICE;
}

tw_status measure_generation(model *started, const decoder_input *inputs, size_t wanted_rounds,
                             generation_rates *rates) {
  const int64_t prompt = rates->prompt.tokens, more = rates->generation.tokens;
  conversation talk = {started, inputs, blank_inputs(started), blank_inputs(started)};
  for (uint32_t i = 0; i < talk.whole.count; i++)
    talk.whole.items[i].tensor = whole_input(started, inputs, i, prompt + more);
  begin_loop_session(&talk);

  const size_t limit = wanted_rounds ? wanted_rounds : MAX_ROUNDS;
  double *prompt_ms = ARENA_NEW(started->pool, double, limit),
         *more_ms = ARENA_NEW(started->pool, double, limit);
  tw_status status =
      run_round(&talk, prompt, more < WARM_UP_TOKENS ? more : WARM_UP_TOKENS, prompt_ms, more_ms);
  const double end = clock_milliseconds() + MEASURE_MS;
  size_t rounds = 0;
  for (; status == TW_OK && rounds < limit &&
         (wanted_rounds || rounds < MIN_ROUNDS || clock_milliseconds() < end);
       rounds++)
    status = run_round(&talk, prompt, more, &prompt_ms[rounds], &more_ms[rounds]);
  if (status != TW_OK) return status;
  rates->prompt.per_second = 1e3 * (double)prompt / median_of(prompt_ms, rounds);
  rates->generation.per_second = 1e3 * (double)more / median_of(more_ms, rounds);
  return TW_OK;
}
