/* A module's file as bytes at a fixed address, which stay as they are whatever is done to the file.
 *
 * A mapping opens at once and is shared between processes, but shows every write, and faults once the file is
 * cut short. So a file is mapped only under a lease. Before a writer gets in, the parts in use are copied to
 * memory that takes the mapping's place. Without a lease they are read into such memory from the start. */
#ifndef RUNTIME_MODULE_FILE_H
#define RUNTIME_MODULE_FILE_H

#include "runtime/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct module_file module_file;

/* `*out_file` must be closed even after a failure. */
tw_status module_file_open(const char *path, module_file **out_file, const uint8_t **out_data,
                           size_t *out_size, tw_error *out_error);

/* The rest accept NULL for a module in memory. */
void module_file_close(module_file *file);
/* Makes a part readable from now on. Fails if the file has changed before the part was first asked for.
 * The caller checks the part against `checksum`, which is NULL or lasts as long as the file is open. */
tw_status module_file_fetch(module_file *file, uint64_t offset, uint64_t size, const uint64_t *checksum,
                            tw_error *out_error);
/* Takes a part out of the process's memory where it can come back as it is read. */
void module_file_expect_sparse_reads(module_file *file, uint64_t offset, uint64_t size);
/* Comes before each use. A forked child has no lease until then, and so may find that it is too late. */
tw_status module_file_secure(module_file *file, tw_error *out_error);

#endif
