#include "midend/text/scanner.h"

#include "support/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_DEPTH = 200, EXCERPT_MARGIN = 80, MAX_QUOTED = 40 };

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
static bool continues_word(char c) { return is_letter(c) || scan_is_digit(c) || c == '.' || c == '$'; }

static int hex_value(char c) {
  if (scan_is_digit(c)) return c - '0';
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

scanner scan_begin(arena *pool, const char *path, byte_span source) {
  char *start = arena_string(pool, source.size ? (const char *)source.data : "", source.size);
  const char *end = start + source.size;
  for (char *c = start; (c = strchr(c, '\r')); c++)
    if (c[1] != '\n') *c = '\n'; /* alone, it ends a line too */
  if (strncmp(start, "\xEF\xBB\xBF", 3) == 0) start += 3;
  scanner s = {.pool = pool, .path = path, .start = start, .at = start, .end = end};
  scan_advance(&s, 0);
  return s;
}

void scan_advance(scanner *s, size_t length) {
  const char *at = s->token_end = s->at + length;
  for (;;) {
    while (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r') at++;
    if (at[0] != '/' || at[1] != '/') break;
    at += strcspn(at, "\n");
  }
  s->at = at;
}

size_t scan_word_length(const char *at) {
  size_t length = is_letter(*at);
  while (length && continues_word(at[length])) length++;
  return length;
}

bool scan_is_on_new_line(const scanner *s) {
  return memchr(s->token_end, '\n', (size_t)(s->at - s->token_end)) != NULL;
}

bool scan_accept(scanner *s, char punctuation) {
  if (*s->at != punctuation) return false;
  scan_advance(s, 1);
  return true;
}

void scan_expect(scanner *s, char punctuation) {
  if (!scan_accept(s, punctuation)) scan_fail_expected(s, (char[]){'\'', punctuation, '\'', '\0'});
}

bool scan_accept_word(scanner *s, const char *word) {
  size_t length = 0;
  for (; word[length]; length++)
    if (s->at[length] != word[length]) return false;
  if (continues_word(word[length - 1]) && continues_word(s->at[length])) return false;
  scan_advance(s, length);
  return true;
}

void scan_expect_word(scanner *s, const char *word) {
  if (!scan_accept_word(s, word)) scan_fail_expected(s, arena_format(s->pool, "'%s'", word));
}

static token take(scanner *s, size_t length) {
  if (length > UINT16_MAX) scan_fail(s, s->at, "this name is too long");
  token taken = {s->at, (int)length};
  scan_advance(s, length);
  return taken;
}

token scan_word(scanner *s, const char *what) {
  size_t length = scan_word_length(s->at);
  if (!length) scan_fail_expected(s, what);
  return take(s, length);
}

token scan_name(scanner *s, char sigil, const char *what) {
  size_t length = *s->at == sigil;
  while (length && (continues_word(s->at[length]) || (s->at[length] == '-' && s->at[length + 1] != '>')))
    length++;
  if (length < 2) scan_fail_expected(s, what);
  return take(s, length);
}

/* Returns the character that the escape at `*at` stands for, and steps over it. */
static char read_escape(const scanner *s, const char **at, bool allows_nul) {
  const char *escape = *at;
  *at += 2;
  if (escape[1] == '"' || escape[1] == '\\') return escape[1];
  if (escape[1] == 'n' || escape[1] == 't') return escape[1] == 'n' ? '\n' : '\t';
  int value = hex_value(escape[1]) < 0 || hex_value(escape[2]) < 0
                  ? -1
                  : hex_value(escape[1]) * 16 + hex_value(escape[2]);
  if (value < !allows_nul) scan_fail(s, escape, "unknown escape in a string");
  ++*at;
  return (char)value;
}

/* `out` is NULL to skip it. */
static void read_string(scanner *s, text *out) {
  const char *at = s->at + 1;
  for (;;) {
    size_t plain = strcspn(at, "\"\\\n");
    if (out) text_append(out, at, plain);
    at += plain;
    if (*at == '"') break;
    if (*at != '\\') scan_fail(s, s->at, "this string does not end");
    char escaped = read_escape(s, &at, !out);
    if (out) text_append(out, &escaped, 1);
  }
  scan_advance(s, (size_t)(at + 1 - s->at));
}

const char *scan_string(scanner *s) {
  if (*s->at != '"') scan_fail_expected(s, "a string");
  text out = {.pool = s->pool};
  read_string(s, &out);
  return text_string(&out);
}

const char *scan_identifier(scanner *s, const char *what) {
  return *s->at == '"' ? scan_string(s) : token_text(s->pool, scan_word(s, what));
}

uint64_t scan_digits(scanner *s, bool allows_hex) {
  const char *start = s->at;
  if (!scan_is_digit(*start)) scan_fail_expected(s, "an integer");
  int base = allows_hex && start[0] == '0' && start[1] == 'x' && hex_value(start[2]) >= 0 ? 16 : 10;
  uint64_t value = 0;
  for (s->at += base == 16 ? 2 : 0; hex_value(*s->at) >= 0 && hex_value(*s->at) < base; s->at++)
    if (__builtin_mul_overflow(value, base, &value) ||
        __builtin_add_overflow(value, hex_value(*s->at), &value))
      scan_fail(s, start, "this integer does not fit 64 bits");
  return value;
}

int64_t scan_integer(scanner *s) {
  const char *start = s->at;
  bool is_negative = scan_accept(s, '-');
  uint64_t magnitude = scan_digits(s, true);
  if (magnitude > (uint64_t)INT64_MAX + is_negative) scan_fail(s, start, "this integer does not fit 64 bits");
  scan_advance(s, 0);
  return (int64_t)(is_negative ? -magnitude : magnitude);
}

void scan_skip_brackets(scanner *s) {
  const char *start = s->at;
  size_t open = 0;
  do {
    if (!*s->at) scan_fail(s, start, "this bracket is not closed");
    if (*s->at == '"') {
      read_string(s, NULL);
    } else if (!scan_accept_word(s, "->")) {
      if (strchr("([{<", *s->at)) open++;
      if (strchr(")]}>", *s->at) && open) open--;
      scan_advance(s, 1);
    }
  } while (open);
}

bool scan_list_continues(scanner *s, char closer, size_t items_so_far) {
  if (scan_accept(s, closer)) return false;
  if (items_so_far && !scan_accept(s, ','))
    scan_fail_expected(s, arena_format(s->pool, "',' or '%c'", closer));
  return true;
}

void scan_enter(scanner *s) {
  if (++s->depth > MAX_DEPTH) scan_fail(s, s->at, "this is nested deeper than the limit of %d", MAX_DEPTH);
}

void scan_fail(const scanner *s, const char *at, const char *format, ...) {
  char message[TW_MAX_MESSAGE / 2];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);

  size_t line_number = 1;
  const char *line = s->start;
  for (const char *c = s->start; c < at; c++)
    if (*c == '\n') line_number++, line = c + 1;
  const char *first = at - line > EXCERPT_MARGIN ? at - EXCERPT_MARGIN : line;
  size_t after = strcspn(at, "\r\n");
  char *excerpt =
      arena_string(s->pool, first, (size_t)(at - first) + (after > EXCERPT_MARGIN ? EXCERPT_MARGIN : after));
  for (char *c = excerpt; *c; c++)
    if (*c < ' ' || *c > '~') *c = *c == '\t' ? ' ' : '?';
  arena_fail(s->pool, TW_BAD_INPUT, "%s:%zu:%td: %s\n%s\n%*s^", s->path, line_number, at - line + 1, message,
             excerpt, (int)(at - first), "");
}

void scan_fail_expected(const scanner *s, const char *what) {
  if (s->at == s->end) scan_fail(s, s->token_end, "expected %s, found the end of the file", what);
  if (*s->at < ' ' || *s->at > '~')
    scan_fail(s, s->at, "expected %s, found the byte 0x%02X", what, (unsigned char)*s->at);
  int length = 1;
  bool is_word = continues_word(*s->at) || strchr("%@#^", *s->at);
  while (is_word && length < MAX_QUOTED && continues_word(s->at[length])) length++;
  scan_fail(s, s->at, "expected %s, found '%.*s'", what, length, s->at);
}
