#include "support/spelling.h"

#include <ctype.h>
#include <string.h>

enum { MAX_COMPARED = 63 };

static size_t lesser(size_t a, size_t b) { return a < b ? a : b; }
static bool same_letter(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, const char *b) {
  size_t rows = strnlen(a, MAX_COMPARED), columns = strnlen(b, MAX_COMPARED);
  size_t cost[MAX_COMPARED + 1][MAX_COMPARED + 1] = {{0}};
  for (size_t i = 0; i <= rows; i++) {
    for (size_t j = 0; j <= columns; j++) {
      size_t best = i + j;
      if (i && j)
        best = lesser(lesser(cost[i - 1][j], cost[i][j - 1]) + 1,
                      cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
        best = lesser(best, cost[i - 2][j - 2] + 1);
      cost[i][j] = best;
    }
  }
  return cost[rows][columns];
}

const char *suggest_name(arena *pool, const char *typed, const char *const *known, size_t count) {
  typed += strspn(typed, "-");
  const char *nearest = NULL;
  size_t length = strlen(typed), least = 1 + (length + 1) / 3;
  for (size_t i = 0; i < count; i++) {
    const char *name = known[i] + strspn(known[i], "-");
    size_t distance = edit_distance(typed, name);
    if (length > 2 && strncmp(typed, name, length) == 0) distance = lesser(distance, 1);
    if (distance >= least) continue;
    least = distance;
    nearest = known[i];
  }
  return nearest ? arena_format(pool, "; did you mean '%s'?", nearest) : "";
}
