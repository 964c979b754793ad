#include "runtime/vulkan/pacer.h"

#include "runtime/host_memory.h"

enum {
  OPS_PER_BYTE = 16,
  OPS_PER_COMMAND = 200000,
  /* Fewer would leave much of a card idle, and end no sooner. */
  LEAST_WORKGROUPS = 256,
  /* A kernel is corrected along with its neighbours, and may be far slower than they are. */
  MOST_SPEEDUP = 128
};

void pacer_release(slice_pacer *pacer) {
  free(pacer->paces);
  *pacer = (slice_pacer){0};
}

tw_status pacer_follow(slice_pacer *pacer, const vulkan_device *device, const module_code *code,
                       tw_error *out_error) {
  if (pacer->code == code) return TW_OK;
  pacer_release(pacer);
  if (!NEW_ARRAY(pacer->paces, code->kernel_count + 1)) return error_out_of_memory(out_error);
  for (uint32_t i = 0; i <= code->kernel_count; i++) pacer->paces[i].slowness = 1;
  pacer->code = code;
  pacer->nanoseconds_per_op = 1.0 / (device->is_discrete ? 200 : device->info.is_gpu ? 50 : 10);
  return TW_OK;
}

static kernel_pace *pace_of(const slice_pacer *pacer, const device_command *command) {
  return &pacer->paces[command->kind == COMMAND_LAUNCH ? command->kernel : pacer->code->kernel_count];
}

static double guess_nanoseconds(const slice_pacer *pacer, const device_command *command) {
  const double ops = OPS_PER_COMMAND + (double)command->flops + OPS_PER_BYTE * (double)command->bytes;
  return ops * pacer->nanoseconds_per_op * pace_of(pacer, command)->slowness;
}

/* One of the equal parts into which the rest of a long command goes. */
static list_slice cut_grid(list_position start, uint64_t left, double nanoseconds) {
  const double parts = nanoseconds / SLICE_NANOSECONDS + 1;
  const uint64_t taken = round_up(parts < (double)left ? left / (uint64_t)parts + 1 : 1, LEAST_WORKGROUPS);
  if (taken >= left) return (list_slice){start, {start.command + 1, 0}, nanoseconds};
  return (list_slice){
      start, {start.command, start.workgroup + taken}, nanoseconds * (double)taken / (double)left};
}

list_slice pacer_cut(const slice_pacer *pacer, const command_list *list, list_position start) {
  list_slice slice = {start, start, 0};
  while (slice.end.command < list->count) {
    const device_command *command = &list->commands[slice.end.command];
    const uint64_t left = command->count - slice.end.workgroup;
    double nanoseconds = guess_nanoseconds(pacer, command);
    if (slice.end.workgroup) nanoseconds *= (double)left / (double)command->count;
    if (slice.nanoseconds + nanoseconds > SLICE_NANOSECONDS)
      return slice.end.command == start.command ? cut_grid(start, left, nanoseconds) : slice;
    slice.nanoseconds += nanoseconds;
    slice.end = (list_position){slice.end.command + 1, 0};
  }
  return slice;
}

void pacer_add_pending(slice_pacer *pacer, const command_list *list, const list_slice *slice) {
  pacer->pending_nanoseconds += slice->nanoseconds;
  for (size_t i = slice->start.command; i < slice_limit(slice); i++)
    pace_of(pacer, &list->commands[i])->is_pending = true;
}

/* A submission that is short, and was thought so, tells little: its time is mostly that of starting it. */
void pacer_learn(slice_pacer *pacer, double nanoseconds) {
  const double guessed = pacer->pending_nanoseconds;
  if (guessed <= 0) return;
  const bool was_too_slow = nanoseconds > 2 * SLICE_NANOSECONDS,
             was_needlessly_short =
                 nanoseconds > 0 && 4 * guessed > SLICE_NANOSECONDS && 2 * nanoseconds < guessed;
  const float correction = was_too_slow || was_needlessly_short ? (float)(nanoseconds / guessed) : 1;
  for (kernel_pace *pace = pacer->paces; pace <= pacer->paces + pacer->code->kernel_count; pace++) {
    if (!pace->is_pending) continue;
    const float slowness = pace->slowness * correction, least = 1.0F / MOST_SPEEDUP;
    *pace = (kernel_pace){.slowness = slowness > least ? slowness : least};
  }
  pacer->pending_nanoseconds = 0;
}
