#include "support/text.h"

#include "support/vec.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char *extend(text *out, size_t length) {
  out->data = vec_grow(out->pool, out->data, out->length, &out->capacity, out->length + length + 1, 1);
  out->length += length;
  out->data[out->length] = '\0';
  return out->data + out->length - length;
}

void text_append(text *out, const void *data, size_t length) {
  if (length) memcpy(extend(out, length), data, length);
}

void text_add(text *out, const char *string) { text_append(out, string, strlen(string)); }

void text_format(text *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *end = extend(out, length);
  va_start(arguments, format);
  vsnprintf(end, length + 1, format, arguments);
  va_end(arguments);
}

const char *text_string(const text *out) { return out->data ? out->data : ""; }
