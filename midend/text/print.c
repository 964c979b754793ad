/* Prints ops. One that fails the verifier is printed in the generic form, which assumes nothing. */
#include "midend/ir/carried.h"
#include "midend/ir/functions.h"
#include "midend/ir/verify.h"
#include "midend/text/number.h"
#include "midend/text/printer.h"
#include "midend/text/syntax.h"
#include "midend/text/text_form.h"

#include <string.h>

static void new_line(printer *p) {
  add(p, "\n");
  for (int i = 0; i < p->depth; i++) text_append(p->out, "  ", 2);
}

static void print_number_of(printer *p, const void *key, uintptr_t *counter) {
  uintptr_t number = (uintptr_t)map_get(&p->numbers, key);
  if (!number) {
    number = ++*counter;
    map_put(&p->numbers, key, (const void *)number); /* NOLINT(performance-no-int-to-ptr) */
  }
  number_print_integer(p->out, (int64_t)number - 1);
}

void print_value(printer *p, const ir_value *value) {
  add(p, value->op ? "%" : "%arg");
  if (value->op)
    print_number_of(p, value->op, &p->result_count);
  else
    print_number_of(p, value, &p->argument_count);
  if (value->op && value->op->result_count > 1) text_format(p->out, "#%d", value->position);
}

void print_operands(printer *p, const ir_op *op, int first, int end) {
  for (int i = first; i < end; i++) {
    if (i > first) add(p, ", ");
    print_value(p, ir_operand(op, i));
  }
}

static void print_operand_types(printer *p, const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    if (i) add(p, ", ");
    print_type(p, ir_operand(op, i)->type);
  }
}

void print_typed_range(printer *p, const ir_op *op, int first, int end) {
  print_operands(p, op, first, end);
  for (int i = first; i < end; i++) {
    add(p, i > first ? ", " : " : ");
    print_type(p, ir_operand(op, i)->type);
  }
}

void print_result_types(printer *p, const ir_op *op, const char *before, const char *after) {
  for (int i = 0; i < op->result_count; i++) {
    add(p, i ? ", " : before);
    print_type(p, op->results[i]->type);
  }
  if (op->result_count) add(p, after);
}

void print_arguments(printer *p, const ir_block *block, bool hides_index_type) {
  add(p, "(");
  for (int i = 0; i < block->argument_count; i++) {
    const ir_type *type = block->arguments[i]->type;
    if (i) add(p, ", ");
    print_value(p, block->arguments[i]);
    if (hides_index_type && type->kind == TYPE_SCALAR && type->element == ELEMENT_INDEX) continue;
    add(p, ": ");
    print_type(p, type);
    if (is_unwritable_argument(block->arguments[i])) add(p, " {bufferization.writable = false}");
  }
  add(p, ")");
}

void print_signature(printer *p, const ir_op *op) {
  add(p, " : (");
  print_operand_types(p, op);
  add(p, op->result_count == 1 ? ") -> " : ") -> (");
  print_result_types(p, op, "", "");
  if (op->result_count != 1) add(p, ")");
}

void print_carried(printer *p, const ir_op *loop, const char *lead) {
  for (int i = 0; i < carried_count(loop); i++) {
    add(p, i ? ", " : lead);
    print_value(p, carried_argument(loop, i));
    add(p, " = ");
    print_value(p, ir_operand(loop, carried_initial_position(loop, i)));
  }
  if (carried_count(loop)) add(p, ")");
}

static void print_op(printer *p, const ir_op *op);

static bool has_parents_location(const ir_op *op) {
  const char *inherited = ir_parent(op) ? ir_parent(op)->location : NULL;
  return op->location == inherited || (op->location && inherited && strcmp(op->location, inherited) == 0);
}

static bool is_implicit(const ir_op *op) {
  return (!op->location || has_parents_location(op)) && !op->next && !op->operand_count &&
         !op->result_count && !op->attr_count && op->opcode == syntax_implicit_terminator(op->block);
}

static void open_brace(printer *p) {
  add(p, " {");
  p->depth++;
}

static void close_brace(printer *p) {
  p->depth--;
  new_line(p);
  add(p, "}");
}

void print_region(printer *p, const ir_block *block) {
  open_brace(p);
  for (const ir_op *op = block->first; op && !is_implicit(op); op = op->next) {
    new_line(p);
    print_op(p, op);
  }
  close_brace(p);
}

static void print_labelled_block(printer *p, const ir_block *block) {
  new_line(p);
  add(p, "^bb0");
  print_arguments(p, block, false);
  add(p, ":");
  p->depth++;
  IR_FOR_EACH_OP (nested, block) {
    new_line(p);
    print_op(p, nested);
  }
  close_brace(p);
}

void print_labelled_region(printer *p, const ir_block *block) {
  add(p, " {");
  print_labelled_block(p, block);
}

void print_flags(printer *p, const ir_op *op) {
  for (const ir_key *flag = upstream_flags(op->opcode); *flag; flag++)
    if (ir_get_int(op, *flag, 0)) text_format(p->out, " %s", ir_key_names[*flag]);
}

static void print_generic(printer *p, const ir_op *op) {
  print_string(p, ir_op_name(op));
  add(p, "(");
  print_operands(p, op, 0, op->operand_count);
  add(p, ")");
  for (int r = 0; r < op->region_count; r++) {
    add(p, r ? ", {" : " ({");
    print_labelled_block(p, op->regions[r]);
  }
  if (op->region_count) add(p, ")");
  print_attr_dict(p, op, " ", NULL);
  print_signature(p, op);
}

static void print_formatted(printer *p, const ir_op *op, op_syntax syntax) {
  const ir_attr *attr = syntax.inline_attr ? ir_get_attr(op, syntax.inline_attr) : NULL;
  const ir_type *named[SYNTAX_NAMED_OPERANDS] = {0};
  int named_count = 0, next = 0;
  for (const char *at = syntax.format; *at; at++) {
    if (*at != '$') {
      text_append(p->out, at, 1);
      continue;
    }
    switch (*++at) {
    case 'v':
      named[named_count++] = ir_operand(op, next)->type;
      print_value(p, ir_operand(op, next++));
      break;
    case 'i':
      print_operands(p, op, next, next + ir_operand(op, next - 1)->type->rank);
      next += ir_operand(op, next - 1)->type->rank;
      break;
    case '*': print_operands(p, op, next, op->operand_count); break;
    case 'o':
      if (next == op->operand_count) break;
      add(p, " (");
      print_operands(p, op, next, op->operand_count);
      add(p, ")");
      break;
    case 'a':
      print_flags(p, op);
      print_attr_dict(p, op, " ",
                      syntax.inline_attr ? (ir_key[]){syntax.inline_attr, KEY_NONE}
                                         : upstream_flags(op->opcode));
      break;
    case 'd':
    case 'n': print_attr(p, attr, true); break;
    case 'p': add(p, syntax_predicates(op->opcode)[ir_get_int(op, syntax.inline_attr, 0)]); break;
    case 'k': print_constant(p, attr, op->results[0]->type); break;
    case 'r': print_type(p, op->results[0]->type); break;
    case 'c':
      if (ir_operand(op, 0)->type->kind == TYPE_SCALAR) break;
      print_type(p, ir_operand(op, 0)->type);
      add(p, ", ");
      break;
    default: print_type(p, named[*at - '0']);
    }
  }
}

static void print_plain_operands(printer *p, const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    const ir_value *operand = ir_operand(op, i);
    add(p, i ? ", " : " ");
    print_value(p, operand);
    if (!ir_has_trait(op, TRAIT_INDEXED) || !ir_type_is_shaped(operand->type)) continue;
    add(p, "[");
    print_operands(p, op, i + 1, i + 1 + operand->type->rank);
    add(p, "]");
    i += operand->type->rank;
  }
}

static void print_plain(printer *p, const ir_op *op) {
  bool is_core = ir_has_trait(op, TRAIT_CORE);
  if (!is_core) print_plain_operands(p, op);
  if (is_core && op->operand_count) {
    add(p, " outs(");
    print_typed_range(p, op, 0, op->operand_count);
    add(p, ")");
  }
  print_attr_dict(p, op, " ", NULL);
  for (int r = 0; r < op->region_count; r++) {
    const char *label = syntax_region_label(op->opcode, r);
    add(p, " ");
    if (label) add(p, label);
    print_arguments(p, op->regions[r], true);
    print_region(p, op->regions[r]);
  }
  if (!is_core) print_result_types(p, op, " : ", "");
}

static void print_terminator(printer *p, const ir_op *op) {
  print_attr_dict(p, op, " ", NULL);
  if (!op->operand_count) return;
  add(p, " ");
  print_typed_range(p, op, 0, op->operand_count);
}

static void print_loop(printer *p, const ir_op *op) {
  static const char *const joints[] = {" = ", " to ", " step "};
  const ir_block *body = op->regions[0];
  add(p, " ");
  print_value(p, body->arguments[0]);
  for (int i = 0; i < 3; i++) {
    add(p, joints[i]);
    print_value(p, ir_operand(op, i));
  }
  print_carried(p, op, " iter_args(");
  print_result_types(p, op, " -> (", ")");
  if (body->arguments[0]->type->element != ELEMENT_INDEX) {
    add(p, " : ");
    print_type(p, body->arguments[0]->type);
  }
  print_region(p, body);
  print_attr_dict(p, op, " ", NULL);
}

static void print_branch(printer *p, const ir_op *op) {
  print_plain_operands(p, op);
  print_result_types(p, op, " -> (", ")");
  print_region(p, op->regions[0]);
  if (!is_implicit(op->regions[1]->first)) {
    add(p, " else");
    print_region(p, op->regions[1]);
  }
  print_attr_dict(p, op, " ", NULL);
}

static void print_function(printer *p, const ir_op *op) {
  const ir_op *returned = op->regions[0]->last;
  const char *visibility = ir_get_string(op, KEY_SYM_VISIBILITY);
  bool is_private = visibility && strcmp(visibility, "private") == 0;
  add(p, is_private ? " private " : " ");
  print_symbol_name(p, ir_get_string(op, KEY_SYM_NAME));
  print_arguments(p, op->regions[0], false);
  if (returned->operand_count) add(p, returned->operand_count > 1 ? " -> (" : " -> ");
  print_operand_types(p, returned);
  if (returned->operand_count > 1) add(p, ")");
  if (op->opcode == OP_KERNEL) add(p, " kernel");
  print_attr_dict(
      p, op, " attributes ",
      (ir_key[]){KEY_SYM_NAME, KEY_UNWRITABLE, is_private ? KEY_SYM_VISIBILITY : KEY_NONE, KEY_NONE});
  print_region(p, op->regions[0]);
}

/* MLIR wants kernels inside a gpu.module, so each run of them gets one. The parser drops it. */
static void print_functions(printer *p, const ir_op *const *functions, size_t count) {
  open_brace(p);
  for (size_t i = 0, groups = 0; i < count; i++) {
    bool is_kernel = functions[i]->opcode == OP_KERNEL;
    if (is_kernel && (i == 0 || functions[i - 1]->opcode != OP_KERNEL)) {
      new_line(p);
      add(p, "gpu.module @kernels");
      if (groups++) text_format(p->out, "_%zu", groups);
      open_brace(p);
    }
    new_line(p);
    print_op(p, functions[i]);
    if (is_kernel && (i + 1 == count || functions[i + 1]->opcode != OP_KERNEL)) close_brace(p);
  }
  close_brace(p);
}

static void print_custom(printer *p, const ir_op *op) {
  op_syntax syntax = syntax_of(op->opcode);
  add(p, op->opcode == OP_RETURN ? "return" : written_name(op));
  if (upstream_print_op(p, op)) return;
  if (syntax.format)
    print_formatted(p, op, syntax);
  else if (op->opcode == OP_FUNC || op->opcode == OP_KERNEL)
    print_function(p, op);
  else if (op->opcode == OP_FOR)
    print_loop(p, op);
  else if (op->opcode == OP_IF)
    print_branch(p, op);
  else if (ir_has_trait(op, TRAIT_TERMINATOR))
    print_terminator(p, op);
  else
    print_plain(p, op);
}

/* An op with no location written has that of its parent. */
static void print_location(printer *p, const ir_op *op) {
  if (has_parents_location(op)) return;
  add(p, " loc(");
  if (op->location)
    print_string(p, op->location);
  else
    add(p, "unknown");
  const char *source_op = op->location ? map_get_string(&op->context->source_ops, op->location) : NULL;
  if (source_op) {
    add(p, "(");
    print_string(p, source_op);
    add(p, ")");
  }
  add(p, ")");
}

static void print_op(printer *p, const ir_op *op) {
  if (ir_has_trait(op, TRAIT_ISOLATED)) p->result_count = p->argument_count = 0;
  if (op->result_count) {
    add(p, "%");
    print_number_of(p, op, &p->result_count);
    if (op->result_count > 1) text_format(p->out, ":%d", op->result_count);
    add(p, " = ");
  }
  if (op->opcode == OP_MODULE) {
    VEC(const ir_op *) functions = {0};
    IR_FOR_EACH_OP (function, op->regions[0]) VEC_PUSH(p->context->arena, &functions, function);
    add(p, "module");
    print_module_attrs(p, op, " attributes ");
    print_functions(p, functions.items, functions.count);
  } else if (ir_verify_op(op)) {
    print_generic(p, op);
  } else {
    print_custom(p, op);
  }
  print_location(p, op);
}

static bool expr_names_symbol(const expr *e) {
  for (int i = 0; i < e->count; i++)
    if (expr_names_symbol(e->operands[i])) return true;
  return e->variable && e->variable->kind == VARIABLE_SYMBOL;
}

static bool names_symbol(const ir_attr *attr) {
  for (int i = 0; attr->kind == ATTR_ARRAY && i < attr->count; i++)
    if (names_symbol(attr->items[i])) return true;
  return attr->kind == ATTR_EXPR && expr_names_symbol(attr->expr);
}

static bool has_only_bare_symbols(const expr *e) {
  for (int i = 0; i < e->count; i++)
    if (!has_only_bare_symbols(e->operands[i])) return false;
  if (e->kind == EXPR_NAMED) return has_only_bare_symbols(e->variable->latest);
  return e->kind != EXPR_VARIABLE ||
         (!*e->variable->name && e->min == 0 && e->max == INT64_MAX && e->divisor == 1);
}

static bool have_bare_types(ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    if (type->offset && !has_only_bare_symbols(type->offset)) return false;
    for (int axis = 0; axis < type->rank; axis++)
      if (!has_only_bare_symbols(type->dims[axis]) || !has_only_bare_symbols(type->strides[axis]))
        return false;
  }
  return true;
}

/* In MLIR's own ops a symbol is a question mark and no more, unless it has a range or ties two arguments. */
static bool has_only_question_marks(const ir_op *module) {
  IR_WALK (op, module) {
    if (!have_bare_types(op->results, op->result_count)) return false;
    for (int i = 0; i < op->region_count; i++)
      if (!have_bare_types(op->regions[i]->arguments, op->regions[i]->argument_count)) return false;
    for (int i = 0; i < op->attr_count; i++)
      if (names_symbol(op->attrs[i].value)) return false;
  }
  IR_FOR_EACH_OP (function, module->regions[0]) {
    if (!function->region_count) return false;
    hash_map seen = {.pool = module->context->arena};
    for (int i = 0; i < function->regions[0]->argument_count; i++) {
      const ir_type *type = function->regions[0]->arguments[i]->type;
      for (int axis = 0; axis < type->rank; axis++) {
        const expr *size = type->dims[axis];
        if (!expr_is_constant(size) && (size->kind != EXPR_VARIABLE || map_get(&seen, size))) return false;
        map_put(&seen, size, size);
      }
    }
  }
  return true;
}

static void print_whole(printer p, const ir_op *op) {
  p.context = op->context;
  p.numbers.pool = p.out->pool;
  p.hides_shapes =
      op->opcode == OP_MODULE && ir_level_of(op) == LEVEL_UPSTREAM && has_only_question_marks(op);
  print_op(&p, op);
  insert_declared_names(&p);
  add(&p, "\n");
}

void ir_print(text *out, const ir_op *op, const char *folder) {
  print_whole((printer){.out = out, .folder = folder}, op);
}

void ir_print_with_references(text *out, const ir_op *op, const hash_map *names) {
  print_whole((printer){.out = out, .references = names}, op);
}

void ir_print_kernels(text *out, const ir_op *const *kernels, size_t count) {
  if (!count) {
    text_add(out, "module {\n}\n");
    return;
  }
  text body = {.pool = out->pool};
  hash_map mentioned = {.pool = out->pool};
  printer p = {
      .out = &body, .context = kernels[0]->context, .mentioned = &mentioned, .numbers.pool = out->pool};
  print_functions(&p, kernels, count);
  p.out = out;
  add(&p, "module");
  print_mentioned_symbols(&p, " attributes ");
  text_append(out, body.data, body.length);
  add(&p, "\n");
}

void ir_print_type(text *out, const ir_type *type) { print_type(&(printer){.out = out}, type); }
