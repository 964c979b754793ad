/* Random tensor programs must give the same results once they run in place, in shared kernels and in one
 * arena, as the interpreter gives for their values. */
#include "context_test.h"
#include "midend/interpreter/interpreter.h"
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/index.h"
#include "midend/ir/verify.h"
#include "midend/passes.h"

#include <string.h>

enum { LENGTH = 11, INPUTS = 2, OUTPUTS = 3, ONNX_INT64 = 7 };

static const int64_t inputs[INPUTS][LENGTH] = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11},
                                               {20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120}};
static const int64_t weight[LENGTH] = {-1, -3, -5, -7, -9, -11, -13, -15, -17, -19, -21};

typedef struct generator {
  ir_builder b;
  uint64_t seed;
  const ir_type *type;
  ir_value_list tensors;
} generator;

static ir_value *recent_tensor(generator *g) {
  int reach = g->tensors.count < 4 || !random_below(&g->seed, 5) ? (int)g->tensors.count : 4;
  return g->tensors.items[g->tensors.count - 1 - (size_t)random_below(&g->seed, reach)];
}

static ir_value *random_read(generator *g, const expr *point) {
  if (!random_below(&g->seed, 4)) point = expr_sub(ir_int(g->b.context, LENGTH - 1), point);
  return build_load(&g->b, recent_tensor(g), &point);
}

/* With one result or two, whose destinations may hold values that are still needed. */
static void add_map(generator *g) {
  const expr *point = NULL;
  begin_map(&g->b, g->type->dims, 1, &point);
  ir_op *map = g->b.block->parent;
  for (int i = 0, count = 1 + random_below(&g->seed, 2); i < count; i++) {
    ir_value *x = random_read(g, point), *y = random_read(g, point), *offer = recent_tensor(g);
    core_add_result(map, g->type);
    if (!random_below(&g->seed, 3) && offer != ir_operand(map, 0)) ir_set_operand(map, i, offer);
    ir_value *sum = build_binary(&g->b, OP_ADDI, x, build_binary(&g->b, OP_ADDI, y, y));
    build_store(&g->b, sum, ir_operand(map, i), &point);
  }
  end_region(&g->b);
  for (int i = 0; i < map->result_count; i++) VEC_PUSH(g->b.context->arena, &g->tensors, map->results[i]);
}

static void add_insert(generator *g) {
  const expr *point = ir_int(g->b.context, random_below(&g->seed, LENGTH));
  ir_value *element = random_read(g, point);
  ir_op *insert = build_access(&g->b, OP_INSERT, element, recent_tensor(g), &point);
  VEC_PUSH(g->b.context->arena, &g->tensors, ir_add_result(insert, g->type));
}

static ir_op *random_module(ir_context *context, uint64_t seed) {
  ir_op *module = ir_create_module(context);
  const expr *length = ir_int(context, LENGTH);
  generator g = {
      builder_at_end(module->regions[0]), seed, ir_tensor_type(context, ELEMENT_I64, &length, 1), {0}};
  ir_op *entry = begin_function(&g.b, OP_FUNC, "main");
  const ir_attr *names[INPUTS] = {attr_string(context, "x"), attr_string(context, "y")};
  ir_set_attr(entry, KEY_INPUT_NAMES, attr_array(context, names, INPUTS));
  ir_set_attr(entry, KEY_INPUT_DTYPES, attr_ints(context, (int64_t[]){ONNX_INT64, ONNX_INT64}, INPUTS));
  for (int i = 0; i < INPUTS; i++) VEC_PUSH(context->arena, &g.tensors, ir_add_argument(g.b.block, g.type));
  VEC_PUSH(context->arena, &g.tensors, build_tensor_constant(&g.b, g.type, weight));
  for (int count = 1 + random_below(&g.seed, 14); count > 0; count--)
    (random_below(&g.seed, 3) ? add_map : add_insert)(&g);
  ir_value *results[OUTPUTS];
  for (int i = 0; i < OUTPUTS; i++) results[i] = recent_tensor(&g);
  end_region_with(&g.b, results, OUTPUTS);
  return module;
}

/* Runs the buffer level one op after another. `cells` maps each value to the address of its data. */
static void execute(const ir_block *block, hash_map *cells);

static int64_t *cell(hash_map *cells, const ir_value *value) {
  if (!map_get(cells, value)) map_put(cells, value, ARENA_NEW(cells->pool, int64_t, 1));
  return map_get(cells, value);
}

static int64_t index_at(const expr_variable *variable, void *cells) { return *cell(cells, variable->value); }

static int64_t *address_of(const ir_op *access, hash_map *cells) {
  return cell(cells, access_target(access)) + expr_evaluate(access_offset(access), index_at, cells);
}

static void execute_dispatch(const ir_op *op, hash_map *cells) {
  const ir_op *kernel =
      ir_find_function(ir_enclosing(op, OP_MODULE), ir_get_attr(op, KEY_VARIANTS)->items[0]->string);
  for (int i = 0; i < op->operand_count; i++)
    map_put(cells, kernel->regions[0]->arguments[i], cell(cells, ir_operand(op, i)));
  execute(kernel->regions[0], cells);
}

static void execute(const ir_block *block, hash_map *cells) {
  IR_FOR_EACH_OP (op, block) {
    int64_t *x = op->operand_count ? cell(cells, ir_operand(op, 0)) : NULL;
    ir_value *result = op->result_count ? op->results[0] : NULL;
    switch (op->opcode) {
    case OP_WEIGHT: map_put(cells, result, ir_get_attr(op, KEY_VALUE)->blob.data); break;
    case OP_ARENA:
      map_put(cells, result, arena_alloc(cells->pool, 1, (size_t)result->type->dims[0]->constant));
      break;
    case OP_VIEW: map_put(cells, result, (char *)x + index_expr(ir_operand(op, 1))->constant); break;
    case OP_COPY:
      memcpy(cell(cells, ir_operand(op, 1)), cell(cells, ir_operand(op, 0)), sizeof weight);
      break;
    case OP_LOAD: *cell(cells, result) = *address_of(op, cells); break;
    case OP_STORE: *address_of(op, cells) = *cell(cells, ir_operand(op, 0)); break;
    case OP_ADDI:
      *cell(cells, result) = *cell(cells, ir_operand(op, 0)) + *cell(cells, ir_operand(op, 1));
      break;
    case OP_DISPATCH: execute_dispatch(op, cells); break;
    case OP_MAP:
      for (int64_t *i = memset(cell(cells, op->regions[0]->arguments[0]), 0, sizeof *i); *i < LENGTH; ++*i)
        execute(op->regions[0], cells);
      break;
    default: assert_true(op->opcode == OP_CONSTANT || op->opcode == OP_INDEX || op == block->last);
    }
  }
}

static void lower(ir_op *module) {
  pass_function *const passes[] = {choose_destinations, bufferize, results_to_out_params, outline_kernels,
                                   plan_memory};
  for (size_t i = 0; i < COUNT_OF(passes); i++) {
    ir_renumber(module);
    passes[i](module, &(pass_options){0});
    const ir_op *at_fault = NULL;
    const char *problem = ir_verify(module, &at_fault);
    if (problem) fail_msg("%s", problem);
  }
}

static void check_program(ir_context *context, uint64_t seed) {
  ir_op *module = random_module(context, seed);
  const ir_block *body = ir_entry_function(module)->regions[0];
  interpreter *machine = interpreter_create(context, NULL, 0);
  for (int i = 0; i < INPUTS; i++) interpreter_bind(machine, body->arguments[i], inputs[i]);
  assert_int_equal(interpret(machine, body->parent, NULL), TW_OK);
  const void *expected[OUTPUTS];
  for (int i = 0; i < OUTPUTS; i++)
    expected[i] =
        arena_copy(context->arena, interpreter_data(machine, ir_operand(body->last, i)), sizeof weight);

  lower(module);
  hash_map cells = {.pool = context->arena};
  for (int i = 0; i < INPUTS + OUTPUTS; i++)
    map_put(&cells, body->arguments[i], arena_copy(context->arena, inputs[i % INPUTS], sizeof weight));
  execute(body, &cells);
  for (int i = 0; i < INPUTS + OUTPUTS; i++)
    assert_memory_equal(cell(&cells, body->arguments[i]), i < INPUTS ? inputs[i] : expected[i - INPUTS],
                        sizeof weight);
  assert_memory_equal(attr_blob(context, weight, sizeof weight)->blob.data, weight, sizeof weight);
}

static void buffers_give_what_values_give(ir_context *context) {
  for (uint64_t seed = 0; seed < 500; seed++) check_program(context, seed);
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(buffers_give_what_values_give)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
