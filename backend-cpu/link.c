#include "backend-cpu/link.h"

#include "backend-cpu/relocate.h"

#include <elf.h>
#include <string.h>

enum { MAX_ALIGNMENT = 4096 };

typedef struct section {
  Elf64_Shdr header;
  bool is_placed;
  uint64_t offset; /* in the image */
} section;

typedef struct object_file {
  arena *pool;
  byte_span bytes;
  Elf64_Ehdr header;
  section *sections;
} object_file;

static void require(const object_file *object, bool condition, const char *problem) {
  if (!condition) arena_fail(object->pool, TW_INTERNAL_ERROR, "cannot link the generated code: %s", problem);
}

/* The object may lie at any alignment, so records are copied out of it. */
static const uint8_t *bytes_at(const object_file *object, uint64_t offset, uint64_t size) {
  require(object, offset <= object->bytes.size && size <= object->bytes.size - offset, "it is truncated");
  return object->bytes.data + offset;
}

static const section *section_at(const object_file *object, uint64_t index) {
  require(object, index < object->header.e_shnum, "a section is missing");
  return &object->sections[index];
}

static void read_record(const object_file *object, const section *table, uint64_t index, void *out_record,
                        size_t size) {
  require(object, index < table->header.sh_size / size, "a table is too short");
  memcpy(out_record, bytes_at(object, table->header.sh_offset, table->header.sh_size) + index * size, size);
}

static object_file open_object(arena *pool, byte_span bytes) {
  object_file object = {.pool = pool, .bytes = bytes};
  Elf64_Ehdr *header = &object.header;
  memcpy(header, bytes_at(&object, 0, sizeof *header), sizeof *header);
  require(&object,
          memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
              header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_type == ET_REL,
          "it is not a 64-bit ELF object");
  const uint8_t *headers = bytes_at(&object, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
  object.sections = ARENA_NEW(pool, section, header->e_shnum);
  for (size_t i = 0; i < header->e_shnum; i++)
    memcpy(&object.sections[i].header, headers + i * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr));
  return object;
}

static void place_section(linked_image *image, const object_file *object, section *piece) {
  const Elf64_Shdr *header = &piece->header;
  require(object, !(header->sh_flags & SHF_WRITE) && header->sh_type != SHT_NOBITS, "it has writable data");
  require(object, header->sh_addralign <= MAX_ALIGNMENT, "a section is aligned to more than a page");
  while (header->sh_addralign > 1 && image->bytes.length % header->sh_addralign)
    text_append(&image->bytes, "", 1);
  piece->is_placed = true;
  piece->offset = image->bytes.length;
  text_append(&image->bytes, bytes_at(object, header->sh_offset, header->sh_size), header->sh_size);
}

static const char *symbol_name(const object_file *object, const section *symbols, const Elf64_Sym *symbol) {
  const Elf64_Shdr *strings = &section_at(object, symbols->header.sh_link)->header;
  require(object, symbol->st_name < strings->sh_size, "a name is missing");
  const char *name = (const char *)bytes_at(object, strings->sh_offset, strings->sh_size) + symbol->st_name;
  return arena_string(object->pool, name, strnlen(name, strings->sh_size - symbol->st_name));
}

static uint64_t symbol_offset(const object_file *object, const section *symbols, const Elf64_Sym *symbol) {
  if (symbol->st_shndx >= object->header.e_shnum || !object->sections[symbol->st_shndx].is_placed)
    arena_fail(object->pool, TW_INTERNAL_ERROR, "the generated code refers to the undefined symbol '%s'",
               symbol_name(object, symbols, symbol));
  return object->sections[symbol->st_shndx].offset + symbol->st_value;
}

static void export_symbols(linked_image *image, const object_file *object, const section *symbols) {
  for (uint64_t i = 0; i < symbols->header.sh_size / sizeof(Elf64_Sym); i++) {
    Elf64_Sym symbol;
    read_record(object, symbols, i, &symbol, sizeof symbol);
    if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
    uint64_t offset = symbol_offset(object, symbols, &symbol);
    map_put_string(&image->symbols, symbol_name(object, symbols, &symbol),
                   arena_copy(object->pool, &offset, sizeof offset));
  }
}

static void apply_relocations(linked_image *image, const object_file *object, const section *table) {
  const section *patched = section_at(object, table->header.sh_info);
  const section *symbols = section_at(object, table->header.sh_link);
  if (!patched->is_placed) return;
  for (uint64_t i = 0; i < table->header.sh_size / sizeof(Elf64_Rela); i++) {
    Elf64_Rela entry;
    Elf64_Sym symbol;
    read_record(object, table, i, &entry, sizeof entry);
    read_record(object, symbols, ELF64_R_SYM(entry.r_info), &symbol, sizeof symbol);
    uint64_t size = patched->header.sh_size;
    require(object, entry.r_offset < size && size - entry.r_offset >= sizeof(uint32_t),
            "a relocation is misplaced");
    relocation fix = {.machine = object->header.e_machine,
                      .type = ELF64_R_TYPE(entry.r_info),
                      .place = patched->offset + entry.r_offset,
                      .value = symbol_offset(object, symbols, &symbol) + (uint64_t)entry.r_addend};
    relocate(object->pool, (uint8_t *)image->bytes.data, &fix);
  }
}

void link_object(linked_image *image, byte_span bytes) {
  object_file object = open_object(image->bytes.pool, bytes);
  section *end = object.sections + object.header.e_shnum;
  for (section *piece = object.sections; piece < end; piece++)
    if (piece->header.sh_flags & SHF_ALLOC) place_section(image, &object, piece);
  for (const section *table = object.sections; table < end; table++) {
    require(&object, table->header.sh_type != SHT_REL, "its relocations have no addends");
    if (table->header.sh_type == SHT_SYMTAB) export_symbols(image, &object, table);
    if (table->header.sh_type == SHT_RELA) apply_relocations(image, &object, table);
  }
}

uint64_t link_find_symbol(const linked_image *image, const char *name) {
  const uint64_t *offset = map_get_string(&image->symbols, name);
  if (!offset)
    arena_fail(image->bytes.pool, TW_INTERNAL_ERROR, "the generated code lacks the kernel '%s'", name);
  return *offset;
}
