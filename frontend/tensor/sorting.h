/* What the ways of sorting share. An item is an i64: a position along the axis, or else a number that
 * sorts as it is. */
#ifndef FRONTEND_TENSOR_SORTING_H
#define FRONTEND_TENSOR_SORTING_H

#include "frontend/tensor/movement.h"
#include "frontend/tensor/reductions.h"

typedef struct sorting {
  builder *t;
  dim_list shape;
  int axis;
  value *items;            /* of that shape, or NULL for all the positions */
  item_order *goes_before; /* of positions; NULL for numbers */
  void *state;
  value *ranks; /* i64s by which the items sort, with ties by position, or NULL */
  bool ranks_descend;
  bool is_consistent; /* no two items tie, nor does a program give their order */
  bool has_many_threads;
} sorting;

/* Ranks move with their items, so that comparing two looks nothing up. */
enum { ITEM, RANK, MAX_CARRIED };

typedef struct entry {
  ir_value *at[MAX_CARRIED];
} entry;

static inline int carried_count(const sorting *s) { return s->ranks ? MAX_CARRIED : 1; }

static inline dim_list point_in_row(const sorting *s, dim_list row, const expr *position) {
  row.at[s->axis] = position;
  return row;
}

ir_value *load_item(const sorting *s, const dim_list *row, const expr *position);
ir_value *item_is_before(const sorting *s, const dim_list *row, ir_value *item, ir_value *other);
entry load_entry(const sorting *s, const dim_list *row, const expr *position);
ir_value *entry_is_before(const sorting *s, const dim_list *row, entry e, entry other);

/* The first `count` items of each row, and all of them, in order. */
value *sort_with_heaps(const sorting *s, const expr *count);
value *sort_by_merging(const sorting *s);

#endif
