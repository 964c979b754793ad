#include "support/cache.h"

#include "tools/cli/command.h"
#include "tools/cli/wording.h"

#include <inttypes.h>
#include <string.h>

static cache_usage measure_all(cache *store, bool prints_each) {
  cache_usage total = {0};
  for (cache_grain grain = 0; grain < CACHE_GRAIN_COUNT; grain++) {
    const cache_usage usage = cache_measure(store, grain);
    total = (cache_usage){total.entries + usage.entries, total.bytes + usage.bytes};
    if (prints_each)
      printf("  %-9s %6" PRIu64 "  %s\n", cache_grain_name(grain), usage.entries,
             describe_bytes(store->pool, (double)usage.bytes));
  }
  return total;
}

static void print_info(cache *store) {
  printf("%s\n", store->folder ? store->folder : "no folder: neither XDG_CACHE_HOME nor HOME names one");
  const cache_usage total = measure_all(store, true);
  printf("  %-9s %6" PRIu64 "  %s", "total", total.entries, describe_bytes(store->pool, (double)total.bytes));
  if (store->limit)
    printf(" of %s\n", describe_bytes(store->pool, (double)store->limit));
  else
    printf("; TILEWRIGHT_CACHE_SIZE turns the cache off\n");
}

static void clear(cache *store) {
  const cache_usage total = measure_all(store, false);
  cache_clear(store);
  printf("removed %" PRIu64 " entr%s, %s\n", total.entries, total.entries == 1 ? "y" : "ies",
         describe_bytes(store->pool, (double)total.bytes));
}

static void run_cache(arguments *given) {
  const char *action = given->file;
  if (!action || (strcmp(action, "info") != 0 && strcmp(action, "clear") != 0))
    usage_fail(given, "'cache' needs 'info' or 'clear'");
  (strcmp(action, "info") == 0 ? print_info : clear)(cache_open(given->pool));
}

const command cache_command = {.name = "cache",
                               .file = "info|clear",
                               .summary = "Show what the compile cache holds, or empty it",
                               .examples = "  tilewright cache info\n",
                               .run = run_cache};
