/* NumPy's .npz format: a zip archive with one NAME.npy per array. */
#include "support/path.h"
#include "tools/tensor_files/tensor_file.h"

#include <zip.h>

enum { MAX_DEFLATE_RATIO = 1032, JANUARY_1980 = 0x21, CHUNK_BYTES = 1 << 20 };

typedef struct archive {
  arena *pool;
  const char *path, *trouble;
  zip_source_t *memory;
  zip_t *zip;
  zip_file_t *member;
  zip_error_t error;
} archive;

bool is_npz(byte_span bytes) { return bytes.size >= 2 && memcmp(bytes.data, "PK", 2) == 0; }

static void release(void *state) {
  archive *a = state;
  if (a->member) zip_fclose(a->member);
  if (a->zip) zip_discard(a->zip);
  zip_source_free(a->memory);
  zip_error_fini(&a->error);
}

static _Noreturn void fail_because(const archive *a, const char *cause) {
  arena_fail(a->pool, TW_BAD_INPUT, "%s: %s: %s", a->path, a->trouble, cause);
}

static _Noreturn void fail_with(const archive *a, zip_error_t *error) {
  const int code = zip_error_code_zip(error);
  if (code == ZIP_ER_MEMORY) arena_fail(a->pool, TW_OUT_OF_MEMORY, "out of memory");
  fail_because(a, code == ZIP_ER_CRC ? "a checksum does not match" : zip_error_strerror(error));
}

/* Archives stay in memory, so that their files are read and replaced as all others are. */
static archive *open_archive(arena *pool, const char *path, const char *trouble, byte_span bytes, int flags) {
  archive *a = ARENA_NEW(pool, archive, 1);
  *a = (archive){.pool = pool, .path = path, .trouble = trouble};
  zip_error_init(&a->error);
  arena_defer(pool, release, a);
  a->memory = zip_source_buffer_create(bytes.data, bytes.size, 0, &a->error);
  a->zip = a->memory ? zip_open_from_source(a->memory, flags, &a->error) : NULL;
  if (!a->zip) fail_with(a, &a->error);
  zip_source_keep(a->memory);
  return a;
}

/* The checksum is compared when a read reaches the end, so it asks for one byte more. */
static byte_span read_member(archive *a, const zip_stat_t *entry) {
  if (entry->size / MAX_DEFLATE_RATIO > entry->comp_size)
    fail_because(a, "an array claims an impossible size");
  uint8_t *data = arena_alloc(a->pool, entry->size + 1, 1);
  a->member = zip_fopen_index(a->zip, entry->index, 0);
  if (!a->member) fail_with(a, zip_get_error(a->zip));
  uint64_t size = 0;
  for (zip_int64_t got; (got = zip_fread(a->member, data + size, entry->size + 1 - size));
       size += (uint64_t)got)
    if (got < 0) fail_with(a, zip_file_get_error(a->member));
  zip_fclose(a->member);
  a->member = NULL;
  if (size != entry->size) fail_because(a, "an array has another size than its directory says");
  return (byte_span){data, size};
}

tensor_list npz_read(arena *pool, const char *path, byte_span bytes) {
  archive *a = open_archive(pool, path, "the archive is truncated or damaged", bytes, ZIP_RDONLY);
  tensor_list tensors = {0};
  uint64_t unclaimed = bytes.size;
  for (zip_int64_t i = 0; i < zip_get_num_entries(a->zip, 0); i++) {
    zip_stat_t entry;
    if (zip_stat_index(a->zip, (zip_uint64_t)i, ZIP_FL_ENC_RAW, &entry)) fail_with(a, zip_get_error(a->zip));
    if (__builtin_sub_overflow(unclaimed, entry.comp_size, &unclaimed)) fail_because(a, "its arrays overlap");
    char *name = arena_format(pool, "%s", entry.name);
    const tw_tensor tensor =
        npy_read(pool, arena_format(pool, "%s: '%s'", path, name), read_member(a, &entry));
    if (has_extension(name, ".npy")) *strrchr(name, '.') = '\0';
    VEC_PUSH(pool, &tensors, (named_tensor){name, tensor});
  }
  return tensors;
}

/* libzip calls no name UTF-8 that has a control character, and NumPy would read any other as code page 437.
 */
static zip_flags_t encoding_of(arena *pool, const char *name) {
  bool is_ascii = true, has_control = false;
  for (const char *at = name; *at; at++) {
    is_ascii &= (uint8_t)*at < 0x80;
    has_control |= (uint8_t)*at < ' ' && !strchr("\t\r\n", *at);
  }
  if (strlen(name) > UINT16_MAX || (has_control && !is_ascii))
    arena_fail(pool, TW_UNSUPPORTED, "an output's name %s for a .npz file",
               strlen(name) > UINT16_MAX ? "is too long"
                                         : "mixes control characters and non-ASCII ones, and is unfit");
  return is_ascii ? ZIP_FL_ENC_GUESS : ZIP_FL_ENC_UTF_8;
}

/* A graph may list an output twice. The date is fixed, so that equal outputs give equal files. */
static void add_member(const archive *a, const named_tensor *array) {
  const byte_span head = npy_header(a->pool, &array->tensor), elements = tensor_bytes(&array->tensor);
  const char *name = arena_format(a->pool, "%s.npy", array->name);
  const zip_flags_t encoding = encoding_of(a->pool, name);
  const zip_buffer_fragment_t pieces[] = {{(uint8_t *)head.data, head.size},
                                          {(uint8_t *)elements.data, elements.size}};
  zip_source_t *source = zip_source_buffer_fragment(a->zip, pieces, elements.size ? 2 : 1, 0);
  const zip_int64_t index = source ? zip_file_add(a->zip, name, source, ZIP_FL_OVERWRITE | encoding) : -1;
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(a->zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) ||
      zip_file_set_dostime(a->zip, (zip_uint64_t)index, 0, JANUARY_1980, 0))
    fail_with(a, zip_get_error(a->zip));
}

void npz_write(arena *pool, const char *path, const named_tensor *tensors, size_t count) {
  archive *a = open_archive(pool, path, "cannot make the archive", (byte_span){0}, ZIP_TRUNCATE);
  for (size_t i = 0; i < count; i++) add_member(a, &tensors[i]);
  if (zip_close(a->zip)) fail_with(a, zip_get_error(a->zip));
  a->zip = NULL;
  if (zip_source_open(a->memory)) fail_with(a, zip_source_error(a->memory));
  file_writer *writer = file_begin(pool, path);
  void *chunk = arena_alloc(pool, CHUNK_BYTES, 1);
  for (zip_int64_t got; (got = zip_source_read(a->memory, chunk, CHUNK_BYTES));) {
    if (got < 0) fail_with(a, zip_source_error(a->memory));
    file_append(writer, chunk, (size_t)got);
  }
  file_commit(writer);
}
