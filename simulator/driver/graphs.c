/* Stream capture and graphs. A graph is one chain of work, with its arguments as they were when it was added.
 */
#include "driver/driver.h"

#include <string.h>

enum { CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED };

struct graph {
  object head;
  work_list nodes;
  bool is_captured; /* so its order needs no edges */
  CUgraph source;   /* of an executable, while that lives: only its nodes name the executable's */
};

static _Thread_local int thread_mode = CAPTURE_GLOBAL;

static void release_graph(void *self) {
  work_release_all(&((CUgraph)self)->nodes);
  for (CUgraph each = object_first(OBJECT_EXECUTABLE); each; each = (CUgraph)each->head.next)
    if (each->source == self) each->source = NULL;
}

CUresult capture_invalidate(CUstream stream) {
  stream->capture = CAPTURE_INVALID;
  return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a stream capture");
}

CUresult captures_allow_unsafe_call(void) {
  if (thread_mode == CAPTURE_RELAXED) return CUDA_SUCCESS;
  for (CUstream each = object_first(OBJECT_STREAM); each; each = (CUstream)each->head.next) {
    if (!each->capture || each->capture_mode == CAPTURE_RELAXED) continue;
    if ((each->capture_mode == CAPTURE_GLOBAL && thread_mode == CAPTURE_GLOBAL) ||
        pthread_equal(each->capturer, pthread_self()))
      return capture_invalidate(each);
  }
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
  ENTER(NEEDS_INIT);
  const int wanted = *mode;
  if (wanted < CAPTURE_GLOBAL || wanted > CAPTURE_RELAXED)
    return refuse(CUDA_ERROR_INVALID_VALUE, "unknown mode");
  *mode = thread_mode;
  thread_mode = wanted;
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
    (*graph)->is_captured = true;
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

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  *graph = object_create(OBJECT_GRAPH, sizeof **graph, release_graph);
  return CUDA_SUCCESS;
}

static CUresult check_node(CUgraph graph, const work *node) {
  for (const work *each = graph->nodes.first; each; each = each->next)
    if (each == node) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_VALUE, "%p is not a node of this graph", (const void *)node);
}

static CUresult check_dependencies(CUgraph graph, const CUgraphNode *dependencies, size_t count) {
  TRY(object_check(OBJECT_GRAPH, graph));
  if (count > 1) return refuse(CUDA_ERROR_NOT_SUPPORTED, "only chains are simulated");
  return count ? check_node(graph, *dependencies) : CUDA_SUCCESS;
}

static CUresult add_node(CUgraph graph, work *node, const CUgraphNode *dependencies, size_t count) {
  node->follows = count ? *dependencies : NULL;
  work_append(&graph->nodes, node);
  return CUDA_SUCCESS;
}

static CUresult create_kernel_node(const CUDA_KERNEL_NODE_PARAMS_v1 *call, work **out_node) {
  launch plan = {.function = call->function, .dynamic_shared = call->shared_bytes};
  memcpy(plan.grid, call->grid, sizeof plan.grid);
  memcpy(plan.block, call->block, sizeof plan.block);
  return create_launch(plan, call->parameters, call->extra, out_node);
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS_v1 *call) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(check_dependencies(graph, dependencies, count));
  TRY(create_kernel_node(call, node));
  return add_node(graph, *node, dependencies, count);
}

static bool is_plain(const copy_side *side) {
  enum { TYPE_DEVICE = 2 };
  return side->memory_type == TYPE_DEVICE && !side->origin[0] && !side->origin[1] && !side->origin[2] &&
         !side->level && !side->reserved;
}

static CUresult create_copy_node(const CUDA_MEMCPY3D *copy, CUcontext context, work **out_node) {
  if (context != context_of(context_card()) || !is_plain(&copy->source) || !is_plain(&copy->target) ||
      !copy->width || copy->height != 1 || copy->depth != 1)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "only a copy of one row on the current card is simulated");
  return create_device_copy(copy->target.address, copy->source.address, copy->width, out_node);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_MEMCPY3D *copy, CUcontext context) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(check_dependencies(graph, dependencies, count));
  TRY(create_copy_node(copy, context, node));
  return add_node(graph, *node, dependencies, count);
}

static CUresult add_edge(CUgraph graph, const work *from, work *to, CUgraphEdgeData edge) {
  static const CUgraphEdgeData ordinary = {0}, programmatic = {.from_port = 1, .type = 1};
  TRY(check_node(graph, from));
  TRY(check_node(graph, to));
  if (to->follows) return refuse(CUDA_ERROR_INVALID_VALUE, "the node has a dependency already");
  const bool starts_early = !memcmp(&edge, &programmatic, sizeof edge);
  if (starts_early ? from->kind != WORK_LAUNCH || to->kind != WORK_LAUNCH || device.capability < 90
                   : memcmp(&edge, &ordinary, sizeof edge) != 0)
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "an edge is ordinary, or programmatic between kernels from sm_90 on");
  to->follows = from;
  to->plan.starts_early = starts_early;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edges, size_t count) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_GRAPH, graph));
  if (driver_version() < 12030) return refuse(CUDA_ERROR_NOT_SUPPORTED, "this call came with CUDA 12.3");
  for (size_t index = 0; index < count; index++)
    TRY(add_edge(graph, from[index], to[index], edges ? edges[index] : (CUgraphEdgeData){0}));
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_GRAPH, graph));
  if (flags) return refuse(CUDA_ERROR_NOT_SUPPORTED, "flags are not simulated");
  for (const work *node = graph->nodes.first; node && node->next; node = node->next)
    if (!graph->is_captured && node->next->follows != node)
      return refuse(CUDA_ERROR_NOT_SUPPORTED, "a node does not depend on the one before it");
  *executable = object_create(OBJECT_EXECUTABLE, sizeof **executable, release_graph);
  (*executable)->source = graph;
  for (const work *node = graph->nodes.first; node; node = node->next)
    work_append(&(*executable)->nodes, work_clone(node));
  return CUDA_SUCCESS;
}

/* Takes over `fresh`. Launches that have been made keep their own copies. */
static CUresult replace_node(CUgraphExec executable, const work *node, work *fresh) {
  work **link = &executable->nodes.first;
  const work *named = executable->source ? executable->source->nodes.first : NULL;
  for (; named && *link && named != node; named = named->next) link = &(*link)->next;
  work *old = *link;
  if (!named || !old || old->kind != fresh->kind) {
    work_release_all(&(work_list){fresh, fresh});
    return refuse(CUDA_ERROR_INVALID_VALUE, "the executable's graph has no such node of this kind");
  }
  fresh->plan.starts_early = old->plan.starts_early;
  fresh->next = old->next;
  *link = fresh;
  if (executable->nodes.last == old) executable->nodes.last = fresh;
  old->next = NULL;
  work_release_all(&(work_list){old, old});
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *call) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_EXECUTABLE, executable));
  work *fresh = NULL;
  TRY(create_kernel_node(call, &fresh));
  return replace_node(executable, node, fresh);
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *copy,
                                        CUcontext context) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(object_check(OBJECT_EXECUTABLE, executable));
  work *fresh = NULL;
  TRY(create_copy_node(copy, context, &fresh));
  return replace_node(executable, node, fresh);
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
