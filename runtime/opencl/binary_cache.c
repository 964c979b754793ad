#include "runtime/opencl/binary_cache.h"

#include "runtime/module/format.h"
#include "support/private_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_FOLDER_BYTES = 256 << 20, KEY_DIGITS = 32 };

/* It follows the binary, so that the bytes which are read can be handed on as they are. */
typedef struct entry_trailer {
  binary_key key;
  uint64_t checksum;
} entry_trailer;

static bool locate(char *out_path, const char *name) {
  const char *limit = getenv("TILEWRIGHT_CACHE_SIZE"), *root = getenv("XDG_CACHE_HOME"), *below = "";
  if (limit && *limit == '0' && strtoull(limit, NULL, 10) == 0) return false;
  if (!root || *root != '/') root = getenv("HOME"), below = "/.cache";
  return root && *root == '/' &&
         snprintf(out_path, PATH_MAX, "%s%s/tilewright/programs/%s", root, below, name) < PATH_MAX;
}

static bool locate_entry(char *out_path, binary_key key, const char *suffix) {
  char name[2 * KEY_DIGITS];
  snprintf(name, sizeof name, "%016" PRIx64 "%016" PRIx64 ".bin%s", key.builder, key.code, suffix);
  return locate(out_path, name);
}

bool binary_cache_is_writable(void) {
  char folder[PATH_MAX];
  if (!locate(folder, "")) return false;
  make_private_folder(folder);
  return access(folder, W_OK) == 0;
}

static void *read_entry(int file, binary_key key, size_t *out_size) {
  struct stat status;
  entry_trailer trailer;
  if (fstat(file, &status) != 0 || status.st_size <= (off_t)sizeof trailer ||
      status.st_size > MAX_FOLDER_BYTES)
    return NULL;
  *out_size = (size_t)status.st_size - sizeof trailer;
  char *bytes = malloc((size_t)status.st_size);
  if (bytes && read(file, bytes, (size_t)status.st_size) == status.st_size) {
    trailer = (entry_trailer){key, module_checksum(bytes, *out_size)};
    if (memcmp(&trailer, bytes + *out_size, sizeof trailer) == 0) return bytes;
  }
  free(bytes);
  return NULL;
}

static void close_to_others(void) {
  char folder[PATH_MAX];
  if (!locate(folder, "")) return;
  keep_folder_private(folder, true);
  folder[strlen(folder) - strlen("/programs/")] = '\0';
  keep_folder_private(folder, false);
}

void *binary_cache_read(binary_key key, size_t *out_size) {
  close_to_others();
  char path[PATH_MAX];
  int file = locate_entry(path, key, "") ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
  if (file < 0) return NULL;
  void *binary = read_entry(file, key, out_size);
  if (binary) futimens(file, NULL); /* entries are dropped by the time of their last use */
  close(file);
  return binary;
}

static bool is_ours(const char *name) { return strspn(name, "0123456789abcdef") == KEY_DIGITS; }

/* Removes the entries last used before `cutoff`. Returns the bytes of the others, and their oldest use. */
static int64_t sweep(DIR *folder, time_t cutoff, time_t *out_oldest) {
  int64_t total = 0;
  rewinddir(folder);
  for (const struct dirent *entry; (entry = readdir(folder));) {
    struct stat status;
    if (!is_ours(entry->d_name) || fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    if (status.st_mtime < cutoff) {
      unlinkat(dirfd(folder), entry->d_name, 0);
      continue;
    }
    if (!total || status.st_mtime < *out_oldest) *out_oldest = status.st_mtime;
    total += status.st_size;
  }
  return total;
}

/* The runtime is deployed without the compiler, whose own limit also covers this folder. Each round halves
 * the greatest age that is kept. */
static void trim(time_t now) {
  char path[PATH_MAX];
  DIR *folder = locate(path, "") ? opendir(path) : NULL;
  if (!folder) return;
  time_t cutoff = 0, oldest = 0;
  while (sweep(folder, cutoff, &oldest) > MAX_FOLDER_BYTES && oldest < now) cutoff = now - (now - oldest) / 2;
  closedir(folder);
}

void binary_cache_write(binary_key key, const void *binary, size_t size) {
  static atomic_flag is_trimmed = ATOMIC_FLAG_INIT;
  char path[PATH_MAX], temporary[PATH_MAX];
  if (!locate_entry(path, key, "") || !locate_entry(temporary, key, ".XXXXXX")) return;
  int file = mkostemp(temporary, O_CLOEXEC);
  if (file < 0) return;
  const entry_trailer trailer = {key, module_checksum(binary, size)};
  struct stat status;
  bool is_written = write(file, binary, size) == (ssize_t)size &&
                    write(file, &trailer, sizeof trailer) == sizeof trailer && fstat(file, &status) == 0;
  if (close(file) != 0 || !is_written || rename(temporary, path) != 0)
    unlink(temporary);
  else if (!atomic_flag_test_and_set(&is_trimmed))
    trim(status.st_mtime);
}
