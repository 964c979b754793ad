/* A model as a shared library of its own, with a header and a descriptor. */
#ifndef DRIVER_LIBRARY_LIBRARY_H
#define DRIVER_LIBRARY_LIBRARY_H

#include "driver/module/module_writer.h"
#include "driver/module/signature.h"

typedef struct library_names {
  const char *path, *header_path, *descriptor_path;
  const char *file;   /* the path's last part */
  const char *prefix; /* of its functions: an identifier */
} library_names;

bool is_library_path(const char *path);
/* Fails where the file's name gives no prefix. */
library_names name_library(arena *pool, const char *path);
/* No file is replaced until all three have been written. */
void write_library(arena *pool, const library_names *names, const model_signature *signature,
                   module_writer *writer);

#endif
