#include "runtime/cuda/transfer.h"

#include "runtime/host_memory.h"

#include <string.h>

enum {
  PIECE_BYTES = 1 << 20, /* the card fetches one piece while the host copies the next */
  SMALLEST_BUFFER = 64 << 10,
  LARGEST_BUFFER = 32 << 20
};

tw_status transfer_abandon(cuda_transfers *transfers, tw_error *out_error) {
  transfers->read_count = 0; /* their destinations are about to go away */
  if (out_error) out_error->status = TW_DEVICE_LOST;
  return TW_DEVICE_LOST;
}

static tw_status drain(cuda_transfers *transfers, tw_error *out_error) {
  if (cuda_check(cuda.stream_wait(transfers->stream), "finish the card's work", out_error) != TW_OK)
    return transfer_abandon(transfers, out_error);
  for (size_t i = 0; i < transfers->read_count; i++)
    memcpy(transfers->reads[i].to, transfers->pinned + transfers->reads[i].offset, transfers->reads[i].size);
  transfers->read_count = transfers->used = 0;
  return TW_OK;
}

tw_status transfer_finish(cuda_transfers *transfers, tw_error *out_error) {
  transfers->total = 0;
  return drain(transfers, out_error);
}

void transfer_release(cuda_transfers *transfers) {
  if (transfers->pinned) cuda.release_pinned(transfers->pinned);
  transfers->pinned = NULL;
  transfers->capacity = 0;
}

static tw_status grow(cuda_transfers *transfers, size_t wanted, tw_error *out_error) {
  size_t capacity = SMALLEST_BUFFER;
  while (capacity < wanted && capacity < LARGEST_BUFFER) capacity *= 2;
  if (capacity <= transfers->capacity) return TW_OK;
  transfer_release(transfers);
  void *pinned = NULL;
  RETURN_IF_FAILED(cuda_check(cuda.allocate_pinned(&pinned, capacity), "pin host memory", out_error));
  transfers->pinned = pinned;
  transfers->capacity = capacity;
  return TW_OK;
}

/* Takes room for the next piece of `left` bytes. It grows to hold all of a run, so a steady run waits once.
 */
static tw_status take_piece(cuda_transfers *transfers, uint64_t left, staged_piece *out_piece,
                            tw_error *out_error) {
  out_piece->size = left < PIECE_BYTES ? left : PIECE_BYTES;
  const size_t extent = round_up(out_piece->size, CACHE_LINE);
  if (transfers->used + extent > transfers->capacity || transfers->read_count == MAX_PENDING_READS) {
    const size_t wanted = transfers->total + round_up(left, CACHE_LINE);
    if (transfers->used) RETURN_IF_FAILED(drain(transfers, out_error));
    RETURN_IF_FAILED(grow(transfers, wanted, out_error));
  }
  out_piece->offset = transfers->used;
  transfers->used += extent;
  transfers->total += extent;
  return TW_OK;
}

tw_status transfer_write(cuda_transfers *transfers, CUdeviceptr to, const char *from, uint64_t size,
                         tw_error *out_error) {
  staged_piece piece;
  for (uint64_t done = 0; done < size; done += piece.size) {
    RETURN_IF_FAILED(take_piece(transfers, size - done, &piece, out_error));
    const void *pinned = memcpy(transfers->pinned + piece.offset, from + done, piece.size);
    RETURN_IF_FAILED(cuda_check(cuda.upload(to + done, pinned, piece.size, transfers->stream),
                                "copy to the card", out_error));
  }
  return TW_OK;
}

tw_status transfer_read(cuda_transfers *transfers, char *to, CUdeviceptr from, uint64_t size,
                        tw_error *out_error) {
  staged_piece piece;
  for (uint64_t done = 0; done < size; done += piece.size) {
    RETURN_IF_FAILED(take_piece(transfers, size - done, &piece, out_error));
    RETURN_IF_FAILED(cuda_check(
        cuda.download(transfers->pinned + piece.offset, from + done, piece.size, transfers->stream),
        "copy from the card", out_error));
    piece.to = to + done;
    transfers->reads[transfers->read_count++] = piece;
  }
  return TW_OK;
}
