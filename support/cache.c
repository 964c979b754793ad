#include "support/cache.h"

#include "support/vec.h"

#define XXH_INLINE_ALL
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#define DEFAULT_LIMIT ((uint64_t)5 << 30)

enum {
  MAX_ENTRIES = 20000, /* keeps a look at all of them to some tens of milliseconds */
  ABANDONED_SECONDS = 3600,
  MIN_NAME_DIGITS = 16,
  LARGE_BYTES = 1 << 18
};

/* One call maps all the pages, which is far cheaper than a fault for every few. */
static void prefault(const void *data, size_t size) {
#ifdef MADV_POPULATE_READ
  if (size < LARGE_BYTES) return;
  size_t head = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
  madvise((char *)data - head, head + size, MADV_POPULATE_READ);
#else
  (void)data, (void)size;
#endif
}

void key_add_bytes(cache_key *key, const void *data, size_t size) {
  prefault(data, size);
  const XXH128_hash_t field = XXH3_128bits(data, size);
  const uint64_t chain[] = {key->words[0], key->words[1], field.low64, field.high64};
  const XXH128_hash_t whole = XXH3_128bits(chain, sizeof chain);
  *key = (cache_key){{whole.low64, whole.high64}};
}

void key_add_integer(cache_key *key, int64_t value) { key_add_bytes(key, &value, sizeof value); }

void key_add_string(cache_key *key, const char *string) {
  key_add_bytes(key, string ? string : "", string ? strlen(string) + 1 : 0);
}

static uint64_t read_limit(arena *pool) {
  const char *given = getenv("TILEWRIGHT_CACHE_SIZE");
  if (!given || !*given) return DEFAULT_LIMIT;
  static const char units[] = "KkMmGg";
  const char *suffix = given + strspn(given, "0123456789"), *unit = *suffix ? strchr(units, *suffix) : NULL;
  const int shift = unit ? 10 * (1 + (int)(unit - units) / 2) : 0;
  const uint64_t number = strtoull(given, NULL, 10);
  if (suffix == given || (*suffix && (!unit || suffix[1])) || number > (uint64_t)INT64_MAX >> shift)
    arena_fail(pool, TW_BAD_INPUT, "TILEWRIGHT_CACHE_SIZE must be a size such as 500M or 10G, or 0, not '%s'",
               given);
  return number << shift;
}

/* Creates the folder and any missing parents, if it can. */
static void make_private_folder(const char *path) {
  char folder[PATH_MAX];
  if (access(path, F_OK) == 0 || snprintf(folder, sizeof folder, "%s/", path) >= PATH_MAX) return;
  for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(folder, S_IRWXU);
    *slash = '/';
  }
}

static bool is_open_to_others(const struct stat *status) { return status->st_mode & (S_IRWXG | S_IRWXO); }

/* Takes away what other users may do with a folder, and if they could do anything, optionally with its files.
 */
static void keep_folder_private(const char *path, bool with_files) {
  struct stat status;
  if (stat(path, &status) || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      !is_open_to_others(&status) || chmod(path, status.st_mode & S_IRWXU))
    return;
  DIR *folder = with_files ? opendir(path) : NULL;
  if (!folder) return;
  for (const struct dirent *item; (item = readdir(folder));)
    if (fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
        is_open_to_others(&status))
      fchmodat(dirfd(folder), item->d_name, status.st_mode & S_IRWXU, 0);
  closedir(folder);
}

const char *cache_grain_name(cache_grain grain) {
  static const char *const names[CACHE_GRAIN_COUNT] = {"modules", "ir", "kernels", "programs", "targets"};
  return names[grain];
}

static const char *grain_folder(const cache *store, cache_grain grain) {
  return arena_format(store->pool, "%s/%s", store->folder, cache_grain_name(grain));
}

cache *cache_open(arena *pool) {
  const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  cache *store = ARENA_NEW(pool, cache, 1);
  *store = (cache){.pool = pool, .limit = read_limit(pool)};
  if (base && *base == '/')
    store->folder = arena_format(pool, "%s/tilewright", base);
  else if (home && *home == '/')
    store->folder = arena_format(pool, "%s/.cache/tilewright", home);
  if (!store->folder) return store;
  keep_folder_private(store->folder, false);
  for (cache_grain grain = 0; grain < CACHE_GRAIN_COUNT; grain++)
    keep_folder_private(grain_folder(store, grain), true);
  return store;
}

typedef struct transfer {
  cache *store;
  cache_grain grain;
  cache_key key;
  const byte_span *pieces; /* to put */
  size_t count;
  uint64_t size; /* of them and the checksum */
  byte_span found;
} transfer;

static const char *entry_path(const transfer *entry) {
  return arena_format(entry->store->pool, "%s/%016" PRIx64 "%016" PRIx64,
                      grain_folder(entry->store, entry->grain), entry->key.words[0], entry->key.words[1]);
}

/* It covers the key too, so that an entry under another's name is no hit. */
static uint64_t checksum_of(cache_key key, const byte_span *pieces, size_t count) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  XXH3_64bits_update(&state, &key, sizeof key);
  for (size_t i = 0; i < count; i++) XXH3_64bits_update(&state, pieces[i].data, pieces[i].size);
  return XXH3_64bits_digest(&state);
}

static void read_entry(void *argument) {
  transfer *entry = argument;
  const char *path = entry_path(entry);
  byte_span bytes = file_map(entry->store->pool, path);
  uint64_t checksum;
  if (bytes.size < sizeof checksum) return;
  bytes.size -= sizeof checksum;
  prefault(bytes.data, bytes.size);
  memcpy(&checksum, bytes.data + bytes.size, sizeof checksum);
  if (checksum != checksum_of(entry->key, &bytes, 1)) return;
  utimensat(AT_FDCWD, path, NULL, 0);
  entry->found = bytes;
}

byte_span cache_find(cache *store, cache_grain grain, cache_key key) {
  transfer entry = {.store = store, .grain = grain, .key = key};
  if (store->folder && store->limit) arena_try(store->pool, read_entry, &entry, NULL);
  return entry.found;
}

bool cache_is_writable(cache *store, cache_grain grain) {
  if (!store->folder || !store->limit) return false;
  make_private_folder(grain_folder(store, grain));
  return access(grain_folder(store, grain), W_OK) == 0;
}

static void write_entry(void *argument) {
  const transfer *entry = argument;
  arena *pool = entry->store->pool;
  make_private_folder(grain_folder(entry->store, entry->grain));
  const char *path = entry_path(entry);
  unlink(path); /* whatever is there was no hit, and the writer would follow a link or wait for a pipe */
  file_writer *file = file_begin_private(pool, path);
  file_reserve(file, entry->size);
  for (size_t i = 0; i < entry->count; i++) file_append(file, entry->pieces[i].data, entry->pieces[i].size);
  const uint64_t checksum = checksum_of(entry->key, entry->pieces, entry->count);
  file_append(file, &checksum, sizeof checksum);
  file_commit(file);
}

/* A write past the process's limit on files would raise a signal. */
static bool can_hold(const cache *store, uint64_t size) {
  struct rlimit files;
  return size <= store->limit && (getrlimit(RLIMIT_FSIZE, &files) != 0 || size <= files.rlim_cur);
}

void cache_put(cache *store, cache_grain grain, cache_key key, const byte_span *pieces, size_t count) {
  uint64_t size = sizeof(uint64_t);
  for (size_t i = 0; i < count; i++) size += pieces[i].size;
  if (!store->folder || !can_hold(store, size)) return;
  /* An arena of its own, so that a failed write gives its space and its descriptor back at once. */
  cache writer = {.pool = arena_create(), .folder = store->folder};
  if (!writer.pool) return;
  transfer entry = {
      .store = &writer, .grain = grain, .key = key, .pieces = pieces, .count = count, .size = size};
  store->has_grown |= arena_try(writer.pool, write_entry, &entry, NULL) == TW_OK;
  arena_destroy(writer.pool);
}

typedef struct cached_file {
  const char *path;
  uint64_t bytes;
  struct timespec used;
  bool is_temporary; /* being written, or left by a process that was killed */
} cached_file;

typedef VEC(cached_file) cached_files;

static void close_folder(void *folder) { closedir(folder); }

static void list_files(const cache *store, cache_grain grain, cached_files *files) {
  const char *path = store->folder ? grain_folder(store, grain) : NULL;
  DIR *folder = path ? opendir(path) : NULL;
  if (!folder) return;
  arena_defer(store->pool, close_folder, folder);
  for (const struct dirent *item; (item = readdir(folder));) {
    const char *name = item->d_name;
    const bool is_temporary = strncmp(name, FILE_TEMPORARY_PREFIX, strlen(FILE_TEMPORARY_PREFIX)) == 0;
    struct stat status;
    if ((!is_temporary && strspn(name, "0123456789abcdef") < MIN_NAME_DIGITS) ||
        fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
      continue;
    VEC_PUSH(store->pool, files,
             (cached_file){arena_format(store->pool, "%s/%s", path, name), (uint64_t)status.st_size,
                           status.st_mtim, is_temporary});
  }
}

static cached_files list_all_files(const cache *store) {
  cached_files files = {0};
  for (cache_grain grain = 0; grain < CACHE_GRAIN_COUNT; grain++) list_files(store, grain, &files);
  return files;
}

static int newest_first(const void *left, const void *right) {
  const struct timespec x = ((const cached_file *)left)->used, y = ((const cached_file *)right)->used;
  if (x.tv_sec != y.tv_sec) return x.tv_sec > y.tv_sec ? -1 : 1;
  return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

/* An entry that does not fit leaves its room to older and smaller ones, so kernels outlast modules. */
static void trim(cached_files files, uint64_t limit) {
  if (files.count) qsort(files.items, files.count, sizeof *files.items, newest_first);
  const time_t now = time(NULL);
  cache_usage kept = {0};
  VEC_FOR_EACH (file, &files) {
    const bool fits = kept.entries < MAX_ENTRIES && file->bytes <= limit - kept.bytes;
    if (file->is_temporary ? now - file->used.tv_sec > ABANDONED_SECONDS : !fits)
      unlink(file->path);
    else if (!file->is_temporary)
      kept = (cache_usage){kept.entries + 1, kept.bytes + file->bytes};
  }
}

void cache_trim(cache *store) {
  if (store->has_grown) trim(list_all_files(store), store->limit);
  store->has_grown = false;
}

void cache_trim_grain(cache *store, cache_grain grain, uint64_t limit) {
  cached_files files = {0};
  list_files(store, grain, &files);
  trim(files, limit);
}

cache_usage cache_measure(cache *store, cache_grain grain) {
  cached_files files = {0};
  list_files(store, grain, &files);
  cache_usage usage = {0};
  VEC_FOR_EACH (file, &files)
    usage = (cache_usage){usage.entries + !file->is_temporary, usage.bytes + file->bytes};
  return usage;
}

void cache_clear(cache *store) {
  const cached_files files = list_all_files(store);
  VEC_FOR_EACH (file, &files)
    if (unlink(file->path) != 0 && errno != ENOENT)
      arena_fail(store->pool, TW_IO_ERROR, "%s: cannot remove: %s", file->path, strerror(errno));
}
