/* Makes a slot whose tensor never changes shape an ordinary buffer, and works in that buffer where a copy to
 * or from it would do no more.
 *
 *   %s = tw.slot                                  %s = memref.alloc()
 *   tw.loop {                                     tw.loop {
 *     tw.fetch %s, %h                               tw.contract { ... %s ... store %g }
 *     tw.contract { ... %h ... store %g }    =>     tw.map { ... %g ... store %s }
 *     tw.map { ... %g ... store %next }           }
 *     tw.keep %s, %next
 *   }
 */
#include "midend/ir/host_flow.h"
#include "midend/passes.h"

typedef enum { TOUCH_NONE = 0, TOUCH_READS = 1, TOUCH_WRITES = 2 } touch;

typedef struct forwarder {
  hash_map positions; /* by op of the host level: its entry in a list of them */
} forwarder;

/* A block's ops that touch one buffer, at any depth. */
typedef struct touches {
  const ir_op *first, *last;
  unsigned kinds;
} touches;

static bool precedes(const forwarder *f, const ir_op *op, const ir_op *other) {
  return (ir_op **)map_get(&f->positions, op) < (ir_op **)map_get(&f->positions, other);
}

static unsigned kind_of(const ir_use *use) {
  const ir_op *op = use->op;
  if (op->opcode == OP_COPY) return use == op->operands ? TOUCH_READS : TOUCH_WRITES;
  if (op->opcode == OP_KEEP || op->opcode == OP_READ_SIZES || op->opcode == OP_LOAD) return TOUCH_READS;
  return TOUCH_READS | TOUCH_WRITES;
}

/* Between two ops of `block`, which are left out. NULL is that end of the block. */
static touches touches_between(const forwarder *f, const ir_value *buffer, const ir_block *block,
                               const ir_op *after, const ir_op *before) {
  touches found = {0};
  IR_FOR_EACH_USE (use, buffer) {
    const ir_op *op = ir_ancestor_in(use->op, block);
    if (!op || (after && !precedes(f, after, op)) || (before && !precedes(f, op, before))) continue;
    if (!found.first || precedes(f, op, found.first)) found.first = op;
    if (!found.last || precedes(f, found.last, op)) found.last = op;
    found.kinds |= kind_of(use);
  }
  return found;
}

static bool may_leave_between(const ir_op *from, const ir_op *to) {
  for (const ir_op *op = from; op != to; op = op->next)
    if (op->opcode == OP_LEAVE) return true;
  return false;
}

/* A buffer of the copy's own block, with no other name and no life outside that block but as a result. */
static bool is_private(const ir_value *buffer, const ir_op *copy) {
  if (!ir_defined_by(buffer, OP_ALLOC) || buffer->op->block != copy->block) return false;
  IR_FOR_EACH_USE (use, buffer)
    if (!ir_has_trait(use->op, TRAIT_READS | TRAIT_WRITES | TRAIT_INDEXED) && use->op->opcode != OP_RETURN)
      return false;
  return true;
}

static bool is_copy_to(const ir_op *op, const ir_value *buffer) {
  return op->opcode == OP_COPY && ir_operand(op, 1) == buffer;
}

static bool can_forward_fetch(const forwarder *f, const ir_op *copy) {
  const ir_value *home = ir_operand(copy, 0), *fetched = ir_operand(copy, 1);
  const touches own = touches_between(f, fetched, copy->block, copy, NULL);
  const touches later = touches_between(f, home, copy->block, copy, NULL);
  if (!own.last) return true;
  if (!(own.kinds & TOUCH_WRITES))
    return !(touches_between(f, home, copy->block, copy, own.last->next).kinds & TOUCH_WRITES);
  if (!later.first) return home->op->block == copy->block;
  /* It is written in place, so what the slot held must be of no more use. */
  return is_copy_to(later.first, home) && !precedes(f, later.first, own.last) &&
         !may_leave_between(copy, later.first);
}

static bool can_forward_keep(const forwarder *f, const ir_op *copy) {
  const ir_value *made = ir_operand(copy, 0), *home = ir_operand(copy, 1);
  const touches before = touches_between(f, made, copy->block, NULL, copy);
  const touches after = touches_between(f, made, copy->block, copy, NULL);
  if (!before.first || may_leave_between(before.first, copy) || after.kinds & TOUCH_WRITES) return false;
  if (touches_between(f, home, copy->block, before.first->previous, copy).first) return false;
  return !after.last || !(touches_between(f, home, copy->block, copy, after.last->next).kinds & TOUCH_WRITES);
}

static bool binds_a_size_of(const ir_op *root, const ir_type *type) {
  IR_WALK (op, root) {
    const ir_attr *symbols = symbols_bound_by(op);
    for (int i = 0; symbols && i < symbols->count; i++)
      for (int axis = 0; axis < type->rank; axis++)
        if (expr_depends_on(type->dims[axis], symbols->items[i]->expr)) return true;
  }
  return false;
}

/* The one type of all that passes through the slot, or NULL. */
static const ir_type *fixed_type(const ir_value *slot) {
  const ir_type *type = NULL;
  IR_FOR_EACH_USE (use, slot) {
    const ir_op *op = use->op;
    if ((op->opcode != OP_KEEP && op->opcode != OP_FETCH) || op->operand_count != 2 ||
        ir_get_int(op, KEY_APPENDS, 0) || ir_get_attr(op, KEY_OFFSET) ||
        (type && ir_operand(op, 1)->type != type))
      return NULL;
    type = ir_operand(op, 1)->type;
  }
  return type && type->kind == TYPE_MEMREF ? type : NULL;
}

static void make_buffer(forwarder *f, ir_op *slot, hash_map *homes) {
  const ir_type *type = fixed_type(slot->results[0]);
  const ir_op *first = touches_between(f, slot->results[0], slot->block, NULL, NULL).first;
  if (!type || binds_a_size_of(first, type)) return;
  /* As early as the buffer that is first kept, which may then be made in it. */
  const ir_op *source = first->opcode == OP_KEEP ? ir_defined_by(ir_operand(first, 1), OP_ALLOC) : NULL;
  ir_builder b = builder_before((ir_op *)(source && source->block == slot->block ? source : first));
  ir_value *home = build_allocation(&b, type);
  map_put(homes, home, home);
  IR_FOR_EACH_USE (use, slot->results[0]) {
    ir_op *op = use->op;
    ir_value *other = ir_operand(op, 1);
    const bool keeps = op->opcode == OP_KEEP;
    op->opcode = OP_COPY;
    ir_set_operand(op, keeps, home);
    ir_set_operand(op, !keeps, other);
    ir_set_string(op, KEY_REASON,
                  keeps ? "a loop or a branch passes on a value that it could not compute in place"
                        : "what a loop or a branch passes on is replaced while it is still read");
  }
  ir_erase(slot);
}

static void number_ops(forwarder *f, const ir_op_list *ops) {
  VEC_FOR_EACH (op, ops) map_put(&f->positions, *op, op);
}

/* `side` is the operand of the copies that a former slot must be. */
static void forward_copies(const forwarder *f, const ir_op_list *ops, const hash_map *homes, int side) {
  VEC_FOR_EACH (each, ops) {
    ir_op *copy = *each;
    if (copy->is_erased || copy->opcode != OP_COPY || !map_get(homes, ir_operand(copy, side))) continue;
    ir_value *home = ir_operand(copy, side), *other = ir_operand(copy, !side);
    if (other != home) {
      if (map_get(homes, other) || !is_private(other, copy)) continue;
      if (home->op->block == other->op->block && side && !precedes(f, home->op, other->op)) continue;
      if (!(side ? can_forward_keep : can_forward_fetch)(f, copy)) continue;
      ir_replace_op(other->op, home);
    }
    ir_erase(copy);
  }
}

void forward_slots(ir_op *module, const pass_options *options) {
  (void)options;
  const ir_op *entry = ir_entry_function(module);
  if (!entry) return;
  forwarder f = {.positions.pool = module->context->arena};
  hash_map homes = {.pool = module->context->arena};
  ir_op_list ops = collect_host_level(entry);
  number_ops(&f, &ops);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_SLOT) make_buffer(&f, *op, &homes);
  if (!homes.count) return;
  ops = collect_host_level(entry);
  number_ops(&f, &ops);
  forward_copies(&f, &ops, &homes, 0);
  forward_copies(&f, &ops, &homes, 1);
}
