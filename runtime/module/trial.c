#include "runtime/module/trial.h"

#include "runtime/binary_cache.h"
#include "support/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An answer is the count of wrong sums, or one of these. */
enum { LOSES_DEVICE = TRIAL_LINES * TRIAL_LINES + 1, WRONG_SHUFFLES };

typedef struct trial_tile {
  uint8_t bytes[2][TRIAL_LINES][TRIAL_DEPTH];
  float sums[TRIAL_LINES + 1][TRIAL_LINES];
} trial_tile;

/* No two lines or depths are alike, so an element in the wrong lane shows. A sum that is never written does
 * too. */
static void fill_tile(trial_tile *tile) {
  uint32_t state = 1;
  for (size_t i = 0; i < sizeof tile->bytes; i++) {
    state = state * 1664525U + 1013904223U;
    ((uint8_t *)tile->bytes)[i] = (uint8_t)(state >> 24);
  }
  memset(tile->sums, UINT8_MAX, sizeof tile->sums);
  memset(tile->sums[TRIAL_LINES], 0, sizeof *tile->sums);
}

static tw_status finish(const loaded_program *loaded, device_queue *queue, tw_status status,
                        tw_error *out_error) {
  tw_error later;
  const tw_status finished = loaded->driver->finish(queue, status == TW_OK ? out_error : &later);
  return status == TW_OK ? finished : status;
}

static tw_status upload(const loaded_program *loaded, device_queue *queue, void *handle,
                        const trial_tile *tile, tw_error *out_error) {
  return finish(loaded, queue,
                loaded->driver->write(queue, (device_buffer){handle, 0}, tile, sizeof *tile, out_error),
                out_error);
}

static tw_status multiply(const loaded_program *loaded, const plan_trial *trial, device_queue *queue,
                          void *handle, trial_tile *tile, tw_error *out_error) {
  static const atomic_uchar never_stops;
  const device_driver *driver = loaded->driver;
  const launch_plan *plan = loaded->plan;
  const device_buffer buffers[] = {{handle, 0}, {handle, offsetof(trial_tile, sums)}};
  const device_command command = {.kind = COMMAND_LAUNCH,
                                  .kernel = trial->kernel,
                                  .count = (uint64_t)plan->values[plan->launches[trial->kernel].grid].left,
                                  .buffers = buffers,
                                  .sizes = (const uint64_t[]){sizeof tile->bytes, sizeof tile->sums}};
  /* A session's versions count up from 1. */
  const command_list list = {
      .commands = &command, .count = 1, .version = UINT64_MAX - (uintptr_t)trial, .stop = &never_stops};
  tw_status status = driver->run(queue, loaded->program, &list, NULL, out_error);
  if (status == TW_OK) status = driver->read(queue, tile->sums, buffers[1], sizeof tile->sums, out_error);
  return finish(loaded, queue, status, out_error);
}

static int factor(const trial_tile *tile, const plan_trial *trial, int side, int line, int depth) {
  const uint8_t byte = tile->bytes[side][line][depth];
  return trial->is_unsigned[side] ? byte : (int8_t)byte;
}

/* A matrix unit need not round as f32 arithmetic does, so a sum may be off by a fraction. */
static uint32_t count_wrong_sums(const trial_tile *tile, const plan_trial *trial) {
  uint32_t wrong = 0;
  for (int row = 0; row < TRIAL_LINES; row++)
    for (int column = 0; column < TRIAL_LINES; column++) {
      int sum = 0;
      for (int k = 0; k < TRIAL_DEPTH; k++)
        sum += factor(tile, trial, 0, row, k) * factor(tile, trial, 1, column, k);
      wrong += !(fabsf(tile->sums[row][column] - (float)sum) < 0.5F);
    }
  return wrong;
}

/* The kernel is blamed for a loss only if the device worked just before it, and does not just after. */
static tw_status find_answer(const loaded_program *loaded, const plan_trial *trial, device_queue *queue,
                             uint32_t *out_answer, tw_error *out_error) {
  trial_tile tile;
  fill_tile(&tile);
  void *handle = NULL;
  RETURN_IF_FAILED(loaded->driver->allocate(loaded->program, sizeof tile, &handle, out_error));
  tw_status status = upload(loaded, queue, handle, &tile, out_error);
  if (status == TW_OK) {
    status = multiply(loaded, trial, queue, handle, &tile, out_error);
    *out_answer = status == TW_OK ? count_wrong_sums(&tile, trial) : LOSES_DEVICE;
    if (!*out_answer && tile.sums[TRIAL_LINES][0] != 0) *out_answer = WRONG_SHUFFLES;
    if (status == TW_DEVICE_LOST && upload(loaded, queue, handle, &tile, &(tw_error){0}) == TW_DEVICE_LOST)
      status = TW_OK;
  }
  loaded->driver->release(loaded->program, handle, sizeof tile);
  return status;
}

static bool recall(binary_key key, uint32_t *out_wrong) {
  size_t size = 0;
  uint32_t *answer = binary_cache_read(key, &size);
  const bool is_known = answer && size == sizeof *answer;
  if (is_known) *out_wrong = *answer;
  free(answer);
  return is_known;
}

/* Any other failure to build or to run may pass, and is not kept. */
static tw_status run_trial(const loaded_program *loaded, const plan_trial *trial, const device_info *info,
                           device_queue *queue, tw_error *out_error) {
  const module_unit *unit = &loaded->plan->units[loaded->plan->kernels[trial->kernel].unit];
  const binary_key key = {~info->identity, module_checksum(unit->data, unit->size)};
  uint32_t wrong = 0;
  if (!loaded->can_launch[trial->kernel])
    return error_set(out_error, TW_NO_DEVICE, "it is too much for the device");
  if (!info->identity || !recall(key, &wrong)) {
    RETURN_IF_FAILED(find_answer(loaded, trial, queue, &wrong, out_error));
    if (info->identity && binary_cache_is_writable()) binary_cache_write(key, &wrong, sizeof wrong);
  }
  if (!wrong) return TW_OK;
  if (wrong == WRONG_SHUFFLES)
    return error_set(out_error, TW_NO_DEVICE, "a shuffle reaches the wrong thread");
  if (wrong == LOSES_DEVICE)
    return error_set(out_error, TW_NO_DEVICE,
                     "it lost the device, and is not tried again until the cache is cleared");
  return error_set(out_error, TW_NO_DEVICE, "%u of %d sums are wrong", wrong, TRIAL_LINES * TRIAL_LINES);
}

tw_status run_trials(const loaded_program *loaded, const device_info *info, device_queue *queue,
                     tw_error *out_error) {
  const launch_plan *plan = loaded->plan;
  if (plan->trial_count && loaded->driver->uses_host_memory)
    return error_set(out_error, TW_BAD_INPUT, "the module is damaged: code for a CPU has a trial");
  for (const plan_trial *trial = plan->trials; trial < plan->trials + plan->trial_count; trial++) {
    const tw_status status = run_trial(loaded, trial, info, queue, out_error);
    if (status == TW_OK) continue;
    /* A passing lack of memory must not choose other code, whose results have other bits. */
    if (status != TW_OUT_OF_MEMORY) out_error->status = TW_NO_DEVICE;
    return error_add_context(out_error, out_error->status, "the trial of %.32s failed", trial->instruction);
  }
  return TW_OK;
}
