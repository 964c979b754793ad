/* What `bench --profile` prints: the time by op, and then the slowest dispatches. */
#ifndef TOOLS_CLI_PROFILE_TABLE_H
#define TOOLS_CLI_PROFILE_TABLE_H

#include "tools/profile/measure.h"

/* Each table has at most `top` rows, and a last one for the rest. */
void print_profile(arena *pool, const measurement *result, size_t top);

#endif
