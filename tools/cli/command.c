#include "tools/cli/command.h"

#include "midend/pipeline.h"
#include "support/spelling.h"

#include <string.h>

enum { HELP_COLUMN = 30, MAX_COUNT = 1 << 24 };

/* NULL for a pass. */
static const flag *find_flag(arguments *given, const char *name) {
  const command *owner = given->command;
  string_list known = {0};
  for (int group = 0; group < MAX_FLAG_GROUPS; group++) {
    for (const flag *each = owner->flags[group]; each && each->name; each++) {
      if (strcmp(each->name, name) == 0) return each;
      VEC_PUSH(given->pool, &known, each->name);
    }
  }
  for (size_t i = 0; owner->takes_passes && i < pass_count; i++) {
    const char *pass = arena_format(given->pool, "--%s", pass_table[i].name);
    if (strcmp(pass, name) == 0) return NULL;
    VEC_PUSH(given->pool, &known, pass);
  }
  if (owner->takes_passes && given->loads_plugins && name[1] == '-') return NULL;
  usage_fail(given, "'%s' has no flag '%s'%s", owner->name, name,
             suggest_name(given->pool, name, known.items, known.count));
}

/* Returns how many words it took. */
static int parse_flag(arguments *given, char *const *words, int count) {
  size_t name_length = strcspn(words[0], "=");
  const char *name = arena_string(given->pool, words[0], name_length);
  const flag *known = find_flag(given, name);
  bool is_joined = words[0][name_length] == '=';
  if (!known) {
    VEC_PUSH(given->pool, &given->flags, (given_flag){name, words[0] + name_length + is_joined, true});
    return 1;
  }
  const flag found = *known;
  bool takes_next = found.value && !is_joined;
  if (is_joined && !found.value) usage_fail(given, "%s takes no value", found.name);
  bool has_next = count > 1 && strncmp(words[1], "--", 2) != 0;
  const char *value = is_joined ? words[0] + name_length + 1 : takes_next && has_next ? words[1] : "";
  if (found.value && !*value)
    usage_fail(given, "%s needs a value: %s %s", found.name, found.name, found.value);
  if (!found.repeats && argument_value(given, found.name)) usage_fail(given, "%s is given twice", found.name);
  VEC_PUSH(given->pool, &given->flags, (given_flag){found.name, value, false});
  return 1 + takes_next;
}

void arguments_parse(arguments *given, char *const *words, int count) {
  for (int i = 0; i < count; i++)
    given->loads_plugins |= strncmp(words[i], "--load-pass-plugin", strlen("--load-pass-plugin")) == 0;
  bool flags_ended = false;
  for (int i = 0; i < count;) {
    if (!flags_ended && strcmp(words[i], "--") == 0) {
      flags_ended = true;
      i++;
    } else if (!flags_ended && words[i][0] == '-' && words[i][1]) {
      i += parse_flag(given, words + i, count - i);
    } else if (given->command->file && !given->file) {
      given->file = words[i++];
    } else {
      usage_fail(given, "unexpected argument '%s'", words[i]);
    }
  }
}

const char *argument_value(const arguments *given, const char *name) {
  for (size_t i = 0; i < given->flags.count; i++)
    if (strcmp(given->flags.items[i].name, name) == 0) return given->flags.items[i].value;
  return NULL;
}

string_list argument_values(const arguments *given, const char *name) {
  string_list values = {0};
  for (size_t i = 0; i < given->flags.count; i++)
    if (strcmp(given->flags.items[i].name, name) == 0)
      VEC_PUSH(given->pool, &values, given->flags.items[i].value);
  return values;
}

const char *argument_file(arguments *given) {
  if (!given->file) usage_fail(given, "'%s' needs a %s", given->command->name, given->command->file);
  return given->file;
}

int64_t argument_count(arguments *given, const char *name) {
  const char *digits = argument_value(given, name);
  int64_t count = 0;
  if (digits && (!read_size(digits, &count) || count < 1 || count > MAX_COUNT))
    usage_fail(given, "%s needs a number from 1 to %d, not '%s'", name, MAX_COUNT, digits);
  return count;
}

void print_command_help(const command *described) {
  printf("%s.\n\nUsage: tilewright %s%s%s%s%s\n", described->summary, described->name,
         described->file ? " " : "", described->file ? described->file : "",
         described->takes_passes ? " [--PASS[=OPTIONS]]..." : "", described->flags[0] ? " [flags]" : "");
  for (int group = 0; group < MAX_FLAG_GROUPS && described->flags[group]; group++) {
    printf("\n");
    for (const flag *each = described->flags[group]; each->name; each++) {
      int width = printf("  %s %s", each->name, each->value ? each->value : "");
      printf("%*s%s%s\n", width + 2 < HELP_COLUMN ? HELP_COLUMN - width : 2, "", each->help,
             each->repeats ? " (repeatable)" : "");
    }
  }
  if (described->examples) printf("\nExamples:\n%s", described->examples);
}
