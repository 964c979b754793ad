#include "machine/memory.h"

#include "ptx/pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define FIRST_ADDRESS (UINT64_C(1) << 52)
/* An offset that wrapped around 32 bits lands in no other allocation. */
#define SPACING (UINT64_C(1) << 36)
/* All that cuMemAlloc promises. */
enum { ALIGNMENT = 256 };

static struct {
  pool memory;
  allocation **sorted;
  size_t count;
  uint64_t serial, device_bytes;
} heap;

static size_t count_at_or_below(uint64_t address) {
  size_t low = 0, high = heap.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (heap.sorted[middle]->address <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

allocation *memory_allocate(uint64_t size, bool pinned) {
  if (size >= SPACING / 2) return NULL;
  uint8_t *data =
      mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return NULL;
  allocation *block = host_allocate(sizeof *block);
  /* After 2^19 allocations the addresses come round again, below the generic windows. */
  uint64_t address;
  do address = FIRST_ADDRESS + heap.serial++ % (1 << 19) * SPACING + ALIGNMENT;
  while (memory_find(address, 1));
  *block = (allocation){pinned ? (uintptr_t)data : address, size, data, data + size, pinned, false, 0, false};
  if (pinned)
    memset(block->written, 1, size);
  else
    heap.device_bytes += size;
  size_t position = count_at_or_below(block->address);
  heap.sorted = pool_grow(&heap.memory, heap.sorted, heap.count, sizeof *heap.sorted);
  memmove(heap.sorted + position + 1, heap.sorted + position,
          (heap.count++ - position) * sizeof *heap.sorted);
  heap.sorted[position] = block;
  return block;
}

void memory_free(allocation *block) {
  size_t next = count_at_or_below(block->address);
  memmove(heap.sorted + next - 1, heap.sorted + next, (heap.count-- - next) * sizeof *heap.sorted);
  if (!block->pinned) heap.device_bytes -= block->size;
  munmap(block->data, 2 * block->size);
  free(block);
  if (heap.count) return;
  pool_release(&heap.memory);
  heap.sorted = NULL;
}

void memory_free_all(void) {
  while (heap.count) memory_free(heap.sorted[heap.count - 1]);
}

allocation *memory_below(uint64_t address) {
  size_t count = count_at_or_below(address);
  return count ? heap.sorted[count - 1] : NULL;
}

allocation *memory_find(uint64_t address, uint64_t size) {
  allocation *block = memory_below(address);
  return block && size <= block->size && address - block->address <= block->size - size ? block : NULL;
}

uint64_t memory_device_bytes(void) { return heap.device_bytes; }
uint64_t memory_live_allocations(void) { return heap.count; }
