/* Makes the callbacks of tw_compile_options run on their caller's own stack. */
#ifndef DRIVER_COMPILE_CALLBACKS_H
#define DRIVER_COMPILE_CALLBACKS_H

#include "support/deep_stack.h"

#include <tilewright/compiler.h>

typedef struct callback_relay {
  deep_stack *stack; /* set before any is called */
  tw_compile_options given;
} callback_relay;

/* Replaces the callbacks in `options` by ones that go through the relay, which must outlast them. */
void relay_callbacks(tw_compile_options *options, callback_relay *out_relay);

#endif
