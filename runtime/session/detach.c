#include "runtime/session/detach.h"

#include "runtime/host_memory.h"
#include "runtime/session/session.h"

void lend_outputs(tw_session *session) { session->lends_outputs = true; }

detached_memory detach_output(tw_session *session, size_t index) {
  output_memory *output = &session->outputs[index];
  session_block *place = &output->owned[output->owned[1].handle == output->result.data];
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

tw_status download_detached(tw_session *session, const detached_memory *memory, void *to, uint64_t size) {
  if (!size) return TW_OK;
  const device_buffer from = {.handle = memory->handle};
  tw_error later;
  const tw_status status = session->driver->read(session->queue, to, from, size, &session->error);
  const tw_status finished =
      session->driver->finish(session->queue, status == TW_OK ? &session->error : &later);
  return status == TW_OK ? finished : status;
}

void release_detached(detached_memory *memory) {
  if (memory->handle && memory->driver)
    memory->driver->release(memory->program, memory->handle, memory->size);
  else if (memory->handle)
    host_release(memory->handle, memory->size);
  memory->handle = NULL;
}
