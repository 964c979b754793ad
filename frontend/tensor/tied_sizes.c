#include "frontend/tensor/tied_sizes.h"

#include "frontend/tensor/rank_guesses.h"
#include "frontend/tensor/region.h"
#include "frontend/tensor/sizes.h"
#include "midend/ir/expr_terms.h"

#include <string.h>

enum { MAX_ATOMS = 16, MAX_JOINED = 32, MAX_NAMES_OPENED = 3, IN_POSITIVE_TERM = 1, IN_NEGATIVE_TERM = 2 };

static bool is_input_axis(const builder *t, const expr *size) {
  return size->kind == EXPR_VARIABLE && size->is_size &&
         (size_t)size->variable->ordinal < t->facts->input_symbol_count;
}

static const expr *tied_size(builder *t, const expr *size) {
  for (const expr *earlier = NULL; is_input_axis(t, size); size = earlier)
    if (!(earlier = region_find_lasting(t, &t->facts->ties, size))) break;
  return size;
}

static void tie(builder *t, const expr *a, const expr *b) {
  a = tied_size(t, a), b = tied_size(t, b);
  const bool is_a_first = a->variable->ordinal < b->variable->ordinal;
  if (a != b) region_add_lasting(t, &t->facts->ties, is_a_first ? b : a, is_a_first ? a : b);
}

/* The earlier of two axes stands for both, so it must have no value that --dim denies the later. */
static bool may_replace(const expr *a, const expr *b) {
  if (a->variable->ordinal > b->variable->ordinal) return may_replace(b, a);
  return a->min >= b->min && a->max <= b->max;
}

/* The name of an input's axis, or of all the axes that a size was broadcast from. Otherwise NULL. */
static const char *name_of(builder *t, const expr *size) {
  const size_list origins = size_origins(t, size);
  if (!origins.count) return is_input_axis(t, size) ? size->variable->name : NULL;
  const char *name = name_of(t, origins.at[0]);
  for (int i = 1; name && i < origins.count; i++)
    if (!is_input_axis(t, origins.at[i]) || strcmp(origins.at[i]->variable->name, name) != 0) return NULL;
  return name;
}

static bool share_a_name(builder *t, const expr *a, const expr *b) {
  const char *first = name_of(t, a), *second = name_of(t, b);
  return first && second && strcmp(first, second) == 0;
}

static bool assume_names_hold(builder *t, const expr *a, const expr *b);

/* A mask that layers share follows each one's past + length. What is derived from it is shared only if those
 * are one size. */
static void learn_leader(builder *t, const expr *size, const expr *leader) {
  const expr *known = region_find_lasting(t, &t->facts->leaders, size);
  if (!known)
    region_add_lasting(t, &t->facts->leaders, size, leader);
  else if (!share_a_name(t, known, leader))
    assume_names_hold(t, known, leader);
}

void learn_alias(builder *t, const expr *broadcast, const expr *plainer) {
  if (region_find_lasting(t, &t->facts->aliases, plainer)) return;
  region_add_lasting(t, &t->facts->aliases, broadcast, plainer);
  const size_list origins = size_origins(t, broadcast);
  if (!size_covers(t, broadcast, plainer)) {
    /* As for keys and values, whose lengths meet only after a mask has been added to the scores. */
    const expr *left = size_left_origin(t, broadcast);
    if (!assume_names_hold(t, left, plainer)) return;
    plainer = left;
  }
  for (int i = 0; i < origins.count; i++)
    if (origins.at[i] != plainer && !size_covers(t, plainer, origins.at[i]))
      learn_leader(t, origins.at[i], plainer);
}

/* Each is an input's axis or a broadcast size. */
static void equate(builder *t, const expr *a, const expr *b) {
  if (is_input_axis(t, a) && is_input_axis(t, b)) {
    tie(t, a, b);
    return;
  }
  const bool keeps_b = !is_input_axis(t, a) && (is_input_axis(t, b) || !size_covers(t, b, a));
  learn_alias(t, keeps_b ? a : b, keeps_b ? b : a);
}

/* The same where the graph would allow them to differ. In a loop, that is assumed before the loop. */
static void assume_equal(builder *t, const expr *a, const expr *b) {
  region *inner = t->facts->region;
  t->facts->region = region_around_loops(t);
  equate(t, a, b);
  t->facts->region = inner;
  note_equal_axes(t, name_of(t, a));
}

/* The factors of a polynomial's terms. */
typedef struct atom_list {
  int count;
  struct {
    const expr *atom, *partner;
    int signs;
  } at[MAX_ATOMS];
  bool is_proof; /* that each atom equals its partner */
} atom_list;

static bool list_atoms(const expr *sum, atom_list *out) {
  for (int i = 0; i < expr_term_count(sum); i++) {
    const expr_term term = expr_term_at(sum, i);
    for (int j = 0; j < expr_atom_count(term.monomial); j++) {
      const expr *atom = expr_atom_at(term.monomial, j);
      int position = 0;
      while (position < out->count && out->at[position].atom != atom) position++;
      if (position == MAX_ATOMS || atom->min < 0) return false;
      if (position == out->count) out->at[out->count++].atom = atom;
      out->at[position].signs |= term.coefficient > 0 ? IN_POSITIVE_TERM : IN_NEGATIVE_TERM;
    }
  }
  return true;
}

static const expr *with_partners(const expr *sum, const atom_list *atoms) {
  const expr *total = expr_constant(sum->pool, sum->constant);
  for (int i = 0; i < expr_term_count(sum); i++) {
    const expr_term term = expr_term_at(sum, i);
    const expr *product = expr_constant(sum->pool, term.coefficient);
    for (int j = 0; j < expr_atom_count(term.monomial); j++) {
      int position = 0;
      while (atoms->at[position].atom != expr_atom_at(term.monomial, j)) position++;
      const expr *partner = atoms->at[position].partner;
      product = expr_mul(product, partner ? partner : atoms->at[position].atom);
    }
    total = expr_add(total, product);
  }
  return total;
}

/* Whether `gap` has the form (x - y) * rest, for sizes x and y of one name or where x is a broadcast of y. If
 * it is 0, then x = y or the tensors are empty. That also holds for several pairs if each x is a broadcast of
 * its y, since x cannot then be the smaller. */
static bool pair_up(builder *t, const expr *gap, atom_list *atoms) {
  if (!list_atoms(gap, atoms)) return false;
  int pairs = 0, covering = 0;
  for (int i = 0; i < atoms->count; i++)
    for (int j = 0; j < atoms->count && atoms->at[i].signs == IN_POSITIVE_TERM && !atoms->at[i].partner;
         j++) {
      const expr *x = atoms->at[i].atom, *y = atoms->at[j].atom;
      if (atoms->at[j].signs != IN_NEGATIVE_TERM || !(share_a_name(t, x, y) || size_covers(t, x, y)))
        continue;
      atoms->at[i].partner = y;
      pairs++;
      covering += size_covers(t, x, y);
    }
  atoms->is_proof = pairs == 1 || covering == pairs;
  return pairs && expr_is(with_partners(gap, atoms), 0);
}

void learn_equal_sizes(builder *t, const expr *a, const expr *b) {
  if (t->facts->axes_lack_names && is_input_axis(t, a) && is_input_axis(t, b) && may_replace(a, b))
    tie(t, a, b);
  for (int side = 0; side < 2; side++) {
    atom_list atoms = {0};
    if (!pair_up(t, side ? expr_sub(b, a) : expr_sub(a, b), &atoms)) continue;
    for (int i = 0; i < atoms.count; i++) {
      const expr *x = atoms.at[i].atom, *y = atoms.at[i].partner;
      if (y && atoms.is_proof && !region_is_in_loop(t))
        equate(t, x, y);
      else if (y && share_a_name(t, x, y))
        assume_equal(t, x, y);
    }
    return;
  }
}

/* Where two sizes differ only in axes of one name, assumes that those are equal. */
static bool assume_names_hold(builder *t, const expr *a, const expr *b) {
  atom_list atoms = {0};
  if (!pair_up(t, expr_sub(a, b), &atoms)) return false;
  for (int i = 0; i < atoms.count; i++)
    if (atoms.at[i].partner && !share_a_name(t, atoms.at[i].atom, atoms.at[i].partner)) return false;
  for (int i = 0; i < atoms.count; i++)
    if (atoms.at[i].partner) assume_equal(t, atoms.at[i].atom, atoms.at[i].partner);
  return true;
}

typedef struct joined_axes {
  int count, visits;
  const expr *at[4 * MAX_JOINED];
} joined_axes;

/* Adds the sizes that `size` was broadcast from. False if there is no room for all. */
static bool list_joined(builder *t, const expr *size, joined_axes *out) {
  if (++out->visits > (int)COUNT_OF(out->at)) return false;
  const size_list origins = size_origins(t, size);
  for (int i = 0; i < origins.count; i++)
    if (!list_joined(t, origins.at[i], out)) return false;
  if (origins.count) return true;
  for (int i = 0; i < out->count; i++)
    if (out->at[i] == size) return true;
  out->at[out->count++] = size;
  return true;
}

/* Each size in a chain of broadcasts adds a factor to the address of every earlier operand, and an argument
 * to the kernel. Returns whether the sizes all have one name, and so are now equal. */
static bool assume_many_are_equal(builder *t, const expr *a, const expr *b) {
  joined_axes axes = {0};
  bool have_one_name = list_joined(t, a, &axes) && list_joined(t, b, &axes);
  if (axes.count <= MAX_JOINED) return false;
  for (int i = 1; i < axes.count; i++) {
    int first = 0;
    while (first < i && !share_a_name(t, axes.at[first], axes.at[i])) first++;
    if (first < i) assume_equal(t, axes.at[first], axes.at[i]);
    have_one_name &= first == 0;
  }
  return have_one_name;
}

bool sizes_are_meant_equal(builder *t, const expr *a, const expr *b) {
  if (assume_many_are_equal(t, a, b)) return true;
  return (region_is_in_loop(t) || !share_a_name(t, a, b)) && assume_names_hold(t, a, b);
}

void assume_sizes_cancel(builder *t, const expr *dividend, const expr *divisor) {
  atom_list atoms = {0};
  if (!list_atoms(dividend, &atoms) || !list_atoms(expr_mul_int(divisor, -1), &atoms)) return;
  for (int i = 0; i < atoms.count; i++)
    for (int j = 0; j < atoms.count && atoms.at[i].signs == IN_NEGATIVE_TERM; j++) {
      if (atoms.at[j].signs != IN_POSITIVE_TERM || !share_a_name(t, atoms.at[i].atom, atoms.at[j].atom))
        continue;
      assume_equal(t, atoms.at[i].atom, atoms.at[j].atom);
      break;
    }
}

/* An alias that was learnt before a tie may hold a symbol that no input binds any more. */
static const expr *tie_part(const expr *part, void *t) {
  if (part->kind != EXPR_NAMED) return is_input_axis(t, part) ? tied_size(t, part) : NULL;
  const expr *opened = expr_substitute_parts(part->variable->definition, tie_part, t);
  return opened == part->variable->definition ? part : expr_named(opened);
}

static const expr *find_lasting(builder *t, const hash_map *facts, const expr *size) {
  const expr *found = region_find_lasting(t, facts, size);
  if (!found || !t->facts->ties.count) return found;
  return found->name_depth <= MAX_NAMES_OPENED ? expr_substitute_parts(found, tie_part, t) : NULL;
}

const expr *find_alias(builder *t, const expr *size) { return find_lasting(t, &t->facts->aliases, size); }

bool size_follows(builder *t, const expr *size, const expr *leader) {
  return find_lasting(t, &t->facts->leaders, size) == leader;
}

static const expr *first_of_its_name(const expr *part, void *state) {
  builder *t = state;
  const char *name = name_of(t, part);
  for (size_t i = 0; name && i < t->facts->input_symbol_count; i++) {
    const expr *size = t->b->context->symbols.items[i];
    if (strcmp(size->variable->name, name) == 0) return size;
  }
  return NULL;
}

const expr *size_by_names(builder *t, const expr *size) {
  return expr_substitute_parts(size, first_of_its_name, t);
}

bool tie_sizes_by_name(builder *t) {
  const size_t known = t->facts->ties.count;
  hash_map first = {.pool = t->pool};
  for (size_t i = 0; i < t->facts->input_symbol_count; i++) {
    const expr *size = t->b->context->symbols.items[i],
               *earlier = map_get_string(&first, size->variable->name);
    if (earlier)
      assume_equal(t, earlier, size);
    else
      map_put_string(&first, size->variable->name, size);
  }
  return t->facts->ties.count > known;
}

dim_list shape_with_ties(builder *t, dim_list shape) {
  for (int i = 0; t->facts->ties.count && i < shape.count; i++) shape.at[i] = tied_size(t, shape.at[i]);
  return shape;
}

value *value_with_ties(builder *t, value *v) {
  const dim_list shape = shape_with_ties(t, v->shape);
  if (shapes_are_equal(&shape, &v->shape)) return v;
  value_expect_shape(t, v, shape,
                     v->source
                         ? arena_format(t->pool, "an axis of '%s' and the others of its name", v->source)
                         : "axes of one name");
  const dim_list point = begin_tensor(t, &shape);
  value *view = end_view(t, v, &point);
  view->source = v->source;
  return view;
}
