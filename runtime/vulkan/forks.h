/* A forked child lacks the driver's threads and shares its parent's memory on the device, so it must not call
 * the driver, not even to free something, and not even from exit(). */
#ifndef RUNTIME_VULKAN_FORKS_H
#define RUNTIME_VULKAN_FORKS_H

#include <stdbool.h>

#define INHERITED_MESSAGE "Vulkan cannot be used in a process that was forked after it had started"

/* Called once, before the loader is opened. */
void watch_for_forks(void);
bool vulkan_is_inherited(void);
/* Makes a child's exit() leave out the handlers that have been registered so far. Mesa's wait for its
 * threads. */
void hide_exit_handlers_from_children(void);

#endif
