/* The allocator of a program that MLIR has lowered. A freed buffer faults when it is touched or freed again,
 * and the number of those never freed is printed at the end. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HEADER_BYTES = 64 };

static long live;

/* MLIR chooses these two names. */
void *_mlir_memref_to_llvm_alloc(size_t size) {
  size_t *header =
      mmap(NULL, HEADER_BYTES + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (header == MAP_FAILED) abort();
  *header = HEADER_BYTES + size;
  live++;
  return (char *)header + HEADER_BYTES;
}

void _mlir_memref_to_llvm_free(void *buffer) {
  size_t *header = (size_t *)((char *)buffer - HEADER_BYTES);
  if (mprotect(header, *header, PROT_NONE) != 0) abort();
  live--;
}

__attribute__((destructor)) static void report(void) { printf("%ld\n", live); }
