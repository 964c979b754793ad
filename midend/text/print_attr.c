/* Prints types, attributes and constants. */
#include "midend/ir/attr_rules.h"
#include "midend/text/number.h"
#include "midend/text/printer.h"
#include "midend/text/scanner.h"
#include "midend/text/syntax.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LISTED_ELEMENTS = 256 };

static void note_symbol(const expr *variable, void *state) {
  printer *p = state;
  if (variable->variable->kind != VARIABLE_SYMBOL || map_get(p->mentioned, variable)) return;
  map_put(p->mentioned, variable, variable);
  VEC_PUSH(p->out->pool, &p->symbols, variable);
}

static void print_range(text *out, const expr_variable *size) {
  if (size->min != 0) text_format(out, ", min = %" PRId64, size->min);
  if (size->max != INT64_MAX) text_format(out, ", max = %" PRId64, size->max);
  if (size->divisor != 1) text_format(out, ", divisor = %" PRId64, size->divisor);
}

static const void *define_name(const expr_variable *name, void *state) {
  printer *p = state;
  const char *spelling = arena_format(p->out->pool, "n%zu", p->names.count);
  text_format(&p->declared_names, ",\n  #tw.size<%s = ", spelling);
  expr_print(&p->declared_names, name->definition, &p->names);
  text_add(&p->declared_names, ">");
  return spelling;
}

/* A kernel is given the value of a name, so on its own it needs no more than a symbol for each. */
static void declare_names_as_symbols(printer *p, const expr *e) {
  for (int i = 0; e->name_depth && i < e->count; i++) declare_names_as_symbols(p, e->operands[i]);
  if (e->kind != EXPR_NAMED || map_get(&p->names, e->variable)) return;
  const char *spelling = arena_format(p->out->pool, "n%zu", p->names.count);
  map_put(&p->names, e->variable, spelling);
  text_format(&p->declared_names, ", #tw.symbol<%s", spelling);
  print_range(&p->declared_names, e->variable);
  text_add(&p->declared_names, ">");
}

static void print_expr(printer *p, const expr *e) {
  p->names.pool = p->declared_names.pool = p->out->pool;
  if (p->mentioned) {
    expr_visit_variables(e, note_symbol, p);
    declare_names_as_symbols(p, e);
  } else {
    expr_resolve_names(e, &p->names, define_name, p);
  }
  expr_print(p->out, e, &p->names);
}

static void print_size(printer *p, const expr *size) {
  if (expr_is_constant(size))
    number_print_integer(p->out, size->constant);
  else
    text_add(p->out, "?");
}

static void print_exprs(printer *p, const expr *const *list, int count) {
  for (int i = 0; i < count; i++) {
    if (i) text_add(p->out, ", ");
    print_expr(p, list[i]);
  }
}

/* Returns whether it printed a question mark. */
static bool print_layout(printer *p, const ir_type *type) {
  bool is_dynamic = !expr_is_constant(type->offset);
  text_add(p->out, ", strided<[");
  for (int i = 0; i < type->rank; i++) {
    if (i) text_add(p->out, ", ");
    print_size(p, type->strides[i]);
    is_dynamic |= !expr_is_constant(type->strides[i]);
  }
  text_add(p->out, "]");
  if (!expr_is(type->offset, 0)) {
    text_add(p->out, ", offset: ");
    print_size(p, type->offset);
  }
  text_add(p->out, ">");
  return is_dynamic;
}

static void print_shape(printer *p, const ir_type *type, bool with_layout) {
  text_add(p->out, ", #tw.shape<");
  print_exprs(p, type->dims, type->rank);
  if (with_layout) {
    text_add(p->out, type->rank ? ", strides: [" : "strides: [");
    print_exprs(p, type->strides, type->rank);
    text_add(p->out, "], offset: ");
    print_expr(p, type->offset);
  }
  text_add(p->out, ">");
}

void print_type(printer *p, const ir_type *type) {
  if (type->kind == TYPE_SCALAR) {
    text_add(p->out, element_name(type->element));
    return;
  }
  text_add(p->out, type->kind == TYPE_VECTOR ? "vector<" : type->kind == TYPE_TENSOR ? "tensor<" : "memref<");
  if (type->kind == TYPE_VECTOR) {
    number_print_integer(p->out, type->lanes);
    text_add(p->out, "x");
  }
  for (int i = 0; i < type->rank; i++) {
    print_size(p, type->dims[i]);
    text_add(p->out, "x");
  }
  text_add(p->out, element_name(type->element));
  bool has_dynamic_layout = type->kind == TYPE_MEMREF && !ir_type_is_dense(type) && print_layout(p, type);
  if (type->space != SPACE_UNASSIGNED) {
    text_add(p->out, ", ");
    number_print_integer(p->out, type->space);
  }
  if (!p->hides_shapes && (has_dynamic_layout || !ir_type_is_static(type)))
    print_shape(p, type, has_dynamic_layout);
  text_add(p->out, ">");
}

void print_string(printer *p, const char *string) {
  text_add(p->out, "\"");
  while (*string) {
    size_t plain = 0;
    while (string[plain] >= ' ' && string[plain] <= '~' && string[plain] != '"' && string[plain] != '\\')
      plain++;
    text_append(p->out, string, plain);
    string += plain;
    if (*string) text_format(p->out, "\\%02X", (unsigned char)*string++);
  }
  text_add(p->out, "\"");
}

static void print_identifier(printer *p, const char *name) {
  if (*name && !name[scan_word_length(name)])
    text_add(p->out, name);
  else
    print_string(p, name);
}

void print_symbol_name(printer *p, const char *name) {
  text_add(p->out, "@");
  print_identifier(p, name);
}

static bool is_splat(byte_span blob, size_t element_size) {
  return blob.size <= SYNTAX_MAX_SPLAT_BYTES &&
         memcmp(blob.data, blob.data + element_size, blob.size - element_size) == 0;
}

/* Returns its name. */
static const char *save_resource(printer *p, const ir_attr *value) {
  arena *pool = p->context->arena;
  const char *name = map_get(&p->context->blob_names, value);
  if (!name) {
    name =
        arena_format(p->context->lasting, "blob_%016" PRIx64, hash_bytes(value->blob.data, value->blob.size));
    map_put(&p->context->blob_names, value, name);
  }
  const char *path = syntax_resource_path(pool, p->folder, name);
  if (access(path, F_OK) == 0) return name;
  file_make_folder(pool, file_folder(pool, path));
  file_write(pool, path, value->blob.data, value->blob.size);
  return name;
}

static void print_hex(printer *p, byte_span bytes) {
  static const char digits[] = "0123456789ABCDEF";
  text_add(p->out, "\"0x");
  for (size_t i = 0; i < bytes.size; i++)
    text_append(p->out, (const char[]){digits[bytes.data[i] >> 4], digits[bytes.data[i] & 15]}, 2);
  text_add(p->out, "\"");
}

/* Prints the elements along dimensions `axis` and up, and returns where the next ones start. */
static const uint8_t *print_elements(printer *p, const uint8_t *data, const ir_type *type, int axis) {
  if (axis == type->rank) {
    uint64_t bits = 0;
    memcpy(&bits, data, (size_t)element_bytes(type->element));
    number_print(p->out, type->element, bits);
    return data + element_bytes(type->element);
  }
  text_add(p->out, "[");
  for (int64_t i = 0; i < type->dims[axis]->constant; i++) {
    if (i) text_add(p->out, ", ");
    data = print_elements(p, data, type, axis + 1);
  }
  text_add(p->out, "]");
  return data;
}

static void print_blob(printer *p, const ir_attr *value, const ir_type *type) {
  size_t element_size = (size_t)element_bytes(type->element), count = value->blob.size / element_size;
  bool repeats = count && is_splat(value->blob, element_size);
  bool is_large = count > MAX_LISTED_ELEMENTS && !repeats;
  const char *name = is_large && p->references ? map_get(p->references, value) : NULL;
  if (is_large && p->folder) name = save_resource(p, value);
  if (name) {
    text_format(p->out, "dense_resource<%s>", name);
    return;
  }
  text_add(p->out, "dense<");
  if (is_large && type->element != ELEMENT_I1) /* MLIR would take eight of those from a byte */
    print_hex(p, value->blob);
  else if (count)
    print_elements(p, value->blob.data, type, repeats ? type->rank : 0);
  text_add(p->out, ">");
}

void print_constant(printer *p, const ir_attr *value, const ir_type *type) {
  if (value->kind == ATTR_BLOB) {
    print_blob(p, value, type);
  } else {
    if (type->kind == TYPE_VECTOR) text_add(p->out, "dense<");
    number_print(p->out, type->element,
                 value->kind == ATTR_INT ? (uint64_t)value->integer
                                         : number_bits_of_real(type->element, value->real));
    if (type->kind == TYPE_VECTOR) text_add(p->out, ">");
  }
  if (type->kind == TYPE_SCALAR && type->element == ELEMENT_I1) return;
  text_add(p->out, " : ");
  print_type(p, type);
}

void print_attr(printer *p, const ir_attr *attr, bool is_bare) {
  switch (attr->kind) {
  case ATTR_INT: number_print_integer(p->out, attr->integer); break;
  case ATTR_FLOAT: print_constant(p, attr, ir_scalar_type(p->context, ELEMENT_F64)); break;
  case ATTR_STRING: print_string(p, attr->string); break;
  case ATTR_NAME: print_symbol_name(p, attr->string); break;
  case ATTR_EXPR:
    if (!is_bare) text_add(p->out, "#tw.expr<");
    print_expr(p, attr->expr);
    if (!is_bare) text_add(p->out, ">");
    break;
  case ATTR_BLOB: {
    const expr *size = ir_int(p->context, (int64_t)attr->blob.size);
    print_constant(p, attr, ir_tensor_type(p->context, ELEMENT_I8, &size, 1));
    break;
  }
  case ATTR_ARRAY:
    text_add(p->out, "[");
    for (int i = 0; i < attr->count; i++) {
      if (i) text_add(p->out, ", ");
      print_attr(p, attr->items[i], is_bare);
    }
    text_add(p->out, "]");
  }
}

static void print_entry(printer *p, const ir_op *op, const ir_named_attr *entry) {
  const attr_rule *rule = attr_rule_for(op->opcode, entry->key);
  /* MLIR must be able to read its own ops, and it takes a bare expression only if that is a number. */
  bool is_number = entry->value->kind == ATTR_EXPR && expr_is_constant(entry->value->expr);
  bool is_bare = rule && rule->kind == ATTR_EXPR && (is_number || strncmp(ir_op_name(op), "tw.", 3) == 0);
  print_identifier(p, entry->name);
  text_add(p->out, " = ");
  print_attr(p, entry->value, is_bare);
}

static bool is_listed(const ir_key *keys, ir_key key) {
  for (; keys && *keys; keys++)
    if (*keys == key) return true;
  return false;
}

void print_attr_dict(printer *p, const ir_op *op, const char *lead, const ir_key *hidden) {
  bool is_open = false;
  for (int i = 0; i < op->attr_count; i++) {
    if (is_listed(hidden, op->attrs[i].key)) continue;
    text_add(p->out, is_open ? ", " : lead);
    if (!is_open) text_add(p->out, "{");
    is_open = true;
    print_entry(p, op, &op->attrs[i]);
  }
  if (is_open) text_add(p->out, "}");
}

static void print_symbol(printer *p, const expr_variable *symbol) {
  text_format(p->out, "#tw.symbol<s%" PRId64, symbol->ordinal);
  if (*symbol->name) {
    text_add(p->out, ", ");
    print_string(p, symbol->name);
  }
  print_range(p->out, symbol);
  text_add(p->out, ">");
}

static void print_symbols(printer *p, const char *lead, const expr *const *symbols, size_t count) {
  text_format(p->out, "%s{tw.symbols = [", lead);
  for (size_t i = 0; i < count; i++) {
    if (i) text_add(p->out, ", ");
    print_symbol(p, symbols[i]->variable);
  }
  p->end_of_symbols = p->out->length;
  text_add(p->out, "]");
}

void insert_declared_names(printer *p) {
  const size_t at = p->end_of_symbols, length = p->declared_names.length, rest = p->out->length - at;
  if (!at || !length) return;
  text_append(p->out, p->declared_names.data, length);
  memmove(p->out->data + at + length, p->out->data + at, rest);
  memcpy(p->out->data + at, p->declared_names.data, length);
}

void print_module_attrs(printer *p, const ir_op *module, const char *lead) {
  /* A source is printed as a user would write it. */
  const ir_key hidden[] = {ir_level_of(module) & LEVEL_SOURCE ? KEY_LEVEL : KEY_NONE, KEY_NONE};
  if (p->hides_shapes || !p->context->symbols.count) {
    print_attr_dict(p, module, lead, hidden);
    return;
  }
  print_symbols(p, lead, p->context->symbols.items, p->context->symbols.count);
  for (int i = 0; i < module->attr_count; i++) {
    if (is_listed(hidden, module->attrs[i].key)) continue;
    text_add(p->out, ", ");
    print_entry(p, module, &module->attrs[i]);
  }
  text_add(p->out, "}");
}

static int by_ordinal(const void *left, const void *right) {
  const int64_t a = (*(const expr *const *)left)->variable->ordinal,
                b = (*(const expr *const *)right)->variable->ordinal;
  return (a > b) - (a < b);
}

void print_mentioned_symbols(printer *p, const char *lead) {
  if (!p->symbols.count) return;
  qsort(p->symbols.items, p->symbols.count, sizeof(const expr *), by_ordinal);
  print_symbols(p, lead, p->symbols.items, p->symbols.count);
  insert_declared_names(p);
  text_add(p->out, "}");
}
