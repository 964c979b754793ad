/* Mistakes that a pass can make and that text cannot express. tests/midend/text has the others. */
#include "context_test.h"
#include "midend/ir/index.h"
#include "midend/ir/verify.h"
#include "midend/text/text_form.h"

#include <string.h>

typedef struct program {
  ir_op *module, *loop;
  ir_value *outside, *inside;
  ir_builder before_return;
} program;

static program make_program(ir_context *context) {
  program p = {.module = ir_create_module(context)};
  ir_builder b = builder_at_end(p.module->regions[0]);
  begin_function(&b, OP_FUNC, "main");
  p.outside = build_float(&b, ir_scalar_type(context, ELEMENT_F32), 1);
  begin_for(&b, ir_int(context, 0), ir_int(context, 4), 1);
  p.inside = build_unary(&b, OP_NEGF, p.outside);
  p.loop = end_region(&b);
  p.before_return = builder_before(end_region(&b)->regions[0]->last);
  const ir_op *at_fault = NULL;
  assert_null(ir_verify(p.module, &at_fault));
  return p;
}

static void expect_problem(const ir_op *module, const ir_op *culprit, const char *words) {
  const ir_op *at_fault = NULL;
  const char *problem = ir_verify(module, &at_fault);
  assert_non_null(problem);
  if (!strstr(problem, words)) fail_msg("found: %s", problem);
  assert_ptr_equal(at_fault, culprit);
}

static void a_value_stays_in_its_region(ir_context *context) {
  program p = make_program(context);
  expect_problem(p.module, build_unary(&p.before_return, OP_NEGF, p.inside)->op, "not defined before");
}

static void a_definition_comes_first(ir_context *context) {
  program p = make_program(context);
  ir_insert(p.outside->op, p.loop->block, p.loop->next);
  expect_problem(p.module, p.inside->op, "not defined before");
}

static void an_erased_op_has_no_uses(ir_context *context) {
  program p = make_program(context);
  ir_erase(p.outside->op);
  expect_problem(p.module, p.inside->op, "erased");
}

static void functions_share_no_value(ir_context *context) {
  program p = make_program(context);
  ir_builder b = builder_at_start(p.module->regions[0]);
  begin_function(&b, OP_FUNC, "other");
  ir_value *use = build_unary(&b, OP_NEGF, p.outside);
  end_region(&b);
  expect_problem(p.module, use->op, "not defined before");
}

static void an_op_in_no_block_holds_no_use(ir_context *context) {
  program p = make_program(context);
  ir_add_operand(ir_create_op(context, OP_NEGF, NULL), p.outside);
  expect_problem(p.module, ir_entry_function(p.module), "used from outside");
}

static void an_attribute_holds_no_index_value(ir_context *context) {
  program p = make_program(context);
  ir_set_expr(p.loop, KEY_TRIPS, index_expr(p.loop->regions[0]->arguments[0]));
  expect_problem(p.module, p.loop, "neither a symbol nor an operand");
}

static void a_malformed_op_prints_in_the_generic_form(ir_context *context) {
  program p = make_program(context);
  ir_splice_operands(p.loop, 1, 2, NULL, 0);
  text out = {.pool = context->arena};
  ir_print(&out, p.module, NULL);
  assert_non_null(strstr(out.data, "\"scf.for\"(%1) ({"));
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(a_value_stays_in_its_region),
                                     CONTEXT_TEST(a_definition_comes_first),
                                     CONTEXT_TEST(an_erased_op_has_no_uses),
                                     CONTEXT_TEST(functions_share_no_value),
                                     CONTEXT_TEST(an_op_in_no_block_holds_no_use),
                                     CONTEXT_TEST(an_attribute_holds_no_index_value),
                                     CONTEXT_TEST(a_malformed_op_prints_in_the_generic_form)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
