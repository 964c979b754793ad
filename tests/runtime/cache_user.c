/* Generates with decoder.twm and libdecoder.so, which hold a layer of harness/cache_layers.py in the form
 * that the argument names. Each run with in_place_caches is compared with one without. */
#include "libdecoder.h"

#include <assert.h>
#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>
#include <tilewright/runtime.h>

enum { BATCH = 2, HEADS = 2, WIDTH = 16, ROOM = 24, ROW_COUNT = BATCH * HEADS * WIDTH };

typedef struct loop {
  tw_session *session; /* NULL for the library */
  tw_tensor past[2], outputs[3];
} loop;

static const char *form;
static tw_module *module;

static bool is(const char *name) { return strcmp(form, name) == 0; }
static bool grows(void) { return is("concat") || is("grouped"); }

static loop start(bool is_library, uint64_t in_place) {
  static float zeros[2][ROW_COUNT * ROOM];
  const tw_session_options options = {.size = sizeof options, .in_place_caches = in_place};
  loop made = {0};
  assert(is_library ? decoder_init(&options) == TW_OK
                    : tw_session_create(module, &options, &made.session, NULL) == TW_OK);
  for (int i = 0; i < 2; i++) {
    made.past[i] = (tw_tensor){
        .data = zeros[i], .dtype = TW_FLOAT32, .rank = 4, .shape = {BATCH, HEADS, grows() ? 0 : ROOM, WIDTH}};
    made.outputs[1 + i].memory = TW_MEMORY_DEVICE;
  }
  return made;
}

/* Returns whether the keys stayed where they were. */
static bool step(loop *own, int position, int seed) {
  float x[ROW_COUNT];
  for (int i = 0; i < ROW_COUNT; i++) x[i] = sinf((float)(i + 71 * position + 1009 * seed));
  int64_t starts[BATCH] = {position, position};
  int32_t lasts[BATCH] = {position, position}, total = position + 1;
  tw_tensor inputs[5] = {{.data = x, .dtype = TW_FLOAT32, .rank = 4, .shape = {BATCH, HEADS, 1, WIDTH}},
                         own->past[0],
                         own->past[1],
                         {.data = lasts, .dtype = TW_INT32, .rank = 1, .shape = {BATCH}},
                         {.data = &total, .dtype = TW_INT32}};
  if (is("scatter")) inputs[3] = (tw_tensor){.data = starts, .dtype = TW_INT64, .rank = 1, .shape = {BATCH}};
  const size_t count = is("concat") ? 3 : is("scatter") ? 4 : 5;
  assert(own->session ? tw_session_run(own->session, inputs, count, own->outputs, 3) == TW_OK
                      : decoder_infer(inputs, count, own->outputs, 3) == TW_OK);
  memcpy(own->past, own->outputs + 1, sizeof own->past);
  return own->past[0].data == inputs[1].data;
}

static bool step_both(loop *own, loop *plain, int position, int seed) {
  const bool has_stayed = step(own, position, seed);
  assert(!step(plain, position, seed) && !plain->past[0].strides);
  const float *actual = own->outputs[0].data, *expected = plain->outputs[0].data;
  for (int i = 0; i < ROW_COUNT; i++) assert(fabsf(actual[i] - expected[i]) < 1e-5F);
  return has_stayed;
}

static void cut_short(loop *own, int length, int64_t *strides) {
  for (int i = 0; grows() && i < 2; i++) {
    const int64_t room = own->past[i].shape[2];
    memcpy(strides, (int64_t[]){HEADS * room * WIDTH, room * WIDTH, WIDTH, 1}, 4 * sizeof *strides);
    if (!own->past[i].strides) own->past[i].strides = strides;
    own->past[i].shape[2] = length;
  }
}

static void generate(bool is_library) {
  loop own = start(is_library, 1), plain = start(false, 0);
  int moves = 0;
  for (int position = 0; position < 20; position++) moves += !step_both(&own, &plain, position, 0);
  assert(moves <= 2);
  int64_t strides[2][4];
  cut_short(&own, 7, strides[0]);
  cut_short(&plain, 7, strides[1]);
  for (int position = 7; position < 10; position++) assert(step_both(&own, &plain, position, 1));
  tw_session_close(own.session);
  tw_session_close(plain.session);
}

/* A third session's outputs serve as the caller's own buffers on any device. */
static void share_buffers(void) {
  loop own = start(false, 1), plain = start(false, 0), lender = start(false, 0);
  step_both(&own, &plain, 0, 0);
  step(&lender, 0, 0);
  for (int i = 0; i < 2; i++) {
    own.past[i] = lender.past[i];
    own.past[i].flags = 0;
    own.outputs[1 + i] = own.past[i];
  }
  for (int position = 1; position < 5; position++) assert(step_both(&own, &plain, position, 0));
  tw_session_close(own.session);
  tw_session_close(plain.session);
  tw_session_close(lender.session);
}

/* Only the simulator counts calls. */
static void replay_one_graph(void) {
  static const char *const names[] = {"cuGraphLaunch",        "cuStreamSynchronize",
                                      "cuMemcpyDtoHAsync_v2", "cuLaunchKernel",
                                      "cuMemcpyDtoDAsync_v2", "cuGraphExecKernelNodeSetParams",
                                      "cuMemAlloc_v2",        "cuGraphInstantiateWithFlags"};
  enum { NAME_COUNT = sizeof names / sizeof *names, ONCE_A_STEP = 3, FIRST = 3, STEPS = 100 };
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  uint64_t (*count)(const char *) =
      driver ? (uint64_t(*)(const char *))dlsym(driver, "cuda_sim_call_count") : NULL;
  if (!count) return;
  loop own = start(false, 1);
  uint64_t before[NAME_COUNT];
  for (int position = 0; position < FIRST; position++) step(&own, position, 0);
  for (int i = 0; i < NAME_COUNT; i++) before[i] = count(names[i]);
  for (int position = FIRST; position < FIRST + STEPS; position++) assert(step(&own, position, 0));
  for (int i = 0; i < NAME_COUNT; i++) assert(count(names[i]) - before[i] == (i < ONCE_A_STEP ? STEPS : 0));
  tw_session_close(own.session);
}

int main(int count, char **words) {
  assert(count == 2 && tw_module_open("decoder.twm", &module, NULL) == TW_OK);
  form = words[1];
  generate(false);
  generate(true);
  (grows() ? replay_one_graph : share_buffers)();
  decoder_shutdown();
  tw_module_close(module);
  return 0;
}
