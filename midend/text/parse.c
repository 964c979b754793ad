/* Reads modules, blocks and the names of values. */
#include "midend/ir/functions.h"
#include "midend/ir/linalg.h"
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

/* NULL if none is written. Only a location that is one name is kept. */
static const char *parse_location(parser *p) {
  scanner *in = &p->in;
  if (!scan_accept_word(in, "loc")) return NULL;
  scanner start = *in;
  scan_expect(in, '(');
  const char *name = *in->at == '"' ? scan_string(in) : NULL;
  if (name && scan_accept(in, ')')) return name;
  *in = start;
  scan_skip_brackets(in);
  return no_location;
}

/* The generic form repeats the type of each value that a loop carries, perhaps with bare question marks. */
static const ir_type *parse_block_argument_type(parser *p, const ir_block *block) {
  const ir_op *op = block->parent;
  int initial = 2 + block->argument_count;
  if (ir_has_trait(op, TRAIT_ISOLATED) || op->opcode == OP_WHILE || op->opcode == OP_AFFINE_FOR)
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
      mark_argument_unwritable(function, position);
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

void parse_operand_list(parser *p, char opener, char closer, ir_value_list *values) {
  scan_expect(&p->in, opener);
  for (size_t i = 0; scan_list_continues(&p->in, closer, i); i++) VEC_PUSH(p->pool, values, parse_operand(p));
}

static token parse_op_name(parser *p) {
  if (*p->in.at != '"') return scan_word(&p->in, "an op");
  const char *name = scan_string(&p->in);
  return (token){name, (int)strnlen(name, UINT16_MAX)};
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

static bool is_spelled(token name, const char *word) {
  return strlen(word) == (size_t)name.length && memcmp(name.start, word, (size_t)name.length) == 0;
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
  const char *at = in->at;
  token name = parse_op_name(p);
  if (is_spelled(name, "memref.global") && !names.count) {
    read_global(p, *at == '"');
    parse_location(p);
    return;
  }
  const ir_op_info *info = map_get_bytes(&p->opcodes, name.start, (size_t)name.length);
  if (!info) scan_fail(in, at, "the op '%.*s' is not supported", name.length, name.start);
  ir_op *op = ir_create_op(p->context, (ir_opcode)(info - ir_op_table), NULL);
  ir_insert(op, block, NULL);
  note_position(p, op, at);
  bool is_renamed = strncmp(info->name, name.start, (size_t)name.length) != 0;
  if (is_renamed && op->opcode == OP_GENERIC)
    ir_set_string(op, KEY_NAME, arena_string(p->pool, name.start, (size_t)name.length));
  if (is_spelled(name, "memref.get_global"))
    read_get_global(p, op, *at == '"');
  else if (*at == '"')
    (is_renamed && op->opcode == OP_GENERIC ? read_quoted_linalg : parse_generic_form)(p, op);
  else
    (is_renamed && op->opcode == OP_EMPTY ? read_init_tensor : parse_custom_form)(p, op);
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
  ir_opcode terminator = syntax_implicit_terminator(block->parent->opcode);
  if (terminator != OP_COUNT && !(block->last && ir_has_trait(block->last, TRAIT_TERMINATOR)))
    ir_insert(ir_create_op(p->context, terminator, NULL), block, NULL);
  while (p->scope.count > outer_names) p->scope.items[--p->scope.count]->count = 0;
  scan_leave(in);
}

static ir_op *parse_file(parser *p) {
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
  return module;
}

static const char *position_of(parser *p, const ir_op *op) {
  for (; op; op = ir_parent(op))
    VEC_FOR_EACH (position, &p->positions)
      if (position->op == op) return position->at;
  return p->in.start;
}

typedef struct parse_job {
  parser *parser;
  ir_op *module;
} parse_job;

static void run_job(void *argument) {
  parse_job *job = argument;
  job->module = parse_file(job->parser);
}

ir_op *ir_parse(ir_context *context, const char *path, byte_span source) {
  arena *pool = context->arena;
  parser p = {.in = scan_begin(pool, path, source), .context = context, .pool = pool};
  p.opcodes.pool = p.symbols.pool = p.names.pool = p.aliases.pool = p.globals.pool = pool;
  context->source_path = path;
  for (const char *const *name = named_linalg_ops; *name; name++)
    map_put_bytes(&p.opcodes, *name, strlen(*name), &ir_op_table[OP_GENERIC]);
  for (int element = 0; element < ELEMENT_COUNT; element++)
    p.scalars[element] = ir_scalar_type(context, (ir_element)element);
  for (int opcode = 0; opcode < OP_COUNT; opcode++) {
    const ir_op_info *info = &ir_op_table[opcode];
    map_put_bytes(&p.opcodes, info->name, strlen(info->name), info);
  }
  static const struct {
    const char *name;
    ir_opcode opcode;
  } synonyms[] = {{"module", OP_MODULE},
                  {"return", OP_RETURN},
                  {"call", OP_CALL},
                  {"linalg.init_tensor", OP_EMPTY},
                  {"bufferization.to_buffer", OP_TO_MEMREF},
                  {"memref.get_global", OP_TO_MEMREF}};
  for (size_t i = 0; i < COUNT_OF(synonyms); i++)
    map_put_bytes(&p.opcodes, synonyms[i].name, strlen(synonyms[i].name), &ir_op_table[synonyms[i].opcode]);

  parse_job job = {.parser = &p};
  tw_error error;
  if (arena_try(pool, run_job, &job, &error) != TW_OK) {
    /* An overflow in an expression or a missing file of constants knows nothing of the text. */
    size_t length = strlen(path);
    bool has_position = strncmp(error.message, path, length) == 0 && error.message[length] == ':';
    if (has_position || error.status == TW_OUT_OF_MEMORY) arena_fail(pool, error.status, "%s", error.message);
    scan_fail(&p.in, p.in.token_end, "%s", error.message);
  }
  const ir_op *at_fault = NULL;
  const char *problem = ir_verify(job.module, &at_fault);
  if (problem)
    scan_fail(&p.in, position_of(&p, at_fault), "invalid '%s': %s", written_name(at_fault), problem);
  return job.module;
}
