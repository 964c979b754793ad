/* ONNX Runtime's C API, declared here so that building needs none of its files. */
#ifndef PROVIDER_ORT_API_H
#define PROVIDER_ORT_API_H

#include "support/arena.h"

#define PROVIDER_NAME "TilewrightExecutionProvider"

/* The version of the API that the structs below have. */
enum { OLDEST_API = 23 };

/* Releases, where 1.23.1 is 12301. */
enum {
  OLDEST_ORT = 12300,
  ORT_THAT_SHARES_A_GRAPH =
      12301, /* before, it puts copies between our nodes and its own, and cannot run them */
  ORT_WITH_HAS_SHAPE = 12400,
  ORT_WITH_UNIQUE_PART_NAMES = 12500, /* before, each request for our nodes starts over with the same names */
  ORT_WITH_FUSED_CAPTURES = 12700
};

typedef struct OrtApi OrtApi;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtEp OrtEp;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtEpFactory OrtEpFactory;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtGraph OrtGraph;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtModelEditorApi OrtModelEditorApi;
typedef struct OrtNode OrtNode;
typedef struct OrtNodeComputeContext OrtNodeComputeContext;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;
typedef struct OrtValueInfo OrtValueInfo;
typedef unsigned OrtErrorCode, OrtHardwareDeviceType, OrtLoggingLevel, OrtOpAttrType, ONNXType,
    ONNXTensorElementDataType;

enum {
#define CONSTANT(name, value) name = (value),
#include "provider/ort_api.def"
};

typedef struct OrtApiBase {
  const OrtApi *(*GetApi)(uint32_t version);
  const char *(*GetVersionString)(void);
} OrtApiBase;

typedef struct OrtNodeFusionOptions {
  uint32_t ort_version_supported;
  bool drop_constant_initializers;
} OrtNodeFusionOptions;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a type and a declarator */
#define ORT_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
/* In case a later release looks at a member of its own without asking for our version. */
enum { SPARE_MEMBERS = 32 };

struct OrtEpFactory {
  uint32_t ort_version_supported;
#define FACTORY ORT_MEMBER
#define UNUSED_FACTORY(name) void *name;
#include "provider/ort_api.def"
  void *spare[SPARE_MEMBERS];
};

struct OrtEp {
  uint32_t ort_version_supported;
#define PROVIDER ORT_MEMBER
#define UNUSED_PROVIDER(name) void *name;
#include "provider/ort_api.def"
  void *spare[SPARE_MEMBERS];
};

struct OrtNodeComputeInfo {
  uint32_t ort_version_supported;
#define KERNEL ORT_MEMBER
#include "provider/ort_api.def"
  void *spare[SPARE_MEMBERS];
};

typedef struct ort_api {
  int version; /* a call that this release lacks is NULL */
#define CALL(table, position, ...) ORT_MEMBER(__VA_ARGS__)
#include "provider/ort_api.def"
} ort_api;

/* NULL on success. */
OrtStatus *ort_load(const OrtApiBase *base, ort_api *out_api);

/* Each takes over the status. The first fails through the arena, and the second returns TW_OK for NULL. */
void ort_check(const ort_api *ort, arena *pool, OrtStatus *status);
tw_status ort_take_status(const ort_api *ort, OrtStatus *status, tw_error *out_error);
OrtStatus *ort_status_of(const ort_api *ort, const tw_error *error);

/* Runs `body` in an arena of its own. */
OrtStatus *ort_try(const ort_api *ort, void (*body)(arena *pool, void *state), void *state);

#endif
