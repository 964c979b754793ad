/* A caller's cl_mem objects: short ones, those of another context, sub-buffers, and those with flags. */
#include "fixture.h"
#include "runtime/opencl/devices.h"

#include <dlfcn.h>

enum { ROWS = 16, BYTES = ROWS * COLUMNS * sizeof(float), REGION = 0x1220 };

static cl_handle context, queue, watched;
static tw_session *session;
static opencl_api real;
static bool was_given_to_a_kernel;

static cl_int set_argument(cl_handle kernel, cl_uint position, size_t size, const void *value) {
  was_given_to_a_kernel |= memcmp(value, &watched, sizeof watched) == 0;
  return real.SetKernelArg(kernel, position, size, value);
}

static cl_handle make_buffer(cl_handle owner, cl_ulong flags, size_t size, void *host) {
  cl_handle buffer = cl.CreateBuffer(owner, flags, size, host, NULL);
  assert_non_null(buffer);
  return buffer;
}

static cl_handle make_part(cl_handle whole, size_t start, size_t size) {
  cl_handle (*create)(cl_handle, cl_ulong, cl_uint, const void *, cl_int *) =
      dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clCreateSubBuffer");
  cl_handle part = create(whole, 0, REGION, (size_t[]){start, size}, NULL);
  assert_non_null(part);
  return part;
}

static void place(tw_tensor *tensor, cl_handle buffer, uint64_t offset) {
  tensor->data = buffer;
  tensor->byte_offset = offset;
  tensor->capacity = BYTES;
  tensor->memory = TW_MEMORY_DEVICE;
}

/* Checks a run from `x` into `scaled`. Returns whether a kernel was given `subject`, and releases both. */
static bool is_used_in_place(cl_handle x, cl_handle scaled, cl_handle subject) {
  model_call call = make_call(ROWS, 2);
  float result[ROWS * COLUMNS];
  assert_int_equal(cl.EnqueueWriteBuffer(queue, x, true, 0, BYTES, call.x, 0, NULL, NULL), CL_SUCCESS);
  place(&call.inputs[X], x, 0);
  place(&call.outputs[SCALED], scaled, 0);
  watched = subject;
  was_given_to_a_kernel = false;
  assert_runs(session, &call);
  assert_int_equal(cl.EnqueueReadBuffer(queue, scaled, true, 0, BYTES, result, 0, NULL, NULL), CL_SUCCESS);
  call.outputs[SCALED].data = result;
  assert_true(has_right_outputs(&call));
  free_call(&call);
  cl.ReleaseMemObject(x);
  cl.ReleaseMemObject(scaled);
  return was_given_to_a_kernel;
}

static cl_handle plain(void) { return make_buffer(context, CL_MEM_READ_WRITE, BYTES, NULL); }

TEST(kernels_touch_a_buffer_only_as_its_flags_allow) {
  const cl_ulong flags[] = {CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY};
  for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
    cl_handle x = make_buffer(context, flags[i], BYTES, NULL),
              scaled = make_buffer(context, flags[i], BYTES, NULL);
    assert_int_equal(is_used_in_place(x, plain(), x), flags[i] != CL_MEM_WRITE_ONLY);
    assert_int_equal(is_used_in_place(plain(), scaled, scaled), flags[i] == CL_MEM_READ_WRITE);
  }
}

TEST(host_memory_is_copied_unless_it_is_aligned) {
  static _Alignas(16) float host[ROWS * COLUMNS + 1];
  for (int start = 0; start < 2; start++) {
    cl_handle x = make_buffer(context, CL_MEM_USE_HOST_PTR, BYTES, host + start);
    assert_int_equal(is_used_in_place(x, plain(), x), start == 0);
  }
}

TEST(an_output_may_share_memory_with_an_input) {
  enum { FAR = 4096 };
  cl_handle whole = make_buffer(context, CL_MEM_READ_WRITE, FAR + BYTES, NULL),
            scaled = make_part(whole, 0, BYTES);
  assert_false(is_used_in_place(make_part(whole, 0, BYTES), scaled, scaled));
  scaled = make_part(whole, FAR, BYTES);
  assert_true(is_used_in_place(make_part(whole, 0, BYTES), scaled, scaled));
  scaled = make_part(whole, FAR, BYTES);
  assert_false(is_used_in_place(whole, scaled, scaled));
}

static void assert_refused(model_call *call, tw_tensor *tensor, cl_handle buffer, uint64_t offset,
                           const char *message) {
  const tw_tensor before = *tensor;
  place(tensor, buffer, offset);
  assert_int_equal(run_call(session, call), TW_BAD_INPUT);
  assert_contains(tw_session_error(session), message);
  *tensor = before;
  cl.ReleaseMemObject(buffer);
  assert_true(runs_correctly(session, ROWS, 2));
}

TEST(a_tensor_must_lie_within_its_buffer) {
  model_call call = make_call(ROWS, 2);
  const uint64_t offsets[] = {4, 16, UINT64_MAX - 15};
  for (size_t i = 0; i < sizeof offsets / sizeof *offsets; i++) {
    assert_refused(&call, &call.inputs[X], plain(), offsets[i],
                   "input 'x': it reaches outside its buffer of 256");
    assert_refused(&call, &call.outputs[SCALED], plain(), offsets[i], "output 'scaled': it reaches outside");
  }
  call.inputs[X].strides = (const int64_t[]){-COLUMNS, 1};
  assert_refused(&call, &call.inputs[X], plain(), 0, "it reaches outside");
  free_call(&call);
}

TEST(a_buffer_of_another_context_is_refused) {
  cl_handle other = cl.CreateContext(NULL, 1, &opencl_device_at(0)->handle, NULL, NULL, NULL);
  model_call call = make_call(ROWS, 2);
  assert_refused(&call, &call.inputs[X], make_buffer(other, CL_MEM_READ_WRITE, BYTES, NULL), 0,
                 "input 'x': its cl_mem is of another context");
  free_call(&call);
  cl.ReleaseContext(other);
}

int main(void) {
  require_device("opencl:0");
  real = cl;
  cl.SetKernelArg = set_argument;
  context = cl.CreateContext(NULL, 1, &opencl_device_at(0)->handle, NULL, NULL, NULL);
  queue = cl.CreateCommandQueue(context, opencl_device_at(0)->handle, 0, NULL);
  const tw_session_options options = {.size = sizeof options, .device = "opencl", .opencl_queue = queue};
  const compiled_model model = compile_test_model("opencl");
  tw_module *module = open_module(model);
  if (tw_session_create(module, &options, &session, NULL) != TW_OK) return EXIT_FAILURE;
  const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_touch_a_buffer_only_as_its_flags_allow),
                                     cmocka_unit_test(host_memory_is_copied_unless_it_is_aligned),
                                     cmocka_unit_test(an_output_may_share_memory_with_an_input),
                                     cmocka_unit_test(a_tensor_must_lie_within_its_buffer),
                                     cmocka_unit_test(a_buffer_of_another_context_is_refused)};
  const int failures = cmocka_run_group_tests(tests, NULL, NULL);
  tw_session_close(session);
  tw_module_close(module);
  free(model.data);
  return failures;
}
