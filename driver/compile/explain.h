/* Text that tells why a module copies, and where its buffers lie. */
#ifndef DRIVER_COMPILE_EXPLAIN_H
#define DRIVER_COMPILE_EXPLAIN_H

#include "midend/pass_manager.h"

/* Later passes hide copies in kernels, so they are noted as bufferization leaves them. */
typedef struct copy_notes {
  const char *text;
} copy_notes;

void watch_copies(pass_manager *manager, copy_notes *notes);
/* Takes the notes. Where bufferization did not run, it reads the reasons that `module` has kept. */
const char *explain_copies(copy_notes *notes, const ir_op *module);

const char *explain_memory(const ir_op *module);

/* NULL unless `op` is a copy, or a buffer that a conflict forced. */
const char *reason_for_copy(const ir_op *op, const ir_value **out_buffer);
/* As in f32[batch, 64]. */
const char *describe_type(arena *pool, const ir_type *type);

#endif
