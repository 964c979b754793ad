#include "runtime/host_memory.h"

#include <sys/mman.h>

static void *allocate(uint64_t size, int advice) {
  if (size < SMALLEST_MAPPING) return aligned_alloc(CACHE_LINE, round_up(size ? size : 1, CACHE_LINE));
  if (size > SIZE_MAX / 2) return NULL;
  size = round_up(size, HUGE_PAGE);
  char *mapping = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return NULL;
  size_t head = -(uintptr_t)mapping % HUGE_PAGE;
  if (head) munmap(mapping, head);
  munmap(mapping + head + size, HUGE_PAGE - head);
  madvise(mapping + head, size, advice);
  return mapping + head;
}

void *host_allocate(uint64_t size) { return allocate(size, MADV_HUGEPAGE); }

void *host_allocate_sparse(uint64_t size) { return allocate(size, MADV_NOHUGEPAGE); }

void host_release(void *block, uint64_t size) {
  if (size < SMALLEST_MAPPING)
    free(block);
  else if (block)
    munmap(block, round_up(size, HUGE_PAGE));
}
