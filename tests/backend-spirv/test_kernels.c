/* Hand-written kernels, through the backend and the OpenCL driver alone. */
#include "backend-spirv/backend.h"
#include "midend/text/text_form.h"
#include "runtime/opencl/devices.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { THREADS = 8, WORDS = 64 };

/* The name is taken in OpenCL C. */
#define KERNEL(element, body)                                                                                \
  "gpu.func @max(%m: memref<64x" element ", 1>, %n: index) kernel attributes {grid = 1, threads = 8, "       \
  "index_bits = 32, scalars = [5]} {\n%t = gpu.thread_id x\n" body "gpu.return\n}\n"

static int create_pool(void **state) { return !(*state = arena_create()); }

static int create_pool_for_source(void **state) {
  int count = 0;
  opencl_count_devices(&count, &(tw_error){0});
  for (int i = 0; i < count; i++) opencl_device_at(i)->create_from_spirv = NULL;
  return create_pool(state);
}

static int destroy_pool(void **state) {
  arena_destroy(*state);
  return 0;
}

static target_code emit(arena *pool, const char *source) {
  ir_op *module =
      ir_parse(ir_context_create(pool), "test", (byte_span){(const uint8_t *)source, strlen(source)});
  target_list targets = {0};
  assert_true(spirv_backend.resolve(pool, "opencl:plain", &targets));
  target_code code = {0};
  spirv_backend.emit(module, targets.items[0], &code);
  return code;
}

static int usable_device(void) {
  int count = 0;
  tw_error error;
  opencl_count_devices(&count, &error);
  for (int i = 0; i < count; i++)
    if (!*opencl_device_at(i)->info.problem) return i;
  print_message("there is no usable OpenCL device\n");
  skip();
  return -1;
}

typedef struct launch {
  const char *kernel; /* NULL for the one that was emitted */
  cl_handle queue;
  double *milliseconds;
  tw_error error;
} launch;

/* Runs one workgroup on 256 bytes that start 16 bytes into their buffer. */
static tw_status run_with(arena *pool, const char *source, void *data, launch *how) {
  const device_driver *driver = &opencl_driver;
  target_code emitted = emit(pool, source);
  const byte_span spirv = emitted.units.items[0].bytes, printed = emitted.units.items[1].bytes;
  module_unit units[] = {{UNIT_SPIRV, 0, spirv.data, spirv.size},
                         {UNIT_OPENCL_C, 0, printed.data, printed.size}};
  module_kernel kernel = {.name = how->kernel ? how->kernel : emitted.kernels.items[0].name,
                          .threads = THREADS,
                          .buffer_count = 1,
                          .scalar_count = 1};
  module_code code = {"opencl", units, &kernel, 2, 1, false};
  tw_session_options options = {.size = sizeof options, .opencl_queue = how->queue};
  device_queue *queue = NULL;
  device_program *program = NULL;
  device_buffer buffer = {.offset = 16};
  size_t size = WORDS * sizeof(int32_t);
  RETURN_IF_FAILED(driver->open_queue(how->queue ? -1 : usable_device(), &options, &queue, &how->error));
  assert_int_equal(driver->load_program(queue, &code, &program, &how->error), TW_OK);
  assert_int_equal(driver->allocate(program, buffer.offset + size, &buffer.handle, &how->error), TW_OK);
  assert_int_equal(driver->write(queue, buffer, data, size, &how->error), TW_OK);
  device_command command = {.count = 1, .buffers = &buffer, .scalars = (const int64_t[]){5}};
  static atomic_uchar never;
  tw_status status =
      driver->run(queue, program, &(command_list){&command, 1, command.scalars, 1, &never, false},
                  how->milliseconds, &how->error);
  assert_int_equal(driver->read(queue, data, buffer, size, &how->error), TW_OK);
  assert_int_equal(driver->finish(queue, &how->error), TW_OK);
  driver->close_queue(queue);
  driver->release(program, buffer.handle, buffer.offset + size);
  driver->unload_program(program);
  return status;
}

static void run(arena *pool, const char *source, void *data) {
  launch how = {0};
  if (run_with(pool, source, data, &how) != TW_OK) fail_msg("%s", how.error.message);
}

static void number_words(int32_t *words) {
  for (int i = 0; i < WORDS; i++) words[i] = i;
}

static const char reverse[] = KERNEL("i32", "%shared = memref.alloc() : memref<8xi32, 3>\n"
                                            "%own = memref.alloc() {per_thread = 1} : memref<8xi32, 5>\n"
                                            "%last = arith.constant 7 : index\n"
                                            "%x = memref.load %m[%t] : memref<64xi32, 1>\n"
                                            "memref.store %x, %own[%n] : memref<8xi32, 5>\n"
                                            "memref.store %x, %shared[%t] : memref<8xi32, 3>\n"
                                            "gpu.barrier\n"
                                            "%mirror = arith.subi %last, %t : index\n"
                                            "%y = memref.load %shared[%mirror] : memref<8xi32, 3>\n"
                                            "%z = memref.load %own[%n] : memref<8xi32, 5>\n"
                                            "%d = arith.subi %y, %z : i32\n"
                                            "memref.store %d, %m[%t] : memref<64xi32, 1>\n");

static void threads_share_only_shared_memory(void **state) {
  assert_int_equal(emit(*state, reverse).kernels.items[0].shared_bytes, 32);
  int32_t words[WORDS];
  number_words(words);
  run(*state, reverse, words);
  for (int i = 0; i < WORDS; i++) assert_int_equal(words[i], i < THREADS ? 7 - 2 * i : i);
}

static void vectors_of_seven_pass_through_loops_and_branches(void **state) {
  int32_t words[WORDS];
  number_words(words);
  run(*state,
      KERNEL("i32", "%zero = arith.constant 0 : index\n"
                    "%one = arith.constant 1 : index\n"
                    "%eight = arith.constant 8 : index\n"
                    "%at = arith.muli %t, %eight : index\n"
                    "%v = vector.load %m[%at] {alignment = 16} : memref<64xi32, 1>, vector<7xi32>\n"
                    "%turned = scf.for %i = %zero to %t step %one iter_args(%a = %v) -> (vector<7xi32>) {\n"
                    "  %early = arith.cmpi slt, %i, %n : index\n"
                    "  %b = scf.if %early -> (vector<7xi32>) {\n"
                    "    %c = vector.shuffle %a, %a [1, 2, 3, 4, 5, 6, 7] : vector<7xi32>, vector<7xi32>\n"
                    "    scf.yield %c : vector<7xi32>\n"
                    "  } else {\n"
                    "    scf.yield %a : vector<7xi32>\n"
                    "  }\n"
                    "  scf.yield %b : vector<7xi32>\n"
                    "}\n"
                    "%fifth = vector.extractelement %v[%n : index] : vector<7xi32>\n"
                    "%w = vector.insertelement %fifth, %turned[%n : index] : vector<7xi32>\n"
                    "vector.store %w, %m[%at] {alignment = 16} : memref<64xi32, 1>, vector<7xi32>\n"),
      words);
  for (int t = 0; t < THREADS; t++)
    for (int lane = 0; lane < 8; lane++) {
      int source = lane == 5 || lane == 7 ? lane : (lane + (t < 5 ? t : 5)) % 7;
      assert_int_equal(words[8 * t + lane], 8 * t + source);
    }
}

static void booleans_are_bytes_and_one_bit_integers(void **state) {
  uint8_t bytes[4 * WORDS] = {0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 200, 200, 0, 200, 200};
  run(*state,
      KERNEL("i1", "%two = arith.constant 2 : index\n"
                   "%at = arith.muli %t, %two : index\n"
                   "%v = vector.load %m[%at] {alignment = 2} : memref<64xi1, 1>, vector<2xi1>\n"
                   "%w = vector.shuffle %v, %v [1, 0] : vector<2xi1>, vector<2xi1>\n"
                   "%less = arith.cmpi slt, %v, %w : vector<2xi1>\n"
                   "%sum = arith.addi %v, %w : vector<2xi1>\n"
                   "%wide = arith.extsi %sum : vector<2xi1> to vector<2xi16>\n"
                   "%narrow = arith.trunci %wide : vector<2xi16> to vector<2xi1>\n"
                   "%r = vector.shuffle %less, %narrow [0, 2] : vector<2xi1>, vector<2xi1>\n"
                   "vector.store %r, %m[%at] {alignment = 2} : memref<64xi1, 1>, vector<2xi1>\n"),
      bytes);
  const uint8_t expected[] = {0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0};
  assert_memory_equal(bytes, expected, sizeof expected);
}

static void only_kernels_with_f64_need_it(void **state) {
  target_code code =
      emit(*state,
           "gpu.func @a(%m: memref<1xf16, 1>) kernel attributes {grid = 1, threads = 1} {\ngpu.return\n}\n"
           "gpu.func @b(%m: memref<1xf64, 1>) kernel attributes {grid = 1, threads = 1} {\ngpu.return\n}\n"
           "gpu.func @c(%m: memref<1xf32, 1>) kernel attributes {grid = 1, threads = 1} {\ngpu.return\n}\n");
  for (int i = 0; i < 3; i++)
    assert_int_equal(code.units.items[code.kernels.items[i].unit].needs, i == 1 ? NEEDS_F64 : 0);
}

static void a_missing_kernel_is_named(void **state) {
  int32_t words[WORDS] = {0};
  launch how = {.kernel = "absent"};
  assert_int_not_equal(run_with(*state, reverse, words, &how), TW_OK);
  assert_non_null(strstr(how.error.message, "kernel 'absent': "));
  assert_non_null(strstr(how.error.message, "clCreateKernel"));
}

static tw_status run_on_own_queue(arena *pool, cl_ulong properties, int32_t *words, launch *how) {
  cl_handle device = opencl_device_at(usable_device())->handle;
  cl_int code = CL_SUCCESS;
  cl_handle context = cl.CreateContext(NULL, 1, &device, NULL, NULL, &code);
  assert_int_equal(code, CL_SUCCESS);
  how->queue = cl.CreateCommandQueue(context, device, properties, &code);
  if (code != CL_SUCCESS) skip();
  tw_status status = run_with(pool, reverse, words, how);
  assert_int_equal(cl.ReleaseCommandQueue(how->queue), CL_SUCCESS);
  assert_int_equal(cl.ReleaseContext(context), CL_SUCCESS);
  return status;
}

static void a_callers_queue_can_be_profiled(void **state) {
  int32_t words[WORDS];
  number_words(words);
  double milliseconds = -1;
  launch how = {.milliseconds = &milliseconds};
  assert_int_equal(run_on_own_queue(*state, 0, words, &how), TW_OK);
  assert_int_equal(words[0], 7);
  assert_true(milliseconds >= 0);
}

static void an_unordered_queue_is_refused(void **state) {
  int32_t words[WORDS] = {0};
  launch how = {0};
  assert_int_equal(run_on_own_queue(*state, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, words, &how),
                   TW_BAD_INPUT);
  assert_non_null(strstr(how.error.message, "in order"));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(threads_share_only_shared_memory),
                                     cmocka_unit_test(vectors_of_seven_pass_through_loops_and_branches),
                                     cmocka_unit_test(booleans_are_bytes_and_one_bit_integers),
                                     cmocka_unit_test(only_kernels_with_f64_need_it),
                                     cmocka_unit_test(a_missing_kernel_is_named),
                                     cmocka_unit_test(a_callers_queue_can_be_profiled),
                                     cmocka_unit_test(an_unordered_queue_is_refused)};
  int failures = cmocka_run_group_tests_name("as the device prefers", tests, create_pool, destroy_pool);
  return failures + cmocka_run_group_tests_name("as source", tests, create_pool_for_source, destroy_pool);
}
