#ifndef MIDEND_MLIR_TEXT_READERS_H
#define MIDEND_MLIR_TEXT_READERS_H

#include "midend/mlir/affine.h"
#include "midend/text/parser.h"

/* The custom forms of MLIR's ops that no format describes. Each starts after the name. */
typedef void op_reader(parser *p, ir_op *op);
op_reader read_linalg, read_quoted_linalg;
op_reader read_affine_for, read_affine_apply, read_affine_access, read_call, read_while, read_condition;
op_reader read_slice, read_pad, read_reshape, read_init_tensor, read_alloc_tensor, read_materialize;
void read_get_global(parser *p, ir_op *op, bool is_generic); /* makes `op` a bufferization.to_memref */
/* Those that read_linalg knows besides linalg.generic, ending in NULL. */
extern const char *const named_linalg_ops[];

affine_map parse_affine_map(parser *p);

#endif
