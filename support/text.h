/* A growable run of bytes in an arena. A NUL follows the last byte, so it also serves as a string. */
#ifndef SUPPORT_TEXT_H
#define SUPPORT_TEXT_H

#include "support/arena.h"

/* Start one as `text out = {.pool = pool}`. */
typedef struct text {
  arena *pool;
  char *data;
  size_t length, capacity;
} text;

void text_append(text *out, const void *data, size_t length);
void text_add(text *out, const char *string);
void text_format(text *out, const char *format, ...) PRINTF_LIKE(2);
/* Never NULL. */
const char *text_string(const text *out);

#endif
