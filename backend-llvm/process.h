/* Runs a program as a filter, on many inputs at once. */
#ifndef BACKEND_LLVM_PROCESS_H
#define BACKEND_LLVM_PROCESS_H

#include "support/file.h"
#include "support/text.h"

/* Starts `arguments`, a path and its arguments up to a NULL, once per input and at most once per core at a
 * time. Returns what each run wrote to stdout. If one fails, so does this call, with that run's stderr, and
 * no child or descriptor is left behind. */
const text *run_processes(arena *pool, const char *const *arguments, const byte_span *inputs, size_t count);

#endif
