/*   pipeline := item ("," item)*
 *   item     := ANCHOR "(" [pipeline] ")" | PASS ["{" options "}"]
 *   options  := (NAME ["=" VALUE])*, between spaces */
#include "driver/compile/pass_list.h"

#include "driver/module/targets.h"
#include "support/spelling.h"

#include <string.h>

#define SPACES " \t\r\n"

typedef struct anchor {
  const char *name;
  ir_opcode opcode;
  bool is_innermost;
} anchor;

static const anchor anchors[] = {{"builtin.module", OP_MODULE, false},
                                 {"any", OP_MODULE, false},
                                 {"gpu.module", OP_KERNEL, false},
                                 {"func.func", OP_FUNC, true},
                                 {"gpu.func", OP_KERNEL, true}};

static const char *known_switch(const pass_info *pass, const char *name) {
  for (const pass_switch *each = pass_switches; each->name; each++)
    if (strcmp(each->pass, pass->name) == 0 && strcmp(each->name, name) == 0) return each->name;
  return NULL;
}

static _Noreturn void refuse_option(pass_list *list, const pass_info *pass, const char *option) {
  text known = {.pool = list->pool};
  for (const pass_switch *each = pass_switches; each->name; each++)
    if (strcmp(each->pass, pass->name) == 0)
      text_format(&known, "%s%s", known.length ? ", " : "", each->name);
  arena_fail(list->pool, TW_BAD_INPUT, "the pass '%s' has no option '%s'; it has %s", pass->name, option,
             known.length ? known.data : "none");
}

static void read_option(pass_list *list, chosen_pass *chosen, const char *option) {
  const char *name = known_switch(chosen->pass, option), *sign = strchr(option, '=');
  if (!name && sign) {
    name = known_switch(chosen->pass, arena_string(list->pool, option, (size_t)(sign - option)));
    if (name && (strcmp(sign, "=0") == 0 || strcmp(sign, "=false") == 0)) return;
    if (name && strcmp(sign, "=1") != 0 && strcmp(sign, "=true") != 0)
      arena_fail(list->pool, TW_BAD_INPUT, "the option '%s' is true or false, not '%s'", name, sign + 1);
  }
  if (!name) refuse_option(list, chosen->pass, option);
  VEC_PUSH(list->pool, &chosen->switches, name);
}

void pass_list_add(pass_list *list, const char *name, const char *options) {
  arena *pool = list->pool;
  chosen_pass chosen = {.pass = find_known_pass(list->manager, name)};
  if (!chosen.pass) {
    VEC(const char *) known = {0};
    VEC_FOR_EACH (pass, &list->manager->passes) VEC_PUSH(pool, &known, (*pass)->name);
    arena_fail(list->pool, TW_BAD_INPUT, "there is no pass '%s'%s", name,
               suggest_name(pool, name, known.items, known.count));
  }
  for (const char *at = options; *(at += strspn(at, SPACES)); at += strcspn(at, SPACES))
    read_option(list, &chosen, arena_string(pool, at, strcspn(at, SPACES)));
  VEC_PUSH(pool, &list->passes, chosen);
}

static _Noreturn void expected(pass_list *list, const char *pipeline, const char *at, const char *what) {
  arena_fail(list->pool, TW_BAD_INPUT, "--pass-pipeline: expected %s\n  %s\n  %*s^", what, pipeline,
             (int)(at - pipeline), "");
}

static bool take(const char **at, char wanted) {
  *at += strspn(*at, SPACES);
  if (**at != wanted) return false;
  ++*at;
  return true;
}

static anchor nested_anchor(pass_list *list, const char *pipeline, const char *at, const char *name,
                            anchor outer) {
  size_t i = 0;
  while (i < COUNT_OF(anchors) && strcmp(anchors[i].name, name) != 0) i++;
  if (i == COUNT_OF(anchors))
    expected(list, pipeline, at, "builtin.module, func.func, gpu.module, gpu.func or any");
  if (outer.is_innermost || (outer.opcode == OP_KERNEL && anchors[i].opcode == OP_FUNC))
    expected(list, pipeline, at, arena_format(list->pool, "a pass, since %s holds no %s", outer.name, name));
  return anchors[i].opcode == OP_MODULE ? outer : anchors[i];
}

void pass_list_add_pipeline(pass_list *list, const char *pipeline) {
  const char *at = pipeline;
  VEC(anchor) open = {0};
  for (;;) {
    anchor outer = open.count ? open.items[open.count - 1] : anchors[0];
    size_t before = list->passes.count;
    const char *start = at + strspn(at, SPACES);
    at = start + strcspn(start, SPACES "(){},");
    if (at == start) expected(list, pipeline, at, "the name of a pass");
    const char *name = arena_string(list->pool, start, (size_t)(at - start));
    if (take(&at, '(')) {
      anchor inner = nested_anchor(list, pipeline, start, name, outer);
      if (!take(&at, ')')) {
        VEC_PUSH(list->pool, &open, inner);
        continue;
      }
    } else if (take(&at, '{')) {
      size_t length = strcspn(at, "}");
      if (!at[length]) expected(list, pipeline, at + length, "'}'");
      pass_list_add(list, name, arena_string(list->pool, at, length));
      at += length + 1;
    } else {
      pass_list_add(list, name, "");
    }
    if (list->passes.count > before) list->passes.items[before].anchor = outer.opcode;
    while (open.count && take(&at, ')')) open.count--;
    if (take(&at, ',')) continue;
    if (!open.count && !*at) return;
    expected(list, pipeline, at, open.count ? "',' or ')'" : "',' or the end");
  }
}

const target *target_for_passes(arena *pool, const char *name, const ir_op *module) {
  if (!name) name = ir_get_string(module, KEY_TARGET);
  if (!name) name = ir_get_string(module, KEY_TARGETS);
  const target *named = single_variant(pool, name);
  return named ? named : resolve_targets(pool, name).items[0].machine;
}

bool needs_import(const pass_list *list, const ir_op *module) {
  VEC_FOR_EACH (chosen, &list->passes)
    if (ir_level_of(module) == LEVEL_UPSTREAM && !pass_takes(chosen->pass, module)) return true;
  return false;
}

void run_chosen_pass(pass_manager *manager, const chosen_pass *chosen, ir_op *module) {
  manager->disabled_count = 0;
  manager->options.switches = chosen->switches.items;
  manager->options.switch_count = chosen->switches.count;
  manager->options.anchor = chosen->anchor;
  run_pass(manager, chosen->pass, module);
}
