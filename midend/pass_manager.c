#include "midend/pass_manager.h"

#include "midend/ir/clone.h"
#include "midend/ir/verify.h"
#include "midend/text/text_form.h"

#include <string.h>

void check_disabled_passes(arena *pool, const pass_manager *manager) {
  for (size_t i = 0; i < manager->disabled_count; i++) {
    const pass_info *pass = find_pass(manager->disabled[i]);
    if (pass && pass->is_optional) continue;
    text optional = {.pool = pool};
    for (size_t j = 0; j < pass_count; j++)
      if (pass_table[j].is_optional)
        text_format(&optional, "%s%s", optional.length ? ", " : "", pass_table[j].name);
    arena_fail(pool, TW_BAD_INPUT, "cannot disable '%s': %s; these can be disabled: %s", manager->disabled[i],
               pass ? "the pass is required" : "there is no such pass", text_string(&optional));
  }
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

static void finish_stage(pass_manager *manager, const char *stage, const ir_op *module) {
  dump(manager, stage, module);
  const ir_op *at_fault = module;
  const char *problem = ir_verify(module, &at_fault);
  if (problem)
    ir_fail(at_fault, TW_INTERNAL_ERROR, "internal error: '%s' is malformed after %s: %s",
            ir_op_name(at_fault), stage, problem);
}

void run_pass(pass_manager *manager, const pass_info *pass, ir_op *module) {
  for (size_t i = 0; i < manager->disabled_count; i++)
    if (strcmp(manager->disabled[i], pass->name) == 0) return;
  ir_renumber(module);
  pass->run(module, &manager->options);
  finish_stage(manager, pass->name, module);
}

static void run_passes(pass_manager *manager, const char *const *names, ir_op *module) {
  for (; *names; names++) run_pass(manager, find_pass(*names), module);
}

void run_shared_pipeline(pass_manager *manager, ir_op *module) {
  manager->options.target = NULL;
  finish_stage(manager, "import", module);
  run_passes(manager, shared_pipeline, module);
}

ir_op *run_target_pipeline(pass_manager *manager, const ir_op *module, const target *machine) {
  ir_op *lowered = ir_clone_module(module);
  ir_set_string(lowered, "tw.target", machine->name);
  manager->options.target = machine;
  run_passes(manager, target_pipeline, lowered);
  return lowered;
}
