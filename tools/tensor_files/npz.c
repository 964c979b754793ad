/* NumPy's .npz format: a zip archive with one NAME.npy per array. Offsets are those of the zip records. */
#include "support/hash_map.h"
#include "support/text.h"
#include "tools/tensor_files/tensor_file.h"

#include <limits.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
  LOCAL_HEADER = 0x04034b50,
  DIRECTORY_ENTRY = 0x02014b50,
  DIRECTORY_END = 0x06054b50,
  DIRECTORY_END_64 = 0x06064b50,
  LOCATOR_64 = 0x07064b50
};
enum { LOCAL_HEADER_BYTES = 30, DIRECTORY_ENTRY_BYTES = 46, DIRECTORY_END_BYTES = 22, LOCATOR_64_BYTES = 20 };
enum { STORED = 0, DEFLATED = 8, MAX_DEFLATE_RATIO = 1032 };
enum { IS_ENCRYPTED = 1 << 0, NAME_IS_UTF8 = 1 << 11, EXTRA_64 = 1, VERSION_64 = 45, JANUARY_1980 = 0x21 };

typedef struct archive {
  arena *pool;
  const char *path;
  byte_span bytes;
} archive;

typedef struct member {
  char *name;
  uint64_t flags, method, checksum, size, stored_size, offset;
} member;

bool is_npz(byte_span bytes) { return bytes.size >= 2 && memcmp(bytes.data, "PK", 2) == 0; }

static _Noreturn void fail_damaged(const archive *zip, const char *cause) {
  arena_fail(zip->pool, TW_BAD_INPUT, "%s: the archive is truncated or damaged: %s", zip->path, cause);
}

static const uint8_t *bytes_at(const archive *zip, uint64_t offset, uint64_t size) {
  if (offset > zip->bytes.size || size > zip->bytes.size - offset)
    fail_damaged(zip, "a record lies past its end");
  return zip->bytes.data + offset;
}

static uint64_t field(const archive *zip, uint64_t offset, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes_at(zip, offset, size), size);
  return value;
}

static void expect_record(const archive *zip, uint64_t offset, uint32_t signature) {
  if (field(zip, offset, 4) != signature) fail_damaged(zip, "a record is not where its directory says");
}

/* Returns the offset of the directory's first entry. */
static uint64_t find_directory(const archive *zip, uint64_t *out_count) {
  size_t size = zip->bytes.size;
  for (size_t back = DIRECTORY_END_BYTES; back <= size && back <= DIRECTORY_END_BYTES + UINT16_MAX; back++) {
    uint64_t end = size - back;
    if (field(zip, end, 4) != DIRECTORY_END) continue;
    if (end < LOCATOR_64_BYTES || field(zip, end - LOCATOR_64_BYTES, 4) != LOCATOR_64) {
      *out_count = field(zip, end + 10, 2);
      return field(zip, end + 16, 4);
    }
    end = field(zip, end - LOCATOR_64_BYTES + 8, 8);
    expect_record(zip, end, DIRECTORY_END_64);
    *out_count = field(zip, end + 32, 8);
    return field(zip, end + 48, 8);
  }
  fail_damaged(zip, "it has no directory");
}

/* Reads the directory entry at `*at`, and steps over it. */
static member read_entry(const archive *zip, uint64_t *at) {
  expect_record(zip, *at, DIRECTORY_ENTRY);
  member m = {.flags = field(zip, *at + 8, 2),
              .method = field(zip, *at + 10, 2),
              .checksum = field(zip, *at + 16, 4),
              .stored_size = field(zip, *at + 20, 4),
              .size = field(zip, *at + 24, 4),
              .offset = field(zip, *at + 42, 4)};
  uint64_t name = *at + DIRECTORY_ENTRY_BYTES, extra = name + field(zip, *at + 28, 2);
  uint64_t extras_end = extra + field(zip, *at + 30, 2);
  m.name = arena_string(zip->pool, (const char *)bytes_at(zip, name, extra - name), extra - name);
  for (; extra + 4 <= extras_end; extra += 4 + field(zip, extra + 2, 2)) {
    uint64_t *widened[] = {&m.size, &m.stored_size, &m.offset}, next = extra + 4;
    for (size_t i = 0; i < COUNT_OF(widened) && field(zip, extra, 2) == EXTRA_64; i++) {
      if (*widened[i] != UINT32_MAX) continue;
      *widened[i] = field(zip, next, 8);
      next += 8;
    }
  }
  *at = extras_end + field(zip, *at + 32, 2);
  return m;
}

static uInt at_most_uint(uint64_t size) { return size > UINT_MAX ? UINT_MAX : (uInt)size; }

static const uint8_t *decompress(const archive *zip, const member *m, const uint8_t *stored) {
  if (m->size / MAX_DEFLATE_RATIO > m->stored_size) fail_damaged(zip, "an array claims an impossible size");
  uint8_t *data = arena_alloc(zip->pool, m->size, 1);
  z_stream stream = {.next_in = stored, .next_out = data};
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = at_most_uint(m->stored_size - stream.total_in);
    stream.avail_out = at_most_uint(m->size - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  bool is_whole = status == Z_STREAM_END && stream.total_out == m->size;
  inflateEnd(&stream);
  if (status == Z_MEM_ERROR) arena_fail(zip->pool, TW_OUT_OF_MEMORY, "out of memory");
  if (!is_whole) fail_damaged(zip, "an array does not decompress");
  return data;
}

static byte_span read_member(const archive *zip, const member *m) {
  if ((m->flags & IS_ENCRYPTED) || (m->method != STORED && m->method != DEFLATED))
    arena_fail(zip->pool, TW_BAD_INPUT, "%s: '%s' is encrypted, or compressed otherwise than NumPy does",
               zip->path, m->name);
  expect_record(zip, m->offset, LOCAL_HEADER);
  uint64_t start =
      m->offset + LOCAL_HEADER_BYTES + field(zip, m->offset + 26, 2) + field(zip, m->offset + 28, 2);
  byte_span contents = {bytes_at(zip, start, m->stored_size), m->stored_size};
  if (m->method == DEFLATED) contents = (byte_span){decompress(zip, m, contents.data), m->size};
  if (crc32_z(0, contents.data, contents.size) != m->checksum) fail_damaged(zip, "a checksum does not match");
  return contents;
}

tensor_list npz_read(arena *pool, const char *path, byte_span bytes) {
  archive zip = {pool, path, bytes};
  tensor_list tensors = {0};
  uint64_t count = 0, total_stored = 0;
  for (uint64_t at = find_directory(&zip, &count); count; count--) {
    member m = read_entry(&zip, &at);
    byte_span contents = read_member(&zip, &m);
    if ((total_stored += m.stored_size) > bytes.size) fail_damaged(&zip, "its arrays overlap");
    tw_tensor tensor = npy_read(pool, arena_format(pool, "%s: '%s'", path, m.name), contents);
    if (has_extension(m.name, ".npy")) *strrchr(m.name, '.') = '\0';
    VEC_PUSH(pool, &tensors, (named_tensor){m.name, tensor});
  }
  return tensors;
}

/* Appends one little-endian field per digit of `widths`, which counts its bytes. */
static void put(text *out, const char *widths, const uint64_t *values) {
  for (; *widths; widths++) text_append(out, values++, (size_t)(*widths - '0'));
}
#define PUT(out, widths, ...) put(out, widths, (const uint64_t[]){__VA_ARGS__})

/* What a local header and a directory entry share. The sizes always go in a zip64 extra field. */
static void put_description(text *out, const member *m, uint64_t extra_bytes) {
  PUT(out, "2222244422", VERSION_64, NAME_IS_UTF8, STORED, 0, JANUARY_1980, m->checksum, UINT32_MAX,
      UINT32_MAX, strlen(m->name), extra_bytes);
}

/* Returns how many bytes it wrote. */
static uint64_t write_member(file_writer *writer, text *directory, const named_tensor *array,
                             uint64_t offset) {
  arena *pool = directory->pool;
  byte_span head = npy_header(pool, &array->tensor), elements = tensor_bytes(&array->tensor);
  member m = {.name = arena_format(pool, "%s.npy", array->name),
              .checksum = crc32_z(crc32_z(0, head.data, head.size), elements.data, elements.size),
              .size = head.size + elements.size};
  if (strlen(m.name) > UINT16_MAX)
    arena_fail(pool, TW_UNSUPPORTED, "an output's name is too long for a .npz file");
  text local = {.pool = pool};
  PUT(&local, "4", LOCAL_HEADER);
  put_description(&local, &m, 20);
  text_add(&local, m.name);
  PUT(&local, "2288", EXTRA_64, 16, m.size, m.size);
  text_append(&local, head.data, head.size);
  file_append(writer, local.data, local.length);
  file_append(writer, elements.data, elements.size);

  PUT(directory, "42", DIRECTORY_ENTRY, VERSION_64);
  put_description(directory, &m, 28);
  PUT(directory, "22244", 0, 0, 0, 0, UINT32_MAX);
  text_add(directory, m.name);
  PUT(directory, "22888", EXTRA_64, 24, m.size, m.size, offset);
  return local.length + elements.size;
}

void npz_write(arena *pool, const char *path, const named_tensor *tensors, size_t count) {
  file_writer *writer = file_begin(pool, path);
  text directory = {.pool = pool};
  hash_map written = {.pool = pool}; /* a graph may list an output twice */
  uint64_t offset = 0;
  for (size_t i = 0; i < count; i++) {
    if (map_get_string(&written, tensors[i].name)) continue;
    map_put_string(&written, tensors[i].name, &tensors[i]);
    offset += write_member(writer, &directory, &tensors[i], offset);
  }
  uint64_t size = directory.length;
  PUT(&directory, "4822448888", DIRECTORY_END_64, 44, VERSION_64, VERSION_64, 0, 0, written.count,
      written.count, size, offset);
  PUT(&directory, "4484", LOCATOR_64, 0, offset + size, 1);
  PUT(&directory, "42222442", DIRECTORY_END, 0, 0, UINT16_MAX, UINT16_MAX, UINT32_MAX, UINT32_MAX, 0);
  file_append(writer, directory.data, directory.length);
  file_commit(writer);
}
