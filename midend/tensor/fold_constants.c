/* Computes at compile time the core ops that read nothing but constants.
 *
 *   %w = arith.constant dense<[1.0, 2.0]>
 *   %y = tw.map { write %w[%i] * 3.0 }        =>    %y = arith.constant dense<[3.0, 6.0]>
 *
 * An op stays if its result would bloat the module or take long to compute, unless it has `fold = 1`. One
 * that fails, on a bad index say, always stays, so that it fails the run and not the compilation. So does one
 * that would take the pass over its allowance, which keeps memory in proportion to the model's size. */
#include "midend/interpreter/interpreter.h"
#include "midend/ir/access.h"
#include "midend/ir/builder.h"
#include "midend/ir/fingerprint.h"
#include "midend/ir/work.h"
#include "midend/passes.h"
#include "midend/tensor/region_facts.h"
#include "support/file.h"

enum { FREE_BYTES = 1 << 20, MAX_GROWTH = 4, MAX_WORK = 1 << 30, MAX_ITERATIONS = 1 << 26 };
enum { BASE_ALLOWANCE = 128 << 20, ALLOWANCE_PER_BYTE = 32 };

typedef struct folder {
  interpreter *machine;
  ir_fingerprinter printer; /* its captures are the current op's inputs */
  double bytes_left;
} folder;

static bool is_constant_tensor(const ir_value *value) {
  return value->type->kind == TYPE_TENSOR && ir_defined_by(value, OP_CONSTANT);
}

/* A quick test that spares most ops their fingerprint. */
static bool could_be_constant(const ir_op *op) {
  for (int i = 0; i < op->result_count; i++)
    if (!ir_type_is_static(op->results[i]->type)) return false;
  IR_WALK (read, op)
    if (read->opcode == OP_EXTRACT && !is_constant_tensor(ir_operand(read, 0))) return false;
  return op->result_count > 0;
}

static double total_bytes(ir_value *const *values, size_t count) {
  double total = 0;
  for (size_t i = 0; i < count; i++) total += (double)ir_type_bytes(values[i]->type)->constant;
  return total;
}

static bool is_worth_folding(const ir_op *op, const ir_value_list *inputs) {
  if (ir_get_int(op, KEY_FOLD, 0)) return true;
  double bytes = total_bytes(op->results, (size_t)op->result_count);
  if (bytes > FREE_BYTES && bytes > MAX_GROWTH * total_bytes(inputs->items, inputs->count)) return false;
  const expr *work = core_op_work(op, TRAIT_ELEMENTWISE | TRAIT_INDEXED);
  return expr_is_constant(work) && work->constant <= MAX_WORK;
}

/* The constant whose bytes a map would copy one for one, or NULL. */
static const ir_value *copied_constant(const ir_op *op) {
  const ir_op *write = op->opcode == OP_MAP ? pointwise_write(op) : NULL;
  const ir_op *read = write ? ir_defined_by(ir_operand(write, 0), OP_EXTRACT) : NULL;
  if (!read || ir_holds(op, OP_CHECKED_INDEX) || access_offset(read) != access_offset(write)) return NULL;
  const ir_value *source = access_target(read);
  return ir_type_bytes(source->type) == ir_type_bytes(op->results[0]->type) &&
                 source->type->element != ELEMENT_I1
             ? source
             : NULL;
}

/* An array of blobs, one per result, or NULL. Targets that pack a weight alike get the very same blob. */
static const ir_attr *results_of(folder *f, const ir_op *op) {
  ir_context *context = op->context;
  byte_span key = ir_fingerprint(&f->printer, op);
  VEC_FOR_EACH (input, &f->printer.captures)
    if (!is_constant_tensor(*input)) return NULL;
  if (total_bytes(op->results, (size_t)op->result_count) > f->bytes_left) return NULL;
  const ir_attr *results = map_get_bytes(&context->folded, key.data, key.size);
  if (results) return results;
  const ir_value *copied = copied_constant(op);
  if (copied) return attr_array(context, (const ir_attr *[]){ir_get_attr(copied->op, KEY_VALUE)}, 1);
  if (!is_worth_folding(op, &f->printer.captures) || interpret(f->machine, op, NULL) != TW_OK) return NULL;
  /* A weight that has been packed is not read again, and would double the memory that compiling takes. */
  if (total_bytes(op->results, (size_t)op->result_count) > FREE_BYTES) file_drop_pages(context->arena);
  const ir_attr **blobs = ARENA_NEW(context->arena, const ir_attr *, (size_t)op->result_count);
  for (int i = 0; i < op->result_count; i++)
    blobs[i] = attr_blob(context, interpreter_data(f->machine, op->results[i]),
                         (size_t)ir_type_bytes(op->results[i]->type)->constant);
  results = attr_array(context, blobs, op->result_count);
  map_put_bytes(&context->folded, key.data, key.size, results);
  return results;
}

static void erase_if_unused(ir_value *value) {
  if (!value->uses && value->op && !value->op->is_erased) ir_erase(value->op);
}

static void fold(folder *f, ir_op *op) {
  const ir_attr *results = results_of(f, op);
  if (!results) return;
  f->bytes_left -= total_bytes(op->results, (size_t)op->result_count);
  ir_builder b = builder_before(op);
  for (int i = 0; i < op->result_count; i++) {
    ir_value *result = op->results[i];
    ir_replace_uses(result, build_tensor_constant(&b, result->type, results->items[i]->blob.data));
  }
  ir_erase(op);
  VEC_FOR_EACH (input, &f->printer.captures) erase_if_unused(*input);
  for (int i = 0; i < op->operand_count; i++)
    if (ir_defined_by(ir_operand(op, i), OP_EMPTY)) erase_if_unused(ir_operand(op, i));
}

static double allowance_for(const ir_op_list *ops) {
  double bytes = 0;
  VEC_FOR_EACH (op, ops)
    if ((*op)->opcode == OP_CONSTANT && is_constant_tensor((*op)->results[0]))
      bytes += total_bytes((*op)->results, 1);
  return BASE_ALLOWANCE + ALLOWANCE_PER_BYTE * bytes;
}

void fold_constants(ir_op *module, const pass_options *options) {
  (void)options;
  ir_context *context = module->context;
  ir_op_list ops = ir_collect(module);
  if (context->folding_allowance == 0) context->folding_allowance = allowance_for(&ops);
  folder f = {interpreter_create(context, NULL, MAX_ITERATIONS),
              {.rule = CAPTURE_BY_CONTENT},
              context->folding_allowance};
  VEC_FOR_EACH (op, &ops)
    if (ir_has_trait(*op, TRAIT_CORE) && could_be_constant(*op)) fold(&f, *op);
}
