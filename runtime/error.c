#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

tw_status error_set(tw_error *out_error, tw_status status, const char *format, ...) {
  if (!out_error) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out_error->message, sizeof out_error->message, format, arguments);
  va_end(arguments);
  out_error->status = status;
  return status;
}

tw_status error_add_context(tw_error *error, tw_status status, const char *format, ...) {
  if (!error || status == TW_OK) return status;
  char context[TW_MAX_MESSAGE / 2], cause[TW_MAX_MESSAGE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context, sizeof context, format, arguments);
  va_end(arguments);
  memcpy(cause, error->message, sizeof cause);
  return error_set(error, status, "%s: %s", context, cause);
}

tw_status error_out_of_memory(tw_error *out_error) {
  return error_set(out_error, TW_OUT_OF_MEMORY, "out of host memory");
}
