/* A lock for rare events that a forked child can always take, even if a thread of its parent held it. */
#ifndef RUNTIME_LOCK_H
#define RUNTIME_LOCK_H

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* The process that holds it, or 0. */
typedef _Atomic pid_t process_lock;

static inline void lock_acquire(process_lock *lock) {
  const pid_t self = getpid();
  while (atomic_exchange(lock, self) == self) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static inline void lock_release(process_lock *lock) { atomic_store(lock, 0); }

#endif
