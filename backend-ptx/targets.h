/* NVIDIA cards. Later cards run the code of earlier ones, so each record holds what all of them offer. The
 * exception is sm_90a, which only Hopper runs. */
#ifndef BACKEND_PTX_TARGETS_H
#define BACKEND_PTX_TARGETS_H

#include "midend/target.h"

extern const target ptx_sm_75, ptx_sm_80, ptx_sm_89, ptx_sm_90a;

#endif
