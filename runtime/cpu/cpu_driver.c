/* The processor as a device. Its code is mapped from the module, and its commands run as they are given. */
#include "runtime/cpu/cpu_driver.h"

#include "runtime/clock.h"
#include "runtime/cpu/processor.h"
#include "runtime/host_memory.h"

#include <errno.h>
#include <fenv.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct cpu_program {
  const module_code *code;
  char **images; /* per unit; NULL for those that are not images */
  thread_pool *pool;
  size_t max_arguments;
} cpu_program;

typedef struct cpu_queue {
  device_queue base;
  int threads;
  thread_team *team;
  uint64_t *arguments;
  thread_lender *lend; /* or NULL */
  void *lender_state;
} cpu_queue;

void cpu_borrow_threads(device_queue *queue, thread_lender *lend, void *state) {
  ((cpu_queue *)queue)->lend = lend;
  ((cpu_queue *)queue)->lender_state = state;
}

static tw_status count_devices(int *out_count, tw_error *out_error) {
  (void)out_error;
  *out_count = 1;
  return TW_OK;
}

static tw_status open_queue(int index, const tw_session_options *options, device_queue **out_queue,
                            tw_error *out_error) {
  if (options->threads > MAX_THREADS)
    return error_set(out_error, TW_BAD_INPUT, "the thread count is %" PRId64 ", and the limit is %d",
                     options->threads, MAX_THREADS);
  cpu_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return error_out_of_memory(out_error);
  queue->base.index = index;
  queue->threads = (int)options->threads;
  *out_queue = &queue->base;
  return TW_OK;
}

static void close_queue(device_queue *base) {
  cpu_queue *queue = (cpu_queue *)base;
  team_release(queue->team);
  free(queue->arguments);
  free(queue);
}

static void unload_program(device_program *handle) {
  cpu_program *program = (cpu_program *)handle;
  thread_pool_destroy(program->pool);
  for (uint32_t i = 0; program->images && i < program->code->unit_count; i++)
    if (program->images[i]) munmap(program->images[i], program->code->units[i].size);
  free(program->images);
  free(program);
}

/* Under PR_SET_MDWE, memory cannot become executable, but a file can be mapped so from the start. */
static bool map_through_file(const module_unit *unit, char *image) {
  const int file = memfd_create("tilewright-kernels", MFD_CLOEXEC);
  if (file < 0) return false;
  const bool is_mapped =
      write(file, unit->data, unit->size) == (ssize_t)unit->size &&
      mmap(image, unit->size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
  const int cause = errno;
  close(file);
  errno = cause;
  return is_mapped;
}

/* A copy, so that a module may come from memory or from a file system that forbids execution. */
static tw_status map_image(const module_unit *unit, char **out_image, tw_error *out_error) {
  char *image =
      mmap(NULL, unit->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (image == MAP_FAILED) return error_out_of_memory(out_error);
  *out_image = memcpy(image, unit->data, unit->size);
  __builtin___clear_cache(image, image + unit->size);
  if (mprotect(image, unit->size, PROT_READ | PROT_EXEC) && !map_through_file(unit, image))
    return error_set(out_error, TW_NO_DEVICE, "cannot make the module's code executable: %s",
                     strerror(errno));
  return TW_OK;
}

static tw_status load_program(device_queue *queue, const module_code *code, device_program **out_program,
                              tw_error *out_error) {
  (void)queue;
  cpu_program *program = calloc(1, sizeof *program);
  if (!program) return error_out_of_memory(out_error);
  *out_program = (device_program *)program;
  program->code = code;
  if (!NEW_ARRAY(program->images, code->unit_count)) return error_out_of_memory(out_error);
  for (uint32_t i = 0; i < code->unit_count; i++)
    if (code->units[i].format == UNIT_IMAGE && code->units[i].size)
      RETURN_IF_FAILED(map_image(&code->units[i], &program->images[i], out_error));
  uint64_t scratch_bytes = 0;
  for (const module_kernel *kernel = code->kernels; kernel < code->kernels + code->kernel_count; kernel++) {
    if (!program->images[kernel->unit])
      return error_set(out_error, TW_BAD_INPUT, "the module is damaged: a kernel has no machine code");
    size_t arguments = (size_t)kernel->buffer_count + kernel->scalar_count;
    if (arguments > program->max_arguments) program->max_arguments = arguments;
    if (kernel->shared_bytes > scratch_bytes) scratch_bytes = kernel->shared_bytes;
  }
  program->pool = thread_pool_create(scratch_bytes);
  return program->pool ? TW_OK : error_out_of_memory(out_error);
}

static char *address_of(device_buffer buffer) { return (char *)buffer.handle + buffer.offset; }

static tw_status write_buffer(device_queue *queue, device_buffer to, const void *from, uint64_t size,
                              tw_error *out_error) {
  (void)queue, (void)out_error;
  memmove(address_of(to), from, size);
  return TW_OK;
}

static tw_status read_buffer(device_queue *queue, void *to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  return write_buffer(queue, (device_buffer){.handle = to}, address_of(from), size, out_error);
}

static tw_status copy_buffer(device_queue *queue, device_buffer to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  return write_buffer(queue, to, address_of(from), size, out_error);
}

static void run_command(cpu_queue *queue, const cpu_program *program, const device_command *command,
                        const atomic_uchar *stop) {
  if (command->kind == COMMAND_COPY) {
    memmove(address_of(command->buffers[1]), address_of(command->buffers[0]), command->count);
    return;
  }
  const module_kernel *kernel = &program->code->kernels[command->kernel];
  uint64_t *argument = queue->arguments;
  for (uint32_t i = 0; i < kernel->buffer_count; i++)
    *argument++ = (uintptr_t)address_of(command->buffers[i]);
  for (uint32_t i = 0; i < kernel->scalar_count; i++) *argument++ = (uint64_t)command->scalars[i];
  if (kernel->takes_stop_flag) argument[-1] = (uintptr_t)stop - (uintptr_t)&argument[-1];
  cpu_kernel *entry = (cpu_kernel *)(void *)(program->images[kernel->unit] + kernel->offset);
  team_launch(queue->team, entry, queue->arguments, command->count, stop);
}

typedef struct list_run {
  cpu_queue *queue;
  const cpu_program *program;
  const command_list *list;
  double *milliseconds;
} list_run;

static void run_commands(void *state) {
  const list_run *r = state;
  /* The caller's rounding mode or flushing to zero would make its workgroups differ from the workers'. */
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  for (size_t i = 0; i < r->list->count && !*r->list->stop; i++) {
    const uint64_t start = r->milliseconds ? monotonic_nanoseconds() : 0;
    run_command(r->queue, r->program, &r->list->commands[i], r->list->stop);
    if (r->milliseconds) r->milliseconds[i] = (double)(monotonic_nanoseconds() - start) / 1e6;
  }
  fesetenv(&callers);
}

static bool has_work_to_share(const command_list *list) {
  for (size_t i = 0; i < list->count; i++)
    if (list->commands[i].kind == COMMAND_LAUNCH && list->commands[i].count > 1) return true;
  return false;
}

static tw_status run(device_queue *base, device_program *handle, const command_list *list,
                     double *out_milliseconds, tw_error *out_error) {
  cpu_queue *queue = (cpu_queue *)base;
  const cpu_program *program = (const cpu_program *)handle;
  if (!queue->team) queue->team = team_acquire(program->pool, queue->threads);
  if (!queue->arguments) NEW_ARRAY(queue->arguments, program->max_arguments);
  if (!queue->team || !queue->arguments) return error_out_of_memory(out_error);
  list_run r = {.queue = queue, .program = program, .list = list};
  r.milliseconds = out_milliseconds;
  if (!queue->lend) {
    team_begin_run(queue->team);
    run_commands(&r);
    team_end_run(queue->team);
  } else if (!has_work_to_share(list)) {
    run_commands(&r);
  } else if (!team_run_with_guests(queue->team, queue->lend, queue->lender_state, run_commands, &r)) {
    return error_out_of_memory(out_error);
  }
  return TW_OK;
}

static tw_status finish(device_queue *queue, tw_error *out_error) {
  (void)queue, (void)out_error;
  return TW_OK;
}

const device_driver cpu_driver = {
    .kind = "cpu",
    .uses_host_memory = true,
    .handles_are_addresses = true,
    .alignment = 1,
    .count_devices = count_devices,
    .describe = describe_processor,
    .rate_target = rate_processor_target,
    .open_queue = open_queue,
    .close_queue = close_queue,
    .load_program = load_program,
    .unload_program = unload_program,
    .write = write_buffer,
    .read = read_buffer,
    .copy = copy_buffer,
    .run = run,
    .finish = finish,
};
