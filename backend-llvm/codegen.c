#include "backend-llvm/codegen.h"

#include "backend-llvm/locate.h"
#include "backend-llvm/process.h"
#include "midend/text/text_form.h"
#include "support/build_id.h"
#include "support/cores.h"

#include <stdlib.h>
#include <string.h>

/* Starting a helper costs about as much as compiling a thousand ops. */
enum { MIN_OPS_PER_PART = 2500, MAX_PARTS = 16 };

/* Kernels are numbered through their module. Each is compiled under this name instead, so that its code
 * serves wherever it turns up. A real name that is longer is kept. */
static const char stand_in[] = "tw_kernel_that_gets_its_name_after_code_generation";

typedef struct kernel_job {
  const char *name;
  size_t position, ops;
  text request;
  cache_key key;
  byte_span reply; /* no data until it is known */
} kernel_job;

typedef VEC(kernel_job *) job_list;

/* What one helper compiles. */
typedef struct part {
  job_list jobs;
  size_t ops;
} part;

typedef struct helper_hash {
  arena *pool;
  cache_key *key;
} helper_hash;

static void hash_helper(void *argument) {
  const helper_hash *hash = argument;
  const byte_span helper = file_map(hash->pool, locate_program(hash->pool, HELPER_NAME));
  const byte_span build = file_build_id(helper); /* with LLVM in it, the whole takes long to read */
  const byte_span identity = build.size ? build : helper;
  key_add_bytes(hash->key, identity.data, identity.size);
  key_add_integer(hash->key, (int64_t)helper.size);
}

void llvm_add_helper_to_key(arena *pool, cache_key *key) {
  arena_try(pool, hash_helper, &(helper_hash){pool, key}, NULL);
}

static bool takes_stand_in(const char *name) { return strlen(name) <= strlen(stand_in); }

static kernel_job *create_job(const ir_op *kernel, size_t position) {
  arena *pool = kernel->context->arena;
  kernel_job *job = ARENA_NEW(pool, kernel_job, 1);
  *job =
      (kernel_job){.name = ir_get_string(kernel, KEY_SYM_NAME), .position = position, .request.pool = pool};
  IR_WALK (nested, kernel) job->ops++;
  ir_op renamed = *kernel;
  renamed.attrs = arena_copy(pool, kernel->attrs, (size_t)kernel->attr_count * sizeof *kernel->attrs);
  if (takes_stand_in(job->name)) ir_set_string(&renamed, KEY_SYM_NAME, stand_in);
  ir_print_kernels(&job->request, (const ir_op *[]){&renamed}, 1);
  return job;
}

/* Locations stand at the ends of lines. They are for the helper's errors, and never reach the code. */
static void add_without_locations(cache_key *key, const text *request) {
  const char *at = request->data;
  for (const char *location; (location = strstr(at, " loc(")); at = strchrnul(location, '\n'))
    key_add_bytes(key, at, (size_t)(location - at));
  key_add_string(key, at);
}

/* Returns the jobs that are left to do. */
static job_list look_up(cache *store, const llvm_machine *machine, const job_list *jobs) {
  cache_key common = {0};
  llvm_add_helper_to_key(store->pool, &common);
  const char *const settings[] = {machine->triple, machine->processor, machine->tuning, machine->features};
  for (size_t i = 0; i < COUNT_OF(settings); i++) key_add_string(&common, settings[i]);
  job_list missed = {0};
  VEC_FOR_EACH (each, jobs) {
    kernel_job *job = *each;
    job->key = common;
    add_without_locations(&job->key, &job->request);
    job->reply = cache_find(store, CACHE_KERNELS, job->key);
    if (!job->reply.data) VEC_PUSH(store->pool, &missed, job);
  }
  return missed;
}

static size_t count_parts(const job_list *jobs) {
  size_t ops = 0, count = 1;
  VEC_FOR_EACH (job, jobs) ops += (*job)->ops;
  const size_t cores = (size_t)usable_cores().logical;
  while (count < MAX_PARTS && count < cores && count < jobs->count && (count + 1) * MIN_OPS_PER_PART <= ops)
    count++;
  return count;
}

static int largest_first(const void *left, const void *right) {
  const kernel_job *x = *(kernel_job *const *)left, *y = *(kernel_job *const *)right;
  if (x->ops != y->ops) return x->ops > y->ops ? -1 : 1;
  return (x->position > y->position) - (x->position < y->position);
}

static part *deal_jobs(arena *pool, const job_list *jobs, size_t part_count) {
  part *parts = ARENA_NEW(pool, part, part_count);
  kernel_job **sorted = arena_copy(pool, jobs->items, jobs->count * sizeof(kernel_job *));
  qsort(sorted, jobs->count, sizeof(kernel_job *), largest_first);
  for (size_t j = 0; j < jobs->count; j++) {
    part *lightest = parts;
    for (size_t i = 1; i < part_count; i++)
      if (parts[i].ops < lightest->ops) lightest = &parts[i];
    VEC_PUSH(pool, &lightest->jobs, sorted[j]);
    lightest->ops += sorted[j]->ops;
  }
  return parts;
}

static byte_span join_requests(arena *pool, const job_list *jobs) {
  text joined = {.pool = pool};
  VEC_FOR_EACH (job, jobs) text_append(&joined, (*job)->request.data, (*job)->request.length + 1);
  return (byte_span){(const uint8_t *)joined.data, joined.length};
}

static void split_replies(arena *pool, const text *output, const job_list *jobs) {
  byte_span rest = {(const uint8_t *)output->data, output->length};
  VEC_FOR_EACH (job, jobs) {
    reply_header header = {0};
    if (rest.size >= sizeof header) memcpy(&header, rest.data, sizeof header);
    if (header.code_bytes == 0 || header.code_bytes > rest.size - sizeof header)
      arena_fail(pool, TW_INTERNAL_ERROR, HELPER_NAME " gave an incomplete reply");
    (*job)->reply = (byte_span){rest.data, sizeof header + header.code_bytes};
    rest = (byte_span){rest.data + (*job)->reply.size, rest.size - (*job)->reply.size};
  }
}

static void run_helpers(arena *pool, const llvm_machine *machine, const job_list *jobs) {
  const char *arguments[] = {locate_program(pool, HELPER_NAME),
                             TW_VERSION,
                             machine->triple,
                             machine->processor,
                             machine->tuning,
                             machine->features,
                             NULL};
  const size_t count = count_parts(jobs);
  const part *parts = deal_jobs(pool, jobs, count);
  byte_span *requests = ARENA_NEW(pool, byte_span, count);
  for (size_t i = 0; i < count; i++) requests[i] = join_requests(pool, &parts[i].jobs);
  const text *outputs = run_processes(pool, arguments, requests, count);
  for (size_t i = 0; i < count; i++) split_replies(pool, &outputs[i], &parts[i].jobs);
}

/* In an object the stand-in starts strings in a table, where nothing may move: each is padded at its end. */
static byte_span give_name(arena *pool, byte_span code, code_format format, const char *name) {
  text named = {.pool = pool};
  const char *at = (const char *)code.data, *end = at + code.size;
  for (const char *found; (found = memmem(at, (size_t)(end - at), stand_in, strlen(stand_in)));) {
    text_append(&named, at, (size_t)(found - at));
    text_add(&named, name);
    at = found + strlen(stand_in);
    if (format != CODE_OBJECT) continue;
    const size_t suffix = strnlen(at, (size_t)(end - at));
    text_append(&named, at, suffix);
    at += suffix;
    for (size_t length = strlen(name); length < strlen(stand_in); length++) text_append(&named, "", 1);
  }
  text_append(&named, at, (size_t)(end - at));
  return (byte_span){(const uint8_t *)named.data, named.length};
}

static void add_kernel(arena *pool, const kernel_job *job, code_format format, target_code *code) {
  reply_header header;
  memcpy(&header, job->reply.data, sizeof header);
  byte_span bytes = {job->reply.data + sizeof header, header.code_bytes};
  if (takes_stand_in(job->name)) bytes = give_name(pool, bytes, format, job->name);
  VEC_PUSH(pool, &code->kernels,
           (kernel_entry){.name = job->name, .unit = code->units.count, .shared_bytes = header.shared_bytes});
  VEC_PUSH(pool, &code->units, (code_unit){.format = format, .bytes = bytes});
}

void llvm_generate(const ir_op *module, const llvm_machine *machine, code_format format,
                   target_code *out_code) {
  arena *pool = module->context->arena;
  cache *store = module->context->cache;
  job_list jobs = {0};
  IR_FOR_EACH_OP (op, module->regions[0])
    if (op->opcode == OP_KERNEL) VEC_PUSH(pool, &jobs, create_job(op, jobs.count));
  const job_list missed = store && jobs.count ? look_up(store, machine, &jobs) : jobs;
  if (missed.count) run_helpers(pool, machine, &missed);
  for (size_t i = 0; store && i < missed.count; i++)
    cache_put(store, CACHE_KERNELS, missed.items[i]->key, &missed.items[i]->reply, 1);
  VEC_FOR_EACH (job, &jobs) add_kernel(pool, *job, format, out_code);
}
