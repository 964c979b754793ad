/* Reads an attribute's text as what an importer expects there. */
#include "frontend/dialect/node.h"
#include "frontend/tensor/movement.h"
#include "midend/text/literal.h"
#include "midend/text/number.h"

#include <math.h>
#include <string.h>

enum { MAX_LISTED_INTEGERS = 1 << 12, MAX_REPEATED_ELEMENTS = 1 << 12, RESOURCE_HEADER = 4 };

attribute find_attr(const node *n, const char *name) {
  const size_t length = strlen(name);
  VEC_FOR_EACH (attr, &n->op->attrs)
    if ((size_t)attr->name.length == length && memcmp(attr->name.start, name, length) == 0)
      return attr->value;
  return NULL;
}

attribute need_attr(const node *n, const char *name) {
  attribute a = find_attr(n, name);
  if (!a) arena_fail(n->program->text.pool, TW_BAD_INPUT, "it needs the attribute '%s'", name);
  return a;
}

scanner scan_attr(const node *n, attribute a) {
  scanner in = n->program->text;
  in.token_end = in.at = behind_aliases(n->program, a);
  return in;
}

attribute find_field(const node *n, attribute record, const char *name) {
  if (!record) return NULL;
  scanner in = scan_attr(n, record);
  if (*in.at == '#') scan_name(&in, '#', "an attribute");
  const char closer = *in.at == '{' ? '}' : '>';
  scan_expect(&in, closer == '}' ? '{' : '<');
  for (size_t count = 0; scan_list_continues(&in, closer, count); count++) {
    const bool is_wanted = strcmp(scan_identifier(&in, "the name of a field"), name) == 0;
    const bool has_value = scan_accept(&in, '=');
    if (is_wanted) return has_value ? in.at : in.end;
    if (has_value) skip_attribute(&in);
  }
  return NULL;
}

static int64_t scan_int_or_bool(scanner *in) {
  return scan_accept_word(in, "true") ? 1 : scan_accept_word(in, "false") ? 0 : scan_integer(in);
}

int64_t read_int(const node *n, attribute a, int64_t if_absent) {
  if (!a) return if_absent;
  scanner in = scan_attr(n, a);
  if (scan_real_length(in.at)) scan_fail_expected(&in, "an integer");
  return in.at == in.end ? 1 : scan_int_or_bool(&in);
}

double read_real(const node *n, attribute a, double if_absent) {
  if (!a) return if_absent;
  const host_tensor number = read_tensor(n, a);
  if (number.data.size != (size_t)dtype_bytes(number.dtype))
    scan_fail(&n->program->text, a, "expected one number");
  return stored_real(number.dtype, number.data.data, 0);
}

typedef VEC(int64_t) integers;

static void add_integer(const scanner *in, integers *list, int64_t number) {
  if (list->count == MAX_LISTED_INTEGERS)
    scan_fail(in, in->at, "this list is longer than the limit of %d", MAX_LISTED_INTEGERS);
  VEC_PUSH(in->pool, list, number);
}

static void scan_integers(source_program *program, scanner *in, char closer, integers *list) {
  scan_enter(in);
  for (size_t count = 0; scan_list_continues(in, closer, count); count++) {
    if (scan_accept(in, '[')) {
      scan_integers(program, in, ']', list);
      continue;
    }
    add_integer(in, list, scan_int_or_bool(in));
    if (scan_accept(in, ':')) scan_type(program, in);
  }
  scan_leave(in);
}

int_list read_ints(const node *n, attribute a) {
  if (!a) return (int_list){0};
  scanner in = scan_attr(n, a);
  integers list = {0};
  VEC_RESERVE(in.pool, &list, MAX_RANK);
  if (scan_accept_word(&in, "array")) {
    scan_expect(&in, '<');
    scan_type(n->program, &in);
    scan_accept(&in, ':');
    scan_integers(n->program, &in, '>', &list);
  } else if (scan_accept(&in, '[')) {
    scan_integers(n->program, &in, ']', &list);
  } else {
    const host_tensor tensor = read_tensor(n, a);
    if (dtype_is_float(tensor.dtype)) scan_fail(&in, in.at, "expected integers");
    for (size_t i = 0; i < tensor.data.size / (size_t)dtype_bytes(tensor.dtype); i++)
      add_integer(&in, &list, stored_int(tensor.dtype, tensor.data.data, i));
  }
  return (int_list){(int)list.count, list.items};
}

const char *read_name(const node *n, attribute a, const char *if_absent) {
  if (!a) return if_absent;
  scanner in = scan_attr(n, a);
  if (*in.at == '#') scan_name(&in, '#', "an attribute");
  if (!scan_accept(&in, '<')) {
    scan_accept(&in, '@');
    return scan_identifier(&in, "a name");
  }
  const char *word = scan_identifier(&in, "a name");
  return *in.at == '>' ? word : scan_identifier(&in, "a name");
}

int read_enum(const node *n, attribute a, const char *const *choices) {
  const char *word = read_name(n, a, choices[0]);
  text listed = {.pool = n->program->text.pool};
  for (int i = 0; choices[i]; i++)
    if (strcmp(word, choices[i]) == 0) return i;
  for (int i = 0; choices[i]; i++) text_format(&listed, "%s%s", i ? ", " : "", choices[i]);
  arena_fail(listed.pool, TW_UNSUPPORTED, "'%s' is not one of %s", word, text_string(&listed));
}

const source_type *read_type(const node *n, attribute a) {
  scanner in = scan_attr(n, a);
  return scan_type(n->program, &in);
}

/* A constant as it is written: all its elements, or one for all. */
typedef struct literal {
  const source_type *type;
  size_t count;
  text listed;
  byte_span data;
  const uint8_t *repeated; /* all of them, once they have been asked for */
} literal;

static size_t width_of(const literal *l) { return (size_t)dtype_bytes(l->type->dtype); }

static uint64_t nearest_code(data_type dtype, double number) {
  int best = 0;
  for (int code = 1; code < 1 << dtype_bits(dtype); code++) {
    const double real = real_of_code(dtype, code), miss = fabs(real - number),
                 least = fabs(real_of_code(dtype, best) - number);
    if (miss < least ||
        (miss == least && (real == 0 ? !signbit(real) == !signbit(number) : best % 2 && code % 2 == 0)))
      best = code;
  }
  return (uint64_t)best;
}

static void append_element(scanner *in, void *state) {
  literal *l = state;
  const data_type dtype = l->type->dtype;
  const bool is_real = dtype_is_coded(dtype) && scan_real_length(in->at);
  uint64_t bits = scan_element_bits(in, is_real ? ELEMENT_F64 : dtype_element(dtype));
  if (is_real) bits = nearest_code(dtype, number_real_of_bits(ELEMENT_F64, bits));
  if (dtype_bits(dtype) < 8) bits = (uint64_t)stored_int(dtype, (const uint8_t *)&bits, 0);
  text_append(&l->listed, &bits, width_of(l));
}

/* In raw bytes, bools may be bits, and an integer has only as many bytes and bits as its type needs. */
static void take_raw_bytes(const scanner *in, const char *at, literal *l, byte_span raw) {
  const int bits = l->type->bits;
  const size_t written = (size_t)(bits + 7) / 8, width = width_of(l);
  const bool is_packed = bits == 1 && raw.size != l->count && raw.size == (l->count + 7) / 8;
  if (!raw.data || (!is_packed && raw.size != written && raw.size != l->count * written))
    scan_fail(in, at, "expected \"0x\" and two hexadecimal digits for each of %zu bytes", l->count * written);
  l->data = raw;
  if ((size_t)bits == 8 * width) return;
  const size_t count = is_packed ? l->count : raw.size / written;
  uint8_t *data = arena_alloc(in->pool, count + 1, width);
  for (size_t i = 0; i < count; i++) {
    uint64_t element = is_packed ? raw.data[i / 8] >> i % 8 : 0;
    if (!is_packed) memcpy(&element, raw.data + i * written, written);
    element <<= 64 - bits;
    element = dtype_is_unsigned(l->type->dtype) ? element >> (64 - bits)
                                                : (uint64_t)((int64_t)element >> (64 - bits));
    memcpy(data + i * width, &element, width);
  }
  l->data = (byte_span){data, count * width};
}

static void read_resource(const node *n, scanner *in, literal *l) {
  const char *at = in->at, *name = scan_identifier(in, "the name of a constant");
  attribute blob = map_get_string(&n->program->resources, name);
  if (strcmp(name, "__elided__") == 0)
    scan_fail(in, at,
              "this constant was left out when the text was printed; print it with large constants in full");
  if (!blob) {
    const token word = {at, (int)scan_word_length(at)};
    if (!word.length) scan_fail(in, at, "the text has no such resource");
    take_raw_bytes(in, at, l, map_resource(in, word, l->count * (size_t)((l->type->bits + 7) / 8)));
    return;
  }
  byte_span *raw = map_get(&n->program->decoded, blob + 1); /* no attribute starts there */
  if (!raw) {
    scanner there = scan_attr(n, blob);
    map_put(&n->program->decoded, blob + 1, raw = ARENA_NEW(in->pool, byte_span, 1));
    *raw = scan_hex_bytes(&there);
  }
  if (raw->size < RESOURCE_HEADER) scan_fail(in, blob, "expected \"0x\", an alignment, and bytes");
  take_raw_bytes(in, at, l, (byte_span){raw->data + RESOURCE_HEADER, raw->size - RESOURCE_HEADER});
}

/* The type follows the elements, and decides how they are read. */
static const source_type *type_after(const node *n, scanner in, bool is_bracketed) {
  static const source_type boolean = {DTYPE_BOOL, .bits = 1}, integer = {DTYPE_I64, .bits = 64},
                           real = {DTYPE_F64, .bits = 64};
  const size_t real_length = scan_real_length(in.at);
  if (is_bracketed) {
    scan_skip_brackets(&in);
    scan_expect(&in, ':');
    return scan_type(n->program, &in);
  }
  if (scan_accept_word(&in, "true") || scan_accept_word(&in, "false")) return &boolean;
  if (!real_length) {
    scan_accept(&in, '-');
    scan_digits(&in, true);
  }
  scan_advance(&in, real_length);
  return scan_accept(&in, ':') ? scan_type(n->program, &in) : real_length ? &real : &integer;
}

static literal *read_literal(const node *n, attribute a) {
  scanner in = scan_attr(n, a);
  const char *start = in.at;
  literal *l = map_get(&n->program->decoded, start);
  if (l) return l;
  const bool is_resource = scan_accept_word(&in, "dense_resource"),
             is_bracketed = is_resource || scan_accept_word(&in, "dense");
  l = ARENA_NEW(in.pool, literal, 1);
  *l = (literal){type_after(n, in, is_bracketed), 1, .listed.pool = in.pool};
  if (l->type->unsupported) arena_fail(in.pool, TW_UNSUPPORTED, "%s is not supported", l->type->unsupported);
  bool is_static = l->type->rank != UNKNOWN && !l->type->is_tuple;
  for (int i = 0; i < l->type->rank; i++) {
    is_static &= l->type->dims[i] != UNKNOWN;
    l->count *= (size_t)l->type->dims[i];
  }
  if (!is_static) scan_fail(&in, start, "a constant's shape must be static");
  if (is_bracketed) scan_expect(&in, '<');
  const char *at = in.at;
  if (is_resource)
    read_resource(n, &in, l);
  else if (*at == '"')
    take_raw_bytes(&in, at, l, scan_hex_bytes(&in));
  else if (*at != '>' || l->count)
    scan_nested_elements(&in, l->type->dims, *at == '[' ? l->type->rank : 0, append_element, l);
  if (!l->data.data) l->data = (byte_span){(const uint8_t *)text_string(&l->listed), l->listed.length};
  if (is_bracketed) scan_expect(&in, '>');
  map_put(&n->program->decoded, start, l);
  return l;
}

static bool repeats(const literal *l) { return l->data.size != l->count * width_of(l); }

host_tensor read_tensor(const node *n, attribute a) {
  literal *l = read_literal(n, a);
  host_tensor tensor = {
      .dtype = l->type->dtype, .rank = l->type->rank, .data = {l->data.data, l->count * width_of(l)}};
  memcpy(tensor.dims, l->type->dims, sizeof tensor.dims);
  if (repeats(l) && !l->repeated)
    l->repeated = repeat_element(&n->program->text, a, l->data.data, width_of(l), tensor.data.size);
  if (repeats(l)) tensor.data.data = l->repeated;
  return tensor;
}

bool is_filled_with(const node *n, attribute a, double number) {
  const literal *l = read_literal(n, a);
  for (size_t i = 0; i < l->data.size / width_of(l); i++)
    if (stored_real(l->type->dtype, l->data.data, i) != number) return false;
  return true;
}

value *read_value(const node *n, attribute a) {
  const literal *l = read_literal(n, a);
  if (!repeats(l) || l->count <= MAX_REPEATED_ELEMENTS) {
    const host_tensor tensor = read_tensor(n, a);
    return value_of_constant(n->t, &tensor);
  }
  dim_list shape = {0};
  for (int i = 0; i < l->type->rank; i++) dims_append(n->t, &shape, size_of(n->t, l->type->dims[i]));
  return value_broadcast(
      n->t, value_of_constant(n->t, &(host_tensor){.dtype = l->type->dtype, .data = l->data}), &shape);
}
