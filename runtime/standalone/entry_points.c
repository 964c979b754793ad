/* The functions of a model's own library. Linked with the runtime, they are the template that the compiler
 * copies for `-o libNAME.so`. All of their state is hidden, so each library in a process has its own. */
#include "runtime/error.h"
#include "runtime/introspect.h"
#include "runtime/lock.h"
#include "runtime/options.h"
#include "runtime/standalone/template.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/runtime.h>

__asm__(".pushsection " TEMPLATE_SECTION ", \"a\", %progbits\n"
        ".balign 64\n"
        "embedded: .zero 64\n"
        ".popsection");
extern const uint64_t embedded[] __attribute__((visibility("hidden")));

/* A thread that has called. Its session changes only under the library's lock and its own, in that order. */
typedef struct caller {
  process_lock lock; /* held during a run */
  tw_session *session;
  atomic_uchar is_cancelled;
  tw_error error;
  struct caller *next;
} caller;

static struct {
  process_lock lock;
  process_lock list_lock; /* taken as well to change `callers`, and never held for long */
  pthread_key_t key;
  bool has_key, is_started, watches_exit;
  atomic_bool is_exiting;
  tw_module *module;
  tw_session_options options; /* owns its device */
  caller *callers;
} library;

static void forget_caller(void *argument) {
  caller *self = argument;
  lock_acquire(&library.lock);
  caller **link = &library.callers;
  while (*link != self) link = &(*link)->next;
  lock_acquire(&library.list_lock);
  *link = self->next;
  lock_release(&library.list_lock);
  tw_session_close(self->session);
  lock_release(&library.lock);
  free(self);
}

static void note_exit(void) { library.is_exiting = true; }

static bool prepare(void) {
  if (!library.watches_exit) library.watches_exit = atexit(note_exit) == 0;
  return library.has_key;
}

/* NULL when out of memory. */
static caller *this_caller(void) {
  caller *self = library.has_key ? pthread_getspecific(library.key) : NULL;
  if (self) return self;
  self = calloc(1, sizeof *self);
  lock_acquire(&library.lock);
  if (self && prepare() && pthread_setspecific(library.key, self) == 0) {
    self->next = library.callers;
    lock_acquire(&library.list_lock);
    library.callers = self;
    lock_release(&library.list_lock);
  } else {
    free(self);
    self = NULL;
  }
  lock_release(&library.lock);
  return self;
}

static tw_status open_module(tw_error *out_error) {
  if (library.module) return TW_OK;
  return tw_module_open_memory((const char *)embedded + TEMPLATE_MODULE_OFFSET, embedded[0], &library.module,
                               out_error);
}

static tw_status start_session(caller *self) {
  RETURN_IF_FAILED(open_module(&self->error));
  library.options.size = sizeof library.options;
  RETURN_IF_FAILED(tw_session_create(library.module, &library.options, &self->session, &self->error));
  library.is_started = true;
  return TW_OK;
}

static void forget_options(void) {
  free((char *)library.options.device);
  library.options = (tw_session_options){0};
}

static tw_status start_with(caller *self, const tw_session_options *given) {
  if (library.is_started)
    return error_set(&self->error, TW_BAD_INPUT, "the model has started: shut it down to change its options");
  tw_session_options options;
  RETURN_IF_FAILED(copy_options(given, &options, sizeof options, &self->error));
  if (options.device && !(options.device = strdup(options.device))) return error_out_of_memory(&self->error);
  library.options = options;
  const tw_status status = start_session(self);
  if (status != TW_OK) forget_options();
  return status;
}

static int init(const tw_session_options *options) {
  caller *self = this_caller();
  if (!self) return TW_OUT_OF_MEMORY;
  lock_acquire(&library.lock);
  const tw_status status = start_with(self, options);
  lock_release(&library.lock);
  return (int)status;
}

/* On success the caller has a session, and holds its own lock. */
static tw_status take_session(caller *self) {
  lock_acquire(&self->lock);
  if (self->session) return TW_OK;
  lock_release(&self->lock);
  lock_acquire(&library.lock);
  const tw_status status = start_session(self);
  if (status == TW_OK) lock_acquire(&self->lock);
  lock_release(&library.lock);
  return status;
}

static int infer(const tw_tensor *inputs, size_t input_count, tw_tensor *outputs, size_t output_count) {
  caller *self = this_caller();
  if (!self) return TW_OUT_OF_MEMORY;
  atomic_store_explicit(&self->is_cancelled, 0, memory_order_relaxed);
  RETURN_IF_FAILED(take_session(self));
  const tw_status status =
      session_run_until(self->session, &self->is_cancelled, inputs, input_count, outputs, output_count);
  if (status != TW_OK) error_set(&self->error, status, "%s", tw_session_error(self->session));
  lock_release(&self->lock);
  return (int)status;
}

/* Without the library's lock, which a shutdown holds while it waits for these very runs. */
static void cancel(void) {
  lock_acquire(&library.list_lock);
  for (caller *each = library.callers; each; each = each->next) each->is_cancelled = 1;
  lock_release(&library.list_lock);
}

static const char *device(void) {
  caller *self = this_caller();
  if (!self || take_session(self) != TW_OK) return "";
  const char *name = tw_session_device(self->session);
  lock_release(&self->lock);
  return name;
}

/* It lies in the library's own bytes, so it outlasts a shutdown. */
static const char *descriptor(void) {
  caller *self = this_caller();
  lock_acquire(&library.lock);
  open_module(self ? &self->error : NULL);
  const char *json = tw_module_descriptor(library.module);
  lock_release(&library.lock);
  return json;
}

static const char *last_error(void) {
  const caller *self = this_caller();
  return self ? self->error.message : "out of memory";
}

static void shut_down(void) {
  lock_acquire(&library.lock);
  for (caller *each = library.callers; each; each = each->next) {
    lock_acquire(&each->lock);
    tw_session_close(each->session);
    each->session = NULL;
    lock_release(&each->lock);
  }
  tw_module_close(library.module);
  library.module = NULL;
  library.is_started = false;
  forget_options();
  lock_release(&library.lock);
}

__attribute__((constructor(101))) static void load(void) {
  library.has_key = pthread_key_create(&library.key, forget_caller) == 0;
}

/* At exit other threads may still be running the model, and a GPU's driver may be gone, so all is left to
 * the system. Only exit runs note_exit before this; dlclose runs it afterwards. */
__attribute__((destructor)) static void unload(void) {
  if (library.is_exiting) return;
  if (library.has_key) pthread_key_delete(library.key);
  library.has_key = false;
  shut_down();
  while (library.callers) {
    caller *next = library.callers->next;
    free(library.callers);
    library.callers = next;
  }
}

/* Under the name that is the same in every library, and under the library's own. */
#define EXPORT(name, function)                                                                               \
  TW_API __typeof__(function) model_##name __attribute__((alias(#function)));                                \
  TW_API __typeof__(function) own_##name __asm__(TEMPLATE_PREFIX "_" #name) __attribute__((alias(#function)))

EXPORT(init, init);
EXPORT(infer, infer);
EXPORT(cancel, cancel);
EXPORT(device, device);
EXPORT(descriptor, descriptor);
EXPORT(error, last_error);
EXPORT(shutdown, shut_down);
