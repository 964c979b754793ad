#include "runtime/module/file.h"

#include "runtime/host_memory.h"
#include "runtime/lock.h"
#include "runtime/module/format.h"
#include "runtime/module/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
  SMALL_FILE = 4 << 20, /* reading it whole takes a millisecond, and needs no thread and no descriptor */
  LARGE_PART = 1 << 18
};

typedef struct file_part {
  uint64_t offset, size;
  const uint64_t *checksum; /* or NULL */
} file_part;

struct module_file {
  uint8_t *data;
  size_t size;
  int descriptor; /* -1 where nothing is left to read */
  struct stat opened;
  file_header header; /* its checksum covers those of the sections */

  process_lock lock;
  _Atomic pid_t sharer; /* the process whose lease guards the mapping; 0 once `data` is private */
  atomic_bool is_lost;
  file_lease lease;
  file_part *parts; /* those that were fetched from the mapping */
  size_t part_count;
};

static tw_status fail_to(const char *action, tw_error *out_error) {
  return error_set(out_error, errno == ENOMEM ? TW_OUT_OF_MEMORY : TW_IO_ERROR, "cannot %s: %s", action,
                   strerror(errno));
}

static tw_status fail_changed(tw_error *out_error) {
  return error_set(out_error, TW_IO_ERROR,
                   "the file has been written into since it was opened; open it again");
}

static bool read_part(const module_file *file, void *to, file_part part) {
  for (uint64_t done = 0; done < part.size;) {
    const ssize_t count =
        pread(file->descriptor, (char *)to + done, part.size - done, (off_t)(part.offset + done));
    if (count == 0) errno = ENODATA;
    if (count <= 0 && errno != EINTR) return false;
    if (count > 0) done += (uint64_t)count;
  }
  return true;
}

static bool is_same_module(const module_file *file) {
  struct stat now;
  file_header header;
  return fstat(file->descriptor, &now) == 0 && now.st_size == file->opened.st_size &&
         read_part(file, &header, (file_part){.size = sizeof header}) &&
         memcmp(&header, &file->header, sizeof header) == 0;
}

/* Whether `data` holds the parts as they were fetched. A new time alone, as from touch, changes nothing. */
static bool is_intact(const module_file *file, const uint8_t *data) {
  struct stat now;
  if (!is_same_module(file) || fstat(file->descriptor, &now)) return false;
  if (memcmp(&now.st_mtim, &file->opened.st_mtim, sizeof now.st_mtim) == 0) return true;
  for (const file_part *part = file->parts; file->parts && part < file->parts + file->part_count; part++)
    if (part->checksum && module_checksum(data + part->offset, part->size) != *part->checksum) return false;
  return true;
}

static void advise(uint8_t *data, file_part part, int advice) {
  const size_t head = part.offset % (size_t)sysconf(_SC_PAGESIZE);
  madvise(data + part.offset - head, head + part.size, advice);
}

static uint8_t *reserve(size_t size) {
  uint8_t *data =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return NULL;
  if (size > SMALL_FILE) madvise(data, size, MADV_HUGEPAGE);
  return data;
}

/* Kernels that are running meanwhile see the same bytes before and after. */
static void make_private(module_file *file) {
  uint8_t *copy = reserve(file->size);
  bool is_whole = copy != NULL;
  for (size_t i = 0; is_whole && i < file->part_count; i++)
    is_whole = read_part(file, copy + file->parts[i].offset, file->parts[i]);
  is_whole = is_whole && is_intact(file, copy) &&
             mremap(copy, file->size, file->size, MREMAP_MAYMOVE | MREMAP_FIXED, file->data) != MAP_FAILED;
  if (copy && !is_whole) munmap(copy, file->size);
  file->is_lost = !is_whole;
  file->sharer = 0;
}

static void give_way(void *state) {
  module_file *file = state;
  lock_acquire(&file->lock);
  if (file->sharer) make_private(file);
  lock_release(&file->lock);
}

/* A lease belongs to an open file, and would last as long as any mapping or forked child shares that. */
static bool reopen(module_file *file) {
  char path[48];
  snprintf(path, sizeof path, "/proc/thread-self/fd/%d", file->descriptor);
  const int own = open(path, O_RDONLY | O_CLOEXEC);
  if (own < 0) return false;
  close(file->descriptor);
  file->descriptor = own;
  return true;
}

static void guard_mapping(module_file *file) {
  if (!reopen(file) || !lease_begin(&file->lease, file->descriptor, give_way, file)) {
    make_private(file);
    return;
  }
  file->is_lost = !is_intact(file, file->data);
  file->sharer = getpid();
}

/* A daemon closes every descriptor after it forks, and may have reused the number. */
static bool has_descriptor(module_file *file) {
  struct stat now;
  if (fstat(file->descriptor, &now) || now.st_dev != file->opened.st_dev || now.st_ino != file->opened.st_ino)
    file->descriptor = -1;
  return file->descriptor >= 0;
}

tw_status module_file_secure(module_file *file, tw_error *out_error) {
  if (!file) return TW_OK;
  if (file->sharer && file->sharer != getpid()) {
    lock_acquire(&file->lock);
    if (file->sharer && file->sharer != getpid() && has_descriptor(file)) guard_mapping(file);
    if (file->sharer) file->sharer = getpid();
    lock_release(&file->lock);
  }
  return file->is_lost ? fail_changed(out_error) : TW_OK;
}

static tw_status read_whole(module_file *file, tw_error *out_error) {
  if (file->size && !(file->data = reserve(file->size))) return error_out_of_memory(out_error);
  if (!read_part(file, file->data, (file_part){.size = file->size})) return fail_to("read", out_error);
  close(file->descriptor);
  file->descriptor = -1;
  return TW_OK;
}

static tw_status map_whole(module_file *file, tw_error *out_error) {
  if (!read_part(file, &file->header, (file_part){.size = sizeof file->header}))
    return fail_to("read", out_error);
  void *mapping = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
  if (mapping == MAP_FAILED) return fail_to("read", out_error);
  file->data = mapping;
  lock_acquire(&file->lock);
  guard_mapping(file);
  lock_release(&file->lock);
  if (!file->is_lost) return TW_OK;
  return is_same_module(file) ? error_out_of_memory(out_error) : fail_changed(out_error);
}

tw_status module_file_open(const char *path, module_file **out_file, const uint8_t **out_data,
                           size_t *out_size, tw_error *out_error) {
  module_file *file = *out_file = calloc(1, sizeof *file);
  if (!file) return error_out_of_memory(out_error);
  file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a pipe must not hang */
  if (file->descriptor < 0 || fstat(file->descriptor, &file->opened)) return fail_to("open", out_error);
  if (!S_ISREG(file->opened.st_mode))
    return error_set(out_error, TW_IO_ERROR, "cannot open: %s",
                     S_ISDIR(file->opened.st_mode) ? strerror(EISDIR) : "not a regular file");
  file->size = (size_t)file->opened.st_size;
  RETURN_IF_FAILED(file->size <= SMALL_FILE ? read_whole(file, out_error) : map_whole(file, out_error));
  *out_data = file->data;
  *out_size = file->size;
  return TW_OK;
}

void module_file_close(module_file *file) {
  if (!file) return;
  lease_end(&file->lease);
  if (file->data) munmap(file->data, file->size);
  if (file->descriptor >= 0 && (!file->data || has_descriptor(file))) close(file->descriptor);
  free(file->parts);
  free(file);
}

static tw_status fetch_locked(module_file *file, file_part part, tw_error *out_error) {
  if (!file->sharer) {
    if (file->is_lost || !is_same_module(file)) return fail_changed(out_error);
    return read_part(file, file->data + part.offset, part) ? TW_OK : fail_to("read", out_error);
  }
  file_part *parts = realloc(file->parts, (file->part_count + 1) * sizeof *parts);
  if (!parts) return error_out_of_memory(out_error);
  file->parts = parts;
  parts[file->part_count++] = part;
#ifdef MADV_POPULATE_READ
  /* One call maps all the pages, which is far cheaper than a fault for every few. */
  if (part.size >= LARGE_PART) advise(file->data, part, MADV_POPULATE_READ);
#endif
  return TW_OK;
}

tw_status module_file_fetch(module_file *file, uint64_t offset, uint64_t size, const uint64_t *checksum,
                            tw_error *out_error) {
  if (!file || file->size <= SMALL_FILE) return TW_OK;
  lock_acquire(&file->lock);
  const tw_status status = fetch_locked(file, (file_part){offset, size, checksum}, out_error);
  lock_release(&file->lock);
  return status;
}

void module_file_expect_sparse_reads(module_file *file, uint64_t offset, uint64_t size) {
  if (!file) return;
  lock_acquire(&file->lock);
  if (file->sharer) {
    advise(file->data, (file_part){offset, size, NULL}, MADV_NOHUGEPAGE);
    advise(file->data, (file_part){offset, size, NULL}, MADV_DONTNEED);
  }
  lock_release(&file->lock);
}
