/* One line of progress on stderr, which each call redraws. Nothing is shown unless that is a terminal. */
#ifndef DRIVER_CLI_PROGRESS_H
#define DRIVER_CLI_PROGRESS_H

#include <tilewright/compiler.h>

/* `done` is from 0 to 1. */
void progress_show(const char *activity, double done, const char *detail);
/* Call it before printing anything else. */
void progress_clear(void);
/* Shows the stages of a compilation. */
void progress_watch(tw_compile_options *options, const char *activity);

#endif
