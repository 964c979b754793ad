#include "midend/ir/ir.h"
#include "midend/ir/upstream.h"

#include "support/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

ir_op *ir_create_op(ir_context *context, ir_opcode opcode, const char *location) {
  ir_op *op = ARENA_NEW(context->arena, ir_op, 1);
  *op = (ir_op){.opcode = opcode, .context = context, .location = location};
  op->region_count = ir_info(opcode)->regions;
  if (op->region_count) op->regions = ARENA_NEW(context->arena, ir_block *, (size_t)op->region_count);
  for (int i = 0; i < op->region_count; i++) {
    op->regions[i] = ARENA_NEW(context->arena, ir_block, 1);
    op->regions[i]->parent = op;
  }
  return op;
}

/* An array holds at least the next power of two of its count, so it grows when the count is one. */
static void *make_room(arena *pool, void *items, int count, size_t size) {
  if (count & (count - 1)) return items;
  void *grown = arena_alloc(pool, count ? 2 * (size_t)count : 1, size);
  return count ? memcpy(grown, items, (size_t)count * size) : grown;
}

static ir_value *add_value(ir_context *context, ir_value ***values, int *count, ir_value value) {
  context->changes++;
  value.position = *count;
  value.id = context->next_value_id++;
  *values = make_room(context->arena, *values, *count, sizeof(ir_value *));
  return (*values)[(*count)++] = arena_copy(context->arena, &value, sizeof value);
}

static void remove_value(ir_context *context, ir_value **values, int *count, int position) {
  context->changes++;
  for (int i = position + 1; i < *count; i++) {
    values[i - 1] = values[i];
    values[i - 1]->position = i - 1;
  }
  --*count;
}

ir_value *ir_add_result(ir_op *op, const ir_type *type) {
  return add_value(op->context, &op->results, &op->result_count, (ir_value){.type = type, .op = op});
}

void ir_remove_result(ir_op *op, int position) {
  remove_value(op->context, op->results, &op->result_count, position);
}

ir_value *ir_add_argument(ir_block *block, const ir_type *type) {
  return add_value(block->parent->context, &block->arguments, &block->argument_count,
                   (ir_value){.type = type, .block = block});
}

void ir_remove_argument(ir_block *block, int position) {
  remove_value(block->parent->context, block->arguments, &block->argument_count, position);
}

void ir_set_type(ir_value *value, const ir_type *type) {
  (value->op ? value->op : value->block->parent)->context->changes++;
  value->type = type;
}

static void unlink_use(ir_use *use) {
  if (!use->link) return;
  *use->link = use->next;
  if (use->next) use->next->link = use->link;
  use->link = NULL;
}

static void link_use(ir_use *use, ir_op *op, ir_value *value) {
  op->context->changes++;
  *use = (ir_use){.value = value, .op = op, .next = value->uses, .link = &value->uses};
  if (use->next) use->next->link = &use->next;
  value->uses = use;
}

void ir_set_operand(ir_op *op, int position, ir_value *value) {
  unlink_use(&op->operands[position]);
  link_use(&op->operands[position], op, value);
}

void ir_splice_operands(ir_op *op, int position, int removed, ir_value *const *values, int count) {
  ir_use *old = op->operands;
  op->context->changes++;
  for (int i = 0; i < op->operand_count; i++) unlink_use(&old[i]);
  op->operand_count += count - removed;
  op->operands = ARENA_NEW(op->context->arena, ir_use, (size_t)op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    ir_value *value = i < position           ? old[i].value
                      : i < position + count ? values[i - position]
                                             : old[i - count + removed].value;
    link_use(&op->operands[i], op, value);
  }
}

void ir_add_operand(ir_op *op, ir_value *value) { ir_splice_operands(op, op->operand_count, 0, &value, 1); }

void ir_replace_uses(ir_value *value, ir_value *replacement) {
  while (value != replacement && value->uses) {
    ir_use *use = value->uses;
    unlink_use(use);
    link_use(use, use->op, replacement);
  }
}

static void detach(ir_op *op) {
  op->context->changes++;
  if (!op->block) return;
  *(op->previous ? &op->previous->next : &op->block->first) = op->next;
  *(op->next ? &op->next->previous : &op->block->last) = op->previous;
  op->block = NULL;
}

void ir_insert(ir_op *op, ir_block *block, ir_op *before) {
  if (op == before) return;
  detach(op);
  op->block = block;
  op->next = before;
  op->previous = before ? before->previous : block->last;
  *(op->previous ? &op->previous->next : &block->first) = op;
  *(before ? &before->previous : &block->last) = op;
}

void ir_erase(ir_op *op) {
  IR_WALK (nested, op) {
    nested->is_erased = true;
    for (int i = 0; i < nested->operand_count; i++) unlink_use(&nested->operands[i]);
  }
  detach(op);
}

void ir_append_item(ir_op *op, ir_key list, const ir_attr *item) {
  const ir_attr *before = ir_get_attr(op, list);
  const int count = before && before->kind == ATTR_ARRAY ? before->count : 0;
  const ir_attr **items = ARENA_NEW(op->context->arena, const ir_attr *, (size_t)count + 1);
  for (int i = 0; i < count; i++) items[i] = before->items[i];
  items[count] = item;
  ir_set_attr(op, list, attr_array(op->context, items, count + 1));
}

void ir_replace_results(ir_op *op, ir_value *const *values) {
  for (int i = 0; i < op->result_count; i++) ir_replace_uses(op->results[i], values[i]);
  ir_erase(op);
}

void ir_replace_op(ir_op *op, ir_value *replacement) {
  ir_replace_uses(op->results[0], replacement);
  ir_erase(op);
}

const ir_attr *ir_get_named_attr(const ir_op *op, const char *name) {
  for (int i = 0; i < op->attr_count; i++)
    if (strcmp(op->attrs[i].name, name) == 0) return op->attrs[i].value;
  return NULL;
}

void ir_copy_attr(ir_op *op, ir_named_attr attr) {
  const char *name = attr.name;
  const ir_attr *value = attr.value;
  op->context->changes += op->opcode != OP_MODULE;
  int at = 0;
  while (at < op->attr_count && strcmp(op->attrs[at].name, name) < 0) at++;
  bool is_present = at < op->attr_count && strcmp(op->attrs[at].name, name) == 0;
  if (is_present && !value) {
    op->attr_count--;
    memmove(op->attrs + at, op->attrs + at + 1, (size_t)(op->attr_count - at) * sizeof(ir_named_attr));
  } else if (!is_present && value) {
    op->attrs = make_room(op->context->arena, op->attrs, op->attr_count, sizeof(ir_named_attr));
    memmove(op->attrs + at + 1, op->attrs + at, (size_t)(op->attr_count - at) * sizeof(ir_named_attr));
    op->attr_count++;
  }
  if (value) op->attrs[at] = attr;
}

void ir_set_named_attr(ir_op *op, const char *name, const ir_attr *value) {
  ir_copy_attr(op, (ir_named_attr){ir_key_named(name), name, value});
}

void ir_set_attr(ir_op *op, ir_key key, const ir_attr *value) {
  ir_copy_attr(op, (ir_named_attr){key, ir_key_names[key], value});
}

int64_t ir_get_int(const ir_op *op, ir_key key, int64_t if_absent) {
  const ir_attr *attr = ir_get_attr(op, key);
  return attr && attr->kind == ATTR_INT ? attr->integer : if_absent;
}

void ir_set_int(ir_op *op, ir_key key, int64_t value) { ir_set_attr(op, key, attr_int(op->context, value)); }

const expr *ir_get_expr(const ir_op *op, ir_key key) {
  const ir_attr *attr = ir_get_attr(op, key);
  return attr && attr->kind == ATTR_EXPR ? attr->expr : NULL;
}

void ir_set_expr(ir_op *op, ir_key key, const expr *value) {
  ir_set_attr(op, key, value ? attr_expr(op->context, value) : NULL);
}

const char *ir_get_string(const ir_op *op, ir_key key) {
  const ir_attr *attr = ir_get_attr(op, key);
  return attr && (attr->kind == ATTR_STRING || attr->kind == ATTR_NAME) ? attr->string : NULL;
}

void ir_set_string(ir_op *op, ir_key key, const char *value) {
  ir_set_attr(op, key, attr_string(op->context, value));
}

int ir_get_exprs(const ir_op *op, ir_key key, const expr **out_values) {
  const ir_attr *array = ir_get_attr(op, key);
  if (!array) return 0;
  for (int i = 0; i < array->count; i++) out_values[i] = array->items[i]->expr;
  return array->count;
}

void ir_set_exprs(ir_op *op, ir_key key, const expr *const *values, int count) {
  ir_set_attr(op, key, attr_exprs(op->context, values, count));
}

const char *written_name(const ir_op *op) {
  const char *name = ir_has_trait(op, TRAIT_STRUCTURED) ? ir_get_string(op, KEY_NAME) : NULL;
  return name ? name : ir_op_name(op);
}

ir_opcode ir_terminator_of(const ir_block *region) {
  switch (region->parent->opcode) {
  case OP_FUNC: return OP_RETURN;
  case OP_KERNEL: return OP_KERNEL_RETURN;
  case OP_FOR:
  case OP_IF: return OP_SCF_YIELD;
  default: return ir_is_upstream(region->parent) ? upstream_terminator(region) : OP_YIELD;
  }
}

unsigned ir_traits(const ir_op *op) {
  return ir_info(op->opcode)->traits | (ir_is_upstream(op) ? upstream_traits(op) : 0);
}

unsigned ir_nested_traits(const ir_op *op) {
  unsigned traits = 0;
  IR_WALK (nested, op) traits |= ir_traits(nested);
  return traits & ~(unsigned)TRAIT_TERMINATOR;
}

ir_op *ir_ancestor_in(const ir_op *op, const ir_block *block) {
  while (op && op->block != block) op = ir_parent(op);
  return (ir_op *)op;
}

ir_op *ir_enclosing(const ir_op *op, ir_opcode opcode) {
  while (op && op->opcode != opcode) op = ir_parent(op);
  return (ir_op *)op;
}

bool ir_is_inside(const ir_value *value, const ir_op *op) {
  const ir_block *block = ir_value_block(value);
  const ir_op *owner = block ? block->parent : NULL;
  while (owner && owner != op) owner = ir_parent(owner);
  return owner != NULL;
}

bool ir_holds(const ir_op *root, ir_opcode opcode) {
  IR_WALK (op, root)
    if (op->opcode == opcode) return true;
  return false;
}

ir_op *ir_entry_function(const ir_op *module) {
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode == OP_FUNC) return function;
  return NULL;
}

ir_op *ir_find_function(const ir_op *module, const char *name) {
  IR_FOR_EACH_OP (function, module->regions[0]) {
    const char *own = ir_get_string(function, KEY_SYM_NAME);
    if (own && strcmp(own, name) == 0) return function;
  }
  return NULL;
}

static ir_op *first_op_from(const ir_op *op, int region) {
  for (; region < op->region_count; region++)
    if (op->regions[region]->first) return op->regions[region]->first;
  return NULL;
}

ir_op *ir_walk_in_or_out(const ir_op *op, const ir_op *root) {
  ir_op *next = first_op_from(op, 0);
  while (!next && op != root) {
    if (op->next) return op->next;
    const ir_block *finished = op->block;
    op = finished->parent;
    int region = 0;
    while (op->regions[region] != finished) region++;
    next = first_op_from(op, region + 1);
  }
  return next;
}

ir_op_list ir_collect(ir_op *root) {
  ir_context *context = root->context;
  struct ir_walk_memo *walk = &context->last_walk;
  if (!walk->ops.count || walk->ops.items[0] != root || walk->changes != context->changes) {
    walk->ops.count = 0;
    IR_WALK (op, root) VEC_PUSH(context->arena, &walk->ops, op);
    walk->changes = context->changes;
  }
  const size_t count = walk->ops.count;
  return (ir_op_list){arena_copy(context->arena, walk->ops.items, count * sizeof(ir_op *)), count, count};
}

static void renumber_values(ir_context *context, ir_value **values, int count) {
  for (int i = 0; i < count; i++) {
    values[i]->id = context->next_value_id++;
    values[i]->variable = NULL;
  }
}

void ir_renumber(ir_op *root) {
  if (root->opcode == OP_MODULE) expr_forget_values(&root->context->exprs);
  for (int i = 0; i < root->region_count; i++) {
    renumber_values(root->context, root->regions[i]->arguments, root->regions[i]->argument_count);
    IR_FOR_EACH_OP (op, root->regions[i]) ir_renumber(op);
  }
  renumber_values(root->context, root->results, root->result_count);
}

void ir_fail(const ir_op *op, tw_status status, const char *format, ...) {
  char message[TW_MAX_MESSAGE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  if (op->line && !op->location)
    arena_fail(op->context->arena, status, "%s:%d:%d: %s", op->context->source_path, op->line, op->column,
               message);
  if (op->location)
    arena_refuse(op->context->arena, status, (refusal){.node = op->location}, "node '%s': %s", op->location,
                 message);
  arena_fail(op->context->arena, status, "%s", message);
}
