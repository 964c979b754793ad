#include "tools/verify/reference.h"

#include "driver/module/signature.h"
#include "midend/interpreter/interpreter.h"
#include "midend/ir/host_flow.h"
#include "runtime/dtype.h"
#include "runtime/introspect.h"
#include "support/half.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { F64_FRACTION_BITS = 52, RESULTS_PER_REDRAW = 8 };

typedef struct recorder {
  reference *run;
  const model_request *request;
  interpreter *machine;
  int kept_bits;
  size_t core_ops;
} recorder;

int32_t dtype_of_element(ir_element element) {
  static const int32_t dtypes[] = {
      [ELEMENT_I1] = TW_BOOL,     [ELEMENT_I8] = TW_INT8,       [ELEMENT_I16] = TW_INT16,
      [ELEMENT_I32] = TW_INT32,   [ELEMENT_I64] = TW_INT64,     [ELEMENT_INDEX] = TW_INT64,
      [ELEMENT_F16] = TW_FLOAT16, [ELEMENT_BF16] = TW_BFLOAT16, [ELEMENT_F32] = TW_FLOAT32,
      [ELEMENT_F64] = TW_FLOAT64};
  return dtypes[element];
}

precision coarser(precision known, int32_t dtype) {
  const precision own = dtype == TW_BFLOAT16  ? PRECISION_BF16
                        : dtype == TW_FLOAT16 ? PRECISION_F16
                                              : PRECISION_F32;
  return own > known ? own : known;
}

const node_results *results_of_node(const reference *run, const char *node) {
  return map_get_string(&run->by_node, node);
}

const node_result *result_in_turn(const reference *run, const ir_value *value, size_t turn) {
  const node_results *turns = map_get(&run->by_value, value);
  return turns && turn < turns->count ? turns->items[turn] : NULL;
}

/* Rounding, unlike random noise, keeps equal values equal, small integers exact and finite values finite. */
static double round_fraction(double value, int kept_bits, double greatest) {
  const uint64_t unit = UINT64_C(1) << (F64_FRACTION_BITS - kept_bits);
  uint64_t bits = 0;
  double rounded = 0;
  memcpy(&bits, &value, sizeof bits);
  bits = (bits + unit / 2) & -unit;
  memcpy(&rounded, &bits, sizeof bits);
  return isfinite(value) && fabs(rounded) <= greatest ? rounded : value;
}

static void round_tensor(const tw_tensor *tensor, int kept_bits) {
  const size_t count = tensor_is_float(tensor) ? tensor_element_count(tensor) : 0;
  const double greatest = tensor->dtype == TW_FLOAT16 ? 65504 : FLT_MAX;
  for (size_t i = 0; i < count; i++)
    tensor_set_float(tensor, i, round_fraction(tensor_element(tensor, i), kept_bits, greatest));
}

/* Axes past the greatest rank of a tw_tensor are joined. */
static tw_tensor tensor_of(interpreter *machine, const ir_type *type, int32_t dtype, const void *data) {
  tw_tensor tensor = {.data = (void *)data, .dtype = dtype};
  for (int axis = 0; axis < type->rank; axis++) {
    if (tensor.rank < TW_MAX_RANK) tensor.shape[tensor.rank++] = 1;
    tensor.shape[tensor.rank - 1] *= interpreter_size(machine, type->dims[axis]);
  }
  return tensor;
}

static void record(recorder *r, const ir_value *value, const char *node, void *data) {
  reference *run = r->run;
  const tw_tensor tensor = tensor_of(r->machine, value->type, dtype_of_element(value->type->element), data);
  if (!tensor_element_count(&tensor)) return; /* it takes no turn, as no kernel is launched for it */
  node_results *turns = map_get(&run->by_value, value), *of_node = map_get_string(&run->by_node, node);
  if (!turns) map_put(&run->by_value, value, turns = ARENA_NEW(run->pool, node_results, 1));
  if (!of_node) map_put_string(&run->by_node, node, of_node = ARENA_NEW(run->pool, node_results, 1));
  node_result *result = ARENA_NEW(run->pool, node_result, 1);
  *result = (node_result){value, node, turns->count, tensor};
  if (r->kept_bits) round_tensor(&result->tensor, r->kept_bits);
  run->narrowest = coarser(run->narrowest, result->tensor.dtype);
  run->rounds_to_bytes |= ir_defined_by(value, OP_CONTRACT) && ir_get_attr(value->op, KEY_PRECISION);
  VEC_PUSH(run->pool, turns, result);
  VEC_PUSH(run->pool, of_node, result);
  VEC_PUSH(run->pool, &run->results, result);
}

static void record_result(void *state, const ir_value *value, void *data) {
  recorder *r = state;
  record(r, value, value->op->location ? value->op->location : "", data);
  const size_t done = r->run->by_value.count;
  if (done % RESULTS_PER_REDRAW == 0 && !result_in_turn(r->run, value, 1))
    show_progress(r->request, "interpreting", fmin((double)done / (double)r->core_ops, 1),
                  r->kept_bits ? "with fewer bits" : "");
}

static void bind_sizes(arena *pool, const signature_tensor *input, const tw_tensor *given, int64_t *symbols) {
  bool fits = given && given->dtype == input->dtype && given->rank == input->type->rank;
  for (int axis = 0; fits && axis < given->rank; axis++) {
    const expr *size = input->type->dims[axis];
    if (size->kind == EXPR_VARIABLE && symbols[size->variable->ordinal] < 0)
      symbols[size->variable->ordinal] = given->shape[axis];
    fits = given->shape[axis] ==
               (size->kind == EXPR_VARIABLE ? symbols[size->variable->ordinal] : size->constant) &&
           given->shape[axis] >= size->min && given->shape[axis] <= size->max;
  }
  if (!fits)
    arena_fail(pool, TW_BAD_INPUT,
               "the source's input '%s' is not one of the module's; give the flags that it was compiled with",
               input->name);
}

reference *run_reference(const ir_op *graph, const model_request *request, const tensor_list *inputs,
                         int kept_bits) {
  ir_context *context = graph->context;
  arena *pool = context->arena;
  const model_signature signature = read_signature(graph);
  int64_t *symbols = ARENA_NEW(pool, int64_t, context->symbols.count + 1);
  for (size_t i = 0; i < context->symbols.count; i++) symbols[i] = -1;
  VEC_FOR_EACH (input, &signature.inputs) bind_sizes(pool, input, find_tensor(inputs, input->name), symbols);

  reference *run = ARENA_NEW(pool, reference, 1);
  *run = (reference){.pool = pool, .by_node.pool = pool, .by_value.pool = pool};
  recorder r = {run, request, interpreter_create(context, symbols, INT64_MAX), kept_bits,
                signature.inputs.count};
  const ir_op_list ops = collect_host_level(graph);
  VEC_FOR_EACH (op, &ops) r.core_ops += ir_has_trait(*op, TRAIT_CORE);
  const ir_block *body = graph->regions[0];
  for (size_t i = 0; i < signature.inputs.count; i++) {
    const char *name = signature.inputs.items[i].name;
    const byte_span bytes = tensor_bytes(find_tensor(inputs, name));
    void *copy = arena_copy(pool, bytes.data, bytes.size);
    record(&r, body->arguments[i], name, copy);
    interpreter_bind(r.machine, body->arguments[i], copy);
  }
  const uint64_t key = seeded_run_key(request->session.seed, 0);
  if (signature.takes_run_key)
    interpreter_bind(r.machine, body->arguments[signature.inputs.count], arena_copy(pool, &key, sizeof key));
  interpreter_observe(r.machine, record_result, &r);
  tw_error error;
  const tw_status status = interpret(r.machine, graph, &error);
  show_progress(request, NULL, 0, NULL);
  if (status != TW_OK) arena_fail(pool, status, "%s", error.message);

  VEC_FOR_EACH (output, &signature.outputs) {
    const ir_value *value = ir_operand(body->last, (int)run->outputs.count);
    tw_tensor tensor = tensor_of(r.machine, value->type, output->dtype, interpreter_data(r.machine, value));
    const byte_span bytes = tensor_bytes(&tensor);
    tensor.data = arena_copy(pool, bytes.data, bytes.size); /* a constant may be unaligned */
    VEC_PUSH(pool, &run->outputs, (named_tensor){output->name, tensor});
  }
  return run;
}
