/* The CUDA Driver API, opened at run time, so that building needs no toolkit and running needs no driver. */
#ifndef RUNTIME_CUDA_API_H
#define RUNTIME_CUDA_API_H

#include "runtime/error.h"

#include <stddef.h>
#include <stdint.h>

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgraphNode_st *CUgraphNode;

/* A test includes cuda.h first, and the compiler then holds these declarations to the real ones. */
#ifndef CUDA_VERSION
typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUjit_option, CUstreamCaptureMode;
typedef unsigned CUstreamCaptureStatus, CUpointer_attribute, CUmemorytype;
typedef unsigned CUtensorMapDataType, CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
    CUtensorMapFloatOOBfill;
typedef struct CUtensorMap_st {
  _Alignas(128) uint64_t opaque[16];
} CUtensorMap;
typedef struct CUlaunchAttribute_st {
  unsigned id;
  union {
    _Alignas(8) char pad[64];
    int programmaticStreamSerializationAllowed;
  } value;
} CUlaunchAttribute;
typedef struct CUlaunchConfig_st {
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  CUstream hStream;
  CUlaunchAttribute *attrs;
  unsigned numAttrs;
} CUlaunchConfig;
/* The first version, which the symbol with no suffix takes. Later ones only add members. */
typedef struct CUDA_KERNEL_NODE_PARAMS_st {
  CUfunction func;
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  void **kernelParams, **extra;
} CUDA_KERNEL_NODE_PARAMS;
typedef struct CUDA_MEMCPY3D_st {
  size_t source_origin[4];
  CUmemorytype srcMemoryType;
  const void *srcHost;
  CUdeviceptr srcDevice;
  size_t source_layout[4], destination_origin[4];
  CUmemorytype dstMemoryType;
  void *dstHost;
  CUdeviceptr dstDevice;
  size_t destination_layout[4], WidthInBytes, Height, Depth;
} CUDA_MEMCPY3D;
typedef struct CUmemLocation_st {
  unsigned type;
  int id;
} CUmemLocation;
typedef struct CUgraphEdgeData_st {
  unsigned char from_port, to_port, type, reserved[5];
} CUgraphEdgeData;
enum {
#define CUDA_CONSTANT(name, value) name = (value),
#include "runtime/cuda/constants.def"
#undef CUDA_CONSTANT
};
#endif
/* This holds for both sets of declarations. */
_Static_assert(offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams) == 40 &&
                   offsetof(CUDA_MEMCPY3D, srcDevice) == 48 &&
                   offsetof(CUDA_MEMCPY3D, dstMemoryType) == 120 &&
                   offsetof(CUDA_MEMCPY3D, dstDevice) == 136 && sizeof(CUDA_MEMCPY3D) == 200 &&
                   offsetof(CUgraphEdgeData, type) == 2 && sizeof(CUgraphEdgeData) == 8,
               "the layout of a graph's parts");

typedef struct cuda_api {
#define CUDA_CALL(member, symbol, ...) CUresult (*member)(__VA_ARGS__);
#include "runtime/cuda/api.def"
#undef CUDA_CALL
} cuda_api;

/* Usable once cuda_open has succeeded. */
extern cuda_api cuda;

/* Loads and starts the driver, once per process. Fails with TW_NO_DEVICE and what to do about it. */
tw_status cuda_open(tw_error *out_error);
/* TW_OK for CUDA_SUCCESS. Otherwise the message is "cannot ACTION: ...". */
tw_status cuda_check(CUresult result, const char *action, tw_error *out_error);

#endif
