/* Makes up the inputs that a tool was not given. */
#include "frontend/tensor/dtype.h"
#include "runtime/dtype.h"
#include "support/spelling.h"
#include "tools/model/decoder.h"
#include "tools/model/inputs.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

enum {
  TYPICAL_BATCH = 1,
  TYPICAL_LENGTH = 128,
  TYPICAL_IMAGE_SIDE = 224,
  TYPICAL_ITEMS = 4,
  CODE_STEPS = 64
};

/* `sizes` has one for each dimension, which is negative until it is bound. Returns the size of the axis. */
static int64_t bind_size(int64_t *sizes, int64_t axis, int64_t size) {
  if (axis >= 0) return axis;
  if (sizes[-1 - axis] < 0) sizes[-1 - axis] = size;
  return sizes[-1 - axis];
}

/* Dimensions of one name may differ, but are equal unless the user says otherwise. */
static int64_t size_of_namesake(const model_interface *interface, const int64_t *sizes, const char *name,
                                int64_t if_none) {
  for (uint32_t i = 0; i < interface->dim_count; i++)
    if (sizes[i] >= 0 && strcmp(interface->dims[i].name, name) == 0) return sizes[i];
  return if_none;
}

static void bind_dim_option(const model *opened, int64_t *sizes, tw_dim_option dim) {
  const uint32_t first = first_dim_named(&opened->interface, dim.name);
  if (first == opened->interface.dim_count) {
    string_list names = {0};
    for (uint32_t i = 0; i < first; i++) VEC_PUSH(opened->pool, &names, opened->interface.dims[i].name);
    arena_fail(opened->pool, TW_BAD_INPUT,
               "%s has no dynamic dimension '%s'; 'tilewright inspect' lists them%s", opened->request.path,
               dim.name, suggest_name(opened->pool, dim.name, names.items, names.count));
  }
  if (dim.min != dim.max)
    fail_usage(opened->pool, "--dim needs one size here, since %s is already compiled", opened->request.path);
  for (uint32_t i = first; i < opened->interface.dim_count; i++)
    if (strcmp(opened->interface.dims[i].name, dim.name) == 0) sizes[i] = dim.min;
}

static void bind_shape_items(arena *pool, int64_t *sizes, const model_tensor *input, const char *shape) {
  char *rest = arena_format(pool, "%s", shape);
  bool fits = true;
  for (uint32_t i = 0; fits && i < input->axes.count; i++) {
    const char *item = strsep(&rest, ",");
    int64_t size = 0;
    fits = item && (!read_size(item, &size) || bind_size(sizes, input->axes.at[i], size) == size);
  }
  if (!fits || (rest && *rest))
    arena_fail(pool, TW_BAD_INPUT, "input '%s' cannot have the shape %s; 'tilewright inspect' shows its own",
               input->name, shape);
}

static void bind_shape_option(const model *opened, int64_t *sizes, tw_shape_option shape) {
  string_list others = {0};
  for (uint32_t i = 0; i < opened->interface.input_count; i++) {
    const model_tensor *input = &opened->interface.inputs[i];
    if (strcmp(shape.input, input->name) == 0 || fnmatch(shape.input, input->name, 0) == 0)
      bind_shape_items(opened->pool, sizes, input, shape.shape);
    else
      VEC_PUSH(opened->pool, &others, input->name);
  }
  if (others.count == opened->interface.input_count)
    arena_fail(opened->pool, TW_BAD_INPUT, "no input matches '%s'; 'tilewright inspect' lists them%s",
               shape.input, suggest_name(opened->pool, shape.input, others.items, others.count));
}

/* GenAI's files leave the width of a past open, and only that of its present is known. */
static void bind_cache_sizes(const model *opened, int64_t *sizes) {
  const decoder_input *inputs = find_decoder_inputs(opened);
  for (uint32_t i = 0; inputs && i < opened->interface.input_count; i++) {
    const word_list axes = opened->interface.inputs[i].axes;
    for (uint32_t axis = 0; inputs[i].role == ROLE_CACHE && axis < axes.count; axis++)
      bind_size(sizes, axes.at[axis], fixed_cache_size(opened, inputs, i, axis));
  }
}

/* A decoder's mask covers its cached tokens and its new ones. Returns 0 for a model without a cache. */
static int64_t count_attended_tokens(const tensor_list *inputs) {
  const tw_tensor *cached = NULL, *fresh = NULL;
  VEC_FOR_EACH (input, inputs) {
    const bool is_cache = is_cache_name(input->name);
    if (!cached && is_cache && input->tensor.rank >= 3) cached = &input->tensor;
    if (!fresh && !is_cache && !is_mask_name(input->name) && input->tensor.rank >= 2) fresh = &input->tensor;
  }
  return cached && fresh ? cached->shape[cached->rank - 2] + fresh->shape[1] : 0;
}

static int64_t typical_size(int axis, int rank) {
  return axis <= 0 ? TYPICAL_BATCH : rank == 4 && axis >= 2 ? TYPICAL_IMAGE_SIDE : TYPICAL_LENGTH;
}

/* `last_size` is the guess for the last axis, unless it is 0. */
static void choose_shape(const model *opened, int64_t *sizes, const port *p, int64_t last_size,
                         tw_tensor *tensor) {
  const word_list axes = p->tensors->axes;
  const int rank = tensor->rank = (int)axes.count;
  for (int i = 0; i < rank; i++) {
    int64_t guess =
        last_size && i == rank - 1 ? last_size : typical_size(i - p->is_optional, rank - p->is_optional);
    const model_dim *dim = axes.at[i] < 0 ? &opened->interface.dims[-1 - axes.at[i]] : NULL;
    if (dim) guess = guess < dim->min ? dim->min : guess > dim->max ? dim->max : guess;
    if (dim) guess = size_of_namesake(&opened->interface, sizes, dim->name, guess);
    tensor->shape[i] = bind_size(sizes, axes.at[i], guess);
  }
}

static uint8_t nearest_code(data_type dtype, double real) {
  int nearest = 0;
  for (int code = 1; code < 1 << dtype_bits(dtype); code++)
    if (fabs(real_of_code(dtype, code) - real) < fabs(real_of_code(dtype, nearest) - real)) nearest = code;
  return (uint8_t)nearest;
}

/* Floats are from -1 to 1. Integers are 0 or 1, which nearly any table can look up. A mask hides nothing. */
static void fill(named_tensor *input, uint64_t state) {
  tw_tensor *tensor = &input->tensor;
  const bool is_all_ones = is_mask_name(input->name);
  size_t width = tensor_dtype_bytes(tensor->dtype), count = tensor_element_count(tensor);
  const bool is_coded = dtype_is_coded((data_type)tensor->dtype);
  uint8_t codes[2 * CODE_STEPS + 1] = {0};
  for (int i = 0; is_coded && i <= 2 * CODE_STEPS; i++)
    codes[i] = nearest_code((data_type)tensor->dtype, (double)i / CODE_STEPS - 1);
  for (size_t i = 0; i < count; i++) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    double real = is_all_ones ? 1 : (double)(state >> 40) / (1 << 23) - 1;
    if (tensor_is_float(tensor))
      tensor_set_float(tensor, i, real);
    else
      ((uint8_t *)tensor->data)[i * width] = is_coded ? codes[lround((real + 1) * CODE_STEPS)] : real >= 0;
  }
}

static void make_up_each(model *opened, int64_t *sizes, const port_list *ports, tensor_list *inputs,
                         bool takes_masks) {
  const int64_t attended = takes_masks ? count_attended_tokens(inputs) : 0;
  VEC_FOR_EACH (p, ports) {
    named_tensor *input = &inputs->items[p->position];
    if (p->is_sequence && !(input->tensor.dtype && input[1].tensor.dtype))
      arena_fail(opened->pool, TW_BAD_INPUT, "the sequence '%s' needs both its elements and its shapes",
                 input->name);
    if (input->tensor.dtype || is_mask_name(input->name) != takes_masks) continue;
    input->tensor.dtype = p->tensors->dtype;
    choose_shape(opened, sizes, p, attended, &input->tensor);
    input->tensor.data =
        arena_alloc(opened->pool, tensor_checked_size(opened->pool, input->name, &input->tensor), 1);
    fill(input, p->position + 1);
    opened->has_seeded_inputs = true;
  }
}

/* Items of one shape, which suits the most models. They are vectors if the model gives no rank. */
static void make_up_sequence(model *opened, tensor_list *inputs, const port *p) {
  named_tensor item = {p->tensors->name, {.dtype = p->tensors->dtype}};
  const int rank = p->item_shape ? cJSON_GetArraySize(p->item_shape) : 1;
  for (int axis = 0; axis < rank && axis < TW_MAX_RANK; axis++) {
    const double size = cJSON_GetNumberValue(cJSON_GetArrayItem(p->item_shape, axis));
    item.tensor.shape[item.tensor.rank++] =
        size >= 0 && size < 0x1p62 ? (int64_t)size : typical_size(axis, rank);
  }
  port_value value = {.form = GIVEN_LIST};
  for (size_t i = 0; i < TYPICAL_ITEMS; i++) {
    item.tensor.data =
        arena_alloc(opened->pool, tensor_checked_size(opened->pool, item.name, &item.tensor), 1);
    fill(&item, (p->position + 1) * TYPICAL_ITEMS + i);
    VEC_PUSH(opened->pool, &value.items, item);
  }
  set_port(opened, inputs, p, &value, "");
  opened->has_seeded_inputs = true;
}

void make_up_inputs(model *opened, tensor_list *inputs) {
  int64_t *sizes = ARENA_NEW(opened->pool, int64_t, opened->interface.dim_count);
  for (uint32_t i = 0; i < opened->interface.dim_count; i++) sizes[i] = -1;
  if (opened->is_precompiled) { /* otherwise these options have shaped the module itself */
    const tw_compile_options *options = &opened->request.options;
    for (size_t i = 0; i < options->dim_count; i++) bind_dim_option(opened, sizes, options->dims[i]);
    for (size_t i = 0; i < options->shape_count; i++) bind_shape_option(opened, sizes, options->shapes[i]);
  }
  const port_list ports = input_ports(opened);
  VEC_FOR_EACH (p, &ports)
    if (p->is_sequence && port_is_blank(inputs, p)) make_up_sequence(opened, inputs, p);
  for (size_t i = 0; i < inputs->count; i++) {
    const tw_tensor *tensor = &inputs->items[i].tensor;
    const word_list axes = opened->interface.inputs[i].axes;
    for (int axis = 0; axis < tensor->rank && axis < (int)axes.count; axis++)
      bind_size(sizes, axes.at[axis], tensor->shape[axis]);
  }
  bind_cache_sizes(opened, sizes);
  make_up_each(opened, sizes, &ports, inputs, false);
  make_up_each(opened, sizes, &ports, inputs, true); /* a mask takes its sizes from the rest */
}
