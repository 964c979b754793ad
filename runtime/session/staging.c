/* Kernels take dense, aligned buffers on the device that overlap nothing they write. A caller's tensor is
 * used in place when it is one of those, and goes through session memory when it is not. */
#include "runtime/dtype.h"
#include "runtime/session/inputs.h"
#include "runtime/session/session.h"

#include <inttypes.h>

/* Beside a cache, an input such as a mask grows with each token, and a new address would change the graph. */
enum { LEAST_STEPPED_BYTES = 32 << 10 };

static device_buffer buffer_of(const tw_tensor *tensor) {
  return (device_buffer){tensor->data, tensor->byte_offset};
}

static char *host_address(const tw_tensor *tensor) { return (char *)tensor->data + tensor->byte_offset; }

static tw_status check_addresses(tw_session *session, const tw_tensor *tensor, byte_range range,
                                 checked_range *checked) {
  if (!session->driver->check_addresses || tensor->memory != TW_MEMORY_DEVICE) return TW_OK;
  const device_buffer first = {tensor->data, tensor->byte_offset + (uint64_t)range.begin};
  const checked_range wanted = {(uintptr_t)first.handle + first.offset, (uint64_t)(range.end - range.begin)};
  if (!wanted.size || (wanted.first == checked->first && wanted.size == checked->size)) return TW_OK;
  RETURN_IF_FAILED(session->driver->check_addresses(session->queue, first, wanted.size, &session->error));
  *checked = wanted;
  return TW_OK;
}

/* `range` is the tensor's bytes, counted from its first element. */
static tw_status examine(tw_session *session, const tw_tensor *tensor, byte_range range,
                         buffer_facts *out_facts) {
  const device_driver *driver = session->driver;
  *out_facts = driver->handles_are_addresses ? (buffer_facts){.start = (uintptr_t)tensor->data}
                                             : (buffer_facts){.owner = tensor->data};
  if (!driver->examine || tensor->memory != TW_MEMORY_DEVICE || range.begin == range.end) return TW_OK;
  RETURN_IF_FAILED(driver->examine(session->queue, tensor->data, out_facts, &session->error));
  const uint64_t first = tensor->byte_offset, size = out_facts->size;
  if (!size || (first <= size && -(uint64_t)range.begin <= first && (uint64_t)range.end <= size - first))
    return TW_OK;
  return error_set(&session->error, TW_BAD_INPUT, "it reaches outside its buffer of %" PRIu64 " bytes", size);
}

/* A kernel may read what it has written, so an output must be readable too. */
static bool is_usable_in_place(const tw_session *session, const tw_tensor *tensor,
                               const buffer_facts *facts) {
  uint64_t mask = (session->driver->alignment - 1) | (tensor_dtype_bytes(tensor->dtype) - 1);
  return is_on_device(session, tensor) && !facts->is_write_only &&
         !((facts->start + tensor->byte_offset) & mask);
}

tw_status examine_input(tw_session *session, uint32_t index) {
  tw_tensor *tensor = &session->given[index];
  input_memory *memory = &session->inputs[index];
  bound_space *space = &session->binding.spaces[BUFFER_INPUT][index];
  byte_range range = {0};
  if (space->size && !tensor_range(tensor, &range))
    return error_set(&session->error, TW_BAD_INPUT, "its strides overflow");
  const cache_state *known = cache_holding(session, index, range);
  if (known && known->is_shared) tensor->memory = TW_MEMORY_DEVICE;
  if (!known) RETURN_IF_FAILED(check_addresses(session, tensor, range, &memory->checked));
  RETURN_IF_FAILED(examine(session, tensor, range, &memory->facts));
  const bool is_usable = space->size && is_usable_in_place(session, tensor, &memory->facts);
  const plan_step *growth = is_usable ? memory->growth : NULL;
  memory->spare_rows = growth ? spare_rows(tensor, growth->axis) : 0;
  memory->is_in_place = is_usable && (memory->spare_rows || tensor_is_dense(tensor));
  space->spare = growth ? space->size / (uint64_t)tensor->shape[growth->axis] * memory->spare_rows : 0;
  return TW_OK;
}

/* The runtime has no kernels of its own, so a strided tensor on a device is packed by way of the host. */
static tw_status pack_strided(tw_session *session, uint32_t index, session_block *packed, uint64_t size) {
  const tw_tensor *tensor = &session->given[index];
  byte_range range;
  if (!tensor_range(tensor, &range)) return error_set(&session->error, TW_BAD_INPUT, "its strides overflow");
  if (tensor->memory == TW_MEMORY_HOST) {
    RETURN_IF_FAILED(reserve_block(session, packed, true, size));
    tensor_gather(tensor, host_address(tensor), packed->handle);
    return TW_OK;
  }
  const uint64_t span = (uint64_t)(range.end - range.begin);
  RETURN_IF_FAILED(reserve_block(session, packed, true, size + span));
  char *download = (char *)packed->handle + size;
  device_buffer from = {tensor->data, tensor->byte_offset + (uint64_t)range.begin};
  RETURN_IF_FAILED(session->driver->read(session->queue, download, from, span, &session->error));
  RETURN_IF_FAILED(session->driver->finish(session->queue, &session->error));
  tensor_gather(tensor, download - range.begin, packed->handle);
  return TW_OK;
}

tw_status stage_input(tw_session *session, uint32_t index) {
  const device_driver *driver = session->driver;
  const tw_tensor *tensor = &session->given[index];
  input_memory *memory = &session->inputs[index];
  const uint64_t size = session->binding.spaces[BUFFER_INPUT][index].size;
  if (memory->is_in_place) {
    binding_place(&session->binding, BUFFER_INPUT, index, buffer_of(tensor));
    return TW_OK;
  }
  const bool is_stepped = session->loaded->plan->code.has_scalar_tables && !memory->growth;
  RETURN_IF_FAILED(reserve_block(session, &memory->staged, false,
                                 is_stepped && size < LEAST_STEPPED_BYTES ? LEAST_STEPPED_BYTES : size));
  const device_buffer staged = {.handle = memory->staged.handle};
  binding_place(&session->binding, BUFFER_INPUT, index, staged);
  if (!size) return TW_OK;
  if (!tensor_is_dense(tensor)) {
    if (driver->uses_host_memory) return pack_strided(session, index, &memory->staged, size);
    RETURN_IF_FAILED(pack_strided(session, index, &memory->packed, size));
    return driver->write(session->queue, staged, memory->packed.handle, size, &session->error);
  }
  return is_on_device(session, tensor)
             ? driver->copy(session->queue, staged, buffer_of(tensor), size, &session->error)
             : driver->write(session->queue, staged, host_address(tensor), size, &session->error);
}

static bool intersect(uint64_t start, uint64_t size, uint64_t other_start, uint64_t other_size) {
  return other_start < start + size && start < other_start + other_size;
}

/* OpenCL forbids writing through one handle what another in use covers, whether or not that is read. */
bool overlaps_an_input(const tw_session *session, const tw_tensor *tensor, const buffer_facts *facts,
                       uint64_t size) {
  for (uint32_t i = 0; i < session->module->interface.input_count; i++) {
    const tw_tensor *input = &session->given[i];
    const buffer_facts *other = &session->inputs[i].facts;
    const bound_space *space = &session->binding.spaces[BUFFER_INPUT][i];
    if (input == tensor || input->memory != tensor->memory || other->owner != facts->owner) continue;
    if (intersect(facts->start + tensor->byte_offset, size, other->start + input->byte_offset,
                  space->size + space->spare))
      return true;
    if (!session->driver->handles_are_addresses && input->data != tensor->data &&
        intersect(facts->start, facts->size, other->start, other->size))
      return true;
  }
  return false;
}

static bool is_too_roomy(const session_block *block, uint64_t size) {
  return block->size / 4 > size + BLOCK_GRAIN;
}

/* Whoever keeps a lent output keeps its whole block. So a small one leaves the larger block for a later run.
 */
static int choose_block_to_lend(tw_session *session, output_memory *memory, uint64_t size) {
  const int larger = memory->owned[1].size > memory->owned[0].size;
  if (!is_too_roomy(&memory->owned[larger], size)) return larger;
  if (is_too_roomy(&memory->owned[!larger], size)) release_block(session, &memory->owned[!larger]);
  return !larger;
}

static tw_status take_owned_memory(tw_session *session, output_memory *memory, uint64_t size) {
  tw_tensor *result = &memory->result;
  if (session->driver->uses_host_memory) result->memory = TW_MEMORY_HOST;
  const bool on_host = result->memory == TW_MEMORY_HOST;
  if (session->lends_outputs) memory->turn = choose_block_to_lend(session, memory, size);
  session_block *block = &memory->owned[memory->turn], *other = &memory->owned[!memory->turn];
  RETURN_IF_FAILED(reserve_block(session, block, on_host, size));
  if (!other->handle && !session->lends_outputs)
    RETURN_IF_FAILED(reserve_block(session, other, on_host, size));
  result->data = block->handle;
  result->byte_offset = 0;
  result->capacity = size;
  return TW_OK;
}

tw_status stage_output(tw_session *session, uint32_t index) {
  output_memory *memory = &session->outputs[index];
  const tw_tensor *result = &memory->result;
  const uint64_t size = session->binding.spaces[BUFFER_OUTPUT][index].size;
  const byte_range range = {0, memory->is_too_small ? 0 : (int64_t)size};
  RETURN_IF_FAILED(result->flags & TW_TENSOR_SESSION_OWNED
                       ? take_owned_memory(session, memory, size)
                       : check_addresses(session, result, range, &memory->checked));
  buffer_facts facts;
  RETURN_IF_FAILED(examine(session, result, range, &facts));
  memory->is_staged = !size || memory->is_too_small || facts.is_read_only ||
                      !is_usable_in_place(session, result, &facts) ||
                      overlaps_an_input(session, result, &facts, size);
  if (memory->is_staged) RETURN_IF_FAILED(reserve_block(session, &memory->staged, false, size));
  binding_place(&session->binding, BUFFER_OUTPUT, index,
                memory->is_staged ? (device_buffer){.handle = memory->staged.handle} : buffer_of(result));
  return TW_OK;
}

tw_status deliver_output(tw_session *session, uint32_t index) {
  const output_memory *memory = &session->outputs[index];
  const bound_space *space = &session->binding.spaces[BUFFER_OUTPUT][index];
  if (!memory->is_staged || !space->size) return TW_OK;
  if (is_on_device(session, &memory->result))
    return session->driver->copy(session->queue, buffer_of(&memory->result), space->place, space->size,
                                 &session->error);
  return session->driver->read(session->queue, host_address(&memory->result), space->place, space->size,
                               &session->error);
}
