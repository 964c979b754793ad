#include "backend-llvm/locate.h"

#include "support/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const places[] = {"", "bin/", "../bin/", "../libexec/", "../../libexec/"};

static const char *own_folder(arena *pool, const char *wanted) {
  Dl_info info;
  void *found = NULL;
  const struct link_map *object = dladdr1(places, &info, &found, RTLD_DL_LINKMAP) ? found : NULL;
  /* The loader has a name for every object but the executable. */
  const char *path = object && object->l_name[0] ? object->l_name : "/proc/self/exe";
  char resolved[PATH_MAX];
  if (!realpath(path, resolved))
    arena_fail(pool, TW_IO_ERROR, "cannot find %s from %s: %s", wanted, path, strerror(errno));
  return file_folder(pool, resolved);
}

const char *locate_program(arena *pool, const char *name) {
  const char *folder = own_folder(pool, name);
  for (size_t i = 0; i < COUNT_OF(places); i++) {
    const char *path = arena_format(pool, "%s/%s%s", folder, places[i], name);
    if (access(path, F_OK) == 0) return path;
  }
  arena_fail(pool, TW_IO_ERROR,
             "cannot find %s in %s, or in bin, ../bin, ../libexec or ../../libexec from there", name, folder);
}
