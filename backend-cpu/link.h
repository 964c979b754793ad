/* A linker for self-contained x86-64 and AArch64 ELF objects. Their code and constants are laid end to end
 * and every relocation is resolved, so the image runs from any address that is a multiple of 4096. */
#ifndef BACKEND_CPU_LINK_H
#define BACKEND_CPU_LINK_H

#include "support/file.h"
#include "support/hash_map.h"
#include "support/text.h"

/* Start one as `linked_image image = {.bytes.pool = pool, .symbols.pool = pool}`. */
typedef struct linked_image {
  text bytes;
  hash_map symbols;
} linked_image;

/* Fails on an object that has writable data, an absolute address or an undefined symbol. */
void link_object(linked_image *image, byte_span object);
/* The offset of a global symbol. */
uint64_t link_find_symbol(const linked_image *image, const char *name);

#endif
