/* The driver's cost for loading PTX is partly per module, so a target's kernels are shipped as one. */
#ifndef BACKEND_PTX_JOIN_H
#define BACKEND_PTX_JOIN_H

#include "midend/backend.h"

/* Replaces the units, which hold one entry each, by a single one. */
void join_ptx_units(arena *pool, target_code *code);

#endif
