/* The runs of items that a sequence is made of. Each is held by plain tensors, so the IR has no sequences:
 *
 *   kind      data                            item i
 *   ITEM      a tensor                        that tensor
 *   STACK     [2, n, 4], along axis 1         data[:, i, :]
 *   CHUNKS    [2, n, 4], along axis 1, by 3   data[:, 3 * i : 3 * i + 3, :]
 *   RAGGED    all the elements, end to end    starts at table[i, 0], and has the shape table[i, 1:]
 *
 * A row of a table ends in -1 where its item has fewer axes than the table has room for. */
#ifndef FRONTEND_TENSOR_SEGMENTS_H
#define FRONTEND_TENSOR_SEGMENTS_H

#include "frontend/tensor/region.h"

/* What is known of all the items. */
typedef struct item_form {
  data_type dtype; /* DTYPE_NONE if there are no items */
  int least_rank;
  dim_list sizes;             /* as many as the greatest rank; NULL where items may differ */
  const char *unranked_input; /* the input that left the rank open, or NULL */
} item_form;

typedef struct segment {
  enum { SEGMENT_ITEM, SEGMENT_STACK, SEGMENT_CHUNKS, SEGMENT_RAGGED } kind;
  const expr *count;
  item_form form;
  value *data, *table;
  int axis;
  const expr *chunk;
  ir_value
      *slots[2]; /* if set, these hold the data and the table, and one item is fetched without the rest */
} segment;

typedef struct segment_span {
  const segment *const *at;
  int count;
} segment_span;

static inline segment_span span_from(segment_span span, int first) {
  return (segment_span){first < span.count ? span.at + first : NULL, span.count - first};
}

/* `form`, widened to cover these items too. Where `inside` is not NULL, sizes that mean nothing outside that
 * region are forgotten. */
item_form form_covering(builder *t, item_form form, segment_span items, const region *inside);
bool forms_are_equal(const item_form *a, const item_form *b);
/* Refuses items whose ranks may differ. */
int form_rank(builder *t, const item_form *form);
bool form_is_uniform(const item_form *form);

segment *segment_of_item(builder *t, value *item);
segment *segment_of_stack(builder *t, value *stack, int axis);
/* The last chunk may be short. */
segment *segment_of_chunks(builder *t, value *whole, int axis, const expr *chunk);

/* The *parts* of a run of items are the tensors that hold it in a slot: a stack along axis 0 if their form is
 * uniform, and otherwise the elements and the table. Parts are joined along axis 0. */
static inline int form_part_count(const item_form *form) { return form_is_uniform(form) ? 1 : 2; }
dim_list form_part_shape(builder *t, const item_form *form, int part, const expr *length);
segment *segment_of_parts(builder *t, const item_form *form, value *const *parts);
/* `form` covers the items. The table counts from `first_element`, or from 0 if that is NULL. */
void segments_to_parts(builder *t, segment_span items, const item_form *form, const expr *first_element,
                       value **out_parts);
/* The elements and the table, even of a uniform form. */
void segments_to_ragged(builder *t, segment_span items, const item_form *form, const expr *first_element,
                        value **out_parts);

/* The positions must be valid. The second leaves the items before `position`, and those from it on. */
value *segment_item(builder *t, const segment *s, const expr *position);
void segment_cut(builder *t, const segment *s, const expr *position, const segment **out_halves);
/* The items of an ITEM or a STACK, along a new axis. */
value *segment_stacked(builder *t, const segment *s, int axis);

/* ragged.c: between a RAGGED segment and one tensor. Each checks the sizes when the model runs. */
value *ragged_concatenated(builder *t, const segment *s, int axis);
/* Along a new axis 0. Without items, the sizes that the form leaves open are 0. */
value *ragged_stacked(builder *t, const segment *s);
/* `lengths` is a list of integers. */
segment *ragged_split(builder *t, value *whole, int axis, value *lengths);
/* From a caller's elements and shapes, which is a table without its first column. */
segment *ragged_checked(builder *t, const item_form *form, value *elements, value *shapes, const char *name);
/* In a map over a table: the cell of its column. */
ir_value *choose_cell(builder *t, const expr *column, ir_value *const *cells, int count);

#endif
