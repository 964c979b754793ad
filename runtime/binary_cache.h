/* What drivers have built, kept in the `programs` folder of support/cache.h. It only ever saves time: any
 * failure is a miss. */
#ifndef RUNTIME_BINARY_CACHE_H
#define RUNTIME_BINARY_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct binary_key {
  uint64_t builder; /* a checksum of the device, the driver's version and the options */
  uint64_t code;
} binary_key;

/* Makes the folder, and tells whether entries can be written. Some drivers take long to give a binary. */
bool binary_cache_is_writable(void);
/* The caller frees it. NULL on a miss. */
void *binary_cache_read(binary_key key, size_t *out_size);
void binary_cache_write(binary_key key, const void *binary, size_t size);

#endif
