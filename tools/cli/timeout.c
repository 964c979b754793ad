/* --timeout ends the process, which stops a card's kernel and a driver's compiler as surely as the rest. An
 * output has no name until it is complete, so nothing is left to clean up. */
#include "tools/cli/timeout.h"

#include "tools/model/progress.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_SECONDS = 1000000000 };

const flag timeout_flags[] = {
    {"--timeout", "SECONDS", "Fail if the command takes longer, compiling included", false}, {0}};

static void expire(union sigval seconds) {
  progress_clear();
  fprintf(stderr, "tilewright: error: timed out after %s s (--timeout)\n", (const char *)seconds.sival_ptr);
  _Exit(EXIT_FAILURE);
}

void start_timeout(arguments *given) {
  const char *digits = argument_value(given, "--timeout");
  if (!digits) return;
  char *end = NULL;
  const double seconds = strtod(digits, &end);
  if (*end || !(seconds > 0 && seconds <= MAX_SECONDS))
    usage_fail(given, "--timeout needs a number of seconds such as 30 or 0.5, not '%s'", digits);
  const int64_t nanoseconds = (int64_t)ceil(seconds * 1e9);
  const struct itimerspec delay = {.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
  /* The digits lie in the program's own arguments, which outlast the arena. */
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD, .sigev_notify_function = expire, .sigev_value.sival_ptr = (void *)digits};
  timer_t timer;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &delay, NULL))
    arena_fail(given->pool, TW_IO_ERROR, "cannot start the timer of --timeout: %s", strerror(errno));
}
