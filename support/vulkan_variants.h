/* The Vulkan variants that use cooperative matrices, best first. The compiler makes a target of each, and the
 * runtime gives it to any device that lists its shapes. Modules hold these names.
 *
 * VARIANT(name, rows, columns, depth in f16, depth in signed bytes or 0, threads in a subgroup) */
#ifndef SUPPORT_VULKAN_VARIANTS_H
#define SUPPORT_VULKAN_VARIANTS_H

#define VULKAN_PLAIN "vulkan:plain"

#define VULKAN_MATRIX_VARIANTS(VARIANT)                                                                      \
  VARIANT(turing, 16, 8, 16, 32, 32)                                                                         \
  VARIANT(rdna3, 16, 16, 16, 16, 32)                                                                         \
  VARIANT(16x16, 16, 16, 16, 0, 32)                                                                          \
  VARIANT(xmx16, 8, 16, 16, 32, 16)                                                                          \
  VARIANT(xmx8, 8, 8, 16, 32, 8)                                                                             \
  VARIANT(lavapipe, 8, 8, 8, 8, 8)

#endif
