#include "runtime/session/detach.h"

#include "runtime/host_memory.h"
#include "runtime/session/session.h"

void lend_outputs(tw_session *session) { session->lends_outputs = true; }

detached_memory detach_output(tw_session *session, size_t index) {
  output_memory *output = &session->outputs[index];
  session_block *place = output->cache.block.handle
                             ? &output->cache.block
                             : &output->owned[output->owned[1].handle == output->result.data];
  const session_block block = *place;
  *place = (session_block){0};
  return (detached_memory){block.handle, block.size, block.is_on_host ? NULL : session->driver,
                           session->loaded->program};
}

void reattach_output(tw_session *session, size_t index, detached_memory *memory) {
  session_block *owned = session->outputs[index].owned, *place = owned->handle ? owned + 1 : owned;
  if (place->handle) return;
  *place = (session_block){memory->handle, memory->size, !memory->driver};
  memory->handle = NULL;
}

int64_t past_of_output(const tw_session *session, size_t index) {
  const plan_step *growth = session->loaded->plan->outputs[index].growth;
  return growth ? (int64_t)growth->past : -1;
}

const cache_state *latest_cache(const tw_session *session, size_t index) {
  return &session->outputs[index].cache.latest;
}

void offer_cache(tw_session *session, size_t index, cache_state *earlier) {
  session->outputs[index].cache.earlier = earlier;
}

void allow_overwriting(tw_session *session, bool is_allowed) { session->overwrites_caches = is_allowed; }

void release_detached(detached_memory *memory) {
  if (memory->handle && memory->driver)
    memory->driver->release(memory->program, memory->handle, memory->size);
  else if (memory->handle)
    host_release(memory->handle, memory->size);
  memory->handle = NULL;
}
