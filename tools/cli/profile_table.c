#include "tools/cli/profile_table.h"

#include "support/hash_map.h"
#include "tools/cli/wording.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_NODES = 3 };

typedef struct table_row {
  size_t first, count; /* of its dispatches */
  double milliseconds;
  int64_t flops, bytes;
  const char *label;
} table_row;

static void add_to_row(table_row *row, const table_row *more) {
  row->count += more->count;
  row->milliseconds += more->milliseconds;
  row->flops += more->flops;
  row->bytes += more->bytes;
}

static int slowest_first(const void *left, const void *right) {
  const table_row *a = left, *b = right;
  if (a->milliseconds != b->milliseconds) return a->milliseconds < b->milliseconds ? 1 : -1;
  return a->first < b->first ? -1 : a->first > b->first;
}

static void print_row(const char *number, const table_row *row, double total) {
  printf("%7s %9.3f %6.1f %9.1f %8.1f  %s\n", number, row->milliseconds,
         total > 0 ? 100 * row->milliseconds / total : 0, billions_per_second(row->flops, row->milliseconds),
         billions_per_second(row->bytes, row->milliseconds), row->label);
}

static void print_rows(arena *pool, table_row *rows, size_t count, size_t top, bool are_groups) {
  qsort(rows, count, sizeof *rows, slowest_first);
  table_row all = {0}, rest = {0};
  for (size_t i = 0; i < count; i++) add_to_row(&all, &rows[i]);
  printf("\n%7s        ms      %%   GFLOP/s     GB/s  %s\n", are_groups ? "count" : "#",
         are_groups ? "op" : "nodes (kernel)");
  for (const table_row *row = rows; row < rows + count; row++)
    if (row < rows + top)
      print_row(arena_format(pool, "%zu", are_groups ? row->count : row->first), row, all.milliseconds);
    else
      add_to_row(&rest, row);
  if (count > top) {
    rest.label = arena_format(pool, "the other %zu, which --top %zu shows", count - top, count);
    print_row(are_groups ? arena_format(pool, "%zu", rest.count) : "", &rest, all.milliseconds);
  }
  all.label = "in all";
  if (are_groups) print_row(arena_format(pool, "%zu", all.count), &all, all.milliseconds);
}

static const char *describe_dispatch(arena *pool, const dispatch_profile *each) {
  size_t count = 1, shown = strlen(each->nodes);
  for (const char *at = strstr(each->nodes, ", "); at; at = strstr(at + 1, ", "))
    if (count++ == SHOWN_NODES) shown = (size_t)(at - each->nodes);
  const char *more = count > SHOWN_NODES ? arena_format(pool, " and %zu more", count - SHOWN_NODES) : "";
  return printable_name(pool, arena_format(pool, "%.*s%s%s(%s)", (int)shown, each->nodes, more,
                                           shown ? " " : "", each->kernel));
}

void print_profile(arena *pool, const measurement *result, size_t top) {
  const size_t count = result->dispatch_count;
  table_row *dispatches = ARENA_NEW(pool, table_row, count), *groups = ARENA_NEW(pool, table_row, count);
  hash_map by_op = {.pool = pool};
  for (size_t i = 0; i < count; i++) {
    const dispatch_profile *each = &result->dispatches[i];
    dispatches[i] =
        (table_row){i, 1, each->milliseconds, each->flops, each->bytes, describe_dispatch(pool, each)};
    table_row *group = map_get_string(&by_op, result->ops[i]);
    if (!group) {
      group = &groups[by_op.count];
      *group = (table_row){.first = i, .label = printable_name(pool, result->ops[i])};
      map_put_string(&by_op, result->ops[i], group);
    }
    add_to_row(group, &dispatches[i]);
  }
  print_rows(pool, groups, by_op.count, top, true);
  print_rows(pool, dispatches, count, top, false);
  putchar('\n');
}
