/* Slices, reshapes and casts, of tensors and of memrefs. As in MLIR, their offsets, sizes and strides are
 * arrays of numbers, in which the lowest integer stands for the next operand:
 *
 *   memref.subview %m[%i, 0] [1, %n] [1, 1]    operands %m, %i, %n    static_offsets = [lowest, 0]
 *                                                                     static_sizes = [1, lowest]
 *                                                                     static_strides = [1, 1] */
#ifndef MIDEND_MLIR_VIEWS_H
#define MIDEND_MLIR_VIEWS_H

#include "midend/ir/core_ops.h"
#include "midend/mlir/ops.h"

#define MIXED_OPERAND INT64_MIN

enum { LIST_OFFSETS, LIST_SIZES, LIST_STRIDES };
enum { LIST_LOW, LIST_HIGH };
enum { LIST_OUTPUT_SHAPE };

typedef struct mixed_list {
  int count;
  int64_t numbers[IR_MAX_RANK];
  ir_value *values[IR_MAX_RANK]; /* NULL where there is a number */
} mixed_list;

/* The attributes that hold an op's lists, ending in NULL; and the operand at which their values start. */
const ir_key *mixed_list_keys(ir_opcode opcode);
int mixed_first_operand(const ir_op *op);
mixed_list mixed_list_of(const ir_op *op, int list);
const expr *number_at(ir_context *context, const mixed_list *list, int i); /* NULL for a value */
dim_list mixed_exprs(const ir_op *op, int list);
/* Lists are added in order, to an op that has its other operands. */
void add_mixed_list(ir_op *op, int list, const mixed_list *items);
/* Replaces a list. Expressions that are no constants are computed just before the op. */
void set_mixed_exprs(ir_op *op, int list, const dim_list *items);

/* The tensor or memref that a slice cuts, and the type of the part. */
ir_value *slice_whole(const ir_op *op);
const ir_type *slice_part(const ir_op *op);
/* The whole's axis for each of the part's, which may leave out some of size 1. False if they do not fit. */
bool slice_kept_axes(const ir_op *op, int *out_axes);
bool slices_match(const ir_op *op, const ir_op *other);

bool is_expansion(const ir_op *op);
bool is_collapse(const ir_op *op);
static inline bool is_shape_cast(const ir_op *op) { return ir_has_trait(op, TRAIT_RETYPES); }
/* The axes of the higher rank that make up axis `group` of the lower: returns how many. */
int reshape_group(const ir_op *op, int group, int *out_first);

/* The element of its source that a slice, a reshape or a cast gives at `point`. */
dim_list view_source_point(const ir_op *view, const dim_list *point);

/* The layout that MLIR gives `view` if it is taken of a memref of type `source`. NULL stands for a question
 * mark. */
typedef struct view_layout {
  bool is_dense, is_possible;
  const expr *offset, *strides[IR_MAX_RANK];
} view_layout;
view_layout layout_of_view(const ir_op *view, const ir_type *source);
/* A memref with the dimensions of `shape` and a new symbol for each question mark of `layout`. */
const ir_type *memref_with_layout(ir_context *context, const ir_type *shape, const view_layout *layout,
                                  ir_space space);

/* tensor.cast or memref.cast; nothing where `value` has that type. */
ir_value *build_shape_cast(ir_builder *b, ir_value *value, const ir_type *type);
/* What is wrong with a slice, a pad, a reshape or a cast, or NULL. */
const char *verify_view(const ir_op *op);

#endif
