#ifndef TOOLS_CLI_TIMEOUT_H
#define TOOLS_CLI_TIMEOUT_H

#include "tools/cli/command.h"

extern const flag timeout_flags[];

/* Does nothing without --timeout. */
void start_timeout(arguments *given);

#endif
