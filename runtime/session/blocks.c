/* A session's blocks grow as runs need, so a steady run allocates nothing. They are given back after some
 * runs in a row that need far less than an earlier one did. If the large runs then return, the session waits
 * longer the next time, so any pattern of sizes soon stops allocating. */
#include "runtime/host_memory.h"
#include "runtime/session/session.h"

#include <inttypes.h>

enum { FIRST_PATIENCE = 4, MAX_SETBACKS = 4, SLACK_BYTES = 1 << 20, SMALL_BLOCK = 64 << 10 };

void note_need(tw_session *session, uint64_t size) {
  if (size > session->demand.now) session->demand.now = size;
}

void release_block(tw_session *session, session_block *block) {
  if (block->handle && block->is_on_host)
    host_release(block->handle, block->size);
  else if (block->handle)
    session->driver->release(session->loaded->program, block->handle, block->size);
  *block = (session_block){0};
}

tw_status allocate_block(tw_session *session, session_block *block, bool on_host, uint64_t size) {
  const uint64_t limit = session->info.max_allocation;
  void *handle = NULL;
  if (on_host) {
    handle = host_allocate(size);
    if (!handle)
      return error_set(&session->error, TW_OUT_OF_MEMORY, "out of host memory for %" PRIu64 " bytes", size);
  } else if (limit && size > limit) {
    return error_set(&session->error, TW_OUT_OF_MEMORY,
                     "%" PRIu64 " bytes are over the device's largest allocation, %" PRIu64
                     "; use smaller inputs or --precision f16",
                     size, limit);
  } else {
    RETURN_IF_FAILED(session->driver->allocate(session->loaded->program, size, &handle, &session->error));
  }
  *block = (session_block){handle, size, on_host};
  return TW_OK;
}

tw_status reserve_block(tw_session *session, session_block *block, bool on_host, uint64_t size) {
  note_need(session, size);
  on_host |= session->driver->uses_host_memory;
  if (block->handle && block->is_on_host == on_host && block->size >= size) return TW_OK;
  /* Growing by half keeps a cache that gains a token a run from allocating each time. */
  const uint64_t roomy = round_up(block->size + block->size / 2, BLOCK_GRAIN);
  release_block(session, block);
  if (roomy > size && allocate_block(session, block, on_host, roomy) == TW_OK) return TW_OK;
  return allocate_block(session, block, on_host, round_up(size ? size : 1, BLOCK_GRAIN));
}

void reserve_bound(tw_session *session, session_block *block, uint64_t size) {
  allocate_block(session, block, session->driver->uses_host_memory, round_up(size, BLOCK_GRAIN));
}

static void release_if_large(tw_session *session, session_block *block) {
  if (block->size > SMALL_BLOCK) release_block(session, block);
}

static void release_outputs(tw_session *session) {
  for (output_memory *output = session->outputs;
       output < session->outputs + session->module->interface.output_count; output++) {
    release_if_large(session, &output->staged);
    for (int i = 0; i < 2; i++)
      if (output->owned[i].handle != output->result.data) release_if_large(session, &output->owned[i]);
  }
}

static void release_scratch(tw_session *session) {
  const launch_plan *plan = session->loaded->plan;
  for (uint32_t i = 0; i < session->module->interface.input_count; i++) {
    release_if_large(session, &session->inputs[i].staged);
    release_if_large(session, &session->inputs[i].packed);
  }
  for (uint32_t i = 0; i < plan->arena_count; i++) {
    /* A bounded arena comes back as large, which on the host costs nothing until it is touched. */
    if (plan->arenas[i].is_late || plan->arenas[i].max_bytes <= 0 || session->driver->uses_host_memory)
      release_if_large(session, &session->arenas[i]);
    release_split_arena(session, i);
  }
}

void review_blocks(tw_session *session, bool has_succeeded) {
  block_demand *demand = &session->demand;
  const uint64_t now = demand->now;
  demand->now = 0;
  if (demand->given_up && now > demand->given_up / 2) {
    demand->given_up = 0;
    demand->setbacks += demand->setbacks < MAX_SETBACKS;
  }
  if (now > demand->most) demand->most = now;
  if (!has_succeeded) return;
  /* The outputs of the run that shrank the session were still the caller's. */
  if (demand->has_just_shrunk) release_outputs(session);
  demand->has_just_shrunk = false;
  demand->small_runs = demand->most > 2 * now + SLACK_BYTES ? demand->small_runs + 1 : 0;
  if (demand->small_runs < FIRST_PATIENCE << 2 * demand->setbacks) return;
  release_scratch(session);
  release_outputs(session);
  *demand = (block_demand){.given_up = demand->most, .setbacks = demand->setbacks, .has_just_shrunk = true};
}
