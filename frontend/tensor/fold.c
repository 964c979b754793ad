#include "frontend/tensor/fold.h"

#include "frontend/tensor/sizes.h"
#include "midend/interpreter/interpreter.h"
#include "midend/ir/work.h"
#include "midend/text/number.h"

#include <string.h>

enum { MAX_INTERPRETED_ITERATIONS = 1 << 20, MAX_FOLDED_ELEMENTS = 64, MAX_SCALARS = 512 };
enum { MAX_INTERPRETED_BYTES = 128 << 20, MAX_INTERPRETED_WORK = 1 << 30 };

/* The scalars computed so far for one element. There are few, so a list serves. */
typedef struct evaluator {
  builder *t;
  int count;
  const ir_value *values[MAX_SCALARS];
  symbolic results[MAX_SCALARS];
} evaluator;

static symbolic lookup(const evaluator *e, const ir_value *scalar) {
  for (int i = e->count - 1; i >= 0; i--)
    if (e->values[i] == scalar) return e->results[i];
  return (symbolic){0};
}

static bool bind_value(evaluator *e, const ir_value *scalar, symbolic result) {
  if (!result.is_known || e->count == MAX_SCALARS) return false;
  e->values[e->count] = scalar;
  e->results[e->count++] = result;
  return true;
}

static symbolic constant_element(builder *t, const ir_value *tensor, size_t position) {
  static const data_type signed_dtypes[ELEMENT_COUNT] = {
      [ELEMENT_I1] = DTYPE_BOOL,   [ELEMENT_I8] = DTYPE_I8,   [ELEMENT_I16] = DTYPE_I16,
      [ELEMENT_I32] = DTYPE_I32,   [ELEMENT_I64] = DTYPE_I64, [ELEMENT_F16] = DTYPE_F16,
      [ELEMENT_BF16] = DTYPE_BF16, [ELEMENT_F32] = DTYPE_F32, [ELEMENT_F64] = DTYPE_F64};
  data_type dtype = signed_dtypes[tensor->type->element];
  const uint8_t *data = ir_get_attr(tensor->op, KEY_VALUE)->blob.data;
  if (dtype_is_float(dtype)) return symbolic_real(stored_real(dtype, data, position));
  return symbolic_int(size_of(t, stored_int(dtype, data, position)));
}

static symbolic evaluate_extract(evaluator *e, const ir_op *op) {
  const ir_value *tensor = ir_operand(op, 0);
  const symbolic *elements = map_get(&e->t->facts->folded, tensor);
  if (!elements && !ir_defined_by(tensor, OP_CONSTANT)) return (symbolic){0};
  int64_t position = 0;
  for (int i = 0; i < tensor->type->rank; i++) {
    const expr *index = lookup(e, ir_operand(op, 1 + i)).numerator;
    int64_t extent = tensor->type->dims[i]->constant;
    if (!index || !expr_is_constant(index) || index->constant < 0 || index->constant >= extent)
      return (symbolic){0};
    position = position * extent + index->constant;
  }
  return elements ? elements[position] : constant_element(e->t, tensor, (size_t)position);
}

static symbolic evaluate_block(evaluator *e, const ir_block *block);

/* The number of points of a map or a reduction, or -1 if that is dynamic or large. */
static int64_t small_point_count(const ir_op *op) {
  const expr *count = core_group_size(op, GROUP_EXTENTS);
  return expr_is_constant(count) && count->constant <= MAX_FOLDED_ELEMENTS ? count->constant : -1;
}

static symbolic evaluate_point(evaluator *e, const ir_op *op, int64_t position) {
  dim_list extents = core_space_of(op).groups[GROUP_EXTENTS];
  dim_list point = dim_list_delinearize(&extents, size_of(e->t, position));
  int outer_count = e->count;
  for (int i = 0; i < point.count; i++)
    bind_value(e, op->regions[0]->arguments[i], symbolic_int(point.at[i]));
  symbolic result = evaluate_block(e, op->regions[0]);
  e->count = outer_count;
  return result;
}

static symbolic evaluate_reduce(evaluator *e, const ir_op *op) {
  int64_t count = small_point_count(op);
  ir_element element = op->results[0]->type->element;
  if (count == 0 && reduce_combiner(op) == OP_MULI) return symbolic_int(size_of(e->t, 1));
  symbolic total = count > 0 ? evaluate_point(e, op, 0) : (symbolic){0};
  for (int64_t i = 1; i < count && total.is_known; i++) {
    symbolic next = evaluate_point(e, op, i);
    total = next.is_known ? symbolic_binary(e->t, reduce_combiner(op), element, total, next) : next;
  }
  return total;
}

static symbolic evaluate_op(evaluator *e, const ir_op *op) {
  if (op->opcode == OP_EXTRACT) return evaluate_extract(e, op);
  if (op->opcode == OP_REDUCE) return evaluate_reduce(e, op);
  symbolic operands[2 * IR_MAX_RANK] = {{0}};
  for (int i = 0; i < op->operand_count; i++) {
    operands[i] = lookup(e, ir_operand(op, i));
    if (!operands[i].is_known) return operands[i];
  }
  if (op->opcode != OP_IF) return symbolic_apply(e->t, op, operands);
  const expr *condition = operands[0].numerator;
  return expr_is_constant(condition) ? evaluate_block(e, op->regions[!condition->constant]) : (symbolic){0};
}

/* Returns what the block writes or yields. */
static symbolic evaluate_block(evaluator *e, const ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    if (op->opcode == OP_WRITE || ir_has_trait(op, TRAIT_TERMINATOR)) return lookup(e, ir_operand(op, 0));
    if (op->result_count != 1 || !bind_value(e, op->results[0], evaluate_op(e, op))) break;
  }
  return (symbolic){0};
}

static void fold_map(builder *t, const ir_op *map) {
  int64_t count = small_point_count(map);
  if (count <= 0) return;
  evaluator e;
  e.t = t;
  e.count = 0;
  symbolic elements[MAX_FOLDED_ELEMENTS];
  bool is_list = map->results[0]->type->rank == 1 && count <= 2 * (int64_t)MAX_RANK, is_any_known = false;
  for (int64_t i = 0; i < count; i++) {
    elements[i] = evaluate_point(&e, map, i);
    if (!elements[i].is_known && !is_list) return;
    is_any_known |= elements[i].is_known;
  }
  if (!is_any_known) return;
  map_put(&t->facts->folded, map->results[0],
          arena_copy(t->pool, elements, (size_t)count * sizeof *elements));
}

void fold_note_elements(builder *t, ir_value *tensor, const expr *const *elements) {
  size_t count = (size_t)ir_type_element_count(tensor->type)->constant;
  symbolic *known = ARENA_NEW(t->pool, symbolic, count);
  for (size_t i = 0; i < count; i++) known[i] = symbolic_int(elements[i]);
  map_put(&t->facts->folded, tensor, known);
}

void fold_set_elements(builder *t, value *v, const expr *const *elements) {
  size_t count = (size_t)value_count(t, v), width = (size_t)dtype_bytes(v->dtype);
  uint8_t *data = arena_alloc(t->pool, count, width);
  for (size_t i = 0; i < count; i++) {
    if (!expr_is_constant(elements[i])) {
      v->elements = arena_copy(t->pool, elements, count * sizeof(expr *));
      return;
    }
    memcpy(data + i * width, &elements[i]->constant, width);
  }
  v->data = data;
}

static void set_reals(builder *t, value *v, const symbolic *elements) {
  size_t count = (size_t)value_count(t, v), width = (size_t)dtype_bytes(v->dtype);
  uint8_t *data = arena_alloc(t->pool, count, width);
  for (size_t i = 0; i < count; i++) {
    if (elements[i].numerator) return;
    const uint64_t bits = number_bits_of_real(dtype_element(v->dtype), elements[i].real);
    memcpy(data + i * width, &bits, width);
  }
  v->data = data;
}

static void make_known(builder *t, value *v) {
  const symbolic *elements =
      value_is_known(v) || value_is_wide(v) ? NULL : map_get(&t->facts->folded, v->tensor);
  if (!elements) return;
  for (int64_t i = 0; i < value_count(t, v); i++)
    if (!elements[i].is_known) return;
  if (dtype_is_float(v->dtype)) {
    set_reals(t, v, elements);
  } else {
    const expr *integers[MAX_FOLDED_ELEMENTS];
    for (int64_t i = 0; i < value_count(t, v); i++) integers[i] = elements[i].numerator;
    fold_set_elements(t, v, integers);
  }
  if (value_is_known(v)) v->tensor = NULL;
}

void fold_results(builder *t, value *const *results, int count, ir_op *last_before) {
  ir_block *body = t->b->block;
  for (ir_op *op = last_before ? last_before->next : body->first; op; op = op->next)
    if (op->opcode == OP_MAP && !core_updates(op) && op->result_count == 1 &&
        !map_get(&t->facts->folded, op->results[0]))
      fold_map(t, op);
  bool are_all_known = true;
  for (int i = 0; i < count; i++) {
    if (!results[i]) continue;
    make_known(t, results[i]);
    are_all_known &= value_is_known(results[i]);
  }
  if (!are_all_known) return;
  IR_FOR_EACH_OP_REVERSE (op, body) {
    if (op == last_before) break;
    if (op->result_count == 1 && !op->results[0]->uses) ir_erase(op);
  }
}

symbolic fold_element(builder *t, const value *v, int position) {
  if (v->elements) return symbolic_int(v->elements[position]);
  if (v->data && dtype_is_float(v->dtype))
    return symbolic_real(stored_real(v->dtype, v->data, (size_t)position));
  if (v->data) return symbolic_int(size_of(t, stored_int(v->dtype, v->data, (size_t)position)));
  const symbolic *elements = map_get(&t->facts->folded, v->tensor);
  return elements ? elements[position] : (symbolic){0};
}

static bool is_affordable(const ir_op *op, double *total_bytes) {
  if (!ir_has_trait(op, TRAIT_CORE)) return true;
  for (int i = 0; i < op->result_count; i++)
    *total_bytes += (double)expr_estimate(ir_type_bytes(op->results[i]->type));
  return *total_bytes <= MAX_INTERPRETED_BYTES &&
         expr_estimate(core_op_work(op, TRAIT_ELEMENTWISE | TRAIT_INDEXED)) <= MAX_INTERPRETED_WORK;
}

/* Marks the ops that `tensor` is computed by. False if it depends on an input or on what the host did, or
 * would take too much memory or time. */
static bool mark_producers(builder *t, ir_value *tensor, hash_map *marked) {
  double total_bytes = t->facts->interpreted_bytes;
  ir_value_list pending = {0};
  VEC_PUSH(t->pool, &pending, tensor);
  while (pending.count) {
    const ir_op *producer = pending.items[--pending.count]->op;
    if (!producer || producer->opcode == OP_FETCH) return false;
    if (map_get(marked, producer)) continue;
    if (!is_affordable(producer, &total_bytes)) return false;
    map_put(marked, producer, producer);
    IR_WALK (op, producer)
      for (int i = 0; i < op->operand_count; i++)
        if (ir_operand(op, i)->type->kind == TYPE_TENSOR) VEC_PUSH(t->pool, &pending, ir_operand(op, i));
  }
  t->facts->interpreted_bytes = total_bytes;
  return true;
}

/* Runs the marked ops of a block, after those of the blocks around it. */
static bool interpret_marked(interpreter *machine, const ir_block *block, const hash_map *marked) {
  if (block->parent->opcode != OP_FUNC && !interpret_marked(machine, block->parent->block, marked))
    return false;
  IR_FOR_EACH_OP (op, block)
    if (ir_has_trait(op, TRAIT_CORE) && map_get(marked, op) && interpret(machine, op, NULL) != TW_OK)
      return false;
  return true;
}

bool fold_with_interpreter(builder *t, value *v) {
  hash_map marked = {.pool = t->pool};
  if (v->data) return true;
  if (v->elements || value_is_wide(v) || value_count(t, v) < 0 || !mark_producers(t, v->tensor, &marked))
    return false;
  interpreter *machine = interpreter_create(t->b->context, NULL, MAX_INTERPRETED_ITERATIONS);
  if (!interpret_marked(machine, v->tensor->op->block, &marked)) return false;
  v->data = interpreter_data(machine, v->tensor);
  return true;
}
