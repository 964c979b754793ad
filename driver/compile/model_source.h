/* Reading a model, in whichever format it is. */
#ifndef DRIVER_COMPILE_MODEL_SOURCE_H
#define DRIVER_COMPILE_MODEL_SOURCE_H

#include "midend/ir/ir.h"

#include <tilewright/compiler.h>

/* Returns a module whose only func.func is the entry, with its inputs and outputs named. If the format has
 * metadata, that goes to `out_metadata` as JSON, unless it is NULL. */
ir_op *read_model(ir_context *context, const char *path, const tw_compile_options *options,
                  const char **out_metadata);

/* The same, in place, for MLIR text that is parsed already. */
ir_op *import_parsed_mlir(ir_op *module, const char *path, const tw_compile_options *options);

#endif
