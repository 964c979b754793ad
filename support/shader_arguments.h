/* How the runtime gives a Vulkan shader its arguments. Modules hold shaders, so this is released for good.
 *
 * The push constants are 64-bit words. The first is the number of the dispatch's first workgroup, and the
 * arguments follow: each buffer's address, and then the scalars. Where they do not all fit, the last word is
 * the address of the rest. A kernel with a scalar table takes the address of its scalars in their place.
 * A dispatch is rows of GRID_WIDTH workgroups, or one shorter row. */
#ifndef SUPPORT_SHADER_ARGUMENTS_H
#define SUPPORT_SHADER_ARGUMENTS_H

#include <stdint.h>

/* Every device allows 128 bytes of push constants, and 65,535 workgroups along each axis. */
enum { PUSHED_WORDS = 16, GRID_WIDTH = 1 << 15, MAX_GRID_ROWS = 65535 };

/* How many of so many arguments are push constants. */
static inline uint32_t pushed_arguments(uint32_t count) {
  return count < PUSHED_WORDS ? count : PUSHED_WORDS - 2;
}

#endif
