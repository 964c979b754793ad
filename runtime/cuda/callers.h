/* Checks of the stream and the memory that a caller hands in. They are called within the card's context, and
 * refuse only what the driver says is wrong. */
#ifndef RUNTIME_CUDA_CALLERS_H
#define RUNTIME_CUDA_CALLERS_H

#include "runtime/cuda/program.h"

/* Fails with TW_NO_DEVICE, so that the search for a device goes on to the stream's card. */
tw_status check_stream_card(CUstream stream, const cuda_context *context, tw_error *out_error);
/* Waiting for a stream ruins its capture. */
tw_status check_stream_is_live(CUstream stream, tw_error *out_error);
/* A kernel's access to a bad address would fail all of the process's work on the card, for good. */
tw_status check_reachable(CUdeviceptr first, uint64_t size, const cuda_context *context, tw_error *out_error);

#endif
