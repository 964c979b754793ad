#include "midend/tensor/region_facts.h"

#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/index.h"

enum { COSTLY_INSTRUCTIONS = 12, COSTLY_CODE_SIZE = 24, MAX_COMPOSED_INDEX_SIZE = 512 };

static void count_index_use(const expr *variable, void *count) {
  *(int *)count += variable->variable->kind != VARIABLE_SYMBOL;
}

static void note_symbol(const expr *variable, void *is_constant) {
  if (variable->variable->kind == VARIABLE_SYMBOL) *(bool *)is_constant = false;
}

static bool is_index_logic(const ir_op *op) {
  ir_element operand = ir_operand(op, op->operand_count - 1)->type->element;
  return operand == ELEMENT_INDEX || (operand == ELEMENT_I1 && op->opcode == OP_ANDI);
}

int op_code_size(const ir_op *op) { return ir_has_trait(op, TRAIT_COSTLY) ? COSTLY_CODE_SIZE : 1; }

static void note_op(region_facts *facts, const ir_op *op) {
  facts->size += op_code_size(op);
  facts->has_branch |= op->opcode == OP_IF;
  facts->has_reduction |= op->opcode == OP_REDUCE || op->opcode == OP_FOR;
  facts->has_check |= op->opcode == OP_CHECKED_INDEX;
  if (op->opcode == OP_INDEX) {
    const expr *e = ir_get_expr(op, KEY_VALUE);
    if (e->nodes > facts->index_size) facts->index_size = e->nodes;
    int uses = 0;
    expr_visit_variables(e, count_index_use, &uses);
    if (uses > facts->index_uses) facts->index_uses = uses;
    expr_visit_variables(e, note_symbol, &facts->is_constant);
  } else if (op->opcode == OP_EXTRACT || op->opcode == OP_LOAD) {
    facts->reads++;
    facts->is_constant &= ir_defined_by(access_target(op), OP_CONSTANT) != NULL;
  } else if (ir_has_trait(op, TRAIT_ELEMENTWISE) && !is_index_logic(op)) {
    facts->arithmetic += ir_has_trait(op, TRAIT_COSTLY) ? COSTLY_INSTRUCTIONS : 1;
  }
}

region_facts region_facts_of(const ir_block *region) {
  region_facts facts = {.is_constant = true};
  IR_FOR_EACH_OP (top, region)
    IR_WALK (op, top) note_op(&facts, op);
  return facts;
}

const ir_op *main_access(const ir_block *region, ir_opcode opcode) {
  const ir_op *largest = NULL;
  int64_t most = -1;
  IR_FOR_EACH_OP (top, region)
    IR_WALK (op, top) {
      if ((op->opcode == OP_EXTRACT ? OP_LOAD : op->opcode) != opcode) continue;
      int64_t elements = expr_estimate(ir_type_element_count(access_target(op)->type));
      if (elements > most) largest = op, most = elements;
    }
  return largest;
}

bool indices_stay_small(const region_facts *facts, const expr *const *indices, int count) {
  for (int i = 0; i < count; i++) {
    int64_t growth = (int64_t)facts->index_uses * (indices[i]->nodes - 1);
    if (growth && facts->index_size + growth > MAX_COMPOSED_INDEX_SIZE) return false;
  }
  return true;
}

ir_op *pointwise_write(const ir_op *op) {
  if (!op || op->opcode != OP_MAP || op->result_count != 1 || core_updates(op)) return NULL;
  ir_op *write = core_only_write(op->results[0]);
  const ir_block *body = op->regions[0];
  const expr *indices[IR_MAX_RANK], *extents[IR_MAX_RANK];
  if (!write || write->block != body || access_indices(write, indices) != core_extents(body, extents))
    return NULL;
  for (int i = 0; i < body->argument_count; i++)
    if (indices[i] != index_expr(body->arguments[i]) || extents[i] != op->results[0]->type->dims[i])
      return NULL;
  return write;
}

ir_op *pointwise_store(const ir_op *map) {
  const ir_block *body = map->regions[0];
  ir_op *store = NULL;
  IR_WALK (op, map) {
    if (!ir_has_trait(op, TRAIT_WRITES)) continue;
    if (store || op->opcode != OP_STORE || op->block != body) return NULL;
    store = op;
  }
  if (!store || core_updates(map) || access_target(store)->type->rank != body->argument_count) return NULL;
  const expr *indices[IR_MAX_RANK], *extents[IR_MAX_RANK];
  access_indices(store, indices);
  for (int i = core_extents(body, extents); i-- > 0;)
    if (indices[i] != index_expr(body->arguments[i]) || extents[i] != access_target(store)->type->dims[i])
      return NULL;
  return store;
}

ir_value *inline_element(ir_builder *b, const ir_op *map, const expr *const *indices) {
  const ir_block *body = map->regions[0];
  ir_mapping mapping = {.pool = b->context->arena};
  for (int i = 0; i < body->argument_count; i++)
    map_put(&mapping, body->arguments[i], build_index(b, indices[i]));
  ir_value *element = NULL;
  for (const ir_op *op = body->first; op != body->last; op = op->next) {
    if (op->opcode == OP_WRITE)
      element = ir_mapped(&mapping, ir_operand(op, 0));
    else
      ir_clone(b, op, &mapping);
  }
  return element;
}

ir_op *enclosing_core_op(const ir_op *op) {
  ir_op *parent = ir_parent(op);
  while (parent && !ir_has_trait(parent, TRAIT_CORE)) parent = ir_parent(parent);
  return parent;
}

bool same_indices(const ir_op *access, const ir_op *other) {
  const expr *own[IR_MAX_RANK], *others[IR_MAX_RANK];
  int rank = access_indices(access, own);
  if (access_indices(other, others) != rank) return false;
  for (int i = 0; i < rank; i++)
    if (own[i] != others[i]) return false;
  return true;
}

/* The common case needs no division, whatever the sizes. */
static bool invert_permutation(const ir_op *access, const ir_block *region, const expr *const *element,
                               const expr **out_indices) {
  const expr *indices[IR_MAX_RANK], *extents[IR_MAX_RANK];
  const ir_type *type = access_target(access)->type;
  int rank = access_indices(access, indices), count = core_extents(region, extents);
  for (int i = 0; i < count; i++) out_indices[i] = expr_is(extents[i], 1) ? ir_int(access->context, 0) : NULL;
  for (int i = 0; i < rank; i++) {
    if (expr_is(type->dims[i], 1)) continue;
    const ir_value *index = index_value_of(indices[i]);
    if (!index || index->block != region || out_indices[index->position] ||
        extents[index->position] != type->dims[i])
      return false;
    out_indices[index->position] = element[i];
  }
  for (int i = 0; i < count; i++)
    if (!out_indices[i]) return false;
  return true;
}

bool invert_access(const ir_op *access, const ir_block *region, const expr *const *element,
                   const expr **out_indices) {
  if (invert_permutation(access, region, element, out_indices)) return true;
  const ir_type *type = access_target(access)->type;
  const expr *extents[IR_MAX_RANK], *sorted[IR_MAX_RANK], *digits[IR_MAX_RANK], *rest = access_offset(access);
  int count = core_extents(region, extents), order[IR_MAX_RANK];
  bool is_placed[IR_MAX_RANK] = {false};
  const expr *stride = ir_int(access->context, 1);
  for (int slot = count - 1; slot >= 0; slot--) {
    int next = 0;
    while (next < count &&
           (is_placed[next] ||
            (!expr_is(extents[next], 1) && expr_stride(rest, index_expr(region->arguments[next])) != stride)))
      next++;
    if (next == count) return false;
    is_placed[next] = true;
    order[slot] = next;
    sorted[slot] = extents[next];
    rest = expr_sub(rest, expr_mul(stride, index_expr(region->arguments[next])));
    stride = expr_mul(stride, extents[next]);
  }
  if (!expr_is(rest, 0) || stride != ir_type_element_count(type)) return false;
  expr_delinearize(expr_linearize(rest->pool, element, type->dims, type->rank), sorted, count, digits);
  for (int slot = 0; slot < count; slot++) out_indices[order[slot]] = digits[slot];
  return true;
}

bool reads_elements_once(const ir_block *lhs) {
  const expr *extents[IR_MAX_RANK];
  const ir_op *read = largest_read(lhs);
  const expr *points = expr_product(&lhs->parent->context->exprs, extents, core_extents(lhs, extents));
  return read && expr_estimate(points) <= expr_estimate(ir_type_element_count(access_target(read)->type));
}
