/* Tells which dialect a text is in, and finds all that a program needs and cannot have. */
#include "frontend/dialect/node.h"

#include <string.h>

enum { MAX_LISTED = 24 };

static bool is_name_part(uint8_t c) {
  return c == '.' || scan_is_digit((char)c) || scan_word_length((char[]){(char)c, 0});
}

static bool starts_with_mark(const dialect *language, const uint8_t *at, const uint8_t *end) {
  for (size_t i = 0; i < COUNT_OF(language->marks) && language->marks[i]; i++) {
    const size_t length = strlen(language->marks[i]);
    if ((size_t)(end - at) < length || memcmp(at, language->marks[i], length) != 0) continue;
    if (language->marks[i][length - 1] != '.') return true;
    /* An attribute that a lowering left behind, such as tosa.description, is not an op. */
    const uint8_t *next = at;
    while (next < end && is_name_part(*next)) next++;
    if (next < end && *next == ':') return false; /* nor is a node of a dump, such as "tosa.add:3:8" */
    next += next < end && *next == '"';
    while (next < end && *next == ' ') next++;
    return next < end && *next != '=' && *next != ',' && *next != ']' && (*next != '}' || next[-1] == ' ');
  }
  return false;
}

bool dialect_is_used(const dialect *language, byte_span source) {
  uint8_t previous = ' ';
  for (const uint8_t *at = source.data, *end = at + source.size; at < end; previous = *at++) {
    const bool starts_word = !is_name_part(previous) && !strchr("#!@%^(", previous);
    if (starts_word && starts_with_mark(language, at + (*at == '"'), end)) return true;
    if (*at == '/' && previous == '/')
      while (at + 1 < end && *at != '\n' && *at != '\r') at++;
    else if (*at == '"')
      do at = memchr(at + 1, '"', (size_t)(end - at - 1));
      while (at && at[-1] == '\\' && at[-2] != '\\');
    if (!at) break;
  }
  return false;
}

void refuse_unsupported(const source_program *program, const name_list *names) {
  arena *pool = program->text.pool;
  hash_map seen = {.pool = pool};
  text list = {.pool = pool};
  VEC_FOR_EACH (name, names) {
    if (map_get_string(&seen, *name)) continue;
    map_put_string(&seen, *name, name);
    if (seen.count <= MAX_LISTED) text_format(&list, "%s%.80s", list.length ? ", " : "", *name);
  }
  if (seen.count > MAX_LISTED) text_format(&list, " and %zu more", seen.count - MAX_LISTED);
  arena_refuse(pool, TW_UNSUPPORTED, (refusal){.names_file = true},
               "%s: the program needs what is not supported: %s", program->text.path, text_string(&list));
}

void check_coverage(source_program *program, const dialect *language, const source_function *entry) {
  arena *pool = program->text.pool;
  name_list missing = {0};
  hash_map seen = {.pool = pool};
  VEC(const source_function *) needed = {0};
  VEC_PUSH(pool, &needed, &program->globals);
  VEC_PUSH(pool, &needed, entry);
  for (size_t i = 0; i < needed.count; i++) {
    const source_function *function = needed.items[i];
    VEC_FOR_EACH (name, &function->unsupported) VEC_PUSH(pool, &missing, *name);
    VEC_FOR_EACH (op, &function->ops) {
      node n = {.program = program, .op = *op, .function = function};
      const char *what = (*op)->row && language->find_unsupported ? language->find_unsupported(&n) : NULL;
      if (what) VEC_PUSH(pool, &missing, what);
      VEC_FOR_EACH (attr, &(*op)->attrs) {
        const source_function *callee =
            *attr->value == '@' ? map_get_string(&program->functions_by_name, read_name(&n, attr->value, ""))
                                : NULL;
        if (!callee || map_get(&seen, callee)) continue;
        map_put(&seen, callee, callee);
        VEC_PUSH(pool, &needed, callee);
      }
    }
  }
  if (missing.count) refuse_unsupported(program, &missing);
}
