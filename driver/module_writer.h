/* Assembling a module from sections. Their bytes are not copied until the module is written out. */
#ifndef DRIVER_MODULE_WRITER_H
#define DRIVER_MODULE_WRITER_H

#include "runtime/module/format.h"
#include "support/file.h"
#include "support/hash_map.h"

typedef struct module_writer module_writer;

module_writer *module_writer_create(arena *pool);
/* Returns the section's number. Equal sections are stored once. The bytes must last as long as the arena. */
int64_t add_section(module_writer *writer, section_kind kind, byte_span bytes);

void write_module_file(module_writer *writer, const char *path);
/* The caller frees the result. */
void *write_module_memory(module_writer *writer, size_t *out_size);

#endif
