/* The part of the CUDA Driver API that the simulator implements, and its own additions. */
#ifndef DRIVER_API_H
#define DRIVER_API_H

#include <stddef.h>
#include <stdint.h>

#define CUDA_RESULTS(X)                                                                                      \
  X(CUDA_SUCCESS, 0, "no error")                                                                             \
  X(CUDA_ERROR_INVALID_VALUE, 1, "invalid argument")                                                         \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2, "out of memory")                                                            \
  X(CUDA_ERROR_NOT_INITIALIZED, 3, "cuInit has not been called")                                             \
  X(CUDA_ERROR_NO_DEVICE, 100, "there is no device")                                                         \
  X(CUDA_ERROR_INVALID_DEVICE, 101, "no such device")                                                        \
  X(CUDA_ERROR_INVALID_CONTEXT, 201, "no context is current")                                                \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209, "the simulator cannot run a cubin")                                   \
  X(CUDA_ERROR_INVALID_PTX, 218, "the PTX does not compile")                                                 \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222, "the PTX is newer than the driver")                             \
  X(CUDA_ERROR_OPERATING_SYSTEM, 304, "a call to the operating system failed")                               \
  X(CUDA_ERROR_INVALID_HANDLE, 400, "invalid handle")                                                        \
  X(CUDA_ERROR_ILLEGAL_STATE, 401, "the call is not allowed in this state")                                  \
  X(CUDA_ERROR_NOT_FOUND, 500, "no such name")                                                               \
  X(CUDA_ERROR_NOT_READY, 600, "the work has not finished")                                                  \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700, "a kernel used an illegal address")                                     \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709, "the context has been destroyed")                                  \
  X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715, "a kernel ran an illegal instruction")                              \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716, "a kernel used a misaligned address")                                \
  X(CUDA_ERROR_LAUNCH_FAILED, 719, "work on the device failed")                                              \
  X(CUDA_ERROR_NOT_SUPPORTED, 801, "the simulator does not support this")                                    \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900, "the call is not allowed during a stream capture")           \
  X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901, "an earlier error invalidated the capture")                  \
  X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908, "another thread began the capture")

#define AS_ENUMERATOR(name, number, description) name = number,
typedef enum CUresult { CUDA_RESULTS(AS_ENUMERATOR) } CUresult;

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct context *CUcontext;
typedef struct loaded_module *CUmodule;
typedef struct kernel *CUfunction;
typedef struct stream *CUstream;
typedef struct event *CUevent;
typedef struct graph *CUgraph, *CUgraphExec;
typedef struct work *CUgraphNode;

#pragma GCC visibility push(default)

/* How often the function of that exact name has been called, or any of the Driver API if it is NULL. */
uint64_t cuda_sim_call_count(const char *name);
/* What copies have moved between the host and a card, either way. */
uint64_t cuda_sim_copied_bytes(void);
/* Allocations, modules, streams, events and graphs that have not been released. */
uint64_t cuda_sim_live_objects(void);
/* The Nth call from now fails with `error`; 0 means none. Calls that give something back, or describe an
 * error, are not counted. Returns how many calls the previous request had still to wait for. */
uint64_t cuda_sim_fail_call(uint64_t nth, CUresult error);

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuGetErrorString(CUresult error, const char **description);
CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetName(char *name, int capacity, CUdevice device);
CUresult cuDeviceGetAttribute(int *result, int attribute, CUdevice device);
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device);

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuCtxPushCurrent_v2(CUcontext context);
CUresult cuCtxPopCurrent_v2(CUcontext *context);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxGetDevice(CUdevice *device);
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags);
CUresult cuCtxSynchronize(void);

CUresult cuModuleLoadData(CUmodule *module, const void *image);
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, int *options, void **values);
CUresult cuModuleUnload(CUmodule module);
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name);
CUresult cuFuncGetAttribute(int *result, int attribute, CUfunction function);
CUresult cuFuncSetAttribute(CUfunction function, int attribute, int setting);
typedef struct CUlaunchAttribute {
  int id;
  _Alignas(8) int value[16];
} CUlaunchAttribute;
typedef struct CUlaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  CUstream stream;
  const CUlaunchAttribute *attributes;
  unsigned attribute_count;
} CUlaunchConfig;
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra);
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra);

CUresult cuTensorMapEncodeTiled(void *map, int data_type, uint32_t rank, void *address, const uint64_t *dims,
                                const uint64_t *strides, const uint32_t *box, const uint32_t *element_strides,
                                int interleave, int swizzle, int l2_promotion, int fill);

CUresult cuMemGetInfo_v2(size_t *available, size_t *total);
CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t size);
CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t size, unsigned flags);
typedef struct CUmemLocation {
  int type, id;
} CUmemLocation;
CUresult cuMemPrefetchAsync_v2(CUdeviceptr pointer, size_t size, CUmemLocation place, unsigned flags,
                               CUstream stream);
CUresult cuMemFree_v2(CUdeviceptr pointer);
CUresult cuMemAllocHost_v2(void **pointer, size_t size);
CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags);
CUresult cuMemFreeHost(void *pointer);
CUresult cuPointerGetAttribute(void *result, int attribute, CUdeviceptr pointer);
CUresult cuPointerGetAttributes(unsigned count, const int *attributes, void **results, CUdeviceptr pointer);
CUresult cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t size);
CUresult cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t size);
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t size, CUstream stream);
CUresult cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t size, CUstream stream);
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream);
CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char pattern, size_t count, CUstream stream);
CUresult cuMemsetD32Async(CUdeviceptr target, unsigned pattern, size_t count, CUstream stream);

CUresult cuStreamCreate(CUstream *stream, unsigned flags);
CUresult cuStreamDestroy_v2(CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context);
CUresult cuStreamQuery(CUstream stream);
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags);
CUresult cuEventCreate(CUevent *event, unsigned flags);
CUresult cuEventDestroy_v2(CUevent event);
CUresult cuEventRecord(CUevent event, CUstream stream);
CUresult cuEventSynchronize(CUevent event);
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode);
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph);
CUresult cuStreamIsCapturing(CUstream stream, int *status);
CUresult cuThreadExchangeStreamCaptureMode(int *mode);

typedef struct CUDA_KERNEL_NODE_PARAMS_v1 {
  CUfunction function;
  unsigned grid[3], block[3], shared_bytes;
  void **parameters, **extra;
} CUDA_KERNEL_NODE_PARAMS_v1;
typedef struct copy_side {
  size_t origin[3], level;
  int memory_type;
  void *host;
  CUdeviceptr address;
  void *array, *reserved;
  size_t pitch, height;
} copy_side;
typedef struct CUDA_MEMCPY3D {
  copy_side source, target;
  size_t width, height, depth;
} CUDA_MEMCPY3D;
typedef struct CUgraphEdgeData {
  unsigned char from_port, to_port, type, reserved[5];
} CUgraphEdgeData;
CUresult cuGraphCreate(CUgraph *graph, unsigned flags);
CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS_v1 *call);
CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_MEMCPY3D *copy, CUcontext context);
CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edges, size_t count);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags);
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *call);
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *copy,
                                        CUcontext context);
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream);
CUresult cuGraphDestroy(CUgraph graph);
CUresult cuGraphExecDestroy(CUgraphExec executable);

#pragma GCC visibility pop

#endif
