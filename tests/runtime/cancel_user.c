/* Runs endless.twm and libendless.so, which count up to their input, and cancels each. */
#include "libendless.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <tilewright/runtime.h>
#include <unistd.h>

static tw_session *session; /* NULL for the library */
static atomic_int has_ended;

static void cancel(void) {
  if (session)
    tw_session_cancel(session);
  else
    endless_cancel();
}

static void *keep_cancelling(void *unused) {
  while (usleep(50000), !has_ended) cancel();
  return unused;
}

static int count_to(int64_t count) {
  tw_tensor input = {.data = &count, .dtype = TW_INT64}, output = {0};
  const int status =
      session ? (int)tw_session_run(session, &input, 1, &output, 1) : endless_infer(&input, 1, &output, 1);
  assert(status != TW_OK || *(int64_t *)output.data == count);
  return status;
}

static void check(void) {
  cancel(); /* with no run in progress, it does nothing */
  assert(count_to(3) == TW_OK);
  has_ended = 0;
  pthread_t other;
  assert(pthread_create(&other, NULL, keep_cancelling, NULL) == 0);
  assert(count_to(INT64_C(1) << 47) == TW_CANCELLED);
  assert(strstr(session ? tw_session_error(session) : endless_error(), "cancelled"));
  has_ended = 1;
  pthread_join(other, NULL);
  assert(count_to(1200) == TW_OK);
}

int main(void) {
  check();
  tw_module *module = NULL;
  assert(tw_module_open("endless.twm", &module, NULL) == TW_OK);
  assert(tw_session_create(module, NULL, &session, NULL) == TW_OK);
  check();
  tw_session_close(session);
  tw_module_close(module);
  tw_session_cancel(NULL);
  return 0;
}
