/* The bookkeeping around every call: the lock, the call counts, errors and handles. */
#include "driver/driver.h"
#include "machine/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ENTRY_POINTS = 128 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  const char *name;
  uint64_t count;
} calls[MAX_ENTRY_POINTS];
static const char *current_call;
static object *objects[OBJECT_KINDS];
static uint64_t calls_until_failure;
static CUresult planned_failure;

static bool is_planned_to_fail(const char *name) {
  static const char *const spared[] = {"cuda_sim", "Destroy",    "Free",     "Release",    "Unload",
                                       "Pop",      "EndCapture", "GetError", "CaptureMode"};
  if (!calls_until_failure) return false;
  for (size_t i = 0; i < COUNT_OF(spared); i++)
    if (strstr(name, spared[i])) return false;
  return --calls_until_failure == 0;
}

CUresult call_begin(const char *name, requirement needed) {
  pthread_mutex_lock(&lock);
  int index = 0;
  while (calls[index].name && calls[index].name != name) index++;
  calls[index].name = current_call = name;
  calls[index].count++;
  if (is_planned_to_fail(name)) return planned_failure;
  if (needed >= NEEDS_INIT && !device.initialized)
    return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return needed >= NEEDS_CONTEXT ? context_check(needed) : CUDA_SUCCESS;
}

void call_end(const CUresult *entry) {
  (void)entry;
  pthread_mutex_unlock(&lock);
}

uint64_t cuda_sim_call_count(const char *name) {
  ENTER(NEEDS_NOTHING);
  uint64_t count = 0;
  for (int index = 0; calls[index].name; index++)
    if (name ? !strcmp(calls[index].name, name) : !strstr(calls[index].name, "cuda_sim"))
      count += calls[index].count;
  return count;
}

uint64_t cuda_sim_fail_call(uint64_t nth, CUresult error) {
  ENTER(NEEDS_NOTHING);
  uint64_t left = calls_until_failure;
  calls_until_failure = nth;
  planned_failure = error;
  return left;
}

uint64_t cuda_sim_live_objects(void) {
  ENTER(NEEDS_NOTHING);
  uint64_t count = memory_live_allocations();
  for (int kind = 0; kind < OBJECT_KINDS; kind++)
    for (const object *each = objects[kind]; each; each = each->next) count++;
  return count;
}

CUresult refuse(CUresult error, const char *format, ...) {
  char cause[2 * MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  fprintf(stderr, "cuda-sim: %s: %s\n", current_call, cause);
  return error;
}

static CUresult describe(CUresult error, bool by_name, const char **out) {
#define AS_ROW(name, number, description) {name, #name, description},
  static const struct {
    CUresult error;
    const char *name, *description;
  } rows[] = {CUDA_RESULTS(AS_ROW)};
  *out = NULL;
  for (size_t index = 0; index < COUNT_OF(rows); index++)
    if (rows[index].error == error) *out = by_name ? rows[index].name : rows[index].description;
  return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name) { return describe(error, true, name); }
CUresult cuGetErrorString(CUresult error, const char **description) {
  return describe(error, false, description);
}

void *object_create(object_kind kind, size_t size, void (*release)(void *self)) {
  object *created = host_allocate(size);
  *created = (object){objects[kind], release};
  return objects[kind] = created;
}

void object_destroy(object_kind kind, void *handle) {
  object **link = &objects[kind], *doomed = handle;
  while (*link != doomed) link = &(*link)->next;
  *link = doomed->next;
  if (doomed->release) doomed->release(doomed);
  free(doomed);
}

CUresult object_check(object_kind kind, const void *handle) {
  static const char *const names[] = {"module", "stream", "event", "graph", "executable graph"};
  for (const object *each = objects[kind]; each; each = each->next)
    if (each == handle) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_HANDLE, "%p is not a live %s", handle, names[kind]);
}

void *object_first(object_kind kind) { return objects[kind]; }
