/* The options that a module carries through the pipeline, so that a dump of it compiles onward alike. */
#ifndef DRIVER_COMPILE_RECORDED_OPTIONS_H
#define DRIVER_COMPILE_RECORDED_OPTIONS_H

#include "driver/module/targets.h"
#include "midend/pass_manager.h"

#include <tilewright/compiler.h>

/* Sets up a zeroed manager from `options`, plugins included. A dump supplies the precision where none is
 * given, and adds its own lists to the given ones. `module` may be NULL. */
void configure_passes(arena *pool, pass_manager *manager, const tw_compile_options *options,
                      const ir_op *module);

/* Those in `names`, or where that is NULL those of the dump, or else the default. A dump that was made for
 * one variant keeps it, and fails if `names` leaves it out. */
resolved_targets targets_for(const ir_op *module, const char *names, const char *path);

void record_options(ir_op *module, const pass_manager *manager, const resolved_targets *targets);

#endif
