#include "support/build_id.h"

#include <link.h>
#include <string.h>

static const char note_owner[] = "GNU";

static bool holds(const struct dl_phdr_info *object, const void *address) {
  for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
       segment++)
    if (segment->p_type == PT_LOAD &&
        (uintptr_t)address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
      return true;
  return false;
}

static size_t align_to(size_t size, size_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

static void search_notes(const uint8_t *notes, const ElfW(Phdr) * segment, byte_span *out_id) {
  const size_t alignment = segment->p_align == 8 ? 8 : 4;
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
    const ElfW(Nhdr) *note = (const void *)(notes + at);
    const size_t contents = align_to(at + sizeof *note + note->n_namesz, alignment);
    if (contents + note->n_descsz > segment->p_memsz) return;
    if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof note_owner &&
        memcmp(note + 1, note_owner, sizeof note_owner) == 0)
      *out_id = (byte_span){notes + contents, note->n_descsz};
    at = align_to(contents + note->n_descsz, alignment);
  }
}

static int search_object(struct dl_phdr_info *object, size_t size, void *out_id) {
  (void)size;
  if (!holds(object, note_owner)) return 0;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type == PT_NOTE)
      search_notes((const uint8_t *)(object->dlpi_addr + segment->p_vaddr), segment, out_id);
  }
  return 1;
}

byte_span own_build_id(void) {
  byte_span id = {0};
  dl_iterate_phdr(search_object, &id);
  return id;
}

byte_span file_build_id(byte_span file) {
  byte_span id = {0};
  const ElfW(Ehdr) *header = (const void *)file.data;
  if (file.size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_phentsize != sizeof(ElfW(Phdr)) || header->e_phoff % 8 != 0 || header->e_phoff > file.size ||
      header->e_phnum > (file.size - header->e_phoff) / sizeof(ElfW(Phdr)))
    return id;
  const ElfW(Phdr) *segments = (const void *)(file.data + header->e_phoff);
  for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum; segment++)
    if (segment->p_type == PT_NOTE && segment->p_offset % 4 == 0 && segment->p_offset <= file.size &&
        segment->p_memsz <= file.size - segment->p_offset)
      search_notes(file.data + segment->p_offset, segment, &id);
  return id;
}
