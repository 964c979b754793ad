#include "driver/compile/model_source.h"

#include "driver/compile/last_positions.h"
#include "driver/compile/metadata.h"
#include "driver/module/signature.h"
#include "frontend/linalg/arguments.h"
#include "frontend/linalg/import.h"
#include "frontend/onnx/import.h"
#include "frontend/stablehlo/dialect.h"
#include "frontend/tensor/entry.h"
#include "frontend/tosa/dialect.h"
#include "midend/text/text_form.h"
#include "runtime/dtype.h"
#include "runtime/module/format.h"
#include "runtime/session/inputs.h"
#include "support/path.h"

#define BYTECODE_MAGIC "ML\xEFR"
#define MAX_WRAPPER_BYTES (1 << 20)

static host_tensor convert_constant(arena *pool, const tw_const_option *option) {
  const tw_tensor *given = &option->value;
  if (!option->input) arena_fail(pool, TW_BAD_INPUT, "--const: an input's name is NULL");
  host_tensor tensor = {.name = option->input, .dtype = (data_type)given->dtype, .rank = given->rank};
  int64_t bytes = tensor_dtype_bytes(given->dtype);
  bool is_valid = bytes && given->rank >= 0 && given->rank <= TW_MAX_RANK && given->memory == TW_MEMORY_HOST;
  for (int axis = 0; is_valid && axis < given->rank; axis++) {
    tensor.dims[axis] = given->shape[axis];
    is_valid = given->shape[axis] >= 0 && !__builtin_mul_overflow(bytes, given->shape[axis], &bytes);
  }
  if (!is_valid || (bytes && (!given->data || !tensor_is_dense(given))))
    arena_fail(pool, TW_BAD_INPUT, "--const: the value of '%s' must be a dense tensor in host memory",
               option->input);
  tensor.data = (byte_span){bytes ? (const uint8_t *)given->data + given->byte_offset : (const uint8_t *)"",
                            (size_t)bytes};
  return tensor;
}

static input_options convert_options(arena *pool, const tw_compile_options *options) {
  host_tensor *constants = ARENA_NEW(pool, host_tensor, options->const_count);
  for (size_t i = 0; i < options->dim_count; i++)
    if (!options->dims[i].name) arena_fail(pool, TW_BAD_INPUT, "--dim: a name is NULL");
  for (size_t i = 0; i < options->shape_count; i++)
    if (!options->shapes[i].input || !options->shapes[i].shape)
      arena_fail(pool, TW_BAD_INPUT, "--shape: a string is NULL");
  for (size_t i = 0; i < options->const_count; i++)
    constants[i] = convert_constant(pool, &options->consts[i]);
  return (input_options){.dims = options->dims,
                         .dim_count = options->dim_count,
                         .shapes = options->shapes,
                         .shape_count = options->shape_count,
                         .constants = constants,
                         .constant_count = options->const_count,
                         .outputs = options->keep_outputs,
                         .output_count = options->keep_output_count};
}

static ir_op *read_onnx(ir_context *context, const char *path, byte_span bytes,
                        const tw_compile_options *options) {
  if (options->entry) arena_fail(context->arena, TW_BAD_INPUT, "%s: --entry is only for .mlir models", path);
  const input_options converted = convert_options(context->arena, options);
  return onnx_import(context, path, bytes, &converted);
}

static ir_op *find_entry(ir_op *module, const char *path, const char *name) {
  arena *pool = module->context->arena;
  ir_op_list functions = {0};
  name_list names = {0};
  VEC(bool) is_private = {0};
  IR_FOR_EACH_OP (function, module->regions[0]) {
    if (function->opcode != OP_FUNC) continue;
    const char *visibility = ir_get_string(function, KEY_SYM_VISIBILITY);
    VEC_PUSH(pool, &functions, function);
    VEC_PUSH(pool, &names, ir_get_string(function, KEY_SYM_NAME));
    VEC_PUSH(pool, &is_private, visibility && strcmp(visibility, "private") == 0);
  }
  return functions.items[choose_entry(pool, path, &names, is_private.items, name)];
}

ir_op *import_parsed_mlir(ir_op *module, const char *path, const tw_compile_options *options) {
  ir_context *context = module->context;
  ir_op *entry = find_entry(module, path, options->entry);
  model_input_list inputs = {0};
  if (options->dim_count || options->shape_count || options->const_count) {
    const input_options converted = convert_options(context->arena, options);
    inputs = mlir_bind_arguments(entry, &converted, default_dtypes);
  }
  mlir_import(entry);
  give_default_names(entry);
  mlir_drop_constant_arguments(entry, &inputs);
  return module;
}

ir_op *import_dialect(ir_context *context, const char *path, byte_span bytes,
                      const tw_compile_options *options) {
  static const dialect *const dialects[] = {&stablehlo_dialect, &tosa_dialect};
  for (size_t i = 0; i < COUNT_OF(dialects); i++) {
    if (!dialect_is_used(dialects[i], bytes)) continue;
    const input_options converted = convert_options(context->arena, options);
    return dialect_import(context, dialects[i], path, bytes, options->entry, &converted);
  }
  return NULL;
}

static ir_op *read_mlir(ir_context *context, const char *path, byte_span bytes,
                        const tw_compile_options *options) {
  if (options->keep_output_count)
    arena_fail(context->arena, TW_BAD_INPUT, "%s: --keep-output is only for ONNX models", path);
  ir_op *module = import_dialect(context, path, bytes, options);
  return module ? module : import_parsed_mlir(ir_parse(context, path, bytes), path, options);
}

static bool has_magic(byte_span bytes, size_t offset, const char *magic) {
  return bytes.size >= offset + strlen(magic) && memcmp(bytes.data + offset, magic, strlen(magic)) == 0;
}

/* What Exported.serialize() gives is a flatbuffer with no identifier, around StableHLO's bytecode. It starts
 * with the offset of its root table, and no text or ONNX file starts with so small a word. */
static bool wraps_bytecode(byte_span bytes) {
  if (bytes.size < 4 || !bytes.data[0] || bytes.data[0] % 4 || bytes.data[1] || bytes.data[2] ||
      bytes.data[3])
    return false;
  for (size_t offset = 0; offset < bytes.size && offset < MAX_WRAPPER_BYTES; offset += 4)
    if (has_magic(bytes, offset, BYTECODE_MAGIC)) return true;
  return false;
}

static void refuse_other_formats(arena *pool, const char *path, byte_span bytes) {
  if (has_magic(bytes, 0, MODULE_MAGIC))
    arena_fail(pool, TW_BAD_INPUT, "%s: this is a compiled module, not a model", path);
  if (has_magic(bytes, 0, BYTECODE_MAGIC))
    arena_fail(
        pool, TW_UNSUPPORTED,
        "%s: this is MLIR bytecode, and only text is read; save the text of JAX's Exported.mlir_module(), or "
        "convert the file with 'stablehlo-translate --deserialize' or 'mlir-opt'",
        path);
  if (wraps_bytecode(bytes))
    arena_fail(pool, TW_UNSUPPORTED,
               "%s: this is a serialized JAX export, which holds MLIR bytecode, and only text is read; save "
               "the text of "
               "jax.export.deserialize(data).mlir_module()",
               path);
  if (has_magic(bytes, 0, "HloModule "))
    arena_fail(
        pool, TW_UNSUPPORTED,
        "%s: this is XLA's HLO, and StableHLO is read; save the text of JAX's Lowered.as_text(\"stablehlo\")",
        path);
  if (has_magic(bytes, 4, "TOSA"))
    arena_fail(pool, TW_UNSUPPORTED,
               "%s: this is a TOSA flatbuffer, and only text is read; convert it with 'tosa-translate "
               "--deserialize'",
               path);
}

ir_op *read_model(ir_context *context, const char *path, const tw_compile_options *options) {
  const byte_span bytes = options->model_data ? (byte_span){options->model_data, options->model_size}
                                              : file_map(context->arena, path);
  refuse_other_formats(context->arena, path, bytes);
  const bool is_text = has_extension(path, ".mlir");
  ir_op *module =
      is_text ? read_mlir(context, path, bytes, options) : read_onnx(context, path, bytes, options);
  if (!is_text) ir_set_string(module, KEY_METADATA, describe_metadata(context->arena, bytes));
  for (size_t i = 0; i < options->keep_last_count; i++) keep_last_position(module, options->keep_last[i]);
  return module;
}
