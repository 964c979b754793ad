#include "support/arena.h"

#include "support/refusal.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

/* AddressSanitizer knows the bounds of what malloc gave, so under it every allocation is a chunk. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { SHARES_CHUNKS = false };
#else
enum { SHARES_CHUNKS = true };
#endif

/* Chunks double in size. Large ones ask for huge pages, because faulting them in 4 KB at a time, and then
 * missing the TLB all over them, takes longer than what is done with them. */
enum { FIRST_CHUNK_BYTES = 1 << 15, HUGE_PAGE = 2 << 20, LAST_CHUNK_BYTES = 32 << 20, ALIGNMENT = 16 };
/* Larger allocations lie together, so that arena_discard finds whole pages of them. */
enum { LARGE_BYTES = 1 << 18 };

typedef struct chunk {
  _Alignas(ALIGNMENT) struct chunk *next;
  size_t mapped_bytes; /* 0 if it came from calloc */
} chunk;

typedef struct deferred {
  void (*release)(void *);
  void *resource;
  struct deferred *next;
} deferred;

typedef struct supply {
  char *cursor;
  size_t room, chunk_bytes;
} supply;

struct arena {
  chunk *chunks;
  supply small, large;
  deferred *deferred, *inherited; /* the second is where the outer arena's begin */
  arena **holder;                 /* of an inner arena, by which the outer one would destroy it */
  arena *outermost;               /* only its fields below are used */
  jmp_buf *handler;
  const atomic_uchar *stop;
  tw_error error;
  refusal why;
};

arena *arena_create(void) {
  arena *pool = calloc(1, sizeof(arena));
  if (pool) pool->outermost = pool;
  return pool;
}

static void destroy_held(void *holder) { arena_destroy(*(arena **)holder); }

arena *arena_create_inner(arena *outer) {
  arena **holder = ARENA_NEW(outer, arena *, 1);
  arena_defer(outer, destroy_held, holder);
  *holder = arena_create();
  if (!*holder) arena_fail(outer, TW_OUT_OF_MEMORY, "out of memory");
  **holder = (arena){.deferred = outer->deferred,
                     .inherited = outer->deferred,
                     .holder = holder,
                     .outermost = outer->outermost};
  return *holder;
}

void arena_destroy(arena *pool) {
  if (!pool) return;
  if (pool->holder) *pool->holder = NULL;
  for (deferred *entry = pool->deferred; entry != pool->inherited; entry = entry->next)
    entry->release(entry->resource);
  while (pool->chunks) {
    chunk *next = pool->chunks->next;
    if (pool->chunks->mapped_bytes)
      munmap(pool->chunks, pool->chunks->mapped_bytes);
    else
      free(pool->chunks);
    pool->chunks = next;
  }
  free(pool);
}

static chunk *map_chunk(size_t bytes) {
  bytes = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE; /* which makes Linux align it too */
  chunk *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return NULL;
  madvise(mapped, bytes, MADV_HUGEPAGE);
  mapped->mapped_bytes = bytes;
  return mapped;
}

static void *add_chunk(arena *pool, size_t bytes) {
  bytes += sizeof(chunk);
  chunk *added = SHARES_CHUNKS && bytes >= HUGE_PAGE ? map_chunk(bytes) : calloc(1, bytes);
  if (!added) return NULL;
  added->next = pool->chunks;
  pool->chunks = added;
  return added + 1;
}

static void *take_from_chunk(supply *from, size_t bytes) {
  void *taken = from->cursor;
  from->cursor += bytes;
  from->room -= bytes;
  return taken;
}

static __attribute__((noinline)) void *take_from_new_chunk(arena *pool, supply *from, size_t bytes) {
  const size_t first = from == &pool->large ? LARGE_BYTES : FIRST_CHUNK_BYTES,
               doubled = from->chunk_bytes ? 2 * from->chunk_bytes : first;
  from->chunk_bytes = doubled < LAST_CHUNK_BYTES ? doubled : LAST_CHUNK_BYTES;
  if (bytes > from->chunk_bytes / 2) return add_chunk(pool, bytes);
  char *fresh = add_chunk(pool, from->chunk_bytes - sizeof(chunk));
  if (!fresh) return NULL;
  from->cursor = fresh;
  from->room = from->chunk_bytes - sizeof(chunk);
  return take_from_chunk(from, bytes);
}

static void *take(arena *pool, size_t bytes) {
  if (!SHARES_CHUNKS) return add_chunk(pool, bytes);
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  supply *from = bytes < LARGE_BYTES ? &pool->small : &pool->large;
  return bytes < from->room ? take_from_chunk(from, bytes) : take_from_new_chunk(pool, from, bytes);
}

size_t arena_discard(arena *pool, const void *data, size_t size) {
  const size_t skipped = -(uintptr_t)data % HUGE_PAGE;
  if (size < skipped + HUGE_PAGE) return 0;
  const size_t whole = (size - skipped) / HUGE_PAGE * HUGE_PAGE;
  for (chunk *each = pool->chunks; each; each = each->next) {
    const size_t offset = (uintptr_t)data - (uintptr_t)each;
    if (offset < each->mapped_bytes && size <= each->mapped_bytes - offset)
      madvise((char *)each + offset + skipped, whole, MADV_DONTNEED);
  }
  return skipped + whole;
}

void arena_watch(arena *pool, const atomic_uchar *stop) { pool->outermost->stop = stop; }

void arena_check_stop(arena *pool) {
  pool = pool->outermost;
  if (pool->stop && *pool->stop && pool->handler)
    arena_fail(pool, TW_CANCELLED, "the compilation was cancelled");
}

void *arena_alloc(arena *pool, size_t count, size_t size) {
  arena_check_stop(pool);
  size_t bytes = 0;
  bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2;
  void *taken = fits ? take(pool, bytes) : NULL;
  if (!taken) arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory (%zu items of %zu bytes)", count, size);
  return taken;
}

void *arena_copy(arena *pool, const void *data, size_t size) {
  void *copy = arena_alloc(pool, 1, size);
  return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(arena *pool, const char *text, size_t length) {
  char *copy = arena_alloc(pool, 1, length + 1);
  return length ? memcpy(copy, text, length) : copy;
}

char *arena_format(arena *pool, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = arena_alloc(pool, 1, size);
  va_start(arguments, format);
  vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return text;
}

void arena_defer(arena *pool, void (*release)(void *), void *resource) {
  deferred *entry = take(pool, sizeof(deferred));
  if (!entry) {
    release(resource);
    arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory");
  }
  *entry = (deferred){release, resource, pool->deferred};
  pool->deferred = entry;
}

void *arena_next_deferred(arena *pool, void (*release)(void *), deferred_cursor *cursor) {
  *cursor = *cursor ? (*cursor)->next : pool->deferred;
  while (*cursor && (*cursor)->release != release) *cursor = (*cursor)->next;
  return *cursor ? (*cursor)->resource : NULL;
}

tw_status arena_try(arena *pool, void (*body)(void *), void *argument, tw_error *out_error) {
  if (pool != pool->outermost) return arena_try(pool->outermost, body, argument, out_error);
  jmp_buf handler;
  jmp_buf *outer = pool->handler;
  pool->handler = &handler;
  if (setjmp(handler)) {
    pool->handler = outer;
    if (out_error) *out_error = pool->error;
    return pool->error.status;
  }
  body(argument);
  pool->handler = outer;
  return TW_OK;
}

static void note_failure(arena *pool, tw_status status, refusal why, const char *format, va_list arguments) {
  vsnprintf(pool->error.message, sizeof pool->error.message, format, arguments);
  pool->error.status = status;
  pool->why = why;
}

void arena_fail(arena *pool, tw_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  note_failure(pool->outermost, status, (refusal){0}, format, arguments);
  va_end(arguments);
  longjmp(*pool->outermost->handler, 1);
}

void arena_refuse(arena *pool, tw_status status, refusal why, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  note_failure(pool->outermost, status, why, format, arguments);
  va_end(arguments);
  longjmp(*pool->outermost->handler, 1);
}

refusal latest_refusal(const arena *pool) { return pool->outermost->why; }
