#include "midend/text/literal.h"

#include "midend/text/number.h"
#include "midend/text/syntax.h"

#include <inttypes.h>
#include <string.h>

size_t scan_real_length(const char *at) {
  static const char digits[] = "0123456789";
  const char *end = at + (*at == '-');
  if (!scan_is_digit(*end)) return 0;
  end += strspn(end, digits);
  if (*end != '.') return 0;
  end += 1 + strspn(end + 1, digits);
  if (*end == 'e' || *end == 'E') {
    const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
    if (scan_is_digit(*exponent)) end = exponent + strspn(exponent, digits);
  }
  return (size_t)(end - at);
}

uint64_t scan_element_bits(scanner *s, ir_element element) {
  const char *at = s->at;
  size_t length = scan_real_length(at);
  if (element == ELEMENT_I1 && (scan_accept_word(s, "true") || scan_accept_word(s, "false")))
    return *at == 't';
  if (length) {
    if (!element_is_float(element)) scan_fail(s, at, "expected an integer of type %s", element_name(element));
    scan_advance(s, length);
    return number_bits_of_real(element, number_read_real(at));
  }
  if (element_is_float(element) && strncmp(at, "0x", 2) != 0)
    scan_fail_expected(s, "a float with a decimal point");
  bool is_negative = scan_accept(s, '-');
  uint64_t magnitude = scan_digits(s, true), sign_bit = UINT64_C(1) << (element_bits(element) - 1);
  if (magnitude > (is_negative ? sign_bit : sign_bit - 1 + sign_bit))
    scan_fail(s, at, "this number does not fit %s", element_name(element));
  scan_advance(s, 0);
  return (is_negative ? -magnitude : magnitude) & (sign_bit - 1 + sign_bit);
}

void scan_nested_elements(scanner *s, const int64_t *dims, int rank, void (*read)(scanner *s, void *state),
                          void *state) {
  if (!rank) {
    read(s, state);
    return;
  }
  const char *at = s->at;
  size_t count = 0;
  for (scan_expect(s, '['); scan_list_continues(s, ']', count); count++)
    scan_nested_elements(s, dims + 1, rank - 1, read, state);
  if ((int64_t)count != dims[0])
    scan_fail(s, at, "this list has %zu items, but the type says %" PRId64, count, dims[0]);
}

static int digit_value(char digit) { return (digit & 15) + (digit >> 6) * 9; }

byte_span scan_hex_bytes(scanner *s) {
  if (strncmp(s->at, "\"0x", 3) != 0) return (byte_span){0};
  const char *digits = s->at + 3;
  const size_t length = strspn(digits, "0123456789abcdefABCDEF");
  if (length % 2 || digits[length] != '"') return (byte_span){0};
  uint8_t *data = arena_alloc(s->pool, length / 2 + 1, 1);
  for (size_t i = 0; i < length / 2; i++)
    data[i] = (uint8_t)(digit_value(digits[2 * i]) * 16 + digit_value(digits[2 * i + 1]));
  scan_advance(s, length + 4);
  return (byte_span){data, length / 2};
}

uint8_t *repeat_element(const scanner *s, const char *at, const void *element, size_t width, size_t size) {
  if (size > SYNTAX_MAX_SPLAT_BYTES)
    scan_fail(s, at, "a repeated element may fill at most %d MiB", SYNTAX_MAX_SPLAT_BYTES >> 20);
  uint8_t *data = arena_alloc(s->pool, size, 1);
  if (memcmp(element, &(uint64_t){0}, width) == 0) return data;
  for (size_t i = 0; i < size; i += width) memcpy(data + i, element, width);
  return data;
}

byte_span map_resource(const scanner *s, token name, size_t size) {
  if (!file_has_folder(s->pool, s->path))
    scan_fail(s, name.start, "this constant is in a file beside the text, so give the text's path");
  const char *path = syntax_resource_path(s->pool, file_folder(s->pool, s->path), token_text(s->pool, name));
  const byte_span blob = file_map_within(s->pool, path, s->path);
  if (blob.size != size)
    scan_fail(s, name.start, "%s has %zu bytes, but the type needs %zu", path, blob.size, size);
  return blob;
}
