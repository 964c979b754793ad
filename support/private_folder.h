/* Folders that only their owner can look into, for caches of weights and code. These need no arena and report
 * nothing, so the runtime uses them too. */
#ifndef SUPPORT_PRIVATE_FOLDER_H
#define SUPPORT_PRIVATE_FOLDER_H

#include <stdbool.h>

/* Creates the folder and any missing parents, if it can. `path` is absolute. */
void make_private_folder(const char *path);
/* Takes away what other users may do with a folder, and if they could do anything, optionally with the files
 * in it. */
void keep_folder_private(const char *path, bool with_files);

#endif
