/* What the entry points share: one lock, the cards, their primary contexts, and the contexts' objects. */
#ifndef DRIVER_DRIVER_H
#define DRIVER_DRIVER_H

#include "driver/api.h"
#include "machine/machine.h"

#include <pthread.h>

typedef struct device_facts {
  bool initialized;
  int count, capability, multiprocessors;
  uint32_t shared_limit; /* for a block, once opted in */
  uint64_t memory_bytes;
} device_facts;

enum { MAX_CARDS = 2, MAX_BLOCK_THREADS = 1024, DEFAULT_SHARED_LIMIT = 48 * 1024 };
extern const uint32_t max_block[3], max_grid[3];
extern device_facts device;
int driver_version(void);
CUresult device_check(CUdevice handle);

/* Every entry point opens with ENTER, which counts the call, holds the lock until the function returns, and
 * returns early if what the function needs is missing. */
typedef enum requirement { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT, NEEDS_SOUND_CONTEXT } requirement;
CUresult call_begin(const char *name, requirement needed);
void call_end(const CUresult *entry);
#define ENTER(needed)                                                                                        \
  __attribute__((cleanup(call_end))) const CUresult entry = call_begin(__func__, needed);                    \
  if (entry) return entry
#define TRY(call)                                                                                            \
  do {                                                                                                       \
    CUresult failure = (call);                                                                               \
    if (failure) return failure;                                                                             \
  } while (0)

/* Prints why the current call fails, and returns the error. */
CUresult refuse(CUresult error, const char *format, ...) PRINTF_LIKE(2);

bool context_exists(void);
CUcontext context_of(CUdevice card);
/* These two speak of the current context. */
CUdevice context_card(void);
bool context_reaches(CUdevice card);
CUresult context_check(requirement needed);
/* After a fault, every call fails with its error until the context's last release. */
CUresult context_fault(void);
void context_set_fault(CUresult error);

/* The head of whatever a handle points to. Objects die with the context. */
typedef enum object_kind {
  OBJECT_MODULE,
  OBJECT_STREAM,
  OBJECT_EVENT,
  OBJECT_GRAPH,
  OBJECT_EXECUTABLE,
  OBJECT_KINDS
} object_kind;
typedef struct object {
  struct object *next;
  void (*release)(void *self); /* may be NULL */
} object;

void *object_create(object_kind kind, size_t size, void (*release)(void *self));
void object_destroy(object_kind kind, void *handle);
CUresult object_check(object_kind kind, const void *handle);
void *object_first(object_kind kind);

/* One piece of work on a stream. */
typedef struct work {
  struct work *next;
  enum { WORK_LAUNCH, WORK_COPY, WORK_FILL, WORK_WAIT } kind;
  uint64_t serial; /* the order of submission, across all streams */
  launch plan;
  uint64_t module_serial;
  uint64_t target, source, size; /* device addresses, which include pinned memory */
  void *pageable_target;         /* instead of `target` */
  uint32_t pattern;              /* of a fill */
  uint64_t awaited;              /* the serial of the work to wait for */
  const struct work *follows;    /* the node of a graph that this one depends on */
  size_t payload_size;
  uint8_t payload[]; /* a launch's parameters, or a copy's source if that was pageable */
} work;

typedef struct work_list {
  work *first, *last;
} work_list;

work *work_create(size_t payload_size);
work *work_clone(const work *item);
void work_append(work_list *list, work *item);
void work_release_all(work_list *list);
CUresult create_launch(launch plan, void **parameters, void **extra, work **out_item);
CUresult create_device_copy(uint64_t target, uint64_t source, uint64_t size, work **out_item);
CUresult run_launch(work *item);
CUresult run_transfer(const work *item);

struct stream {
  object head;
  CUdevice card;
  bool blocking; /* ordered with the default stream */
  work_list queue;
  enum { CAPTURE_NONE, CAPTURE_ACTIVE, CAPTURE_INVALID } capture; /* as cuStreamIsCapturing reports it */
  int capture_mode;
  pthread_t capturer;
  work_list captured;
};

/* Turns the default stream's handles into a real one, and checks any other. */
CUresult stream_resolve(CUstream *stream);
/* Takes over the item, whatever the result. */
CUresult stream_submit(CUstream stream, work *item);
CUresult stream_synchronize(CUstream stream);
CUresult streams_synchronize_all(void);
void streams_reset(void);
/* Fails, and invalidates the capture, if a capture forbids this thread to allocate, free or wait. */
CUresult captures_allow_unsafe_call(void);
CUresult capture_invalidate(CUstream stream);

#endif
