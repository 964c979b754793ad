#include "ptx/lexer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { LARGEST_VARIABLE = 1 << 30 };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_word_character(char c) {
  return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_digit(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

static const char *skip_blanks(lexer *input, const char *at) {
  for (;;) {
    if (*at == '\n') input->line++;
    if (*at == ' ' || *at == '\t' || *at == '\n' || *at == '\r') {
      at++;
    } else if (at[0] == '/' && at[1] == '/') {
      at += strcspn(at, "\n");
    } else if (at[0] == '/' && at[1] == '*') {
      const char *end = strstr(at + 2, "*/");
      if (!end) lexer_fail(input, "a comment does not end");
      for (; at < end + 2; at++) input->line += *at == '\n';
    } else {
      return at;
    }
  }
}

static void scan(lexer *input, const char *from) {
  const char *start = skip_blanks(input, from), *end = start;
  if (*end == '"') {
    end += 1 + strcspn(end + 1, "\"\n");
    end += *end == '"';
  } else {
    while (is_word_character(*end) || (end[0] == ':' && end[1] == ':')) end += *end == ':' ? 2 : 1;
    if (end == start && *end) end++;
  }
  input->token = (text){start, (int)(end - start)};
}

void lexer_start(lexer *input, const char *source, int line, char *message) {
  input->line = line;
  input->message = message;
  scan(input, source);
}

void lexer_fail(lexer *input, const char *format, ...) {
  int length = snprintf(input->message, MESSAGE_SIZE, "PTX line %d: ", input->line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(input->message + length, (size_t)(MESSAGE_SIZE - length), format, arguments);
  va_end(arguments);
  longjmp(input->failure, 1);
}

text lexer_next(lexer *input) {
  text token = input->token;
  if (!token.length) lexer_fail(input, "the text ends too soon");
  scan(input, token.start + token.length);
  return token;
}

bool lexer_accept(lexer *input, const char *token) {
  if (!text_is(input->token, token)) return false;
  lexer_next(input);
  return true;
}

void lexer_expect(lexer *input, const char *token) {
  if (!lexer_accept(input, token))
    lexer_fail(input, "expected '%s', found '%.*s'", token, input->token.length, input->token.start);
}

void lexer_skip_line(lexer *input) { scan(input, input->token.start + strcspn(input->token.start, "\n")); }

void lexer_skip_past(lexer *input, const char *token) {
  while (!lexer_accept(input, token)) lexer_next(input);
}

void lexer_skip_braces(lexer *input) {
  lexer_expect(input, "{");
  for (int depth = 1; depth;) {
    char first = *lexer_next(input).start;
    depth += (first == '{') - (first == '}');
  }
}

bool lexer_at_number(const lexer *input) {
  return is_digit(*input->token.start) || *input->token.start == '-';
}

static uint64_t read_digits(lexer *input, int skip, int base) {
  text token = input->token;
  char *end;
  uint64_t number = strtoull(token.start + skip, &end, base);
  if (!is_digit(*token.start) || end + (*end == 'U') != token.start + token.length)
    lexer_fail(input, "expected a number, found '%.*s'", token.length, token.start);
  lexer_next(input);
  return number;
}

int64_t lexer_integer(lexer *input) {
  bool negative = lexer_accept(input, "-");
  uint64_t magnitude = read_digits(input, 0, 0);
  return (int64_t)(negative ? -magnitude : magnitude);
}

uint64_t lexer_literal(lexer *input, ptx_type type) {
  int prefix = *input->token.start == '0' ? input->token.start[1] | 32 : 0;
  if (prefix == 'f' || prefix == 'd') {
    if (type_size(type) != (prefix == 'f' ? 4 : 8)) lexer_fail(input, "a float literal of the wrong width");
    return read_digits(input, 2, 16);
  }
  if (type == F32 || type == F64) lexer_fail(input, "expected a float literal in hexadecimal");
  int64_t number = lexer_integer(input);
  return type == PRED ? (number ? ALL_LANES : 0) : (uint64_t)number;
}

ptx_type type_named(text name) {
  static const char *const names[] = {"",     "pred", "b8",     "u8",     "s8",   "b16", "u16",
                                      "s16",  "b32",  "u32",    "s32",    "b64",  "u64", "s64",
                                      "f16",  "bf16", "f16x2",  "bf16x2", "tf32", "f32", "f64",
                                      "e4m3", "e5m2", "e4m3x2", "e5m2x2"};
  for (ptx_type type = PRED; type <= E5M2X2; type++)
    if (text_is(name, names[type])) return type;
  return NO_TYPE;
}

static const uint8_t *parse_initializer(lexer *input, pool *memory, ptx_type type, uint32_t size) {
  uint8_t *bytes = pool_allocate(memory, size);
  bool braced = lexer_accept(input, "{");
  uint32_t at = 0;
  do {
    if (at == size) lexer_fail(input, "too many initial values");
    uint64_t bits = lexer_literal(input, type);
    memcpy(bytes + at, &bits, type_size(type));
    at += type_size(type);
  } while (braced && lexer_accept(input, ","));
  if (braced) lexer_expect(input, "}");
  return bytes;
}

variable parse_variable(lexer *input, pool *memory, state_space space) {
  ptx_type type = NO_TYPE;
  int64_t alignment = 1;
  bool describes_pointee = false;
  while (*input->token.start == '.') {
    text word = lexer_next(input);
    if (text_is(word, ".align")) {
      int64_t number = lexer_integer(input);
      if (!describes_pointee) alignment = number;
    } else if (text_is(word, ".ptr")) {
      describes_pointee = true;
    } else if (!describes_pointee) {
      type = type_named((text){word.start + 1, word.length - 1});
      if (!type) lexer_fail(input, "unknown type '%.*s'", word.length, word.start);
    }
  }
  if (!type || alignment < 1 || alignment > 1024)
    lexer_fail(input, "a variable needs a type and a sound alignment");
  variable result = {.name = lexer_next(input), .space = space, .size = type_size(type)};
  result.alignment = alignment > result.size ? (uint32_t)alignment : result.size;
  while (lexer_accept(input, "[")) {
    int64_t count = text_is(input->token, "]") ? 0 : lexer_integer(input);
    if (count < 0 || count > LARGEST_VARIABLE || count * result.size > LARGEST_VARIABLE)
      lexer_fail(input, "an array is too large");
    result.size *= (uint32_t)count;
    lexer_expect(input, "]");
  }
  if (lexer_accept(input, "=")) result.initial = parse_initializer(input, memory, type, result.size);
  return result;
}
