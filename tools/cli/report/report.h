/* One self-contained page about a module: the files beside this one, with the module's plans as JSON. */
#ifndef TOOLS_CLI_REPORT_REPORT_H
#define TOOLS_CLI_REPORT_REPORT_H

#include "tools/model/model.h"

/* `profile_path` is NULL, or holds the output of `bench --profile --json`. */
void write_report(const model *opened, const char *title, const char *profile_path, const char *path);

#endif
