#include "runtime/module/record.h"

#include <string.h>

static int64_t words_left(const record_reader *reader) { return reader->end - reader->at; }

bool next_record(record_reader *section, uint32_t *out_tag, record_reader *out_fields) {
  if (!words_left(section)) return false;
  record_header header;
  memcpy(&header, section->at++, sizeof header);
  section->is_bad = header.words > words_left(section);
  if (section->is_bad) return false;
  *out_tag = header.tag == (RECORD_TRIAL | TAG_OPTIONAL) ? RECORD_TRIAL : header.tag;
  *out_fields = (record_reader){.at = section->at, .end = section->at + header.words};
  section->at += header.words;
  return true;
}

tw_status count_records(record_reader section, record_tag first, record_tag last,
                        uint32_t out_counts[RECORD_TAG_COUNT], tw_error *out_error) {
  memset(out_counts, 0, RECORD_TAG_COUNT * sizeof *out_counts);
  record_reader fields;
  for (uint32_t tag; next_record(&section, &tag, &fields);) {
    if (tag & TAG_OPTIONAL) continue;
    if (tag < first || tag > last)
      return error_set(out_error, TW_UNSUPPORTED,
                       "the module needs a newer release: it has a record of kind %u", tag);
    out_counts[tag]++;
  }
  return section.is_bad ? error_set(out_error, TW_BAD_INPUT, "the module is damaged: a record is cut short")
                        : TW_OK;
}

int64_t read_word(record_reader *fields, int64_t min, int64_t max) {
  if (words_left(fields) && *fields->at >= min && *fields->at <= max) return *fields->at++;
  fields->is_bad = true;
  return 0;
}

uint32_t read_index(record_reader *fields, uint32_t count) {
  return (uint32_t)read_word(fields, 0, (int64_t)count - 1);
}

word_list read_list(record_reader *fields, int64_t min, int64_t max) {
  int64_t count = read_word(fields, 0, words_left(fields) - 1);
  word_list list = {fields->at, (uint32_t)count};
  for (int64_t i = 0; i < count; i++) read_word(fields, min, max);
  return fields->is_bad ? (word_list){0} : list;
}

const char *read_string(record_reader *fields) {
  int64_t length = read_word(fields, 0, (words_left(fields) - 1) * 8 - 1);
  const char *string = (const char *)fields->at;
  if (fields->is_bad || string[length]) {
    fields->is_bad = true;
    return "";
  }
  fields->at += length / 8 + 1;
  return string;
}
