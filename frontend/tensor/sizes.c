#include "frontend/tensor/sizes.h"

#include "frontend/tensor/region.h"
#include "frontend/tensor/tied_sizes.h"
#include "midend/ir/expr_terms.h"

void size_note(builder *t, const expr *size) {
  if (size->min < 0) region_learn(t, &t->facts->sizes, size, size);
}

const expr *size_less(builder *t, const expr *a, const expr *b) {
  if (expr_is_less(a, b) || (a->max < 0 && map_get(&t->facts->sizes, b))) return size_of(t, 1);
  if (expr_is_at_most(b, a) || (b->max <= 0 && map_get(&t->facts->sizes, a))) return size_of(t, 0);
  return expr_min_int(expr_max_int(expr_sub(b, a), 0), 1);
}

static const int64_t largest_power = INT64_C(1) << 40;

const expr *size_power(builder *t, int base, const expr *exponent) {
  const expr *sum = size_of(t, 1);
  for (int64_t i = 0, power = 1; i < exponent->max && power < largest_power; i++, power *= base)
    sum = expr_add(sum, expr_mul_int(size_less(t, size_of(t, i), exponent), power * (base - 1)));
  return expr_named(sum);
}

const expr *size_logarithm(builder *t, int base, const expr *size) {
  const expr *sum = size_of(t, 0);
  size = expr_named(size);
  for (int64_t power = 1; power < size->max && power < largest_power; power *= base)
    sum = expr_add(sum, size_less(t, size_of(t, power), size));
  return expr_named(sum);
}

const expr *size_differs(builder *t, const expr *a, const expr *b) {
  return expr_max(size_less(t, a, b), size_less(t, b, a));
}

const expr *size_min(builder *t, const expr *a, const expr *b) {
  return expr_is(size_less(t, b, a), 0) ? a : expr_is(size_less(t, a, b), 0) ? b : expr_min(a, b);
}

/* max(max(x, c) + k, b) is max(x + k, b) where c + k <= b. This keeps a chain of slices flat. */
static const expr *without_lower_clamp(const expr *a, const expr *b) {
  if (a->constant == INT64_MIN) return a;
  const expr *clamp = expr_add_int(a, -a->constant);
  for (int i = 0; clamp->kind == EXPR_MAX && i < 2; i++)
    if (expr_is_constant(clamp->operands[i]) &&
        expr_is_at_most(clamp->operands[i], expr_add_int(b, -a->constant)))
      return expr_add_int(clamp->operands[1 - i], a->constant);
  return a;
}

const expr *size_max(builder *t, const expr *a, const expr *b) {
  if (expr_is(size_less(t, a, b), 0)) return a;
  return expr_is(size_less(t, b, a), 0) ? b : expr_max(without_lower_clamp(a, b), b);
}

const expr *size_select(const expr *condition, const expr *if_true, const expr *if_false) {
  if (expr_is_constant(condition)) return condition->constant ? if_true : if_false;
  return expr_add(if_false, expr_mul(condition, expr_sub(if_true, if_false)));
}

void size_require(builder *t, const expr *condition, const char *message) {
  if (condition->max < 0) op_fail(t, "%s", message);
  ir_builder host = host_cursor(t);
  build_assert(&host, condition, message);
}

const expr *size_require_valid(builder *t, const expr *size) {
  if (!expr_is(size_less(t, size, size_of(t, 0)), 0))
    size_require(t, size, arena_format(t->pool, "a size of %s is negative", expr_describe(size)));
  return size;
}

void size_require_elements(builder *t, const expr *size, const dim_list *result, const char *message) {
  const expr *condition = expr_add_int(size, -1);
  for (int i = 0; i < result->count; i++) {
    if (result->at[i] == size) return;
    condition = expr_max(condition, expr_mul_int(result->at[i], -1));
  }
  size_require(t, condition, message);
}

const expr *size_divide_evenly(builder *t, const expr *size, const expr *parts, const char *what) {
  const char *message = arena_format(t->pool, "%s, %s, cannot be divided into %s equal parts", what,
                                     expr_describe(size), expr_describe(parts));
  size_require(t, expr_add_int(parts, -1), message);
  size_require(t, expr_mul_int(expr_mod(size, parts), -1), message);
  return expr_div(size, parts);
}

/* At least 0 exactly where a and b are equal. */
static const expr *equality(const expr *a, const expr *b) { return expr_min(expr_sub(a, b), expr_sub(b, a)); }

/* A name hides more than anything that goes without one, unless it is only a broadcast size's. */
static int complexity(builder *t, const expr *e, bool is_whole) {
  enum { OF_A_NAME = 64 };
  if (e->kind == EXPR_NAMED && map_get(&t->facts->broadcasts, e))
    return is_whole ? complexity(t, e->variable->definition, false) : 2;
  int total = e->kind == EXPR_NAMED ? OF_A_NAME : e->kind != EXPR_CONSTANT;
  for (int i = 0; i < e->count; i++)
    total += complexity(t, e->operands[i], false) + (e->kind >= EXPR_MIN && e->kind <= EXPR_MAX);
  return total;
}

const expr *size_require_equal(builder *t, const expr *a, const expr *b, const char *what) {
  if (a == b) return a;
  size_require(
      t, equality(a, b),
      arena_format(t->pool, "%s must be equal: %s and %s", what, expr_describe(a), expr_describe(b)));
  learn_equal_sizes(t, a, b);
  const expr *plainer = size_covers(t, a, b) || complexity(t, b, true) < complexity(t, a, true) ? b : a,
             *other = plainer == a ? b : a;
  if (map_get(&t->facts->broadcasts, other)) learn_alias(t, other, plainer);
  return plainer;
}

void value_expect_shape(builder *t, const value *v, dim_list shape, const char *what) {
  value_expect_rank(t, v, shape.count);
  for (int i = 0; i < shape.count; i++) size_require_equal(t, v->shape.at[i], shape.at[i], what);
}

/* The size of a fixed table, or what is left of it after an offset: 512, or 512 - past. */
static bool is_table_room(const expr *e) {
  for (int i = 0; i < expr_term_count(e); i++)
    if (expr_term_at(e, i).coefficient > 0) return false;
  return e->constant > 1;
}

/* A slice of a fixed table, such as position ids, has the size min(seq, 512). This gives seq back. */
static const expr *without_clamps(const expr *e) {
  if (e->kind != EXPR_MIN && e->kind != EXPR_MAX) return e;
  const expr *a = without_clamps(e->operands[0]), *b = without_clamps(e->operands[1]);
  if (e->kind == EXPR_MAX) return expr_max(a, b);
  return is_table_room(a) ? b : is_table_room(b) ? a : expr_min(a, b);
}

/* Whether an axis of `size` may be a 1 that is repeated to match `other`. Sizes that differ only by a clamp
 * are meant to be equal, and a run in which they are not is refused. */
static bool may_stretch(const expr *size, const expr *other) {
  return size->min <= 1 && size->max >= 1 && size->divisor == 1 &&
         without_clamps(size) != without_clamps(other);
}

static void require_stretch(builder *t, const expr *size, const expr *extent) {
  if (expr_is(size, 1) || size == extent) return;
  const expr *fits = equality(size, extent);
  if (may_stretch(size, extent)) fits = expr_max(fits, equality(size, size_of(t, 1)));
  size_require(t, fits,
               arena_format(t->pool, "a size of %s does not broadcast to %s", expr_describe(size),
                            expr_describe(extent)));
}

typedef struct size_set {
  VEC(const expr *) sorted;
  const expr *left; /* the one that came from the left operand each time */
} size_set;

/* A size that was made from more counts as an origin of its own. */
enum { MAX_ORIGINS = 8 };

/* Keeps the set sorted, so that equal sets give equal expressions. */
static void add_origins(builder *t, size_set *set, const expr *size) {
  const size_set *origins = map_get(&t->facts->broadcasts, size);
  if (origins && origins->sorted.count > MAX_ORIGINS) origins = NULL;
  for (size_t i = 0; i < (origins ? origins->sorted.count : 1); i++) {
    const expr *origin = origins ? origins->sorted.items[i] : size;
    size_t at = 0;
    while (at < set->sorted.count && expr_compare(set->sorted.items[at], origin) < 0) at++;
    if (at < set->sorted.count && set->sorted.items[at] == origin) continue;
    VEC_PUSH(t->pool, &set->sorted, origin);
    for (size_t j = set->sorted.count - 1; j > at; j--) set->sorted.items[j] = set->sorted.items[j - 1];
    set->sorted.items[at] = origin;
  }
}

size_list size_origins(builder *t, const expr *size) {
  const size_set *origins = map_get(&t->facts->broadcasts, size);
  return origins ? (size_list){(int)origins->sorted.count, origins->sorted.items} : (size_list){0};
}

const expr *size_left_origin(builder *t, const expr *size) {
  const size_set *origins = map_get(&t->facts->broadcasts, size);
  return origins ? origins->left : size;
}

bool size_covers(builder *t, const expr *whole, const expr *part) {
  if (whole == part || !map_get(&t->facts->broadcasts, whole)) return false;
  size_set origins = {0};
  add_origins(t, &origins, whole);
  const size_t count = origins.sorted.count;
  add_origins(t, &origins, part);
  return origins.sorted.count == count;
}

/* Where either may be 1, the result is the greatest of all the sizes involved, or 0 if one of them is. */
static const expr *broadcast_either_way(builder *t, const expr *a, const expr *b) {
  size_set origins = {.left = size_left_origin(t, a)};
  add_origins(t, &origins, a);
  add_origins(t, &origins, b);
  const expr *least = origins.sorted.items[0], *greatest = least;
  VEC_FOR_EACH (origin, &origins.sorted) {
    least = expr_min(least, *origin);
    greatest = expr_max(greatest, *origin);
  }
  const expr *size =
      least->min >= 1 ? greatest : expr_min(greatest, expr_mul(greatest, expr_min_int(least, 1)));
  VEC_FOR_EACH (origin, &origins.sorted)
    if (*origin == size) return size;
  size = expr_named(size); /* so that a kernel for it is the same as one for a plain symbol */
  map_put(&t->facts->broadcasts, size, arena_copy(t->pool, &origins, sizeof origins));
  const expr *alias = find_alias(t, size);
  if (!alias) return size;
  size_require(t, equality(size, alias),
               arena_format(t->pool, "sizes of %s and %s must broadcast to %s", expr_describe(a),
                            expr_describe(b), expr_describe(alias)));
  return alias;
}

const expr *size_broadcast(builder *t, const expr *a, const expr *b) {
  if (a == b || expr_is(b, 1)) return a;
  if (expr_is(a, 1)) return b;
  bool a_stretches = may_stretch(a, b), b_stretches = may_stretch(b, a);
  if ((!a_stretches && !b_stretches) || sizes_are_meant_equal(t, a, b))
    return size_require_equal(t, a, b, "sizes that are broadcast together");
  const expr *extent = !a_stretches                                              ? a
                       : !b_stretches                                            ? b
                       : size_follows(t, b, a) || size_equals_unless_empty(b, a) ? a
                       : size_follows(t, a, b) || size_equals_unless_empty(a, b)
                           ? b
                           : broadcast_either_way(t, a, b);
  require_stretch(t, a, extent);
  require_stretch(t, b, extent);
  return extent;
}

/* Where position `index` of a broadcast axis of `extent` reads an operand's axis of `size`. */
static const expr *index_broadcast(const expr *size, const expr *extent, const expr *index) {
  if (expr_is(size, 1)) return expr_constant(size->pool, 0);
  if (size == extent || !may_stretch(size, extent) || size_equals_unless_empty(size, extent)) return index;
  return expr_mul(index, expr_min_int(expr_max_int(expr_add_int(size, -1), 0), 1));
}

dim_list shape_of_sizes(builder *t, size_list sizes) {
  if (sizes.count > MAX_RANK) op_refuse(t, "a rank of %d is over the limit of %d", sizes.count, MAX_RANK);
  dim_list shape = {0};
  for (int i = 0; i < sizes.count; i++) dims_append(t, &shape, size_require_valid(t, sizes.at[i]));
  return shape;
}

dim_list shape_broadcast(builder *t, const dim_list *a, const dim_list *b) {
  dim_list shape = a->count >= b->count ? *a : *b;
  for (int i = 1; i <= a->count && i <= b->count; i++) {
    const expr *x = a->at[a->count - i], *y = b->at[b->count - i];
    if (expr_is_constant(x) && expr_is_constant(y) && x != y && x->constant != 1 && y->constant != 1)
      op_fail(t, "the shapes %s and %s do not broadcast", shape_text(t, a), shape_text(t, b));
    shape.at[shape.count - i] = size_broadcast(t, x, y);
  }
  return shape;
}

void shape_require_broadcast(builder *t, const dim_list *operand, const dim_list *shape) {
  if (operand->count > shape->count)
    op_fail(t, "the shape %s does not broadcast to %s", shape_text(t, operand), shape_text(t, shape));
  for (int i = 1; i <= operand->count; i++)
    require_stretch(t, operand->at[operand->count - i], shape->at[shape->count - i]);
}

dim_list point_broadcast(const dim_list *operand, const dim_list *shape, const dim_list *point) {
  dim_list source = {.count = operand->count};
  for (int i = 0, at = shape->count - operand->count; i < operand->count; i++, at++)
    source.at[i] = index_broadcast(operand->at[i], shape->at[at], point->at[at]);
  return source;
}

ir_value *value_load_broadcast(builder *t, value *v, const dim_list *shape, const dim_list *point) {
  dim_list source = point_broadcast(&v->shape, shape, point);
  return value_load(t, v, &source);
}

ir_value *value_load_broadcast_as(builder *t, value *v, const dim_list *shape, const dim_list *point,
                                  data_type dtype) {
  dim_list source = point_broadcast(&v->shape, shape, point);
  return value_load_as(t, v, &source, dtype);
}

bool shapes_are_equal(const dim_list *a, const dim_list *b) {
  for (int i = 0; i < a->count && i < b->count; i++)
    if (a->at[i] != b->at[i]) return false;
  return a->count == b->count;
}

const char *shape_text(builder *t, const dim_list *shape) {
  text out = {.pool = t->pool};
  text_add(&out, "[");
  for (int i = 0; i < shape->count; i++)
    text_format(&out, "%s%s", i ? ", " : "", expr_describe(shape->at[i]));
  text_add(&out, "]");
  return text_string(&out);
}

void dims_append(builder *t, dim_list *list, const expr *item) {
  if (list->count == IR_MAX_RANK) op_refuse(t, "a rank is over the limit of %d", MAX_RANK);
  list->at[list->count++] = item;
}

dim_list dims_concat(builder *t, dim_list list, const dim_list *more) {
  for (int i = 0; i < more->count; i++) dims_append(t, &list, more->at[i]);
  return list;
}

dim_list dims_slice(const dim_list *list, int begin, int end) {
  dim_list part = {0};
  for (int i = begin; i < end; i++) part.at[part.count++] = list->at[i];
  return part;
}

dim_list dims_repeat(const expr *item, int count) {
  dim_list list = {0};
  while (list.count < count) list.at[list.count++] = item;
  return list;
}

dim_list dims_replace(dim_list list, uint32_t axes, const dim_list *items) {
  for (int i = 0, next = 0; i < list.count; i++)
    if (axes >> i & 1) list.at[i] = items->at[next++];
  return list;
}

int checked_axis(builder *t, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    op_fail(t, "axis %lld is out of range for rank %d", (long long)axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}
