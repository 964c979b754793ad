/* What one target adds to a module, found again in a cached module that has other targets beside it. */
#ifndef DRIVER_CACHE_CACHED_TARGET_H
#define DRIVER_CACHE_CACHED_TARGET_H

#include "driver/module/plan_builder.h"
#include "support/cache.h"

typedef struct built_target {
  cache_key key;
  plan_summary summary;
  section_numbers sections; /* in the order in which it added them */
} built_target;

/* `module` is the key of a module that holds its sections. */
void put_cached_target(cache *store, const built_target *built, size_t output_count, cache_key module);
/* Adds the sections, and fills in all of the summary but the names of the target and its precision. `modules`
 * remembers those that have been read, by key. False on a miss. */
bool add_cached_target(cache *store, cache_key key, hash_map *modules, size_t output_count,
                       module_writer *writer, plan_summary *out_summary);

#endif
