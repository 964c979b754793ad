/* Which contractions a GPU streams (midend/kernel/cooperative/few_rows.c). Those share their depth out among
 * a workgroup's threads, so the passes before need not cut or pad them. */
#ifndef MIDEND_TENSOR_FEW_ROWS_H
#define MIDEND_TENSOR_FEW_ROWS_H

#include "midend/ir/core_ops.h"
#include "midend/target.h"

enum { FEW_ROWS = 16 };
/* Below these, most of a workgroup's threads would have no work. */
enum { MIN_STREAMED_DEPTH = 256, MIN_STREAMED_COLUMNS = 64 };

/* The rows, unless it is the columns that are always few. */
dim_group few_rows_group(const ir_op *op, const target *machine);
/* The op is streamed in the runs where that group has up to so many points. It is at least 1. */
int streamed_rows(const ir_op *op, dim_group few, const target *machine);
/* At least 0 in the runs where it is not. */
const expr *is_tiled(const ir_op *op, const target *machine);

#endif
