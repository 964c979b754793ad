#include "driver/library/library_image.h"

#include "driver/library/library_template.h"
#include "runtime/standalone/template.h"

#include <elf.h>
#include <string.h>

typedef struct image {
  arena *pool;
  uint8_t *bytes;
  const Elf64_Ehdr *header;
  Elf64_Shdr *sections;
} image;

static void require(const image *file, bool condition, const char *problem) {
  if (!condition) arena_fail(file->pool, TW_INTERNAL_ERROR, "the template for libraries %s", problem);
}

static Elf64_Shdr *find_section(const image *file, const char *name) {
  const char *names = (const char *)file->bytes + file->sections[file->header->e_shstrndx].sh_offset;
  for (Elf64_Shdr *section = file->sections; section < file->sections + file->header->e_shnum; section++)
    if (strcmp(names + section->sh_name, name) == 0) return section;
  arena_fail(file->pool, TW_INTERNAL_ERROR, "the template for libraries has no section %s", name);
}

static void *contents(const image *file, const char *name) {
  return file->bytes + find_section(file, name)->sh_offset;
}

static void overwrite(const image *file, char *string, const char *replacement) {
  const size_t room = strlen(string);
  require(file, strlen(replacement) <= room, "has no room for a name");
  memset(string, 0, room);
  memcpy(string, replacement, strlen(replacement) + 1);
}

static void set_soname(const image *file, const char *soname) {
  for (const Elf64_Dyn *entry = contents(file, ".dynamic"); entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_SONAME)
      overwrite(file, (char *)contents(file, ".dynstr") + entry->d_un.d_val, soname);
}

/* As the System V ABI defines it. */
static uint32_t symbol_hash(const char *name) {
  uint32_t hash = 0;
  for (; *name; name++) {
    hash = (hash << 4) + (uint8_t)*name;
    hash = (hash ^ (hash & 0xf0000000) >> 24) & 0x0fffffff;
  }
  return hash;
}

static void rename_symbols(const image *file, const char *prefix) {
  const Elf64_Sym *symbols = contents(file, ".dynsym");
  uint32_t *table = contents(file, ".hash");
  const uint32_t bucket_count = table[0], symbol_count = table[1];
  uint32_t *buckets = table + 2, *chains = buckets + bucket_count;
  memset(buckets, 0, bucket_count * sizeof *buckets);
  for (uint32_t i = 1; i < symbol_count; i++) {
    char *name = (char *)contents(file, ".dynstr") + symbols[i].st_name;
    if (strncmp(name, TEMPLATE_PREFIX, strlen(TEMPLATE_PREFIX)) == 0)
      overwrite(file, name, arena_format(file->pool, "%s%s", prefix, name + strlen(TEMPLATE_PREFIX)));
    uint32_t *bucket = &buckets[symbol_hash(name) % bucket_count];
    chains[i] = *bucket;
    *bucket = i;
  }
}

/* Both the section and its segment move, so that tools such as strip keep the module. */
static void move_module_section(const image *file, uint64_t offset, uint64_t size) {
  Elf64_Shdr *section = find_section(file, TEMPLATE_SECTION);
  Elf64_Phdr *segments = (Elf64_Phdr *)(file->bytes + file->header->e_phoff), *last = NULL;
  for (Elf64_Phdr *segment = segments; segment < segments + file->header->e_phnum; segment++)
    if (segment->p_type == PT_LOAD) last = segment;
  if (!last || last->p_vaddr != section->sh_addr || last->p_memsz != section->sh_size)
    arena_fail(file->pool, TW_INTERNAL_ERROR, "the template for libraries has no segment for the module");
  section->sh_offset = last->p_offset = offset;
  section->sh_size = last->p_filesz = last->p_memsz = size;
}

byte_span library_front(arena *pool, const char *soname, const char *prefix, uint64_t module_size) {
  enum { LARGEST_PAGE = 1 << 16 };
  const byte_span blank = library_template();
  const size_t offset = blank.size + -blank.size % LARGEST_PAGE, size = offset + TEMPLATE_MODULE_OFFSET;
  image file = {.pool = pool, .bytes = memcpy(arena_alloc(pool, 1, size), blank.data, blank.size)};
  file.header = (const Elf64_Ehdr *)file.bytes;
  require(&file, file.header->e_ident[EI_CLASS] == ELFCLASS64, "is not a 64-bit one");
  file.sections = (Elf64_Shdr *)(file.bytes + file.header->e_shoff);
  set_soname(&file, soname);
  rename_symbols(&file, prefix);
  move_module_section(&file, offset, TEMPLATE_MODULE_OFFSET + module_size);
  memcpy(file.bytes + offset, &module_size, sizeof module_size);
  return (byte_span){file.bytes, size};
}

static bool read_at(byte_span file, uint64_t offset, void *out_record, size_t size) {
  if (offset > file.size || size > file.size - offset) return false;
  memcpy(out_record, file.data + offset, size);
  return true;
}

byte_span library_module(byte_span file) {
  Elf64_Ehdr header;
  Elf64_Shdr names, section;
  if (!read_at(file, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      !read_at(file, header.e_shoff + header.e_shstrndx * sizeof names, &names, sizeof names))
    return (byte_span){0};
  for (size_t i = 0; i < header.e_shnum; i++) {
    char name[sizeof TEMPLATE_SECTION];
    if (read_at(file, header.e_shoff + i * sizeof section, &section, sizeof section) &&
        read_at(file, names.sh_offset + section.sh_name, name, sizeof name) &&
        memcmp(name, TEMPLATE_SECTION, sizeof name) == 0 && section.sh_offset <= file.size &&
        file.size - section.sh_offset >= TEMPLATE_MODULE_OFFSET) {
      const uint64_t offset = section.sh_offset + TEMPLATE_MODULE_OFFSET;
      return (byte_span){file.data + offset, file.size - offset};
    }
  }
  return (byte_span){0};
}
