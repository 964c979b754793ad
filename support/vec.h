/* Growable arrays in an arena. A zeroed one is empty. */
#ifndef SUPPORT_VEC_H
#define SUPPORT_VEC_H

#include "support/arena.h"

#define VEC(type)                                                                                            \
  struct {                                                                                                   \
    type *items;                                                                                             \
    size_t count, capacity;                                                                                  \
  }

/* Returns storage for at least `needed` items that begins with the first `count` of `items`. */
void *vec_grow(arena *pool, void *items, size_t count, size_t *capacity, size_t needed, size_t item_size);

#define VEC_RESERVE(pool, vec, needed)                                                                       \
  ((vec)->items = vec_grow(pool, (vec)->items, (vec)->count, &(vec)->capacity, needed, sizeof *(vec)->items))

#define VEC_PUSH(pool, vec, ...)                                                                             \
  do {                                                                                                       \
    __typeof__(*(vec)->items) pushed_ = (__VA_ARGS__);                                                       \
    VEC_RESERVE(pool, vec, (vec)->count + 1);                                                                \
    (vec)->items[(vec)->count++] = pushed_;                                                                  \
  } while (0)

/* `item` points at each element in turn. The vector must not grow meanwhile. */
#define VEC_FOR_EACH(item, vec)                                                                              \
  for (__typeof__(*(vec)->items) *item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

#endif
