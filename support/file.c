#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_writer {
  arena *pool;
  const char *path, *destination, *temporary;
  int descriptor;
};

static _Noreturn void fail_with(arena *pool, const char *action, const char *path, int cause) {
  arena_fail(pool, TW_IO_ERROR, "%s: cannot %s: %s", path, action, strerror(cause));
}

static void unmap(void *resource) {
  byte_span *mapping = resource;
  if (mapping->size) munmap((void *)mapping->data, mapping->size);
}

byte_span file_map(arena *pool, const char *path) {
  byte_span *mapping = ARENA_NEW(pool, byte_span, 1);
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
  *mapping = (byte_span){data, (size_t)status.st_size};
  return *mapping;
}

static void drop_pages(void *resource, void *state) {
  (void)state;
  byte_span *mapping = resource;
  if (mapping->size) madvise((void *)mapping->data, mapping->size, MADV_DONTNEED);
}

void file_drop_pages(arena *pool) { arena_visit_deferred(pool, unmap, drop_pages, NULL); }

typedef struct mapping_list {
  arena *pool;
  byte_spans files;
} mapping_list;

static void add_mapping(void *resource, void *state) {
  mapping_list *list = state;
  VEC_PUSH(list->pool, &list->files, *(const byte_span *)resource);
}

byte_spans file_list_mapped(arena *pool) {
  mapping_list list = {.pool = pool};
  arena_visit_deferred(pool, unmap, add_mapping, &list);
  return list.files;
}

static void discard(void *resource) {
  file_writer *writer = resource;
  if (writer->descriptor >= 0) close(writer->descriptor);
  if (writer->temporary) unlink(writer->temporary);
}

static void open_temporary(file_writer *writer) {
  for (int attempt = 0; writer->descriptor < 0; attempt++) {
    const char *name = arena_format(writer->pool, "%s/" FILE_TEMPORARY_PREFIX "%d-%d.tmp",
                                    file_folder(writer->pool, writer->destination), (int)getpid(), attempt);
    writer->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->descriptor >= 0) writer->temporary = name;
    if (writer->descriptor < 0 && errno != EEXIST) fail_with(writer->pool, "write", writer->path, errno);
  }
}

file_writer *file_begin(arena *pool, const char *path) {
  file_writer *writer = ARENA_NEW(pool, file_writer, 1);
  *writer = (file_writer){.pool = pool, .path = path, .destination = path, .descriptor = -1};
  arena_defer(pool, discard, writer);
  struct stat status;
  bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    writer->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (writer->descriptor < 0) fail_with(pool, "write", path, errno);
    return writer;
  }
  char *resolved = exists ? realpath(path, NULL) : NULL; /* a symbolic link keeps pointing at the file */
  if (resolved) {
    arena_defer(pool, free, resolved);
    writer->destination = resolved;
  }
  open_temporary(writer);
  if (exists) fchmod(writer->descriptor, status.st_mode & 0777);
  return writer;
}

void file_append(file_writer *writer, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t written = write(writer->descriptor, (const char *)data + done, size - done);
    if (written < 0 && errno != EINTR) fail_with(writer->pool, "write", writer->path, errno);
    if (written > 0) done += (size_t)written;
  }
}

void file_commit(file_writer *writer) {
  int descriptor = writer->descriptor;
  writer->descriptor = -1;
  if (close(descriptor) || (writer->temporary && rename(writer->temporary, writer->destination)))
    fail_with(writer->pool, "write", writer->path, errno);
  writer->temporary = NULL;
}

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
