/* Pieces of the messages that the commands print. */
#ifndef DRIVER_CLI_WORDING_H
#define DRIVER_CLI_WORDING_H

#include "support/arena.h"

/* "97.5 MiB" */
const char *describe_bytes(arena *pool, double bytes);

#endif
