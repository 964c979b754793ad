#include "driver/cache/compile_keys.h"

#include "runtime/dtype.h"
#include "support/build_id.h"

#if defined(TW_HAS_BACKEND_CPU) || defined(TW_HAS_BACKEND_PTX)
#include "backend-llvm/codegen.h"
#endif

#include <string.h>

static void add_strings(cache_key *key, const char *const *strings, size_t count) {
  key_add_integer(key, (int64_t)count);
  for (size_t i = 0; i < count; i++) key_add_string(key, strings[i]);
}

/* The importer has accepted it, so it is dense and in host memory. */
static void add_constant(cache_key *key, const tw_const_option *constant) {
  const tw_tensor *value = &constant->value;
  size_t bytes = tensor_dtype_bytes(value->dtype);
  for (int axis = 0; axis < value->rank; axis++) bytes *= (size_t)value->shape[axis];
  key_add_string(key, constant->input);
  key_add_integer(key, value->dtype);
  key_add_bytes(key, value->shape, (size_t)value->rank * sizeof *value->shape);
  key_add_bytes(key, bytes ? (const char *)value->data + value->byte_offset : "", bytes);
}

static void add_input_options(cache_key *key, const tw_compile_options *options) {
  key_add_integer(key, (int64_t)options->dim_count);
  for (size_t i = 0; i < options->dim_count; i++) {
    key_add_string(key, options->dims[i].name);
    key_add_integer(key, options->dims[i].min);
    key_add_integer(key, options->dims[i].max);
  }
  key_add_integer(key, (int64_t)options->shape_count);
  for (size_t i = 0; i < options->shape_count; i++) {
    key_add_string(key, options->shapes[i].input);
    key_add_string(key, options->shapes[i].shape);
  }
  key_add_integer(key, (int64_t)options->const_count);
  for (size_t i = 0; i < options->const_count; i++) add_constant(key, &options->consts[i]);
}

static void add_options(cache_key *key, const tw_compile_options *options) {
  key_add_string(key, options->precision ? options->precision : precision_name(PRECISION_F32));
  key_add_string(key, options->entry);
  add_strings(key, options->keep_f32, options->keep_f32_count);
  add_strings(key, options->keep_last, options->keep_last_count);
  add_strings(key, options->keep_outputs, options->keep_output_count);
  add_strings(key, options->disabled_passes, options->disabled_pass_count);
  add_input_options(key, options);
}

#define FIELD(name)                                                                                          \
  { offsetof(tw_compile_options, name), sizeof(__typeof__((tw_compile_options){0}.name)) }

/* A new option goes into the keys, if it changes the module, and then into this list. Until it does, setting
 * it turns the cache off. */
/* clang-format off */
static const struct {
  size_t offset, size;
} known_fields[] = {
    /* In add_options */
    FIELD(precision), FIELD(entry), FIELD(keep_f32), FIELD(keep_f32_count), FIELD(disabled_passes),
    FIELD(disabled_pass_count), FIELD(dims), FIELD(dim_count), FIELD(shapes), FIELD(shape_count),
    FIELD(consts), FIELD(const_count), FIELD(keep_last), FIELD(keep_last_count), FIELD(keep_outputs),
    FIELD(keep_output_count),
    /* Among the sources, as is any file that file_map has read by then */
    FIELD(model_data), FIELD(model_size), FIELD(plugins), FIELD(plugin_count), FIELD(tuning),
    /* As resolved */
    FIELD(targets),
    /* No part of the module */
    FIELD(size), FIELD(no_cache), FIELD(dump_folder), FIELD(explain_copies), FIELD(explain_memory),
    FIELD(explain_data), FIELD(progress), FIELD(progress_data)};
/* clang-format on */

static bool knows_every_option(const tw_compile_options *options) {
  static const uint8_t zeros[sizeof *options];
  uint8_t rest[sizeof *options];
  memcpy(rest, options, sizeof rest);
  for (size_t i = 0; i < COUNT_OF(known_fields); i++)
    memset(rest + known_fields[i].offset, 0, known_fields[i].size);
  return memcmp(rest, zeros, sizeof rest) == 0;
}

static void add_target(arena *pool, cache_key *key, const resolved_target *variant) {
  key_add_string(key, variant->machine->name);
  if (!variant->assembler) return;
  const byte_span program = file_map(pool, variant->assembler);
  key_add_bytes(key, program.data, program.size);
}

bool make_compile_keys(const ir_op *imported, const byte_spans *sources, const tw_compile_options *options,
                       const resolved_targets *targets, compile_keys *out_keys) {
  const byte_span build = own_build_id();
  if (!build.size || !knows_every_option(options)) return false;
  cache_key key = {0};
  key_add_bytes(&key, build.data, build.size);
  key_add_string(&key, imported->context->source_path); /* a text's path is in its ops' locations */
  key_add_string(&key, ir_get_string(imported, KEY_PERMITTED_PRECISION));
  key_add_integer(&key, (int64_t)sources->count);
  VEC_FOR_EACH (file, sources) key_add_bytes(&key, file->data, file->size);
  add_options(&key, options);
  out_keys->shared_ir = key;
#if defined(TW_HAS_BACKEND_CPU) || defined(TW_HAS_BACKEND_PTX)
  llvm_add_helper_to_key(imported->context->arena, &key);
#endif
  out_keys->any_target = out_keys->module = key;
  VEC_FOR_EACH (each, targets) add_target(imported->context->arena, &out_keys->module, each);
  return true;
}

cache_key target_key(arena *pool, const compile_keys *keys, const resolved_target *variant) {
  cache_key key = keys->any_target;
  add_target(pool, &key, variant);
  return key;
}
