/* Kernel-level IR to code, through helper programs that run side by side. */
#ifndef BACKEND_LLVM_CODEGEN_H
#define BACKEND_LLVM_CODEGEN_H

#include "backend-llvm/protocol.h"
#include "midend/backend.h"
#include "support/cache.h"

/* Appends a unit of `format` and an entry, whose offset is left at 0, for each kernel. A unit depends on its
 * own kernel alone, so those in the context's cache are not compiled again. */
void llvm_generate(const ir_op *module, const llvm_machine *machine, code_format format,
                   target_code *out_code);

/* Adds the build of the helper, or nothing if it is missing, which only compiling a kernel reports. */
void llvm_add_helper_to_key(arena *pool, cache_key *key);

#endif
