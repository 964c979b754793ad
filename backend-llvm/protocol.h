/* How the compiler talks to its helper, the one program that holds LLVM.
 *
 *   tilewright-codegen VERSION TRIPLE PROCESSOR TUNING FEATURES < kernels.mlir > reply
 *
 * The reply is a uint64_t per kernel with its shared bytes, a uint64_t with the size of the code, and the
 * code: an ELF object, or PTX. On failure the helper says why on stderr and exits with 1. */
#ifndef BACKEND_LLVM_PROTOCOL_H
#define BACKEND_LLVM_PROTOCOL_H

#define HELPER_NAME "tilewright-codegen"

/* In LLVM's own words. */
typedef struct llvm_machine {
  const char *triple;
  const char *processor, *features; /* together, the instructions that may be used */
  const char *tuning;               /* the processor to schedule them for */
} llvm_machine;

#endif
