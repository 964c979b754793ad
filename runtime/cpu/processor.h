/* What this machine's processor can run, and how much of it this process may use. */
#ifndef RUNTIME_CPU_PROCESSOR_H
#define RUNTIME_CPU_PROCESSOR_H

#include "runtime/device.h"

void describe_processor(int index, device_info *out_info);
int rate_processor_target(const device_info *info, const char *target, tw_error *out_error);
/* The cores in the affinity mask, or fewer where a cgroup's quota allows fewer. */
int usable_cores(void);

#endif
