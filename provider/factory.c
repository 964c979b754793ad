/* What ONNX Runtime finds when it registers the library. */
#include "provider/provider.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct factory {
  OrtEpFactory base;
  ort_api ort;
  atomic_int users; /* its registration, and each provider */
} factory;

TW_API OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                    const OrtLogger *logger, OrtEpFactory **out_factories, size_t capacity,
                                    size_t *out_count);
TW_API OrtStatus *ReleaseEpFactory(OrtEpFactory *self);

static const char *get_name(const OrtEpFactory *self) {
  (void)self;
  return PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *self) {
  (void)self;
  return "Tilewright";
}

static uint32_t get_vendor_id(const OrtEpFactory *self) {
  (void)self;
  return 0;
}

static const char *get_version(const OrtEpFactory *self) {
  (void)self;
  return TW_VERSION;
}

/* Tensors always pass in host memory, so the processor is the one device, whichever runs the kernels. */
static OrtStatus *get_devices(OrtEpFactory *self, const OrtHardwareDevice *const *hardware, size_t count,
                              OrtEpDevice **out_devices, size_t capacity, size_t *out_count) {
  const ort_api *ort = &((factory *)self)->ort;
  *out_count = 0;
  for (size_t i = 0; i < count && capacity; i++) {
    if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus *status = ort->CreateEpDevice(self, hardware[i], NULL, NULL, out_devices);
    *out_count = !status;
    return status;
  }
  return NULL;
}

static OrtStatus *create(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                         const OrtKeyValuePairs *const *metadata, size_t count,
                         const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **out_provider) {
  (void)hardware, (void)metadata, (void)count;
  OrtStatus *status = create_provider(&((factory *)self)->ort, options, logger, out_provider);
  if (!status) ((factory *)self)->users++;
  return status;
}

static void release(OrtEpFactory *self, OrtEp *provider) {
  if (!provider) return;
  release_provider(provider);
  ReleaseEpFactory(self);
}

static OrtStatus *create_data_transfer(OrtEpFactory *self, OrtDataTransferImpl **out_transfer) {
  (void)self;
  *out_transfer = NULL;
  return NULL;
}

static bool is_stream_aware(const OrtEpFactory *self) {
  (void)self;
  return false;
}

OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **out_factories, size_t capacity, size_t *out_count) {
  (void)registered_name, (void)logger;
  ort_api ort;
  *out_count = 0;
  OrtStatus *status = ort_load(base, &ort);
  if (status || !capacity) return status;
  factory *made = malloc(sizeof *made);
  if (!made) return ort.CreateStatus(ORT_FAIL, "Tilewright: out of memory");
  made->ort = ort;
  atomic_init(&made->users, 1);
  made->base = (OrtEpFactory){OLDEST_API,
                              .GetName = get_name,
                              .GetVendor = get_vendor,
                              .GetSupportedDevices = get_devices,
                              .CreateEp = create,
                              .ReleaseEp = release,
                              .GetVendorId = get_vendor_id,
                              .GetVersion = get_version,
                              .CreateDataTransfer = create_data_transfer,
                              .IsStreamAware = is_stream_aware};
  out_factories[(*out_count)++] = &made->base;
  return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *self) {
  if (self && --((factory *)self)->users == 0) free(self);
  return NULL;
}
