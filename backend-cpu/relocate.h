/* The ELF relocations of position-independent x86-64 and AArch64 code. Each changes one 32-bit word. */
#ifndef BACKEND_CPU_RELOCATE_H
#define BACKEND_CPU_RELOCATE_H

#include "support/arena.h"

typedef struct relocation {
  unsigned machine, type; /* ELF's numbers */
  uint64_t place;         /* the word's offset in the image */
  uint64_t value;         /* the offset that it refers to, with the addend */
} relocation;

void relocate(arena *pool, uint8_t *image, const relocation *fix);

#endif
