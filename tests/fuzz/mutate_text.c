/* Changes a number, or replaces a word or a line by another of the text, so that most mutants get past the
 * scanner to the ops' readers and the verifier. A change made everywhere at once often gets past those too.
 */
#include "fuzzer.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAX_STRETCH = 512 };

typedef struct stretch {
  size_t start, size;
} stretch;

static bool is_digit(uint8_t byte) { return isdigit(byte); }
static bool is_in_word(uint8_t byte) { return isalnum(byte) || byte == '_' || byte == '.' || byte == '%'; }
static bool is_in_item(uint8_t byte) { return !strchr(",()[]{}<>\n", byte); }
static bool is_in_line(uint8_t byte) { return byte != '\n'; }

static stretch choose_stretch(const uint8_t *data, size_t size, bool (*belongs)(uint8_t), unsigned *seed) {
  size_t start = draw(seed, size);
  while (start < size && !belongs(data[start])) start++;
  size_t end = start;
  while (start && belongs(data[start - 1])) start--;
  while (end < size && belongs(data[end])) end++;
  return (stretch){start, end - start};
}

static size_t replace_all(uint8_t *data, size_t size, size_t capacity, bool (*belongs)(uint8_t), stretch old,
                          byte_span with) {
  char sought[MAX_STRETCH];
  memcpy(sought, data + old.start, old.size);
  for (size_t end = size; end;) {
    size_t start = end;
    while (start && belongs(data[start - 1])) start--;
    if (end - start == old.size && memcmp(data + start, sought, old.size) == 0)
      size = splice_bytes(data, size, capacity, start, old.size, with);
    end = start < end ? start : end - 1;
  }
  return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  static bool (*const kinds[])(uint8_t) = {is_digit,   is_digit,   is_in_word,
                                           is_in_word, is_in_item, is_in_line};
  if (!size || !draw(&seed, 6)) return LLVMFuzzerMutate(data, size, capacity);
  bool (*const belongs)(uint8_t) = kinds[draw(&seed, COUNT_OF(kinds))];
  const stretch old = choose_stretch(data, size, belongs, &seed);
  stretch other = choose_stretch(data, size, belongs, &seed);
  /* A value for a value, and a type for a type, is likelier to parse. */
  for (int tries = (int)draw(&seed, 32);
       tries && old.size && (!other.size || data[other.start] != data[old.start]); tries--)
    other = choose_stretch(data, size, belongs, &seed);
  char bytes[MAX_STRETCH];
  if (belongs == is_digit && !draw(&seed, 6))
    other.size = (size_t)snprintf(bytes, sizeof bytes, "?");
  else if (belongs == is_digit)
    other.size = (size_t)snprintf(bytes, sizeof bytes, "%" PRId64, draw_number(&seed));
  else if (other.size > sizeof bytes || !draw(&seed, 6))
    other.size = 0;
  else
    memcpy(bytes, data + other.start, other.size);
  const byte_span with = {(uint8_t *)bytes, other.size};
  if (old.size && old.size <= MAX_STRETCH && !draw(&seed, 3))
    return replace_all(data, size, capacity, belongs, old, with);
  return splice_bytes(data, size, capacity, old.start, old.size, with);
}
