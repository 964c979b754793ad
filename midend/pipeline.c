#include "midend/pipeline.h"

#include "midend/ir/clone.h"
#include "midend/ir/verify.h"
#include "midend/text/text_form.h"

#include <string.h>

enum { REQUIRED = false, OPTIONAL = true };

const pass_info pass_table[] = {
    {"canonicalize", "Simplify indices, conditions, loops and arithmetic", canonicalize_module, OPTIONAL},
    {"cse", "Merge ops that compute the same thing", eliminate_common_subexpressions, OPTIONAL},
    {"dce", "Remove ops, results and kernels that nothing uses", eliminate_dead_code, REQUIRED},
    {"loop-invariant-code-motion", "Hoist invariant ops out of loops", hoist_loop_invariants, OPTIONAL},
    {"inline-views", "Turn transposes, reshapes, slices and pads into their readers' indices", inline_views,
     OPTIONAL},
    {"fold-constants", "Compute tensors that depend on constants alone", fold_constants, OPTIONAL},
    {"simplify-contractions", "Regroup a contraction's dimensions, or make it a reduction",
     simplify_contractions, REQUIRED},
    {"fuse-elementwise", "Join chains of elementwise maps", fuse_elementwise, OPTIONAL},
    {"fuse-epilogues", "Compute elementwise readers of a contraction in its epilogue", fuse_epilogues,
     OPTIONAL},
    {"fuse-producers", "Compute maps and reductions inside the op that reads them", fuse_producers, OPTIONAL},
    {"fold-scales", "Fold BatchNorm and other constant scales into weights", fold_scales, OPTIONAL},
    {"fuse-attention", "Join scores, softmax and weighted sum into one op", fuse_attention, OPTIONAL},
    {"choose-layouts", "Order each tensor's dimensions for its writer and readers", choose_layouts, OPTIONAL},
    {"winograd", "Do 3x3 convolutions with fewer multiplications", apply_winograd, OPTIONAL},
    {"stage-padding", "Copy a padded input whose rows are short", stage_padding, OPTIONAL},
    {"lower-precision", "Narrow operands and storage as --precision allows", lower_precision, OPTIONAL},
    {"pack-weights", "Lay constant operands out in the order that kernels read them", pack_weights, OPTIONAL},
    {"split-depth", "Split a deep contraction that is too small to fill the device", split_depth, OPTIONAL},
    {"choose-destinations", "Offer an elementwise input as a result's destination", choose_destinations,
     OPTIONAL},
    {"one-shot-bufferize", "Give tensors buffers, in place where no old value is needed", bufferize,
     REQUIRED},
    {"buffer-results-to-out-params", "Make the entry's results arguments", results_to_out_params, REQUIRED},
    {"outline-kernels", "Move each core op into a kernel, sharing equal ones", outline_kernels, REQUIRED},
    {"plan-memory", "Pack the buffers' live ranges into one arena", plan_memory, REQUIRED},
    {"lower-checks", "Report bad indices through the status word", lower_checks, REQUIRED},
    {"generate-kernels", "Write each kernel's tiled loop nest and its variants", generate_kernels, REQUIRED},
    {"assign-memory-spaces", "Place each buffer in global, shared or private memory", assign_memory_spaces,
     REQUIRED},
    {"pad-shared-memory", "Pad shared rows against bank conflicts", pad_shared_memory, OPTIONAL},
    {"place-barriers", "Separate conflicting accesses to shared memory", place_barriers, REQUIRED},
    {"narrow-indices", "Use 32-bit indices where tensors are small enough", narrow_indices, OPTIONAL},
    {"flatten-memrefs", "Address each buffer by one offset", flatten_memrefs, REQUIRED},
    {"vectorize", "Turn lanes of scalar code into vector ops", vectorize, OPTIONAL},
    {"lower-lanes", "Run the remaining lanes one after another", lower_lanes, REQUIRED},
    {"expand-math", "Replace ops that the target lacks by ones that it has", expand_math, REQUIRED},
    {"lower-index", "Turn index expressions into arithmetic and scalar arguments", lower_index, REQUIRED},
};
const size_t pass_count = COUNT_OF(pass_table);

/* clang-format off */
static const char *const shared_pipeline[] = {
    "dce", "inline-views", "canonicalize", "dce", "cse", "fold-constants", "canonicalize", "dce",
    "simplify-contractions", "dce",
    "fuse-elementwise", "fuse-epilogues", "fuse-producers", "canonicalize", "cse", "dce",
    "fold-scales", "fuse-attention", "dce",
    NULL};

static const char *const target_pipeline[] = {
    /* Tensors */
    "choose-layouts", "winograd", "stage-padding", "dce", "fold-constants", "lower-precision",
    "pack-weights", "split-depth", "canonicalize", "dce", "fold-constants", "dce",
    /* Buffers */
    "choose-destinations", "one-shot-bufferize", "buffer-results-to-out-params", "outline-kernels",
    "plan-memory",
    /* Kernels */
    "generate-kernels", "lower-checks", "canonicalize", "dce",
    "assign-memory-spaces", "pad-shared-memory", "place-barriers", "flatten-memrefs", "dce", "narrow-indices",
    "vectorize", "lower-lanes", "canonicalize", "cse", "dce", "expand-math", "lower-index",
    "loop-invariant-code-motion", "cse", "dce",
    NULL};
/* clang-format on */

const pass_info *find_pass(const char *name) {
  for (size_t i = 0; i < pass_count; i++)
    if (strcmp(pass_table[i].name, name) == 0) return &pass_table[i];
  return NULL;
}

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
