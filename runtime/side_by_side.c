#include "runtime/side_by_side.h"

#include "runtime/cpu/thread_pool.h"

typedef struct shared_job {
  numbered_task *task;
  void *state;
  atomic_uchar has_failed;
  tw_error *error; /* the first */
} shared_job;

static void call_task(const uint64_t *arguments, uint64_t number, void *scratch) {
  (void)scratch;
  shared_job *job = (shared_job *)(uintptr_t)*arguments;
  tw_error error;
  if (job->task(job->state, (uint32_t)number, &error) != TW_OK && !atomic_exchange(&job->has_failed, 1))
    *job->error = error;
}

tw_status run_side_by_side(numbered_task *task, void *state, uint32_t count, tw_error *out_error) {
  if (count <= 1) return count ? task(state, 0, out_error) : TW_OK;
  shared_job job = {.task = task, .state = state, .error = out_error};
  thread_pool *pool = thread_pool_create(0);
  thread_team *team = pool ? team_acquire(pool, 0) : NULL;
  if (team) {
    team_begin_run(team);
    team_launch(team, call_task, &(uint64_t){(uintptr_t)&job}, count, &job.has_failed);
    team_end_run(team);
    team_release(team);
  }
  thread_pool_destroy(pool);
  return !team ? error_out_of_memory(out_error) : job.has_failed ? out_error->status : TW_OK;
}
