/* An OpenCL target's name may end in the limits of a device, as in opencl:rdna3+threads=128+local=32+units=6.
 * The runtime writes such names, and the compiler reads them. */
#ifndef SUPPORT_OPENCL_LIMITS_H
#define SUPPORT_OPENCL_LIMITS_H

#include <stdbool.h>
#include <string.h>

enum { LEAST_THREADS = 64, USUAL_THREADS = 256, MOST_UNITS = 4096 };
enum { LEAST_LOCAL_KIB = 16, USUAL_LOCAL_KIB = 32, MATRIX_LOCAL_KIB = 64 };

/* Of the name without its limits. */
static inline size_t variant_length(const char *name) { return strcspn(name, "+"); }

static inline bool is_variant(const char *name, const char *variant) {
  return variant_length(name) == variant_length(variant) && strncmp(name, variant, variant_length(name)) == 0;
}

#endif
