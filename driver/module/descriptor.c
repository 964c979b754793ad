#include "driver/module/descriptor.h"

#include "driver/module/json_writer.h"
#include "driver/module/targets.h"
#include "runtime/dtype.h"

static void add_if_bounded(arena *pool, cJSON *parent, const char *key, int64_t bytes) {
  if (bytes >= 0) json_add_integer(pool, parent, key, bytes);
}

static void add_item_shape(arena *pool, cJSON *object, const signature_tensor *sequence) {
  cJSON *shape = json_add(pool, object, "item_shape", cJSON_CreateArray());
  for (int axis = 0; axis < sequence->item_rank; axis++) {
    if (sequence->item_sizes[axis]->integer < 0)
      json_add(pool, shape, NULL, cJSON_CreateNull());
    else
      json_add_integer(pool, shape, NULL, sequence->item_sizes[axis]->integer);
  }
}

static cJSON *add_tensor(arena *pool, cJSON *list, const model_signature *signature,
                         const signature_tensor *tensor) {
  cJSON *object = json_add(pool, list, NULL, cJSON_CreateObject());
  json_add(pool, object, "name", cJSON_CreateString(tensor->name));
  json_add(pool, object, "dtype", cJSON_CreateString(tensor_dtype_name(tensor->dtype)));
  cJSON *shape = json_add(pool, object, "shape", cJSON_CreateArray());
  for (int axis = 0; axis < tensor->type->rank; axis++) {
    const expr *size = tensor->type->dims[axis];
    const char *name = signature_name_of(signature, size);
    if (expr_is_constant(size))
      json_add_integer(pool, shape, NULL, size->constant);
    else
      json_add(pool, shape, NULL, name ? cJSON_CreateString(name) : cJSON_CreateNull());
  }
  if (tensor->kind & VALUE_OPTIONAL) json_add(pool, object, "optional", cJSON_CreateTrue());
  if (tensor->kind & VALUE_SEQUENCE) json_add(pool, object, "sequence", cJSON_CreateTrue());
  if (tensor->item_rank >= 0) add_item_shape(pool, object, tensor);
  return object;
}

static void add_dim(arena *pool, cJSON *dims, const signature_dim *dim) {
  cJSON *range = json_add(pool, dims, dim->name, cJSON_CreateObject());
  json_add_integer(pool, range, "min", dim->symbol->min < 0 ? 0 : dim->symbol->min);
  if (dim->symbol->max == INT64_MAX)
    json_add(pool, range, "max", cJSON_CreateNull());
  else
    json_add_integer(pool, range, "max", dim->symbol->max);
}

static void add_assumptions(arena *pool, cJSON *root, const model_signature *signature) {
  const ir_attr *inputs = signature->assumed_inputs;
  cJSON *list = json_add(pool, root, "assumptions", cJSON_CreateArray());
  for (int i = 0; i < signature->assumptions->count; i++) {
    cJSON *object = json_add(pool, list, NULL, cJSON_CreateObject());
    json_add_string(pool, object, "text", signature->assumptions->items[i]->string);
    if (inputs && i < inputs->count && *inputs->items[i]->string)
      json_add(pool, object, "input", cJSON_CreateString(inputs->items[i]->string));
  }
}

static void add_target(arena *pool, cJSON *list, const plan_summary *summary) {
  cJSON *object = json_add(pool, list, NULL, cJSON_CreateObject());
  json_add(pool, object, "name", cJSON_CreateString(summary->target));
  json_add(pool, object, "precision", cJSON_CreateString(summary->precision));
  cJSON *unused = NULL;
  for (precision each = 0; each < PRECISION_COUNT; each++) {
    if (!summary->unused[each]) continue;
    if (!unused) unused = json_add(pool, object, "unused_precisions", cJSON_CreateObject());
    json_add_string(pool, unused, precision_name(each), summary->unused[each]);
  }
  json_add_integer(pool, object, "dispatches", summary->dispatches);
  json_add_integer(pool, object, "weight_bytes", summary->weight_bytes);
  add_if_bounded(pool, object, "arena_bytes", summary->arena_bytes);
  add_if_bounded(pool, object, "peak_live_bytes", summary->peak_live_bytes);
}

/* It is copied as text, since parsing would round its integers and end its strings at a NUL. */
static void add_metadata(arena *pool, cJSON *root, const char *metadata) {
  cJSON *parsed = cJSON_ParseWithOpts(metadata, NULL, true);
  const bool is_object = cJSON_IsObject(parsed);
  cJSON_Delete(parsed);
  if (!is_object) arena_fail(pool, TW_BAD_INPUT, "tw.metadata must hold a JSON object");
  json_add(pool, root, "metadata", cJSON_CreateRaw(json_as_utf8(pool, metadata)));
}

byte_span write_descriptor(arena *pool, const model_signature *signature, const char *metadata,
                           const plan_summary *targets, size_t target_count) {
  cJSON *root = json_create(pool);
  json_add_integer(pool, root, "format_version", MODULE_FORMAT_VERSION);
  cJSON *inputs = json_add(pool, root, "inputs", cJSON_CreateArray());
  VEC_FOR_EACH (input, &signature->inputs) add_tensor(pool, inputs, signature, input);
  cJSON *outputs = json_add(pool, root, "outputs", cJSON_CreateArray());
  VEC_FOR_EACH (output, &signature->outputs) {
    cJSON *object = add_tensor(pool, outputs, signature, output);
    add_if_bounded(pool, object, "max_bytes", largest_size(ir_type_bytes(output->type)));
    const char *past = NULL;
    for (size_t i = 0; !past && i < target_count; i++)
      past = targets[i].pasts[output - signature->outputs.items];
    if (past) json_add(pool, object, "past", cJSON_CreateString(past));
  }
  cJSON *dims = json_add(pool, root, "dims", cJSON_CreateObject());
  VEC_FOR_EACH (dim, &signature->dims)
    if ((*dim)->first == *dim) add_dim(pool, dims, *dim);
  if (signature->assumptions) add_assumptions(pool, root, signature);
  cJSON *variants = json_add(pool, root, "targets", cJSON_CreateArray());
  for (size_t i = 0; i < target_count; i++) add_target(pool, variants, &targets[i]);
  if (metadata) add_metadata(pool, root, metadata);
  return json_print(pool, root);
}
