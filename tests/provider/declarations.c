/* Holds the provider's own declarations to ONNX Runtime's headers. A difference fails to compile. */
#include <onnxruntime_c_api.h>
#include <stddef.h>

#define HAS_TYPE(table, name, result, ...)                                                                   \
  __builtin_types_compatible_p(__typeof__(((table *)0)->name), result (*)(__VA_ARGS__))
#define IS_AT(table, name, position) (offsetof(table, name) == (position) * sizeof(void *))

/* The first position of these is their version's. */
enum {
  FACTORY_VERSION,
#define FACTORY(result, name, ...) FACTORY_##name,
#define UNUSED_FACTORY(name) FACTORY_##name,
#include "provider/ort_api.def"
};

enum {
  PROVIDER_VERSION,
#define PROVIDER(result, name, ...) PROVIDER_##name,
#define UNUSED_PROVIDER(name) PROVIDER_##name,
#include "provider/ort_api.def"
};

enum {
  KERNEL_VERSION,
#define KERNEL(result, name, ...) KERNEL_##name,
#include "provider/ort_api.def"
};

#define CALL(table, position, result, name, ...)                                                             \
  _Static_assert(IS_AT(table, name, position) && HAS_TYPE(table, name, result, __VA_ARGS__), #name);
#define CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define FACTORY(result, name, ...) CALL(OrtEpFactory, FACTORY_##name, result, name, __VA_ARGS__)
#define PROVIDER(result, name, ...) CALL(OrtEp, PROVIDER_##name, result, name, __VA_ARGS__)
#define KERNEL(result, name, ...) CALL(OrtNodeComputeInfo, KERNEL_##name, result, name, __VA_ARGS__)
#define UNUSED_FACTORY(name) _Static_assert(IS_AT(OrtEpFactory, name, FACTORY_##name), #name);
#define UNUSED_PROVIDER(name) _Static_assert(IS_AT(OrtEp, name, PROVIDER_##name), #name);
#include "provider/ort_api.def"

_Static_assert(IS_AT(OrtApiBase, GetApi, 0) && IS_AT(OrtApiBase, GetVersionString, 1), "OrtApiBase");
_Static_assert(offsetof(OrtNodeFusionOptions, drop_constant_initializers) == sizeof(uint32_t),
               "fusion options");
