/* What tells one build of this code from another. */
#ifndef SUPPORT_BUILD_ID_H
#define SUPPORT_BUILD_ID_H

#include "support/file.h"

/* The linker's hash of the library or executable that holds this function, or nothing if it wrote none. It is
 * read from memory, so it stays right when the file is replaced under a running process. */
byte_span own_build_id(void);
/* The same of a program or library whose file is mapped. */
byte_span file_build_id(byte_span file);

#endif
