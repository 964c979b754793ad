#include "driver/cli/command.h"
#include "driver/targets.h"
#include "midend/pass_manager.h"
#include "midend/text/text_form.h"

#include <errno.h>
#include <string.h>

static byte_span read_standard_input(arena *pool) {
  text source = {.pool = pool};
  char chunk[1 << 14];
  for (size_t size; (size = fread(chunk, 1, sizeof chunk, stdin));) text_append(&source, chunk, size);
  if (ferror(stdin)) arena_fail(pool, TW_IO_ERROR, "cannot read standard input: %s", strerror(errno));
  return (byte_span){(const uint8_t *)text_string(&source), source.length};
}

static precision chosen_precision(arguments *given) {
  const char *name = argument_value(given, "--precision");
  precision chosen;
  if (find_precision(name, &chosen)) return chosen;
  usage_fail(given, "--precision is f32, tf32, f16 or bf16, not '%s'", name);
}

/* Passes from the choice of layouts on need a target, so there always is one if any pass runs. */
static const target *chosen_target(const arguments *given, const ir_op *module) {
  const char *name = argument_value(given, "--target");
  return resolve_targets(given->pool, name ? name : ir_get_string(module, "tw.target")).items[0].machine;
}

static const char *module_text(const ir_op *module, const char *folder) {
  text out = {.pool = module->context->arena};
  ir_print(&out, module, folder);
  return text_string(&out);
}

static void run_opt(arguments *given) {
  arena *pool = given->pool;
  if (argument_value(given, "--list-passes")) {
    for (size_t i = 0; i < pass_count; i++)
      printf("--%-29s %s%s\n", pass_table[i].name, pass_table[i].description,
             pass_table[i].is_optional ? " (optional)" : "");
    return;
  }
  string_list kept = argument_values(given, "--keep-f32");
  pass_manager manager = {.options = {.precision = chosen_precision(given),
                                      .keep_f32 = kept.items,
                                      .keep_f32_count = kept.count}};
  const char *path = argument_file(given), *output = argument_value(given, "-o");
  bool is_piped = strcmp(path, "-") == 0;
  ir_op *module = ir_parse(ir_context_create(pool), is_piped ? "<stdin>" : path,
                           is_piped ? read_standard_input(pool) : file_map(pool, path));
  VEC_FOR_EACH (each, &given->flags) {
    const pass_info *pass = find_pass(each->name + 2);
    if (!pass) continue;
    if (!manager.options.target) manager.options.target = chosen_target(given, module);
    run_pass(&manager, pass, module);
    if (argument_value(given, "--mlir-print-ir-after-all"))
      fprintf(stderr, "// -----// IR Dump After %s //----- //\n%s\n", pass->name, module_text(module, NULL));
  }
  if (!output || strcmp(output, "-") == 0) {
    fputs(module_text(module, NULL), stdout);
    return;
  }
  const char *printed = module_text(module, file_folder(pool, output));
  file_write(pool, output, printed, strlen(printed));
}

static const flag flags[] = {
    {"-o", "FILE", "Write here, with large constants in constants/ beside it", false},
    {"--target", "NAME", "What the passes compile for; by default the file's tw.target, or cpu", false},
    {"--precision", "P", "f32 (the default), tf32, f16 or bf16", false},
    {"--keep-f32", "PATTERN", "Keep the nodes that match this glob in f32", true},
    {"--mlir-print-ir-after-all", NULL, "Print the IR to stderr after each pass", false},
    {"--list-passes", NULL, "Describe each pass", false},
    {0}};

const command opt_command = {.name = "opt",
                             .file = "FILE.mlir",
                             .summary = "Run passes on IR text, in the order given",
                             .examples =
                                 "  tilewright opt model.mlir --canonicalize --cse --one-shot-bufferize\n"
                                 "  tilewright opt - --target cpu:avx2 --vectorize < kernel.mlir\n",
                             .flags = {flags},
                             .takes_passes = true,
                             .run = run_opt};
