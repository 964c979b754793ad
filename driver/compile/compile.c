#include "driver/compile/compile.h"

#include "driver/cache/compile_cache.h"
#include "driver/compile/callbacks.h"
#include "driver/compile/explain.h"
#include "driver/compile/model_source.h"
#include "driver/compile/notes.h"
#include "driver/compile/recorded_options.h"
#include "driver/library/library.h"
#include "driver/module/descriptor.h"
#include "runtime/options.h"
#include "support/path.h"
#include "support/refusal.h"

typedef struct compile_job {
  arena *pool;
  const char *model_path, *module_path; /* the second is NULL for a module in memory */
  tw_compile_options options;
  callback_relay relay;
  const atomic_uchar *stop;
  const byte_spans *lent;
  bool is_kept; /* and not only run, in which case a driver compiles just the kernels that are needed */
  void *data;
  size_t size;
} compile_job;

typedef struct progress_meter {
  arena *pool;
  const tw_compile_options *options;
  const pass_manager *manager;
  size_t target, target_count;
} progress_meter;

/* The step after a target's last pass generates its code, which takes about as long as all of them. */
static void announce_step(void *state, size_t step) {
  const progress_meter *meter = state;
  const pass_manager *manager = meter->manager;
  if (!meter->options->progress) return;
  const size_t shared = manager->shared_count, per_target = 2 * (manager->steps.count - shared);
  const char *stage = step < manager->steps.count ? manager->steps.items[step].pass->name : "codegen";
  if (step >= shared) stage = arena_format(meter->pool, "%s: %s", manager->options.target->name, stage);
  meter->options->progress(stage,
                           (double)(step + meter->target * per_target) /
                               (double)(shared + meter->target_count * per_target),
                           meter->options->progress_data);
}

/* What the targets of one module share. */
typedef struct module_build {
  ir_op *module;
  pass_manager *manager;
  progress_meter *meter;
  copy_notes *copies;
  const model_signature *signature;
  module_writer *writer;
} module_build;

static plan_summary build_target(const module_build *build, const resolved_target *variant) {
  const tw_compile_options *options = build->meter->options;
  const target *machine = variant->machine;
  const ir_op *lowered = run_target_pipeline(build->manager, build->module, machine);
  if (options->explain_copies)
    options->explain_copies(explain_copies(build->copies, lowered), options->explain_data);
  if (options->explain_memory) options->explain_memory(explain_memory(lowered), options->explain_data);
  announce_step(build->meter, build->manager->steps.count);
  target_code code = {0};
  variant->emitter->emit(lowered, machine, &code);
  if (variant->assembler) variant->emitter->assemble(lowered->context, machine, variant->assembler, &code);
  plan_summary summary = add_plan(build->writer, build->signature, lowered, machine, &code);
  const precision_set permitted = build->manager->options.permitted;
  for (precision each = 0; each < PRECISION_COUNT; each++)
    if (permitted >> each & 1) summary.unused[each] = why_unused(lowered, machine, permitted, each);
  add_section(build->writer, SECTION_NOTES, write_notes(lowered));
  return summary;
}

/* Most of what a compilation allocates is a target's kernels, so the next target gets that memory. */
static plan_summary build_target_in_scratch(const module_build *build, const resolved_target *variant) {
  ir_context *context = build->module->context;
  const size_t output_count = build->signature->outputs.count;
  ir_begin_scratch(context);
  plan_summary summary = build_target(build, variant);
  summary.pasts = arena_copy(context->lasting, summary.pasts, output_count * sizeof *summary.pasts);
  for (precision each = 0; each < PRECISION_COUNT; each++)
    if (summary.unused[each])
      summary.unused[each] = arena_format(context->lasting, "%s", summary.unused[each]);
  ir_end_scratch(context);
  return summary;
}

/* From the module that the targets share. */
static module_writer *build_targets(ir_op *module, pass_manager *manager, const resolved_targets *targets,
                                    progress_meter *meter, compile_cache *cached) {
  arena *pool = module->context->arena;
  const model_signature signature = read_signature(ir_entry_function(module));
  module_writer *writer = module_writer_create(pool);
  const module_build build = {module, manager, meter, ARENA_NEW(pool, copy_notes, 1), &signature, writer};
  if (meter->options->explain_copies) watch_copies(manager, build.copies);
  add_section(writer, SECTION_INTERFACE, encode_signature(pool, &signature));
  plan_summary *summaries = ARENA_NEW(pool, plan_summary, targets->count);
  for (size_t i = 0; i < targets->count; i++) {
    const resolved_target *variant = &targets->items[i];
    meter->target = i;
    if (!reuse_target(cached, variant, signature.outputs.count, writer, &summaries[i])) {
      summaries[i] = (i + 1 < targets->count ? build_target_in_scratch : build_target)(&build, variant);
      note_built_target(cached, variant, writer, &summaries[i]);
    }
    summaries[i].target = variant->machine->name;
    summaries[i].precision = precision_name(fastest_precision(variant->machine, manager->options.permitted));
  }
  add_section(
      writer, SECTION_DESCRIPTOR,
      write_descriptor(pool, &signature, ir_get_string(module, KEY_METADATA), summaries, targets->count));
  return writer;
}

static ir_op *import_model(arena *pool, const char *model_path, const tw_compile_options *options) {
  if (options->progress) options->progress("import", 0, options->progress_data);
  return read_model(ir_context_create(pool), model_path, options);
}

static module_writer *compile_imported(ir_op *imported, const char *model_path,
                                       const tw_compile_options *options,
                                       const resolved_targets *given_targets, bool is_kept) {
  arena *pool = imported->context->arena;
  resolved_targets targets =
      given_targets ? *given_targets : targets_for(imported, options->targets, model_path);
  VEC_FOR_EACH (each, &targets)
    if (is_kept && each->emitter->find_assembler) each->assembler = each->emitter->find_assembler(pool);
  pass_manager manager = {0};
  configure_passes(pool, &manager, options, imported);
  record_options(imported, &manager, &targets);
  read_signature(ir_entry_function(imported)); /* so that a bad one is refused before any work */
  progress_meter meter = {pool, options, &manager, 0, targets.count};
  manager.announce = announce_step;
  manager.listener = &meter;

  /* A file that changes the module must be read above this line, with file_map, to be in the keys. */
  compile_cache cached =
      given_targets ? (compile_cache){0} : begin_compile_cache(imported, options, &targets);
  module_writer *writer = find_cached_module(&cached);
  if (writer) return writer;
  ir_op *module = find_shared_ir(&cached, imported);
  if (!module) {
    module = imported;
    run_shared_pipeline(&manager, module, model_path);
    keep_shared_ir(&cached, module);
  }
  module->context->cache = cached.store;
  const resolved_targets useful = useful_targets(module, &targets, manager.options.permitted);
  meter.target_count = useful.count;
  writer = build_targets(module, &manager, &useful, &meter, &cached);
  keep_module(&cached, writer);
  return writer;
}

module_writer *compile_model(arena *pool, const char *model_path, const tw_compile_options *options,
                             const resolved_targets *given_targets) {
  return compile_imported(import_model(pool, model_path, options), model_path, options, given_targets, false);
}

/* Such as the model's external data, or a tuning file with the name of a library's descriptor. */
static void protect_inputs(arena *pool, const char *output_path) {
  if (output_path && file_is_mapped(pool, output_path))
    arena_fail(pool, TW_BAD_INPUT, "%s: the output would replace a file that the compilation reads",
               output_path);
}

static void run_job(void *argument) {
  compile_job *job = argument;
  file_lend(job->pool, job->lent);
  if (job->module_path && is_same_file(job->model_path, job->module_path))
    arena_fail(job->pool, TW_BAD_INPUT, "%s: the output would replace the model", job->module_path);
  const bool is_library = job->module_path && is_library_path(job->module_path);
  const library_names names = is_library ? name_library(job->pool, job->module_path) : (library_names){0};
  ir_op *imported = import_model(job->pool, job->model_path, &job->options);
  const model_signature signature = read_signature(ir_entry_function(imported));
  module_writer *writer = compile_imported(imported, job->model_path, &job->options, NULL, job->is_kept);
  protect_inputs(job->pool, job->module_path);
  protect_inputs(job->pool, names.descriptor_path);
  protect_inputs(job->pool, names.header_path);
  if (is_library)
    write_library(job->pool, &names, &signature, writer);
  else if (job->module_path)
    write_module_file(writer, job->module_path);
  else
    job->data = write_module_memory(writer, &job->size);
}

static bool has_strings(const char *const *strings, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!strings || !strings[i]) return false;
  return true;
}

/* The caller destroys the job's arena. */
static tw_status compile(compile_job *job, const tw_compile_options *given, tw_error *out_error) {
  tw_compile_options *options = &job->options;
  RETURN_IF_FAILED(copy_options(given, options, sizeof *options, out_error));
  if (!has_strings(options->keep_f32, options->keep_f32_count) ||
      !has_strings(options->keep_last, options->keep_last_count) ||
      !has_strings(options->keep_outputs, options->keep_output_count) ||
      !has_strings(options->disabled_passes, options->disabled_pass_count) ||
      !has_strings(options->plugins, options->plugin_count) || (options->dim_count && !options->dims) ||
      (options->shape_count && !options->shapes) || (options->const_count && !options->consts))
    return error_set(out_error, TW_BAD_INPUT,
                     "cannot compile: a list in the options has a count, but is NULL");
  job->pool = arena_create();
  if (!job->pool) return error_out_of_memory(out_error);
  arena_watch(job->pool, job->stop);
  relay_callbacks(options, &job->relay);
  const tw_status status = try_on_deep_stack(job->pool, run_job, job, &job->relay.stack, out_error);
  const refusal why = latest_refusal(job->pool);
  if (!why.node || why.names_file) return status;
  return error_add_context(out_error, status, "%s", job->model_path); /* passes know nodes, but not files */
}

static void destroy_arena(void *pool) { arena_destroy(pool); }

void *compile_within(arena *pool, const atomic_uchar *stop, const char *model_path, const char *module_path,
                     const tw_compile_options *options, size_t *out_size) {
  compile_job job = {.model_path = model_path,
                     .module_path = module_path,
                     .stop = stop,
                     .lent = file_lent(pool),
                     .is_kept = module_path != NULL};
  tw_error error;
  const tw_status status = compile(&job, options, &error);
  if (status != TW_OK) {
    arena_defer(pool, destroy_arena, job.pool); /* it holds the refusal's strings */
    arena_refuse(pool, status, job.pool ? latest_refusal(job.pool) : (refusal){0}, "%s", error.message);
  }
  arena_destroy(job.pool);
  *out_size = job.size;
  return job.data;
}

tw_status tw_compile(const char *model_path, const char *module_path, const tw_compile_options *options,
                     tw_error *out_error) {
  if (!model_path || !module_path)
    return error_set(out_error, TW_BAD_INPUT, "cannot compile: a path is NULL");
  compile_job job = {.model_path = model_path, .module_path = module_path, .is_kept = true};
  const tw_status status = compile(&job, options, out_error);
  arena_destroy(job.pool);
  return status;
}

tw_status tw_compile_to_memory(const char *model_path, const tw_compile_options *options, void **out_data,
                               size_t *out_size, tw_error *out_error) {
  if (!model_path || !out_data || !out_size)
    return error_set(out_error, TW_BAD_INPUT, "cannot compile: an argument is NULL");
  compile_job job = {.model_path = model_path, .is_kept = true};
  const tw_status status = compile(&job, options, out_error);
  arena_destroy(job.pool);
  *out_data = job.data;
  *out_size = job.size;
  return status;
}
