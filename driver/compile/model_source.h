/* Reading a model, in whichever format it is. */
#ifndef DRIVER_COMPILE_MODEL_SOURCE_H
#define DRIVER_COMPILE_MODEL_SOURCE_H

#include "midend/ir/ir.h"
#include "support/file.h"

#include <tilewright/compiler.h>

/* Returns a module whose only func.func is the entry, with its inputs and outputs named. */
ir_op *read_model(ir_context *context, const char *path, const tw_compile_options *options);

/* The same, in place, for MLIR text that is parsed already. */
ir_op *import_parsed_mlir(ir_op *module, const char *path, const tw_compile_options *options);

/* The same for text in TOSA or StableHLO, which the IR has no ops for. NULL for any other text. */
ir_op *import_dialect(ir_context *context, const char *path, byte_span bytes,
                      const tw_compile_options *options);

#endif
