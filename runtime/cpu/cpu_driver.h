/* What only the processor's queues can do. */
#ifndef RUNTIME_CPU_CPU_DRIVER_H
#define RUNTIME_CPU_CPU_DRIVER_H

#include "runtime/cpu/thread_pool.h"
#include "runtime/device.h"

/* Makes the queue's runs use the lender's threads, and start none. */
void cpu_borrow_threads(device_queue *queue, thread_lender *lend, void *state);

#endif
