/* How much of the machine this process may use: its affinity mask, cut to its cgroup's quota. */
#ifndef SUPPORT_CORES_H
#define SUPPORT_CORES_H

#include <sched.h>

/* Both are at least 1. */
typedef struct core_count {
  int physical; /* kernels keep a core's vector units busy with one thread, and a second only shares them */
  int logical;
} core_count;

core_count usable_cores(void);
/* The same for any mask, by the /proc and /sys that lie in `root`. */
core_count count_cores(const char *root, const cpu_set_t *mask);

#endif
