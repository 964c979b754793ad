/* A session's state, shared by session.c (its life), run.c (a run's inputs and outputs), steps.c (what lies
 * between them), blocks.c, staging.c, caches.c, split_arena.c and least_memory.c (its memory), run_key.c (its
 * random numbers), tally.c and observation.c. */
#ifndef RUNTIME_SESSION_SESSION_H
#define RUNTIME_SESSION_SESSION_H

#include "runtime/introspect.h"
#include "runtime/session/binding.h"
#include "runtime/session/detach.h"
#include "runtime/session/host.h"
#include "runtime/session/inputs.h"

enum { BLOCK_GRAIN = 256 };

typedef struct session_block {
  void *handle;
  uint64_t size;
  bool is_on_host;
} session_block;

/* A run's need is the largest block that it asks for. */
typedef struct block_demand {
  uint64_t now, most; /* of this run, and of any since the session last shrank */
  uint64_t given_up;  /* what `most` was then, until a run comes near it again */
  int small_runs, setbacks;
  bool has_just_shrunk;
} block_demand;

typedef struct split_arena {
  session_block *blocks;
  arena_part *parts;
} split_arena;

/* The caller's device addresses that a tensor last passed the check with. */
typedef struct checked_range {
  uint64_t first, size;
} checked_range;

typedef struct input_memory {
  session_block staged; /* on the device */
  session_block packed; /* on the host, for a strided input on its way there */
  buffer_facts facts;   /* of the caller's memory */
  checked_range checked;
  bool is_in_place;        /* kernels read the caller's memory */
  const plan_step *growth; /* the step whose output starts as this input, or NULL */
  uint64_t spare_rows;     /* that kernels find after each of its runs */
} input_memory;

typedef struct cache_memory {
  cache_state latest;
  cache_state *earlier;      /* what this run's past may be, or NULL */
  session_block block, next; /* of its own: the latest output's, and the one that it is moving to */
  cache_layout layout;       /* in this run, where it is in such a block; otherwise zeros */
  bool is_shared;            /* likewise */
  int64_t strides[2][TW_MAX_RANK];
} cache_memory;

typedef struct output_memory {
  session_block staged;
  session_block owned[2]; /* used in turn, so that one run's output can be the next one's input */
  int turn;
  cache_memory cache;
  checked_range checked;
  tw_tensor result; /* what the caller's tensor becomes if the run succeeds */
  bool is_staged, is_placed;
  bool is_too_small; /* the caller's buffer; the run may go on, to find the shapes of the other outputs */
} output_memory;

struct tw_session {
  tw_module *module;
  const device_driver *driver;
  device_info info;
  device_queue *queue;
  const loaded_program *loaded;
  plan_binding binding;

  int64_t *dims;
  tw_tensor *given; /* a copy of the run's inputs, since the caller's structs may also be its outputs */
  input_memory *inputs;
  output_memory *outputs;
  session_block *arenas;
  split_arena *split_arenas; /* each stands in for its arena while that is too large for the device */
  session_block status_block, read_block, key_block;
  block_demand demand;
  const session_host *host; /* or NULL */
  bool lends_outputs, grows_caches, overwrites_caches;
  int32_t status_word;         /* on the device it is known to be 0 only where it is 0 here */
  int32_t *shared_status_word; /* the driver's, in place of status_block; or NULL */
  atomic_uchar is_cancelled;
  uint64_t seed, run_number, run_key;

  bool is_profiling;
  double *milliseconds;
  dispatch_profile *profile, **profile_of_step;
  size_t profile_count;
  step_observer *observer;
  void *observer_state;
  const plan_step *observed;

  tw_error error, skipped;
};

tw_status find_least_memory(const tw_module *module, const launch_plan *plan, memory_need *out_need,
                            tw_error *out_error);

/* Fills an empty block, with no room to spare. */
tw_status allocate_block(tw_session *session, session_block *block, bool on_host, uint64_t size);
/* Keeps the block if it is large enough. Otherwise its contents are lost. */
tw_status reserve_block(tw_session *session, session_block *block, bool on_host, uint64_t size);
/* Tries to give an empty block the most that any run can need. */
void reserve_bound(tw_session *session, session_block *block, uint64_t size);
void release_block(tw_session *session, session_block *block);
/* For a block that is used without being reserved again. */
void note_need(tw_session *session, uint64_t size);
/* Ends each run, once the device is idle. It may release any large block but those of the run's outputs. */
void review_blocks(tw_session *session, bool has_succeeded);

/* These follow the sizing of the arena. Placing it loses its contents, so nothing may still be using them. */
bool must_split_arena(const tw_session *session, uint32_t index);
tw_status place_split_arena(tw_session *session, uint32_t index);
void release_split_arena(tw_session *session, uint32_t index);

static inline bool is_on_device(const tw_session *session, const tw_tensor *tensor) {
  return tensor->memory == TW_MEMORY_DEVICE || session->driver->uses_host_memory;
}

/* Whether so many bytes from the start of `tensor` meet one of the run's inputs, other than `tensor` itself.
 */
bool overlaps_an_input(const tw_session *session, const tw_tensor *tensor, const buffer_facts *facts,
                       uint64_t size);
/* Comes before any output is staged. */
tw_status examine_input(tw_session *session, uint32_t index);
/* Each gives the tensor a place that kernels can use, enqueuing any copy that this takes. */
tw_status stage_input(tw_session *session, uint32_t index);
tw_status stage_output(tw_session *session, uint32_t index);
/* Enqueues the copy from that place to where the output is wanted. */
tw_status deliver_output(tw_session *session, uint32_t index);

/* The rows after each run of a tensor that is dense but for those, and otherwise 0. It is not empty. */
uint64_t spare_rows(const tw_tensor *tensor, int axis);
/* What the session knows of the cache whose memory holds that range of an input, or NULL. */
const cache_state *cache_holding(const tw_session *session, uint32_t input, byte_range range);
/* Stages the output of a RECORD_GROW step, whose rows before `first` are those of its past. */
tw_status place_cache(tw_session *session, const plan_step *step, int64_t first, bool *out_is_in_place);
/* Ends each run, once the device is idle. */
void settle_caches(tw_session *session, bool has_succeeded);

/* False unless the input is in host memory, and holds only the small, non-negative numbers of a count. */
bool take_tally(const tw_session *session, const plan_tally *tally, int64_t *out_number);

/* Draws the run's key, and gives it to the kernels. */
tw_status place_run_key(tw_session *session);

/* Gives an output, whose size is now known, its shape and its place. */
tw_status place_output(tw_session *session, uint32_t index);
/* The same for the output of a RECORD_GROW step. Gives the step's variables. */
tw_status place_growing_output(tw_session *session, const plan_step *step, int64_t first,
                               int64_t *out_variables);
/* Enqueues the whole plan, once the inputs and each space that no step reserves have been placed. */
tw_status follow_steps(tw_session *session);
/* Waits for all that was enqueued, and fails if a kernel has reported a failure. */
tw_status wait_for_kernels(tw_session *session);

void clear_profile(tw_session *session);
/* Adds the times of the list that has just run. */
void record_profile(tw_session *session);
/* Waits for the step, and calls the observer. */
tw_status report_step(tw_session *session, const plan_step *step, const device_command *command);

#endif
