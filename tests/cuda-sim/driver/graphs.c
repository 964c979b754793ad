/* Stream capture and graphs. A graph is the work of one stream, with its arguments as they were captured. */
#include "driver/driver.h"

enum { CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED };

struct graph {
  object head;
  work_list nodes;
};

static void release_graph(void *self) { work_release_all(&((CUgraph)self)->nodes); }

CUresult capture_invalidate(CUstream stream) {
  stream->capture = CAPTURE_INVALID;
  return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a stream capture");
}

CUresult captures_allow_allocation(void) {
  for (CUstream each = object_first(OBJECT_STREAM); each; each = (CUstream)each->head.next) {
    if (!each->capture || each->capture_mode == CAPTURE_RELAXED) continue;
    if (each->capture_mode == CAPTURE_GLOBAL || pthread_equal(each->capturer, pthread_self()))
      return capture_invalidate(each);
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
  ENTER(NEEDS_SOUND_CONTEXT);
  CUstream given = stream;
  TRY(stream_resolve(&stream));
  if (stream != given)
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
  if (stream->capture) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
  if (mode < CAPTURE_GLOBAL || mode > CAPTURE_RELAXED)
    return refuse(CUDA_ERROR_INVALID_VALUE, "unknown mode");
  stream->capture = CAPTURE_ACTIVE;
  stream->capture_mode = mode;
  stream->capturer = pthread_self();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(stream_resolve(&stream));
  if (!stream->capture) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  if (stream->capture_mode != CAPTURE_RELAXED && !pthread_equal(stream->capturer, pthread_self()))
    return refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
  *graph = NULL;
  if (stream->capture == CAPTURE_ACTIVE) {
    *graph = object_create(OBJECT_GRAPH, sizeof **graph, release_graph);
    (*graph)->nodes = stream->captured;
    stream->captured = (work_list){0};
  }
  work_release_all(&stream->captured);
  stream->capture = CAPTURE_NONE;
  return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream stream, int *status) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(stream_resolve(&stream));
  *status = (int)stream->capture;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_GRAPH, graph));
  if (flags) return refuse(CUDA_ERROR_NOT_SUPPORTED, "flags are not simulated");
  *executable = object_create(OBJECT_EXECUTABLE, sizeof **executable, release_graph);
  for (const work *node = graph->nodes.first; node; node = node->next)
    work_append(&(*executable)->nodes, work_clone(node));
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_EXECUTABLE, executable));
  TRY(stream_resolve(&stream));
  if (stream->capture) return capture_invalidate(stream);
  for (const work *node = executable->nodes.first; node; node = node->next)
    TRY(stream_submit(stream, work_clone(node)));
  return CUDA_SUCCESS;
}

static CUresult destroy(object_kind kind, CUgraph graph) {
  TRY(object_check(kind, graph));
  object_destroy(kind, graph);
  return context_fault();
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(NEEDS_CONTEXT);
  return destroy(OBJECT_GRAPH, graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER(NEEDS_CONTEXT);
  return destroy(OBJECT_EXECUTABLE, executable);
}
