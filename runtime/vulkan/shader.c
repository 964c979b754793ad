#include "runtime/vulkan/shader.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_WORDS = 5, OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17, CAPABILITY_COOPERATIVE_MATRIX = 6022 };
enum { MOST_ADDED_WORDS = FLOAT_MODE_COUNT * (2 + 3 * 4) };

/* SPIR-V's numbers for DenormPreserve, SignedZeroInfNanPreserve and RoundingModeRTE. */
static const struct {
  uint32_t capability, execution_mode;
} modes[] = {[KEEPS_SUBNORMALS] = {4464, 4459},
             [KEEPS_SPECIAL_VALUES] = {4466, 4461},
             [ROUNDS_TO_EVEN] = {4467, 4462}};

static const uint32_t *words_of(const module_unit *unit) {
  return (const uint32_t *)(const void *)unit->data;
}
static uint32_t first_word(uint32_t opcode, uint32_t length) { return length << 16 | opcode; }

/* The position of the first one, or 0. */
static size_t find_execution_mode(const module_unit *unit) {
  const uint32_t *words = words_of(unit);
  for (size_t at = HEADER_WORDS; at + 1 < unit->size / 4 && words[at] >> 16; at += words[at] >> 16)
    if ((words[at] & 0xffff) == OP_EXECUTION_MODE) return at;
  return 0;
}

bool is_whole_shader(const module_unit *unit) {
  return unit->format == UNIT_SPIRV && unit->size % 4 == 0 && find_execution_mode(unit);
}

bool multiplies_matrices(const module_unit *unit) {
  for (const uint32_t *at = words_of(unit) + HEADER_WORDS; *at == first_word(OP_CAPABILITY, 2); at += 2)
    if (at[1] == CAPABILITY_COOPERATIVE_MATRIX) return true;
  return false;
}

static uint32_t *append(uint32_t *next, const uint32_t *words, size_t count) {
  memcpy(next, words, count * sizeof *words);
  return next + count;
}

uint32_t *with_float_modes(const module_unit *unit, const uint32_t *widths, size_t *out_size) {
  const uint32_t *words = words_of(unit);
  const size_t split = find_execution_mode(unit);
  uint32_t *copy = malloc(unit->size + MOST_ADDED_WORDS * sizeof *copy);
  if (!copy) return NULL;
  uint32_t *next = append(copy, words, HEADER_WORDS);
  for (int i = 0; i < FLOAT_MODE_COUNT; i++)
    if (widths[i]) next = append(next, (uint32_t[]){first_word(OP_CAPABILITY, 2), modes[i].capability}, 2);
  next = append(next, words + HEADER_WORDS, split - HEADER_WORDS);
  for (int i = 0; i < FLOAT_MODE_COUNT; i++)
    for (uint32_t bits = 16; bits <= 64; bits *= 2)
      if (widths[i] & bits)
        next = append(
            next,
            (uint32_t[]){first_word(OP_EXECUTION_MODE, 4), words[split + 1], modes[i].execution_mode, bits},
            4);
  next = append(next, words + split, unit->size / 4 - split);
  *out_size = (size_t)(next - copy) * sizeof *copy;
  return copy;
}
