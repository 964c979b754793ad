#include "runtime/vulkan/forks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_inherited;

static void note_fork(void) { is_inherited = true; }

void watch_for_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

bool vulkan_is_inherited(void) { return is_inherited; }

/* Handlers run in the reverse order of their registration, and none can be taken back. */
static void end_child(int status, void *unused) {
  (void)unused;
  if (!is_inherited) return;
  fflush(NULL);
  _exit(status);
}

/* Only on_exit tells the status. Its handler would outlive a library that is closed, so this one stays open.
 */
void hide_exit_handlers_from_children(void) {
  Dl_info own;
  if (dladdr(&is_inherited, &own)) dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  on_exit(end_child, NULL);
}
