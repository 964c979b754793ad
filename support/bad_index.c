#include "support/bad_index.h"

#include <inttypes.h>
#include <stdio.h>

void describe_bad_index(const int64_t *record, char out_text[BAD_INDEX_TEXT_BYTES]) {
  const int64_t position = record[BAD_INDEX_POSITION], least = record[BAD_INDEX_LEAST],
                limit = record[BAD_INDEX_LIMIT];
  const int64_t index = position < 0 ? (int64_t)((uint64_t)position + (uint64_t)least) : position;
  if (limit > 0)
    snprintf(out_text, BAD_INDEX_TEXT_BYTES, "%" PRId64 " is outside [%" PRId64 ", %" PRId64 "]", index,
             least, limit - 1);
  else
    snprintf(out_text, BAD_INDEX_TEXT_BYTES, "%" PRId64 " is outside an empty axis", index);
}
