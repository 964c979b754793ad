/* A target's code and weights on one device. A module keeps each until it is closed, for all its sessions. */
#ifndef RUNTIME_MODULE_PROGRAM_H
#define RUNTIME_MODULE_PROGRAM_H

#include "runtime/module/module.h"

typedef struct device_block {
  void *handle;
  uint64_t size;
} device_block;

typedef struct loaded_program {
  struct loaded_program *next;
  const launch_plan *plan;
  const device_driver *driver;
  device_queue place; /* the device and the context */
  device_program *program;
  bool *can_launch;       /* per kernel */
  device_buffer *weights; /* per weight of the plan */
  device_block *blocks;   /* that hold the weights, each within the device's largest allocation */
  uint32_t block_count;
} loaded_program;

/* In bytes. */
typedef struct memory_need {
  uint64_t total, largest; /* of what must be one allocation */
} memory_need;

/* Fails with TW_NO_DEVICE where the device lacks something that a dispatch needs, and with TW_OUT_OF_MEMORY
 * where it is known to lack room for the weights and for `run`. */
tw_status find_or_load_program(tw_module *module, const launch_plan *plan, const device_driver *driver,
                               const device_info *info, device_queue *queue, memory_need run,
                               const loaded_program **out_program, tw_error *out_error);
void unload_programs(tw_module *module);

#endif
