/* Assembling a module from sections. Their bytes are not copied until the module is written out. */
#ifndef DRIVER_MODULE_MODULE_WRITER_H
#define DRIVER_MODULE_MODULE_WRITER_H

#include "runtime/module/format.h"
#include "support/file.h"
#include "support/hash_map.h"
#include "support/vec.h"

typedef struct module_writer module_writer;
typedef VEC(int64_t) section_numbers;

module_writer *module_writer_create(arena *pool);
/* Returns the section's number. Equal sections are stored once. A weight's bytes must last as long as the
 * arena, and others are copied. */
int64_t add_section(module_writer *writer, section_kind kind, byte_span bytes);
/* What add_section has returned since the last call, in order. */
section_numbers take_added_sections(module_writer *writer);
/* A module that is complete already, and takes no more sections. */
module_writer *module_writer_of(arena *pool, byte_span module);

/* The module's bytes, end to end. No section is split. */
byte_spans module_pieces(module_writer *writer);
uint64_t module_size(const byte_spans *pieces);
byte_span module_descriptor_bytes(const byte_spans *pieces);

/* After either of these, the bytes of the sections may be gone. */
void write_module_file(module_writer *writer, const char *path);
/* Aligned for the runtime, and on huge pages where it is large, as a module's file is. The caller frees it.
 */
void *allocate_module(arena *pool, size_t size);
/* In such memory. */
void *write_module_memory(module_writer *writer, size_t *out_size);

#endif
