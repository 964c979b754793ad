/* What this machine's processor can run. */
#ifndef RUNTIME_CPU_PROCESSOR_H
#define RUNTIME_CPU_PROCESSOR_H

#include "runtime/device.h"

void describe_processor(int index, device_info *out_info);
int rate_processor_target(const device_info *info, const char *target, tw_error *out_error);

#endif
