/* A module holds each kernel's PTX apart, so that it can be loaded alone. People and tools want one file. */
#ifndef TOOLS_CLI_JOIN_PTX_H
#define TOOLS_CLI_JOIN_PTX_H

#include "runtime/device.h"
#include "support/text.h"

/* All of the target's units of PTX as one valid text, which is empty if it has none. */
text join_ptx(arena *pool, const module_code *code);

#endif
