#include "frontend/tensor/compound.h"

#include "frontend/tensor/movement.h"
#include "frontend/tensor/read_back.h"
#include "midend/ir/host_flow.h"

const char *value_kind_name(value_kind kind) {
  static const char *const names[] = {[VALUE_TENSOR] = "a tensor",
                                      [VALUE_SEQUENCE] = "a sequence",
                                      [VALUE_OPTIONAL] = "an optional tensor",
                                      [VALUE_OPTIONAL_SEQUENCE] = "an optional sequence"};
  return names[kind];
}

value *value_expect_kind(builder *t, value *v, value_kind kind, const char *what) {
  if (value_kind_of(v) != kind)
    op_fail(t, "%s is %s, not %s", what, value_kind_name(value_kind_of(v)), value_kind_name(kind));
  return v;
}

static value *value_of_compound(builder *t, data_type dtype, compound c) {
  return arena_copy(t->pool, &(value){.dtype = dtype, .compound = arena_copy(t->pool, &c, sizeof c)},
                    sizeof(value));
}

value *compound_empty(builder *t, value_kind kind, data_type dtype) {
  return value_of_compound(t, dtype,
                           (compound){kind, size_of(t, kind != VALUE_OPTIONAL_SEQUENCE), size_of(t, 0), true,
                                      ARENA_NEW(t->pool, segment_list, 1), 0});
}

value *compound_as(builder *t, const value *v, value_kind kind, const expr *is_present) {
  compound c = *v->compound;
  c.kind = kind;
  c.is_present = is_present;
  return value_of_compound(t, v->dtype, c);
}

static void add_segments(builder *t, compound *c, segment_span more) {
  for (int i = 0; i < more.count; i++) {
    if (expr_is(more.at[i]->count, 0)) continue;
    VEC_PUSH(t->pool, c->list, more.at[i]);
    c->count++;
    c->length = size_sum(c->length, more.at[i]->count);
    c->is_listed &= more.at[i]->kind == SEGMENT_ITEM;
  }
}

value *compound_extended(builder *t, const value *v, int count, segment_span more) {
  compound c = *v->compound;
  if (count != c.count || (size_t)count != c.list->count) {
    c = (compound){c.kind, c.is_present, size_of(t, 0), true, ARENA_NEW(t->pool, segment_list, 1), 0};
    add_segments(t, &c, (segment_span){segments_of(v).at, count});
  }
  data_type dtype = more.count ? more.at[0]->form.dtype : v->dtype;
  if (count && dtype != v->dtype)
    op_fail(t, "a sequence of %s cannot hold %s", dtype_name(v->dtype), dtype_name(dtype));
  add_segments(t, &c, more);
  return value_of_compound(t, dtype, c);
}

static value *with_segment(builder *t, const value *v, int count, const segment *s) {
  return compound_extended(t, v, count, (segment_span){&s, 1});
}

value *sequence_of_segment(builder *t, const segment *s) {
  return with_segment(t, compound_empty(t, VALUE_SEQUENCE, s->form.dtype), 0, s);
}

value *sequence_appended(builder *t, const value *sequence, value *item) {
  value_expect_kind(t, item, VALUE_TENSOR, "an item of a sequence");
  return with_segment(t, sequence, sequence->compound->count, segment_of_item(t, item));
}

/* From 0 to the length less 1, or to the length itself where `may_be_end`. */
static const expr *checked_position(builder *t, const value *sequence, const expr *given, bool may_be_end) {
  const expr *length = sequence->compound->length, *last = expr_add_int(length, may_be_end - 1);
  const char *message = arena_format(t->pool, "position %s is out of range for a sequence of length %s",
                                     expr_describe(given), expr_describe(length));
  const int64_t far = INT64_C(1) << 56;
  if (expr_is_constant(given) && (given->constant > far || given->constant < -far)) op_fail(t, "%s", message);
  const expr *near = expr_max_int(expr_min_int(given, far), -far);
  if (!sequence->compound->count && !may_be_end) op_fail(t, "%s", message);
  size_require(t, expr_min(expr_add(near, length), expr_sub(last, near)), message);
  return expr_add(given, expr_mul(length, size_less(t, given, size_of(t, 0))));
}

/* The segments that may hold a position. Segment i starts at starts[i], and the last one ends after that. */
typedef struct candidates {
  segment_span span;
  const expr **starts;
  int first;
} candidates;

static candidates find_candidates(builder *t, const value *sequence, const expr *position) {
  segment_span all = segments_of(sequence);
  const expr **starts = ARENA_NEW(t->pool, const expr *, (size_t)all.count + 1);
  int first = 0, end = 0;
  for (starts[0] = size_of(t, 0); end < all.count && !expr_is_less(position, starts[end]); end++) {
    starts[end + 1] = size_sum(starts[end], all.at[end]->count);
    if (end + 1 < all.count && expr_is_at_most(starts[end + 1], position)) first = end + 1;
  }
  if (end <= first) end = first + 1;
  return (candidates){{all.at + first, end - first}, starts + first, first};
}

static void keep_item_at(builder *t, ir_value *slot, segment_span span, const expr *const *starts,
                         const expr *position) {
  if (span.count == 1) {
    region *inside = region_enter(t, span.at[0]);
    value_keep(t, slot, segment_item(t, span.at[0], expr_sub(position, starts[0])));
    region_leave(t, inside);
    return;
  }
  int half = span.count / 2;
  begin_host_branch(t->b, expr_sub(position, starts[half]));
  keep_item_at(t, slot, span_from(span, half), starts + half, position);
  begin_host_else(t->b);
  keep_item_at(t, slot, (segment_span){span.at, half}, starts, position);
  end_region(t->b);
}

value *sequence_at(builder *t, const value *sequence, const expr *position) {
  position = checked_position(t, sequence, position, false);
  if (sequence->compound->is_listed && expr_is_constant(position))
    return segments_of(sequence).at[position->constant]->data;
  candidates found = find_candidates(t, sequence, position);
  if (found.span.count == 1) return segment_item(t, found.span.at[0], expr_sub(position, found.starts[0]));
  item_form form = form_covering(t, (item_form){0}, found.span, NULL);
  dim_list shape = form.sizes, bound = {0};
  int rank = form_rank(t, &form);
  ir_value *slot = build_slot(t->b);
  keep_item_at(t, slot, found.span, found.starts, position);
  for (int axis = 0; axis < rank; axis++)
    if (!shape.at[axis])
      shape.at[axis] = bound.at[axis] =
          new_size(t, arena_format(t->pool, "axis %d of an item", axis), 0, INT64_MAX);
  build_slot_sizes(t->b, slot, bound.at, rank);
  return value_fetch(t, slot, form.dtype, &shape);
}

static const segment *as_one_segment(builder *t, segment_span span) {
  if (span.count == 1) return span.at[0];
  item_form form = form_covering(t, (item_form){0}, span, NULL);
  value *parts[2];
  segments_to_parts(t, span, &form, NULL, parts);
  return segment_of_parts(t, &form, parts);
}

const segment *sequence_in_one_segment(builder *t, const value *sequence) {
  return as_one_segment(t, segments_of(sequence));
}

/* Replaces `removed` items, which is 0 or 1, with `added`. The segments around them stay as they are. */
static value *spliced(builder *t, const value *sequence, const expr *position, int removed, value *added) {
  candidates found = find_candidates(t, sequence, position);
  const segment *before = NULL, *rest = NULL, *halves[2];
  const expr *within = expr_sub(position, found.starts[0]);
  int after = found.first + found.span.count;
  if (expr_is(within, 0) && !removed) {
    after = found.first;
  } else if (found.span.count > 1 || found.span.at[0]->kind != SEGMENT_ITEM || !removed) {
    rest = as_one_segment(t, found.span);
    if (!expr_is(within, 0)) {
      segment_cut(t, rest, within, halves);
      before = halves[0], rest = halves[1];
    }
    if (removed) segment_cut(t, rest, size_of(t, 1), halves), rest = halves[1];
  }
  value *result = compound_extended(t, sequence, found.first, (segment_span){&before, before != NULL});
  if (added) result = sequence_appended(t, result, added);
  if (rest) result = with_segment(t, result, result->compound->count, rest);
  return compound_extended(t, result, result->compound->count, span_from(segments_of(sequence), after));
}

value *sequence_inserted(builder *t, const value *sequence, const expr *position, value *item) {
  position = checked_position(t, sequence, position, true);
  if (position == sequence->compound->length || !sequence->compound->count)
    return sequence_appended(t, sequence, item);
  return spliced(t, sequence, position, 0, item);
}

value *sequence_erased(builder *t, const value *sequence, const expr *position) {
  return spliced(t, sequence, checked_position(t, sequence, position, false), 1, NULL);
}

/* What a segment adds to a concatenation, or NULL if only its table can say. */
static value *joined_piece(builder *t, const segment *s, int axis, bool has_new_axis) {
  if (s->kind == SEGMENT_RAGGED) return NULL;
  if (s->kind == SEGMENT_CHUNKS) return s->axis == axis && !has_new_axis ? s->data : NULL;
  if (has_new_axis) return segment_stacked(t, s, axis);
  if (s->kind == SEGMENT_ITEM) return s->data;
  dim_list shape = s->form.sizes;
  shape.at[axis] = expr_mul(shape.at[axis], s->count);
  return value_reshaped(t, segment_stacked(t, s, axis), &shape);
}

/* A segment that may be empty must not have its sizes compared with the others'. */
static bool may_compare_sizes(segment_span all, const item_form *form, int free_axis) {
  bool are_equal = true, are_filled = true;
  for (int i = 0; i < form->sizes.count; i++) are_equal &= form->sizes.at[i] || i == free_axis;
  for (int i = 0; i < all.count; i++) are_filled &= all.at[i]->count->min > 0;
  return are_equal || are_filled;
}

value *sequence_concatenated(builder *t, const value *sequence, int64_t listed_axis, bool has_new_axis) {
  segment_span all = segments_of(sequence);
  size_require(t, expr_add_int(sequence->compound->length, -1), "the sequence is empty");
  item_form form = form_covering(t, (item_form){0}, all, NULL);
  int axis = checked_axis(t, listed_axis, form_rank(t, &form) + has_new_axis), count = 0;
  value **pieces = ARENA_NEW(t->pool, value *, (size_t)all.count);
  if (may_compare_sizes(all, &form, has_new_axis ? -1 : axis))
    while (count < all.count && (pieces[count] = joined_piece(t, all.at[count], axis, has_new_axis))) count++;
  if (count == all.count) return count == 1 ? pieces[0] : value_concatenated(t, pieces, count, axis);
  value *parts[2];
  segments_to_ragged(t, all, &form, NULL, parts);
  const segment *ragged = segment_of_parts(t, &form, parts);
  if (!has_new_axis) return ragged_concatenated(t, ragged, axis);
  return segment_stacked(t, segment_of_stack(t, ragged_stacked(t, ragged), 0), axis);
}

value *optional_of(builder *t, value *v) {
  if (value_kind_of(v) & VALUE_OPTIONAL) return v;
  if (v->compound) return compound_as(t, v, VALUE_OPTIONAL_SEQUENCE, size_of(t, 1));
  return sequence_appended(t, compound_empty(t, VALUE_OPTIONAL, v->dtype), v);
}

const expr *optional_is_present(builder *t, const value *v) {
  if (!v->compound) return size_of(t, 1);
  return v->compound->kind == VALUE_OPTIONAL ? expr_min_int(v->compound->length, 1) : v->compound->is_present;
}

value *optional_element(builder *t, value *v) {
  if (!(value_kind_of(v) & VALUE_OPTIONAL)) return v;
  size_require(t, expr_add_int(optional_is_present(t, v), -1),
               "the optional is absent, so it has no element");
  return v->compound->kind == VALUE_OPTIONAL ? sequence_at(t, v, size_of(t, 0))
                                             : compound_as(t, v, VALUE_SEQUENCE, size_of(t, 1));
}
