/* Kernel-level IR to code, through helper programs that run side by side. */
#ifndef BACKEND_LLVM_CODEGEN_H
#define BACKEND_LLVM_CODEGEN_H

#include "backend-llvm/protocol.h"
#include "midend/backend.h"

/* Appends one or more units of `format`, and an entry for each kernel, whose offset is left at 0. How the
 * kernels are dealt into units depends on the module alone. */
void llvm_generate(const ir_op *module, const llvm_machine *machine, code_format format,
                   target_code *out_code);

#endif
