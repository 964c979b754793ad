/* Opening a pass plugin. */
#ifndef DRIVER_PLUGIN_PLUGIN_LOADER_H
#define DRIVER_PLUGIN_PLUGIN_LOADER_H

#include "midend/pass_manager.h"

/* Adds the plugin's passes to `manager`. It stays loaded until the arena is destroyed. */
void load_plugin(arena *pool, const char *path, pass_manager *manager);

#endif
