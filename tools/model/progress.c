#include "tools/model/progress.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, USUAL_COLUMNS = 80, MAX_LINE = 200 };

static const char erase_line[] = "\r\033[K";

static bool is_watched(void) {
  const char *kind = getenv("TERM");
  return isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

void progress_show(const char *activity, double done, const char *detail) {
  static atomic_bool is_drawn; /* otherwise the line is someone else's */
  if (!activity && atomic_exchange(&is_drawn, false)) fputs(erase_line, stderr);
  if (!activity || !is_watched()) return;
  is_drawn = true;
  char bar[BAR_WIDTH + 1] = {0}, line[MAX_LINE];
  for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i + 1 <= done * BAR_WIDTH ? '#' : '.';
  snprintf(line, sizeof line, "%s [%s] %3.0f%%  %s", activity, bar, 100 * done, detail);
  struct winsize window = {0};
  const int columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : USUAL_COLUMNS;
  fprintf(stderr, "%s%.*s", erase_line, columns - 1, line); /* a line that wraps could not be erased */
}
