#include "runtime/module/lease.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It goes to our thread alone, and a stray one would be ignored. */
enum { NOTICE = SIGURG };

static void *hold(void *argument) {
  file_lease *lease = argument;
  const int file = lease->descriptor;
  const bool is_granted =
      fcntl(file, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, (pid_t)syscall(SYS_gettid)}) == 0 &&
      fcntl(file, F_SETSIG, NOTICE) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0;
  lease->is_granted = is_granted;
  sem_post(&lease->has_tried);
  if (!is_granted) return NULL;
  sigset_t notice;
  sigemptyset(&notice);
  sigaddset(&notice, NOTICE);
  while (!lease->is_ending && fcntl(file, F_GETLEASE) == F_RDLCK) sigwaitinfo(&notice, NULL);
  if (!lease->is_ending) lease->before_write(lease->state);
  fcntl(file, F_SETLEASE, F_UNLCK);
  return NULL;
}

bool lease_begin(file_lease *out_lease, int descriptor, void (*before_write)(void *), void *state) {
  *out_lease = (file_lease){.descriptor = descriptor, .before_write = before_write, .state = state};
  sem_init(&out_lease->has_tried, 0, 0);
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  if (pthread_create(&out_lease->thread, NULL, hold, out_lease) == 0) out_lease->process = getpid();
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  while (out_lease->process && sem_wait(&out_lease->has_tried)) continue;
  if (!out_lease->is_granted) lease_end(out_lease);
  return out_lease->is_granted;
}

void lease_end(file_lease *lease) {
  if (lease->process == getpid()) {
    lease->is_ending = true;
    pthread_kill(lease->thread, NOTICE);
    pthread_join(lease->thread, NULL);
  }
  lease->process = 0;
}
