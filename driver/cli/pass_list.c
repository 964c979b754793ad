/*   pipeline := item ("," item)*
 *   item     := ANCHOR "(" [pipeline] ")" | PASS ["{" options "}"]
 *   options  := (NAME ["=" VALUE])*, between spaces */
#include "driver/cli/pass_list.h"

#include "support/spelling.h"

#include <string.h>

#define SPACES " \t\r\n"

static const char *const anchors[] = {"builtin.module", "func.func", "gpu.module", "gpu.func", "any"};

typedef struct reader {
  arguments *given;
  const pass_manager *manager;
  pass_list passes;
} reader;

static const char *known_switch(const pass_info *pass, const char *name) {
  for (const pass_switch *each = pass_switches; each->name; each++)
    if (strcmp(each->pass, pass->name) == 0 && strcmp(each->name, name) == 0) return each->name;
  return NULL;
}

static _Noreturn void refuse_option(reader *r, const pass_info *pass, const char *option) {
  text known = {.pool = r->given->pool};
  for (const pass_switch *each = pass_switches; each->name; each++)
    if (strcmp(each->pass, pass->name) == 0)
      text_format(&known, "%s%s", known.length ? ", " : "", each->name);
  usage_fail(r->given, "the pass '%s' has no option '%s'; it has %s", pass->name, option,
             known.length ? known.data : "none");
}

static void read_option(reader *r, chosen_pass *chosen, const char *option) {
  const char *name = known_switch(chosen->pass, option), *sign = strchr(option, '=');
  if (!name && sign) {
    name = known_switch(chosen->pass, arena_string(r->given->pool, option, (size_t)(sign - option)));
    if (name && (strcmp(sign, "=0") == 0 || strcmp(sign, "=false") == 0)) return;
    if (name && strcmp(sign, "=1") != 0 && strcmp(sign, "=true") != 0)
      usage_fail(r->given, "the option '%s' is true or false, not '%s'", name, sign + 1);
  }
  if (!name) refuse_option(r, chosen->pass, option);
  VEC_PUSH(r->given->pool, &chosen->switches, name);
}

static void add_pass(reader *r, const char *name, const char *options) {
  arena *pool = r->given->pool;
  chosen_pass chosen = {.pass = find_known_pass(r->manager, name)};
  if (!chosen.pass) {
    string_list known = {0};
    VEC_FOR_EACH (pass, &r->manager->passes) VEC_PUSH(pool, &known, (*pass)->name);
    usage_fail(r->given, "there is no pass '%s'%s", name, suggest_name(pool, name, known.items, known.count));
  }
  for (const char *at = options; *(at += strspn(at, SPACES)); at += strcspn(at, SPACES))
    read_option(r, &chosen, arena_string(pool, at, strcspn(at, SPACES)));
  VEC_PUSH(pool, &r->passes, chosen);
}

static _Noreturn void expected(reader *r, const char *pipeline, const char *at, const char *what) {
  usage_fail(r->given, "--pass-pipeline: expected %s\n  %s\n  %*s^", what, pipeline, (int)(at - pipeline),
             "");
}

static bool take(const char **at, char wanted) {
  *at += strspn(*at, SPACES);
  if (**at != wanted) return false;
  ++*at;
  return true;
}

static bool is_anchor(const char *name) {
  for (size_t i = 0; i < COUNT_OF(anchors); i++)
    if (strcmp(anchors[i], name) == 0) return true;
  return false;
}

/* Every pass takes the whole module, so nesting only has to balance. */
static void read_pipeline(reader *r, const char *pipeline) {
  const char *at = pipeline;
  for (size_t depth = 0;;) {
    const char *start = at + strspn(at, SPACES);
    at = start + strcspn(start, SPACES "(){},");
    if (at == start) expected(r, pipeline, at, "the name of a pass");
    const char *name = arena_string(r->given->pool, start, (size_t)(at - start));
    if (take(&at, '(')) {
      if (!is_anchor(name))
        expected(r, pipeline, start, "builtin.module, func.func, gpu.module, gpu.func or any");
      if (!take(&at, ')')) {
        depth++;
        continue;
      }
    } else if (take(&at, '{')) {
      size_t length = strcspn(at, "}");
      if (!at[length]) expected(r, pipeline, at + length, "'}'");
      add_pass(r, name, arena_string(r->given->pool, at, length));
      at += length + 1;
    } else {
      add_pass(r, name, "");
    }
    while (depth && take(&at, ')')) depth--;
    if (take(&at, ',')) continue;
    if (!depth && !*at) return;
    expected(r, pipeline, at, depth ? "',' or ')'" : "',' or the end");
  }
}

pass_list read_pass_list(arguments *given, const pass_manager *manager) {
  reader r = {.given = given, .manager = manager};
  VEC_FOR_EACH (each, &given->flags) {
    if (each->is_pass) add_pass(&r, each->name + 2, each->value);
    if (strcmp(each->name, "--pass-pipeline") == 0) read_pipeline(&r, each->value);
  }
  return r.passes;
}

void print_known_passes(const pass_manager *manager) {
  VEC_FOR_EACH (known, &manager->passes) {
    const pass_info *pass = *known;
    printf("--%-29s %s%s\n", pass->name, pass->description, pass->is_optional ? " (optional)" : "");
    for (const pass_switch *each = pass_switches; each->name; each++)
      if (strcmp(each->pass, pass->name) == 0) printf("    =%s: %s\n", each->name, each->description);
  }
}
