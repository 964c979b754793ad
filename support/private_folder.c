#include "support/private_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void make_private_folder(const char *path) {
  char folder[PATH_MAX];
  if (access(path, F_OK) == 0 || snprintf(folder, sizeof folder, "%s/", path) >= PATH_MAX) return;
  for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(folder, S_IRWXU);
    *slash = '/';
  }
}

static bool is_open_to_others(const struct stat *status) { return status->st_mode & (S_IRWXG | S_IRWXO); }

void keep_folder_private(const char *path, bool with_files) {
  struct stat status;
  if (stat(path, &status) || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      !is_open_to_others(&status) || chmod(path, status.st_mode & S_IRWXU))
    return;
  DIR *folder = with_files ? opendir(path) : NULL;
  if (!folder) return;
  for (const struct dirent *item; (item = readdir(folder));)
    if (fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
        is_open_to_others(&status))
      fchmodat(dirfd(folder), item->d_name, status.st_mode & S_IRWXU, 0);
  closedir(folder);
}
