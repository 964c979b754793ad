#include "tools/cli/wording.h"

const char *describe_bytes(arena *pool, double bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1024;
  return arena_format(pool, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
}
