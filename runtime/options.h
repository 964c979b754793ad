/* Option structs carry their size, so that callers and libraries of different releases work together. */
#ifndef RUNTIME_OPTIONS_H
#define RUNTIME_OPTIONS_H

#include "runtime/error.h"

#include <stddef.h>

/* Copies a caller's struct, or NULL, into ours. Fields that it lacks are zero, and fields that we lack must
 * be zero in it. */
tw_status copy_options(const void *given, void *out_options, size_t size, tw_error *out_error);

#endif
