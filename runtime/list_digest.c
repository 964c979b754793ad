#include "runtime/list_digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

list_digest digest_extended(list_digest digest, const void *data, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(data, size, digest.low);
  return (list_digest){hash.low64, hash.high64 ^ (digest.high * 3)};
}
