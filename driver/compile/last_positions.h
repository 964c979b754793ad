/* --keep-last */
#ifndef DRIVER_COMPILE_LAST_POSITIONS_H
#define DRIVER_COMPILE_LAST_POSITIONS_H

#include "midend/ir/ir.h"

/* Cuts an output of an imported model down to its last position. `choice` is OUTPUT or OUTPUT=AXIS. */
void keep_last_position(ir_op *module, const char *choice);

#endif
