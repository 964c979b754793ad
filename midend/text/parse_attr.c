/* Reads attributes, constants and the declarations of symbols. */
#include "midend/ir/attr_rules.h"
#include "midend/text/literal.h"
#include "midend/text/number.h"
#include "midend/text/parser.h"

#include <math.h>
#include <string.h>

static const ir_attr *parse_number(parser *p, ir_element element) {
  uint64_t bits = scan_element_bits(&p->in, element);
  if (!element_is_float(element)) return attr_int(p->context, number_integer_of_bits(element, bits));
  double value = number_real_of_bits(element, bits);
  return attr_float(p->context, isnan(value) ? NAN : value);
}

typedef struct element_list {
  ir_element element;
  text bytes;
} element_list;

static void append_element(scanner *in, void *state) {
  element_list *list = state;
  uint64_t bits = scan_element_bits(in, list->element);
  text_append(&list->bytes, &bits, (size_t)element_bytes(list->element));
}

static const ir_attr *parse_dense(parser *p, const ir_type *type, size_t size) {
  scanner *in = &p->in;
  const char *at = in->at;
  if (*at == '>' && !size) return attr_blob(p->context, "", 0);
  if (*at == '"' && type->element != ELEMENT_I1) {
    const byte_span bytes = scan_hex_bytes(in);
    if (!bytes.data || bytes.size != size)
      scan_fail(in, at, "expected \"0x\" and two hexadecimal digits for each of %zu bytes", size);
    return attr_blob(p->context, bytes.data, size);
  }
  if (*at == '[') {
    element_list list = {type->element, {.pool = p->pool}};
    int64_t dims[IR_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) dims[axis] = type->dims[axis]->constant;
    scan_nested_elements(in, dims, type->rank, append_element, &list);
    return attr_blob(p->context, text_string(&list.bytes), list.bytes.length);
  }
  uint64_t bits = scan_element_bits(in, type->element);
  return attr_blob(p->context, repeat_element(in, at, &bits, (size_t)element_bytes(type->element), size),
                   size);
}

static const ir_attr *parse_resource(parser *p, size_t size) {
  token name = scan_word(&p->in, "the name of a constant");
  const byte_span *given = map_get_bytes(&p->context->resources, name.start, (size_t)name.length);
  if (given && given->size != size)
    scan_fail(&p->in, name.start, "this constant has %zu bytes, but the type needs %zu", given->size, size);
  return attr_blob(p->context, given ? given->data : map_resource(&p->in, name, size).data, size);
}

const ir_attr *parse_bracketed_constant(parser *p, const ir_type *type) {
  scanner *in = &p->in;
  const char *at = in->at;
  bool is_resource = scan_accept_word(in, "dense_resource");
  if (!is_resource) scan_expect_word(in, "dense");
  scan_expect(in, '<');
  const ir_attr *value = NULL;
  if (type->kind == TYPE_VECTOR) {
    value = parse_number(p, type->element);
  } else {
    if (!ir_type_is_static(type) || !ir_type_is_dense(type))
      scan_fail(in, at, "a constant's shape must be static and dense");
    size_t size = (size_t)ir_type_bytes(type)->constant;
    value = is_resource ? parse_resource(p, size) : parse_dense(p, type, size);
  }
  scan_expect(in, '>');
  return value;
}

const ir_type *parse_constant_type(parser *p) {
  scanner *in = &p->in;
  if (scan_accept_word(in, "true") || scan_accept_word(in, "false")) return p->scalars[ELEMENT_I1];
  size_t length = scan_real_length(in->at);
  if (scan_accept_word(in, "dense") || scan_accept_word(in, "dense_resource")) {
    if (*in->at != '<') scan_fail_expected(in, "'<'");
    scan_skip_brackets(in);
    scan_expect(in, ':');
    return parse_type(p);
  }
  if (!scan_is_digit(in->at[*in->at == '-'])) scan_fail_expected(in, "a constant");
  if (!length) {
    scan_accept(in, '-');
    scan_digits(in, true);
  }
  scan_advance(in, length);
  return scan_accept(in, ':') ? parse_type(p) : p->scalars[length ? ELEMENT_F64 : ELEMENT_I64];
}

const ir_attr *parse_constant(parser *p, const ir_type **out_type) {
  scanner start = p->in;
  const ir_type *type = *out_type = parse_constant_type(p);
  scanner end = p->in;
  p->in = start;
  const ir_attr *value =
      type->kind == TYPE_SCALAR ? parse_number(p, type->element) : parse_bracketed_constant(p, type);
  p->in = end;
  return value;
}

const char *parse_identifier(parser *p, const char *what) { return scan_identifier(&p->in, what); }

const char *parse_symbol_name(parser *p) {
  scan_expect(&p->in, '@');
  return parse_identifier(p, "a name");
}

static const ir_attr *parse_value(parser *p, bool expects_expr);

static const ir_attr *parse_array(parser *p, char closer, bool expects_expr) {
  VEC(const ir_attr *) items = {0};
  scan_enter(&p->in);
  while (scan_list_continues(&p->in, closer, items.count))
    VEC_PUSH(p->pool, &items, parse_value(p, expects_expr));
  scan_leave(&p->in);
  return attr_array(p->context, items.items, (int)items.count);
}

static const ir_attr *parse_value(parser *p, bool expects_expr) {
  scanner *in = &p->in;
  scanner after;
  if (enter_alias(p, &after)) {
    const ir_attr *value = parse_value(p, expects_expr);
    *in = after;
    return value;
  }
  if (strncmp(in->at, "affine_map", strlen("affine_map")) == 0) return upstream_read_map(p);
  if (scan_accept_word(in, "#linalg.iterator_type") || scan_accept_word(in, "#linalg.type_fn")) {
    scan_expect(in, '<');
    const char *kind = parse_identifier(p, "a name");
    scan_expect(in, '>');
    return attr_string(p->context, kind);
  }
  if (scan_accept(in, '[')) return parse_array(p, ']', expects_expr);
  if (*in->at == '"') return attr_string(p->context, scan_string(in));
  if (*in->at == '@') return attr_name(p->context, parse_symbol_name(p));
  if (scan_accept_word(in, "#tw.expr")) {
    scan_expect(in, '<');
    const expr *value = parse_expr(p);
    scan_expect(in, '>');
    return attr_expr(p->context, value);
  }
  if (scan_accept_word(in, "array")) {
    scan_expect(in, '<');
    parse_type(p);
    scan_accept(in, ':');
    return parse_array(p, '>', expects_expr);
  }
  if (expects_expr) {
    const expr *value = parse_expr(p);
    if (scan_accept(in, ':')) parse_type(p); /* MLIR writes each number back with a type */
    return attr_expr(p->context, value);
  }
  const ir_type *type = NULL;
  return parse_constant(p, &type);
}

void parse_attr(parser *p, ir_op *op, const char *name) {
  const ir_attr *value = ir_is_upstream(op) ? upstream_read_attr(p, op, ir_key_named(name)) : NULL;
  const attr_rule *rule = attr_rule_for(op->opcode, ir_key_named(name));
  ir_set_named_attr(op, name, value ? value : parse_value(p, rule && rule->kind == ATTR_EXPR));
}

static void declare_size(parser *p, token name, const expr *size) {
  if (map_get_bytes(&p->symbols, name.start, (size_t)name.length))
    scan_fail(&p->in, name.start, "'%.*s' is declared twice", name.length, name.start);
  map_put_bytes(&p->symbols, name.start, (size_t)name.length, size);
}

static void parse_named_size(parser *p) {
  scanner *in = &p->in;
  scan_expect(in, '<');
  token name = scan_word(in, "a name such as n0");
  scan_expect(in, '=');
  const expr *size = parse_expr(p);
  if (!size->is_size) scan_fail(in, name.start, "a named size may hold only symbols and earlier names");
  scan_expect(in, '>');
  declare_size(p, name, expr_named(size));
}

static void parse_symbol(parser *p) {
  scanner *in = &p->in;
  scan_expect_word(in, "#tw.symbol");
  scan_expect(in, '<');
  token name = scan_word(in, "a symbol such as s0");
  const char *label = "";
  int64_t min = 0, max = INT64_MAX, divisor = 1;
  while (scan_list_continues(in, '>', 1)) {
    if (*in->at == '"') {
      label = scan_string(in);
      continue;
    }
    int64_t *field = scan_accept_word(in, "min")       ? &min
                     : scan_accept_word(in, "max")     ? &max
                     : scan_accept_word(in, "divisor") ? &divisor
                                                       : NULL;
    if (!field) scan_fail_expected(in, "a label, 'min', 'max' or 'divisor'");
    scan_expect(in, '=');
    *field = scan_integer(in);
  }
  if (min > max || divisor < 1) scan_fail(in, name.start, "a symbol needs min <= max and a positive divisor");
  declare_size(p, name, ir_new_symbol(p->context, label, min, max, divisor));
}

/* The generic form spells out what the IR derives, and permissions that it never takes. */
static bool skip_redundant_attr(parser *p, const char *name) {
  scanner *in = &p->in;
  if (strcmp(name, "function_type") == 0 && *in->at == '(') {
    scan_skip_brackets(in);
    scan_expect_word(in, "->");
    written_type result;
    if (*in->at == '(')
      scan_skip_brackets(in);
    else
      parse_written_type(p, &result);
    return true;
  }
  if (scan_accept_word(in, "#linalg.type_fn<cast_signed>")) return true;
  if (scan_accept_word(in, "#arith.fastmath") || scan_accept_word(in, "#arith.overflow")) {
    scan_skip_brackets(in);
    return true;
  }
  if (strcmp(name, "linalg.memoized_indexing_maps") == 0 || strcmp(name, "res_attrs") == 0) {
    scan_skip_brackets(in);
    return true;
  }
  if (strcmp(name, "operandSegmentSizes") != 0) return false;
  parse_value(p, false);
  return true;
}

void parse_attr_dict(parser *p, ir_op *op) {
  enum { MAX_ATTRS = 256 };
  scanner *in = &p->in;
  scanner after;
  if (ir_has_trait(op, TRAIT_STRUCTURED) && enter_alias(p, &after)) {
    parse_attr_dict(p, op);
    *in = after;
    return;
  }
  if (!scan_accept(in, '{')) return;
  for (size_t count = 0; scan_list_continues(in, '}', count); count++) {
    const char *at = in->at, *name = parse_identifier(p, "the name of an attribute");
    if (ir_get_named_attr(op, name)) scan_fail(in, at, "'%s' is given twice", name);
    if (count == MAX_ATTRS) scan_fail(in, at, "an op has at most %d attributes", MAX_ATTRS);
    if (!scan_accept(in, '=')) {
      ir_set_named_attr(op, name, attr_int(p->context, 1));
    } else if (op->opcode == OP_MODULE && strcmp(name, "tw.symbols") == 0) {
      scan_expect(in, '[');
      for (size_t symbols = 0; scan_list_continues(in, ']', symbols); symbols++)
        (scan_accept_word(in, "#tw.size") ? parse_named_size : parse_symbol)(p);
    } else if (strcmp(name, "arg_attrs") == 0) {
      scan_expect(in, '[');
      for (int i = 0; scan_list_continues(in, ']', (size_t)i); i++) parse_argument_attrs(p, op, i);
    } else if (!skip_redundant_attr(p, name)) {
      parse_attr(p, op, name);
    }
  }
}
