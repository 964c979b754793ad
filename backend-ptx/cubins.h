/* Machine code for a variant's own cards, from NVIDIA's assembler, which spares their driver compiling PTX.
 */
#ifndef BACKEND_PTX_CUBINS_H
#define BACKEND_PTX_CUBINS_H

#include "midend/backend.h"

/* The program that TILEWRIGHT_PTXAS names, or else the ptxas on the PATH. NULL if that variable is empty, or
 * if there is none. */
const char *find_ptxas(arena *pool);

/* Follows each unit of PTX by its cubin. It adds none if `ptxas` fails, as one does that is too old or too
 * new for the architecture, since the PTX alone is enough. */
void add_cubins(ir_context *context, const char *ptxas, const char *architecture, target_code *code);

#endif
