/* PTX's tokens, and the declarations that occur both in a module and in a kernel. */
#ifndef PTX_LEXER_H
#define PTX_LEXER_H

#include "ptx/program.h"

#include <setjmp.h>
#include <string.h>

/* A token is a word, with any dots in it (ld.global.f32, %tid.x, 7.0), a string, or one other character.
 * It is empty at the end of the source. */
typedef struct lexer {
  text token;
  int line;
  char *message;
  jmp_buf failure;
} lexer;

static inline bool text_equal(text a, text b) {
  return a.length == b.length && !memcmp(a.start, b.start, (size_t)a.length);
}
static inline bool text_is(text a, const char *word) {
  return *a.start == *word && !strncmp(a.start, word, (size_t)a.length) && !word[a.length];
}

void lexer_start(lexer *input, const char *source, int line, char *message);
_Noreturn void lexer_fail(lexer *input, const char *format, ...) PRINTF_LIKE(2);
text lexer_next(lexer *input);
bool lexer_accept(lexer *input, const char *token);
void lexer_expect(lexer *input, const char *token);
void lexer_skip_line(lexer *input);
void lexer_skip_past(lexer *input, const char *token);
/* From an opening brace to just past its partner. */
void lexer_skip_braces(lexer *input);

bool lexer_at_number(const lexer *input);
int64_t lexer_integer(lexer *input);
/* The bits of a number, as `type` holds it. */
uint64_t lexer_literal(lexer *input, ptx_type type);

/* `name` has no dot. Returns NO_TYPE for any other word. */
ptx_type type_named(text name);
/* Reads what follows the state space: `.align 4 .b8 name[16] = {...}`. */
variable parse_variable(lexer *input, pool *memory, state_space space);

static inline uint32_t align_up(uint32_t size, uint32_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

#endif
