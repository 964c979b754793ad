#include "driver/module/module_writer.h"

#include "runtime/host_memory.h"
#include "support/vec.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct pending_section {
  section_entry entry;
  const uint8_t *data;
  int64_t number;
} pending_section;

struct module_writer {
  arena *pool;
  VEC(pending_section *) sections;
  hash_map by_address, by_checksum;
  section_numbers added;
  byte_span complete;
};

module_writer *module_writer_create(arena *pool) {
  module_writer *writer = ARENA_NEW(pool, module_writer, 1);
  *writer = (module_writer){.pool = pool, .by_address = {.pool = pool}, .by_checksum = {.pool = pool}};
  return writer;
}

module_writer *module_writer_of(arena *pool, byte_span module) {
  module_writer *writer = module_writer_create(pool);
  writer->complete = module;
  return writer;
}

static pending_section *find_or_add(module_writer *writer, section_kind kind, byte_span bytes) {
  const section_entry entry = {kind, 0, bytes.size, section_checksum(bytes.data, bytes.size)};
  pending_section *section = map_get_bytes(&writer->by_checksum, &entry, sizeof entry);
  if (section && (!bytes.size || memcmp(section->data, bytes.data, bytes.size) == 0)) return section;
  section = ARENA_NEW(writer->pool, pending_section, 1);
  if (kind != SECTION_WEIGHT) bytes.data = arena_copy(writer->pool, bytes.data, bytes.size);
  *section = (pending_section){entry, bytes.data, (int64_t)writer->sections.count};
  VEC_PUSH(writer->pool, &writer->sections, section);
  map_put_bytes(&writer->by_checksum, &entry, sizeof entry, section);
  return section;
}

/* Targets mostly share the very same bytes, which then need not be read again. */
static pending_section *find_or_add_weight(module_writer *writer, byte_span bytes) {
  const uint64_t address[] = {(uintptr_t)bytes.data, bytes.size};
  pending_section *section = map_get_bytes(&writer->by_address, address, sizeof address);
  if (!section) section = find_or_add(writer, SECTION_WEIGHT, bytes);
  map_put_bytes(&writer->by_address, address, sizeof address, section);
  return section;
}

int64_t add_section(module_writer *writer, section_kind kind, byte_span bytes) {
  const pending_section *section =
      kind == SECTION_WEIGHT ? find_or_add_weight(writer, bytes) : find_or_add(writer, kind, bytes);
  VEC_PUSH(writer->pool, &writer->added, section->number);
  return section->number;
}

section_numbers take_added_sections(module_writer *writer) {
  const section_numbers added = writer->added;
  writer->added = (section_numbers){0};
  return added;
}

/* What is read on opening is together at the start. */
static const uint32_t file_order[] = {SECTION_DESCRIPTOR, SECTION_INTERFACE, SECTION_PLAN,
                                      SECTION_CODE,       SECTION_WEIGHT,    SECTION_NOTES};

static byte_span lay_out(module_writer *writer) {
  const size_t count = writer->sections.count;
  const uint64_t header_size = section_extent(sizeof(file_header) + count * sizeof(section_entry));
  if (header_size > UINT32_MAX) arena_fail(writer->pool, TW_UNSUPPORTED, "the model has too many constants");
  file_header *header = arena_alloc(writer->pool, header_size, 1);
  section_entry *table = (section_entry *)(header + 1);
  uint64_t offset = header_size;
  for (size_t k = 0; k < COUNT_OF(file_order); k++)
    for (size_t i = 0; i < count; i++) {
      if (writer->sections.items[i]->entry.kind != file_order[k]) continue;
      table[i] = writer->sections.items[i]->entry;
      table[i].offset = offset;
      offset += section_extent(table[i].size);
    }
  *header = (file_header){.format_version = MODULE_FORMAT_VERSION,
                          .header_size = (uint32_t)header_size,
                          .file_size = offset,
                          .section_count = (uint32_t)count,
                          .entry_size = sizeof *table};
  memcpy(header->magic, MODULE_MAGIC, sizeof header->magic);
  const size_t covered = offsetof(file_header, file_size);
  header->checksum = module_checksum((const char *)header + covered, header_size - covered);
  return (byte_span){(const uint8_t *)header, header_size};
}

byte_spans module_pieces(module_writer *writer) {
  static const uint8_t padding[SECTION_ALIGNMENT];
  byte_spans pieces = {0};
  VEC_PUSH(writer->pool, &pieces, writer->complete.data ? writer->complete : lay_out(writer));
  for (size_t k = 0; k < COUNT_OF(file_order); k++)
    VEC_FOR_EACH (section, &writer->sections) {
      const section_entry *entry = &(*section)->entry;
      if (entry->kind != file_order[k]) continue;
      if (entry->size) VEC_PUSH(writer->pool, &pieces, (byte_span){(*section)->data, entry->size});
      VEC_PUSH(writer->pool, &pieces, (byte_span){padding, section_extent(entry->size) - entry->size});
    }
  return pieces;
}

uint64_t module_size(const byte_spans *pieces) {
  return ((const file_header *)pieces->items[0].data)->file_size;
}

byte_span module_descriptor_bytes(const byte_spans *pieces) {
  const byte_span *piece = pieces->items;
  const section_entry *entry = (const void *)(piece->data + sizeof(file_header));
  while (entry->kind != SECTION_DESCRIPTOR) entry++;
  uint64_t offset = entry->offset;
  for (; offset >= piece->size; piece++) offset -= piece->size;
  return (byte_span){piece->data + offset, entry->size};
}

static int by_address(const void *left, const void *right) {
  const uintptr_t x = (uintptr_t)((const byte_span *)left)->data,
                  y = (uintptr_t)((const byte_span *)right)->data;
  return (x > y) - (x < y);
}

static bool do_sections_overlap(const module_writer *writer) {
  const size_t count = writer->sections.count;
  byte_span *spans = ARENA_NEW(writer->pool, byte_span, count);
  for (size_t i = 0; i < count; i++)
    spans[i] = (byte_span){writer->sections.items[i]->data, writer->sections.items[i]->entry.size};
  qsort(spans, count, sizeof *spans, by_address);
  for (size_t i = 1; i < count; i++)
    if ((uintptr_t)spans[i].data - (uintptr_t)spans[i - 1].data < spans[i - 1].size) return true;
  return false;
}

/* Gives the packed weights' memory back as they are written, so that they are never in memory twice. */
typedef struct spender {
  arena *pool;     /* NULL if nothing may go */
  byte_span spent; /* the latest of them that lie end to end */
} spender;

static spender begin_spending(const module_writer *writer) {
  return (spender){.pool = do_sections_overlap(writer) ? NULL : writer->pool};
}

static void spend(spender *s, byte_span piece) {
  enum { SMALL_PIECE = 1 << 18 };
  if (!s->pool || piece.size < SMALL_PIECE) return;
  if ((uintptr_t)s->spent.data + s->spent.size != (uintptr_t)piece.data)
    s->spent = (byte_span){piece.data, 0};
  s->spent.size += piece.size;
  const size_t gone = arena_discard(s->pool, s->spent.data, s->spent.size);
  s->spent = (byte_span){s->spent.data + gone, s->spent.size - gone};
}

void write_module_file(module_writer *writer, const char *path) {
  const byte_spans pieces = module_pieces(writer);
  file_writer *file = file_begin(writer->pool, path);
  file_reserve(file, module_size(&pieces));
  spender s = begin_spending(writer);
  VEC_FOR_EACH (piece, &pieces) {
    file_append(file, piece->data, piece->size);
    spend(&s, *piece);
  }
  file_commit(file);
}

void *allocate_module(arena *pool, size_t size) {
  const bool is_large = size >= 2 * (size_t)HUGE_PAGE;
  void *bytes = NULL;
  if (posix_memalign(&bytes, is_large ? HUGE_PAGE : SECTION_ALIGNMENT, size ? size : 1))
    arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory for a module of %zu bytes", size);
  if (is_large) madvise(bytes, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return bytes;
}

void *write_module_memory(module_writer *writer, size_t *out_size) {
  const byte_spans pieces = module_pieces(writer);
  const size_t size = module_size(&pieces);
  spender s = begin_spending(writer);
  char *bytes = allocate_module(writer->pool, size), *at = bytes;
  VEC_FOR_EACH (piece, &pieces) {
    at = (char *)memcpy(at, piece->data, piece->size) + piece->size;
    spend(&s, *piece);
  }
  *out_size = size;
  return bytes;
}
