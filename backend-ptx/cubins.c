#include "backend-ptx/cubins.h"

#include "backend-llvm/process.h"
#include "support/cache.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_program(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && access(path, X_OK | R_OK) == 0;
}

const char *find_ptxas(arena *pool) {
  const char *named = getenv("TILEWRIGHT_PTXAS");
  if (named && *named && !is_program(named))
    arena_fail(pool, TW_BAD_INPUT,
               "TILEWRIGHT_PTXAS is '%s', which is not a program; give the path of ptxas, or make it empty",
               named);
  if (named) return *named ? named : NULL;
  for (const char *at = getenv("PATH"); at; at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL) {
    const char *path = arena_format(pool, "%.*s/ptxas", (int)strcspn(at, ":"), at);
    if (*at == '/' && is_program(path)) return path; /* a model's own folder is no place to find programs */
  }
  return NULL;
}

typedef struct assembly {
  ir_context *context;
  const char *ptxas, *architecture;
  const target_code *code;
  byte_span *cubins; /* per unit */
} assembly;

static cache_key *make_keys(const assembly *job) {
  arena *pool = job->context->arena;
  const byte_span program = file_map(pool, job->ptxas);
  cache_key common = {0}, *keys = ARENA_NEW(pool, cache_key, job->code->units.count);
  key_add_bytes(&common, program.data, program.size);
  for (size_t i = 0; i < job->code->units.count; i++) {
    keys[i] = common;
    key_add_bytes(&keys[i], job->code->units.items[i].bytes.data, job->code->units.items[i].bytes.size);
  }
  return keys;
}

static void assemble(void *argument) {
  const assembly *job = argument;
  arena *pool = job->context->arena;
  cache *store = job->context->cache;
  const size_t count = job->code->units.count;
  const cache_key *keys = store ? make_keys(job) : NULL;
  byte_spans missed = {0};
  for (size_t i = 0; i < count; i++) {
    if (store) job->cubins[i] = cache_find(store, CACHE_KERNELS, keys[i]);
    if (!job->cubins[i].data) VEC_PUSH(pool, &missed, job->code->units.items[i].bytes);
  }
  const char *arguments[] = {job->ptxas, "-arch", job->architecture, "-o", "/dev/stdout", "-", NULL};
  const text *output = run_processes(pool, arguments, missed.items, missed.count);
  for (size_t i = 0; i < count; i++) {
    if (job->cubins[i].data) continue;
    if (output->length < sizeof(Elf64_Ehdr) || memcmp(output->data, ELFMAG, SELFMAG) != 0)
      arena_fail(pool, TW_INTERNAL_ERROR, "%s wrote no cubin", job->ptxas);
    job->cubins[i] = (byte_span){(const uint8_t *)output->data, output->length};
    if (store) cache_put(store, CACHE_KERNELS, keys[i], &job->cubins[i], 1);
    output++;
  }
}

void add_cubins(ir_context *context, const char *ptxas, const char *architecture, target_code *code) {
  arena *pool = context->arena;
  assembly job = {context, ptxas, architecture, code, ARENA_NEW(pool, byte_span, code->units.count)};
  const tw_status status = arena_try(pool, assemble, &job, NULL);
  arena_check_stop(pool);
  if (status != TW_OK) return;
  target_code both = {.kernels = code->kernels};
  for (size_t i = 0; i < code->units.count; i++) {
    VEC_PUSH(pool, &both.units, code->units.items[i]);
    VEC_PUSH(pool, &both.units, (code_unit){.format = CODE_CUBIN, .bytes = job.cubins[i]});
  }
  VEC_FOR_EACH (kernel, &both.kernels) kernel->unit *= 2;
  *code = both;
}
