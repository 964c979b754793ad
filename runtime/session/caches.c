/* An output that starts as an input, such as a decoder's cache. Seen as runs of rows, it gets spare room
 * after each run, so that when it comes back as the input, the next rows can follow in the same memory:
 *
 *   run 0   ppppp n......        p: rows of the past, which are not touched
 *   run 1   ppppp n......        n: new rows
 *
 * The memory knows how many rows it holds. Only the one run that finds just so many in its past may append,
 * so no tensor that a caller holds ever changes, unless the session has leave to overwrite. */
#include "runtime/dtype.h"
#include "runtime/host_memory.h"
#include "runtime/session/session.h"

#include <string.h>

enum { LEAST_SPARE_ROWS = 16, LEAST_DEVICE_ROWS = 128, STAGGER = 16, PAGE_BYTES = 4096 };

/* Of a tensor that is not empty. */
static cache_layout dense_layout(const tw_tensor *tensor, int axis) {
  cache_layout layout = {1, (uint64_t)tensor->shape[axis], tensor_dtype_bytes(tensor->dtype)};
  for (int i = 0; i < tensor->rank; i++)
    if (i != axis) *(i < axis ? &layout.runs : &layout.row_bytes) *= (uint64_t)tensor->shape[i];
  return layout;
}

static uint64_t bytes_of(cache_layout layout) { return layout.runs * layout.room * layout.row_bytes; }

uint64_t spare_rows(const tw_tensor *tensor, int axis) {
  int64_t step = 1, spare = 0;
  bool has_room = false;
  for (int i = tensor->rank; tensor->strides && i-- > 0;) {
    const int64_t stride = tensor->strides[i], length = tensor->shape[axis];
    if (tensor->shape[i] == 1) continue;
    if (i < axis && !has_room && stride > step && stride % (step / length) == 0) {
      spare = (stride - step) / (step / length);
      step = stride;
    }
    has_room |= i < axis;
    if (stride != step || __builtin_mul_overflow(step, tensor->shape[i], &step)) return 0;
  }
  return (uint64_t)spare;
}

/* Rooms differ from output to output, so that few of them move in one run. */
static uint64_t tight_room(uint64_t length, uint32_t output) {
  return length + LEAST_SPARE_ROWS + length * (STAGGER + output % STAGGER) / STAGGER / STAGGER;
}

/* There a move also allocates and frees, which stalls the device, and changes its graph. */
static uint64_t device_room(uint64_t length, uint32_t output) {
  return length + LEAST_DEVICE_ROWS + length * (STAGGER + output % STAGGER) / STAGGER / 4;
}

static bool reserve_shared_room(tw_session *session, uint32_t index, cache_layout *layout, bool grows) {
  session_block *block = &session->outputs[index].cache.next;
  release_block(session, block);
  if (grows) layout->room = device_room(layout->room, index);
  void *handle = session->driver->allocate_shared(session->queue, bytes_of(*layout));
  if (handle) *block = (session_block){handle, bytes_of(*layout), false};
  return handle;
}

/* On the host, pages that are never touched cost nothing. */
static tw_status reserve_room(tw_session *session, uint32_t index, cache_layout *layout, bool grows) {
  session_block *block = &session->outputs[index].cache.next;
  const uint64_t length = layout->room;
  release_block(session, block);
  if (grows && session->driver->uses_host_memory && length * layout->row_bytes >= PAGE_BYTES) {
    const uint64_t least = SMALLEST_MAPPING / (layout->runs * layout->row_bytes) + 1;
    layout->room = 4 * length > least ? 4 * length : least;
    layout->room += layout->room * (index % STAGGER) / STAGGER;
    *block = (session_block){host_allocate_sparse(bytes_of(*layout)), bytes_of(*layout), true};
    if (block->handle) return TW_OK;
    *block = (session_block){0};
  }
  layout->room = (session->driver->uses_host_memory ? tight_room : device_room)(length, index);
  if (grows && allocate_block(session, block, session->driver->uses_host_memory, bytes_of(*layout)) == TW_OK)
    return TW_OK;
  layout->room = length;
  return allocate_block(session, block, session->driver->uses_host_memory, bytes_of(*layout));
}

static void give_memory(tw_session *session, const plan_step *step, void *handle, cache_layout layout) {
  output_memory *memory = &session->outputs[step->index];
  tw_tensor *result = &memory->result;
  bound_space *space = &session->binding.spaces[BUFFER_OUTPUT][step->index];
  int64_t *strides = memory->cache.strides[memory->turn], stride = 1;
  for (int i = result->rank; i-- > 0; stride *= i == step->axis ? (int64_t)layout.room : result->shape[i])
    strides[i] = stride;
  result->data = handle;
  result->byte_offset = 0;
  result->capacity = bytes_of(layout);
  result->strides = layout.runs > 1 && result->capacity > space->size ? strides : NULL;
  if (session->driver->uses_host_memory) result->memory = TW_MEMORY_HOST;
  memory->is_staged = false;
  memory->cache.layout = layout;
  space->spare = result->capacity - space->size;
  binding_place(&session->binding, BUFFER_OUTPUT, step->index, (device_buffer){.handle = handle});
}

const cache_state *cache_holding(const tw_session *session, uint32_t input, byte_range range) {
  const plan_step *growth = session->inputs[input].growth;
  const cache_state *earlier = growth ? session->outputs[growth->index].cache.earlier : NULL;
  const tw_tensor *past = &session->given[input];
  return earlier && earlier->is_own_block && past->data == earlier->handle && !past->byte_offset &&
                 !range.begin && (uint64_t)range.end <= bytes_of(earlier->layout)
             ? earlier
             : NULL;
}

/* Whether the past is the first rows of an earlier output that the session knows. */
static bool has_come_back(const tw_session *session, const plan_step *step, cache_layout wanted) {
  const cache_memory *cache = &session->outputs[step->index].cache;
  const tw_tensor *past = &session->given[step->past];
  const input_memory *input = &session->inputs[step->past];
  if (!cache->earlier || past->data != cache->earlier->handle || past->byte_offset) return false;
  if (!input->is_in_place && (is_on_device(session, past) || !tensor_is_dense(past))) return false;
  const cache_layout has = dense_layout(past, step->axis), known = cache->earlier->layout;
  return has.runs == known.runs && has.row_bytes == known.row_bytes && wanted.runs == known.runs &&
         wanted.row_bytes == known.row_bytes && (has.runs == 1 || has.room + input->spare_rows == known.room);
}

static bool may_overwrite(const tw_session *session, const plan_step *step, uint64_t size) {
  return session->overwrites_caches && !session->inputs[step->past].facts.is_read_only &&
         !overlaps_an_input(session, &session->given[step->past], &session->inputs[step->past].facts, size);
}

static tw_status place_owned_cache(tw_session *session, const plan_step *step, int64_t first,
                                   bool *out_is_in_place) {
  cache_memory *cache = &session->outputs[step->index].cache;
  cache_layout layout = dense_layout(&session->outputs[step->index].result, step->axis);
  const int64_t length = (int64_t)layout.room, before = session->given[step->past].shape[step->axis];
  const bool must_share = !is_on_device(session, &session->outputs[step->index].result);
  if (before) {
    if (!has_come_back(session, step, layout)) return stage_output(session, step->index);
    cache_state *earlier = cache->earlier;
    int64_t held = before;
    const bool appends = first >= before && length >= before;
    const bool fits = earlier->is_own_block && layout.room <= earlier->layout.room &&
                      session->inputs[step->past].is_in_place && (earlier->is_shared || !must_share);
    if (!appends || !atomic_compare_exchange_strong(&earlier->length, &held, fits ? length : before)) {
      if (!may_overwrite(session, step, bytes_of(earlier->layout))) return stage_output(session, step->index);
      if (fits) earlier->length = length;
    }
    *out_is_in_place = fits;
  }
  cache->is_shared = *out_is_in_place ? cache->earlier->is_shared : must_share;
  if (*out_is_in_place) {
    give_memory(session, step, cache->earlier->handle, cache->earlier->layout);
    return TW_OK;
  }
  if (!must_share)
    RETURN_IF_FAILED(reserve_room(session, step->index, &layout, length > before));
  else if (!reserve_shared_room(session, step->index, &layout, length > before))
    return stage_output(session, step->index);
  give_memory(session, step, cache->next.handle, layout);
  return TW_OK;
}

/* Whether the caller gave one buffer as both the past and the output. */
static bool shares_buffer(const tw_session *session, const plan_step *step) {
  const output_memory *memory = &session->outputs[step->index];
  const tw_tensor *past = &session->given[step->past], *result = &memory->result;
  const input_memory *input = &session->inputs[step->past];
  const uint64_t size = session->binding.spaces[BUFFER_OUTPUT][step->index].size;
  return input->is_in_place && !input->spare_rows && !memory->is_too_small && past->data == result->data &&
         past->byte_offset == result->byte_offset && past->memory == result->memory &&
         past->rank == result->rank &&
         memcmp(past->shape, result->shape, (size_t)past->rank * sizeof *past->shape) == 0 &&
         may_overwrite(session, step, size);
}

tw_status place_cache(tw_session *session, const plan_step *step, int64_t first, bool *out_is_in_place) {
  output_memory *memory = &session->outputs[step->index];
  const bool is_owned = memory->result.flags & TW_TENSOR_SESSION_OWNED;
  const bool may_share = is_owned && session->lends_outputs && session->driver->allocate_shared;
  *out_is_in_place = false;
  if (!session->grows_caches || !session->binding.spaces[BUFFER_OUTPUT][step->index].size ||
      !(may_share || is_on_device(session, &memory->result)) || (!is_owned && !shares_buffer(session, step)))
    return stage_output(session, step->index);
  if (is_owned) return place_owned_cache(session, step, first, out_is_in_place);
  *out_is_in_place = true;
  memory->is_staged = false;
  binding_place(&session->binding, BUFFER_OUTPUT, step->index,
                session->binding.spaces[BUFFER_INPUT][step->past].place);
  return TW_OK;
}

static void settle_cache(tw_session *session, uint32_t index, int axis) {
  output_memory *memory = &session->outputs[index];
  cache_memory *cache = &memory->cache;
  const tw_tensor *result = &memory->result;
  const bool is_own_block = cache->layout.runs;
  if (cache->next.handle || !is_own_block) {
    release_block(session, &cache->block);
    cache->block = cache->next;
    cache->next = (session_block){0};
  }
  for (int i = 0; is_own_block && i < 2; i++) release_block(session, &memory->owned[i]);
  const bool is_known =
      result->flags & TW_TENSOR_SESSION_OWNED && session->binding.spaces[BUFFER_OUTPUT][index].size;
  cache->latest.handle = is_known ? result->data : NULL;
  cache->latest.is_own_block = is_own_block;
  cache->latest.is_shared = is_own_block && cache->is_shared;
  cache->latest.length = result->shape[axis];
  if (is_known) cache->latest.layout = is_own_block ? cache->layout : dense_layout(result, axis);
  cache->earlier = is_known && !session->lends_outputs ? &cache->latest : NULL;
}

void settle_caches(tw_session *session, bool has_succeeded) {
  const launch_plan *plan = session->loaded->plan;
  for (uint32_t i = 0; session->grows_caches && i < plan->output_count; i++) {
    if (!plan->outputs[i].growth) continue;
    if (has_succeeded) settle_cache(session, i, plan->outputs[i].growth->axis);
    release_block(session, &session->outputs[i].cache.next);
    session->outputs[i].cache.layout = (cache_layout){0};
  }
}
