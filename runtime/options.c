#include "runtime/options.h"

#include <string.h>

enum { LARGEST_OPTIONS = 4096 };

tw_status copy_options(const void *given, void *out_options, size_t size, tw_error *out_error) {
  memset(out_options, 0, size);
  if (!given) return TW_OK;
  size_t given_size = *(const size_t *)given;
  if (given_size < sizeof given_size || given_size > LARGEST_OPTIONS)
    return error_set(out_error, TW_BAD_INPUT, "the options' size is %zu: set it to sizeof the struct",
                     given_size);
  for (size_t i = size; i < given_size; i++)
    if (((const char *)given)[i])
      return error_set(out_error, TW_UNSUPPORTED, "an option is set that release %s does not have",
                       TW_VERSION);
  memcpy(out_options, given, given_size < size ? given_size : size);
  return TW_OK;
}
