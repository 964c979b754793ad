/* Files that are built into the compiler, for a model's own library. */
#ifndef DRIVER_LIBRARY_LIBRARY_TEMPLATE_H
#define DRIVER_LIBRARY_LIBRARY_TEMPLATE_H

#include "support/file.h"

/* runtime/standalone, linked with the runtime. */
byte_span library_template(void);
/* The public headers that declare statuses, tensors and session options. */
const char *library_declarations(void);

#endif
