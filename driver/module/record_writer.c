#include "driver/module/record_writer.h"

#include <string.h>

int64_t begin_record(record_writer *out, record_tag tag) {
  out->open_record = out->words.count;
  VEC_PUSH(out->pool, &out->words, (int64_t)tag);
  return out->counts[tag]++;
}

void add_word(record_writer *out, int64_t word) {
  VEC_PUSH(out->pool, &out->words, word);
  record_header header;
  memcpy(&header, &out->words.items[out->open_record], sizeof header);
  header.words++;
  memcpy(&out->words.items[out->open_record], &header, sizeof header);
}

void add_list(record_writer *out, const word_vec *list) {
  add_word(out, (int64_t)list->count);
  VEC_FOR_EACH (word, list) add_word(out, *word);
}

void add_string(record_writer *out, const char *string) {
  const size_t length = strlen(string);
  add_word(out, (int64_t)length);
  for (size_t at = 0; at <= length; at += sizeof(int64_t)) {
    int64_t word = 0;
    memcpy(&word, string + at, length - at < sizeof word ? length - at : sizeof word);
    add_word(out, word);
  }
}

int64_t add_record(record_writer *out, record_tag tag, const int64_t *words, size_t count) {
  int64_t position = begin_record(out, tag);
  for (size_t i = 0; i < count; i++) add_word(out, words[i]);
  return position;
}

byte_span record_bytes(const record_writer *out) {
  return (byte_span){(const uint8_t *)out->words.items, out->words.count * sizeof(int64_t)};
}
