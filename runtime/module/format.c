#include "runtime/module/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "modules are read in place, and are little-endian"
#endif

uint64_t module_checksum(const void *data, size_t size) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return module_checksum_avx2(data, size);
#endif
  return XXH3_64bits(data, size);
}

uint64_t section_checksum(const void *data, size_t size) {
  static const uint8_t padding[SECTION_ALIGNMENT];
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  XXH3_64bits_update(&state, data, size);
  XXH3_64bits_update(&state, padding, section_extent(size) - size);
  return XXH3_64bits_digest(&state);
}
