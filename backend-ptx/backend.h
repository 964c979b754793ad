/* PTX for NVIDIA cards. A large module comes as several units, each a PTX module of its own. */
#ifndef BACKEND_PTX_BACKEND_H
#define BACKEND_PTX_BACKEND_H

#include "midend/backend.h"

extern const backend ptx_backend;

#endif
