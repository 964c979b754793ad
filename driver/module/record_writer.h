/* Writing the records of a module's interface and plans. runtime/module/format.h has their fields. */
#ifndef DRIVER_MODULE_RECORD_WRITER_H
#define DRIVER_MODULE_RECORD_WRITER_H

#include "runtime/module/format.h"
#include "support/file.h"
#include "support/vec.h"

typedef VEC(int64_t) word_vec;

/* Start one as `record_writer out = {.pool = pool}`. */
typedef struct record_writer {
  arena *pool;
  word_vec words;
  size_t open_record;
  int64_t counts[RECORD_TAG_COUNT];
} record_writer;

/* Returns its position among the records of its tag. Fields go to the latest record. */
int64_t begin_record(record_writer *out, record_tag tag);
void add_word(record_writer *out, int64_t word);
void add_list(record_writer *out, const word_vec *list);
void add_string(record_writer *out, const char *string);
/* A whole record of plain words. */
int64_t add_record(record_writer *out, record_tag tag, const int64_t *words, size_t count);
byte_span record_bytes(const record_writer *out);

#endif
