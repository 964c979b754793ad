/* mbarrier, tensor copies in both directions, their fences, and addresses in a cluster. */
#include "machine/asynchrony.h"
#include "machine/memory.h"
#include "ptx/decoder.h"

#include <string.h>

static void run_initialize(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask)
  mbarrier_initialize(self, op, lane, shared_address(self, op, 0, lane, op->offset),
                      (uint32_t)read_lane(self, op, 1, lane));
}

static void run_invalidate(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) mbarrier_invalidate(self, op, lane, shared_address(self, op, 0, lane, op->offset));
}

UNIFORM_FUNCTION(map_address, uint32_t, a % (1u << RANK_SHIFT) | (b + 1) << RANK_SHIFT)

/* The operands are the barrier, the arrivals and the bytes to expect. With a `mode` it may be another
 * block's. */
static void run_arrive(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) {
    const uint32_t address = shared_address(self, op, 0, lane, op->offset),
                   block = op->mode ? address >> RANK_SHIFT : 0;
    mbarrier_arrive(block ? visit_block(self, op, lane, block - 1) : self, op, lane,
                    address - (block << RANK_SHIFT), (uint32_t)read_lane(self, op, 1, lane),
                    (uint32_t)read_lane(self, op, 2, lane));
  }
}

/* The machine runs it only once the phase is complete, so it never times out. */
static void run_wait(warp *self, instruction *op, uint32_t mask) {
  op->counts[COUNT_BARRIERS]++;
  ACTIVE_LANES(lane, mask) {
    mbarrier_acquire(self, op, lane, shared_address(self, op, 1, lane, op->offset));
    write_lane(self, op, 0, lane, truth(true));
  }
}

static void run_arrive_after_copies(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask)
  mbarrier_arrive_after_copies(self, op, lane, shared_address(self, op, 0, lane, op->offset), op->mode);
}

static tensor_map read_map(warp *self, const instruction *op, uint32_t lane, uint64_t address) {
  const launch *plan = self->block->plan;
  const allocation *block = memory_find(address, TENSOR_MAP_BYTES);
  const uint64_t parameter = address - PARAMETER_WINDOW, size = plan->function->parameter_bytes;
  tensor_map map = {0};
  if (parameter < size && parameter + TENSOR_MAP_BYTES <= size)
    memcpy(&map, plan->parameters + parameter, sizeof map);
  else if (block)
    memcpy(&map, block->data + (address - block->address), sizeof map);
  if (map.magic != TENSOR_MAP_MAGIC || address % 64)
    warp_fault(self, op, lane, FAULT_INSTRUCTION,
               "the address is not that of a tensor map, aligned to 64 bytes");
  return map;
}

static void run_prefetch(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) read_map(self, op, lane, read_lane(self, op, 0, lane) + (uint64_t)op->offset);
}

/* From the map at that operand, which `count` coordinates follow. */
static tensor_map read_box(warp *self, const instruction *op, uint32_t lane, int first, int64_t *out_origin) {
  const tensor_map map = read_map(self, op, lane, read_lane(self, op, first, lane));
  if (map.rank != op->count)
    warp_fault(self, op, lane, FAULT_INSTRUCTION, "the tensor map has rank %d", map.rank);
  for (int axis = 0; axis < op->count; axis++)
    out_origin[axis] = (int32_t)read_lane(self, op, first + 1 + axis, lane);
  return map;
}

/* The operands are the target and its offset, the box, the barrier, and with a `mode` the blocks to reach. */
static void run_tensor_copy(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) {
    int64_t origin[MAX_TENSOR_RANK] = {0};
    const tensor_map map = read_box(self, op, lane, 2, origin);
    check_launch_order(self, op, lane, map.address, false);
    copy_tensor_box(self, op, lane, &map, origin,
                    shared_address(self, op, 0, lane, (int64_t)read_lane(self, op, 1, lane)),
                    shared_address(self, op, 3 + op->count, lane, op->offset),
                    op->mode ? (uint16_t)read_lane(self, op, 4 + op->count, lane) : 1u << self->block->rank);
  }
}

static void run_tensor_store(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) {
    int64_t origin[MAX_TENSOR_RANK] = {0};
    const tensor_map map = read_box(self, op, lane, 0, origin);
    check_launch_order(self, op, lane, map.address, true);
    store_tensor_box(self, op, lane, &map, origin, shared_address(self, op, 1 + op->count, lane, op->offset));
  }
}

static void run_commit_stores(warp *self, instruction *op, uint32_t mask) {
  (void)op;
  commit_tensor_stores(self, mask);
}

static void run_wait_for_stores(warp *self, instruction *op, uint32_t mask) {
  wait_for_tensor_stores(self, mask, (uint32_t)op->count);
}

static void run_publish(warp *self, instruction *op, uint32_t mask) {
  (void)op, (void)mask;
  publish_mbarriers(self->block);
}

static void run_nothing(warp *self, instruction *op, uint32_t mask) { (void)self, (void)op, (void)mask; }

static void run_proxy_fence(warp *self, instruction *op, uint32_t mask) {
  (void)mask;
  fence_async_proxy(self, op);
}

static void read_barrier(decoder *state) {
  take_choice(state, "acquire release");
  take_choice(state, "cta cluster");
  const bool is_in_cluster = state->op->execute == run_arrive && take_modifier(state, "shared::cluster");
  if (is_in_cluster) decode_require(state, 90, 80);
  state->op->mode |= is_in_cluster;
  if ((!is_in_cluster && take_choice(state, "shared shared::cta") == NO_INDEX) || take_type(state) != B64)
    decode_unknown(state);
  if (state->function->narrowest_shared_access > 8) state->function->narrowest_shared_access = 8;
  read_address(state);
}

static void decode_arrive(decoder *state, bool arrives, bool expects) {
  state->op->execute = run_arrive;
  if (expects) decode_require(state, 90, 80);
  if (arrives) {
    lexer_expect(&state->input, "_");
    lexer_expect(&state->input, ",");
  }
  read_barrier(state);
  if (expects || text_is(state->input.token, ";"))
    add_literal(state, arrives, false);
  else
    read_source(state, U32);
  if (expects)
    read_source(state, U32);
  else
    add_literal(state, 0, false);
}

static void decode_mbarrier(decoder *state) {
  instruction *op = state->op;
  const bool arrives = take_modifier(state, "arrive"), expects = take_modifier(state, "expect_tx");
  if (arrives || expects) {
    decode_arrive(state, arrives, expects);
  } else if (take_modifier(state, "init")) {
    read_barrier(state);
    read_source(state, U32);
    op->execute = run_initialize;
  } else if (take_modifier(state, "inval")) {
    read_barrier(state);
    op->execute = run_invalidate;
  } else {
    if (!take_modifier(state, "try_wait") || !take_modifier(state, "parity")) decode_unknown(state);
    decode_require(state, 90, 78);
    read_destination(state, PRED);
    read_barrier(state);
    read_source(state, U32);
    op->kind = KIND_WAIT;
    op->execute = run_wait;
  }
}

static void read_map_and_coordinates(decoder *state) {
  lexer_expect(&state->input, "[");
  read_source(state, U64);
  read_vector(state, read_source, S32, state->op->count);
  lexer_expect(&state->input, "]");
  lexer_expect(&state->input, ",");
}

static void decode_tensor_copy(decoder *state) {
  instruction *op = state->op;
  op->count = 1 + take_choice(state, "1d 2d 3d 4d 5d");
  if (!op->count || state->modifier_count < 2) decode_unknown(state);
  const bool is_store = text_is(state->modifiers[0], "global");
  const int space = take_choice(state, "shared::cluster shared::cta");
  take_modifier(state, "tile");
  if (space == NO_INDEX || (is_store && !space) || !take_modifier(state, "global") ||
      !take_modifier(state, is_store ? "bulk_group" : "mbarrier::complete_tx::bytes"))
    decode_unknown(state);
  decode_require(state, 90, space && !is_store ? 86 : 80);
  op->mode = !space && take_modifier(state, "multicast::cluster");
  op->execute = is_store ? run_tensor_store : run_tensor_copy;
  if (!is_store) {
    read_address(state);
    add_literal(state, (uint64_t)op->offset, true);
  }
  read_map_and_coordinates(state);
  read_address(state);
  if (op->mode) read_source(state, B16);
}

/* The wait stands for the whole barrier, so a thread's arrival only publishes, unless it is relaxed. */
static void decode_cluster_barrier(decoder *state) {
  decode_require(state, 90, 78);
  take_modifier(state, "aligned");
  if (take_modifier(state, "arrive")) {
    state->op->execute = take_choice(state, "release relaxed") == 1 ? run_nothing : run_publish;
    return;
  }
  if (!take_modifier(state, "wait")) decode_unknown(state);
  take_modifier(state, "acquire");
  state->op->kind = KIND_BARRIER;
  state->op->mode = true;
}

static void decode_map_address(decoder *state) {
  decode_require(state, 90, 78);
  read_destination(state, U32);
  read_source(state, U32);
  read_source(state, U32);
  state->op->kind = KIND_PURE;
  state->op->compute = map_address;
}

/* Takes the modifiers that spell the rest of `name`, if the instruction begins with it. */
static bool take_prefix(decoder *state, const char *name) {
  const text mnemonic = state->op->mnemonic;
  if ((size_t)mnemonic.length < strlen(name) || memcmp(mnemonic.start, name, strlen(name)) != 0) return false;
  int count = 0;
  for (; *name; name++) count += *name == '.';
  state->modifier_count -= count;
  memmove(state->modifiers, state->modifiers + count, (size_t)state->modifier_count * sizeof(text));
  state->op->kind = KIND_MASKED;
  state->function->is_asynchronous = true;
  decode_require(state, 80, 70);
  return true;
}

bool decode_transaction(decoder *state) {
  instruction *op = state->op;
  if (take_prefix(state, "mbarrier")) {
    decode_mbarrier(state);
  } else if (take_prefix(state, "cp.async.bulk.tensor")) {
    decode_tensor_copy(state);
  } else if (take_prefix(state, "cp.async.bulk.commit_group")) {
    decode_require(state, 90, 80);
    op->execute = run_commit_stores;
  } else if (take_prefix(state, "cp.async.bulk.wait_group")) {
    decode_require(state, 90, 80);
    take_modifier(state, "read");
    op->count = (int)read_integer(state);
    op->execute = run_wait_for_stores;
  } else if (take_prefix(state, "barrier.cluster")) {
    decode_cluster_barrier(state);
  } else if (take_prefix(state, "mapa.shared::cluster.u32")) {
    decode_map_address(state);
  } else if (take_prefix(state, "fence.mbarrier_init.release.cluster")) {
    decode_require(state, 90, 80);
    op->execute = run_publish;
  } else if (take_prefix(state, "cp.async.mbarrier.arrive")) {
    op->mode = !take_modifier(state, "noinc");
    read_barrier(state);
    op->execute = run_arrive_after_copies;
  } else if (take_prefix(state, "prefetch.tensormap")) {
    decode_require(state, 90, 80);
    read_address(state);
    op->execute = run_prefetch;
  } else if (take_prefix(state, "fence.proxy.async")) {
    decode_require(state, 90, 80);
    take_choice(state, "shared::cta shared::cluster");
    op->execute = run_proxy_fence;
  } else {
    return false;
  }
  return true;
}
