/* An entry is a header, a table of blobs, the blob that each use of one has, the IR's text, and the bytes of
 * the blobs that lie in no source. Passes compare large blobs by address, which text does not keep, so the
 * list of uses restores it. */
#include "driver/cache/cached_ir.h"

#include "midend/text/text_form.h"

enum { IN_ENTRY = -1, BLOB_ALIGNMENT = 64 };

typedef struct entry_header {
  uint64_t blob_count, use_count, text_size;
} entry_header;

typedef struct blob_place {
  int64_t source; /* or IN_ENTRY, where offsets count from the end of the text and its padding */
  uint64_t offset, size;
} blob_place;

static const char *blob_name(arena *pool, size_t number) { return arena_format(pool, "blob_%zu", number); }
static size_t padding_after(size_t size) { return -size % BLOB_ALIGNMENT; }

typedef struct entry_writer {
  arena *pool;
  const byte_spans *sources;
  hash_map numbers; /* plus one, by attribute */
  hash_map names;
  VEC(blob_place) places;
  VEC(uint64_t) uses;
  byte_spans stored;
  uint64_t stored_bytes;
} entry_writer;

static byte_span padding_of(size_t size) {
  static const uint8_t zeros[BLOB_ALIGNMENT];
  return (byte_span){zeros, padding_after(size)};
}

static blob_place place_blob(entry_writer *w, byte_span blob) {
  for (size_t i = 0; i < w->sources->count; i++) {
    const byte_span source = w->sources->items[i];
    const uint64_t offset = (uintptr_t)blob.data - (uintptr_t)source.data;
    if (offset < source.size && blob.size <= source.size - offset)
      return (blob_place){(int64_t)i, offset, blob.size};
  }
  const blob_place place = {IN_ENTRY, w->stored_bytes, blob.size};
  VEC_PUSH(w->pool, &w->stored, blob);
  VEC_PUSH(w->pool, &w->stored, padding_of(blob.size));
  w->stored_bytes += blob.size + padding_after(blob.size);
  return place;
}

static void add_use(entry_writer *w, const ir_attr *blob) {
  if (!map_get(&w->numbers, blob)) {
    map_put(&w->names, blob, blob_name(w->pool, w->places.count));
    VEC_PUSH(w->pool, &w->places, place_blob(w, blob->blob));
    map_put(&w->numbers, blob, (const void *)(uintptr_t)w->places.count);
  }
  VEC_PUSH(w->pool, &w->uses, (uintptr_t)map_get(&w->numbers, blob) - 1);
}

void put_cached_ir(cache *store, cache_key key, const byte_spans *sources, const ir_op *module) {
  arena *pool = module->context->arena;
  entry_writer w = {.pool = pool, .sources = sources, .numbers.pool = pool, .names.pool = pool};
  IR_WALK (op, module)
    for (int i = 0; i < op->attr_count; i++)
      if (op->attrs[i].value->kind == ATTR_BLOB) add_use(&w, op->attrs[i].value);
  text printed = {.pool = pool};
  ir_print_with_references(&printed, module, &w.names);

  const entry_header header = {w.places.count, w.uses.count, printed.length};
  text front = {.pool = pool};
  text_append(&front, &header, sizeof header);
  text_append(&front, w.places.items, w.places.count * sizeof *w.places.items);
  text_append(&front, w.uses.items, w.uses.count * sizeof *w.uses.items);
  text_append(&front, printed.data, printed.length);
  byte_spans pieces = {0};
  VEC_PUSH(pool, &pieces, (byte_span){(const uint8_t *)front.data, front.length});
  VEC_PUSH(pool, &pieces, padding_of(front.length));
  VEC_FOR_EACH (piece, &w.stored) VEC_PUSH(pool, &pieces, *piece);
  cache_put(store, CACHE_IR, key, pieces.items, pieces.count);
}

typedef struct entry_reader {
  arena *pool;
  const byte_spans *sources;
  byte_span entry;
  ir_op *module;
} entry_reader;

/* The entry's checksum holds, and this very build wrote it, so its numbers can be trusted. */
static void read_entry(void *argument) {
  entry_reader *r = argument;
  const entry_header *header = (const void *)r->entry.data;
  const blob_place *places = (const void *)(header + 1);
  const uint64_t *uses = (const void *)(places + header->blob_count);
  const byte_span printed = {(const uint8_t *)(uses + header->use_count), header->text_size};
  const uint8_t *end = printed.data + printed.size,
                *stored = end + padding_after((size_t)(end - r->entry.data));
  ir_context *context = ir_context_create(r->pool);
  byte_span *blobs = ARENA_NEW(r->pool, byte_span, header->blob_count);
  for (size_t i = 0; i < header->blob_count; i++) {
    const uint8_t *base = places[i].source == IN_ENTRY ? stored : r->sources->items[places[i].source].data;
    blobs[i] = (byte_span){base + places[i].offset, places[i].size};
    map_put_string(&context->resources, blob_name(r->pool, i), &blobs[i]);
  }
  ir_op *module = ir_parse(context, "the cached IR", printed);
  size_t used = 0;
  IR_WALK (op, module) {
    op->line = op->column = 0;
    for (int i = 0; i < op->attr_count; i++) {
      if (op->attrs[i].value->kind != ATTR_BLOB) continue;
      const byte_span *blob = used < header->use_count ? &blobs[uses[used++]] : NULL;
      if (!blob || blob->size != op->attrs[i].value->blob.size) return;
      op->attrs[i].value = attr_blob(context, blob->data, blob->size);
    }
  }
  if (used == header->use_count) r->module = module;
}

ir_op *find_cached_ir(cache *store, cache_key key, const byte_spans *sources) {
  entry_reader reader = {store->pool, sources, cache_find(store, CACHE_IR, key), NULL};
  if (reader.entry.data) arena_try(store->pool, read_entry, &reader, NULL);
  return reader.module;
}
