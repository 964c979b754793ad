/* On x86-64 this file alone is built with AVX2, since hashing the weights is most of a model's start-up. */
#include "runtime/module/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t module_checksum_avx2(const void *data, size_t size) { return XXH3_64bits(data, size); }
