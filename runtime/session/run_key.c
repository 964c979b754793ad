/* Random ops without a seed hash the run's key. Kernels read it from memory, so that a run's commands stay
 * the same, and a card replays them. */
#include "runtime/session/session.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

uint64_t seeded_run_key(uint64_t seed, uint64_t run_number) {
  const uint64_t words[] = {seed, run_number};
  return module_checksum(words, sizeof words);
}

void session_set_run_number(tw_session *session, uint64_t run_number) { session->run_number = run_number; }

/* The system is asked in each run, so that forked children draw apart too. */
tw_status place_run_key(tw_session *session) {
  uint64_t *key = &session->run_key;
  if (session->seed)
    *key = seeded_run_key(session->seed, session->run_number);
  else if (getentropy(key, sizeof *key))
    return error_set(&session->error, TW_IO_ERROR, "cannot draw random numbers: %s", strerror(errno));
  RETURN_IF_FAILED(reserve_block(session, &session->key_block, false, sizeof *key));
  const device_buffer place = {.handle = session->key_block.handle};
  binding_place(&session->binding, BUFFER_RUN_KEY, 0, place);
  return session->driver->write(session->queue, place, key, sizeof *key, &session->error);
}
