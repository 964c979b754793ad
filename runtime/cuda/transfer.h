/* Copies between a card and pageable host memory, by way of a pinned buffer that the card reaches directly.
 * These are called within the card's context. */
#ifndef RUNTIME_CUDA_TRANSFER_H
#define RUNTIME_CUDA_TRANSFER_H

#include "runtime/cuda/api.h"

#include <stdint.h>

enum { MAX_PENDING_READS = 256 };

typedef struct staged_piece {
  void *to; /* of a read */
  size_t offset, size;
} staged_piece;

/* Zeroed, with `stream` set. */
typedef struct cuda_transfers {
  CUstream stream;
  char *pinned;
  size_t capacity, used; /* what is used stays so until the stream has been waited for */
  size_t total;          /* since the last finish */
  staged_piece reads[MAX_PENDING_READS];
  size_t read_count;
} cuda_transfers;

tw_status transfer_write(cuda_transfers *transfers, CUdeviceptr to, const char *from, uint64_t size,
                         tw_error *out_error);
tw_status transfer_read(cuda_transfers *transfers, char *to, CUdeviceptr from, uint64_t size,
                        tw_error *out_error);
/* Waits for the stream, and completes the reads. */
tw_status transfer_finish(cuda_transfers *transfers, tw_error *out_error);
/* After a wait has failed, for any cause, copies may still be under way: the session cannot go on. */
tw_status transfer_abandon(cuda_transfers *transfers, tw_error *out_error);
void transfer_release(cuda_transfers *transfers);

#endif
