/* Elements as text and as bits. Nothing here depends on the host program's locale. */
#ifndef MIDEND_TEXT_NUMBER_H
#define MIDEND_TEXT_NUMBER_H

#include "midend/ir/type.h"

uint64_t number_bits_of_real(ir_element element, double value);
double number_real_of_bits(ir_element element, uint64_t bits);
/* Sign-extends, except that an i1 is 0 or 1. */
int64_t number_integer_of_bits(ir_element element, uint64_t bits);

double number_read_real(const char *digits);
/* Prints text that reads back as the same bits: hexadecimal for infinities and NaNs. */
void number_print(text *out, ir_element element, uint64_t bits);
void number_print_integer(text *out, int64_t value);

#endif
