/* Scaled dot-product attention, where several query heads may share a head of keys and values. Every format's
 * attention goes through here, with its heads, its cache and the rotation of its queries and keys. */
#ifndef FRONTEND_TENSOR_ATTENTION_H
#define FRONTEND_TENSOR_ATTENTION_H

#include "frontend/tensor/scalar.h"

enum { BATCH, HEADS, LENGTH, WIDTH }; /* the axes of the operands and of the result */
enum { UNBOUNDED = -1 };

/* To those axes from [batch, length, heads * width], and back. */
value *split_heads(builder *t, value *x, const expr *heads);
value *join_heads(builder *t, value *x);

typedef struct attention {
  value *query, *key, *values;
  value *mask;             /* bool, or added to the scores; or NULL */
  value *key_counts;       /* of the keys of each batch item that are not padding, or NULL */
  const expr *past_length; /* of the keys before the first query's own, or NULL */
  value *past_lengths;     /* the same for each batch item, or NULL */
  const expr *count_limit; /* over the size of each of those counts, or NULL */
  value *sinks;            /* for each head, the score of one more key whose value is 0; or NULL */
  int64_t left, right;     /* how many keys a query sees on each side of its own */
  bool may_mask_be_short;  /* and hide the other keys; otherwise it broadcasts along them */
  bool has_scale, wants_doubles;
  double scale, cap; /* a positive cap bounds the scores, through tanh */
} attention;

enum { STAGE_SCALED, STAGE_CAPPED, STAGE_MASKED, STAGE_WEIGHTS, STAGE_COUNT };

/* Also gives the scores after each stage. */
value *compute_attention(builder *t, const attention *a, value **out_stages);
/* Only the first stage. */
value *compute_scores(builder *t, const attention *a);
/* Gives each query head its group's keys or values. */
value *repeat_heads(builder *t, value *x, const value *query);

/* A cache that has room for more rows than it holds. The counts are per batch item, and are trusted. */
typedef struct cache_rows {
  const expr *room;
  value *kept;    /* rows of the past, which the fresh ones follow */
  value *filled;  /* rows in all; the rest are 0 */
  value *dropped; /* rows that then leave from the front, or NULL */
  /* Or NULL: no item keeps fewer rows than the first, which the past has, or fills more than the second. They
   * let the cache change in place. */
  const expr *least_kept, *most_filled;
  const expr *count_limit; /* over the size of each count, or NULL */
} cache_rows;

/* The fresh keys or values after those of the past, which may be NULL. Without `rows`, all of both. */
value *cache_appended(builder *t, value *past, value *fresh, const cache_rows *rows);

/* Rotates the pairs (i, i + columns / 2), or if interleaved (2i, 2i + 1), among a head's first columns. */
typedef struct rotation {
  value *cosines, *sines; /* [position, pair], or without positions [batch, length, pair] */
  value *positions;       /* [batch, length], or NULL */
  const expr *columns;
  bool is_interleaved;
} rotation;

value *value_rotated(builder *t, value *x, const rotation *by);
/* [batch, length], counting on from each item's first, or from one first for all. */
value *positions_from(builder *t, value *firsts, const expr *length);

#endif
