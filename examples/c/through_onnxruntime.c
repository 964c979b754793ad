/* Runs the digit classifier in ONNX Runtime, with Tilewright as its execution provider. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 8, BRIGHTEST = 16 };

static const char *const seven[SIDE] = {"  ##### ", "     ## ", "     ## ", "  ##### ",
                                        "  ####  ", "   ##   ", "   ##   ", "   #    "};

static const OrtApi *ort;

static void check(OrtStatus *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

static void add_tilewright(OrtEnv *env, OrtSessionOptions *options, const char *library) {
  const OrtEpDevice *const *devices = NULL;
  size_t count = 0;
  const char *keys[] = {"precision"}, *values[] = {"f32"};
  check(ort->RegisterExecutionProviderLibrary(env, "tilewright", library));
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; i++)
    if (strcmp(ort->EpDevice_EpName(devices[i]), "TilewrightExecutionProvider") == 0)
      check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys, values, 1));
}

static int64_t classify(OrtSession *session) {
  OrtAllocator *allocator = NULL;
  OrtValue *image = NULL, *answer = NULL;
  void *data = NULL;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->CreateTensorAsOrtValue(allocator, (int64_t[]){1, SIDE, SIDE}, 3,
                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &image));
  check(ort->GetTensorMutableData(image, &data));
  for (int i = 0; i < SIDE * SIDE; i++)
    ((uint8_t *)data)[i] = seven[i / SIDE][i % SIDE] == '#' ? BRIGHTEST : 0;
  check(ort->Run(session, NULL, (const char *[]){"images"}, (const OrtValue *[]){image}, 1,
                 (const char *[]){"digits"}, 1, &answer));
  check(ort->GetTensorMutableData(answer, &data));
  const int64_t digit = *(int64_t *)data;
  ort->ReleaseValue(answer);
  ort->ReleaseValue(image);
  return digit;
}

int main(int count, char **arguments) {
  if (count != 3) {
    fprintf(stderr, "usage: %s /PATH/libtilewright_ep.so digits.onnx\n", arguments[0]);
    return 2;
  }
  OrtEnv *env = NULL;
  OrtSessionOptions *options = NULL;
  OrtSession *session = NULL;
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "digits", &env));
  check(ort->CreateSessionOptions(&options));
  add_tilewright(env, options, arguments[1]);
  /* Without this, ONNX Runtime runs any node that the provider leaves. */
  check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  check(ort->CreateSession(env, arguments[2], options, &session));
  printf("it is a %d\n", (int)classify(session));
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  check(ort->UnregisterExecutionProviderLibrary(env, "tilewright"));
  ort->ReleaseEnv(env);
  return 0;
}
