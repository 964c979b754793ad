/* Each card's primary context, and each thread's stack of current contexts. The cards share their objects and
 * their fault, which last until neither context is retained. */
#include "driver/driver.h"
#include "machine/memory.h"

enum { MAX_STACK_DEPTH = 64 };

static struct context {
  int references;
  bool reaches_peer;
} primaries[MAX_CARDS];
static CUresult fault;

static _Thread_local CUcontext stack[MAX_STACK_DEPTH + 1]; /* the first stays NULL */
static _Thread_local int stack_depth;

bool context_exists(void) { return primaries[0].references || primaries[1].references; }
CUcontext context_of(CUdevice card) { return &primaries[card]; }
CUdevice context_card(void) { return (CUdevice)(stack[stack_depth] - primaries); }
bool context_reaches(CUdevice card) { return card == context_card() || stack[stack_depth]->reaches_peer; }
CUresult context_fault(void) { return fault; }
void context_set_fault(CUresult error) { fault = error; }

CUresult context_check(requirement needed) {
  if (!stack_depth) return refuse(CUDA_ERROR_INVALID_CONTEXT, "no current context");
  if (!stack[stack_depth]->references)
    return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  return needed == NEEDS_SOUND_CONTEXT ? fault : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice handle) {
  ENTER(NEEDS_INIT);
  TRY(device_check(handle));
  *context = context_of(handle);
  (*context)->references++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice handle) {
  ENTER(NEEDS_INIT);
  TRY(device_check(handle));
  CUcontext context = context_of(handle);
  if (!context->references) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
  if (!--context->references) context->reaches_peer = false;
  if (context_exists()) return CUDA_SUCCESS;
  streams_reset();
  for (object_kind kind = 0; kind < OBJECT_KINDS; kind++)
    while (object_first(kind)) object_destroy(kind, object_first(kind));
  memory_free_all();
  fault = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

static CUresult check_handle(CUcontext context) {
  if ((context == context_of(0) || context == context_of(1)) && context->references) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is not a live context", (void *)context);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  ENTER(NEEDS_INIT);
  TRY(check_handle(context));
  if (stack_depth == MAX_STACK_DEPTH) return refuse(CUDA_ERROR_NOT_SUPPORTED, "too many contexts are pushed");
  stack[++stack_depth] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  ENTER(NEEDS_INIT);
  if (!stack_depth) return refuse(CUDA_ERROR_INVALID_CONTEXT, "no current context");
  if (context) *context = stack[stack_depth];
  stack_depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(NEEDS_INIT);
  if (context) TRY(check_handle(context));
  if (stack_depth) stack_depth--;
  if (context) stack[++stack_depth] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER(NEEDS_INIT);
  *context = stack[stack_depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *handle) {
  ENTER(NEEDS_CONTEXT);
  *handle = context_card();
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(check_handle(peer));
  if (flags || peer == stack[stack_depth])
    return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags, or no peer");
  stack[stack_depth]->reaches_peer = true;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_SOUND_CONTEXT);
  for (struct stream *each = object_first(OBJECT_STREAM); each; each = (struct stream *)each->head.next)
    if (each->capture) return capture_invalidate(each);
  return streams_synchronize_all();
}
