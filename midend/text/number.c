#include "midend/text/number.h"

#include "support/half.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t number_bits_of_real(ir_element element, double value) {
  if (element == ELEMENT_F16) return f16_from_double(value);
  if (element == ELEMENT_BF16) return bf16_from_double(value);
  uint64_t bits = 0;
  float single = (float)value;
  if (element == ELEMENT_F32)
    memcpy(&bits, &single, sizeof single);
  else
    memcpy(&bits, &value, sizeof value);
  return bits;
}

double number_real_of_bits(ir_element element, uint64_t bits) {
  if (element == ELEMENT_F16) return f16_to_float((uint16_t)bits);
  if (element == ELEMENT_BF16) return bf16_to_float((uint16_t)bits);
  float single = 0;
  double value = 0;
  memcpy(&single, &bits, sizeof single);
  memcpy(&value, &bits, sizeof value);
  return element == ELEMENT_F32 ? single : value;
}

int64_t number_integer_of_bits(ir_element element, uint64_t bits) {
  int unused = 64 - element_bits(element);
  return element == ELEMENT_I1 ? (int64_t)(bits & 1) : (int64_t)(bits << unused) >> unused;
}

/* The host program's locale may have another decimal point. This one is static, and is never freed. */
static locale_t plain_locale(void) { return newlocale(LC_ALL_MASK, "C", NULL); }

double number_read_real(const char *digits) { return strtod_l(digits, NULL, plain_locale()); }

static void format_real(char *out, size_t size, int decimals, double value) {
  locale_t hosts = uselocale(plain_locale());
  snprintf(out, size, "%.*e", decimals, value);
  uselocale(hosts);
}

void number_print_integer(text *out, int64_t value) {
  char digits[20], *end = digits + sizeof digits, *first = end;
  uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
  do *--first = (char)('0' + rest % 10);
  while (rest /= 10);
  if (value < 0) *--first = '-';
  text_append(out, first, (size_t)(end - first));
}

void number_print(text *out, ir_element element, uint64_t bits) {
  if (element == ELEMENT_I1) {
    text_add(out, bits ? "true" : "false");
  } else if (!element_is_float(element)) {
    number_print_integer(out, number_integer_of_bits(element, bits));
  } else if (!isfinite(number_real_of_bits(element, bits))) {
    text_format(out, "0x%0*" PRIX64, element_bits(element) / 4, bits);
  } else {
    char digits[48];
    double value = number_real_of_bits(element, bits);
    format_real(digits, sizeof digits, 6, value);
    if (number_bits_of_real(element, number_read_real(digits)) != bits)
      format_real(digits, sizeof digits, element == ELEMENT_F64 ? 16 : 8, value);
    text_add(out, digits);
  }
}
