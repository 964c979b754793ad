/* What both forms of a kernel, SPIR-V and OpenCL C, must agree on. */
#ifndef BACKEND_SPIRV_KERNEL_FACTS_H
#define BACKEND_SPIRV_KERNEL_FACTS_H

#include "midend/ir/access.h"

enum { MAX_ACCESS_BYTES = 16 };

static inline bool is_buffer(const ir_value *argument) { return argument->type->kind == TYPE_MEMREF; }

/* An i1 is a byte in memory, and an index has 64 bits there whatever it has in a register. */
ir_element stored_element(ir_element element);
/* The elements of a memref.alloc, at least 1. */
int64_t allocation_length(const ir_value *buffer);
uint64_t shared_bytes_of(const ir_op *kernel);
/* The buffer of a load or a store. */
const ir_value *accessed_buffer(const ir_op *access);
/* Its index is what this returns plus `*out_constant`, which can be a part of the instruction. Otherwise a
 * driver keeps each such sum that a loop uses in a register of its own. */
const ir_value *access_base(const ir_op *access, int64_t *out_constant);

/* Whether multiply-adds and loops keep this type in one piece, for the devices that have such registers. */
static inline bool stays_whole(const ir_type *type) {
  return type->element == ELEMENT_F32 && type->lanes == 4;
}
/* Whether a loop carries such a type, and so is one that a generator has unrolled as far as registers allow.
 */
bool is_unrolled_already(const ir_op *loop);
/* Whether the op is an arith.extf from f16 or an arith.truncf to it. */
bool converts_half(const ir_op *op);

#endif
