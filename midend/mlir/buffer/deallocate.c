/* Frees each buffer after the last use of anything that may be a view of it, unless its block hands it on.
 *
 *   %a = memref.alloc(); use(%a); other()    =>    %a = memref.alloc(); use(%a); memref.dealloc %a; other()
 *
 * Where the owner of a buffer depends on the path taken, its number goes along with the buffer. Here 1 is
 * that of %a, and 2 that of %x and %r:
 *
 *   %r = scf.for iter_args(%x = %a) {              %r, %n = scf.for iter_args(%x = %a, %m = 1) {
 *     %b = memref.alloc(); use(%x, %b)       =>      %b = memref.alloc(); use(%x, %b)
 *     scf.yield %b }                                 scf.if %m == 2 { memref.dealloc %x }
 *                                                    scf.yield %b, 2 }
 */
#include "midend/ir/functions.h"
#include "midend/mlir/buffer/bufferize.h"
#include "midend/mlir/buffer/ownership.h"

/* An operand that is to hold the number of the owner of operand `subject` of `user`. */
typedef struct vacancy {
  ir_op *op, *user;
  int position, subject;
} vacancy;

typedef struct releaser {
  arena *pool;
  ownership *facts;
  ir_op *function;
  hash_map constants; /* the number of each owner */
  hash_map numbers;   /* by value, that of its owner at run time */
  hash_map last_uses; /* by owner, as its block has it */
  VEC(vacancy) vacancies;
  ir_op_list made; /* pure ops, to be erased if nothing uses them */
} releaser;

static ir_value *made(releaser *r, ir_value *value) {
  VEC_PUSH(r->pool, &r->made, value->op);
  return value;
}

static const ir_type *number_type(const releaser *r) {
  return ir_scalar_type(r->function->context, ELEMENT_INDEX);
}

static ir_value *number_of(releaser *r, const ir_value *owner) {
  const void *key = owner ? (const void *)owner : r;
  if (!map_get(&r->constants, key)) {
    ir_builder b = builder_at_start(r->function->regions[0]);
    map_put(&r->constants, key, made(r, build_int(&b, number_type(r), (int64_t)r->constants.count)));
  }
  return map_get(&r->constants, key);
}

/* Numbers at run time. Their operands are filled in later, since around a loop they depend on themselves. */

static void add_vacancy(releaser *r, ir_op *op, int subject) {
  VEC_PUSH(r->pool, &r->vacancies, (vacancy){op, op, op->operand_count, subject});
  ir_add_operand(op, number_of(r, NULL));
}

static ir_value *carry_number(releaser *r, ir_op *loop, int position) {
  add_vacancy(r, loop, carried_initial_position(loop, position));
  add_vacancy(r, carried_yield(loop), position);
  return ir_add_argument(loop->regions[0], number_type(r));
}

static void add_number_result(releaser *r, ir_op *op, int position) {
  map_put(&r->numbers, op->results[position], ir_add_result(op, number_type(r)));
  if (op->opcode == OP_IF) {
    for (int side = 0; side < 2; side++) add_vacancy(r, op->regions[side]->last, position);
  } else if (op->opcode == OP_WHILE) {
    add_vacancy(r, op->regions[0]->last, 1 + position);
    map_put(&r->numbers, op->regions[1]->arguments[position],
            ir_add_argument(op->regions[1], number_type(r)));
  } else {
    map_put(&r->numbers, carried_argument(op, position), carry_number(r, op, position));
  }
}

static ir_value *owner_number(releaser *r, ir_value *value) {
  const ir_value_list *owners = owners_of(r->facts, value);
  if (owners->count == 1) return number_of(r, owners->items[0]);
  for (ir_value *lender; (lender = lender_of(r->facts, value));) value = lender;
  if (map_get(&r->numbers, value)) return map_get(&r->numbers, value);
  const ir_value *source = as_owner(value);
  if (!source->op) {
    map_put(&r->numbers, value, carry_number(r, value->block->parent, value->position));
  } else if (source->op->opcode == OP_SELECT) {
    ir_builder b = builder_before(source->op);
    ir_value *const operands[] = {ir_operand(source->op, 0), number_of(r, NULL), number_of(r, NULL)};
    ir_value *choice = build_value(&b, OP_SELECT, number_type(r), operands, COUNT_OF(operands));
    for (int i = 1; i <= 2; i++) VEC_PUSH(r->pool, &r->vacancies, (vacancy){choice->op, source->op, i, i});
    map_put(&r->numbers, value, choice);
  } else {
    add_number_result(r, source->op, source->position);
  }
  return map_get(&r->numbers, value);
}

static bool share_a_local_owner(releaser *r, ir_value *value, ir_value *other, const ir_block *block) {
  VEC_FOR_EACH (owner, owners_of(r->facts, value))
    if (owner_in(*owner, block) && may_be_owned_by(r->facts, other, *owner)) return true;
  return false;
}

static ir_value *build_if_equal(releaser *r, ir_builder *b, ir_value *x, ir_value *y, ir_value *if_equal,
                                ir_value *otherwise) {
  if (x == y || if_equal == otherwise) return if_equal;
  return made(r, build_select(b, made(r, build_cmpi(b, CMPI_EQ, x, y)), if_equal, otherwise));
}

/* A buffer that the block owns passes to the first value that receives it. */
static ir_value *number_handed_on(releaser *r, ir_op *terminator, int position) {
  ir_builder b = builder_before(terminator);
  ir_value *value = ir_operand(terminator, position),
           *first = number_of(r, receiver_of(terminator, position));
  for (int i = position; i-- > 0;)
    if (share_a_local_owner(r, value, ir_operand(terminator, i), b.block))
      first = build_if_equal(r, &b, owner_number(r, ir_operand(terminator, i)), owner_number(r, value),
                             number_of(r, receiver_of(terminator, i)), first);
  const ir_value_list *owners = owners_of(r->facts, value);
  bool is_always_local = true;
  VEC_FOR_EACH (owner, owners) is_always_local &= owner_in(*owner, b.block) != NULL;
  if (is_always_local) return first;
  ir_value *number = owner_number(r, value), *handed = number;
  VEC_FOR_EACH (owner, owners)
    if (owner_in(*owner, b.block))
      handed = build_if_equal(r, &b, number, number_of(r, *owner), first, handed);
  return handed;
}

static void fill_vacancies(releaser *r) {
  while (r->vacancies.count) {
    const vacancy v = r->vacancies.items[--r->vacancies.count];
    ir_set_operand(v.op, v.position,
                   ir_has_trait(v.op, TRAIT_TERMINATOR) ? number_handed_on(r, v.op, v.subject)
                                                        : owner_number(r, ir_operand(v.user, v.subject)));
  }
}

/* Releases */

static void note_uses(releaser *r, ir_op *op, ir_value *operand) {
  VEC_FOR_EACH (owner, owners_of(r->facts, operand))
    for (ir_op *user = op; *owner && user->opcode != OP_FUNC; user = ir_parent(user)) {
      const ir_value *local = owner_in(*owner, user->block);
      if (!local) continue;
      map_put(&r->last_uses, local, user);
      break;
    }
}

/* `condition` is NULL for true. */
static ir_value *build_and_compared(releaser *r, ir_builder *b, ir_value *condition, cmpi_predicate predicate,
                                    ir_value *value, const ir_value *owner) {
  return build_and(b, condition, build_cmpi(b, predicate, owner_number(r, value), number_of(r, owner)));
}

static void release(releaser *r, ir_value *value) {
  const ir_value *owner = as_owner(value);
  if (!may_be_owned_by(r->facts, value, owner) || !owner_in(as_owner(value), ir_value_block(value))) return;
  ir_op *last = map_get(&r->last_uses, value);
  const int handed_count = last && ir_has_trait(last, TRAIT_TERMINATOR) ? last->operand_count : 0;
  for (int i = 0; i < handed_count; i++)
    if (may_be_owned_by(r->facts, ir_operand(last, i), owner) &&
        (ir_operand(last, i) == value || owners_of(r->facts, ir_operand(last, i))->count == 1))
      return;
  ir_builder b = handed_count ? builder_before(last)
                 : last       ? builder_after(last)
                 : value->op  ? builder_after(value->op)
                              : builder_at_start(value->block);
  ir_value *condition = NULL;
  if (owners_of(r->facts, value)->count > 1)
    condition = build_and_compared(r, &b, NULL, CMPI_EQ, value, owner);
  for (int i = 0; i < handed_count; i++)
    if (may_be_owned_by(r->facts, ir_operand(last, i), owner))
      condition = build_and_compared(r, &b, condition, CMPI_NE, ir_operand(last, i), owner);
  if (condition) begin_if(&b, condition);
  if (value->type->kind == TYPE_TENSOR) {
    value = build_value(&b, OP_TO_MEMREF, buffer_type_of_any_layout(b.context, value->type), &value, 1);
    ir_set_int(value->op, KEY_READ_ONLY, 1);
  }
  build_op(&b, OP_DEALLOC, &value, 1);
  if (condition) end_region(&b);
}

static void collect_shaped(arena *pool, ir_value_list *list, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (ir_type_is_shaped(values[i]->type)) VEC_PUSH(pool, list, values[i]);
}

static void release_buffers(ownership *facts, ir_op *function) {
  arena *pool = facts->pool;
  releaser r = {.pool = pool, .facts = facts, .function = function};
  r.constants.pool = r.numbers.pool = r.last_uses.pool = pool;
  ir_value_list values = {0};
  IR_WALK (op, function) {
    for (int i = 0; i < op->operand_count; i++)
      if (ir_type_is_shaped(ir_operand(op, i)->type)) note_uses(&r, op, ir_operand(op, i));
    collect_shaped(pool, &values, op->results, op->result_count);
    for (int i = 0; i < op->region_count; i++)
      collect_shaped(pool, &values, op->regions[i]->arguments, op->regions[i]->argument_count);
  }
  VEC_FOR_EACH (value, &values) release(&r, *value);
  fill_vacancies(&r);
  for (size_t i = r.made.count; i-- > 0;)
    if (!r.made.items[i]->results[0]->uses) ir_erase(r.made.items[i]);
}

void deallocate_buffers(ir_op *module, const pass_options *options) {
  (void)options;
  if (!(ir_level_of(module) & LEVEL_SOURCE)) return; /* the memory plan frees those of an imported program */
  ownership *facts = ownership_create(module->context->arena);
  const ir_op_list functions = functions_callees_first(module);
  VEC_FOR_EACH (function, &functions) find_owners(facts, *function);
  VEC_FOR_EACH (function, &functions) release_buffers(facts, *function);
}
