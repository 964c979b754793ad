#include "driver/compile/explain.h"
#include "driver/compile/model_source.h"
#include "driver/compile/pass_list.h"
#include "driver/compile/recorded_options.h"
#include "midend/text/text_form.h"
#include "runtime/clock.h"
#include "tools/cli/command.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static byte_span read_standard_input(arena *pool) {
  text source = {.pool = pool};
  char chunk[1 << 14];
  for (size_t size; (size = fread(chunk, 1, sizeof chunk, stdin));) text_append(&source, chunk, size);
  if (ferror(stdin)) arena_fail(pool, TW_IO_ERROR, "cannot read standard input: %s", strerror(errno));
  return (byte_span){(const uint8_t *)text_string(&source), source.length};
}

typedef struct timing {
  const char *name;
  double milliseconds;
} timing;

typedef struct stopwatch {
  double start;
  VEC(timing) laps;
} stopwatch;

static void end_lap(arena *pool, stopwatch *watch, const char *name) {
  double now = clock_milliseconds();
  VEC_PUSH(pool, &watch->laps, (timing){name, now - watch->start});
  watch->start = now;
}

static void print_timings(const stopwatch *watch) {
  double total = 0;
  VEC_FOR_EACH (lap, &watch->laps) total += lap->milliseconds;
  fprintf(stderr, "Execution time report\n  Wall time (s)     Name\n");
  VEC_FOR_EACH (lap, &watch->laps)
    fprintf(stderr, "  %7.4f (%5.1f%%)  %s\n", lap->milliseconds / 1e3,
            total > 0 ? 100 * lap->milliseconds / total : 0, lap->name);
  fprintf(stderr, "  %7.4f (100.0%%)  Total\n", total / 1e3);
}

static pass_manager manager_for(arguments *given, const ir_op *module) {
  string_list kept = argument_values(given, "--keep-f32"),
              plugins = argument_values(given, "--load-pass-plugin");
  const tw_compile_options options = {.precision = argument_value(given, "--precision"),
                                      .keep_f32 = kept.items,
                                      .keep_f32_count = kept.count,
                                      .plugins = plugins.items,
                                      .plugin_count = plugins.count};
  pass_manager manager = {0};
  configure_passes(given->pool, &manager, &options, module);
  return manager;
}

typedef struct pass_reader {
  const arguments *given;
  pass_list list;
} pass_reader;

static void add_typed_passes(void *state) {
  pass_reader *reader = state;
  VEC_FOR_EACH (each, &reader->given->flags) {
    if (each->is_pass) pass_list_add(&reader->list, each->name + 2, each->value);
    if (strcmp(each->name, "--pass-pipeline") == 0) pass_list_add_pipeline(&reader->list, each->value);
  }
}

/* In the order typed. */
static pass_list read_pass_list(arguments *given, pass_manager *manager) {
  pass_reader reader = {given, {.pool = given->pool, .manager = manager}};
  tw_error error;
  if (arena_try(given->pool, add_typed_passes, &reader, &error) != TW_OK)
    usage_fail(given, "%s", error.message);
  return reader.list;
}

static void print_known_passes(const pass_manager *manager) {
  VEC_FOR_EACH (known, &manager->passes) {
    const pass_info *pass = *known;
    printf("--%-29s %-7s %s%s\n", pass->name, pass->takes ? ir_level_name(pass_level(pass)) : "any",
           pass->description, pass->is_optional ? " (optional)" : "");
    for (const pass_switch *each = pass_switches; each->name; each++)
      if (strcmp(each->pass, pass->name) == 0) printf("    =%s: %s\n", each->name, each->description);
  }
}

static const char *module_text(const ir_op *module, const char *folder) {
  text out = {.pool = module->context->arena};
  ir_print(&out, module, folder);
  return text_string(&out);
}

static ir_op *read_module(arguments *given, bool *out_is_imported) {
  arena *pool = given->pool;
  const bool is_piped = strcmp(argument_file(given), "-") == 0;
  const char *path = is_piped ? "<stdin>" : argument_file(given);
  const byte_span source = is_piped ? read_standard_input(pool) : file_map(pool, path);
  ir_context *context = ir_context_create(pool);
  ir_op *module =
      import_dialect(context, path, source, &(tw_compile_options){.entry = argument_value(given, "--entry")});
  *out_is_imported = module;
  return module ? module : ir_parse(context, path, source);
}

/* `stands_alone` keeps every constant in the text, where MLIR's own tools find it. */
static void write_module(const arguments *given, const ir_op *module, bool stands_alone) {
  const char *output = argument_value(given, "-o");
  if (!output || strcmp(output, "-") == 0) {
    fputs(module_text(module, NULL), stdout);
    return;
  }
  /* What reads /dev/stdout or a pipe would not find a folder beside it. */
  struct stat file;
  const bool is_plain = !stands_alone && (lstat(output, &file) != 0 || S_ISREG(file.st_mode));
  const char *printed = module_text(module, is_plain ? file_folder(given->pool, output) : NULL);
  file_write(given->pool, output, printed, strlen(printed));
}

static void compile_up_to(const arguments *given, pass_manager *manager, const pass_info *pass,
                          ir_op *module) {
  if (!ir_get_attr(module, KEY_NEXT_PASS)) {
    const char *path = module->context->source_path;
    import_parsed_mlir(module, path, &(tw_compile_options){.entry = argument_value(given, "--entry")});
    const resolved_targets targets = targets_for(module, argument_value(given, "--target"), path);
    record_options(module, manager, &targets);
    fprintf(stderr,
            "note: from --%s on, the program is in Tilewright's own ops, and compile's steps run between the "
            "passes that are named\n",
            pass->name);
  }
  run_steps_up_to(manager, pass, module);
}

static void run_chosen_passes(arguments *given, ir_op *module, bool is_imported, stopwatch *watch) {
  pass_manager manager = manager_for(given, module);
  copy_notes copies = {0};
  if (argument_value(given, "--explain-copies")) watch_copies(&manager, &copies);
  const pass_list list = read_pass_list(given, &manager);
  if (list.passes.count)
    manager.options.target = target_for_passes(given->pool, argument_value(given, "--target"), module);
  bool imports = is_imported || needs_import(&list, module);
  VEC_FOR_EACH (chosen, &list.passes) {
    if (imports && chosen->pass->takes) compile_up_to(given, &manager, chosen->pass, module);
    watch->start = clock_milliseconds();
    run_chosen_pass(&manager, chosen, module);
    if (chosen->pass->run == convert_tosa_to_linalg) imports = needs_import(&list, module);
    end_lap(given->pool, watch, chosen->pass->name);
    if (argument_value(given, "--mlir-print-ir-after-all"))
      fprintf(stderr, "// -----// IR Dump After %s //----- //\n%s\n", chosen->pass->name,
              module_text(module, NULL));
  }
  if (argument_value(given, "--explain-copies")) fputs(explain_copies(&copies, module), stderr);
  if (argument_value(given, "--explain-memory")) fputs(explain_memory(module), stderr);
}

static void run_opt(arguments *given) {
  parse_precisions(given->pool, argument_value(given, "--precision"));
  if (argument_value(given, "--list-passes")) {
    const pass_manager manager = manager_for(given, NULL);
    print_known_passes(&manager);
    return;
  }
  stopwatch watch = {.start = clock_milliseconds()};
  bool is_imported = false;
  ir_op *module = read_module(given, &is_imported);
  end_lap(given->pool, &watch, "Parser");
  run_chosen_passes(given, module, is_imported, &watch);
  watch.start = clock_milliseconds();
  write_module(given, module, is_imported && ir_level_of(module) == LEVEL_UPSTREAM);
  end_lap(given->pool, &watch, "Output");
  if (argument_value(given, "--mlir-timing")) print_timings(&watch);
}

static const flag flags[] = {
    {"-o", "FILE", "Write here, with large constants in constants/ beside it", false},
    {"--target", "NAME", "What the passes compile for; by default the file's tw.target, or cpu", false},
    {"--entry", "NAME", "The function to keep, if a pass needs the program imported", false},
    {"--precision", "LIST", "f32 (the default), or any of tf32, f16, bf16 and int16", false},
    {"--keep-f32", "PATTERN", "Keep the nodes that match this glob in f32", true},
    {"--pass-pipeline", "TEXT", "Passes in MLIR's syntax: builtin.module(func.func(cse),dce)", true},
    {"--load-pass-plugin", "FILE.so", "Add the passes of a plugin", true},
    {"--explain-copies", NULL, "Tell on stderr what forces each copy or new buffer", false},
    {"--explain-memory", NULL, "Print the memory plan to stderr", false},
    {"--mlir-timing", NULL, "Print each pass's time to stderr", false},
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
