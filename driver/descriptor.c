#include "driver/descriptor.h"

#include "runtime/dtype.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <string.h>

static _Noreturn void fail_out_of_memory(arena *pool) { arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory"); }

/* `key` is NULL in an array. The parent owns the item from here on. */
static cJSON *add(arena *pool, cJSON *parent, const char *key, cJSON *item) {
  if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)) return item;
  cJSON_Delete(item);
  fail_out_of_memory(pool);
}

/* As text, since cJSON's numbers are doubles. */
static void add_integer(arena *pool, cJSON *parent, const char *key, int64_t value) {
  add(pool, parent, key, cJSON_CreateRaw(arena_format(pool, "%" PRId64, value)));
}

static void add_if_bounded(arena *pool, cJSON *parent, const char *key, int64_t bytes) {
  if (bytes >= 0) add_integer(pool, parent, key, bytes);
}

static cJSON *add_tensor(arena *pool, cJSON *list, const model_signature *signature,
                         const signature_tensor *tensor) {
  cJSON *object = add(pool, list, NULL, cJSON_CreateObject());
  add(pool, object, "name", cJSON_CreateString(tensor->name));
  add(pool, object, "dtype", cJSON_CreateString(tensor_dtype_name(tensor->dtype)));
  cJSON *shape = add(pool, object, "shape", cJSON_CreateArray());
  for (int axis = 0; axis < tensor->type->rank; axis++) {
    const expr *size = tensor->type->dims[axis];
    const signature_dim *dim = signature_dim_of(signature, size);
    if (expr_is_constant(size))
      add_integer(pool, shape, NULL, size->constant);
    else
      add(pool, shape, NULL, dim ? cJSON_CreateString(dim->name) : cJSON_CreateNull());
  }
  return object;
}

static void add_dim(arena *pool, cJSON *dims, const signature_dim *dim) {
  cJSON *range = add(pool, dims, dim->name, cJSON_CreateObject());
  add_integer(pool, range, "min", dim->symbol->min < 0 ? 0 : dim->symbol->min);
  if (dim->symbol->max == INT64_MAX)
    add(pool, range, "max", cJSON_CreateNull());
  else
    add_integer(pool, range, "max", dim->symbol->max);
}

static void add_target(arena *pool, cJSON *list, const plan_summary *summary) {
  cJSON *object = add(pool, list, NULL, cJSON_CreateObject());
  add(pool, object, "name", cJSON_CreateString(summary->target));
  add(pool, object, "precision", cJSON_CreateString(summary->precision));
  add_integer(pool, object, "dispatches", summary->dispatches);
  add_integer(pool, object, "weight_bytes", summary->weight_bytes);
  add_if_bounded(pool, object, "arena_bytes", summary->arena_bytes);
  add_if_bounded(pool, object, "peak_live_bytes", summary->peak_live_bytes);
}

static void delete_json(void *root) { cJSON_Delete(root); }

byte_span write_descriptor(arena *pool, const model_signature *signature, const plan_summary *targets,
                           size_t target_count) {
  cJSON *root = cJSON_CreateObject();
  if (!root) fail_out_of_memory(pool);
  arena_defer(pool, delete_json, root);
  add_integer(pool, root, "format_version", MODULE_FORMAT_VERSION);
  cJSON *inputs = add(pool, root, "inputs", cJSON_CreateArray());
  VEC_FOR_EACH (input, &signature->inputs) add_tensor(pool, inputs, signature, input);
  cJSON *outputs = add(pool, root, "outputs", cJSON_CreateArray());
  VEC_FOR_EACH (output, &signature->outputs)
    add_if_bounded(pool, add_tensor(pool, outputs, signature, output), "max_bytes",
                   largest_size(ir_type_bytes(output->type)));
  cJSON *dims = add(pool, root, "dims", cJSON_CreateObject());
  VEC_FOR_EACH (dim, &signature->dims) add_dim(pool, dims, *dim);
  cJSON *variants = add(pool, root, "targets", cJSON_CreateArray());
  for (size_t i = 0; i < target_count; i++) add_target(pool, variants, &targets[i]);
  char *json = cJSON_PrintUnformatted(root);
  if (!json) fail_out_of_memory(pool);
  arena_defer(pool, cJSON_free, json);
  return (byte_span){(const uint8_t *)json, strlen(json)};
}
