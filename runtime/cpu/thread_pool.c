#include "runtime/cpu/thread_pool.h"

#include "runtime/clock.h"
#include "runtime/host_memory.h"
#include "runtime/lock.h"
#include "support/cores.h"

#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <sys/syscall.h>

enum {
  APART = 2 * CACHE_LINE, /* processors fetch lines in pairs */
  PAUSES_BEFORE_YIELDING = 2048,
  PAUSES_PER_YIELD = 64,
  SPIN_IN_RUN_NS = 2000000, /* outlasts a serial kernel */
  SPIN_IDLE_NS = 200000,    /* outlasts the gap between back-to-back runs */
  CLAIM_FRACTION = 8
};

/* The workgroups that nobody has claimed: the first in the low half, and the end in the high half. */
typedef struct share {
  alignas(APART) _Atomic uint64_t range;
} share;

typedef struct worker {
  alignas(APART) atomic_uint signal; /* changes when there is work; the futex */
  atomic_int seat;
  _Atomic(thread_team *) team; /* NULL while it is free */
  atomic_bool is_stopping;
  alignas(APART) atomic_bool is_asleep;
  pthread_t thread;
  void *scratch;
} worker;

/* A late worker may look at a team at any time, so teams last as long as the pool, and are reused. */
struct thread_team {
  thread_pool *pool;
  thread_team *next;
  bool is_taken; /* under the pool's lock */
  int threads, helper_count;
  int wanted_workers; /* in the pool, as of the last time that this team started some */
  worker **helpers;
  worker *guests;         /* the places of borrowed threads; NULL until there have been some */
  atomic_int most_guests; /* that have turned up at once, and so are expected */
  bool has_guests;        /* in this run */
  void *scratch;
  share *shares;

  /* The launch. A member reads it only while it holds a claim, which keeps the launch from ending. */
  alignas(APART) cpu_kernel *kernel;
  const uint64_t *arguments;
  const atomic_uchar *stop;
  uint64_t base;
  atomic_int seats;
  alignas(APART) _Atomic uint64_t unfinished;
};

struct thread_pool {
  process_lock lock;
  _Atomic pid_t process; /* in which the workers exist */
  uint64_t scratch_bytes;
  core_count cores;
  thread_team *teams;
  atomic_int wanted_workers, worker_count;
  worker *workers[MAX_THREADS];
};

/* One turn of a wait. Past the first few it offers the core to other threads, and then returns true. */
static bool spin(uint64_t turn) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (turn < PAUSES_BEFORE_YIELDING || turn % PAUSES_PER_YIELD) return false;
  sched_yield();
  return true;
}

/* Claims and runs workgroups until the share is empty, and returns how many. Claims shrink with the share. */
static uint64_t drain(thread_team *team, share *from, bool is_own, void *scratch) {
  uint64_t done = 0, range = atomic_load_explicit(&from->range, memory_order_relaxed);
  for (;;) {
    const uint64_t first = range & UINT32_MAX, end = range >> 32;
    if (first == end) return done;
    const uint64_t count = (end - first + CLAIM_FRACTION - 1) / CLAIM_FRACTION;
    const uint64_t rest = is_own ? range + count : range - (count << 32);
    if (!atomic_compare_exchange_weak_explicit(&from->range, &range, rest, memory_order_acquire,
                                               memory_order_relaxed))
      continue;
    const uint64_t start = team->base + (is_own ? first : end - count);
    for (uint64_t i = 0; i < count && !*team->stop; i++) team->kernel(team->arguments, start + i, scratch);
    done += count;
    range = atomic_load_explicit(&from->range, memory_order_relaxed);
  }
}

static void take_part(thread_team *team, int seat, void *scratch) {
  const int seats = atomic_load_explicit(&team->seats, memory_order_relaxed);
  uint64_t done = 0;
  for (int i = 0; i < seats; i++) done += drain(team, &team->shares[(seat + i) % seats], i == 0, scratch);
  if (done) atomic_fetch_sub_explicit(&team->unfinished, done, memory_order_release);
}

static void await_signal(worker *self, unsigned seen) {
  uint64_t since = 0;
  for (uint64_t turn = 0; atomic_load_explicit(&self->signal, memory_order_relaxed) == seen; turn++) {
    if (!spin(turn)) continue;
    const uint64_t now = monotonic_nanoseconds();
    if (!since) since = now;
    if (now - since < (atomic_load(&self->team) ? SPIN_IN_RUN_NS : SPIN_IDLE_NS)) continue;
    atomic_store(&self->is_asleep, true);
    while (atomic_load(&self->signal) == seen)
      syscall(SYS_futex, &self->signal, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    atomic_store(&self->is_asleep, false);
  }
}

static void *serve(void *argument) {
  worker *self = argument;
  fesetenv(FE_DFL_ENV);
  for (unsigned seen = 0;;) {
    await_signal(self, seen);
    seen = atomic_load(&self->signal);
    if (atomic_load(&self->is_stopping)) return NULL;
    thread_team *team = atomic_load(&self->team);
    if (team) take_part(team, atomic_load(&self->seat), self->scratch);
  }
}

static void signal_worker(worker *helper) {
  atomic_fetch_add(&helper->signal, 1);
  if (atomic_load(&helper->is_asleep))
    syscall(SYS_futex, &helper->signal, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void *allocate_apart(size_t size) {
  void *block = aligned_alloc(APART, round_up(size, APART));
  return block ? memset(block, 0, size) : NULL;
}

static void free_worker(thread_pool *pool, worker *helper) {
  host_release(helper->scratch, pool->scratch_bytes);
  free(helper);
}

/* Workers block every signal, which belongs to the host program's own threads. */
static worker *start_worker(thread_pool *pool) {
  worker *helper = allocate_apart(sizeof *helper);
  if (!helper) return NULL;
  helper->scratch = host_allocate(pool->scratch_bytes);
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  bool has_started = helper->scratch && pthread_create(&helper->thread, NULL, serve, helper) == 0;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  if (has_started) return helper;
  free_worker(pool, helper);
  return NULL;
}

static void stop_workers(thread_pool *pool) {
  const bool exist = pool->process == getpid();
  for (; pool->worker_count; pool->worker_count--) {
    worker *helper = pool->workers[pool->worker_count - 1];
    if (exist) {
      atomic_store(&helper->is_stopping, true);
      signal_worker(helper);
      pthread_join(helper->thread, NULL);
    }
    free_worker(pool, helper);
  }
}

/* If a thread cannot be started, runs go on without it. */
static void start_workers(thread_pool *pool) {
  lock_acquire(&pool->lock);
  if (pool->process != getpid()) stop_workers(pool);
  pool->process = getpid();
  for (worker *helper; pool->worker_count < pool->wanted_workers && (helper = start_worker(pool));) {
    pool->workers[pool->worker_count] = helper;
    pool->worker_count++;
  }
  lock_release(&pool->lock);
}

thread_pool *thread_pool_create(uint64_t scratch_bytes) {
  thread_pool *pool = calloc(1, sizeof *pool);
  if (!pool) return NULL;
  pool->scratch_bytes = scratch_bytes;
  pool->cores = usable_cores();
  return pool;
}

static void free_team(thread_team *team) {
  host_release(team->scratch, team->pool->scratch_bytes);
  for (int i = 0; team->guests && i < team->threads - 1; i++)
    host_release(team->guests[i].scratch, team->pool->scratch_bytes);
  free(team->guests);
  free(team->shares);
  free(team->helpers);
  free(team);
}

void thread_pool_destroy(thread_pool *pool) {
  if (!pool) return;
  stop_workers(pool);
  while (pool->teams) {
    thread_team *team = pool->teams;
    pool->teams = team->next;
    free_team(team);
  }
  free(pool);
}

static thread_team *add_team(thread_pool *pool, int threads) {
  thread_team *team = allocate_apart(sizeof *team);
  if (!team) return NULL;
  team->pool = pool;
  team->threads = threads;
  team->scratch = host_allocate(pool->scratch_bytes);
  team->shares = allocate_apart((size_t)threads * sizeof *team->shares);
  if (!team->scratch || !team->shares || !NEW_ARRAY(team->helpers, threads)) {
    free_team(team);
    return NULL;
  }
  team->next = pool->teams;
  return pool->teams = team;
}

/* Enough for every team at once, but past the machine's cores only what one team asks for. */
static int count_wanted_workers(const thread_pool *pool) {
  int total = 0, limit = pool->cores.logical - 1;
  for (const thread_team *team = pool->teams; team; team = team->next) {
    if (!team->is_taken) continue;
    total += team->threads - 1;
    if (team->threads - 1 > limit) limit = team->threads - 1;
  }
  if (limit > MAX_THREADS) limit = MAX_THREADS;
  return total < limit ? total : limit;
}

thread_team *team_acquire(thread_pool *pool, int threads) {
  if (!threads) threads = pool->cores.physical < MAX_THREADS ? pool->cores.physical : MAX_THREADS;
  lock_acquire(&pool->lock);
  thread_team *team = pool->teams;
  while (team && (team->is_taken || team->threads != threads)) team = team->next;
  if (!team) team = add_team(pool, threads);
  if (team) team->is_taken = true;
  pool->wanted_workers = count_wanted_workers(pool);
  lock_release(&pool->lock);
  return team;
}

void team_release(thread_team *team) {
  if (!team) return;
  lock_acquire(&team->pool->lock);
  team->is_taken = false;
  lock_release(&team->pool->lock);
}

void team_begin_run(thread_team *team) {
  thread_pool *pool = team->pool;
  if (team->threads == 1) return;
  if (pool->process == getpid() && team->wanted_workers == pool->wanted_workers) return;
  team->wanted_workers = pool->wanted_workers;
  start_workers(pool);
}

void team_end_run(thread_team *team) {
  while (team->helper_count) atomic_store(&team->helpers[--team->helper_count]->team, NULL);
}

typedef struct gathering {
  thread_team *team;
  void (*launches)(void *);
  void *argument;
  atomic_int arrivals, departures;
  atomic_bool is_over;
} gathering;

static void serve_as_guest(gathering *g, int seat) {
  thread_team *team = g->team;
  worker *self = &team->guests[seat - 1];
  for (int most = team->most_guests; most < seat;)
    atomic_compare_exchange_weak(&team->most_guests, &most, seat);
  fenv_t lenders;
  fegetenv(&lenders);
  fesetenv(FE_DFL_ENV);
  for (unsigned seen; seen = atomic_load(&self->signal), !atomic_load(&g->is_over); await_signal(self, seen))
    take_part(team, seat, self->scratch);
  fesetenv(&lenders);
}

/* The first to arrive leads, so nobody waits for a thread that the lender does not have. */
static void attend(void *argument, size_t number) {
  (void)number;
  gathering *g = argument;
  if (atomic_load(&g->is_over)) return;
  const int seat = atomic_fetch_add(&g->arrivals, 1);
  if (seat) {
    serve_as_guest(g, seat);
    atomic_fetch_add(&g->departures, 1);
    return;
  }
  g->launches(g->argument);
  atomic_store(&g->is_over, true);
  for (int i = 0; i < atomic_load(&g->arrivals) - 1; i++) signal_worker(&g->team->guests[i]);
  /* The lender would wait for them too, but without offering its core to one that has lost its own. */
  for (uint64_t turn = 0; atomic_load(&g->departures) < atomic_load(&g->arrivals) - 1; turn++) spin(turn);
}

static bool make_room_for_guests(thread_team *team) {
  if (!team->guests) team->guests = allocate_apart((size_t)team->threads * sizeof *team->guests);
  for (int i = 0; team->guests && i < team->threads - 1; i++) {
    worker *guest = &team->guests[i];
    if (guest->scratch) continue;
    guest->team = team;
    if (!(guest->scratch = host_allocate(team->pool->scratch_bytes))) return false;
  }
  return team->guests;
}

bool team_run_with_guests(thread_team *team, thread_lender *lend, void *state, void (*launches)(void *),
                          void *argument) {
  if (!make_room_for_guests(team)) return false;
  gathering g = {.team = team, .launches = launches, .argument = argument};
  team->has_guests = true;
  lend(state, attend, (size_t)team->threads, &g);
  team->has_guests = false;
  team->helper_count = 0;
  return true;
}

static void seat_guests(thread_team *team) {
  for (; team->helper_count < team->most_guests; team->helper_count++)
    team->helpers[team->helper_count] = &team->guests[team->helper_count];
}

static void borrow_workers(thread_team *team) {
  const thread_pool *pool = team->pool;
  for (int i = 0; team->helper_count + 1 < team->threads && i < pool->worker_count; i++) {
    worker *helper = pool->workers[i];
    thread_team *none = NULL;
    if (atomic_load(&helper->team) || !atomic_compare_exchange_strong(&helper->team, &none, team)) continue;
    team->helpers[team->helper_count++] = helper;
    atomic_store(&helper->seat, team->helper_count);
  }
}

static void launch_shared(thread_team *team, uint64_t count) {
  const uint64_t seats = count <= (uint64_t)team->helper_count ? count : (uint64_t)team->helper_count + 1;
  atomic_store_explicit(&team->seats, (int)seats, memory_order_relaxed);
  atomic_store_explicit(&team->unfinished, count, memory_order_relaxed);
  for (uint64_t seat = 0; seat < seats; seat++)
    atomic_store_explicit(&team->shares[seat].range, count * seat / seats | count * (seat + 1) / seats << 32,
                          memory_order_release);
  for (uint64_t seat = 1; seat < seats; seat++) signal_worker(team->helpers[seat - 1]);
  take_part(team, 0, team->scratch);
  for (uint64_t turn = 0; atomic_load_explicit(&team->unfinished, memory_order_acquire); turn++) spin(turn);
}

void team_launch(thread_team *team, cpu_kernel *kernel, const uint64_t *arguments, uint64_t workgroups,
                 const atomic_uchar *stop) {
  if (workgroups > 1) (team->has_guests ? seat_guests : borrow_workers)(team);
  if (workgroups == 1 || !team->helper_count) {
    for (uint64_t i = 0; i < workgroups && !*stop; i++) kernel(arguments, i, team->scratch);
    return;
  }
  team->kernel = kernel;
  team->arguments = arguments;
  team->stop = stop;
  for (team->base = 0; team->base < workgroups && !*stop; team->base += UINT32_MAX)
    launch_shared(team, workgroups - team->base < UINT32_MAX ? workgroups - team->base : UINT32_MAX);
}
