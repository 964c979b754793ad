/* The primary context, and each thread's stack of current contexts. */
#include "driver/driver.h"
#include "machine/memory.h"

static struct context {
  int references;
  CUresult fault;
} primary;

/* There is one context, so a stack is only a depth. */
static _Thread_local int stack_depth;

bool context_exists(void) { return primary.references > 0; }
CUresult context_fault(void) { return primary.fault; }
void context_set_fault(CUresult error) { primary.fault = error; }

CUresult context_check(requirement needed) {
  if (!stack_depth) return refuse(CUDA_ERROR_INVALID_CONTEXT, "no current context");
  if (!primary.references)
    return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  return needed == NEEDS_SOUND_CONTEXT ? primary.fault : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice handle) {
  ENTER(NEEDS_INIT);
  if (handle) return CUDA_ERROR_INVALID_DEVICE;
  primary.references++;
  *context = &primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice handle) {
  ENTER(NEEDS_INIT);
  if (handle) return CUDA_ERROR_INVALID_DEVICE;
  if (!primary.references) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
  if (--primary.references) return CUDA_SUCCESS;
  streams_reset();
  for (object_kind kind = 0; kind < OBJECT_KINDS; kind++)
    while (object_first(kind)) object_destroy(kind, object_first(kind));
  memory_free_all();
  primary.fault = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

static CUresult check_handle(CUcontext context) {
  if (context == &primary && primary.references) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is not a live context", (void *)context);
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  ENTER(NEEDS_INIT);
  TRY(check_handle(context));
  stack_depth++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  ENTER(NEEDS_INIT);
  if (!stack_depth) return refuse(CUDA_ERROR_INVALID_CONTEXT, "no current context");
  stack_depth--;
  if (context) *context = &primary;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(NEEDS_INIT);
  if (context) TRY(check_handle(context));
  if (context && !stack_depth) stack_depth++;
  if (!context && stack_depth) stack_depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER(NEEDS_INIT);
  *context = stack_depth ? &primary : NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_SOUND_CONTEXT);
  for (struct stream *each = object_first(OBJECT_STREAM); each; each = (struct stream *)each->head.next)
    if (each->capture) return capture_invalidate(each);
  return streams_synchronize_all();
}
