/* What the tensor-level passes ask about a core op's regions. */
#ifndef MIDEND_TENSOR_REGION_FACTS_H
#define MIDEND_TENSOR_REGION_FACTS_H

#include "midend/ir/core_ops.h"

typedef struct region_facts {
  int size;       /* the sum of op_code_size */
  int arithmetic; /* instructions per point, leaving out loads, indices and conditions on indices */
  int reads;
  int index_size; /* nodes in the largest index expression */
  int index_uses; /* the most times that one expression names an index */
  bool has_branch, has_reduction, has_check;
  bool is_constant; /* it reads no symbol, and no tensor but constants */
} region_facts;

/* What an op adds to a kernel, in plain ops. LLVM's time grows with the square of a kernel's size, and a math
 * function counts for the polynomial that it becomes. */
int op_code_size(const ir_op *op);
region_facts region_facts_of(const ir_block *region);
/* The first load, or store, of the largest buffer or tensor. NULL if there is none. */
const ir_op *main_access(const ir_block *region, ir_opcode opcode);
static inline const ir_op *largest_read(const ir_block *region) { return main_access(region, OP_LOAD); }
/* Whether a region's index expressions stay small with these in place of its own indices. Along a chain of
 * reshapes they would otherwise double at each step. */
bool indices_stay_small(const region_facts *facts, const expr *const *indices, int count);

/* The write of a tw.map that has one result and writes it at its own point, or NULL. Only such a map can be
 * computed at any index that a reader asks for. */
ir_op *pointwise_write(const ir_op *op);
/* On buffers: the map's only store, if it fills its buffer, each element at its own point. Or NULL. */
ir_op *pointwise_store(const ir_op *map);
/* Emits a pointwise map's element at `indices`. */
ir_value *inline_element(ir_builder *b, const ir_op *map, const expr *const *indices);

/* The core op whose region holds `op`, or NULL. */
ir_op *enclosing_core_op(const ir_op *op);
bool same_indices(const ir_op *access, const ir_op *other);

/* Where `access` visits each element of its tensor exactly once as the indices of `region` run, this finds
 * the indices at which it visits `element`. That holds for any mix of transposes and reshapes which only
 * split the tensor's dimensions. */
bool invert_access(const ir_op *access, const ir_block *region, const expr *const *element,
                   const expr **out_indices);

/* Whether an operand has no more points than the tensor that it reads, so that a copy is no larger. */
bool reads_elements_once(const ir_block *lhs);

#endif
