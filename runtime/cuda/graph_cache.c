#include "runtime/cuda/graph_cache.h"

#include "runtime/host_memory.h"

#include <string.h>

/* Of all that the command's node holds. */
static list_digest contents_of(const cuda_parameters *room, const module_code *code,
                               const device_command *command) {
  const module_kernel *kernel = command->kind == COMMAND_LAUNCH ? &code->kernels[command->kernel] : NULL;
  const bool reads_table = kernel && kernel->reads_scalar_table;
  const uint64_t head[] = {command->kind, command->kernel, command->count,
                           reads_table ? scalar_table_place(&room->table, command) : 0};
  list_digest digest = digest_extended((list_digest){0}, head, sizeof head);
  digest =
      digest_extended(digest, command->buffers, (kernel ? kernel->buffer_count : 2) * sizeof(device_buffer));
  return kernel && !reads_table
             ? digest_extended(digest, command->scalars, kernel->scalar_count * sizeof(int64_t))
             : digest;
}

/* Of what no update can change. One plain kernel can take another's place. */
static list_digest form_of(const module_code *code, const device_command *command) {
  const module_kernel *kernel = command->kind == COMMAND_LAUNCH ? &code->kernels[command->kernel] : NULL;
  if (!kernel) return (list_digest){0};
  return (list_digest){1U + kernel->may_start_early,
                       kernel->is_persistent || kernel->cluster > 1 ? command->kernel + 1ULL : 0};
}

static list_digest key_of(const cuda_parameters *room, const module_code *code, const command_list *list) {
  list_digest key = {0};
  for (const device_command *command = list->commands; command < list->commands + list->count; command++) {
    const list_digest own =
        code->has_scalar_tables ? form_of(code, command) : contents_of(room, code, command);
    key = digest_extended(key, &own, sizeof own);
  }
  return key;
}

static void forget_nodes(cached_graph *entry) {
  if (entry->graph) cuda.graph_destroy(entry->graph);
  free(entry->nodes);
  free(entry->contents);
  entry->graph = NULL;
  entry->nodes = NULL;
  entry->contents = NULL;
}

static void drop_graph(cached_graph *entry) {
  if (entry->executable) cuda.executable_destroy(entry->executable);
  entry->executable = NULL;
  forget_nodes(entry);
}

static cached_graph *find_or_replace(graph_cache *cache, list_digest key) {
  cached_graph *oldest = cache->entries;
  for (cached_graph *entry = cache->entries; entry < cache->entries + GRAPH_CACHE_SIZE; entry++) {
    if (entry->last_use && digests_are_equal(entry->key, key)) return entry;
    if (entry->last_use < oldest->last_use) oldest = entry;
  }
  drop_graph(oldest);
  *oldest = (cached_graph){.key = key};
  return oldest;
}

static void build(cached_graph *entry, cuda_parameters *room, const cuda_program *program,
                  const command_list *list) {
  const bool is_updated = program->code->has_scalar_tables;
  if (!is_updated || (NEW_ARRAY(entry->nodes, list->count) && NEW_ARRAY(entry->contents, list->count)))
    entry->executable = build_executable_graph(room, program, list, &entry->graph, entry->nodes);
  if (!entry->executable || !is_updated) forget_nodes(entry);
  for (size_t i = 0; entry->contents && i < list->count; i++)
    entry->contents[i] = contents_of(room, program->code, &list->commands[i]);
}

static bool update(cached_graph *entry, cuda_parameters *room, const cuda_program *program,
                   const command_list *list) {
  for (size_t i = 0; i < list->count; i++) {
    const list_digest contents = contents_of(room, program->code, &list->commands[i]);
    if (digests_are_equal(contents, entry->contents[i])) continue;
    if (!update_graph_node(room, program, &list->commands[i], entry->executable, entry->nodes[i]))
      return false;
    entry->contents[i] = contents;
  }
  return true;
}

CUgraphExec graph_cache_use(graph_cache *cache, cuda_parameters *room, const cuda_program *program,
                            const command_list *list) {
  if (list->version != cache->latest_version)
    cache->latest = find_or_replace(cache, key_of(room, program->code, list));
  cached_graph *entry = cache->latest;
  cache->latest_version = list->version;
  entry->last_use = ++cache->clock;
  if (++entry->uses == 2) build(entry, room, program, list);
  if (entry->contents && !update(entry, room, program, list)) {
    drop_graph(entry);
    entry->uses = 1; /* it is built again if it comes again */
  }
  return entry->executable;
}

void graph_cache_clear(graph_cache *cache) {
  for (int i = 0; i < GRAPH_CACHE_SIZE; i++) drop_graph(&cache->entries[i]);
  memset(cache, 0, sizeof *cache);
}
