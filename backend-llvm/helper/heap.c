/* The helper's malloc. LLVM makes and frees small objects by the million, on one thread, and the C library's
 * malloc spends a tenth of the helper's time in sorting and merging them. Here a freed block just waits for
 * the next request of its size. Nothing goes back to the system, since the helper ends soon. */
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

#if !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
#define EXPORTED __attribute__((visibility("default")))

/* Sizes rise by GRAIN up to 1 << SMALL_BITS, and from there by a quarter of a power of two. */
enum { GRAIN = 16, SMALL_BITS = 9, SMALL_CLASSES = (1 << SMALL_BITS) / GRAIN, MAX_BITS = 46 };
enum { CLASS_COUNT = SMALL_CLASSES + 4 * (MAX_BITS - SMALL_BITS), REGION_BYTES = 16 << 20 };

/* Stands before what the caller gets, which is aligned to GRAIN. */
typedef struct header {
  uint32_t size_class;
  uint32_t skipped; /* from the block's start, to meet a greater alignment */
} header;

typedef struct free_block {
  struct free_block *next;
} free_block;

static free_block *free_blocks[CLASS_COUNT];
static char *cursor;
static size_t room;

static unsigned class_of(size_t bytes) {
  const size_t last = bytes + sizeof(header) - 1;
  if (last < 1 << SMALL_BITS) return (unsigned)last / GRAIN;
  const unsigned bits = 63 - (unsigned)__builtin_clzll(last);
  return SMALL_CLASSES + 4 * (bits - SMALL_BITS) + (last >> (bits - 2) & 3);
}

/* With the header. */
static size_t bytes_of(unsigned size_class) {
  if (size_class < SMALL_CLASSES) return ((size_t)size_class + 1) * GRAIN;
  const unsigned large = size_class - SMALL_CLASSES;
  return (size_t)(5 + large % 4) << (SMALL_BITS - 2 + large / 4);
}

static header *header_of(void *block) { return (header *)block - 1; }

static void *refuse(void) {
  errno = ENOMEM;
  return NULL;
}

static __attribute__((noinline)) void *new_block(unsigned size_class) {
  const size_t bytes = bytes_of(size_class);
  if (bytes > room) {
    const size_t size = (bytes / REGION_BYTES + 1) * REGION_BYTES;
    char *region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return refuse();
    madvise(region, size, MADV_HUGEPAGE);
    cursor = region + GRAIN;
    room = size - GRAIN;
  }
  void *block = cursor;
  cursor += bytes;
  room -= bytes;
  header_of(block)->size_class = size_class;
  return block;
}

static void *take(size_t bytes) {
  if (bytes >> (MAX_BITS - 1)) return refuse();
  const unsigned size_class = class_of(bytes);
  free_block *block = free_blocks[size_class];
  if (!block) return new_block(size_class);
  free_blocks[size_class] = block->next;
  return block;
}

static void *take_aligned(size_t alignment, size_t bytes) {
  if (alignment <= GRAIN) return take(bytes);
  if (alignment > UINT32_MAX || bytes > SIZE_MAX - alignment) return refuse();
  char *block = take(bytes + alignment);
  if (!block) return NULL;
  const size_t skipped = -(uintptr_t)block % alignment;
  *header_of(block + skipped) = (header){header_of(block)->size_class, (uint32_t)skipped};
  return block + skipped;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
EXPORTED void *malloc(size_t bytes) { return take(bytes); }

EXPORTED void free(void *given) {
  if (!given) return;
  const header held = *header_of(given);
  free_block *block = (free_block *)((char *)given - held.skipped);
  block->next = free_blocks[held.size_class];
  free_blocks[held.size_class] = block;
}

EXPORTED void *calloc(size_t count, size_t size) {
  size_t bytes;
  void *block = __builtin_mul_overflow(count, size, &bytes) ? refuse() : take(bytes);
  return block ? memset(block, 0, bytes) : NULL;
}

EXPORTED size_t malloc_usable_size(void *block) {
  return block ? bytes_of(header_of(block)->size_class) - sizeof(header) - header_of(block)->skipped : 0;
}

EXPORTED void *realloc(void *block, size_t bytes) {
  const size_t held = malloc_usable_size(block);
  if (block && bytes <= held) return block;
  void *moved = take(bytes);
  if (!moved || !block) return moved;
  memcpy(moved, block, held);
  free(block);
  return moved;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t bytes) { return take_aligned(alignment, bytes); }
EXPORTED void *memalign(size_t alignment, size_t bytes) { return take_aligned(alignment, bytes); }

EXPORTED int posix_memalign(void **out_block, size_t alignment, size_t bytes) {
  void *block = take_aligned(alignment, bytes);
  if (block) *out_block = block;
  return block ? 0 : ENOMEM;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#endif
