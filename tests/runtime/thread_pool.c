#include "runtime/cpu/thread_pool.h"
#include "fixture.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORKGROUPS = 300, SCRATCH_BYTES = 1000 };

static thread_pool *pool;
static atomic_uchar never;

/* Its plain additions come out right only if each workgroup runs once, with scratch to itself. */
static void count_visit(const uint64_t *arguments, uint64_t workgroup, void *scratch) {
  volatile uint64_t *own = scratch;
  *own = workgroup;
  if (workgroup % 97 == 3) sched_yield();
  ((int *)(uintptr_t)arguments[0])[workgroup] += *own == workgroup && (uintptr_t)scratch % 64 == 0;
}

/* Ends only once two threads are in it. */
static void meet(const uint64_t *arguments, uint64_t workgroup, void *scratch) {
  (void)workgroup, (void)scratch;
  atomic_int *arrivals = (atomic_int *)(uintptr_t)arguments[0];
  for (++*arrivals; *arrivals < 2;) sched_yield();
}

static void *visit_all(void *threads) {
  thread_team *team = team_acquire(pool, *(int *)threads);
  int visits[MOST_WORKGROUPS] = {0};
  const uint64_t arguments[] = {(uintptr_t)visits};
  for (uint64_t count = 1; count <= MOST_WORKGROUPS; count += 3) {
    team_begin_run(team);
    for (uint64_t i = 0; i < 3; i++) team_launch(team, count_visit, arguments, count + i, &never);
    team_end_run(team);
  }
  team_release(team);
  for (int i = 0; i < MOST_WORKGROUPS; i++)
    if (visits[i] != MOST_WORKGROUPS - i) return NULL;
  return threads;
}

static bool two_threads_meet(thread_team *team) {
  atomic_int arrivals = 0;
  team_begin_run(team);
  team_launch(team, meet, (uint64_t[]){(uintptr_t)&arrivals}, 2, &never);
  team_end_run(team);
  return arrivals == 2;
}

TEST(each_workgroup_runs_once) {
  for (int threads = 0; threads <= 5; threads++) assert_non_null(visit_all(&threads));
}

static void stop_launch(const uint64_t *arguments, uint64_t workgroup, void *scratch) {
  (void)workgroup, (void)scratch;
  ++*(atomic_uchar *)(uintptr_t)arguments[0];
}

TEST(no_workgroup_begins_after_a_stop) {
  for (int threads = 1; threads <= 3; threads++) {
    thread_team *team = team_acquire(pool, threads);
    atomic_uchar begun = 0;
    team_begin_run(team);
    team_launch(team, stop_launch, (uint64_t[]){(uintptr_t)&begun}, UINT64_C(1) << 60, &begun);
    team_end_run(team);
    team_release(team);
    assert_in_range(begun, 1, threads);
  }
}

TEST(teams_share_the_pool) {
  int sizes[] = {2, 4, 3, 2};
  pthread_t callers[4];
  for (int i = 0; i < 4; i++) assert_int_equal(pthread_create(&callers[i], NULL, visit_all, &sizes[i]), 0);
  for (int i = 0; i < 4; i++) {
    void *result = NULL;
    pthread_join(callers[i], &result);
    assert_non_null(result);
  }
}

TEST(workers_wake_from_sleep_and_return_after_a_fork) {
#ifdef __SANITIZE_THREAD__
  print_message("ThreadSanitizer cannot start threads after a fork\n");
  skip();
#endif
  thread_team *team = team_acquire(pool, 2);
  assert_true(two_threads_meet(team));
  usleep(50000);
  assert_true(two_threads_meet(team));
  const pid_t child = fork();
  if (!child) {
    alarm(60);
    const bool has_met = two_threads_meet(team);
    team_release(team);
    thread_pool_destroy(pool);
    _exit(!has_met);
  }
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  team_release(team);
}

enum { LENDERS_THREADS = 2 };

typedef struct loan {
  void (*task)(void *, size_t);
  void *argument;
  size_t count;
  atomic_size_t next;
} loan;

static void *take_tasks(void *state) {
  loan *l = state;
  for (size_t number; (number = l->next++) < l->count;) l->task(l->argument, number);
  return NULL;
}

/* `state` is how many threads it has besides the caller. */
static void lend(void *state, void (*task)(void *, size_t), size_t count, void *argument) {
  loan l = {task, argument, count, 0};
  pthread_t threads[LENDERS_THREADS];
  const int spare = *(int *)state;
  for (int i = 0; i < spare; i++) assert_int_equal(pthread_create(&threads[i], NULL, take_tasks, &l), 0);
  take_tasks(&l);
  for (int i = 0; i < spare; i++) pthread_join(threads[i], NULL);
}

typedef struct hosted {
  thread_team *team;
  int visits[MOST_WORKGROUPS];
  atomic_int by_guests;
  pthread_t leader;
} hosted;

static void launch_visits(void *state) {
  hosted *h = state;
  for (uint64_t count = 1; count <= MOST_WORKGROUPS; count++)
    team_launch(h->team, count_visit, (uint64_t[]){(uintptr_t)h->visits}, count, &never);
}

static void note_guest(const uint64_t *arguments, uint64_t workgroup, void *scratch) {
  (void)workgroup, (void)scratch;
  hosted *h = (hosted *)(uintptr_t)arguments[0];
  h->by_guests += !pthread_equal(pthread_self(), h->leader);
  sched_yield();
}

static void launch_until_helped(void *state) {
  hosted *h = state;
  h->leader = pthread_self();
  while (!h->by_guests) team_launch(h->team, note_guest, (uint64_t[]){(uintptr_t)h}, 2, &never);
}

TEST(a_team_makes_do_with_the_threads_that_it_is_lent) {
  for (int threads = 1; threads <= 4; threads++)
    for (int spare = LENDERS_THREADS; spare >= 0; spare--) {
      hosted h = {.team = team_acquire(pool, threads)};
      assert_true(team_run_with_guests(h.team, lend, &spare, launch_visits, &h));
      for (int i = 0; i < MOST_WORKGROUPS; i++) assert_int_equal(h.visits[i], MOST_WORKGROUPS - i);
      if (spare && threads > 1)
        assert_true(team_run_with_guests(h.team, lend, &spare, launch_until_helped, &h));
      team_release(h.team);
    }
}

int main(void) {
  pool = thread_pool_create(SCRATCH_BYTES);
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_workgroup_runs_once),
                                     cmocka_unit_test(no_workgroup_begins_after_a_stop),
                                     cmocka_unit_test(teams_share_the_pool),
                                     cmocka_unit_test(a_team_makes_do_with_the_threads_that_it_is_lent),
                                     cmocka_unit_test(workers_wake_from_sleep_and_return_after_a_fork)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  thread_pool_destroy(pool);
  return failures;
}
