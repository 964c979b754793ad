/* How the compiler talks to its helper, the one program that holds LLVM.
 *
 *   tilewright-codegen VERSION TRIPLE PROCESSOR TUNING FEATURES < requests > replies
 *
 * A request is the text of a module with one kernel, and a NUL. Its reply is a reply_header and the code: an
 * ELF object, or PTX. On failure the helper says why on stderr and exits with 1. */
#ifndef BACKEND_LLVM_PROTOCOL_H
#define BACKEND_LLVM_PROTOCOL_H

#include <stdint.h>

#define HELPER_NAME "tilewright-codegen"

typedef struct reply_header {
  uint64_t shared_bytes, code_bytes;
} reply_header;

/* In LLVM's own words. */
typedef struct llvm_machine {
  const char *triple;
  const char *processor, *features; /* together, the instructions that may be used */
  const char *tuning;               /* the processor to schedule them for */
} llvm_machine;

#endif
