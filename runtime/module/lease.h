/* A read lease on a file. While it is held, Linux makes anyone who opens the file for writing wait, and tells
 * a thread of ours, which first gets to save what it needs. No signal handler is involved. */
#ifndef RUNTIME_MODULE_LEASE_H
#define RUNTIME_MODULE_LEASE_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct file_lease {
  int descriptor;
  void (*before_write)(void *state);
  void *state;
  pid_t process; /* in which the thread exists, or 0 */
  pthread_t thread;
  sem_t has_tried;
  bool is_granted;
  atomic_bool is_ending;
} file_lease;

/* False if the file is another user's, is open for writing, or lies on a file system without leases. The
 * lease ends when `before_write` returns. `descriptor` is read-only, and stays open until lease_end. */
bool lease_begin(file_lease *out_lease, int descriptor, void (*before_write)(void *), void *state);
/* Accepts a zeroed one. In a forked child it leaves the parent's lease alone. */
void lease_end(file_lease *lease);

#endif
