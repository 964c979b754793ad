/* What the fuzzers share. A reader may refuse any input, but with a message and not as its own fault. */
#ifndef TESTS_FUZZ_FUZZER_H
#define TESTS_FUZZ_FUZZER_H

#include "midend/ir/verify.h"
#include "support/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No folder lies below this file, so an input that refers to files beside it finds none. */
#define INPUT_PATH "/dev/null/input"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static inline size_t draw(unsigned *seed, size_t count) { return (size_t)rand_r(seed) % count; }

/* A small number, or one at the edge of a type. */
static inline int64_t draw_number(unsigned *seed) {
  static const int64_t edges[] = {INT64_MAX, INT64_MIN, INT64_MAX / 2 + 1, INT32_MAX, INT32_MIN,
                                  1LL << 32, 33};
  return draw(seed, 3) ? (int64_t)draw(seed, 16) - 3 : edges[draw(seed, COUNT_OF(edges))];
}

/* Returns the new size, or the old one if the bytes do not fit. `with` must lie outside `data`. */
static inline size_t splice_bytes(uint8_t *data, size_t size, size_t capacity, size_t at, size_t removed,
                                  byte_span with) {
  if (size - removed + with.size > capacity) return size;
  memmove(data + at + with.size, data + at + removed, size - at - removed);
  memcpy(data + at, with.data, with.size);
  return size - removed + with.size;
}

typedef struct fuzz_input {
  arena *pool;
  byte_span bytes;
} fuzz_input;

static inline void check_refusal(tw_status status, const tw_error *error) {
  if (status == TW_OK || (status != TW_INTERNAL_ERROR && error->message[0])) return;
  fprintf(stderr, "ERROR: not a proper refusal: %s\n", error->message);
  abort();
}

static inline void check_imported(const ir_op *module) {
  const ir_op *at_fault = NULL;
  const char *problem = ir_verify(module, &at_fault);
  if (problem)
    arena_fail(module->context->arena, TW_INTERNAL_ERROR, "the importer made invalid IR: %s", problem);
}

/* Gives `reader` a fuzz_input. */
static inline int try_reading(void (*reader)(void *), const uint8_t *data, size_t size) {
  fuzz_input input = {arena_create(), {data, size}};
  tw_error error = {0};
  if (input.pool) check_refusal(arena_try(input.pool, reader, &input, &error), &error);
  arena_destroy(input.pool);
  return 0;
}

/* Reads each byte, for the sanitizer to check. */
static inline void touch(const void *data, size_t size) {
  for (size_t i = 0; i < size; i++) (void)((const volatile char *)data)[i];
}

#endif
