#include "midend/ir/fingerprint.h"

#include "midend/ir/core_ops.h"

#include <string.h>

typedef enum { TAG_SEEN, TAG_CONSTANT, TAG_COMPUTED, TAG_CAPTURED, TAG_DESTINATION, TAG_MOVABLE } value_tag;

static void add_op(ir_fingerprinter *printer, const ir_op *op, const ir_op *root);

bool ir_is_recomputable(const ir_value *value) {
  const ir_op *op = value->op;
  if (!op || ir_type_is_shaped(value->type)) return false;
  return op->opcode == OP_CONSTANT || op->opcode == OP_INDEX || ir_has_trait(op, TRAIT_ELEMENTWISE);
}

static bool is_address(const ir_use *use) {
  const ir_op *op = use->op;
  return (op->opcode == OP_LOAD || op->opcode == OP_STORE) &&
         use - op->operands > ir_info(op->opcode)->target;
}

static bool only_gives_addresses(const ir_op *op) {
  if (op->opcode != OP_INDEX) return false;
  IR_FOR_EACH_USE (use, op->results[0])
    if (!is_address(use)) return false;
  return true;
}

bool ir_is_movable_index(const ir_use *use) {
  const ir_op *source = use->value->op;
  return source && is_address(use) && (source->opcode == OP_CONSTANT || only_gives_addresses(source));
}

static void add_number(ir_fingerprinter *printer, size_t number) {
  uint32_t word = (uint32_t)number;
  text_append(&printer->bytes, &word, sizeof word);
}

/* Types and attributes are interned, so an address stands for the whole of one. */
static void add_address(ir_fingerprinter *printer, const void *address) {
  text_append(&printer->bytes, &address, sizeof address);
}

static void add_string(ir_fingerprinter *printer, const char *string) {
  text_append(&printer->bytes, string, strlen(string) + 1);
}

static void add_expr(ir_fingerprinter *printer, const expr *e);

/* Passes see nothing of a symbol or a name but these facts. */
static void add_size(ir_fingerprinter *printer, const expr *size) {
  size_t position = 0;
  while (position < printer->sizes.count && printer->sizes.items[position] != size) position++;
  add_number(printer, position);
  if (position < printer->sizes.count) return;
  VEC_PUSH(printer->bytes.pool, &printer->sizes, size);
  const int64_t facts[] = {size->min, size->max, size->divisor, expr_estimate(size), !size->variable->limit};
  text_append(&printer->bytes, facts, sizeof facts);
  if (size->variable->limit) add_expr(printer, size->variable->limit);
}

static void add_expr(ir_fingerprinter *printer, const expr *e) {
  const bool is_size = e->variable && e->is_size;
  add_number(printer, is_size ? EXPR_NAMED : e->kind);
  if (is_size) {
    add_size(printer, e);
  } else if (!e->count) {
    add_address(printer, e);
  } else {
    add_number(printer, (size_t)e->count);
    if (e->kind == EXPR_SUM) {
      text_append(&printer->bytes, &e->constant, sizeof e->constant);
      text_append(&printer->bytes, e->coefficients, (size_t)e->count * sizeof *e->coefficients);
    }
    for (int i = 0; i < e->count; i++) add_expr(printer, e->operands[i]);
  }
}

static void add_type(ir_fingerprinter *printer, const ir_type *type) {
  if (!printer->renames_sizes || !ir_type_is_shaped(type)) {
    add_address(printer, type);
    return;
  }
  add_address(printer, NULL);
  const int parts[] = {type->kind, type->element, type->rank, type->space};
  text_append(&printer->bytes, parts, sizeof parts);
  add_expr(printer, type->offset);
  for (int i = 0; i < type->rank; i++) {
    add_expr(printer, type->dims[i]);
    add_expr(printer, type->strides[i]);
  }
}

static void add_attr(ir_fingerprinter *printer, const ir_attr *attr) {
  if (!printer->renames_sizes || (attr->kind != ATTR_EXPR && attr->kind != ATTR_ARRAY)) {
    add_address(printer, attr);
    return;
  }
  add_address(printer, NULL);
  add_number(printer, attr->kind == ATTR_EXPR ? 0 : 1 + (size_t)attr->count);
  if (attr->kind == ATTR_EXPR) add_expr(printer, attr->expr);
  for (int i = 0; attr->kind == ATTR_ARRAY && i < attr->count; i++) add_attr(printer, attr->items[i]);
}

/* Numbers keep rising from call to call, which makes the entries of earlier calls stale. */
static void define(ir_fingerprinter *printer, const ir_value *value) {
  size_t *number = map_get(&printer->numbers, value);
  if (!number) map_put(&printer->numbers, value, number = ARENA_NEW(printer->numbers.pool, size_t, 1));
  *number = printer->next_number++;
  add_type(printer, value->type);
}

static void add_operand(ir_fingerprinter *printer, ir_value *value, const ir_op *root) {
  const size_t *number = map_get(&printer->numbers, value);
  if (number && *number >= printer->first_number) {
    add_number(printer, TAG_SEEN);
    add_number(printer, *number - printer->first_number);
  } else if (ir_defined_by(value, OP_CONSTANT)) {
    add_number(printer, TAG_CONSTANT);
    add_address(printer, ir_get_attr(value->op, KEY_VALUE));
    add_address(printer, value->type);
    if (!ir_type_is_shaped(value->type)) return;
    define(printer, value);
    VEC_PUSH(root->context->arena, &printer->captures, value);
  } else if (printer->rule != CAPTURE_BY_IDENTITY && ir_is_recomputable(value)) {
    add_number(printer, TAG_COMPUTED);
    add_op(printer, value->op, root);
  } else {
    add_number(printer, TAG_CAPTURED);
    if (printer->rule != CAPTURE_BY_POSITION) add_address(printer, value);
    define(printer, value);
    VEC_PUSH(root->context->arena, &printer->captures, value);
  }
}

static void add_movable_index(ir_fingerprinter *printer, const ir_op *index, const ir_op *root) {
  const expr *e = index->opcode == OP_INDEX ? ir_get_expr(index, KEY_VALUE) : NULL;
  add_number(printer, TAG_MOVABLE);
  add_address(printer, e ? expr_sub(e, ir_int(root->context, e->constant)) : NULL);
  for (int i = 0; i < index->operand_count; i++) add_operand(printer, ir_operand(index, i), root);
}

static bool is_spelled_where_used(const ir_fingerprinter *printer, const ir_op *op) {
  if (op->opcode == OP_CONSTANT) return !ir_type_is_shaped(op->results[0]->type);
  return printer->omits_offsets && only_gives_addresses(op);
}

static void add_operands(ir_fingerprinter *printer, const ir_op *op, const ir_op *root) {
  if (ir_has_trait(op, TRAIT_CORE)) {
    for (int i = 0; core_updates(op) && i < op->operand_count; i++)
      if (ir_defined_by(ir_operand(op, i), OP_EMPTY))
        add_number(printer, TAG_DESTINATION);
      else
        add_operand(printer, ir_operand(op, i), root);
    return;
  }
  bool names_result = (op->opcode == OP_WRITE || op->opcode == OP_READ) && op != root;
  const ir_value *written = names_result ? core_result_of(op) : NULL;
  add_number(printer, (size_t)op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    if (written && i == ir_info(op->opcode)->target) {
      add_number(printer, TAG_DESTINATION);
      add_number(printer, (size_t)written->position);
    } else if (printer->omits_offsets && ir_is_movable_index(&op->operands[i])) {
      add_movable_index(printer, ir_operand(op, i)->op, root);
    } else {
      add_operand(printer, ir_operand(op, i), root);
    }
  }
}

static void add_op(ir_fingerprinter *printer, const ir_op *op, const ir_op *root) {
  add_number(printer, op->opcode);
  add_number(printer, (size_t)op->attr_count);
  for (int i = 0; i < op->attr_count; i++) {
    add_string(printer, op->attrs[i].name);
    add_attr(printer, op->attrs[i].value);
  }
  if (op->opcode == OP_CHECKED_INDEX && printer->rule == CAPTURE_BY_POSITION)
    add_string(printer, op->location ? op->location : "");
  add_operands(printer, op, root);
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *region = op->regions[r];
    add_number(printer, (size_t)region->argument_count);
    for (int i = 0; i < region->argument_count; i++) define(printer, region->arguments[i]);
    IR_FOR_EACH_OP (nested, region)
      if (!is_spelled_where_used(printer, nested)) add_op(printer, nested, root);
    add_number(printer, OP_COUNT);
  }
  add_number(printer, (size_t)op->result_count);
  for (int i = 0; i < op->result_count; i++) define(printer, op->results[i]);
}

byte_span ir_fingerprint(ir_fingerprinter *printer, const ir_op *op) {
  printer->bytes.pool = printer->numbers.pool = op->context->arena;
  printer->bytes.length = printer->captures.count = printer->sizes.count = 0;
  printer->first_number = printer->next_number;
  add_op(printer, op, op);
  return (byte_span){(const uint8_t *)printer->bytes.data, printer->bytes.length};
}
