/* Kernel-level IR to LLVM IR. Values have the types that LLVM can handle without library calls:
 *
 *   element      as a value           in memory
 *   i1           i1                   i8
 *   index        i32 or i64           i64
 *   f16, bf16    i16                  i16 */
#ifndef BACKEND_LLVM_HELPER_TRANSLATE_H
#define BACKEND_LLVM_HELPER_TRANSLATE_H

#include "backend-llvm/protocol.h"
#include "midend/ir/builder.h"

#include <llvm-c/Core.h>
#include <llvm/Config/llvm-config.h>

typedef struct translator {
  arena *pool;
  const llvm_machine *machine;
  bool is_gpu;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;

  /* Of the kernel at hand */
  const ir_op *kernel;
  LLVMValueRef function;
  LLVMTypeRef index_type;
  LLVMValueRef workgroup, shared_memory;
  LLVMValueRef stop_flag; /* on a CPU */
  hash_map long_loops;    /* those that watch it */
  uint64_t shared_alignment, shared_bytes;
  int tensor_maps; /* translated so far */
  hash_map values;
  hash_map *addresses;         /* of elements, by block, buffer and index */
  const ir_op *innermost_loop; /* while in a loop that holds no other, and otherwise NULL */
  LLVMValueRef before_loop;    /* the branch that enters it */
} translator;

/* A buffer's element, as `base` plus a constant number of bytes that an instruction can hold itself. */
typedef struct split_address {
  LLVMValueRef base;
  int64_t displacement;
} split_address;

enum { FOR_LOWER, FOR_UPPER, FOR_STEP, FOR_CARRIED };

/* A swizzle repeats after so many lines, and exchanges pieces of so many bytes. */
enum { SWIZZLE_LINES = 8, SWIZZLE_PIECE = 16, WIDEST_SWIZZLE = 128 };

/* values.c */
LLVMTypeRef int_type(const translator *t, unsigned bits);
LLVMValueRef int_constant(const translator *t, unsigned bits, int64_t value);
/* `element` itself for one lane. */
LLVMTypeRef in_lanes(LLVMTypeRef element, int lanes);
LLVMTypeRef value_type(const translator *t, const ir_type *type);
LLVMValueRef value_of(const translator *t, const ir_value *value);
LLVMValueRef operand_of(const translator *t, const ir_op *op, int position);
void define_value(translator *t, const ir_value *value, LLVMValueRef translated);
LLVMValueRef splat(const translator *t, LLVMValueRef scalar, int lanes);
/* `overloads` ends in NULL, or is NULL. Arguments are bit-cast to the types that the intrinsic takes. */
LLVMValueRef call_intrinsic(const translator *t, const char *name, LLVMTypeRef *overloads,
                            LLVMValueRef *arguments, int count);
/* On a function or a call. `position` is LLVMAttributeFunctionIndex, or counts parameters from 1. */
void add_attribute(const translator *t, LLVMValueRef holder, LLVMAttributeIndex position, const char *name,
                   uint64_t value);
void add_string_attribute(const translator *t, LLVMValueRef function, const char *name, const char *value);
void add_metadata(const translator *t, LLVMValueRef instruction, const char *name, LLVMValueRef *items,
                  int count);

/* kernel.c. Adds the kernel to the module, and returns the shared bytes that it needs. */
uint64_t translate_kernel(translator *t, const ir_op *kernel);

/* long_loops.c. The loops of a CPU kernel that must watch for the run being cancelled. */
hash_map find_long_loops(arena *pool, const ir_op *kernel);

/* control.c. Translates all but the terminator. */
void translate_block(translator *t, const ir_block *block);

/* Each of these translates an op of its family and returns true, or does nothing and returns false. */
bool translate_arithmetic(translator *t, const ir_op *op);
bool translate_dot(translator *t, const ir_op *op);
bool translate_pairs(translator *t, const ir_op *op);
bool translate_memory(translator *t, const ir_op *op);
bool translate_nvptx(translator *t, const ir_op *op);
bool translate_hopper(translator *t, const ir_op *op);

/* nvptx.c */
int compute_capability(const translator *t);
/* The results are the call's value, or the fields of it. */
void define_results(translator *t, const ir_op *op, LLVMValueRef call);
/* A call of PTX text that keeps its place among others, and that a warp does not part around. */
LLVMValueRef call_assembly(const translator *t, LLVMTypeRef result, const char *code, const char *constraints,
                           LLVMValueRef *arguments, int count);

/* memory.c. Of the buffer that is operand `position`, at the index that follows it. */
split_address split_address_of(const translator *t, const ir_op *op, int position);
/* The same for the start of a tile, where a swizzle moves nothing. */
split_address tile_address_of(const translator *t, const ir_op *op, int position);
/* Of a shared buffer's lines in bytes, or 0. */
int swizzle_of(const ir_value *buffer);
LLVMValueRef address_of(const translator *t, const ir_op *op, int position);
/* Whether it adds a constant to an index for accesses alone, which take that constant themselves. */
bool is_only_displacement(const translator *t, const ir_op *op);
/* Whether it is an argument that nothing writes while the kernel runs, not even a kernel that it overlaps. */
bool is_read_only(const translator *t, const ir_value *buffer);

#endif
