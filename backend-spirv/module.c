#include "backend-spirv/module.h"

#include <spirv-tools/libspirv.h>
#include <string.h>

enum { VERSION_1_0 = 0x00010000, VERSION_1_5 = 0x00010500, HEADER_WORDS = 5, MAX_INSTRUCTION_WORDS = 0xffff };

void spirv_append(spirv_module *module, const uint32_t *words, size_t count) {
  __typeof__(module->sections[0]) *section = &module->sections[module->open_section];
  if (section->count - module->open_instruction + count > MAX_INSTRUCTION_WORDS)
    arena_fail(module->pool, TW_UNSUPPORTED, "a kernel needs a longer instruction than SPIR-V allows");
  for (size_t i = 0; i < count; i++) VEC_PUSH(module->pool, section, words[i]);
  section->items[module->open_instruction] += (uint32_t)count << SpvWordCountShift;
}

void spirv_append_string(spirv_module *module, const char *string) {
  size_t length = strlen(string), count = length / 4 + 1;
  uint32_t *words = ARENA_NEW(module->pool, uint32_t, count);
  for (size_t i = 0; i < length; i++) words[i / 4] |= (uint32_t)(uint8_t)string[i] << i % 4 * 8;
  spirv_append(module, words, count);
}

void spirv_emit(spirv_module *module, spirv_section section, SpvOp opcode, const uint32_t *words,
                size_t count) {
  module->open_section = section;
  module->open_instruction = module->sections[section].count;
  VEC_PUSH(module->pool, &module->sections[section], 1u << SpvWordCountShift | opcode);
  spirv_append(module, words, count);
}

spirv_id spirv_value(spirv_module *module, SpvOp opcode, spirv_id type, const uint32_t *words, size_t count) {
  spirv_id result = spirv_new_id(module);
  spirv_emit(module, SECTION_CODE, opcode, WORDS(type, result));
  spirv_append(module, words, count);
  return result;
}

static bool declares(const spirv_module *module, uint32_t capability) {
  for (size_t i = 1; i < module->sections[SECTION_CAPABILITIES].count; i += 2)
    if (module->sections[SECTION_CAPABILITIES].items[i] == capability) return true;
  return false;
}

bool spirv_require(spirv_module *module, SpvCapability capability) {
  if (declares(module, capability)) return false;
  spirv_emit(module, SECTION_CAPABILITIES, SpvOpCapability, WORDS(capability));
  return true;
}

void spirv_require_extension(spirv_module *module, SpvCapability capability, const char *extension) {
  if (!spirv_require(module, capability)) return;
  spirv_emit(module, SECTION_EXTENSIONS, SpvOpExtension, NULL, 0);
  spirv_append_string(module, extension);
}

/* A constant, or where `type` is 0 a type. */
static spirv_id intern(spirv_module *module, SpvOp opcode, spirv_id type, const uint32_t *words,
                       size_t count) {
  uint32_t short_key[4] = {0};
  uint32_t *key = count <= 2 ? short_key : ARENA_NEW(module->pool, uint32_t, count + 2);
  key[0] = opcode;
  key[1] = type;
  for (size_t i = 0; i < count; i++) key[i + 2] = words[i];
  size_t key_size = (count + 2) * sizeof *key;
  const spirv_id *known = map_get_bytes(&module->interned, key, key_size);
  if (known) return *known;

  spirv_id result = spirv_new_id(module);
  map_put_bytes(&module->interned, key, key_size, arena_copy(module->pool, &result, sizeof result));
  spirv_emit(module, SECTION_GLOBALS, opcode, &type, type != 0);
  spirv_append(module, &result, 1);
  spirv_append(module, words, count);
  return result;
}

spirv_id spirv_type(spirv_module *module, SpvOp opcode, const uint32_t *words, size_t count) {
  return intern(module, opcode, 0, words, count);
}

spirv_id spirv_int_type(spirv_module *module, int bits) {
  if (bits == 1) return spirv_type(module, SpvOpTypeBool, NULL, 0);
  if (bits == 8) spirv_require(module, SpvCapabilityInt8);
  if (bits == 16) spirv_require(module, SpvCapabilityInt16);
  if (bits == 64) spirv_require(module, SpvCapabilityInt64);
  return spirv_type(module, SpvOpTypeInt, WORDS(bits, 0));
}

spirv_id spirv_float_type(spirv_module *module, int bits) {
  if (bits == 16)
    spirv_require(module, module->client == FOR_VULKAN ? SpvCapabilityFloat16 : SpvCapabilityFloat16Buffer);
  if (bits == 64) spirv_require(module, SpvCapabilityFloat64);
  return spirv_type(module, SpvOpTypeFloat, WORDS(bits));
}

spirv_id spirv_vector_type(spirv_module *module, spirv_id element, int lanes) {
  if (lanes > 4) spirv_require(module, SpvCapabilityVector16);
  return lanes == 1 ? element : spirv_type(module, SpvOpTypeVector, WORDS(element, lanes));
}

spirv_id spirv_pointer_type(spirv_module *module, SpvStorageClass storage, spirv_id pointee) {
  return spirv_type(module, SpvOpTypePointer, WORDS(storage, pointee));
}

/* Structs that differ only in their decorations are different types. */
spirv_id spirv_block_type(spirv_module *module, spirv_id member, int count, int member_bytes,
                          bool is_read_only) {
  const uint32_t key[] = {SpvOpTypeStruct, member, (uint32_t)count, is_read_only};
  const spirv_id *known = map_get_bytes(&module->interned, key, sizeof key);
  if (known) return *known;
  spirv_id block = spirv_new_id(module);
  map_put_bytes(&module->interned, key, sizeof key, arena_copy(module->pool, &block, sizeof block));
  spirv_emit(module, SECTION_GLOBALS, SpvOpTypeStruct, WORDS(block));
  for (int i = 0; i < count; i++) spirv_append(module, WORDS(member));
  spirv_emit(module, SECTION_DECORATIONS, SpvOpDecorate, WORDS(block, SpvDecorationBlock));
  for (int i = 0; i < count; i++) {
    spirv_emit(module, SECTION_DECORATIONS, SpvOpMemberDecorate,
               WORDS(block, i, SpvDecorationOffset, i * member_bytes));
    if (is_read_only)
      spirv_emit(module, SECTION_DECORATIONS, SpvOpMemberDecorate, WORDS(block, i, SpvDecorationNonWritable));
  }
  return block;
}

spirv_id spirv_constant(spirv_module *module, spirv_id type, int bits, uint64_t pattern) {
  if (bits == 1) return intern(module, pattern & 1 ? SpvOpConstantTrue : SpvOpConstantFalse, type, NULL, 0);
  if (bits < 64) pattern &= (UINT64_C(1) << bits) - 1;
  uint32_t words[] = {(uint32_t)pattern, (uint32_t)(pattern >> 32)};
  return intern(module, SpvOpConstant, type, words, bits == 64 ? 2 : 1);
}

spirv_id spirv_int(spirv_module *module, int bits, int64_t value) {
  return spirv_constant(module, spirv_int_type(module, bits), bits, (uint64_t)value);
}

spirv_id spirv_global(spirv_module *module, SpvStorageClass storage, spirv_id pointee) {
  spirv_id type = spirv_pointer_type(module, storage, pointee), variable = spirv_new_id(module);
  spirv_emit(module, SECTION_GLOBALS, SpvOpVariable, WORDS(type, variable, storage));
  VEC_PUSH(module->pool, &module->globals, variable);
  return variable;
}

/* Drivers built on the Khronos translator expect a built-in to be imported under its conventional name. */
static spirv_id declare_built_in(spirv_module *module, SpvBuiltIn built_in, const char *name) {
  spirv_id triple = spirv_vector_type(module, spirv_int_type(module, spirv_id_bits(module)), 3);
  spirv_id variable = spirv_global(module, SpvStorageClassInput, triple);
  spirv_emit(module, SECTION_DECORATIONS, SpvOpDecorate, WORDS(variable, SpvDecorationBuiltIn, built_in));
  if (module->client == FOR_VULKAN) return variable;
  spirv_require(module, SpvCapabilityLinkage);
  spirv_emit(module, SECTION_DECORATIONS, SpvOpDecorate, WORDS(variable, SpvDecorationConstant));
  spirv_emit(module, SECTION_DECORATIONS, SpvOpDecorate, WORDS(variable, SpvDecorationLinkageAttributes));
  spirv_append_string(module, name);
  spirv_append(module, WORDS(SpvLinkageTypeImport));
  return variable;
}

spirv_module *spirv_create(arena *pool, spirv_client client) {
  const bool is_shader = client == FOR_VULKAN;
  spirv_module *module = ARENA_NEW(pool, spirv_module, 1);
  *module = (spirv_module){.pool = pool, .client = client, .interned = {.pool = pool}, .next_id = 1};
  spirv_require(module, is_shader ? SpvCapabilityPhysicalStorageBufferAddresses : SpvCapabilityAddresses);
  spirv_require(module, is_shader ? SpvCapabilityShader : SpvCapabilityKernel);
  module->math_instructions = spirv_new_id(module);
  spirv_emit(module, SECTION_IMPORTS, SpvOpExtInstImport, WORDS(module->math_instructions));
  spirv_append_string(module, is_shader ? "GLSL.std.450" : "OpenCL.std");
  module->workgroup_id = declare_built_in(module, SpvBuiltInWorkgroupId, "__spirv_BuiltInWorkgroupId");
  module->local_id =
      declare_built_in(module, SpvBuiltInLocalInvocationId, "__spirv_BuiltInLocalInvocationId");
  return module;
}

static void destroy_diagnostic(void *diagnostic) { spvDiagnosticDestroy(diagnostic); }

/* Older SPIRV-Tools, such as Debian 12's, reject all that they do not know. */
static bool can_validate(const spirv_module *module) {
  return !declares(module, CAPABILITY_COOPERATIVE_MATRIX) ||
         strcmp(spvOpcodeString(MATRIX_TYPE), "unknown") != 0;
}

static void validate(const spirv_module *module, const uint32_t *words, size_t count) {
  arena *pool = module->pool;
  spv_context context =
      spvContextCreate(module->client == FOR_VULKAN ? SPV_ENV_VULKAN_1_2 : SPV_ENV_OPENCL_1_2);
  if (!context) arena_fail(pool, TW_INTERNAL_ERROR, "SPIRV-Tools cannot validate for this target");
  spv_diagnostic diagnostic = NULL;
  spv_result_t result = spvValidateBinary(context, words, count, &diagnostic);
  spvContextDestroy(context);
  if (diagnostic) arena_defer(pool, destroy_diagnostic, diagnostic);
  if (result != SPV_SUCCESS)
    arena_fail(pool, TW_INTERNAL_ERROR, "internal error: invalid SPIR-V: %s",
               diagnostic ? diagnostic->error : "no reason given");
}

byte_span spirv_finish(spirv_module *module) {
  size_t count = HEADER_WORDS;
  for (int i = 0; i < SECTION_COUNT; i++) count += module->sections[i].count;
  uint32_t *words = ARENA_NEW(module->pool, uint32_t, count), *next = words + HEADER_WORDS;
  memcpy(words,
         (uint32_t[HEADER_WORDS]){SpvMagicNumber, module->client == FOR_VULKAN ? VERSION_1_5 : VERSION_1_0, 0,
                                  module->next_id, 0},
         HEADER_WORDS * sizeof *words);
  for (int i = 0; i < SECTION_COUNT; i++)
    VEC_FOR_EACH (word, &module->sections[i]) *next++ = *word;
  if (can_validate(module)) validate(module, words, count);
  return (byte_span){(const uint8_t *)words, count * sizeof *words};
}
