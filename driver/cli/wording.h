/* Pieces of the messages that the commands print. */
#ifndef DRIVER_CLI_WORDING_H
#define DRIVER_CLI_WORDING_H

#include "support/arena.h"

/* "; did you mean 'NAME'?" for the known name nearest to `typed`, or "" if none is near. */
const char *suggest_name(arena *pool, const char *typed, const char *const *known, size_t count);
/* "97.5 MiB" */
const char *describe_bytes(arena *pool, double bytes);

#endif
