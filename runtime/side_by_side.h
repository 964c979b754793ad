/* Has a driver build many kernels at once, on all of the host's cores. */
#ifndef RUNTIME_SIDE_BY_SIDE_H
#define RUNTIME_SIDE_BY_SIDE_H

#include "runtime/error.h"

#include <stdint.h>

typedef tw_status numbered_task(void *state, uint32_t number, tw_error *out_error);

/* Calls `task` with each number below `count`. After a failure it begins no more calls, and gives that one.
 */
tw_status run_side_by_side(numbered_task *task, void *state, uint32_t count, tw_error *out_error);

#endif
