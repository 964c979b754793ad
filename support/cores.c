#include "support/cores.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Empty if the file cannot be read. */
static void read_line(const char *folder, const char *name, char *out_line, int size) {
  char path[1200];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file || !fgets(out_line, size, file)) out_line[0] = '\0';
  if (file) fclose(file);
}

/* Reads up to two numbers. Those that are missing, or are "max", are 0. */
static void read_numbers(const char *folder, const char *name, long long out_numbers[2]) {
  char line[64], *rest = NULL;
  read_line(folder, name, line, sizeof line);
  out_numbers[0] = strtoll(line, &rest, 10);
  out_numbers[1] = strtoll(rest, NULL, 10);
}

/* The tightest quota from a cgroup up to the root of its hierarchy, rounded up to whole cores. */
static int limit_by_cgroup(int cores, const char *root, const char *group, bool is_unified) {
  const char *top = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
  char folder[1100];
  snprintf(folder, sizeof folder, "%s%s%s", root, top, strcmp(group, "/") == 0 ? "" : group);
  for (; strlen(folder) >= strlen(root) + strlen(top); *strrchr(folder, '/') = '\0') {
    long long quota[2], period[2] = {0};
    read_numbers(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] <= 0) continue;
    if (!is_unified) read_numbers(folder, "cpu.cfs_period_us", period);
    long long length = is_unified ? quota[1] : period[0];
    if (length > 0 && (quota[0] - 1) / length + 1 < cores) cores = (int)((quota[0] - 1) / length + 1);
  }
  return cores;
}

static int limit_by_quota(int cores, const char *root) {
  char line[1024];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *groups = fopen(line, "re");
  while (groups && fgets(line, sizeof line, groups)) { /* NUMBER:CONTROLLERS:PATH */
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) continue;
    *group++ = '\0';
    if (!*controllers) cores = limit_by_cgroup(cores, root, group, true);
    for (char *name; (name = strsep(&controllers, ","));)
      if (strcmp(name, "cpu") == 0) cores = limit_by_cgroup(cores, root, group, false);
  }
  if (groups) fclose(groups);
  return cores;
}

/* Takes the processors that share a core with this one out of the set. They are listed as in "0-1,8". */
static void remove_siblings(const char *root, int processor, cpu_set_t *set) {
  char path[1100], list[128];
  snprintf(path, sizeof path, "%s/sys/devices/system/cpu/cpu%d/topology", root, processor);
  read_line(path, "thread_siblings_list", list, sizeof list);
  for (char *rest = list, *range; (range = strsep(&rest, ",")) && *range;) {
    const unsigned long first = strtoul(range, &range, 10),
                        last = *range == '-' ? strtoul(range + 1, NULL, 10) : first;
    for (unsigned long i = first; i <= last && i < CPU_SETSIZE; i++) CPU_CLR(i, set);
  }
}

core_count count_cores(const char *root, const cpu_set_t *mask) {
  core_count count = {.logical = limit_by_quota(CPU_COUNT(mask), root)};
  cpu_set_t left = *mask;
  for (int i = 0; i < CPU_SETSIZE && count.physical < count.logical; i++) {
    if (!CPU_ISSET(i, &left)) continue;
    count.physical++;
    remove_siblings(root, i, &left);
  }
  return count;
}

core_count usable_cores(void) {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask)) {
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    CPU_ZERO(&mask);
    for (long i = 0; i == 0 || (i < online && i < CPU_SETSIZE); i++) CPU_SET(i, &mask);
  }
  return count_cores("", &mask);
}
