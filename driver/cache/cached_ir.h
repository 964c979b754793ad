/* The IR as the targets part ways, in the cache. */
#ifndef DRIVER_CACHE_CACHED_IR_H
#define DRIVER_CACHE_CACHED_IR_H

#include "midend/ir/ir.h"
#include "support/cache.h"

/* `sources` is memory that the key covers and that a later compilation has again, in the same order. Weights
 * that lie in it are referred to and not stored. */
void put_cached_ir(cache *store, cache_key key, const byte_spans *sources, const ir_op *module);
/* The module has a context of its own. NULL on a miss. */
ir_op *find_cached_ir(cache *store, cache_key key, const byte_spans *sources);

#endif
