/* The records of the OpenCL target. */
#ifndef BACKEND_SPIRV_TARGETS_H
#define BACKEND_SPIRV_TARGETS_H

#include "midend/target.h"

extern const target opencl_plain;
/* Each adds products to the plain one. NULL ends them. */
extern const target *const opencl_variants[];

#endif
