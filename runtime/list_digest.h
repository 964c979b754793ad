/* What a driver knows a list of commands by, once it has turned it into a graph or a command buffer. */
#ifndef RUNTIME_LIST_DIGEST_H
#define RUNTIME_LIST_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* That of nothing is zeros. */
typedef struct list_digest {
  uint64_t low, high;
} list_digest;

list_digest digest_extended(list_digest digest, const void *data, size_t size);

static inline bool digests_are_equal(list_digest a, list_digest b) {
  return a.low == b.low && a.high == b.high;
}

#endif
