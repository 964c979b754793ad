/* Fails each call to the OpenCL driver in turn, and counts the objects that are left. The runtime reaches the
 * driver through one table, whose entries are replaced here. */
#include "runtime/opencl/devices.h"
#include "workload.h"

enum { CL_OUT_OF_RESOURCES = -5 };

static opencl_api real;
static cl_program_from_il *real_from_spirv;
static long calls, failing = -1, objects;
static cl_int failure;

#define CALL(name, parameters, arguments)                                                                    \
  static cl_int wrap_##name parameters { return calls++ == failing ? failure : real.name arguments; }
#define CREATE(name, function, parameters, arguments)                                                        \
  static cl_handle wrap_##name parameters {                                                                  \
    *code = failure;                                                                                         \
    cl_handle created = calls++ == failing ? NULL : function arguments;                                      \
    objects += created != NULL;                                                                              \
    return created;                                                                                          \
  }
#define ENQUEUE(name, parameters, arguments)                                                                 \
  static cl_int wrap_##name parameters {                                                                     \
    const cl_int code = calls++ == failing ? failure : real.name arguments;                                  \
    objects += code == CL_SUCCESS && out_event;                                                              \
    return code;                                                                                             \
  }
#define RELEASE(name)                                                                                        \
  static cl_int wrap_##name(cl_handle object) {                                                              \
    objects--;                                                                                               \
    return real.name(object);                                                                                \
  }

/* clang-format off */
CREATE(CreateContext, real.CreateContext,
       (const intptr_t *a, cl_uint b, const cl_handle *c, void (*d)(void), void *e, cl_int *code),
       (a, b, c, d, e, code))
CREATE(CreateCommandQueue, real.CreateCommandQueue, (cl_handle a, cl_handle b, cl_ulong c, cl_int *code),
       (a, b, c, code))
CREATE(CreateBuffer, real.CreateBuffer, (cl_handle a, cl_ulong b, size_t c, void *d, cl_int *code),
       (a, b, c, d, code))
CREATE(CreateProgramWithIL, real_from_spirv, (cl_handle a, const void *b, size_t c, cl_int *code),
       (a, b, c, code))
CREATE(CreateProgramWithSource, real.CreateProgramWithSource,
       (cl_handle a, cl_uint b, const char **c, const size_t *d, cl_int *code), (a, b, c, d, code))
CREATE(CreateProgramWithBinary, real.CreateProgramWithBinary,
       (cl_handle a, cl_uint b, const cl_handle *c, const size_t *d, const unsigned char **e, cl_int *f,
        cl_int *code), (a, b, c, d, e, f, code))
CREATE(CreateKernel, real.CreateKernel, (cl_handle a, const char *b, cl_int *code), (a, b, code))
CALL(BuildProgram, (cl_handle a, cl_uint b, const cl_handle *c, const char *d, void (*e)(void), void *f),
     (a, b, c, d, e, f))
CALL(GetProgramInfo, (cl_handle a, CL_QUERY), (a, name, size, out_value, out_size))
CALL(SetKernelArg, (cl_handle a, cl_uint b, size_t c, const void *d), (a, b, c, d))
ENQUEUE(EnqueueWriteBuffer,
     (cl_handle a, cl_handle b, cl_uint c, size_t d, size_t e, const void *f, CL_EVENTS),
     (a, b, c, d, e, f, wait_count, waits, out_event))
ENQUEUE(EnqueueReadBuffer, (cl_handle a, cl_handle b, cl_uint c, size_t d, size_t e, void *f, CL_EVENTS),
     (a, b, c, d, e, f, wait_count, waits, out_event))
ENQUEUE(EnqueueCopyBuffer, (cl_handle a, cl_handle b, cl_handle c, size_t d, size_t e, size_t f, CL_EVENTS),
     (a, b, c, d, e, f, wait_count, waits, out_event))
ENQUEUE(EnqueueNDRangeKernel,
     (cl_handle a, cl_handle b, cl_uint c, const size_t *d, const size_t *e, const size_t *f, CL_EVENTS),
     (a, b, c, d, e, f, wait_count, waits, out_event))
CALL(GetEventInfo, (cl_handle a, CL_QUERY), (a, name, size, out_value, out_size))
CALL(Finish, (cl_handle a), (a))
RELEASE(ReleaseContext) RELEASE(ReleaseCommandQueue) RELEASE(ReleaseMemObject) RELEASE(ReleaseProgram)
RELEASE(ReleaseKernel) RELEASE(ReleaseEvent)

#define WRAPPED(F)                                                                                           \
  F(CreateContext) F(CreateCommandQueue) F(CreateBuffer) F(CreateProgramWithSource)                          \
  F(CreateProgramWithBinary) F(CreateKernel) F(BuildProgram) F(GetProgramInfo) F(SetKernelArg)               \
  F(EnqueueWriteBuffer) F(EnqueueReadBuffer) F(EnqueueCopyBuffer) F(EnqueueNDRangeKernel) F(Finish)          \
  F(ReleaseContext) F(ReleaseCommandQueue) F(ReleaseMemObject) F(ReleaseProgram) F(ReleaseKernel)                 \
  F(GetEventInfo) F(ReleaseEvent)
    /* clang-format on */

    static void wrap_driver(opencl_device *device) {
  real = cl;
#define REPLACE(name) cl.name = wrap_##name;
  WRAPPED(REPLACE)
  real_from_spirv = device->create_from_spirv;
  if (real_from_spirv) device->create_from_spirv = wrap_CreateProgramWithIL;
}

static bool was_reached;

static void stop_failing(void) {
  was_reached = calls > failing;
  failing = -1;
}

/* Returns how many of the first `most` calls ended in an error. */
static int fail_each_call(const workload *work, cl_int code, long most) {
  const lifetime life = {work, compile_test_file(work->path, "opencl"), "opencl:0", stop_failing};
  int refusals = 0;
  failure = code;
  was_reached = true;
  for (long nth = 0; was_reached && nth < most; nth++) {
    failing = calls + nth;
    const tw_status status = live_through_failure(&life);
    if (status != TW_OK)
      assert_true(was_reached && status == (code == CL_OUT_OF_RESOURCES ? TW_DEVICE_LOST : TW_OUT_OF_MEMORY));
    if (objects) fail_msg("failing call %ld leaves %ld objects", nth, objects);
    refusals += status != TW_OK;
  }
  free(life.model.data);
  return refusals;
}

TEST(any_call_may_run_out_of_memory) {
  for (int i = 0; i < WORKLOAD_COUNT; i++)
    assert_true(fail_each_call(&workloads[i], CL_MEM_OBJECT_ALLOCATION_FAILURE, INT32_MAX) > 30);
}

TEST(any_call_may_lose_the_device) {
  assert_true(fail_each_call(&workloads[STRAIGHT], CL_OUT_OF_RESOURCES, INT32_MAX) > 30);
}

TEST(a_refused_argument_does_not_lose_the_device) {
  const cl_int codes[] = {CL_INVALID_CONTEXT, CL_INVALID_GLOBAL_WORK_SIZE, CL_INVALID_WORK_GROUP_SIZE,
                          CL_INVALID_BUFFER_SIZE};
  const tw_status statuses[] = {TW_BAD_INPUT, TW_BAD_INPUT, TW_UNSUPPORTED, TW_OUT_OF_MEMORY};
  const compiled_model model = compile_test_model("opencl");
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "opencl:0", 0);
  for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) {
    assert_true(runs_correctly(session, 5, 2));
    failure = codes[i];
    failing = calls;
    assert_int_equal(workloads[STRAIGHT].run(session, 5), statuses[i]);
  }
  tw_session_close(session);
  tw_module_close(module);
  free(model.data);
}

/* Without the program cache each kernel is built anew, which is slow. So this ends after the first. */
TEST(a_first_build_may_fail) {
  setenv("TILEWRIGHT_CACHE_SIZE", "0", 1);
  assert_true(fail_each_call(&workloads[FLOW], CL_OUT_OF_HOST_MEMORY, 20) > 10);
}

int main(void) {
  require_device("opencl:0");
  wrap_driver(opencl_device_at(0));
  const struct CMUnitTest tests[] = {cmocka_unit_test(any_call_may_run_out_of_memory),
                                     cmocka_unit_test(any_call_may_lose_the_device),
                                     cmocka_unit_test(a_refused_argument_does_not_lose_the_device),
                                     cmocka_unit_test(a_first_build_may_fail)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
