/* One line of progress on stderr, which each call redraws. Nothing is shown unless that is a terminal. */
#ifndef TOOLS_MODEL_PROGRESS_H
#define TOOLS_MODEL_PROGRESS_H

#include <stddef.h>

/* As in model_request. */
void progress_show(const char *activity, double done, const char *detail);
/* Call it before printing anything else. */
static inline void progress_clear(void) { progress_show(NULL, 0, NULL); }

#endif
