/* A model's names for axes are hints, so each axis of an input starts with a symbol of its own. Where the
 * graph needs two of one name to be equal, they are tied: from there on, one symbol stands for both. A tie
 * holds in the region that needed it, and like an alias it outlasts the attempt that found it. */
#ifndef FRONTEND_TENSOR_TIED_SIZES_H
#define FRONTEND_TENSOR_TIED_SIZES_H

#include "frontend/tensor/value.h"

/* Draws the ties and the aliases that follow from a = b. */
void learn_equal_sizes(builder *t, const expr *a, const expr *b);
/* Records that a broadcast size must equal a plainer one. */
void learn_alias(builder *t, const expr *broadcast, const expr *plainer);
/* Whether `size` must be 1 or `leader`, so that broadcasting the two gives the leader. */
bool size_follows(builder *t, const expr *size, const expr *leader);
/* The plainer size that a broadcast size must equal here, or NULL. */
const expr *find_alias(builder *t, const expr *size);

/* Some cases would make every later size hard to reason about, for the sake of runs that hardly occur. There
 * the names are taken at their word, and the module lists that among its assumptions. */
/* Whether two sizes that are broadcast together differ only in axes of one name, and are either computed from
 * those, as past + length is, or stand in a loop, or join very many. */
bool sizes_are_meant_equal(builder *t, const expr *a, const expr *b);
/* For a reshape: ties the axes of one name that would cancel in its count over the sizes that it lists. */
void assume_sizes_cancel(builder *t, const expr *dividend, const expr *divisor);
/* What `size` would be if the axes of each name were all one. */
const expr *size_by_names(builder *t, const expr *size);
/* Ties all the axes that share a name. False if that changes nothing. */
bool tie_sizes_by_name(builder *t);

/* The shape with each bare symbol replaced by the one that it is tied to here. */
dim_list shape_with_ties(builder *t, dim_list shape);
/* `v`, or a view of it that has such a shape. Must be called outside any kernel. */
value *value_with_ties(builder *t, value *v);

#endif
