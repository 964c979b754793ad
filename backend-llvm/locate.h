/* Finds a program that was installed along with this code, wherever the tree has been moved. */
#ifndef BACKEND_LLVM_LOCATE_H
#define BACKEND_LLVM_LOCATE_H

#include "support/arena.h"

/* Looks beside the library or executable that holds this function, then in bin/, ../bin, ../libexec and
 * ../../libexec from there. PATH and the working folder are never searched. */
const char *locate_program(arena *pool, const char *name);

#endif
