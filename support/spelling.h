/* Help with a mistyped name. */
#ifndef SUPPORT_SPELLING_H
#define SUPPORT_SPELLING_H

#include "support/arena.h"

/* "; did you mean 'NAME'?" for the known name nearest to `typed`, or "" if none is near. */
const char *suggest_name(arena *pool, const char *typed, const char *const *known, size_t count);

#endif
