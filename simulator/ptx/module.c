/* The top level of a PTX module. Kernel bodies are only located here. */
#include "ptx/lexer.h"

#include <stdio.h>

static void parse_header(lexer *input, module *out) {
  int major, minor;
  lexer_expect(input, ".version");
  char word[16];
  text token = lexer_next(input);
  snprintf(word, sizeof word, "%.*s", token.length, token.start);
  if (sscanf(word, "%2d.%1d", &major, &minor) != 2) lexer_fail(input, "malformed .version");
  out->version = 10 * major + minor;
  lexer_expect(input, ".target");
  token = lexer_next(input);
  snprintf(word, sizeof word, "%.*s", token.length, token.start);
  if (sscanf(word, "sm_%3d", &out->target) != 1) lexer_fail(input, "malformed .target");
  out->is_specific = token.start[token.length - 1] == 'a';
  while (lexer_accept(input, ",")) lexer_next(input);
  lexer_expect(input, ".address_size");
  lexer_expect(input, "64");
}

static void parse_extents(lexer *input, uint32_t extents[3]) {
  for (int axis = 0; axis < 3; axis++)
    extents[axis] = axis == 0 || lexer_accept(input, ",") ? (uint32_t)lexer_integer(input) : 1;
}

static void parse_tuning_directives(lexer *input, kernel *function) {
  for (;;) {
    uint32_t extents[3];
    if (lexer_accept(input, ".reqntid")) {
      parse_extents(input, function->required_threads);
    } else if (lexer_accept(input, ".maxntid")) {
      parse_extents(input, extents);
      function->max_threads = extents[0] * extents[1] * extents[2];
    } else if (lexer_accept(input, ".minnctapersm") || lexer_accept(input, ".maxnreg")) {
      lexer_integer(input);
    } else if (lexer_accept(input, ".reqnctapercluster")) {
      parse_extents(input, extents);
      function->cluster = extents[0];
      if (!extents[0] || extents[0] > MAX_CLUSTER || extents[1] != 1 || extents[2] != 1)
        lexer_fail(input, "only clusters of up to %d blocks along x are simulated", MAX_CLUSTER);
      if (function->module->target < 90) lexer_fail(input, "clusters need sm_90");
    } else if (lexer_accept(input, ".pragma")) {
      lexer_skip_past(input, ";");
    } else if (!lexer_accept(input, ".explicitcluster")) {
      return;
    }
  }
}

static void parse_entry(lexer *input, module *out) {
  kernel *function = POOL_APPEND(&out->memory, out->kernels, out->kernel_count);
  *function = (kernel){.module = out, .name = lexer_next(input), .cluster = 1};
  lexer_expect(input, "(");
  while (!lexer_accept(input, ")")) {
    if (function->parameter_count) lexer_expect(input, ",");
    lexer_expect(input, ".param");
    variable parameter = parse_variable(input, &out->memory, SPACE_PARAMETER);
    parameter.address = align_up(function->parameter_bytes, parameter.alignment);
    function->parameter_bytes = (uint32_t)parameter.address + parameter.size;
    if (function->parameter_bytes > 4096) lexer_fail(input, "the parameters take more than 4096 bytes");
    *POOL_APPEND(&out->memory, function->parameters, function->parameter_count) = parameter;
  }
  parse_tuning_directives(input, function);
  function->body = input->token.start;
  function->body_line = input->line;
  lexer_skip_braces(input);
}

static void parse_declaration(lexer *input, module *out) {
  bool is_extern = lexer_accept(input, ".extern");
  if (!lexer_accept(input, ".visible")) lexer_accept(input, ".weak");
  text word = lexer_next(input);
  if (text_is(word, ".entry")) {
    parse_entry(input, out);
  } else if (text_is(word, ".shared") || text_is(word, ".global") || text_is(word, ".const")) {
    variable declared =
        parse_variable(input, &out->memory, text_is(word, ".shared") ? SPACE_SHARED : SPACE_GLOBAL);
    declared.is_extern = is_extern;
    *POOL_APPEND(&out->memory, out->variables, out->variable_count) = declared;
    lexer_expect(input, ";");
  } else if (text_is(word, ".file")) {
    lexer_skip_line(input);
  } else if (text_is(word, ".section")) {
    lexer_next(input);
    lexer_skip_braces(input);
  } else {
    lexer_fail(input, "unknown directive '%.*s'", word.length, word.start);
  }
}

bool module_parse(const char *source, module *out, char message[MESSAGE_SIZE]) {
  *out = (module){0};
  lexer input;
  if (setjmp(input.failure)) return false;
  lexer_start(&input, strcpy(pool_allocate(&out->memory, strlen(source) + 1), source), 1, message);
  parse_header(&input, out);
  while (input.token.length) parse_declaration(&input, out);
  return true;
}
