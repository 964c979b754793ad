/* The threads that run a module's kernels.
 *
 * A session has a team: its caller, and the workers that it borrows from the pool for one run. A launch
 * gives each member a contiguous share of the workgroups, so that from one kernel to the next a thread tends
 * to meet the data that is in its cache. A member that runs out steals from the far end of another's share.
 * A launch ends when its workgroups are done, not when every member has turned up, so a worker that is
 * asleep or has lost its core delays nothing. */
#ifndef RUNTIME_CPU_THREAD_POOL_H
#define RUNTIME_CPU_THREAD_POOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_THREADS = 1024 };

typedef void cpu_kernel(const uint64_t *arguments, uint64_t workgroup, void *scratch);
typedef struct thread_pool thread_pool;
typedef struct thread_team thread_team;

/* NULL when out of memory. Threads start when a team first needs them, and again in a forked child. */
thread_pool *thread_pool_create(uint64_t scratch_bytes);
/* Joins the threads, once every team has been released. */
void thread_pool_destroy(thread_pool *pool);

/* `threads` counts the caller, and 0 is one per usable physical core. NULL when out of memory. */
thread_team *team_acquire(thread_pool *pool, int threads);
void team_release(thread_team *team);

/* These bracket a run's launches. While other teams hold the workers, this one makes do with fewer. */
void team_begin_run(thread_team *team);
void team_end_run(thread_team *team);

/* Calls `task` with each number below `count`, on as many threads as it can spare, and returns when all the
 * calls have. They may as well come one after another. */
typedef void thread_lender(void *state, void (*task)(void *argument, size_t number), size_t count,
                           void *argument);
/* In place of those two: one of the lender's threads calls `launches`, and the others are its team until that
 * returns. False when out of memory. */
bool team_run_with_guests(thread_team *team, thread_lender *lend, void *state, void (*launches)(void *),
                          void *argument);

/* Returns when every workgroup is done, or, once `*stop` is set, those that had begun. */
void team_launch(thread_team *team, cpu_kernel *kernel, const uint64_t *arguments, uint64_t workgroups,
                 const atomic_uchar *stop);

#endif
