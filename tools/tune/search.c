#include "tools/tune/search.h"

#include "driver/compile/tuning_file.h"

#include <string.h>

enum { MAX_VALUES = 7 };

typedef struct built_in {
  bool is_cooperative, is_attention;
  schedule_choice choice;
  int values[MAX_VALUES]; /* ends with 0 */
} built_in;

/* What tends to matter most comes first. */
static const built_in built_ins[] = {
    {false, false, CHOICE_WINOGRAD, {1, 2, 4}},
    {false, false, CHOICE_BLOCK_DEPTH, {128, 256, 512, 1024}},
    {false, false, CHOICE_BLOCK_ROWS, {48, 96, 192, 384}},
    {false, false, CHOICE_BLOCK_COLUMNS, {32, 64, 128, 256, 512}},
    {false, false, CHOICE_TILE_ROWS, {4, 5, 8}},
    {false, true, CHOICE_BLOCK_ROWS, {36, 66, 132, 264}},
    {false, true, CHOICE_BLOCK_COLUMNS, {64, 128, 512}},
    {true, false, CHOICE_SPLIT_K, {1, 2, 4, 8, 16}},
    {true, false, CHOICE_TILE_ROWS, {16, 32, 64, 128}},
    {true, false, CHOICE_TILE_COLUMNS, {32, 64, 128, 256}},
    {true, false, CHOICE_CLUSTER, {1, 2}},
    {true, false, CHOICE_BULK_STORES, {1, 2}},
    {true, false, CHOICE_STAGES, {2, 3, 4, 5}},
    {true, false, CHOICE_BLOCK_DEPTH, {16, 32, 64}},
    {true, true, CHOICE_TILE_ROWS, {16, 32, 64, 128}},
    {true, true, CHOICE_TILE_COLUMNS, {16, 32, 64}},
};

candidate_list read_candidates(arena *pool, const char *path) {
  const cJSON *root = parse_json_object(pool, path, file_map(pool, path)), *values = NULL, *value = NULL;
  candidate_list candidates = {0};
  cJSON_ArrayForEach (values, root) {
    const schedule_choice choice = read_choice(pool, path, values->string);
    if (!cJSON_IsArray(values))
      arena_fail(pool, TW_BAD_INPUT, "%s: '%s' must be a list", path, values->string);
    cJSON_ArrayForEach (value, values)
      VEC_PUSH(pool, &candidates, (candidate){choice, read_choice_value(pool, path, choice, value)});
  }
  return candidates;
}

static bool is_kind(const char *shape, const char *kind) { return strncmp(shape, kind, strlen(kind)) == 0; }

shape_search start_search(arena *pool, const char *shape, const target *machine,
                          const candidate_list *configured) {
  shape_search search = {.shape = shape, .best_ratio = 1};
  VEC_PUSH(pool, &search.tried, search.best);
  for (const built_in *list = built_ins; list < built_ins + COUNT_OF(built_ins); list++) {
    if (list->is_cooperative != machine->is_cooperative || list->is_attention != is_kind(shape, "attention"))
      continue;
    if (list->choice == CHOICE_WINOGRAD && !is_kind(shape, "conv3x3")) continue;
    if ((list->choice == CHOICE_CLUSTER || list->choice == CHOICE_BULK_STORES) && !machine->matrix_group)
      continue;
    for (const int *value = list->values; !configured && *value; value++)
      VEC_PUSH(pool, &search.candidates, (candidate){list->choice, *value});
    for (size_t i = 0; configured && i < configured->count; i++)
      if (configured->items[i].choice == list->choice)
        VEC_PUSH(pool, &search.candidates, configured->items[i]);
  }
  return search;
}

static bool take_if_new(arena *pool, shape_search *search, const tuned_schedule *wanted) {
  VEC_FOR_EACH (tried, &search->tried)
    if (memcmp(tried, wanted, sizeof *wanted) == 0) return false;
  VEC_PUSH(pool, &search->tried, *wanted);
  return true;
}

bool next_schedule(arena *pool, shape_search *search, tuned_schedule *out_schedule) {
  if (search->given && take_if_new(pool, search, search->given)) {
    *out_schedule = *search->given;
    return true;
  }
  for (size_t i = 0; i < search->candidates.count; i++) {
    const candidate *change = &search->candidates.items[search->next++ % search->candidates.count];
    *out_schedule = search->best;
    out_schedule->choices[change->choice] = change->value;
    if (take_if_new(pool, search, out_schedule)) return true;
  }
  return false;
}

bool is_default(const tuned_schedule *chosen) {
  return memcmp(chosen, &(tuned_schedule){0}, sizeof *chosen) == 0;
}
