/* Reads modules, functions, blocks and ops. */
#include "frontend/dialect/node.h"
#include "frontend/dialect/reader.h"

#include <string.h>

/* A tuple of many tensors is named in a few bytes, so what such names expand to has a limit. */
enum { MAX_ATTRS = 256, MAX_SPREAD_TENSORS = 1 << 22, MAX_KEY = 64 };

typedef struct named_value {
  const source_type *type;
  int first_slot;
} named_value;

typedef struct bound_name {
  const named_value *values;
  size_t count; /* 0 once it is out of scope */
} bound_name;

static const op_row builtin_rows[] = {
    {"func.return", 0, MANY, .ends_block = true},
    {"func.call", 0, MANY, import_call, .keys = "=callee"},
    {"arith.constant", 0, 0, import_literal, .keys = "=value"},
    {"tensor.cast", 1, 1, .import = import_operands},
};

static bool is_named(const source_op *op, const char *name) { return strcmp(op->name, name) == 0; }

static void note_unsupported(reader *r, const char *what) {
  VEC_PUSH(r->pool, &r->function->unsupported, what);
}

static void count_spread(reader *r, size_t count) {
  if ((r->tensor_count += count) > MAX_SPREAD_TENSORS)
    scan_fail(&r->in, r->in.token_end, "tuples expand to more values than the limit of %d",
              MAX_SPREAD_TENSORS);
}

int add_slot(arena *pool, source_function *function, const source_type *type, const source_op *definition) {
  VEC_PUSH(pool, &function->types, type);
  VEC_PUSH(pool, &function->definitions, definition);
  return (int)function->types.count - 1;
}

static void add_slots(reader *r, const source_type *type, slot_list *slots) {
  count_spread(r, type->items.count);
  scan_enter(&r->in);
  VEC_FOR_EACH (item, &type->items) add_slots(r, *item, slots);
  scan_leave(&r->in);
  if (type->is_tuple) return;
  if (type->unsupported) note_unsupported(r, type->unsupported);
  const int slot = add_slot(r->pool, r->function, type, NULL);
  VEC_PUSH(r->pool, slots, slot);
}

/* Gives values of these types their slots, and the name unless that is empty. */
static void define(reader *r, token name, const source_type *const *types, size_t count, slot_list *slots) {
  named_value *values = ARENA_NEW(r->pool, named_value, count);
  for (size_t i = 0; i < count; i++) {
    values[i] = (named_value){types[i], (int)r->function->types.count};
    add_slots(r, types[i], slots);
  }
  if (!name.length) return;
  bound_name *bound = map_get_bytes(&r->names, name.start, (size_t)name.length);
  if (bound && bound->count)
    scan_fail(&r->in, name.start, "'%.*s' is defined twice", name.length, name.start);
  if (!bound)
    map_put_bytes(&r->names, name.start, (size_t)name.length, bound = ARENA_NEW(r->pool, bound_name, 1));
  *bound = (bound_name){values, count};
  VEC_PUSH(r->pool, &r->scope, bound);
}

void read_operand(reader *r, source_op *op) {
  const token name = scan_name(&r->in, '%', "a value");
  const bound_name *bound = map_get_bytes(&r->names, name.start, (size_t)name.length);
  if (!bound || !bound->count)
    scan_fail(&r->in, name.start, "'%.*s' is not defined here", name.length, name.start);
  const int64_t position = *r->in.token_end == '#' && scan_accept(&r->in, '#') ? scan_integer(&r->in) : 0;
  if ((uint64_t)position >= bound->count)
    scan_fail(&r->in, name.start, "'%.*s' stands for %zu values", name.length, name.start, bound->count);
  const named_value v = bound->values[position];
  if (v.type->is_tuple) count_spread(r, (size_t)v.type->tensor_count);
  VEC_PUSH(r->pool, &op->written_operands, v.type);
  for (int i = 0; i < v.type->tensor_count; i++) VEC_PUSH(r->pool, &op->operands, v.first_slot + i);
}

static void skip_location(reader *r) {
  if (!scan_accept_word(&r->in, "loc")) return;
  if (*r->in.at != '(') scan_fail_expected(&r->in, "'('");
  scan_skip_brackets(&r->in);
}

static void add_keyed_attribute(reader *r, source_op *op, token name, attribute given) {
  if (op->attrs.count == MAX_ATTRS) scan_fail(&r->in, r->in.at, "an op has at most %d attributes", MAX_ATTRS);
  VEC_FOR_EACH (other, &op->attrs)
    if (other->name.length == name.length && memcmp(other->name.start, name.start, (size_t)name.length) == 0)
      scan_fail(&r->in, r->in.at, "'%.*s' is given twice", name.length, name.start);
  VEC_PUSH(r->pool, &op->attrs, (source_attr){name, given});
}

void add_attribute(reader *r, source_op *op, const char *name, attribute given) {
  add_keyed_attribute(r, op, (token){name, (int)strlen(name)}, given);
}

void skip_attribute(scanner *in) {
  if (strchr(",)]}>", *in->at)) scan_fail_expected(in, "a value");
  while (!strchr(",)]}>", *in->at)) scan_skip_brackets(in);
}

void read_attributes(reader *r, source_op *op) {
  scanner *in = &r->in;
  if (!scan_accept(in, '{')) return;
  for (size_t count = 0; scan_list_continues(in, '}', count); count++) {
    const char *name = scan_identifier(in, "the name of an attribute");
    const bool has_value = scan_accept(in, '=');
    add_attribute(r, op, name, has_value ? in->at : in->end); /* the end stands for a unit */
    if (has_value) skip_attribute(in);
  }
}

/* The name that the row's keys give to `key`, which is empty for an attribute without one. */
static token generic_name(const source_op *op, token key) {
  for (const char *pair = op->row && op->row->keys ? op->row->keys : ""; *pair; pair += *pair == ' ') {
    const size_t key_length = strcspn(pair, "="), length = strcspn(pair, " ");
    const token name = {pair + key_length + 1, (int)(length - key_length - 1)};
    bool fits = key_length == (size_t)key.length && strncmp(pair, key.start, key_length) == 0;
    VEC_FOR_EACH (attr, &op->attrs) fits &= key.length || attr->name.start != name.start;
    if (fits) return name;
    pair += length;
  }
  return key;
}

/* `1`, `GT`, `@f`, `dense<1> : tensor<i32>`, `[1] x [0]` or `[b, 0, f]x[0, i, o]->[b, 0, f]` */
static void skip_item_value(reader *r, source_op *op) {
  scanner *in = &r->in;
  if (scan_accept_word(in, "dense") || scan_accept_word(in, "dense_resource")) {
    scan_skip_brackets(in);
    scan_expect(in, ':');
    const source_type *type = scan_type(r->program, in);
    if (!op->operands.count) VEC_PUSH(r->pool, &op->written_results, type);
  } else if (*in->at == '[' || *in->at == '<' || *in->at == '"') {
    do scan_skip_brackets(in);
    while (scan_accept_word(in, "x") || scan_accept_word(in, "->"));
  } else if (scan_accept(in, '@')) {
    scan_identifier(in, "a name");
  } else if (scan_is_digit(in->at[*in->at == '-'])) {
    scan_advance(in, strspn(in->at, "0123456789+-.xabcdefABCDEF"));
  } else {
    scan_accept(in, '#');
    scan_word(in, "a value");
    if (*in->token_end == '<') scan_skip_brackets(in);
  }
}

static void read_enclosed_items(reader *r, source_op *op, char closer) {
  scan_enter(&r->in);
  read_items(r, op);
  scan_expect(&r->in, closer);
  scan_leave(&r->in);
}

/* Whether the value at the scanner is the name of a result, and so starts the next op. */
static bool starts_next_op(const reader *r) {
  if (!scan_is_on_new_line(&r->in)) return false;
  scanner ahead = r->in;
  do {
    if (*ahead.at != '%') return false;
    scan_name(&ahead, '%', "a value");
    if (*ahead.at == ':' && scan_is_digit(ahead.at[1])) return true;
  } while (ahead.at - r->in.at < MAX_KEY && scan_accept(&ahead, ','));
  return *ahead.at == '=';
}

void read_items(reader *r, source_op *op) {
  scanner *in = &r->in;
  for (;; scan_accept(in, ',')) {
    scanner ahead = *in;
    const token word = {in->at, (int)scan_word_length(in->at)};
    scan_advance(&ahead, (size_t)word.length);
    if (*in->at == '%') {
      if (starts_next_op(r)) return;
      read_operand(r, op);
    } else if (in->at[0] == '(' && in->at[1] != '{') {
      scan_advance(in, 1);
      read_enclosed_items(r, op, ')');
    } else if (word.length && scan_accept(&ahead, '=')) {
      *in = ahead;
      if (scan_accept(in, '{')) {
        read_enclosed_items(r, op, '}');
        continue;
      }
      add_keyed_attribute(r, op, generic_name(op, word), in->at);
      skip_item_value(r, op);
    } else {
      const token name = generic_name(op, (token){in->at, 0});
      if (!name.length || strchr(":{})", *in->at) || (word.length == 3 && *ahead.at == '(')) return;
      add_keyed_attribute(r, op, name, in->at);
      skip_item_value(r, op);
    }
  }
}

type_list read_types(reader *r) {
  type_list types = {0};
  if (!scan_accept(&r->in, '(')) {
    VEC_PUSH(r->pool, &types, scan_type(r->program, &r->in));
    return types;
  }
  while (scan_list_continues(&r->in, ')', types.count)) {
    VEC_PUSH(r->pool, &types, scan_type(r->program, &r->in));
    if (*r->in.at == '{') scan_skip_brackets(&r->in);
  }
  return types;
}

static bool types_agree(const source_type *a, const source_type *b) {
  if (a->dtype != b->dtype || a->tensor_count != b->tensor_count) return false;
  for (int i = 0; i < a->rank && i < b->rank; i++)
    if (a->dims[i] != b->dims[i]) return false;
  return a->rank == b->rank;
}

static void check_operand_types(reader *r, const source_op *op, const type_list *types, const char *at) {
  if (types->count != op->written_operands.count)
    scan_fail(&r->in, at, "there are %zu types for %zu operands", types->count, op->written_operands.count);
  for (size_t i = 0; i < types->count; i++)
    if (!types_agree(types->items[i], op->written_operands.items[i]))
      scan_fail(&r->in, at, "this says that operand %zu is %s, but it is %s", i,
                source_type_text(r->pool, types->items[i]),
                source_type_text(r->pool, op->written_operands.items[i]));
}

void read_op_types(reader *r, source_op *op) {
  scanner *in = &r->in;
  scan_expect(in, ':');
  const char *at = in->at;
  type_list types = read_types(r);
  while (*at != '(' && scan_accept(in, ',')) VEC_PUSH(r->pool, &types, scan_type(r->program, in));
  if (scan_accept_word(in, "->") || scan_accept_word(in, "to")) {
    check_operand_types(r, op, &types, at);
    op->written_results = read_types(r);
    return;
  }
  const size_t count = r->result_count < types.count ? r->result_count : types.count;
  op->written_results = (type_list){0};
  if (count) op->written_results = (type_list){types.items + types.count - count, count, count};
}

parameter read_parameter(reader *r) {
  parameter declared = {.name = scan_name(&r->in, '%', "the name of an argument")};
  scan_expect(&r->in, ':');
  declared.type = scan_type(r->program, &r->in);
  if (*r->in.at == '{') scan_skip_brackets(&r->in);
  skip_location(r);
  return declared;
}

static parameter_list read_parameters(reader *r) {
  parameter_list list = {0};
  for (scan_expect(&r->in, '('); scan_list_continues(&r->in, ')', list.count);)
    VEC_PUSH(r->pool, &list, read_parameter(r));
  return list;
}

parameter_list read_carried(reader *r, source_op *op) {
  parameter_list list = {0};
  for (scan_expect(&r->in, '('); scan_list_continues(&r->in, ')', list.count);) {
    const token name = scan_name(&r->in, '%', "the name of an argument");
    scan_expect(&r->in, '=');
    read_operand(r, op);
    VEC_PUSH(r->pool, &list, (parameter){name, op->written_operands.items[op->written_operands.count - 1]});
  }
  return list;
}

static source_op *new_op(reader *r, const char *name, const char *at) {
  for (const char *end; r->counted < at && (end = memchr(r->counted, '\n', (size_t)(at - r->counted)));) {
    r->line++;
    r->counted = r->line_start = end + 1;
  }
  r->counted = at;
  source_op *op = ARENA_NEW(r->pool, source_op, 1);
  if (strcmp(name, "module") == 0) name = "builtin.module";
  if (strcmp(name, "return") == 0 || strcmp(name, "call") == 0) name = arena_format(r->pool, "func.%s", name);
  if (!strchr(name, '.')) scan_fail(&r->in, at, "expected an op, found '%s'", name);
  *op = (source_op){name, map_get_string(&r->rows, name), r->line, .column = (int)(at - r->line_start) + 1};
  return op;
}

static void add_op(reader *r, source_block *block, source_op *op) {
  r->program->op_count++;
  if (op->row && op->row->ends_block) {
    block->results = op->operands;
    block->is_ended = true;
    return;
  }
  VEC_PUSH(r->pool, &block->ops, op);
  VEC_PUSH(r->pool, &r->function->ops, op);
  VEC_FOR_EACH (slot, &op->results) r->function->definitions.items[*slot] = op;
}

void add_binary_region(reader *r, source_op *op, token name, const source_type *type) {
  source_block *block = ARENA_NEW(r->pool, source_block, 1);
  source_op *inner = new_op(r, token_text(r->pool, name), name.start);
  define(r, (token){0}, (const source_type *[]){type, type}, 2, &block->arguments);
  define(r, (token){0}, &type, 1, &block->results);
  if (!inner->row) note_unsupported(r, inner->name);
  inner->operands = block->arguments;
  inner->results = block->results;
  add_op(r, block, inner);
  VEC_PUSH(r->pool, &op->regions, block);
}

static void read_op(reader *r, source_block *block);

void read_region(reader *r, source_op *op, parameter_list parameters) {
  scanner *in = &r->in;
  source_block *block = ARENA_NEW(r->pool, source_block, 1);
  const size_t outer_names = r->scope.count, result_count = r->result_count;
  scan_expect(in, '{');
  scan_enter(in);
  if (*in->at == '^') {
    scan_name(in, '^', "a label");
    if (*in->at == '(') parameters = read_parameters(r);
    scan_expect(in, ':');
  }
  VEC_FOR_EACH (given, &parameters) define(r, given->name, &given->type, 1, &block->arguments);
  while (!scan_accept(in, '}')) {
    if (block->is_ended || in->at == in->end) scan_fail_expected(in, "'}'");
    read_op(r, block);
  }
  while (r->scope.count > outer_names) r->scope.items[--r->scope.count]->count = 0;
  r->result_count = result_count;
  scan_leave(in);
  VEC_PUSH(r->pool, &op->regions, block);
}

static void read_listed_regions(reader *r, source_op *op) {
  if (!scan_accept(&r->in, '(')) return;
  while (scan_list_continues(&r->in, ')', op->regions.count)) read_region(r, op, (parameter_list){0});
}

static void read_properties(reader *r, source_op *op) {
  if (!scan_accept(&r->in, '<')) return;
  read_attributes(r, op);
  scan_expect(&r->in, '>');
}

static void read_generic_form(reader *r, source_op *op) {
  for (scan_expect(&r->in, '('); scan_list_continues(&r->in, ')', op->written_operands.count);)
    read_operand(r, op);
  read_properties(r, op);
  read_listed_regions(r, op);
  read_attributes(r, op);
  read_op_types(r, op);
}

void read_usual_form(reader *r, source_op *op) {
  read_properties(r, op);
  read_attributes(r, op);
  read_items(r, op);
  read_listed_regions(r, op);
  read_attributes(r, op);
  if (*r->in.at == ':') read_op_types(r, op);
}

/* `@name attributes {...}`, each of which may be missing, and the body if there is one. */
static void read_symbol_form(reader *r, source_op *op, bool is_function) {
  scanner *in = &r->in;
  parameter_list parameters = {0};
  if (is_function && *in->at != '@') {
    add_attribute(r, op, "sym_visibility", in->at);
    scan_word(in, "a name");
  }
  if (*in->at == '@') {
    add_attribute(r, op, "sym_name", in->at);
    skip_item_value(r, op);
  }
  if (is_function) {
    scanner ahead = *in;
    scan_expect(&ahead, '(');
    if (*ahead.at == '%')
      parameters = read_parameters(r);
    else
      read_types(r);
    if (scan_accept_word(in, "->")) read_types(r);
  }
  if (scan_accept_word(in, "attributes")) read_attributes(r, op);
  if (!is_function || *in->at == '{') read_region(r, op, parameters);
}

static void read_function(reader *r, source_op *op, const char *at) {
  source_program *program = r->program;
  if (r->function != &program->globals) scan_fail(&r->in, at, "a function cannot stand inside another");
  source_function *function = r->function = ARENA_NEW(r->pool, source_function, 1);
  const hash_map outer_names = r->names;
  r->names = (hash_map){.pool = r->pool};
  if (*at == '"')
    read_generic_form(r, op);
  else
    read_symbol_form(r, op, true);
  node n = {.program = program, .op = op};
  if (!find_attr(&n, "sym_name")) scan_fail(&r->in, at, "this function has no name");
  function->name = read_name(&n, find_attr(&n, "sym_name"), "");
  function->is_private = strcmp(read_name(&n, find_attr(&n, "sym_visibility"), ""), "private") == 0;
  if (op->regions.count && (op->regions.items[0]->is_ended || op->regions.items[0]->ops.count))
    function->body = op->regions.items[0];
  if (function->body && !function->body->is_ended)
    scan_fail(&r->in, at, "this function does not end in a return");
  if (map_get_string(&program->functions_by_name, function->name))
    scan_fail(&r->in, at, "the function '%s' is defined twice", function->name);
  map_put_string(&program->functions_by_name, function->name, function);
  VEC_PUSH(r->pool, &program->functions, function);
  r->function = &program->globals;
  r->names = outer_names;
}

typedef struct result_name {
  token name;
  int64_t count;
} result_name;

typedef VEC(result_name) result_names;

static result_names read_result_names(reader *r) {
  scanner *in = &r->in;
  result_names names = {0};
  r->result_count = 0;
  if (*in->at != '%') return names;
  do {
    result_name result = {scan_name(in, '%', "the name of a result"), 1};
    if (scan_accept(in, ':')) result.count = scan_integer(in);
    if (result.count < 1 || result.count > INT32_MAX)
      scan_fail(in, result.name.start, "a bad count of results");
    r->result_count += (size_t)result.count;
    VEC_PUSH(r->pool, &names, result);
  } while (scan_accept(in, ','));
  scan_expect(in, '=');
  return names;
}

static void read_op(reader *r, source_block *block) {
  scanner *in = &r->in;
  const result_names names = read_result_names(r);
  const char *at = in->at;
  source_op *op = new_op(r, scan_identifier(in, "an op"), at);
  const bool is_module = is_named(op, "builtin.module"), is_function = is_named(op, "func.func");
  if (!op->row && !is_module && !is_function) note_unsupported(r, op->name);
  r->is_guessing = !op->row && !is_module && !is_function && *at != '"';
  if (is_function)
    read_function(r, op, at);
  else if (*at == '"')
    read_generic_form(r, op);
  else if (is_module)
    read_symbol_form(r, op, false);
  else
    (op->row && op->row->read ? op->row->read : r->read_form)(r, op);
  skip_location(r);
  const source_type *const *types = op->written_results.items;
  if (names.count && r->result_count != op->written_results.count)
    scan_fail(in, at, "'%s' has %zu results here, but %zu are named", op->name, op->written_results.count,
              r->result_count);
  if (!names.count) define(r, (token){0}, types, op->written_results.count, &op->results);
  VEC_FOR_EACH (result, &names) {
    define(r, result->name, types, (size_t)result->count, &op->results);
    types += result->count;
  }
  if (!is_module && !is_function) add_op(r, block, op);
}

/* The text is only stepped over here, and read wherever the alias is used. */
static void read_alias(reader *r) {
  scanner *in = &r->in;
  const token name = scan_name(in, *in->at, "the name of an alias");
  scan_expect(in, '=');
  map_put_bytes(&r->program->aliases, name.start, (size_t)name.length, in->at);
  do scan_skip_brackets(in);
  while (in->at != in->end && !scan_is_on_new_line(in));
}

/* `{-# dialect_resources: { builtin: { name: "0x...", ... } } #-}`, from after its first three characters. */
static void read_resources(reader *r) {
  scanner *in = &r->in;
  while (!scan_accept_word(in, "#-}")) {
    if (scan_accept(in, '{') || scan_accept(in, '}') || scan_accept(in, ',')) continue;
    const char *name = scan_identifier(in, "the name of a resource");
    scan_expect(in, ':');
    if (*in->at == '{') continue;
    map_put_string(&r->program->resources, name, in->at);
    if (*in->at == '"')
      scan_skip_brackets(in);
    else
      scan_word(in, "a string");
  }
}

static void read_file(void *state) {
  reader *r = state;
  source_block *top = r->program->globals.body = ARENA_NEW(r->pool, source_block, 1);
  while (r->in.at != r->in.end) {
    if (*r->in.at == '#' || *r->in.at == '!')
      read_alias(r);
    else if (scan_accept_word(&r->in, "{-#"))
      read_resources(r);
    else
      read_op(r, top);
  }
}

source_program *read_program(arena *pool, const dialect *language, const char *path, byte_span source) {
  const hash_map empty = {.pool = pool};
  source_program *program = ARENA_NEW(pool, source_program, 1);
  *program = (source_program){scan_begin(pool, path, source),
                              .functions_by_name = empty,
                              .aliases = empty,
                              .resources = empty,
                              .decoded = empty,
                              .computations = empty};
  reader r = {program->text, pool, program, &program->globals, empty, empty, .line = 1};
  r.read_form = language->read ? language->read : read_usual_form;
  r.counted = r.line_start = r.in.start;
  for (size_t i = 0; i < COUNT_OF(builtin_rows); i++)
    map_put_string(&r.rows, builtin_rows[i].name, &builtin_rows[i]);
  for (size_t i = 0; i < language->op_count; i++)
    map_put_string(&r.rows, language->ops[i].name, &language->ops[i]);
  tw_error error;
  if (arena_try(pool, read_file, &r, &error) == TW_OK) return program;
  /* An op that has no row may have a form that cannot be read. */
  if (error.status == TW_BAD_INPUT && r.is_guessing) refuse_unsupported(program, &r.function->unsupported);
  arena_fail(pool, error.status, "%s", error.message);
}
