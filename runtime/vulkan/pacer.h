/* Keeps each submission far from the seconds after which a driver takes its device for hung.
 *
 * A command's duration is guessed from its arithmetic and its bytes, at first for a slow device of its kind.
 * A list is cut into slices of about SLICE_NANOSECONDS, within a grid if one command takes longer than that.
 * When a submission turns out far from the guess, the pace of each of its kernels is corrected.
 *
 *   commands   a b c dddddddddddddddddddd e f
 *   slices     [----][--------][--------][---] */
#ifndef RUNTIME_VULKAN_PACER_H
#define RUNTIME_VULKAN_PACER_H

#include "runtime/vulkan/devices.h"

enum { SLICE_NANOSECONDS = 100 * 1000 * 1000 };

/* Before that workgroup of that command, or that byte of a copy. */
typedef struct list_position {
  size_t command;
  uint64_t workgroup;
} list_position;

typedef struct list_slice {
  list_position start, end;
  double nanoseconds;
} list_slice;

typedef struct kernel_pace {
  float slowness; /* as a multiple of the first guess */
  bool is_pending;
} kernel_pace;

/* A zeroed one is ready for pacer_follow. */
typedef struct slice_pacer {
  const module_code *code;
  kernel_pace *paces; /* per kernel, and then that of copies */
  double nanoseconds_per_op;
  double pending_nanoseconds; /* guessed, for the slices since the last lesson */
} slice_pacer;

/* Comes before a list of this code is cut. */
tw_status pacer_follow(slice_pacer *pacer, const vulkan_device *device, const module_code *code,
                       tw_error *out_error);
void pacer_release(slice_pacer *pacer);

/* `start` is not the end of the list. */
list_slice pacer_cut(const slice_pacer *pacer, const command_list *list, list_position start);
void pacer_add_pending(slice_pacer *pacer, const command_list *list, const list_slice *slice);
/* The pending slices have ended, after so long. */
void pacer_learn(slice_pacer *pacer, double nanoseconds);

/* The position after the last command of which the slice has any part. */
static inline size_t slice_limit(const list_slice *slice) {
  return slice->end.command + (slice->end.workgroup > 0);
}

#endif
