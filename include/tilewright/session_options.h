/* Where and how a model runs. */
#ifndef TILEWRIGHT_SESSION_OPTIONS_H
#define TILEWRIGHT_SESSION_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

/* Start one as `tw_session_options options = {.size = sizeof options}`. Zero is each field's default. */
typedef struct tw_session_options {
  size_t size;
  /* "cpu", "cuda[:N]", "opencl[:N]", "opencl:gpu[:N]", "vulkan[:N]", "vulkan:gpu[:N]", or a comma list of
   * these in order of preference. NULL or "auto" means TILEWRIGHT_DEVICE where that is set, and otherwise
   * "cuda,opencl:gpu,vulkan:gpu,cpu", with Vulkan before OpenCL unless that can use a GPU's matrix unit. */
  const char *device;
  /* On the CPU, counting the caller. 0 is one per physical core that the affinity mask and the cgroup's limit
   * allow. */
  int64_t threads;
  void *cuda_stream;  /* a CUstream of the primary context, on which the session's work is ordered */
  void *opencl_queue; /* a cl_command_queue, likewise; it also decides the context and the device */
  /* For the random ops that have no seed of their own. With 0 every run draws afresh. With any other, each
   * run still draws new numbers, but the Nth runs of all sessions with this seed draw the same. */
  uint64_t seed;
  /* Nonzero lets an output that has a `past` in the descriptor, such as a decoder's cache, continue that
   * input in the same memory. Such an output may have strides, and the run may write to that input. */
  uint64_t in_place_caches;
} tw_session_options;

#endif
