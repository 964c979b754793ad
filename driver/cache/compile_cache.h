/* One compilation's use of the cache, at the grains of the whole module and of the IR that targets share.
 * Backends reach the third grain, single kernels, through the module's context. */
#ifndef DRIVER_CACHE_COMPILE_CACHE_H
#define DRIVER_CACHE_COMPILE_CACHE_H

#include "driver/cache/compile_keys.h"
#include "driver/module/module_writer.h"

/* A zeroed one finds and keeps nothing. */
typedef struct compile_cache {
  cache *store;
  compile_keys keys;
  byte_spans sources;
  bool has_keys;
  bool shows_passes; /* dumps or explanations are wanted, so every pass must run */
} compile_cache;

/* Call it once every file that the compilation needs has been read. */
compile_cache begin_compile_cache(const ir_op *imported, const tw_compile_options *options,
                                  const resolved_targets *targets);
/* Each returns NULL on a miss. */
module_writer *find_cached_module(const compile_cache *cached);
ir_op *find_shared_ir(const compile_cache *cached, const ir_op *imported);
void keep_shared_ir(const compile_cache *cached, const ir_op *module);
/* Also brings the cache back under its limit. */
void keep_module(const compile_cache *cached, module_writer *writer);

#endif
