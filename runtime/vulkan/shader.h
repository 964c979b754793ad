/* The little that the runtime reads and changes in a shader's SPIR-V. */
#ifndef RUNTIME_VULKAN_SHADER_H
#define RUNTIME_VULKAN_SHADER_H

#include "runtime/vulkan/devices.h"

/* The other two take only a unit that passes this. */
bool is_whole_shader(const module_unit *unit);
bool multiplies_matrices(const module_unit *unit);
/* Unless a shader asks, a driver may flush subnormal numbers, round toward zero and assume that there are no
 * NaNs or infinities. It may only ask for what the device has, which a compiler cannot know. So this gives a
 * copy that asks for each float_mode in those `widths`. The caller frees it. NULL when out of memory. */
uint32_t *with_float_modes(const module_unit *unit, const uint32_t *widths, size_t *out_size);

#endif
