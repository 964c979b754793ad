/* Reads expressions and types. */
#include "midend/ir/attr_rules.h"
#include "midend/text/parser.h"
#include "midend/text/text_form.h"

#include <string.h>

enum { MAX_PLACEHOLDERS = 2 * IR_MAX_RANK };

static const expr *parse_variable(parser *p) {
  scanner *in = &p->in;
  if (p->read_variable) return p->read_variable(p);
  if (in->at[0] == 'd' && scan_is_digit(in->at[1])) {
    const char *at = in->at++;
    uint64_t position = scan_digits(in, false);
    if (position >= MAX_PLACEHOLDERS) scan_fail(in, at, "an index has at most %d operands", MAX_PLACEHOLDERS);
    scan_advance(in, 0);
    return ir_placeholder(p->context, (int)position);
  }
  token name = scan_word(in, "an expression");
  const expr *symbol = map_get_bytes(&p->symbols, name.start, (size_t)name.length);
  if (!symbol)
    scan_fail(in, name.start, "'%.*s' is not among the module's tw.symbols", name.length, name.start);
  return symbol;
}

static const expr *parse_extremum(parser *p, const expr *(*combine)(const expr *, const expr *)) {
  scan_expect(&p->in, '(');
  const expr *first = parse_expr(p);
  scan_expect(&p->in, ',');
  const expr *second = parse_expr(p);
  scan_expect(&p->in, ')');
  return combine(first, second);
}

static const expr *parse_factor(parser *p) {
  scanner *in = &p->in;
  if (scan_is_digit(in->at[*in->at == '-'])) return ir_int(p->context, scan_integer(in));
  const expr *factor = NULL;
  scan_enter(in);
  if (scan_accept(in, '-')) {
    factor = expr_mul_int(parse_factor(p), -1);
  } else if (scan_accept(in, '(')) {
    factor = parse_expr(p);
    scan_expect(in, ')');
  } else if (scan_accept_word(in, "min")) {
    factor = parse_extremum(p, expr_min);
  } else if (scan_accept_word(in, "max")) {
    factor = parse_extremum(p, expr_max);
  } else {
    factor = parse_variable(p);
  }
  scan_leave(in);
  return factor;
}

static const expr *parse_term(parser *p) {
  scanner *in = &p->in;
  int depth = in->depth;
  const expr *term = parse_factor(p);
  for (;;) {
    const expr *(*combine)(const expr *, const expr *) = scan_accept(in, '*')               ? expr_mul
                                                         : scan_accept_word(in, "floordiv") ? expr_div
                                                         : scan_accept_word(in, "ceildiv")  ? expr_ceil_div
                                                         : scan_accept_word(in, "mod")      ? expr_mod
                                                                                            : NULL;
    if (!combine) break;
    scan_enter(in); /* each operator makes the expression deeper */
    const char *at = in->at;
    const expr *right = parse_factor(p);
    if (combine != expr_mul && right->max < 1) scan_fail(in, at, "a divisor must be positive");
    term = combine(term, right);
  }
  in->depth = depth;
  return term;
}

const expr *parse_expr(parser *p) {
  const expr *sum = parse_term(p);
  for (;;) {
    if (scan_accept(&p->in, '+'))
      sum = expr_add(sum, parse_term(p));
    else if (scan_accept(&p->in, '-'))
      sum = expr_sub(sum, parse_term(p));
    else
      return sum;
  }
}

bool enter_alias(parser *p, scanner *out_after) {
  scanner *in = &p->in;
  if (*in->at != '#' && *in->at != '!') return false;
  size_t length = 1 + scan_word_length(in->at + 1);
  const char *definition = map_get_bytes(&p->aliases, in->at, length);
  if (!definition || definition > in->at) return false;
  scan_advance(in, length);
  *out_after = *in;
  scan_enter(in);
  in->at = definition;
  return true;
}

static ir_element parse_element(parser *p) {
  for (int element = 0; element < ELEMENT_COUNT; element++)
    if (scan_accept_word(&p->in, element_name((ir_element)element))) return (ir_element)element;
  scan_fail_expected(&p->in, "a type");
}

static void parse_dims(parser *p, written_type *type) {
  scanner *in = &p->in;
  if (*in->at == '*')
    scan_fail(in, in->at, "a type needs a rank; write a '?' for each size that is not known");
  while (*in->at == '?' || scan_is_digit(*in->at)) {
    const char *at = in->at;
    if (type->rank == IR_MAX_RANK) scan_fail(in, at, "the rank is over the limit of %d", IR_MAX_RANK);
    uint64_t size = *at == '?' ? 0 : scan_digits(in, false);
    if (size > INT64_MAX) scan_fail(in, at, "this size does not fit 64 bits");
    type->dims[type->rank++] = *at == '?' ? NULL : ir_int(p->context, (int64_t)size);
    scan_advance(in, *at == '?');
    scan_expect(in, 'x');
  }
}

static const expr *parse_layout_number(parser *p) {
  return scan_accept(&p->in, '?') ? NULL : ir_int(p->context, scan_integer(&p->in));
}

static void parse_layout(parser *p, written_type *type) {
  scanner *in = &p->in;
  type->has_layout = true;
  scan_expect(in, '<');
  scan_expect(in, '[');
  for (int i = 0; i < type->rank; i++) {
    if (i) scan_expect(in, ',');
    type->strides[i] = parse_layout_number(p);
  }
  scan_expect(in, ']');
  type->offset = ir_int(p->context, 0);
  if (scan_accept(in, ',')) {
    scan_expect_word(in, "offset");
    scan_expect(in, ':');
    type->offset = parse_layout_number(p);
  }
  scan_expect(in, '>');
}

static void parse_explanations(parser *p, const expr **sizes, int count) {
  for (int i = 0; i < count; i++) {
    if (i) scan_expect(&p->in, ',');
    const char *at = p->in.at;
    const expr *size = parse_expr(p);
    if (sizes[i] && sizes[i] != size) scan_fail(&p->in, at, "this contradicts the number in the type");
    sizes[i] = size;
  }
}

static void parse_shape(parser *p, written_type *type) {
  scanner *in = &p->in;
  scan_expect(in, '<');
  parse_explanations(p, type->dims, type->rank);
  if (type->has_layout && *in->at != '>') {
    if (type->rank) scan_expect(in, ',');
    scan_expect_word(in, "strides");
    scan_expect(in, ':');
    scan_expect(in, '[');
    parse_explanations(p, type->strides, type->rank);
    scan_expect(in, ']');
    scan_expect(in, ',');
    scan_expect_word(in, "offset");
    scan_expect(in, ':');
    parse_explanations(p, &type->offset, 1);
  }
  scan_expect(in, '>');
}

static void parse_type_option(parser *p, written_type *type) {
  scanner *in = &p->in;
  const char *at = in->at;
  scanner after;
  if (enter_alias(p, &after)) {
    parse_type_option(p, type);
    *in = after;
  } else if (type->kind == TYPE_MEMREF && strncmp(at, "affine_map", strlen("affine_map")) == 0) {
    upstream_read_layout(p, type);
  } else if (scan_accept_word(in, "#tw.shape")) {
    parse_shape(p, type);
  } else if (type->kind == TYPE_MEMREF && scan_accept_word(in, "strided")) {
    parse_layout(p, type);
  } else if (type->kind == TYPE_MEMREF && scan_is_digit(*at)) {
    int64_t space = scan_integer(in);
    if (space != SPACE_UNASSIGNED && space != SPACE_GLOBAL && space != SPACE_SHARED && space != SPACE_PRIVATE)
      scan_fail(in, at, "the memory spaces are 1 (global), 3 (shared) and 5 (private)");
    type->space = (ir_space)space;
  } else {
    scan_fail_expected(in, type->kind == TYPE_MEMREF ? "strided<>, a memory space or #tw.shape<>"
                                                     : "#tw.shape<>");
  }
}

void parse_written_type(parser *p, written_type *out_type) {
  scanner *in = &p->in, after;
  const char *at = in->at;
  if (enter_alias(p, &after)) {
    parse_written_type(p, out_type);
    out_type->at = at;
    *in = after;
    return;
  }
  memset(out_type, 0, offsetof(written_type, dims));
  out_type->at = in->at;
  out_type->lanes = 1;
  out_type->kind = scan_accept_word(in, "vector")   ? TYPE_VECTOR
                   : scan_accept_word(in, "memref") ? TYPE_MEMREF
                   : scan_accept_word(in, "tensor") ? TYPE_TENSOR
                                                    : TYPE_SCALAR;
  if (out_type->kind != TYPE_SCALAR) scan_expect(in, '<');
  if (out_type->kind == TYPE_VECTOR) {
    uint64_t lanes = scan_digits(in, false);
    if (lanes < 2 || lanes > IR_MAX_LANES)
      scan_fail(in, out_type->at, "a vector has 2 to %d lanes", IR_MAX_LANES);
    out_type->lanes = (int)lanes;
    scan_expect(in, 'x');
  }
  if (out_type->kind >= TYPE_TENSOR) parse_dims(p, out_type);
  out_type->element = parse_element(p);
  while (out_type->kind >= TYPE_TENSOR && scan_accept(in, ',')) parse_type_option(p, out_type);
  if (out_type->kind != TYPE_SCALAR) scan_expect(in, '>');
}

const ir_type *resolve_type(parser *p, written_type *type) {
  if (type->kind == TYPE_SCALAR) return p->scalars[type->element];
  bool is_known = !type->has_layout || type->offset;
  int64_t bytes = element_bytes(type->element);
  for (int i = 0; i < type->rank; i++) {
    is_known = is_known && type->dims[i] && (!type->has_layout || type->strides[i]);
    if (is_known && type->dims[i]->min > 0 && __builtin_mul_overflow(bytes, type->dims[i]->min, &bytes))
      scan_fail(&p->in, type->at, "the size of this type does not fit 64 bits");
  }
  if (!is_known) scan_fail(&p->in, type->at, "this type needs a #tw.shape<> to say what each '?' is");
  return ir_intern_type(p->context, (ir_type){.kind = type->kind,
                                              .element = type->element,
                                              .lanes = type->lanes,
                                              .rank = type->rank,
                                              .dims = type->dims,
                                              .strides = type->has_layout ? type->strides : NULL,
                                              .offset = type->offset,
                                              .space = type->space});
}

const ir_type *parse_type(parser *p) {
  written_type type;
  parse_written_type(p, &type);
  return resolve_type(p, &type);
}

static void make_up_symbols(parser *p, const expr **sizes, int count) {
  for (int i = 0; i < count; i++)
    if (!sizes[i]) sizes[i] = new_unknown_size(p->context);
}

const ir_type *resolve_open_type(parser *p, written_type *type) {
  make_up_symbols(p, type->dims, type->rank);
  if (type->has_layout) {
    make_up_symbols(p, type->strides, type->rank);
    make_up_symbols(p, &type->offset, 1);
  }
  return resolve_type(p, type);
}

const ir_type *parse_argument_type(parser *p) {
  written_type type;
  parse_written_type(p, &type);
  return resolve_open_type(p, &type);
}

static bool sizes_match(const expr *const *written, const expr *const *actual, int count) {
  for (int i = 0; i < count; i++)
    if (written[i] && written[i] != actual[i]) return false;
  return true;
}

static bool describes(const written_type *written, const ir_type *type) {
  if (written->kind != type->kind || written->element != type->element || written->lanes != type->lanes ||
      written->rank != type->rank || written->space != type->space ||
      !sizes_match(written->dims, type->dims, type->rank))
    return false;
  if (!written->has_layout) return type->kind != TYPE_MEMREF || ir_type_is_dense(type);
  return sizes_match(written->strides, type->strides, type->rank) &&
         sizes_match(&written->offset, &type->offset, 1);
}

void parse_type_of(parser *p, const ir_value *value) {
  written_type written;
  parse_written_type(p, &written);
  if (describes(&written, value->type)) return;
  text actual = {.pool = p->pool};
  ir_print_type(&actual, value->type);
  scan_fail(&p->in, written.at, "this says %.*s, but the value has type %s",
            (int)(p->in.token_end - written.at), written.at, text_string(&actual));
}
