/* How a kernel reports an index that is out of range. The status buffer is then an array of 64-bit words. The
 * first is the number of a message, and the rest are records. Each check has a record of its own, so threads
 * that fail at once cannot pair one check's index with another's bounds. */
#ifndef SUPPORT_BAD_INDEX_H
#define SUPPORT_BAD_INDEX_H

#include <stdint.h>

enum { STATUS_WORDS = 64, BAD_INDEX_TEXT_BYTES = 96 };

/* The fields of a record. Indices from LEAST to just below LIMIT are valid. POSITION is the index, less LEAST
 * if it was negative. */
enum { BAD_INDEX_POSITION, BAD_INDEX_LEAST, BAD_INDEX_LIMIT, BAD_INDEX_FIELDS };

/* The word at which the record of message `number` starts. They count from 1. */
static inline int64_t bad_index_record(int64_t number) {
  return 1 + (number - 1) % ((STATUS_WORDS - 1) / BAD_INDEX_FIELDS) * BAD_INDEX_FIELDS;
}

/* "7 is outside [-5, 4]" */
void describe_bad_index(const int64_t *record, char out_text[BAD_INDEX_TEXT_BYTES]);

#endif
