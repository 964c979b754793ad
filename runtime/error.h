/* How the runtime fails: a status is returned, and its message gains context on the way up. */
#ifndef RUNTIME_ERROR_H
#define RUNTIME_ERROR_H

#include <tilewright/status.h>

/* Both accept a NULL error, and return `status`. */
tw_status error_set(tw_error *out_error, tw_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Puts "CONTEXT: " before the message, unless `status` is TW_OK. */
tw_status error_add_context(tw_error *error, tw_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
tw_status error_out_of_memory(tw_error *out_error);

#define RETURN_IF_FAILED(call)                                                                               \
  do {                                                                                                       \
    tw_status status_ = (call);                                                                              \
    if (status_ != TW_OK) return status_;                                                                    \
  } while (0)

#endif
