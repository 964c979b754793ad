/* The whole compiler, under the public API. */
#ifndef DRIVER_COMPILE_COMPILE_H
#define DRIVER_COMPILE_COMPILE_H

#include "driver/module/module_writer.h"
#include "driver/module/targets.h"

#include <tilewright/compiler.h>

/* `given_targets` is NULL, or replaces options->targets, so a test can give a record of its own. The runtime
 * goes by a record's name, and so does the cache, which is then left alone. Fails through arena_fail. */
module_writer *compile_model(arena *pool, const char *model_path, const tw_compile_options *options,
                             const resolved_targets *given_targets);

/* tw_compile, or without a `module_path` a module to run at once, with no cubins, whose bytes it returns. It
 * watches `stop` as an arena does, reads what `pool` has been lent, and fails through `pool`, with the
 * refusal. */
void *compile_within(arena *pool, const atomic_uchar *stop, const char *model_path, const char *module_path,
                     const tw_compile_options *options, size_t *out_size);

#endif
