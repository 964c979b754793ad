/* Continues a list of tokens greedily, with a language model that was compiled into libchat.so.
 *
 *   generate COUNT TOKEN...
 *
 * The model has f32 logits and an f32 cache, under the names that most exporters give them. */
#include "libchat.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 8192, MAX_TENSORS = 512 };

static int64_t tokens[MAX_TOKENS], mask[MAX_TOKENS], positions[MAX_TOKENS];
static tw_tensor inputs[MAX_TENSORS], outputs[MAX_TENSORS];
static void *zeros[MAX_TENSORS];
static const cJSON *input_list, *output_list;

static _Noreturn void fail(const char *message, const char *detail) {
  fprintf(stderr, "%s%s\n", message, detail);
  exit(EXIT_FAILURE);
}

static const char *name_of(const cJSON *tensor) { return cJSON_GetObjectItem(tensor, "name")->valuestring; }

static int find_output(const char *start, const char *rest) {
  int position = 0;
  for (const cJSON *output = output_list->child; output; output = output->next, position++)
    if (strncmp(name_of(output), start, strlen(start)) == 0 &&
        strcmp(name_of(output) + strlen(start), rest) == 0)
      return position;
  fail("the model lacks an output: ", start);
}

/* [batch, heads, positions, width]. It has no positions, unless a sliding window fixes their number. */
static tw_tensor first_cache(int present) {
  const cJSON *shape = cJSON_GetObjectItem(cJSON_GetArrayItem(output_list, present), "shape");
  if (cJSON_GetArraySize(shape) != 4) fail("a cache must have four axes", "");
  tw_tensor cache = {.dtype = TW_FLOAT32, .rank = 4, .shape = {1}};
  for (int axis = 1; axis < 4; axis++) cache.shape[axis] = cJSON_GetArrayItem(shape, axis)->valueint;
  cache.data = zeros[present] =
      calloc((size_t)(cache.shape[1] * cache.shape[2] * cache.shape[3]), sizeof(float));
  return cache;
}

static tw_tensor row_of(int64_t *elements, int count) {
  return (tw_tensor){.data = elements, .dtype = TW_INT64, .rank = 2, .shape = {1, count}};
}

/* The library's own memory holds each output until the next run returns, so a present can be its past. */
static tw_tensor input_named(const char *name, int past, int total) {
  static const char cache[] = "past_key_values";
  if (strcmp(name, "input_ids") == 0) return row_of(tokens + past, total - past);
  if (strcmp(name, "position_ids") == 0) return row_of(positions + past, total - past);
  if (strcmp(name, "attention_mask") == 0) return row_of(mask, total);
  if (strncmp(name, cache, strlen(cache)) != 0) fail("the model has an unknown input: ", name);
  const int present = find_output("present", name + strlen(cache));
  return past ? outputs[present] : first_cache(present);
}

/* Reads the tokens from `past` up to `total`, and returns the likeliest one to follow. */
static int64_t predict(int past, int total) {
  size_t count = 0;
  for (const cJSON *input = input_list->child; input; input = input->next)
    inputs[count++] = input_named(name_of(input), past, total);
  if (chat_infer(inputs, count, outputs, (size_t)cJSON_GetArraySize(output_list)) != TW_OK)
    fail(chat_error(), "");

  const tw_tensor *logits = &outputs[find_output("logits", "")];
  if (logits->dtype != TW_FLOAT32 || logits->rank != 3) fail("the logits must be f32, with three axes", "");
  const int64_t vocabulary = logits->shape[2];
  const float *last =
      (const float *)((char *)logits->data + logits->byte_offset) + (logits->shape[1] - 1) * vocabulary;
  int64_t best = 0;
  for (int64_t token = 1; token < vocabulary; token++)
    if (last[token] > last[best]) best = token;
  return best;
}

int main(int word_count, char **words) {
  const int prompt = word_count - 2;
  const long wanted = prompt > 0 ? strtol(words[1], NULL, 10) : 0;
  if (wanted < 1 || wanted > MAX_TOKENS - prompt) fail("usage: generate COUNT TOKEN...", "");
  for (int i = 0; i < prompt; i++) tokens[i] = strtol(words[2 + i], NULL, 10);
  for (int i = 0; i < MAX_TOKENS; i++) mask[i] = 1, positions[i] = i;

  const tw_session_options options = {.size = sizeof options, .in_place_caches = 1};
  if (chat_init(&options) != TW_OK) fail(chat_error(), "");
  cJSON *descriptor = cJSON_Parse(chat_descriptor());
  input_list = cJSON_GetObjectItem(descriptor, "inputs");
  output_list = cJSON_GetObjectItem(descriptor, "outputs");
  if (!descriptor || cJSON_GetArraySize(input_list) > MAX_TENSORS ||
      cJSON_GetArraySize(output_list) > MAX_TENSORS)
    fail("cannot read the descriptor", "");

  for (int past = 0, total = prompt; total < prompt + wanted; past = total++) {
    tokens[total] = predict(past, total);
    printf("%s%lld", past ? " " : "", (long long)tokens[total]);
    fflush(stdout);
  }
  puts("");
  for (int i = 0; i < MAX_TENSORS; i++) free(zeros[i]);
  cJSON_Delete(descriptor);
  return 0;
}
