/* Reading and writing whole files. Failures name the path and go through arena_fail. */
#ifndef SUPPORT_FILE_H
#define SUPPORT_FILE_H

#include "support/vec.h"

typedef struct byte_span {
  const uint8_t *data;
  size_t size;
} byte_span;

typedef VEC(byte_span) byte_spans;

/* Maps a regular file read-only until the arena is destroyed. */
byte_span file_map(arena *pool, const char *path);
/* Whether `path` stands for a file, or for a place in a folder, and is not only the label of data in memory.
 * The working folder may hold another model's weights under the same names. */
bool file_has_folder(arena *pool, const char *path);
/* Maps a file that a model names. With links followed, it must lie in the model's folder, or in the
 * one that the model's own link leads to, as in a download cache. */
byte_span file_map_within(arena *pool, const char *path, const char *model_path);
/* Takes what has been read of the arena's mapped files out of the process's memory. They stay readable. */
void file_drop_pages(arena *pool);
/* Whether `path` is, under any name, a file that the arena has mapped. */
bool file_is_mapped(arena *pool, const char *path);
/* Every file that the arena has mapped, the latest first, and then what it has been lent. */
byte_spans file_list_mapped(arena *pool);
/* Lends memory that stands for the files beside a model, which are then named "0", "1" and so on. It must
 * outlast the arena. NULL lends nothing. */
void file_lend(arena *pool, const byte_spans *files);
/* NULL if nothing was lent. */
const byte_spans *file_lent(arena *pool);

#define FILE_TEMPORARY_PREFIX ".tilewright-"

/* Writes go to a temporary file beside `path`, which replaces it only on commit: a failure leaves the
 * old file whole, and a process that has it mapped keeps the old bytes. A path that is no regular file,
 * such as a pipe, is written directly. Where the file system allows, the temporary has no name until the
 * commit, so that a kill leaves nothing behind. */
typedef struct file_writer file_writer;
file_writer *file_begin(arena *pool, const char *path);
/* A file that this creates is its owner's alone. */
file_writer *file_begin_private(arena *pool, const char *path);
/* Advice of the size to come, which saves the file system finding room a block at a time. */
void file_reserve(file_writer *writer, uint64_t size);
void file_append(file_writer *writer, const void *data, size_t size);
void file_commit(file_writer *writer);
/* Replaces no file until all of them are complete. */
void file_commit_all(file_writer *const *writers, size_t count);
void file_write(arena *pool, const char *path, const void *data, size_t size);

/* Creates the folder and any missing parents. */
void file_make_folder(arena *pool, const char *path);
/* The folder that holds `path`, which is "." for a bare name. */
const char *file_folder(arena *pool, const char *path);

#endif
