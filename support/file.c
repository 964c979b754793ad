#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_FILES "/proc/thread-self/fd"

struct file_writer {
  arena *pool;
  const char *path, *destination, *temporary;
  int descriptor;
  mode_t mode;
  bool is_direct, replaces;
};

typedef struct mapped_file {
  byte_span bytes;
  dev_t device;
  ino_t inode;
} mapped_file;

static _Noreturn void fail_with(arena *pool, const char *action, const char *path, int cause) {
  arena_fail(pool, TW_IO_ERROR, "%s: cannot %s: %s", path, action, strerror(cause));
}

static void unmap(void *resource) {
  const byte_span *mapping = &((mapped_file *)resource)->bytes;
  if (mapping->size) munmap((void *)mapping->data, mapping->size);
}

byte_span file_map(arena *pool, const char *path) {
  mapped_file *mapping = ARENA_NEW(pool, mapped_file, 1);
  arena_defer(pool, unmap, mapping);
  struct stat status;
  if (stat(path, &status)) fail_with(pool, "open", path, errno);
  if (S_ISDIR(status.st_mode)) fail_with(pool, "open", path, EISDIR);
  if (!S_ISREG(status.st_mode)) arena_fail(pool, TW_IO_ERROR, "%s: cannot open: not a regular file", path);
  if (status.st_size == 0) return (byte_span){(const uint8_t *)"", 0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_with(pool, "open", path, errno);
  void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  int cause = errno;
  close(descriptor);
  if (data == MAP_FAILED) fail_with(pool, "read", path, cause);
  *mapping = (mapped_file){{data, (size_t)status.st_size}, status.st_dev, status.st_ino};
  return mapping->bytes;
}

/* NULL, with errno set, if it does not exist. */
static const char *resolve(arena *pool, const char *path) {
  char *resolved = realpath(path, NULL);
  if (resolved) arena_defer(pool, free, resolved);
  return resolved;
}

static bool lies_in(const char *path, const char *folder) {
  const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
  return strncmp(path, folder, length) == 0 && path[length] == '/';
}

bool file_has_folder(arena *pool, const char *path) {
  return strchr(path, '/') || file_is_mapped(pool, path);
}

byte_span file_map_within(arena *pool, const char *path, const char *model_path) {
  const char *file = resolve(pool, path);
  if (!file) fail_with(pool, "open", path, errno);
  const char *folder = resolve(pool, file_folder(pool, model_path)), *model = resolve(pool, model_path);
  if (!(folder && lies_in(file, folder)) && !(model && lies_in(file, file_folder(pool, model))))
    arena_fail(pool, TW_BAD_INPUT, "%s: it leads outside the model's folder; put the file itself there",
               path);
  return file_map(pool, file);
}

void file_drop_pages(arena *pool) {
  deferred_cursor cursor = NULL;
  for (const mapped_file *file; (file = arena_next_deferred(pool, unmap, &cursor));)
    if (file->bytes.size) madvise((void *)file->bytes.data, file->bytes.size, MADV_DONTNEED);
}

static void end_loan(void *files) { (void)files; }

void file_lend(arena *pool, const byte_spans *files) {
  if (files) arena_defer(pool, end_loan, (void *)files);
}

const byte_spans *file_lent(arena *pool) {
  return arena_next_deferred(pool, end_loan, &(deferred_cursor){0});
}

byte_spans file_list_mapped(arena *pool) {
  byte_spans files = {0};
  deferred_cursor cursor = NULL;
  for (const mapped_file *file; (file = arena_next_deferred(pool, unmap, &cursor));)
    VEC_PUSH(pool, &files, file->bytes);
  const byte_spans *lent = file_lent(pool);
  if (lent)
    VEC_FOR_EACH (file, lent) VEC_PUSH(pool, &files, *file);
  return files;
}

bool file_is_mapped(arena *pool, const char *path) {
  struct stat wanted;
  if (stat(path, &wanted)) return false;
  deferred_cursor cursor = NULL;
  for (const mapped_file *file; (file = arena_next_deferred(pool, unmap, &cursor));)
    if (file->device == wanted.st_dev && file->inode == wanted.st_ino) return true;
  return false;
}

static void discard(void *resource) {
  file_writer *writer = resource;
  if (writer->descriptor >= 0) close(writer->descriptor);
  if (writer->temporary) unlink(writer->temporary);
}

/* Creates the temporary file, or names the one that is open. */
static void name_temporary(file_writer *writer) {
  const bool is_open = writer->descriptor >= 0;
  const char *open_file = arena_format(writer->pool, OPEN_FILES "/%d", writer->descriptor);
  for (int attempt = 0; !writer->temporary; attempt++) {
    const char *name = arena_format(writer->pool, "%s/" FILE_TEMPORARY_PREFIX "%d-%d.tmp",
                                    file_folder(writer->pool, writer->destination), (int)getpid(), attempt);
    if (!is_open) writer->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, writer->mode);
    if (is_open ? linkat(AT_FDCWD, open_file, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0
                : writer->descriptor >= 0)
      writer->temporary = name;
    else if (errno != EEXIST)
      fail_with(writer->pool, "write", writer->path, errno);
  }
}

static void open_temporary(file_writer *writer) {
  if (access(OPEN_FILES, X_OK) == 0)
    writer->descriptor =
        open(file_folder(writer->pool, writer->destination), O_WRONLY | O_TMPFILE | O_CLOEXEC, writer->mode);
  if (writer->descriptor < 0) name_temporary(writer);
}

static file_writer *begin(arena *pool, const char *path, mode_t mode) {
  file_writer *writer = ARENA_NEW(pool, file_writer, 1);
  *writer = (file_writer){.pool = pool, .path = path, .destination = path, .descriptor = -1, .mode = mode};
  arena_defer(pool, discard, writer);
  struct stat status;
  bool exists = stat(path, &status) == 0;
  writer->is_direct = exists && !S_ISREG(status.st_mode);
  writer->replaces = exists && !writer->is_direct;
  if (writer->is_direct) {
    writer->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (writer->descriptor < 0) fail_with(pool, "write", path, errno);
    return writer;
  }
  const char *resolved = exists ? resolve(pool, path) : NULL; /* a symbolic link keeps pointing at the file */
  if (resolved) writer->destination = resolved;
  open_temporary(writer);
  if (exists) fchmod(writer->descriptor, status.st_mode & 0777);
  return writer;
}

file_writer *file_begin(arena *pool, const char *path) { return begin(pool, path, 0666); }

file_writer *file_begin_private(arena *pool, const char *path) { return begin(pool, path, 0600); }

void file_reserve(file_writer *writer, uint64_t size) {
  enum { SMALL_FILE = 1 << 20 };
  if (!writer->is_direct && size >= SMALL_FILE)
    fallocate(writer->descriptor, FALLOC_FL_KEEP_SIZE, 0, (off_t)size);
}

void file_append(file_writer *writer, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t written = write(writer->descriptor, (const char *)data + done, size - done);
    if (written < 0 && errno != EINTR) fail_with(writer->pool, "write", writer->path, errno);
    if (written > 0) done += (size_t)written;
  }
}

/* An old file gives way only to bytes that have reached the disk. Some file systems learn only then that they
 * are full, and a power cut must not leave neither version. */
static void settle(file_writer *writer) {
  if (writer->replaces && fdatasync(writer->descriptor) && errno != EINVAL)
    fail_with(writer->pool, "write", writer->path, errno);
}

static void close_temporary(file_writer *writer) {
  if (!writer->is_direct) name_temporary(writer);
  int descriptor = writer->descriptor;
  writer->descriptor = -1;
  if (close(descriptor)) fail_with(writer->pool, "write", writer->path, errno);
}

static void move_into_place(file_writer *writer) {
  if (writer->temporary && rename(writer->temporary, writer->destination))
    fail_with(writer->pool, "write", writer->path, errno);
  writer->temporary = NULL;
}

void file_commit_all(file_writer *const *writers, size_t count) {
  for (size_t i = 0; i < count; i++) settle(writers[i]);
  for (size_t i = 0; i < count; i++) close_temporary(writers[i]);
  for (size_t i = 0; i < count; i++) move_into_place(writers[i]);
}

void file_commit(file_writer *writer) { file_commit_all(&writer, 1); }

void file_write(arena *pool, const char *path, const void *data, size_t size) {
  file_writer *writer = file_begin(pool, path);
  file_append(writer, data, size);
  file_commit(writer);
}

void file_make_folder(arena *pool, const char *path) {
  struct stat status;
  if (stat(path, &status) == 0) {
    if (!S_ISDIR(status.st_mode)) fail_with(pool, "create the folder", path, ENOTDIR);
    return;
  }
  const char *parent = file_folder(pool, path);
  if (strcmp(parent, path) != 0) file_make_folder(pool, parent);
  if (mkdir(path, 0777) && errno != EEXIST) fail_with(pool, "create the folder", path, errno);
}

const char *file_folder(arena *pool, const char *path) {
  const char *slash = strrchr(path, '/');
  if (!slash) return ".";
  return slash == path ? "/" : arena_string(pool, path, (size_t)(slash - path));
}
