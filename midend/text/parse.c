/* Reads modules, blocks and the names of values. */
#include "midend/ir/verify.h"
#include "midend/text/parser.h"
#include "midend/text/syntax.h"
#include "midend/text/text_form.h"

#include <string.h>

/* Stands for loc(unknown) while NULL still means "as the parent". */
static const char no_location[] = "";

typedef struct result_name {
  token name;
  int64_t count;
} result_name;

static void bind_name(parser *p, token name, ir_value *const *values, int count) {
  binding *bound = map_get_bytes(&p->names, name.start, (size_t)name.length);
  if (bound && bound->count)
    scan_fail(&p->in, name.start, "'%.*s' is defined twice", name.length, name.start);
  if (!bound) {
    bound = ARENA_NEW(p->pool, binding, 1);
    map_put_bytes(&p->names, name.start, (size_t)name.length, bound);
  }
  *bound = (binding){values, count};
  VEC_PUSH(p->pool, &p->scope, bound);
}

ir_value *parse_operand(parser *p) {
  scanner *in = &p->in;
  token name = scan_name(in, '%', "a value");
  const binding *bound = map_get_bytes(&p->names, name.start, (size_t)name.length);
  if (!bound || !bound->count)
    scan_fail(in, name.start, "'%.*s' is not defined here", name.length, name.start);
  int64_t position = scan_accept(in, '#') ? scan_integer(in) : 0;
  if (position < 0 || position >= bound->count)
    scan_fail(in, name.start, "'%.*s' stands for %d values", name.length, name.start, bound->count);
  return bound->values[position];
}

void declare_argument(parser *p, ir_block *block, token name, const ir_type *type) {
  ir_add_argument(block, type);
  bind_name(p, name, block->arguments + block->argument_count - 1, 1);
}

/* NULL if none is written. Only a name is kept, with the model's op if that is named inside it. */
static const char *parse_location(parser *p) {
  scanner *in = &p->in;
  if (!scan_accept_word(in, "loc")) return NULL;
  scanner start = *in;
  scan_expect(in, '(');
  const char *name = *in->at == '"' ? scan_string(in) : NULL;
  if (name && scan_accept(in, ')')) return name;
  const char *source_op = name && scan_accept(in, '(') && *in->at == '"' ? scan_string(in) : NULL;
  if (source_op && scan_accept(in, ')') && scan_accept(in, ')')) {
    map_put_string(&p->context->source_ops, name, source_op);
    return name;
  }
  *in = start;
  scan_skip_brackets(in);
  return no_location;
}

/* The generic form repeats the type of each value that a loop carries, perhaps with bare question marks. */
static const ir_type *parse_block_argument_type(parser *p, const ir_block *block) {
  const ir_op *op = block->parent;
  int initial = 2 + block->argument_count;
  if (ir_has_trait(op, TRAIT_ISOLATED) || (ir_is_upstream(op) && ir_has_trait(op, TRAIT_REPEATS)))
    return parse_argument_type(p);
  if (op->opcode != OP_FOR || initial >= op->operand_count) return parse_type(p);
  parse_type_of(p, ir_operand(op, initial));
  return ir_operand(op, initial)->type;
}

void parse_argument_attrs(parser *p, ir_op *function, int position) {
  scanner *in = &p->in, end = *in;
  scan_skip_brackets(&end);
  while (in->at < end.token_end) {
    if (scan_accept_word(in, "bufferization.writable") && scan_accept(in, '=') &&
        scan_accept_word(in, "false"))
      ir_append_item(function, KEY_UNWRITABLE, attr_int(p->context, position));
    scan_advance(in, 1);
  }
  *in = end;
}

void parse_arguments(parser *p, ir_block *block) {
  scanner *in = &p->in;
  bool is_function = ir_has_trait(block->parent, TRAIT_ISOLATED);
  for (scan_expect(in, '('); scan_list_continues(in, ')', (size_t)block->argument_count); parse_location(p)) {
    token name = scan_name(in, '%', "the name of an argument");
    const ir_type *type = p->scalars[ELEMENT_INDEX];
    if (is_function || *in->at == ':') {
      scan_expect(in, ':');
      type = parse_block_argument_type(p, block);
    }
    if (is_function && *in->at == '{') parse_argument_attrs(p, block->parent, block->argument_count);
    declare_argument(p, block, name, type);
  }
}

static void bind_results(parser *p, const ir_op *op, const result_name *names, size_t count) {
  int64_t named = 0;
  for (size_t i = 0; i < count; i++) named += names[i].count;
  if (count && named != op->result_count)
    scan_fail(&p->in, names[0].name.start, "'%s' has %d results here, but %jd are named", written_name(op),
              op->result_count, (intmax_t)named);
  for (size_t i = 0, first = 0; i < count; first += (size_t)names[i++].count)
    bind_name(p, names[i].name, op->results + first, (int)names[i].count);
}

static void note_position(parser *p, ir_op *op, const char *at) {
  if (!p->line_start) p->line_start = p->in.start;
  for (p->counted = p->counted ? p->counted : p->line_start; p->counted < at; p->counted++)
    if (*p->counted == '\n') p->line++, p->line_start = p->counted + 1;
  op->line = p->line + 1;
  op->column = (int)(at - p->line_start) + 1;
  VEC_PUSH(p->pool, &p->positions, (op_position){op, at});
}

static void parse_op(parser *p, ir_block *block) {
  scanner *in = &p->in;
  result_name first_name;
  VEC(result_name) names = {&first_name, 0, 1};
  if (*in->at == '%') {
    do {
      result_name result = {scan_name(in, '%', "the name of a result"), 1};
      if (scan_accept(in, ':')) result.count = scan_integer(in);
      if (result.count < 1 || result.count > INT32_MAX)
        scan_fail(in, result.name.start, "a bad count of results");
      VEC_PUSH(p->pool, &names, result);
    } while (scan_accept(in, ','));
    scan_expect(in, '=');
  }
  const char *at = in->at, *name = parse_identifier(p, "an op");
  const bool is_quoted = *at == '"';
  const ir_op_info *info = map_get_bytes(&p->opcodes, name, strlen(name));
  if (!info && !names.count && upstream_read_declaration(p, name, is_quoted)) {
    parse_location(p);
    return;
  }
  if (!info) scan_fail(in, at, "the op '%s' is not supported", name);
  ir_op *op = ir_create_op(p->context, info->opcode, NULL);
  ir_insert(op, block, NULL);
  note_position(p, op, at);
  if (!upstream_read_op(p, op, name, is_quoted)) (is_quoted ? parse_generic_form : parse_custom_form)(p, op);
  op->location = parse_location(p);
  bind_results(p, op, names.items, names.count);
}

/* The text is only stepped over here, and read wherever the alias is used. */
static void parse_alias(parser *p) {
  scanner *in = &p->in;
  token name = scan_name(in, *in->at, "the name of an alias");
  scan_expect(in, '=');
  map_put_bytes(&p->aliases, name.start, (size_t)name.length, in->at);
  scan_advance(in, scan_word_length(in->at));
  if (*in->at && strchr("<([{", *in->at)) scan_skip_brackets(in);
}

static void parse_item(parser *p, ir_block *block) {
  scanner *in = &p->in;
  if (block->parent->opcode != OP_MODULE || !scan_accept_word(in, "gpu.module")) {
    parse_op(p, block);
    return;
  }
  parse_symbol_name(p);
  for (scan_expect(in, '{'); !scan_accept(in, '}');) parse_op(p, block);
  parse_location(p);
}

void parse_block(parser *p, ir_block *block) {
  scanner *in = &p->in;
  size_t outer_names = p->scope.count - (size_t)block->argument_count;
  scan_expect(in, '{');
  if (*in->at == '^' && !block->argument_count) {
    scan_name(in, '^', "a label");
    if (*in->at == '(') parse_arguments(p, block);
    scan_expect(in, ':');
  }
  scan_enter(in);
  while (!scan_accept(in, '}')) {
    if (in->at == in->end) scan_fail_expected(in, "'}'");
    if (*in->at == '^')
      scan_fail(in, in->at, "a region has one block; use scf.if and scf.for for control flow");
    parse_item(p, block);
  }
  ir_opcode terminator = syntax_implicit_terminator(block);
  if (terminator != OP_COUNT && !(block->last && ir_has_trait(block->last, TRAIT_TERMINATOR)))
    ir_insert(ir_create_op(p->context, terminator, NULL), block, NULL);
  while (p->scope.count > outer_names) p->scope.items[--p->scope.count]->count = 0;
  scan_leave(in);
}

static void parse_file(void *state) {
  parser *p = state;
  ir_op *module = ir_create_op(p->context, OP_MODULE, NULL);
  ir_block *body = module->regions[0];
  while (p->in.at != p->in.end) {
    if (*p->in.at == '#' || *p->in.at == '!')
      parse_alias(p);
    else
      parse_item(p, body);
  }
  if (body->first && body->first == body->last && body->first->opcode == OP_MODULE) {
    module = body->first;
    module->block = NULL;
  }
  IR_WALK (op, module) {
    if (!op->location && op != module) op->location = ir_parent(op)->location;
    if (!op->line && op != module) op->line = ir_parent(op)->line, op->column = ir_parent(op)->column;
    if (op->location == no_location) op->location = NULL;
  }
  if (!ir_get_attr(module, KEY_LEVEL)) ir_infer_level(module);
  p->module = module;
}

static const char *position_of(parser *p, const ir_op *op) {
  for (; op; op = ir_parent(op))
    VEC_FOR_EACH (position, &p->positions)
      if (position->op == op) return position->at;
  return p->in.start;
}

void name_op(parser *p, const char *name, ir_opcode opcode) {
  map_put_bytes(&p->opcodes, name, strlen(name), ir_info(opcode));
}

ir_op *ir_parse(ir_context *context, const char *path, byte_span source) {
  arena *pool = context->arena;
  parser p = {.in = scan_begin(pool, path, source), .context = context, .pool = pool};
  p.opcodes.pool = p.symbols.pool = p.names.pool = p.aliases.pool = p.globals.pool = pool;
  context->source_path = path;
  for (int element = 0; element < ELEMENT_COUNT; element++)
    p.scalars[element] = ir_scalar_type(context, (ir_element)element);
  for (ir_opcode opcode = 0; opcode < OP_COUNT; opcode++) name_op(&p, ir_info(opcode)->name, opcode);
  name_op(&p, "module", OP_MODULE);
  name_op(&p, "return", OP_RETURN);
  upstream_name_ops(&p);

  tw_error error;
  if (arena_try(pool, parse_file, &p, &error) != TW_OK) {
    /* An overflow in an expression or a missing file of constants knows nothing of the text. */
    size_t length = strlen(path);
    bool has_position = strncmp(error.message, path, length) == 0 && error.message[length] == ':';
    if (has_position || error.status == TW_OUT_OF_MEMORY) arena_fail(pool, error.status, "%s", error.message);
    scan_fail(&p.in, p.in.token_end, "%s", error.message);
  }
  const ir_op *at_fault = NULL;
  const char *problem = ir_verify(p.module, &at_fault);
  if (problem)
    scan_fail(&p.in, position_of(&p, at_fault), "invalid '%s': %s", written_name(at_fault), problem);
  return p.module;
}
