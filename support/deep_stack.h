/* The compiler recurses as deep as a model nests, and its caller may have a stack of 64 KB. So it runs on a
 * stack of its own, on the caller's thread. */
#ifndef SUPPORT_DEEP_STACK_H
#define SUPPORT_DEEP_STACK_H

#include "support/arena.h"

typedef struct deep_stack deep_stack;

/* arena_try on a new stack. `out_stack`, unless NULL, is set before `body` runs. */
tw_status try_on_deep_stack(arena *pool, void (*body)(void *), void *argument, deep_stack **out_stack,
                            tw_error *out_error);
/* Goes back to the caller's stack for one call, which must return. Runtimes such as Go's, Java's and Python's
 * check that their callbacks stand on the stack that they know. */
void call_on_callers_stack(deep_stack *stack, void (*function)(void *), void *argument);

#endif
