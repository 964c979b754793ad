/* Code whose instructions may never have met this device is tried before it is trusted. Any driver will do.
 */
#ifndef RUNTIME_MODULE_TRIAL_H
#define RUNTIME_MODULE_TRIAL_H

#include "runtime/module/program.h"

/* Runs each of the plan's trials, unless the cache has the answer. Fails with TW_NO_DEVICE and the reason if
 * one does not build, does not run, or gives a wrong sum. */
tw_status run_trials(const loaded_program *loaded, const device_info *info, device_queue *queue,
                     tw_error *out_error);

#endif
