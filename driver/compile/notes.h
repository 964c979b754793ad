/* What `verify` and the report know of a target beyond its launch plan: the type of each buffer, the node
 * whose result it holds, and the reasons for copies. docs/reference/module-format.md lists the keys. */
#ifndef DRIVER_COMPILE_NOTES_H
#define DRIVER_COMPILE_NOTES_H

#include "midend/ir/ir.h"
#include "support/file.h"

/* The section, from a module that is lowered for one target. */
byte_span write_notes(const ir_op *module);

#endif
