/* Reads what follows an op's name. */
#include "midend/ir/attr_rules.h"
#include "midend/text/parser.h"
#include "midend/text/syntax.h"

#include <string.h>

static ir_value *push_operand(parser *p) {
  ir_value *operand = parse_operand(p);
  VEC_PUSH(p->pool, &p->operands, operand);
  return operand;
}

static void push_operands(parser *p) {
  if (*p->in.at != '%') return;
  do push_operand(p);
  while (scan_accept(&p->in, ','));
}

static void push_indices(parser *p, const ir_value *target) {
  const char *at = p->in.at;
  size_t before = p->operands.count;
  push_operands(p);
  if (!ir_type_is_shaped(target->type)) scan_fail(&p->in, at, "only a tensor or a memref has indices");
  if (p->operands.count - before != (size_t)target->type->rank)
    scan_fail(&p->in, at, "expected %d indices, found %zu", target->type->rank, p->operands.count - before);
}

static void take_operands(parser *p, ir_op *op) {
  if (p->operands.count)
    ir_splice_operands(op, op->operand_count, 0, p->operands.items, (int)p->operands.count);
  p->operands.count = 0;
}

void parse_operand_list(parser *p, ir_op *op, char opener, char closer) {
  scan_expect(&p->in, opener);
  push_operands(p);
  scan_expect(&p->in, closer);
  take_operands(p, op);
}

static void parse_operand_types(parser *p, const ir_op *op, int first) {
  for (int i = first; i < op->operand_count; i++) {
    if (i > first) scan_expect(&p->in, ',');
    parse_type_of(p, ir_operand(op, i));
  }
}

void parse_typed_operands(parser *p, ir_op *op) {
  const int first = op->operand_count;
  push_operands(p);
  take_operands(p, op);
  if (op->operand_count > first) scan_expect(&p->in, ':');
  parse_operand_types(p, op, first);
}

static const expr *size_of_value(parser *p, ir_value *value) {
  const expr *size = value->type == p->scalars[ELEMENT_INDEX] ? upstream_size_of(value) : NULL;
  return size ? size : new_unknown_size(p->context);
}

/* The operands say what the bare question marks in a result's type are, or else importing will. */
static const ir_type *parse_result_type(parser *p, ir_op *op) {
  written_type type;
  parse_written_type(p, &type);
  const bool converts = ir_has_trait(op, TRAIT_CONVERTS), is_memref = type.kind == TYPE_MEMREF;
  const bool takes_sizes =
      op->opcode == OP_EMPTY || (ir_has_trait(op, TRAIT_ALLOCATES) && is_memref && !converts);
  if (ir_is_upstream(op) && !takes_sizes && !converts) return resolve_open_type(p, &type);
  const ir_type *like = op->operand_count ? ir_operand(op, op->operand_count - 1)->type : NULL;
  for (int i = 0, next = 0; i < type.rank; i++) {
    if (type.dims[i]) continue;
    if (takes_sizes && next < op->operand_count)
      type.dims[i] = size_of_value(p, ir_operand(op, next++));
    else if (like && like->rank == type.rank)
      type.dims[i] = like->dims[i];
  }
  return converts && is_memref ? resolve_open_type(p, &type) : resolve_type(p, &type);
}

static void parse_result_types(parser *p, ir_op *op) {
  do ir_add_result(op, parse_result_type(p, op));
  while (scan_accept(&p->in, ','));
}

/* Steps over `-> types`, which can be checked only once the values that they describe are known. */
static scanner skip_arrow_types(parser *p) {
  scanner start = p->in;
  if (!scan_accept_word(&p->in, "->")) return start;
  written_type type;
  if (*p->in.at == '(')
    scan_skip_brackets(&p->in);
  else
    parse_written_type(p, &type);
  return start;
}

/* Checks the types at `arrow` against the operands of `holder` from `first` on. */
static void check_arrow_types(parser *p, scanner arrow, const ir_op *holder, int first) {
  scanner end = p->in;
  p->in = arrow;
  size_t count = 0, expected = (size_t)(holder->operand_count - first);
  if (scan_accept_word(&p->in, "->")) {
    bool is_list = scan_accept(&p->in, '(');
    while ((is_list ? scan_list_continues(&p->in, ')', count) : !count) && ++count <= expected)
      parse_type_of(p, ir_operand(holder, first + (int)count - 1));
  }
  if (count != expected)
    scan_fail(&p->in, arrow.at, "expected %zu result types, to match '%s'", expected, ir_op_name(holder));
  p->in = end;
}

static int parse_predicate(parser *p, ir_opcode opcode) {
  const char *const *names = syntax_predicates(opcode);
  for (int i = 0; names[i]; i++)
    if (scan_accept_word(&p->in, names[i])) return i;
  scan_fail_expected(&p->in, arena_format(p->pool, "a predicate such as '%s'", names[2]));
}

static const ir_type *derive_result(parser *p, const ir_op *op, op_syntax syntax) {
  if (syntax.result == RESULT_INDEX) return p->scalars[ELEMENT_INDEX];
  const ir_type *first = ir_operand(op, 0)->type;
  switch (syntax.result) {
  case RESULT_MASK: return ir_type_with_element(p->context, first, ELEMENT_I1);
  case RESULT_ELEMENT: return p->scalars[first->element];
  case RESULT_TENSOR: return ir_tensor_type(p->context, first->element, first->dims, first->rank);
  case RESULT_SECOND: return ir_operand(op, 1)->type;
  default: break;
  }
  int lanes = ir_get_attr(op, syntax.inline_attr)->count;
  if (lanes < 1 || lanes > IR_MAX_LANES)
    scan_fail(&p->in, p->in.token_end, "'%s' must list 1 to %d lanes", ir_key_names[syntax.inline_attr],
              IR_MAX_LANES);
  return ir_vector_type(p->context, first->element, lanes);
}

/* Returns the last character of the format that it took. */
static const char *parse_literal(parser *p, const char *format) {
  size_t length = 0;
  while (format[length] >= 'a' && format[length] <= 'z') length++;
  if (length) {
    char word[16] = {0};
    scan_expect_word(&p->in, memcpy(word, format, length));
    return format + length - 1;
  }
  if (*format != ' ') scan_expect(&p->in, *format);
  return format;
}

/* Permissions that the compiler never takes are dropped. */
void parse_flags(parser *p, ir_op *op) {
  for (const ir_key *flag = upstream_flags(op->opcode); *flag; flag++)
    if (scan_accept_word(&p->in, ir_key_names[*flag])) ir_set_int(op, *flag, 1);
  if (ir_has_trait(op, TRAIT_ELEMENTWISE) &&
      (scan_accept_word(&p->in, "fastmath") || scan_accept_word(&p->in, "overflow")))
    scan_skip_brackets(&p->in);
}

static void parse_formatted(parser *p, ir_op *op, op_syntax syntax) {
  ir_value *named[SYNTAX_NAMED_OPERANDS] = {0};
  int named_count = 0;
  const ir_type *result = NULL;
  for (const char *at = syntax.format; *at; at++) {
    if (*at != '$') {
      at = parse_literal(p, at);
      continue;
    }
    switch (*++at) {
    case 'v': named[named_count++] = push_operand(p); break;
    case 'i': push_indices(p, p->operands.items[p->operands.count - 1]); break;
    case '*': push_operands(p); break;
    case 'o':
      if (!scan_accept(&p->in, '(')) break;
      push_operands(p);
      scan_expect(&p->in, ')');
      break;
    case 'a':
      parse_flags(p, op);
      parse_attr_dict(p, op);
      break;
    case 'n': parse_attr(p, op, ir_key_names[syntax.inline_attr]); break;
    case 'd': ir_set_int(op, syntax.inline_attr, scan_integer(&p->in)); break;
    case 'p': ir_set_int(op, syntax.inline_attr, parse_predicate(p, op->opcode)); break;
    case 'k': ir_set_attr(op, syntax.inline_attr, parse_constant(p, &result)); break;
    case 'r':
      take_operands(p, op);
      result = parse_result_type(p, op);
      break;
    case 'c':
      if (p->operands.items[0]->type->kind == TYPE_SCALAR) break;
      parse_type_of(p, p->operands.items[0]);
      scan_expect(&p->in, ',');
      break;
    default: parse_type_of(p, named[*at - '0']);
    }
  }
  take_operands(p, op);
  if (syntax.result != RESULT_WRITTEN) result = derive_result(p, op, syntax);
  /* Later releases of MLIR write both types of a conversion. */
  if (ir_has_trait(op, TRAIT_CONVERTS) && scan_accept_word(&p->in, "to")) result = parse_result_type(p, op);
  if (result) ir_add_result(op, result);
}

static void parse_plain_operands(parser *p, ir_op *op) {
  int count = ir_info(op->opcode)->operands;
  /* A name on the next line is the next op's result, unless this op must have an operand. */
  if (count == 0 || (count == IR_ANY_COUNT && (*p->in.at != '%' || scan_is_on_new_line(&p->in)))) return;
  do {
    const ir_value *operand = push_operand(p);
    if (!ir_has_trait(op, TRAIT_INDEXED) || !scan_accept(&p->in, '[')) continue;
    push_indices(p, operand);
    scan_expect(&p->in, ']');
  } while (scan_accept(&p->in, ','));
  take_operands(p, op);
}

static void parse_plain(parser *p, ir_op *op) {
  scanner *in = &p->in;
  bool is_core = ir_has_trait(op, TRAIT_CORE);
  if (!is_core) parse_plain_operands(p, op);
  if (is_core && scan_accept_word(in, "outs")) {
    scan_expect(in, '(');
    parse_typed_operands(p, op);
    scan_expect(in, ')');
    for (int i = 0; i < op->operand_count; i++) ir_add_result(op, ir_operand(op, i)->type);
  }
  parse_flags(p, op);
  parse_attr_dict(p, op);
  for (int r = 0; r < op->region_count; r++) {
    const char *label = syntax_region_label(op->opcode, r);
    if (label) scan_expect_word(in, label);
    parse_arguments(p, op->regions[r]);
    parse_block(p, op->regions[r]);
  }
  int results = ir_info(op->opcode)->results;
  if (is_core || !results || (results == IR_ANY_COUNT && *in->at != ':')) return;
  scan_expect(in, ':');
  parse_result_types(p, op);
}

void parse_carried(parser *p, ir_op *loop) {
  scanner *in = &p->in;
  VEC(token) names = {0};
  for (scan_expect(in, '('); scan_list_continues(in, ')', names.count); push_operand(p)) {
    VEC_PUSH(p->pool, &names, scan_name(in, '%', "the name of a carried value"));
    scan_expect(in, '=');
  }
  for (size_t i = 0; i < names.count; i++)
    declare_argument(p, loop->regions[0], names.items[i], p->operands.items[i]->type);
  take_operands(p, loop);
}

static void parse_loop(parser *p, ir_op *op) {
  static const char *const joints[] = {"=", "to", "step"};
  scanner *in = &p->in;
  const token counter = scan_name(in, '%', "the loop's variable");
  for (int i = 0; i < 3; i++) {
    scan_expect_word(in, joints[i]);
    ir_add_operand(op, parse_operand(p));
  }
  declare_argument(p, op->regions[0], counter, p->scalars[ELEMENT_INDEX]);
  if (scan_accept_word(in, "iter_args")) parse_carried(p, op);
  check_arrow_types(p, skip_arrow_types(p), op, 3);
  if (scan_accept(in, ':')) op->regions[0]->arguments[0]->type = parse_type(p);
  for (int i = 3; i < op->operand_count; i++) ir_add_result(op, ir_operand(op, i)->type);
  parse_block(p, op->regions[0]);
  parse_attr_dict(p, op);
}

static void parse_branch(parser *p, ir_op *op) {
  parse_plain_operands(p, op);
  scanner arrow = skip_arrow_types(p);
  parse_block(p, op->regions[0]);
  const ir_op *yield = op->regions[0]->last;
  check_arrow_types(p, arrow, yield, 0);
  for (int i = 0; i < yield->operand_count; i++) ir_add_result(op, ir_operand(yield, i)->type);
  if (scan_accept_word(&p->in, "else"))
    parse_block(p, op->regions[1]);
  else
    ir_insert(ir_create_op(p->context, OP_SCF_YIELD, NULL), op->regions[1], NULL);
  parse_attr_dict(p, op);
}

static void parse_function(parser *p, ir_op *op) {
  scanner *in = &p->in;
  ir_block *body = op->regions[0];
  if (scan_accept_word(in, "private"))
    ir_set_string(op, KEY_SYM_VISIBILITY, "private");
  else
    scan_accept_word(in, "public");
  ir_set_string(op, KEY_SYM_NAME, parse_symbol_name(p));
  parse_arguments(p, body);
  scanner arrow = skip_arrow_types(p);
  if (op->opcode == OP_KERNEL) scan_accept_word(in, "kernel");
  if (scan_accept_word(in, "attributes")) parse_attr_dict(p, op);
  if (*in->at != '{') scan_fail(in, in->token_end, "a function needs a body");
  parse_block(p, body);
  if (body->last && body->last->opcode == OP_RETURN) check_arrow_types(p, arrow, body->last, 0);
}

static void parse_module(parser *p, ir_op *op) {
  if (*p->in.at == '@') parse_symbol_name(p);
  if (scan_accept_word(&p->in, "attributes")) parse_attr_dict(p, op);
  parse_block(p, op->regions[0]);
}

static void parse_terminator(parser *p, ir_op *op) {
  parse_attr_dict(p, op);
  if (!scan_is_on_new_line(&p->in)) parse_typed_operands(p, op);
}

void parse_custom_form(parser *p, ir_op *op) {
  op_syntax syntax = syntax_of(op->opcode);
  if (syntax.format)
    parse_formatted(p, op, syntax);
  else if (op->opcode == OP_MODULE)
    parse_module(p, op);
  else if (op->opcode == OP_FUNC || op->opcode == OP_KERNEL)
    parse_function(p, op);
  else if (op->opcode == OP_FOR)
    parse_loop(p, op);
  else if (op->opcode == OP_IF)
    parse_branch(p, op);
  else if (ir_has_trait(op, TRAIT_TERMINATOR))
    parse_terminator(p, op);
  else
    parse_plain(p, op);
}

/* A result that has the type of another value may be written with bare question marks. */
void parse_generic_result(parser *p, ir_op *op) {
  const ir_op *source = op->opcode == OP_FOR || op->opcode == OP_IF ? op->regions[0]->last : NULL;
  int position = op->result_count;
  if (op->opcode == OP_INSERT || ir_has_trait(op, TRAIT_INTO_TARGET)) source = op, position = 1;
  if (ir_has_trait(op, TRAIT_STRUCTURED) && op->regions[0]->last &&
      op->regions[0]->last->operand_count <= op->operand_count)
    source = op, position += op->operand_count - op->regions[0]->last->operand_count;
  if (!source || position >= source->operand_count) {
    ir_add_result(op, parse_result_type(p, op));
    return;
  }
  parse_type_of(p, ir_add_result(op, ir_operand(source, position)->type));
}

void parse_generic_head(parser *p, ir_op *op) {
  scanner *in = &p->in;
  parse_operand_list(p, op, '(', ')');
  if (scan_accept(in, '<')) {
    parse_attr_dict(p, op);
    scan_expect(in, '>');
  }
}

void parse_generic_operand_types(parser *p, ir_op *op) {
  parse_attr_dict(p, op);
  scan_expect(&p->in, ':');
  scan_expect(&p->in, '(');
  parse_operand_types(p, op, 0);
  scan_expect(&p->in, ')');
  scan_expect_word(&p->in, "->");
}

void parse_generic_results(parser *p, ir_op *op) {
  if (!scan_accept(&p->in, '('))
    parse_generic_result(p, op);
  else
    while (scan_list_continues(&p->in, ')', (size_t)op->result_count)) parse_generic_result(p, op);
}

void parse_generic_form(parser *p, ir_op *op) {
  scanner *in = &p->in;
  parse_generic_head(p, op);
  for (int r = 0; r < op->region_count; r++) {
    scan_expect(in, r ? ',' : '(');
    parse_block(p, op->regions[r]);
  }
  if (op->region_count) scan_expect(in, ')');
  parse_generic_operand_types(p, op);
  parse_generic_results(p, op);
}
