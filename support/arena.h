/* A pool of memory that is dropped as a whole, and the compiler's way of failing.
 *
 * Everything that a compilation owns hangs off one arena, so a failure can unwind straight to the
 * nearest arena_try without leaking. Allocation never returns NULL: it fails that way too. */
#ifndef SUPPORT_ARENA_H
#define SUPPORT_ARENA_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tilewright/status.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct arena arena;

/* Returns NULL when out of memory. */
arena *arena_create(void);
/* One that can be dropped sooner, and otherwise goes with `outer`. The two fail, catch and stop as one. */
arena *arena_create_inner(arena *outer);
void arena_destroy(arena *pool);

/* Zeroed, and aligned to 16 bytes. */
void *arena_alloc(arena *pool, size_t count, size_t size);
#define ARENA_NEW(pool, type, count) ((type *)arena_alloc(pool, count, sizeof(type)))
void *arena_copy(arena *pool, const void *data, size_t size);
char *arena_string(arena *pool, const char *text, size_t length);
char *arena_format(arena *pool, const char *format, ...) PRINTF_LIKE(2);

/* Says that these bytes will not be read again. If they are the arena's, the system gets back the huge pages
 * among them. Returns how far into them the last of those ends, or 0. */
size_t arena_discard(arena *pool, const void *data, size_t size);

/* Runs `release` when the arena is destroyed, last registered first; or at once, if registering fails. */
void arena_defer(arena *pool, void (*release)(void *), void *resource);
/* Gives each resource that was deferred with this `release`, the latest first, and then NULL. An inner arena
 * goes on to those that its outer one had when it was made. */
typedef const struct deferred *deferred_cursor; /* starts as NULL */
void *arena_next_deferred(arena *pool, void (*release)(void *), deferred_cursor *cursor);

/* Runs `body`, and catches its failure. Calls nest. `out_error` may be NULL. */
tw_status arena_try(arena *pool, void (*body)(void *), void *argument, tw_error *out_error);
_Noreturn void arena_fail(arena *pool, tw_status status, const char *format, ...) PRINTF_LIKE(3);

/* Once `*stop` is set, which it must then stay, every allocation fails with TW_CANCELLED. So catching the
 * failure only puts it off. NULL watches nothing. */
void arena_watch(arena *pool, const atomic_uchar *stop);
/* Fails likewise, for a long loop that allocates nothing. */
void arena_check_stop(arena *pool);

#endif
