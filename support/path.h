#ifndef SUPPORT_PATH_H
#define SUPPORT_PATH_H

#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

static inline bool has_extension(const char *path, const char *extension) {
  const char *dot = strrchr(path, '.');
  return dot && strcasecmp(dot, extension) == 0;
}

/* Whether both lead to one regular file. */
static inline bool is_same_file(const char *path, const char *other) {
  struct stat a, b;
  return stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

#endif
