/* The ELF file of a model's own library. No linker runs: it is the template, with its symbols renamed and
 * with the module added at the end. */
#ifndef DRIVER_LIBRARY_LIBRARY_IMAGE_H
#define DRIVER_LIBRARY_LIBRARY_IMAGE_H

#include "support/file.h"

/* All that comes before the module's bytes. `prefix` is no longer than TEMPLATE_PREFIX. */
byte_span library_front(arena *pool, const char *soname, const char *prefix, uint64_t module_size);

/* The module in such a library's file, even one that has been stripped. No data for any other file. */
byte_span library_module(byte_span file);

#endif
