/* Streams and events. Work only queues up, and runs when something waits for it, so a missing wait always
 * shows. */
#include "driver/driver.h"

#include <stdlib.h>
#include <string.h>

enum { STREAM_NON_BLOCKING = 1, LEGACY_STREAM_HANDLE = 1, EVENT_DISABLE_TIMING = 2 };

struct event {
  object head;
  bool timed;
  uint64_t serial; /* of its place in a stream; 0 until it is recorded */
};

static struct stream default_stream;
static uint64_t last_serial;

work *work_create(size_t payload_size) {
  work *item = host_allocate(sizeof *item + payload_size);
  item->payload_size = payload_size;
  return item;
}

work *work_clone(const work *item) {
  return memcpy(work_create(item->payload_size), item, sizeof *item + item->payload_size);
}

void work_append(work_list *list, work *item) {
  item->next = NULL;
  *(list->first ? &list->last->next : &list->first) = item;
  list->last = item;
}

void work_release_all(work_list *list) {
  while (list->first) {
    work *item = list->first;
    list->first = item->next;
    free(item);
  }
}

/* The default stream comes first. */
static CUstream next_stream(CUstream stream) {
  return stream == &default_stream ? object_first(OBJECT_STREAM) : (CUstream)stream->head.next;
}

static CUstream stream_holding(uint64_t serial) {
  for (CUstream stream = &default_stream; stream; stream = next_stream(stream))
    for (const work *item = stream->queue.first; item && item->serial <= serial; item = item->next)
      if (item->serial == serial) return stream;
  return NULL;
}

static void drain(CUstream stream, uint64_t last);

/* The default stream waits for the earlier work of all blocking streams, and they for its. */
static void drain_implied(CUstream stream, uint64_t last) {
  if (stream->blocking) drain(&default_stream, last);
  if (stream != &default_stream) return;
  for (CUstream other = next_stream(stream); other; other = next_stream(other))
    if (other->blocking) drain(other, last);
}

static void drain(CUstream stream, uint64_t last) {
  while (stream->queue.first && stream->queue.first->serial <= last) {
    work *item = stream->queue.first;
    drain_implied(stream, item->serial - 1);
    if (item->kind == WORK_WAIT) {
      CUstream holder = stream_holding(item->awaited);
      if (holder) drain(holder, item->awaited);
    } else if (!context_fault()) {
      context_set_fault(item->kind == WORK_LAUNCH ? run_launch(item) : run_transfer(item));
    }
    stream->queue.first = item->next;
    free(item);
  }
}

CUresult stream_resolve(CUstream *stream) {
  default_stream.card = context_card(); /* the cards share it */
  if ((uintptr_t)*stream <= LEGACY_STREAM_HANDLE) *stream = &default_stream;
  return *stream == &default_stream ? CUDA_SUCCESS : object_check(OBJECT_STREAM, *stream);
}

CUresult stream_submit(CUstream stream, work *item) {
  CUresult result = stream_resolve(&stream);
  if (!result && stream->capture == CAPTURE_INVALID) result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (result) {
    free(item);
    return result;
  }
  item->serial = ++last_serial;
  work_append(stream->capture ? &stream->captured : &stream->queue, item);
  return CUDA_SUCCESS;
}

CUresult stream_synchronize(CUstream stream) {
  TRY(stream_resolve(&stream));
  if (stream->capture) return capture_invalidate(stream);
  if (stream == &default_stream) drain_implied(stream, last_serial);
  drain(stream, last_serial);
  return context_fault();
}

CUresult streams_synchronize_all(void) {
  for (CUstream stream = &default_stream; stream; stream = next_stream(stream)) drain(stream, last_serial);
  return context_fault();
}

void streams_reset(void) { work_release_all(&default_stream.queue); }

static void release_stream(void *self) {
  work_release_all(&((CUstream)self)->queue);
  work_release_all(&((CUstream)self)->captured);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  if (flags > STREAM_NON_BLOCKING) return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags");
  *stream = object_create(OBJECT_STREAM, sizeof **stream, release_stream);
  (*stream)->blocking = !flags;
  (*stream)->card = context_card();
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(object_check(OBJECT_STREAM, stream));
  drain(stream, last_serial);
  object_destroy(OBJECT_STREAM, stream);
  return context_fault();
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(captures_allow_unsafe_call());
  return stream_synchronize(stream);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_resolve(&stream));
  *context = context_of(stream->card);
  return CUDA_SUCCESS;
}

/* Polling is a way of waiting, but the first answer is always that the work has not finished. */
CUresult cuStreamQuery(CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(stream_resolve(&stream));
  bool busy = stream->queue.first;
  TRY(stream_synchronize(stream));
  return busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

static CUresult submit_wait(CUstream stream, uint64_t awaited) {
  TRY(stream_resolve(&stream));
  if (stream->capture) return refuse(CUDA_ERROR_NOT_SUPPORTED, "events in a capture are not simulated");
  work *item = work_create(0);
  *item = (work){.kind = WORK_WAIT, .awaited = awaited};
  return stream_submit(stream, item);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_EVENT, event));
  return flags ? refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags") : submit_wait(stream, event->serial);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  *event = object_create(OBJECT_EVENT, sizeof **event, NULL);
  (*event)->timed = !(flags & EVENT_DISABLE_TIMING);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  TRY(object_check(OBJECT_EVENT, event));
  object_destroy(OBJECT_EVENT, event);
  return context_fault();
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_EVENT, event));
  TRY(submit_wait(stream, 0));
  event->serial = last_serial;
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_EVENT, event));
  CUstream holder = stream_holding(event->serial);
  if (holder) drain(holder, event->serial);
  return context_fault();
}

/* No time passes on the simulator, so that none can be quoted from it. */
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  ENTER(NEEDS_SOUND_CONTEXT);
  const CUevent events[] = {start, end};
  for (size_t index = 0; index < COUNT_OF(events); index++) {
    TRY(object_check(OBJECT_EVENT, events[index]));
    if (!events[index]->serial || !events[index]->timed)
      return refuse(CUDA_ERROR_INVALID_HANDLE, "an event has no time");
    if (stream_holding(events[index]->serial)) return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = 0;
  return CUDA_SUCCESS;
}
