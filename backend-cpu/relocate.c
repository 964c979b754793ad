#include "backend-cpu/relocate.h"

#include <elf.h>
#include <string.h>

/* An AArch64 address is built from a distance in pages and an offset within the page. Neither changes when
 * the image moves by whole pages. */
enum { PAGE_BITS = 12 };

typedef enum { FROM_PLACE, FROM_PAGE, WITHIN_PAGE } relocation_base;

/* The quantity, less its `shift` low bits, goes into `bits` bits of the word from bit `position` up. */
typedef struct relocation_form {
  unsigned machine, type;
  relocation_base base;
  int shift, bits, position;
} relocation_form;

static const relocation_form forms[] = {
    {EM_X86_64, R_X86_64_PC32, FROM_PLACE, 0, 32, 0},
    {EM_X86_64, R_X86_64_PLT32, FROM_PLACE, 0, 32, 0},
    {EM_AARCH64, R_AARCH64_PREL32, FROM_PLACE, 0, 32, 0},
    {EM_AARCH64, R_AARCH64_CALL26, FROM_PLACE, 2, 26, 0},
    {EM_AARCH64, R_AARCH64_JUMP26, FROM_PLACE, 2, 26, 0},
    {EM_AARCH64, R_AARCH64_ADR_PREL_PG_HI21, FROM_PAGE, PAGE_BITS, 21, 5},
    {EM_AARCH64, R_AARCH64_ADD_ABS_LO12_NC, WITHIN_PAGE, 0, 12, 10},
    {EM_AARCH64, R_AARCH64_LDST8_ABS_LO12_NC, WITHIN_PAGE, 0, 12, 10},
    {EM_AARCH64, R_AARCH64_LDST16_ABS_LO12_NC, WITHIN_PAGE, 1, 12, 10},
    {EM_AARCH64, R_AARCH64_LDST32_ABS_LO12_NC, WITHIN_PAGE, 2, 12, 10},
    {EM_AARCH64, R_AARCH64_LDST64_ABS_LO12_NC, WITHIN_PAGE, 3, 12, 10},
    {EM_AARCH64, R_AARCH64_LDST128_ABS_LO12_NC, WITHIN_PAGE, 4, 12, 10},
};

static const relocation_form *form_of(arena *pool, const relocation *fix) {
  for (size_t i = 0; i < COUNT_OF(forms); i++)
    if (forms[i].machine == fix->machine && forms[i].type == fix->type) return &forms[i];
  arena_fail(pool, TW_INTERNAL_ERROR,
             "the generated code has a relocation of type %u, which an image cannot hold", fix->type);
}

static int64_t quantity_of(const relocation *fix, relocation_base base) {
  uint64_t within = ((uint64_t)1 << PAGE_BITS) - 1;
  if (base == WITHIN_PAGE) return (int64_t)(fix->value & within);
  return (int64_t)(base == FROM_PAGE ? (fix->value & ~within) - (fix->place & ~within)
                                     : fix->value - fix->place);
}

static uint32_t with_field(uint32_t word, uint64_t field, int bits, int position) {
  uint64_t mask = (((uint64_t)1 << bits) - 1) << position;
  return (uint32_t)((word & ~mask) | (field << position & mask));
}

void relocate(arena *pool, uint8_t *image, const relocation *fix) {
  const relocation_form *form = form_of(pool, fix);
  int64_t quantity = quantity_of(fix, form->base), unit = (int64_t)1 << form->shift;
  int64_t field = quantity / unit, reach = (int64_t)1 << (form->bits - 1);
  if (quantity % unit || (form->base != WITHIN_PAGE && (field < -reach || field >= reach)))
    arena_fail(pool, TW_INTERNAL_ERROR, "a relocation of type %u cannot reach its target", fix->type);
  uint32_t word;
  memcpy(&word, image + fix->place, sizeof word);
  if (form->base == FROM_PAGE) /* ADRP keeps its two lowest bits apart from the rest */
    word = with_field(with_field(word, (uint64_t)field, 2, 29), (uint64_t)field >> 2, form->bits - 2,
                      form->position);
  else
    word = with_field(word, (uint64_t)field, form->bits, form->position);
  memcpy(image + fix->place, &word, sizeof word);
}
