/* Reads numbers and the elements of constants, for every reader of MLIR text. */
#ifndef MIDEND_TEXT_LITERAL_H
#define MIDEND_TEXT_LITERAL_H

#include "midend/ir/type.h"
#include "midend/text/scanner.h"

/* Of the number at `at` if it has a decimal point, and otherwise 0. */
size_t scan_real_length(const char *at);
uint64_t scan_element_bits(scanner *s, ir_element element);
/* `[[1, 2], [3, 4]]`, which must have these sizes. `read` takes each element in turn. */
void scan_nested_elements(scanner *s, const int64_t *dims, int rank, void (*read)(scanner *s, void *state),
                          void *state);
/* `"0x0102"`. The span has no data if the string is anything else. */
byte_span scan_hex_bytes(scanner *s);
/* `size` bytes, filled with copies of one element. Fails at `at` if that is over the limit. */
uint8_t *repeat_element(const scanner *s, const char *at, const void *element, size_t width, size_t size);
/* The `size` bytes of the file beside the text that dense_resource<name> stands for. */
byte_span map_resource(const scanner *s, token name, size_t size);

#endif
