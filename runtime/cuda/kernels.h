/* Loads a program's kernels onto the card, each when a run first needs it. Without a cubin that means that
 * the driver compiles it, which takes from a tenth of a second to several. */
#ifndef RUNTIME_CUDA_KERNELS_H
#define RUNTIME_CUDA_KERNELS_H

#include "runtime/cuda/program.h"

/* Loads the smallest unit, which tells whether the driver takes the target's code. */
tw_status cuda_try_code(cuda_program *program, tw_error *out_error);
/* Afterwards each of the list's kernels is in `program->functions`. Several threads may call it at once. */
tw_status cuda_load_kernels(cuda_program *program, const command_list *list, tw_error *out_error);

#endif
