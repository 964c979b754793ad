/* How imitation_loader.c rewrites SPIR-V. Each gives the new words, which the caller frees, and updates
 * `*count`. */
#ifndef TESTS_RUNTIME_VULKAN_IMITATED_SHADERS_H
#define TESTS_RUNTIME_VULKAN_IMITATED_SHADERS_H

#include <stddef.h>
#include <stdint.h>

/* Makes f32 division and square roots come out an ulp or two short. */
uint32_t *roughen(const uint32_t *words, size_t *count);

enum { USE_A, USE_B, USE_SUMS };
/* Replaces cooperative matrices of any shape by plain arithmetic, for subgroups of so many threads.
 *
 * With 32 threads and 8 columns, they have the layout that an H100 showed, but for each use whose bit is in
 * `misordered`. All subgroups must then multiply equally often. With any other shape, a product reads its
 * operands from shared memory itself, so nothing may overwrite them after their load. */
uint32_t *imitate_matrices(const uint32_t *words, size_t *count, uint32_t threads, uint32_t misordered);

#endif
