/* The ops that carry all the work, and their regions' iteration spaces. See docs/reference/ir.md.
 *
 *   %y = tw.contract outs(%empty) {batch = [], rows = [s0], columns = [10], depth = [64]}
 *     (%m, %k)       { tw.yield x[%m, %k] }
 *     (%n, %k)       { tw.yield w[%k, %n] }
 *     (%m, %n, %sum) { tw.write relu(%sum + bias[%n]) into %empty[%m, %n] }
 */
#ifndef MIDEND_IR_CORE_OPS_H
#define MIDEND_IR_CORE_OPS_H

#include "midend/ir/builder.h"

enum { CONTRACT_LHS, CONTRACT_RHS, CONTRACT_EPILOGUE };
enum { ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_SCORE, ATTENTION_VALUE, ATTENTION_EPILOGUE };
/* The values of tw.attention's zero_masked_rows. */
typedef enum { ZERO_NO_ROWS, ZERO_NAN_ROWS, ZERO_HIDDEN_ROWS } zeroed_rows;

/* The dimensions of an iteration space come in groups, each an attribute of the op. */
typedef enum {
  GROUP_BATCH,
  GROUP_ROWS,
  GROUP_COLUMNS,
  GROUP_DEPTH,
  GROUP_KEYS,
  GROUP_EXTENTS, /* the only group of tw.map and tw.reduce */
  GROUP_COUNT
} dim_group;

/* Extents, or a point within them. */
typedef struct dim_list {
  int count;
  const expr *at[IR_MAX_RANK];
} dim_list;

/* One list per group. Groups that an op lacks are empty. */
typedef struct core_space {
  dim_list groups[GROUP_COUNT];
} core_space;

/* Which groups give a region its index arguments, in order, and whether a sum follows them. */
typedef struct core_signature {
  int group_count;
  dim_group groups[3];
  bool takes_sum;
} core_signature;

ir_key dim_group_key(dim_group group);
/* Has no groups for the regions of other ops. */
core_signature core_signature_of(const ir_block *region);
core_space core_space_of(const ir_op *op);
/* The extent of each index argument of a region; returns how many. */
int core_extents(const ir_block *region, const expr **out_extents);
/* The region's index arguments, by group. */
core_space core_point_of(const ir_block *region);
/* The region that writes the results. */
static inline ir_block *core_epilogue(const ir_op *op) { return op->regions[op->region_count - 1]; }
static inline ir_value *region_yield(const ir_block *region) { return ir_operand(region->last, 0); }
static inline ir_value *region_sum(const ir_block *region) {
  return region->arguments[region->argument_count - 1];
}
static inline ir_element core_sum_element(const ir_op *op) {
  return region_sum(core_epilogue(op))->type->element;
}
/* The product of the op's extents in one group. */
const expr *core_group_size(const ir_op *op, dim_group group);

/* In a `paired` contraction, each whole run of the depth has two steps that start with a pair. For the first
 * the sum gains (lhs[k] + rhs[k + 1]) * (rhs[k] + lhs[k + 1]), and for the second the same with differences.
 */
enum { PAIRED_STEP = 3, PAIRED_RUN = 2 * PAIRED_STEP };

const expr *dim_list_product(ir_context *context, const dim_list *extents);
dim_list dims_pick(const dim_list *list, uint64_t axes); /* the items whose bits are set */
/* The point whose row-major number within `extents` is `linear`. */
dim_list dim_list_delinearize(const dim_list *extents, const expr *linear);

/* An op whose regions have their arguments and are empty. Sums are accumulated in `sum_element`. */
ir_op *build_core_op(ir_builder *b, ir_opcode opcode, const core_space *space, ir_element sum_element);
/* Adds a result, and returns the destination that tw.write names: a new tensor.empty. */
ir_value *core_add_result(ir_op *op, const ir_type *type);
/* Also erases the writes to it. */
void core_remove_result(ir_op *op, int position);
/* Whether it is a tw.map whose results start as their destinations, and may be read back with tw.read. */
static inline bool core_updates(const ir_op *op) {
  return op->opcode == OP_MAP && ir_get_attr(op, KEY_UPDATES);
}
/* The result that a tw.write or a tw.read names, and the only write of a result (NULL if there are several).
 */
ir_value *core_result_of(const ir_op *access);
ir_op *core_only_write(const ir_value *result);

/* A tensor that is defined point by point. `out_indices` receives the point; end_map takes the value
 * there, which decides the element type. */
void begin_map(ir_builder *b, const expr *const *dims, int rank, const expr **out_indices);
ir_value *end_map(ir_builder *b, ir_value *element);

/* A scalar: what the region yields, combined over all points. Close it with end_region_yielding. */
void begin_reduce(ir_builder *b, ir_opcode combiner, const expr *const *extents, int rank,
                  const expr **out_indices);
ir_opcode reduce_combiner(const ir_op *reduce);
/* What a reduction over nothing gives. NULL if `combiner` is not one. */
ir_value *build_identity(ir_builder *b, ir_opcode combiner, const ir_type *type);

/* A mapping from the region's indices to `point`. */
hash_map core_bind_point(ir_builder *b, const ir_block *region, const core_space *point);
/* Emits a copy of a region at `point`, with `sum` as its last argument if it takes one. Returns what it
 * yields, or NULL. */
ir_value *core_inline_region(ir_builder *b, const ir_block *region, const core_space *point, ir_value *sum);
/* Fills the empty region `to` with such a copy of `from`. */
void core_copy_region(const ir_block *from, ir_block *to, const core_space *point);

#endif
