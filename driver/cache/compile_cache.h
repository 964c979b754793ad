/* One compilation's use of the cache, at the grains of the whole module, of the IR that targets share, and of
 * one target. Backends reach the last grain, single kernels, through the module's context. */
#ifndef DRIVER_CACHE_COMPILE_CACHE_H
#define DRIVER_CACHE_COMPILE_CACHE_H

#include "driver/cache/cached_target.h"
#include "driver/cache/compile_keys.h"

/* A zeroed one finds and keeps nothing. */
typedef struct compile_cache {
  cache *store;
  compile_keys keys;
  byte_spans sources;
  bool has_keys;
  bool shows_passes; /* dumps or explanations are wanted, so every pass must run */
  hash_map modules;  /* those from which targets have been taken */
  VEC(built_target) built;
  size_t output_count;
} compile_cache;

/* Call it once every file that the compilation needs has been read. */
compile_cache begin_compile_cache(const ir_op *imported, const tw_compile_options *options,
                                  const resolved_targets *targets);
/* Each returns NULL on a miss. */
module_writer *find_cached_module(const compile_cache *cached);
ir_op *find_shared_ir(const compile_cache *cached, const ir_op *imported);
void keep_shared_ir(const compile_cache *cached, const ir_op *module);
/* Adds a target as another compilation built it, as add_cached_target does. False on a miss. */
bool reuse_target(compile_cache *cached, const resolved_target *variant, size_t output_count,
                  module_writer *writer, plan_summary *out_summary);
/* Call it after each miss, once the target's sections are in. It is kept with the module. */
void note_built_target(compile_cache *cached, const resolved_target *variant, module_writer *writer,
                       const plan_summary *summary);
/* Also brings the cache back under its limit. */
void keep_module(const compile_cache *cached, module_writer *writer);

#endif
