/* The device's global memory: allocations, and which of their bytes have been written. */
#ifndef MACHINE_MEMORY_H
#define MACHINE_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

/* Where cvta puts shared, local and parameter memory among the generic addresses. */
#define SHARED_WINDOW (UINT64_C(1) << 56)
#define LOCAL_WINDOW (UINT64_C(2) << 56)
#define PARAMETER_WINDOW (UINT64_C(3) << 56)

typedef struct allocation {
  uint64_t address, size;
  uint8_t *data;
  uint8_t *written; /* 1 or 0 for each byte of data */
  bool pinned;      /* host memory, which the device sees at the host's own address */
  bool is_computed; /* a kernel has written some of it */
  int card;
  bool is_managed; /* it is simulated as pinned memory */
} allocation;

/* Device addresses are never reused, lie far apart, and are not mapped on the host. Returns NULL when the
 * host has no room. */
allocation *memory_allocate(uint64_t size, bool pinned);
void memory_free(allocation *block);
void memory_free_all(void);

/* The allocation that holds all of the range, or NULL. */
allocation *memory_find(uint64_t address, uint64_t size);
/* The last allocation that starts at or below the address, or NULL. */
allocation *memory_below(uint64_t address);

uint64_t memory_device_bytes(void);
uint64_t memory_live_allocations(void);

#endif
