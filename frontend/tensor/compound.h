/* Sequences and optionals, which exist only while a program is imported. A sequence is a list of segments, so
 * putting one together builds no IR, and an item whose place is known is the tensor that was put there. An
 * optional tensor is a sequence of one item or none. */
#ifndef FRONTEND_TENSOR_COMPOUND_H
#define FRONTEND_TENSOR_COMPOUND_H

#include "frontend/tensor/inputs.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/segments.h"

typedef VEC(const segment *) segment_list;

typedef struct compound {
  value_kind kind;
  const expr *is_present; /* 0 or 1 for an optional sequence, and otherwise 1 */
  const expr *length;
  bool is_listed;     /* every segment is an ITEM */
  segment_list *list; /* shared with the sequences that were made by appending to this one */
  int count;          /* how much of the list is its own */
} compound;

static inline value_kind value_kind_of(const value *v) {
  return v->compound ? v->compound->kind : VALUE_TENSOR;
}
static inline segment_span segments_of(const value *v) {
  return (segment_span){v->compound->list->items, v->compound->count};
}
/* "a sequence", and so on. */
const char *value_kind_name(value_kind kind);
/* Returns `v`. `what` is the subject of the message. */
value *value_expect_kind(builder *t, value *v, value_kind kind, const char *what);

/* An optional of this kind is absent. */
value *compound_empty(builder *t, value_kind kind, data_type dtype);
/* The first `count` segments of `v`, and then `more`. */
value *compound_extended(builder *t, const value *v, int count, segment_span more);
value *compound_as(builder *t, const value *v, value_kind kind, const expr *is_present);

value *sequence_of_segment(builder *t, const segment *s);
value *sequence_appended(builder *t, const value *sequence, value *item);
/* A negative position counts from the end, and a bad one fails the run. */
value *sequence_at(builder *t, const value *sequence, const expr *position);
value *sequence_inserted(builder *t, const value *sequence, const expr *position, value *item);
value *sequence_erased(builder *t, const value *sequence, const expr *position);
value *sequence_concatenated(builder *t, const value *sequence, int64_t axis, bool has_new_axis);
/* All the items as one segment. There must be one already. */
const segment *sequence_in_one_segment(builder *t, const value *sequence);

/* These three also take what is not an optional, as one that is present. */
value *optional_of(builder *t, value *v);
const expr *optional_is_present(builder *t, const value *v);
/* Fails the run if it is absent. */
value *optional_element(builder *t, value *v);

/* compound_flow.c: through branches and loops. */
typedef struct finished_branches {
  ir_op *op;
  const region *first;
  /* Gives the tensor that is `a` after the first branch and `b` after the second. */
  value *(*merge_tensors)(void *state, value *a, value *b);
  void *state;
} finished_branches;

/* As merge_tensors, for values of any kind. */
value *merge_branch_values(builder *t, const finished_branches *branches, value *a, value *b);
/* As compute_loop, whose carried values are tensors only. */
value **compute_loop_of_any_values(builder *t, const loop *plan);

/* compound_interface.c: the plain tensors that stand for an input or an output. A sequence is its elements
 * and then its shapes, and each tensor of an optional has a first axis of 1, or of 0 if it is absent. */
static inline int interface_tensor_count(value_kind kind) { return kind & VALUE_SEQUENCE ? 2 : 1; }
/* Declares the symbols of those tensors, and sets their shapes. */
void declare_compound_input(ir_context *context, model_input *input);
value *compound_of_input(builder *t, const model_input *input, value *const *tensors);
void compound_to_output(builder *t, const value *v, value **out_tensors);

#endif
