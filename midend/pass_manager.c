#include "midend/pass_manager.h"

#include "midend/ir/clone.h"
#include "midend/ir/upstream.h"
#include "midend/ir/verify.h"
#include "midend/text/text_form.h"
#include "support/spelling.h"

#include <string.h>

static const char import_label[] = "import", codegen_label[] = "codegen";

const pass_info *find_known_pass(const pass_manager *manager, const char *name) {
  VEC_FOR_EACH (pass, &manager->passes)
    if (strcmp((*pass)->name, name) == 0) return *pass;
  return NULL;
}

static const char *label_of(const pass_manager *manager, size_t step) {
  return step < manager->steps.count ? manager->steps.items[step].label : codegen_label;
}

/* SIZE_MAX if there is none. The step after the last pass is code generation. */
static size_t find_step(const pass_manager *manager, const char *label) {
  for (size_t step = 0; step <= manager->steps.count; step++)
    if (strcmp(label_of(manager, step), label) == 0) return step;
  return SIZE_MAX;
}

static void add_steps_after(arena *pool, pass_manager *manager, const char *label) {
  VEC_FOR_EACH (added, &manager->added)
    if (strcmp((*added)->after, label) == 0)
      VEC_PUSH(pool, &manager->steps, (pipeline_step){&(*added)->info, (*added)->info.name});
}

static void add_steps(arena *pool, pass_manager *manager, const char *const *names) {
  for (; *names; names++) {
    const pass_info *pass = find_known_pass(manager, *names);
    int run = 1;
    VEC_FOR_EACH (step, &manager->steps) run += step->pass == pass;
    const char *label = run == 1 ? pass->name : arena_format(pool, "%s#%d", pass->name, run);
    VEC_PUSH(pool, &manager->steps, (pipeline_step){pass, label});
    add_steps_after(pool, manager, label);
  }
}

static void check_disabled_passes(arena *pool, const pass_manager *manager) {
  for (size_t i = 0; i < manager->disabled_count; i++) {
    const pass_info *pass = find_known_pass(manager, manager->disabled[i]);
    if (pass && pass->is_optional) continue;
    text optional = {.pool = pool};
    VEC(const char *) names = {0};
    VEC_FOR_EACH (other, &manager->passes) {
      if (!(*other)->is_optional) continue;
      text_format(&optional, "%s%s", optional.length ? ", " : "", (*other)->name);
      VEC_PUSH(pool, &names, (*other)->name);
    }
    arena_fail(pool, TW_BAD_INPUT, "cannot disable '%s': %s; these can be disabled: %s%s",
               manager->disabled[i], pass ? "the pass is required" : "there is no such pass",
               text_string(&optional),
               pass ? "" : suggest_name(pool, manager->disabled[i], names.items, names.count));
  }
}

void prepare_passes(arena *pool, pass_manager *manager) {
  for (size_t i = 0; i < pass_count; i++) VEC_PUSH(pool, &manager->passes, &pass_table[i]);
  VEC_FOR_EACH (added, &manager->added) {
    const char *name = (*added)->info.name;
    if (find_known_pass(manager, name) || !strcmp(name, import_label) || !strcmp(name, codegen_label))
      arena_fail(pool, TW_BAD_INPUT, "cannot add the pass '%s': the name is taken", name);
    VEC_PUSH(pool, &manager->passes, &(*added)->info);
  }
  add_steps_after(pool, manager, import_label);
  add_steps(pool, manager, shared_pipeline);
  manager->shared_count = manager->steps.count;
  add_steps(pool, manager, target_pipeline);
  VEC_FOR_EACH (added, &manager->added)
    if (find_step(manager, (*added)->info.name) == SIZE_MAX)
      arena_fail(pool, TW_BAD_INPUT, "the pass '%s' is to run after '%s', which is no step of the pipeline",
                 (*added)->info.name, (*added)->after);
  check_disabled_passes(pool, manager);
}

static void dump(pass_manager *manager, const char *stage, const ir_op *module) {
  if (!manager->dump_folder) return;
  arena *pool = module->context->arena;
  const target *machine = manager->options.target;
  char *name = arena_format(pool, "%03d-%s%s%s.mlir", manager->dump_count++, machine ? machine->name : "",
                            machine ? "-" : "", stage);
  for (char *colon = name; (colon = strchr(colon, ':'));) *colon = '-';
  file_make_folder(pool, manager->dump_folder);
  text out = {.pool = pool};
  ir_print(&out, module, manager->dump_folder);
  file_write(pool, arena_format(pool, "%s/%s", manager->dump_folder, name), out.data, out.length);
}

/* A module that passes are run on. */
typedef struct subject {
  ir_op *module;
  const ir_op *rest; /* holds the kernels that it names but lacks; or NULL */
  bool is_numbered;  /* and has not changed since */
} subject;

static void verify_after(const char *stage, const subject *s, bool is_own_pass) {
  const ir_op *at_fault = s->module;
  const char *problem = ir_verify_part(s->module, s->rest, &at_fault);
  if (problem)
    ir_fail(at_fault, is_own_pass ? TW_INTERNAL_ERROR : TW_BAD_INPUT, "%s'%s' is malformed after %s: %s",
            is_own_pass ? "internal error: " : "a plugin broke the module: ", ir_op_name(at_fault), stage,
            problem);
}

static bool is_disabled(const pass_manager *manager, const pass_info *pass) {
  for (size_t i = 0; i < manager->disabled_count; i++)
    if (strcmp(manager->disabled[i], pass->name) == 0) return true;
  return false;
}

static size_t next_step(const pass_manager *manager, const ir_op *module) {
  const char *label = ir_get_string(module, KEY_NEXT_PASS);
  return label ? find_step(manager, label) : SIZE_MAX;
}

static void set_next_step(const pass_manager *manager, ir_op *module, size_t step) {
  ir_set_string(module, KEY_NEXT_PASS, label_of(manager, step));
}

static void set_target(ir_op *module, const target *machine) {
  ir_set_attr(module, KEY_TARGETS, NULL);
  ir_set_string(module, KEY_TARGET, machine->name);
}

static void run_own_pass(const pass_info *pass, ir_op *module, const pass_options *options) {
  bool takes_function = pass->run == canonicalize_module || pass->run == eliminate_common_subexpressions ||
                        pass->run == eliminate_dead_code || pass->run == hoist_loop_invariants;
  if (!takes_function || options->anchor == OP_MODULE) {
    pass->run(module, options);
    return;
  }
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode == options->anchor) pass->run(function, options);
}

bool pass_takes(const pass_info *pass, const ir_op *module) {
  const ir_level level = ir_level_of(module), wanted = pass_level(pass);
  if (!pass->takes || pass->takes & level) return true;
  return level < wanted && (level != LEVEL_UPSTREAM || wanted == LEVEL_KERNEL) &&
         !ir_find_misfit(module, wanted);
}

static void enter_level(const pass_info *pass, ir_op *module) {
  const ir_level level = ir_level_of(module), wanted = pass_level(pass);
  const ir_op *obstacle = level < wanted ? ir_find_misfit(module, wanted) : NULL;
  if (!pass_takes(pass, module))
    arena_fail(module->context->arena, TW_BAD_INPUT,
               "the pass '%s' takes a module at the %s level, but this one is at the %s level%s%s",
               pass->name, ir_level_name(wanted), ir_level_name(level),
               obstacle ? ", and still holds a " : "", obstacle ? written_name(obstacle) : "");
  if (level < wanted) ir_advance_level(module, wanted);
}

/* A pass that has changed nothing leaves a module that is verified and numbered already. */
static void apply_pass(pass_manager *manager, const pass_info *pass, subject *s) {
  ir_op *module = s->module;
  if (is_disabled(manager, pass)) return;
  enter_level(pass, module);
  const bool is_upstream = ir_level_of(module) == LEVEL_UPSTREAM;
  if (!s->is_numbered) ir_renumber(module);
  s->is_numbered = false;
  if (pass->run) {
    const uint64_t changes = module->context->changes;
    run_own_pass(pass, module, &manager->options);
    if (is_upstream) (pass->takes == LEVEL_KERNEL ? ir_infer_level : upstream_spell_indices)(module);
    s->is_numbered = changes == module->context->changes && !(ir_level_of(module) & LEVEL_SOURCE);
    dump(manager, pass->name, module); /* first, so that what went wrong can be read */
    if (!s->is_numbered) verify_after(pass->name, s, true);
  } else {
    const added_pass *added = (const added_pass *)pass;
    added->run(added, module);
    if (is_upstream) ir_infer_level(module); /* it may have written in one of Tilewright's ops */
    verify_after(pass->name, s, false);      /* first, since the printer trusts its input */
    dump(manager, pass->name, module);
  }
  if (manager->observe) manager->observe(manager->observer, pass->name, module);
}

static void pass_step(const pass_manager *manager, ir_op *module, size_t step) {
  set_next_step(manager, module, step + 1);
  if (step == manager->shared_count) set_target(module, manager->options.target);
}

void run_pass(pass_manager *manager, const pass_info *pass, ir_op *module) {
  size_t step = next_step(manager, module);
  if (step < manager->steps.count && manager->steps.items[step].pass == pass)
    pass_step(manager, module, step);
  apply_pass(manager, pass, &(subject){.module = module});
}

/* The end of the steps from `step` on that each function can go through alone, unwatched. */
static size_t end_of_local_steps(const pass_manager *manager, size_t step, size_t end, const ir_op *module) {
  if (manager->dump_folder || manager->observe || ir_level_of(module) != LEVEL_KERNEL) return step;
  while (step < end && manager->steps.items[step].pass->is_local) step++;
  return step;
}

static void run_steps_alone(pass_manager *manager, size_t first, size_t end, ir_op *function, ir_op *alone) {
  ir_op *module = ir_parent(function), *next = function->next;
  subject s = {alone, function->opcode == OP_KERNEL ? NULL : module, false};
  ir_insert(function, alone->regions[0], NULL);
  if (s.rest) verify_after(manager->steps.items[end - 1].pass->name, &s, true); /* against the new kernels */
  for (size_t step = first; step < end; step++) apply_pass(manager, manager->steps.items[step].pass, &s);
  IR_FOR_EACH_OP (op, alone->regions[0]) ir_insert(op, module->regions[0], next);
}

/* One kernel fits the processor's caches, where a model's kernels together do not. So each goes through all
 * of these steps before the next begins, in a module of its own. The entry comes last. */
static void run_local_steps(pass_manager *manager, size_t first, size_t end, ir_op *module) {
  ir_op *alone = ir_create_op(module->context, OP_MODULE, NULL);
  for (int i = 0; i < module->attr_count; i++) ir_copy_attr(alone, module->attrs[i]);
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode == OP_KERNEL) run_steps_alone(manager, first, end, function, alone);
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode != OP_KERNEL) run_steps_alone(manager, first, end, function, alone);
  for (size_t step = first; step < end; step++) {
    if (manager->announce && step > first) manager->announce(manager->listener, step);
    if (manager->steps.items[step].pass->run == eliminate_dead_code) remove_unused_kernels(module);
    pass_step(manager, module, step);
  }
}

static void run_steps_before(pass_manager *manager, size_t end, ir_op *module) {
  subject s = {.module = module};
  for (size_t step; (step = next_step(manager, module)) < end;) {
    if (manager->announce) manager->announce(manager->listener, step);
    const size_t local_end = end_of_local_steps(manager, step, end, module);
    if (local_end > step) {
      run_local_steps(manager, step, local_end, module);
      s.is_numbered = false;
    } else {
      pass_step(manager, module, step);
      apply_pass(manager, manager->steps.items[step].pass, &s);
      set_next_step(manager, module, step + 1); /* whatever a plugin has set */
    }
  }
}

void run_steps_up_to(pass_manager *manager, const pass_info *pass, ir_op *module) {
  if (!ir_get_attr(module, KEY_NEXT_PASS)) set_next_step(manager, module, 0);
  size_t end = next_step(manager, module);
  while (end < manager->steps.count && manager->steps.items[end].pass != pass) end++;
  if (end >= manager->steps.count) return;
  const target *machine = manager->options.target;
  manager->options.target = NULL;
  manager->options.switch_count = 0;
  manager->options.anchor = OP_MODULE;
  run_steps_before(manager, end < manager->shared_count ? end : manager->shared_count, module);
  manager->options.target = machine;
  run_steps_before(manager, end, module);
}

static void check_place(const pass_manager *manager, const ir_op *module, const char *path) {
  const char *label = ir_get_string(module, KEY_NEXT_PASS);
  size_t step = find_step(manager, label);
  if (step == SIZE_MAX)
    arena_fail(module->context->arena, TW_BAD_INPUT,
               "%s: tw.next_pass is '%s', which is no step of the pipeline; the dump may come from another "
               "release, or need a plugin",
               path, label);
  if (step > manager->shared_count && !ir_get_attr(module, KEY_TARGET))
    arena_fail(module->context->arena, TW_BAD_INPUT, "%s: a dump that resumes at '%s' needs a tw.target",
               path, label);
}

void run_shared_pipeline(pass_manager *manager, ir_op *module, const char *path) {
  manager->options.target = NULL;
  if (!ir_get_attr(module, KEY_NEXT_PASS)) set_next_step(manager, module, 0);
  check_place(manager, module, path);
  dump(manager, import_label, module);
  verify_after(import_label, &(subject){.module = module}, true);
  run_steps_before(manager, manager->shared_count, module);
}

ir_op *run_target_pipeline(pass_manager *manager, ir_op *module, const target *machine) {
  ir_op *lowered = next_step(manager, module) > manager->shared_count ? module : ir_clone_module(module);
  set_target(lowered, machine);
  manager->options.target = machine;
  run_steps_before(manager, manager->steps.count, lowered);
  ir_renumber(lowered);
  return lowered;
}
