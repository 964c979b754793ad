/* Walking a device list such as "cuda,opencl:gpu,cpu". */
#ifndef RUNTIME_DEVICE_LIST_H
#define RUNTIME_DEVICE_LIST_H

#include "runtime/device.h"

/* A call that fails passes the device over, unless it fails with TW_BAD_INPUT, which ends the walk. */
typedef struct device_visitor {
  /* Optional. It is asked before a driver is loaded, which can be slow. */
  tw_status (*accepts_kind)(void *state, const char *kind, tw_error *out_error);
  tw_status (*try_device)(void *state, const device_driver *driver, int index, const device_info *info,
                          tw_error *out_error);
  void *state;
} device_visitor;

/* Stops at the first device that `try_device` takes. The message of `out_skipped` gets a line for each
 * device before it. */
tw_status choose_device(const tw_session_options *options, const device_visitor *visitor,
                        tw_error *out_skipped, tw_error *out_error);

#endif
