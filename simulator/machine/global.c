/* Accesses to global, local and parameter memory. */
#include "machine/memory.h"
#include "machine/spaces.h"

#include <inttypes.h>
#include <string.h>

enum { SECTOR_BYTES = 32 };

void check_alignment(const access *request, const char *space) {
  ACTIVE_LANES(lane, request->mask) {
    if (request->address[lane] & (request->size - 1))
      warp_fault(request->self, request->op, lane, FAULT_ALIGNMENT,
                 "misaligned %s access of %u bytes at 0x%" PRIx64, space, request->size,
                 request->address[lane]);
  }
}

INLINE uint32_t count_sectors(const access *request) {
  uint64_t seen[LANES], highest = 0, previous = 0;
  uint32_t count = 0;
  ACTIVE_LANES(lane, request->mask) {
    uint64_t sector = request->address[lane] / SECTOR_BYTES;
    bool is_new = sector != previous;
    if (sector > highest)
      highest = sector;
    else if (is_new)
      for (uint32_t index = 0; index < count; index++) is_new &= seen[index] != sector;
    seen[count] = previous = sector;
    count += is_new;
  }
  return count;
}

static _Noreturn void fail_bounds(const access *request, uint32_t lane) {
  uint64_t address = request->address[lane];
  const allocation *near = memory_below(address + (UINT64_C(1) << 32));
  warp_fault(request->self, request->op, lane, FAULT_ADDRESS,
             "out-of-bounds global access of %u bytes at 0x%" PRIx64 " (offset %" PRId64
             " from an allocation of %" PRIu64 " bytes)",
             request->size, address, (int64_t)(address - (near ? near->address : 0)), near ? near->size : 0);
}

static void locate_lane(access *request, uint32_t lane, uint32_t size, bool store) {
  allocation *block = memory_find(request->address[lane], size);
  if (!block) fail_bounds(request, lane);
  uint64_t offset = request->address[lane] - block->address;
  if (store)
    memset(block->written + offset, 1, size);
  else if (memchr(block->written + offset, 0, size))
    warp_fault(request->self, request->op, lane, FAULT_OTHER,
               "read of unwritten global memory: %u bytes at offset %" PRIu64 " of an allocation of %" PRIu64
               " bytes",
               size, offset, block->size);
  request->bytes[lane] = block->data + offset;
}

/* The usual case, where all lanes are sound and in one allocation. */
INLINE bool locate_together(access *request, bool store, uint32_t size) {
  static const uint8_t ones[WIDEST_ACCESS] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  const allocation *block = memory_find(request->address[__builtin_ctz(request->mask)], size);
  if (!block) return false;
  uint64_t base = block->address, shadow = block->size;
  uint8_t *data = block->data;
  bool unwritten = false;
  ACTIVE_LANES(lane, request->mask) {
    uint64_t offset = request->address[lane] - base;
    if (offset > shadow - size || (offset & (size - 1))) return false;
    request->bytes[lane] = data + offset;
    if (store)
      memcpy(data + shadow + offset, ones, size);
    else
      unwritten |= memcmp(data + shadow + offset, ones, size) != 0;
  }
  return !unwritten;
}

VECTORIZED static bool locate_quickly(access *request, bool store) {
  request->op->counts[COUNT_GLOBAL_SECTORS] += count_sectors(request);
  return WITH_CONSTANT_SIZE(request->size, locate_together, request, store);
}

void check_launch_order(warp *self, const instruction *op, uint32_t lane, uint64_t address, bool store) {
  allocation *block = memory_find(address, 1);
  if (self->early >> lane & 1 && (store || (block && block->is_computed)))
    warp_fault(self, op, lane, FAULT_OTHER, "%s before griddepcontrol.wait races with the launch before",
               store ? "a write" : "a read of computed memory");
  if (store && block) block->is_computed = true;
}

static void check_first_lane(const access *request, bool store) {
  const uint32_t early = request->mask & request->self->early;
  const uint32_t lane = (uint32_t)__builtin_ctz(early ? early : request->mask);
  if (early || store) check_launch_order(request->self, request->op, lane, request->address[lane], store);
}

void global_locate(access *request, bool store) {
  check_first_lane(request, store);
  if (locate_quickly(request, store)) return;
  check_alignment(request, "global");
  ACTIVE_LANES(lane, request->mask) locate_lane(request, lane, request->size, store);
}

void global_locate_prefixes(access *request, const uint32_t *lengths) {
  check_first_lane(request, false);
  if (locate_quickly(request, false)) return;
  check_alignment(request, "global");
  ACTIVE_LANES(lane, request->mask) locate_lane(request, lane, lengths[lane], false);
}

static void check_range(const access *request, const char *space, uint32_t limit) {
  check_alignment(request, space);
  ACTIVE_LANES(lane, request->mask) {
    if (request->address[lane] >= limit || request->address[lane] + request->size > limit)
      warp_fault(request->self, request->op, lane, FAULT_ADDRESS,
                 "out-of-bounds %s access of %u bytes at offset %" PRId64 " of %u", space, request->size,
                 (int64_t)request->address[lane], limit);
  }
}

void local_locate(access *request, bool store) {
  warp *self = request->self;
  uint32_t frame = self->block->plan->function->local_bytes;
  check_range(request, "local", frame);
  ACTIVE_LANES(lane, request->mask) {
    size_t offset = (size_t)lane * frame + request->address[lane];
    if (store)
      memset(self->local_written + offset, 1, request->size);
    else if (memchr(self->local_written + offset, 0, request->size))
      warp_fault(self, request->op, lane, FAULT_OTHER, "read of unwritten local memory at offset %" PRIu64,
                 request->address[lane]);
    request->bytes[lane] = self->local + offset;
  }
}

void parameter_locate(access *request) {
  const launch *plan = request->self->block->plan;
  check_range(request, "parameter", plan->function->parameter_bytes);
  ACTIVE_LANES(lane, request->mask)
  request->bytes[lane] = (uint8_t *)plan->parameters + request->address[lane];
}
