#include "driver/cache/compile_cache.h"

#include "driver/cache/cached_ir.h"

compile_cache begin_compile_cache(const ir_op *imported, const tw_compile_options *options,
                                  const resolved_targets *targets) {
  arena *pool = imported->context->arena;
  cache *store = options->no_cache ? NULL : cache_open(pool);
  if (!store || !store->folder || !store->limit) return (compile_cache){0};
  compile_cache cached = {.store = store,
                          .modules.pool = pool,
                          .sources = file_list_mapped(pool),
                          .shows_passes =
                              options->dump_folder || options->explain_copies || options->explain_memory};
  if (options->model_data)
    VEC_PUSH(pool, &cached.sources, (byte_span){options->model_data, options->model_size});
  cached.has_keys = make_compile_keys(imported, &cached.sources, options, targets, &cached.keys);
  file_drop_pages(pool);
  return cached;
}

module_writer *find_cached_module(const compile_cache *cached) {
  if (!cached->has_keys || cached->shows_passes) return NULL;
  const byte_span bytes = cache_find(cached->store, CACHE_MODULES, cached->keys.module);
  return bytes.data ? module_writer_of(cached->store->pool, bytes) : NULL;
}

ir_op *find_shared_ir(const compile_cache *cached, const ir_op *imported) {
  if (!cached->has_keys || cached->shows_passes || ir_get_attr(imported, KEY_NEXT_PASS)) return NULL;
  ir_op *module = find_cached_ir(cached->store, cached->keys.shared_ir, &cached->sources);
  if (module) module->context->source_path = imported->context->source_path;
  return module;
}

void keep_shared_ir(const compile_cache *cached, const ir_op *module) {
  if (cached->has_keys && !ir_get_attr(module, KEY_TARGET))
    put_cached_ir(cached->store, cached->keys.shared_ir, &cached->sources, module);
}

bool reuse_target(compile_cache *cached, const resolved_target *variant, size_t output_count,
                  module_writer *writer, plan_summary *out_summary) {
  take_added_sections(writer);
  cached->output_count = output_count;
  return cached->has_keys && !cached->shows_passes &&
         add_cached_target(cached->store, target_key(cached->store->pool, &cached->keys, variant),
                           &cached->modules, output_count, writer, out_summary);
}

void note_built_target(compile_cache *cached, const resolved_target *variant, module_writer *writer,
                       const plan_summary *summary) {
  if (!cached->has_keys) return;
  arena *pool = cached->store->pool;
  VEC_PUSH(pool, &cached->built,
           (built_target){target_key(pool, &cached->keys, variant), *summary, take_added_sections(writer)});
}

void keep_module(const compile_cache *cached, module_writer *writer) {
  if (cached->has_keys) {
    const byte_spans pieces = module_pieces(writer);
    cache_put(cached->store, CACHE_MODULES, cached->keys.module, pieces.items, pieces.count);
    VEC_FOR_EACH (built, &cached->built)
      put_cached_target(cached->store, built, cached->output_count, cached->keys.module);
  }
  if (cached->store) cache_trim(cached->store);
}
