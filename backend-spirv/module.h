/* Writes a SPIR-V 1.0 module for OpenCL: a word array per section, with types and constants interned, and
 * capabilities declared by whatever needs them. */
#ifndef BACKEND_SPIRV_MODULE_H
#define BACKEND_SPIRV_MODULE_H

#include "support/file.h"
#include "support/hash_map.h"
#include "support/vec.h"

#include <spirv/unified1/OpenCL.std.h>
#include <spirv/unified1/spirv.h>

typedef uint32_t spirv_id;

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
  VEC(uint32_t) sections[SECTION_COUNT];
  size_t open_instruction; /* where the last one that was begun starts in its section */
  spirv_section open_section;
  hash_map interned;
  spirv_id next_id;
  spirv_id opencl_instructions, workgroup_id, local_id;
} spirv_module;

/* Expands to the two arguments `words, count`. */
#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

spirv_module *spirv_create(arena *pool);
/* Fails unless the module is valid for OpenCL 1.2 with cl_khr_il_program, the oldest that takes SPIR-V. */
byte_span spirv_finish(spirv_module *module);

static inline spirv_id spirv_new_id(spirv_module *module) { return module->next_id++; }
void spirv_emit(spirv_module *module, spirv_section section, SpvOp opcode, const uint32_t *words,
                size_t count);
/* These two extend the instruction that was emitted last. */
void spirv_append(spirv_module *module, const uint32_t *words, size_t count);
void spirv_append_string(spirv_module *module, const char *string);
/* An instruction of the current function that has a result. */
spirv_id spirv_value(spirv_module *module, SpvOp opcode, spirv_id type, const uint32_t *words, size_t count);

void spirv_require_extension(spirv_module *module, SpvCapability capability, const char *extension);

spirv_id spirv_type(spirv_module *module, SpvOp opcode, const uint32_t *words, size_t count);
/* One bit gives the Boolean type, and one lane the element. */
spirv_id spirv_int_type(spirv_module *module, int bits);
spirv_id spirv_float_type(spirv_module *module, int bits);
spirv_id spirv_vector_type(spirv_module *module, spirv_id element, int lanes);
spirv_id spirv_pointer_type(spirv_module *module, SpvStorageClass storage, spirv_id pointee);

/* Of a type that is `bits` wide, from the low bits of `pattern`. */
spirv_id spirv_constant(spirv_module *module, spirv_id type, int bits, uint64_t pattern);
spirv_id spirv_int(spirv_module *module, int bits, int64_t value);

#endif
