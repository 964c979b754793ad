/* Writes a SPIR-V module, 1.0 for OpenCL or 1.5 for Vulkan: a word array per section, with types and
 * constants interned, and capabilities declared by whatever needs them. */
#ifndef BACKEND_SPIRV_MODULE_H
#define BACKEND_SPIRV_MODULE_H

#include "support/file.h"
#include "support/hash_map.h"
#include "support/vec.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/OpenCL.std.h>
#include <spirv/unified1/spirv.h>

typedef uint32_t spirv_id;

/* Of SPV_KHR_cooperative_matrix, which is newer than Debian 12's headers. */
enum {
  CAPABILITY_COOPERATIVE_MATRIX = 6022,
  MATRIX_TYPE = 4456,
  MATRIX_LOAD = 4457,
  MATRIX_STORE = 4458,
  MATRIX_MULTIPLY_ADD = 4459
};

typedef enum { FOR_OPENCL, FOR_VULKAN } spirv_client;

/* In the order of the file. */
typedef enum {
  SECTION_CAPABILITIES,
  SECTION_EXTENSIONS,
  SECTION_IMPORTS,
  SECTION_MEMORY_MODEL,
  SECTION_ENTRY_POINTS,
  SECTION_EXECUTION_MODES,
  SECTION_DECORATIONS,
  SECTION_GLOBALS,
  SECTION_CODE,
  SECTION_COUNT
} spirv_section;

typedef struct spirv_module {
  arena *pool;
  spirv_client client;
  VEC(uint32_t) sections[SECTION_COUNT];
  size_t open_instruction; /* where the last one that was begun starts in its section */
  spirv_section open_section;
  hash_map interned;
  spirv_id next_id;
  spirv_id math_instructions; /* OpenCL.std or GLSL.std.450 */
  spirv_id workgroup_id, local_id;
  VEC(spirv_id) globals; /* variables outside the function */
} spirv_module;

/* Expands to the two arguments `words, count`. */
#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

spirv_module *spirv_create(arena *pool, spirv_client client);
/* Fails unless the module is valid for Vulkan 1.2, or for OpenCL 1.2 with cl_khr_il_program. */
byte_span spirv_finish(spirv_module *module);

/* Of the components of workgroup_id and local_id. */
static inline int spirv_id_bits(const spirv_module *module) { return module->client == FOR_VULKAN ? 32 : 64; }
static inline spirv_id spirv_new_id(spirv_module *module) { return module->next_id++; }
void spirv_emit(spirv_module *module, spirv_section section, SpvOp opcode, const uint32_t *words,
                size_t count);
/* These two extend the instruction that was emitted last. */
void spirv_append(spirv_module *module, const uint32_t *words, size_t count);
void spirv_append_string(spirv_module *module, const char *string);
/* An instruction of the current function that has a result. */
spirv_id spirv_value(spirv_module *module, SpvOp opcode, spirv_id type, const uint32_t *words, size_t count);

/* False if it was declared already. */
bool spirv_require(spirv_module *module, SpvCapability capability);
spirv_id spirv_global(spirv_module *module, SpvStorageClass storage, spirv_id pointee);
void spirv_require_extension(spirv_module *module, SpvCapability capability, const char *extension);

spirv_id spirv_type(spirv_module *module, SpvOp opcode, const uint32_t *words, size_t count);
/* One bit gives the Boolean type, and one lane the element. */
spirv_id spirv_int_type(spirv_module *module, int bits);
spirv_id spirv_float_type(spirv_module *module, int bits);
spirv_id spirv_vector_type(spirv_module *module, spirv_id element, int lanes);
spirv_id spirv_pointer_type(spirv_module *module, SpvStorageClass storage, spirv_id pointee);

/* A struct with the Block decoration, whose members are `member_bytes` apart. */
spirv_id spirv_block_type(spirv_module *module, spirv_id member, int count, int member_bytes,
                          bool is_read_only);

/* Of a type that is `bits` wide, from the low bits of `pattern`. */
spirv_id spirv_constant(spirv_module *module, spirv_id type, int bits, uint64_t pattern);
spirv_id spirv_int(spirv_module *module, int bits, int64_t value);

#endif
