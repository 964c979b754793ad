/* Pieces of the messages that the commands print. */
#ifndef TOOLS_CLI_WORDING_H
#define TOOLS_CLI_WORDING_H

#include "tools/model/model.h"

/* "97.5 MiB" */
const char *describe_bytes(arena *pool, double bytes);
/* Lists the inputs, outputs, dimensions and targets. */
void model_print(const model *opened);

#endif
