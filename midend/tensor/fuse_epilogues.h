#ifndef MIDEND_TENSOR_FUSE_EPILOGUES_H
#define MIDEND_TENSOR_FUSE_EPILOGUES_H

#include "midend/ir/ir.h"

/* What fuse-epilogues does, for one map. It is left alone where no producer can take it. */
void fuse_into_epilogue(ir_op *map);

#endif
