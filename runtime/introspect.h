/* What the command shows beyond the public API: devices, a module's code, and a run's profile. */
#ifndef RUNTIME_INTROSPECT_H
#define RUNTIME_INTROSPECT_H

#include "runtime/device.h"

/* Every device, usable or not. A kind with no driver or no device gives one entry, with the kind as its id
 * and the reason as its problem. Returns how many were written. */
size_t list_devices(device_info *out_devices, size_t capacity);
/* The first usable device of a list, as in tw_session_options: compile for its `target`.
 * `out_skipped`, unless NULL, gets the lines of tw_session_skipped_devices as its message. */
tw_status find_device(const char *list, device_info *out_device, tw_error *out_skipped, tw_error *out_error);
/* The same, past the usable devices that could not open a model. `refusals` has the reason for each in order,
 * and a newline after each reason. */
tw_status find_later_device(const char *list, const char *refusals, device_info *out_device,
                            tw_error *out_skipped, tw_error *out_error);
/* Why that device refused, from the failure of a session whose list named only it. */
const char *refusal_reason(const device_info *device, const tw_error *failure);

size_t module_target_count(const tw_module *module);
/* Verifies a target's code, and runs none of it. It stays valid until the module is closed. */
tw_status module_target_code(tw_module *module, size_t target, const module_code **out_code,
                             tw_error *out_error);
/* Verifies every checksum, the weights' included. */
tw_status module_verify(tw_module *module, tw_error *out_error);

/* Puts lines before those of tw_session_skipped_devices. */
void session_add_skipped(tw_session *session, const char *lines);
const device_info *session_device_info(const tw_session *session);
/* The variant in use, such as "cpu:avx2". */
const char *session_target(const tw_session *session);

/* tw_session_run, cancelled by the caller's flag, which may be set beforehand and must then stay set. */
tw_status session_run_until(tw_session *session, const atomic_uchar *stop, const tw_tensor *inputs,
                            size_t input_count, tw_tensor *outputs, size_t output_count);

/* A number that a user gave as a seed, where 0 is one like any other. It is not negative. */
static inline uint64_t seed_option(int64_t given) { return given ? (uint64_t)given : UINT64_MAX; }
/* What a session with this seed gives its kernels in that run. */
uint64_t seeded_run_key(uint64_t seed, uint64_t run_number);
/* Makes the next run the one of this number, counting from 0. */
void session_set_run_number(tw_session *session, uint64_t run_number);

/* Whether data decides which steps a run takes, or their sizes. */
bool session_has_flow(const tw_session *session);
/* The scratch memory that the latest run needed. */
uint64_t session_arena_bytes(const tw_session *session);

typedef struct dispatch_profile {
  uint32_t step;      /* its position in the plan */
  const char *kernel; /* "copy" for a copy */
  const char *nodes;  /* the names of what was fused into it, joined by ", " */
  int64_t flops, bytes, workgroups;
  double milliseconds;
} dispatch_profile;

/* While this is on, runs time each dispatch, which makes them slower. */
tw_status session_set_profiling(tw_session *session, bool is_on, tw_error *out_error);
/* Of the latest run, in order, and valid until the next. A loop's turns are summed. Returns how many. */
size_t session_profile(const tw_session *session, const dispatch_profile **out_dispatches);

typedef struct observed_step {
  uint32_t step;    /* its position in the plan */
  int64_t dispatch; /* its position among the entry's tw.dispatch ops, or -1 for a copy */
  const char *kernel, *nodes;
  size_t buffer_count; /* a dispatch's operands, or a copy's source and destination */

} observed_step;

/* Called when a dispatch or a copy that had something to do has finished. A failure ends the run. */
typedef tw_status step_observer(void *state, tw_session *session, const observed_step *step,
                                tw_error *out_error);
/* NULL turns it off. */
void session_observe(tw_session *session, step_observer *observer, void *state);
/* These are for an observer to call. */
uint64_t observed_buffer_bytes(tw_session *session, size_t position);
tw_status read_observed_buffer(tw_session *session, size_t position, void *to, tw_error *out_error);

#endif
