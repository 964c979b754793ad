/* Makes up the inputs that `bench` or `verify` was not given. */
#include "driver/module/json_writer.h"
#include "runtime/dtype.h"
#include "support/hash_map.h"
#include "support/spelling.h"
#include "tools/cli/inputs.h"

#include <fnmatch.h>
#include <string.h>

enum { TYPICAL_BATCH = 1, TYPICAL_LENGTH = 128, TYPICAL_IMAGE_SIDE = 224 };

/* Sizes by the name of their dimension. */
static void bind_size(hash_map *sizes, const cJSON *dim, int64_t size) {
  if (cJSON_IsString(dim) && !map_get_string(sizes, dim->valuestring))
    map_put_string(sizes, dim->valuestring, arena_copy(sizes->pool, &size, sizeof size));
}

static const cJSON *shape_of(const cJSON *input) { return cJSON_GetObjectItemCaseSensitive(input, "shape"); }

/* Among the keys of an object, or the names of a list's items. */
static const char *suggest_from(arena *pool, const char *typed, const cJSON *known) {
  string_list names = {0};
  const cJSON *item = NULL;
  cJSON_ArrayForEach (item, known)
    VEC_PUSH(pool, &names, item->string ? item->string : descriptor_string(item, "name"));
  return suggest_name(pool, typed, names.items, names.count);
}

static void bind_dim_option(arguments *given, const model *opened, hash_map *sizes, tw_dim_option dim) {
  if (!cJSON_GetObjectItemCaseSensitive(opened->dims, dim.name))
    arena_fail(opened->pool, TW_BAD_INPUT,
               "%s has no dynamic dimension '%s'; 'tilewright inspect' lists them%s", given->file, dim.name,
               suggest_from(opened->pool, dim.name, opened->dims));
  if (dim.min != dim.max)
    usage_fail(given, "--dim needs one size here, since %s is already compiled", given->file);
  map_put_string(sizes, dim.name, arena_copy(sizes->pool, &dim.min, sizeof dim.min));
}

static void bind_shape_items(const model *opened, hash_map *sizes, const cJSON *input, const char *shape) {
  char *rest = arena_format(opened->pool, "%s", shape);
  bool fits = true;
  const cJSON *dim = NULL;
  cJSON_ArrayForEach (dim, shape_of(input)) {
    const char *item = strsep(&rest, ",");
    int64_t size = 0;
    fits = fits && item;
    if (!item || !read_size(item, &size)) continue;
    bind_size(sizes, dim, size);
    const int64_t *bound = cJSON_IsString(dim) ? map_get_string(sizes, dim->valuestring) : NULL;
    fits = fits && (bound ? *bound == size : json_integer(dim) == size);
  }
  if (!fits || (rest && *rest))
    arena_fail(opened->pool, TW_BAD_INPUT,
               "input '%s' cannot have the shape %s; 'tilewright inspect' shows its own",
               descriptor_string(input, "name"), shape);
}

static void bind_shape_option(const model *opened, hash_map *sizes, tw_shape_option shape) {
  bool is_used = false;
  const cJSON *input = NULL;
  cJSON_ArrayForEach (input, opened->inputs) {
    const char *name = descriptor_string(input, "name");
    if (strcmp(shape.input, name) != 0 && fnmatch(shape.input, name, 0) != 0) continue;
    bind_shape_items(opened, sizes, input, shape.shape);
    is_used = true;
  }
  if (!is_used)
    arena_fail(opened->pool, TW_BAD_INPUT, "no input matches '%s'; 'tilewright inspect' lists them%s",
               shape.input, suggest_from(opened->pool, shape.input, opened->inputs));
}

static bool is_mask(const named_tensor *input) { return strcasestr(input->name, "mask") != NULL; }

/* A decoder's mask covers its cached tokens and its new ones. Returns 0 for a model without a cache. */
static int64_t count_attended_tokens(const tensor_list *inputs) {
  const tw_tensor *cached = NULL, *fresh = NULL;
  VEC_FOR_EACH (input, inputs) {
    const bool is_cache = strcasestr(input->name, "past") || strcasestr(input->name, "cache");
    if (!cached && is_cache && input->tensor.rank >= 3) cached = &input->tensor;
    if (!fresh && !is_cache && !is_mask(input) && input->tensor.rank >= 2) fresh = &input->tensor;
  }
  return cached && fresh ? cached->shape[cached->rank - 2] + fresh->shape[1] : 0;
}

static int64_t typical_size(int axis, int rank) {
  return axis == 0 ? TYPICAL_BATCH : rank == 4 && axis >= 2 ? TYPICAL_IMAGE_SIDE : TYPICAL_LENGTH;
}

static int64_t keep_in_bounds(const model *opened, const cJSON *dim, int64_t guess) {
  const cJSON *range =
      cJSON_IsString(dim) ? cJSON_GetObjectItemCaseSensitive(opened->dims, dim->valuestring) : NULL;
  const int64_t min = json_integer(cJSON_GetObjectItemCaseSensitive(range, "min"));
  const cJSON *max = cJSON_GetObjectItemCaseSensitive(range, "max");
  return guess < min ? min : cJSON_IsNumber(max) && guess > json_integer(max) ? json_integer(max) : guess;
}

/* `last_size` is the guess for the last axis, unless it is 0. */
static void choose_shape(const model *opened, hash_map *sizes, const cJSON *input, int64_t last_size,
                         tw_tensor *tensor) {
  int rank = cJSON_GetArraySize(shape_of(input));
  for (; tensor->rank < rank && tensor->rank < TW_MAX_RANK; tensor->rank++) {
    const cJSON *dim = cJSON_GetArrayItem(shape_of(input), tensor->rank);
    const int64_t guess =
        last_size && tensor->rank == rank - 1 ? last_size : typical_size(tensor->rank, rank);
    int64_t size = cJSON_IsNumber(dim) ? json_integer(dim) : keep_in_bounds(opened, dim, guess);
    bind_size(sizes, dim, size);
    tensor->shape[tensor->rank] =
        cJSON_IsString(dim) ? *(int64_t *)map_get_string(sizes, dim->valuestring) : size;
  }
}

/* Floats lie in [-1, 1). Integers are 0 or 1, which nearly any table can look up. A mask hides nothing. */
static void fill(named_tensor *input, uint64_t state) {
  tw_tensor *tensor = &input->tensor;
  const bool is_all_ones = is_mask(input);
  size_t width = tensor_dtype_bytes(tensor->dtype), count = tensor_element_count(tensor);
  for (size_t i = 0; i < count; i++) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    double real = is_all_ones ? 1 : (double)(state >> 40) / (1 << 23) - 1;
    if (tensor_is_float(tensor))
      tensor_set_float(tensor, i, real);
    else
      ((uint8_t *)tensor->data)[i * width] = real >= 0;
  }
}

static void make_up_each(model *opened, hash_map *sizes, tensor_list *inputs, bool takes_masks) {
  const int64_t attended = takes_masks ? count_attended_tokens(inputs) : 0;
  for (size_t i = 0; i < inputs->count; i++) {
    named_tensor *input = &inputs->items[i];
    if (input->tensor.dtype || is_mask(input) != takes_masks) continue;
    const cJSON *described = cJSON_GetArrayItem(opened->inputs, (int)i);
    input->tensor.dtype = described_dtype(opened, described);
    choose_shape(opened, sizes, described, attended, &input->tensor);
    input->tensor.data =
        arena_alloc(opened->pool, tensor_checked_size(opened->pool, input->name, &input->tensor), 1);
    fill(input, i + 1);
    opened->has_seeded_inputs = true;
  }
}

void make_up_inputs(arguments *given, model *opened, tensor_list *inputs) {
  hash_map sizes = {.pool = opened->pool};
  if (opened->is_precompiled) { /* otherwise these flags have shaped the module itself */
    tw_compile_options options = compile_options_from(given);
    for (size_t i = 0; i < options.dim_count; i++) bind_dim_option(given, opened, &sizes, options.dims[i]);
    for (size_t i = 0; i < options.shape_count; i++) bind_shape_option(opened, &sizes, options.shapes[i]);
  }
  for (size_t i = 0; i < inputs->count; i++) {
    const tw_tensor *tensor = &inputs->items[i].tensor;
    const cJSON *shape = shape_of(cJSON_GetArrayItem(opened->inputs, (int)i));
    for (int axis = 0; axis < tensor->rank; axis++)
      bind_size(&sizes, cJSON_GetArrayItem(shape, axis), tensor->shape[axis]);
  }
  make_up_each(opened, &sizes, inputs, false);
  make_up_each(opened, &sizes, inputs, true); /* a mask takes its sizes from the rest */
}
