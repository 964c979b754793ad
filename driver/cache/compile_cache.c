#include "driver/cache/compile_cache.h"

#include "driver/cache/cached_ir.h"

compile_cache begin_compile_cache(const ir_op *imported, const tw_compile_options *options,
                                  const resolved_targets *targets) {
  arena *pool = imported->context->arena;
  cache *store = options->no_cache ? NULL : cache_open(pool);
  if (!store || !store->folder || !store->limit) return (compile_cache){0};
  compile_cache cached = {.store = store,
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

void keep_module(const compile_cache *cached, module_writer *writer) {
  if (cached->has_keys) {
    const byte_spans pieces = module_pieces(writer);
    cache_put(cached->store, CACHE_MODULES, cached->keys.module, pieces.items, pieces.count);
  }
  if (cached->store) cache_trim(cached->store);
}
