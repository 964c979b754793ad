/* Reads MLIR's tokens straight from the text, and reports errors with a line, a column and a caret.
 * Between calls the scanner stands at the first character of a token. */
#ifndef MIDEND_TEXT_SCANNER_H
#define MIDEND_TEXT_SCANNER_H

#include "support/file.h"

typedef struct scanner {
  arena *pool;
  const char *path;
  const char *start, *at, *end; /* a NUL stands at `end` */
  const char *token_end;        /* of the last token taken */
  int depth;
} scanner;

typedef struct token {
  const char *start;
  int length;
} token;

static inline const char *token_text(arena *pool, token name) {
  return arena_string(pool, name.start, (size_t)name.length);
}

scanner scan_begin(arena *pool, const char *path, byte_span source);
/* Takes `length` characters, and the space and comments after them. */
void scan_advance(scanner *s, size_t length);
static inline bool scan_is_digit(char c) { return c >= '0' && c <= '9'; }
/* Of the bare identifier that starts `at`, or 0. */
size_t scan_word_length(const char *at);
bool scan_is_on_new_line(const scanner *s);

bool scan_accept(scanner *s, char punctuation);
void scan_expect(scanner *s, char punctuation);
/* A keyword, or several characters of punctuation. */
bool scan_accept_word(scanner *s, const char *word);
void scan_expect_word(scanner *s, const char *word);
/* `what` names the token in the error if it is not there. */
token scan_word(scanner *s, const char *what);
/* A sigil such as % and the name after it. */
token scan_name(scanner *s, char sigil, const char *what);
const char *scan_string(scanner *s);
/* A word or a string. */
const char *scan_identifier(scanner *s, const char *what);
int64_t scan_integer(scanner *s);
/* Reads decimal or hexadecimal digits without skipping the space after them. */
uint64_t scan_digits(scanner *s, bool allows_hex);
/* Skips from an opening bracket to its partner, or else one string or character. */
void scan_skip_brackets(scanner *s);

/* For `while (scan_list_continues(s, ']', count))`: takes the comma before an item, or the closer. */
bool scan_list_continues(scanner *s, char closer, size_t items_so_far);

/* These bracket each level of recursion, so that no input overflows the stack. */
void scan_enter(scanner *s);
static inline void scan_leave(scanner *s) { s->depth--; }

_Noreturn void scan_fail(const scanner *s, const char *at, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void scan_fail_expected(const scanner *s, const char *what);

#endif
