/* The keys under which a compilation's results are cached. */
#ifndef DRIVER_CACHE_COMPILE_KEYS_H
#define DRIVER_CACHE_COMPILE_KEYS_H

#include "driver/module/targets.h"
#include "support/cache.h"

#include <tilewright/compiler.h>

typedef struct compile_keys {
  cache_key shared_ir, any_target, module;
} compile_keys;

/* `sources` is the model and every other file that has been mapped, such as external data and plugins. False
 * if there can be no keys: an option is set that they do not know, or the compiler has no build ID. */
bool make_compile_keys(const ir_op *imported, const byte_spans *sources, const tw_compile_options *options,
                       const resolved_targets *targets, compile_keys *out_keys);
/* Of what one variant adds to a module. */
cache_key target_key(arena *pool, const compile_keys *keys, const resolved_target *variant);

#endif
