#include "driver/plugin/plugin_loader.h"

#include "driver/plugin/plugin_host.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

enum { OLDEST_VERSION = 2 }; /* whose passes were promised the ops that they see today */

/* The loader maps segments without looking at the file's size, and would fault on one that is cut short. */
static void check_is_whole(arena *pool, const char *path) {
  const byte_span file = file_map(pool, path);
  ElfW(Ehdr) header;
  if (file.size < sizeof header || memcmp(file.data, ELFMAG, SELFMAG) != 0)
    arena_fail(pool, TW_BAD_INPUT, "%s: cannot load the plugin: it is not a shared library", path);
  memcpy(&header, file.data, sizeof header);
  if (header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_shoff > file.size)
    arena_fail(pool, TW_BAD_INPUT, "%s: cannot load the plugin: the file is cut short", path);
}

static void close_library(void *library) { dlclose(library); }

static const tw_plugin *open_plugin(arena *pool, const char *path) {
  check_is_whole(pool, path);
  /* Without a slash, the name would be looked for among the system's libraries. */
  void *library = dlopen(strchr(path, '/') ? path : arena_format(pool, "./%s", path), RTLD_NOW | RTLD_LOCAL);
  if (!library) arena_fail(pool, TW_BAD_INPUT, "%s: cannot load the plugin: %s", path, dlerror());
  arena_defer(pool, close_library, library);
  const tw_plugin *plugin = dlsym(library, "tw_pass_plugin");
  if (!plugin) arena_fail(pool, TW_BAD_INPUT, "%s: this is no plugin: it exports no tw_pass_plugin", path);
  if (plugin->version < OLDEST_VERSION || plugin->version > TW_PLUGIN_VERSION)
    arena_fail(pool, TW_UNSUPPORTED,
               "%s: the plugin is for version %d of plugin.h, and release %s has version %d; rebuild it",
               path, (int)plugin->version, TW_VERSION, TW_PLUGIN_VERSION);
  if (plugin->pass_count < 1 || !plugin->passes)
    arena_fail(pool, TW_BAD_INPUT, "%s: the plugin has no passes", path);
  return plugin;
}

static bool is_pass_name(const char *name) {
  return *name && *name != '-' && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")];
}

static void run_added(const added_pass *self, ir_op *module) { run_plugin_pass(self->state, module); }

void load_plugin(arena *pool, const char *path, pass_manager *manager) {
  const tw_plugin *plugin = open_plugin(pool, path);
  for (int i = 0; i < plugin->pass_count; i++) {
    const tw_pass *pass = &plugin->passes[i];
    if (!pass->name || !pass->description || !pass->after || !pass->run)
      arena_fail(pool, TW_BAD_INPUT, "%s: pass %d of the plugin has a field that is NULL", path, i);
    if (!is_pass_name(pass->name))
      arena_fail(pool, TW_BAD_INPUT,
                 "%s: a pass's name has lower-case letters, digits and dashes, unlike '%s'", path,
                 pass->name);
    added_pass *added = ARENA_NEW(pool, added_pass, 1);
    *added = (added_pass){.info = {.name = pass->name, .description = pass->description, .is_optional = true},
                          .after = pass->after,
                          .run = run_added,
                          .state = pass};
    VEC_PUSH(pool, &manager->added, added);
  }
}
