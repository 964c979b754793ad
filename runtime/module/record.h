/* Reading records. A read that is out of bounds or out of range gives a harmless value and marks the reader
 * as bad, so a caller reads all the fields and checks once. */
#ifndef RUNTIME_MODULE_RECORD_H
#define RUNTIME_MODULE_RECORD_H

#include "runtime/error.h"
#include "runtime/module/format.h"

#include <stdbool.h>

typedef struct record_reader {
  const int64_t *at, *end;
  bool is_bad;
} record_reader;

typedef struct word_list {
  const int64_t *at;
  uint32_t count;
} word_list;

/* Checks that a section is whole records, each optional or with a tag in [first, last], and counts them. */
tw_status count_records(record_reader section, record_tag first, record_tag last,
                        uint32_t out_counts[RECORD_TAG_COUNT], tw_error *out_error);
/* False at the end of the section. */
bool next_record(record_reader *section, uint32_t *out_tag, record_reader *out_fields);

int64_t read_word(record_reader *fields, int64_t min, int64_t max);
/* In [0, count). */
uint32_t read_index(record_reader *fields, uint32_t count);
word_list read_list(record_reader *fields, int64_t min, int64_t max);
const char *read_string(record_reader *fields);

#endif
