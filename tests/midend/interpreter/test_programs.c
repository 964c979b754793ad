#include "context_test.h"
#include "midend/interpreter/interpreter.h"
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/passes.h"
#include "midend/text/text_form.h"

#include <math.h>
#include <string.h>

/* `signature` and `body` are those of a function in a module with the symbol s0. */
static ir_op *parse(ir_context *context, const char *signature, const char *body) {
  const char *source = arena_format(
      context->arena, "module attributes {tw.symbols = [#tw.symbol<s0>]} { func.func @main%s { %s } }",
      signature, body);
  return ir_parse(context, "test.mlir", (byte_span){(const uint8_t *)source, strlen(source)});
}

/* Returns the first result, or NULL after a failure. */
static const void *run(const ir_op *module, int64_t s0, const void *const *inputs, tw_error *out_error) {
  const ir_block *body = ir_entry_function(module)->regions[0];
  interpreter *machine = interpreter_create(module->context, &s0, 100000);
  for (int i = 0; i < body->argument_count; i++) interpreter_bind(machine, body->arguments[i], inputs[i]);
  return interpret(machine, body->parent, out_error) == TW_OK
             ? interpreter_data(machine, ir_operand(body->last, 0))
             : NULL;
}

static float *counting_floats(ir_context *context, size_t count) {
  float *data = ARENA_NEW(context->arena, float, count);
  for (size_t i = 0; i < count; i++) data[i] = (float)(i + 1);
  return data;
}

static void a_padded_transpose_reads_unaligned_data_at_any_size(ir_context *context) {
  const ir_op *module = parse(
      context, "(%x: tensor<13x?xf32, #tw.shape<13, s0>>) -> tensor<3x?x5xf32, #tw.shape<3, s0, 5>>",
      "%n = tw.index s0 %e = tensor.empty(%n) : tensor<3x?x5xf32, #tw.shape<3, s0, 5>>\n"
      "%limit = arith.constant 13 : index\n"
      "%y = tw.map outs(%e : tensor<3x?x5xf32, #tw.shape<3, s0, 5>>) {extents = [3, s0, 5]} (%p, %k, %l) {\n"
      "  %row = tw.index d0 * 5 + d1 (%p, %l)\n"
      "  %inside = arith.cmpi slt, %row, %limit : index\n"
      "  %v = scf.if %inside -> (f32) {\n"
      "    %w = tensor.extract %x[%row, %k] : tensor<13x?xf32, #tw.shape<13, s0>>\n"
      "    scf.yield %w : f32\n"
      "  } else { %z = arith.constant -1.0 : f32 scf.yield %z : f32 }\n"
      "  tw.write %v, %e[%p, %k, %l]\n"
      "}\n"
      "return %y : tensor<3x?x5xf32, #tw.shape<3, s0, 5>>");
  static const size_t sizes[] = {0, 1, 7, 50, 51, 52, 257};
  for (size_t trial = 0; trial < COUNT_OF(sizes); trial++) {
    size_t n = sizes[trial], bytes = 13 * n * sizeof(float);
    char *unaligned = ARENA_NEW(context->arena, char, bytes + 1) + 1;
    memcpy(unaligned, counting_floats(context, 13 * n), bytes);
    const float *y = run(module, (int64_t)n, (const void *[]){unaligned}, NULL);
    assert_non_null(y);
    for (size_t i = 0; i < 15 * n; i++) {
      size_t row = i / (5 * n) * 5 + i % 5, k = i / 5 % n;
      assert_true(y[i] == (row < 13 ? (float)(row * n + k + 1) : -1));
    }
  }
}

/* Appends a tensor until the counter reaches a limit that is read back, skipping the second iteration. */
static void host_loops_grow_a_slot_until_they_are_left(ir_context *context) {
  const expr *two = ir_int(context, 2), *limit = ir_new_symbol(context, "limit", 0, 9, 1),
             *counter = ir_new_symbol(context, "i", 0, INT64_MAX, 1),
             *length = ir_new_symbol(context, "length", 0, INT64_MAX, 1);
  ir_builder b = builder_at_end(ir_create_module(context)->regions[0]);
  ir_op *function = begin_function(&b, OP_FUNC, "main");
  ir_value *x = ir_add_argument(b.block, ir_tensor_type(context, ELEMENT_F32, &two, 1));
  ir_value *given = ir_add_argument(b.block, ir_tensor_type(context, ELEMENT_I64, NULL, 0));
  ir_value *slot = build_slot(&b);
  build_keep(&b, slot, x);
  build_read_sizes(&b, given, &limit, 1);
  begin_host_loop(&b, ir_int(context, 6), counter);
  build_leave(&b, expr_sub(counter, limit));
  begin_host_branch(&b, expr_mul(expr_add_int(counter, -1), expr_sub(ir_int(context, 1), counter)));
  begin_host_else(&b);
  build_append(&b, slot, x);
  end_region(&b);
  end_region(&b);
  build_slot_sizes(&b, slot, &length, 1);
  ir_value *all = build_fetch(&b, slot, ir_tensor_type(context, ELEMENT_F32, &length, 1));
  end_region_with(&b, &all, 1);

  static const int64_t limits[] = {0, 2, 4, 9, 10}, lengths[] = {2, 4, 8, 12, -1};
  for (size_t trial = 0; trial < COUNT_OF(limits); trial++) {
    interpreter *machine = interpreter_create(context, (int64_t[3]){0}, 100);
    interpreter_bind(machine, x, counting_floats(context, 2));
    interpreter_bind(machine, given, &limits[trial]);
    assert_int_equal(interpret(machine, function, NULL), lengths[trial] < 0 ? TW_BAD_INPUT : TW_OK);
    if (lengths[trial] < 0) continue;
    assert_int_equal(interpreter_size(machine, length), lengths[trial]);
    const float *y = interpreter_data(machine, all);
    for (int64_t i = 0; i < lengths[trial]; i++) assert_true(y[i] == (float)(i % 2 + 1));
  }
}

static void each_column_gets_its_own_reduction(ir_context *context) {
  const ir_op *module = parse(context, "(%x: tensor<3x300xf32>) -> tensor<900xf32>",
                              "%e = tensor.empty() : tensor<900xf32>\n"
                              "%y = tw.map outs(%e : tensor<900xf32>) {extents = [3, 300]} (%i, %j) {\n"
                              "  %sum = tw.reduce {combiner = \"arith.addf\", extents = [3]} (%k) {\n"
                              "    %v = tensor.extract %x[%k, %j] : tensor<3x300xf32> tw.yield %v : f32\n"
                              "  } : f32\n"
                              "  %own = tensor.extract %x[%i, %j] : tensor<3x300xf32>\n"
                              "  %rest = arith.subf %sum, %own : f32\n"
                              "  %at = tw.index d0 * 300 + d1 (%i, %j)\n"
                              "  tw.write %rest, %e[%at]\n"
                              "}\n"
                              "return %y : tensor<900xf32>");
  const float *x = counting_floats(context, 900), *y = run(module, 0, (const void *[]){x}, NULL);
  for (int i = 0; i < 900; i++) assert_true(y[i] == x[(i + 300) % 900] + x[(i + 600) % 900]);
}

static void loops_end_at_different_times_in_different_lanes(ir_context *context) {
  const ir_op *module =
      parse(context, "() -> tensor<?xi64, #tw.shape<s0>>",
            "%n = tw.index s0 %e = tensor.empty(%n) : tensor<?xi64, #tw.shape<s0>>\n"
            "%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index\n"
            "%zero = arith.constant 0 : i64 %one = arith.constant 1 : i64\n"
            "%y = tw.map outs(%e : tensor<?xi64, #tw.shape<s0>>) {extents = [s0]} (%i) {\n"
            "  %count = tw.index d0 floordiv 2 + d0 mod 3 (%i)\n"
            "  %r:2 = scf.for %k = %c0 to %count step %c1 iter_args(%b = %one, %a = %zero) -> (i64, i64) {\n"
            "    %sum = arith.addi %a, %b : i64 scf.yield %sum, %b : i64, i64\n"
            "  }\n"
            "  tw.write %r#1, %e[%i]\n"
            "}\n"
            "return %y : tensor<?xi64, #tw.shape<s0>>");
  static const int64_t fibonacci[] = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
  const int64_t *y = run(module, 19, NULL, NULL);
  for (int i = 0; i < 19; i++) assert_int_equal(y[i], fibonacci[i / 2 + i % 3]);
  tw_error error;
  assert_null(run(module, 2000, NULL, &error));
  assert_non_null(strstr(error.message, "too long"));
}

static void a_bad_index_fails_only_where_it_is_reached(ir_context *context) {
  const ir_op *module =
      parse(context, "(%x: tensor<4xf32>, %ids: tensor<2xi32>, %use: tensor<2xi1>) -> tensor<2xf32>",
            "%e = tensor.empty() : tensor<2xf32> %zero = arith.constant 0.0 : f32\n"
            "%y = tw.map outs(%e : tensor<2xf32>) {extents = [2]} (%i) {\n"
            "  %wanted = tensor.extract %use[%i] : tensor<2xi1>\n"
            "  %v = scf.if %wanted -> (f32) {\n"
            "    %id = tensor.extract %ids[%i] : tensor<2xi32>\n"
            "    %at = tw.checked_index %id {limit = 4} : index loc(\"gather\")\n"
            "    %w = tensor.extract %x[%at] : tensor<4xf32> scf.yield %w : f32\n"
            "  } else { scf.yield %zero : f32 }\n"
            "  tw.write %v, %e[%i]\n"
            "}\n"
            "return %y : tensor<2xf32>");
  const void *inputs[] = {counting_floats(context, 4), (int32_t[]){3, -1}, (char[]){1, 0}};
  assert_memory_equal(run(module, 0, inputs, NULL), ((float[]){4, 0}), 2 * sizeof(float));
  tw_error error;
  inputs[2] = (char[]){1, 1};
  assert_null(run(module, 0, inputs, &error));
  assert_string_equal(error.message, "node 'gather': index out of range: -1 is outside [0, 3]");
}

static void a_loop_may_carry_a_tensor(ir_context *context) {
  const ir_op *module =
      parse(context, "(%x: tensor<4xf32>) -> tensor<4xf32>",
            "%c1 = arith.constant 1 : index %n = tw.index s0\n"
            "%y = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> (tensor<4xf32>) {\n"
            "  %before = tw.index d0 - 1 (%i)\n"
            "  %a = tensor.extract %t[%before] : tensor<4xf32> %b = tensor.extract %x[%i] : tensor<4xf32>\n"
            "  %sum = arith.addf %a, %b : f32\n"
            "  %next = tensor.insert %sum into %t[%i] : tensor<4xf32> scf.yield %next : tensor<4xf32>\n"
            "}\n"
            "return %y : tensor<4xf32>");
  const void *inputs[] = {counting_floats(context, 4)};
  assert_memory_equal(run(module, 4, inputs, NULL), ((float[]){1, 3, 6, 10}), 4 * sizeof(float));
  tw_error error;
  assert_null(run(module, 5, inputs, &error));
  assert_string_equal(error.message, "an access lies outside its tensor");
}

static void a_contraction_widens_integers_with_their_sign(ir_context *context) {
  const ir_op *module = parse(
      context, "(%a: tensor<2x1x3xi8>, %b: tensor<2x3x2xi8>) -> tensor<2x1x2xi32>",
      "%e = tensor.empty() : tensor<2x1x2xi32>\n"
      "%y = tw.contract outs(%e : tensor<2x1x2xi32>) {batch = [2], columns = [2], depth = [3], rows = [1]}\n"
      "lhs(%g, %m, %k) { %v = tensor.extract %a[%g, %m, %k] : tensor<2x1x3xi8> tw.yield %v : i8 }\n"
      "rhs(%g, %n, %k) { %v = tensor.extract %b[%g, %k, %n] : tensor<2x3x2xi8> tw.yield %v : i8 }\n"
      "epilogue(%g, %m, %n, %sum: i32) { tw.write %sum, %e[%g, %m, %n] }\n"
      "return %y : tensor<2x1x2xi32>");
  const void *inputs[] = {(int8_t[]){1, 10, 100, -1, -10, -100},
                          (int8_t[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2}};
  assert_memory_equal(run(module, 0, inputs, NULL), ((int32_t[]){531, 642, -197, -208}), 4 * sizeof(int32_t));
}

static void attention_zeroes_a_fully_masked_row(ir_context *context) {
  const ir_op *module =
      parse(context, "(%x: tensor<2x5xf32>, %mask: tensor<2x2xf32>) -> tensor<2x5xf32>",
            "%e = tensor.empty() : tensor<2x5xf32> %scale = arith.constant 0.015625 : f32\n"
            "%y = tw.attention outs(%e : tensor<2x5xf32>) {batch = [], columns = [5], depth = [5], keys = "
            "[2], rows = [2], zero_masked_rows = 1}\n"
            "query(%m, %k) { %v = tensor.extract %x[%m, %k] : tensor<2x5xf32> tw.yield %v : f32 }\n"
            "key(%j, %k) { %v = tensor.extract %x[%j, %k] : tensor<2x5xf32> tw.yield %v : f32 }\n"
            "score(%m, %j, %sum: f32) {\n"
            "  %bias = tensor.extract %mask[%m, %j] : tensor<2x2xf32>\n"
            "  %v = math.fma %sum, %scale, %bias : f32 tw.yield %v : f32\n"
            "} value(%n, %j) { %v = tensor.extract %x[%j, %n] : tensor<2x5xf32> tw.yield %v : f32 }\n"
            "epilogue(%m, %n, %sum: f32) { tw.write %sum, %e[%m, %n] }\n"
            "return %y : tensor<2x5xf32>");
  const float *y = run(
      module, 0, (const void *[]){counting_floats(context, 10), (float[]){0, 0, -INFINITY, -INFINITY}}, NULL);
  double second_weight = 1 / (1 + exp((55 - 130) / 64.0));
  for (int n = 0; n < 5; n++) {
    assert_true(fabs(y[n] - (n + 1 + 5 * second_weight)) < 1e-6);
    assert_true(y[5 + n] == 0);
  }
}

static void copies_of_a_module_fold_to_the_same_storage(ir_context *context) {
  ir_op *module = parse(context, "() -> tensor<1000xi32>",
                        "%e = tensor.empty() : tensor<1000xi32>\n"
                        "%y = tw.map outs(%e : tensor<1000xi32>) {extents = [1000]} (%i) {\n"
                        "  %v = arith.index_cast %i : index to i32 tw.write %v, %e[%i]\n"
                        "}\n"
                        "return %y : tensor<1000xi32>");
  ir_op *modules[] = {ir_clone_module(module), module};
  const ir_attr *values[2];
  for (int i = 0; i < 2; i++) {
    fold_constants(modules[i], &(pass_options){0});
    values[i] = ir_get_attr(ir_entry_function(modules[i])->regions[0]->first, KEY_VALUE);
  }
  assert_int_equal(((const int32_t *)values[0]->blob.data)[999], 999);
  assert_ptr_equal(values[0]->blob.data, values[1]->blob.data);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CONTEXT_TEST(a_padded_transpose_reads_unaligned_data_at_any_size),
      CONTEXT_TEST(host_loops_grow_a_slot_until_they_are_left),
      CONTEXT_TEST(each_column_gets_its_own_reduction),
      CONTEXT_TEST(loops_end_at_different_times_in_different_lanes),
      CONTEXT_TEST(a_bad_index_fails_only_where_it_is_reached),
      CONTEXT_TEST(a_loop_may_carry_a_tensor),
      CONTEXT_TEST(a_contraction_widens_integers_with_their_sign),
      CONTEXT_TEST(attention_zeroes_a_fully_masked_row),
      CONTEXT_TEST(copies_of_a_module_fold_to_the_same_storage),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
