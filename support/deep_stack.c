#include "support/deep_stack.h"

#include <sys/mman.h>
#include <ucontext.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

/* AddressSanitizer must know which stack a longjmp unwinds. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/common_interface_defs.h>
#define BEGIN_SWITCH __sanitizer_start_switch_fiber
#define END_SWITCH __sanitizer_finish_switch_fiber
#else
#define BEGIN_SWITCH(frames, bottom, size) ((void)(frames))
#define END_SWITCH(frames, bottom, size) ((void)(frames))
#endif

enum { STACK_BYTES = 32 << 20, GUARD_BYTES = 1 << 20 };

typedef struct call {
  void (*function)(void *);
  void *argument;
} call;

typedef struct side {
  ucontext_t context;
  const void *bottom; /* of its stack, for AddressSanitizer */
  size_t size;
} side;

struct deep_stack {
  side outer, inner;
  arena *pool;
  call body, request; /* the second has no function once the body has ended */
  tw_error *error;
  tw_status status;
};

/* As swapcontext, of which AddressSanitizer warns on stderr. */
static void switch_sides(side *from, side *to) {
  void *frames = NULL;
  BEGIN_SWITCH(&frames, to->bottom, to->size);
  volatile bool is_back = false;
  getcontext(&from->context);
  if (!is_back) {
    is_back = true;
    setcontext(&to->context);
  }
  END_SWITCH(frames, NULL, NULL);
}

/* makecontext passes only ints. */
static void enter(unsigned high, unsigned low) {
  deep_stack *stack = (deep_stack *)(uintptr_t)((uint64_t)high << 32 | low);
  END_SWITCH(NULL, &stack->outer.bottom, &stack->outer.size);
  stack->status = arena_try(stack->pool, stack->body.function, stack->body.argument, stack->error);
  stack->request = (call){0};
  BEGIN_SWITCH(NULL, stack->outer.bottom, stack->outer.size);
}

void call_on_callers_stack(deep_stack *stack, void (*function)(void *), void *argument) {
  stack->request = (call){function, argument};
  switch_sides(&stack->inner, &stack->outer);
}

static void run_body(deep_stack *stack, char *memory) {
  ucontext_t *inner = &stack->inner.context;
  getcontext(inner);
  stack->inner.bottom = inner->uc_stack.ss_sp = memory + GUARD_BYTES;
  stack->inner.size = inner->uc_stack.ss_size = STACK_BYTES - GUARD_BYTES;
  inner->uc_link = &stack->outer.context;
  const uint64_t address = (uintptr_t)stack;
  makecontext(inner, (void (*)(void))enter, 2, (unsigned)(address >> 32), (unsigned)address);
  for (;;) {
    switch_sides(&stack->outer, &stack->inner);
    if (!stack->request.function) return;
    stack->request.function(stack->request.argument);
  }
}

tw_status try_on_deep_stack(arena *pool, void (*body)(void *), void *argument, deep_stack **out_stack,
                            tw_error *out_error) {
  deep_stack stack = {.pool = pool, .body = {body, argument}, .error = out_error, .status = TW_OUT_OF_MEMORY};
  if (out_stack) *out_stack = &stack;
  char *memory = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory != MAP_FAILED && mprotect(memory, GUARD_BYTES, PROT_NONE) == 0)
    run_body(&stack, memory);
  else if (out_error)
    *out_error = (tw_error){TW_OUT_OF_MEMORY, "out of memory for a stack"};
  if (memory != MAP_FAILED) munmap(memory, STACK_BYTES);
  if (out_stack) *out_stack = NULL;
  return stack.status;
}
