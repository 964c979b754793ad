/* A child's stdin is a socket: sending to one can be told not to raise SIGPIPE, and a library must not change
 * its host's signal handling. Its stdout is a pipe, which it can also open as /dev/stdout. */
#include "backend-llvm/process.h"

#include "support/cores.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNEL_INPUT = STDIN_FILENO, CHANNEL_OUTPUT, CHANNEL_ERRORS, CHANNEL_COUNT };
enum { STOP_CHECK_MS = 50, MAX_WATCHED = 256 /* poll takes no more ends than a process may open */ };

typedef struct child {
  pid_t id;                 /* 0 unless it is still to be waited for */
  struct pollfd *ends;      /* ours, one per channel; -1 where closed */
  int given[CHANNEL_COUNT]; /* its ends, until it has started */
  byte_span unsent;
  text *output, errors;
} child;

typedef struct process_group {
  arena *pool;
  const char *const *arguments;
  child *children;
  struct pollfd *ends;
  size_t count;
} process_group;

static _Noreturn void fail_system(const process_group *group, int error) {
  arena_fail(group->pool, error == ENOMEM ? TW_OUT_OF_MEMORY : TW_IO_ERROR, "cannot run %s: %s",
             group->arguments[0], strerror(error));
}

static void close_descriptor(int *descriptor) {
  if (*descriptor >= 0) close(*descriptor);
  *descriptor = -1;
}

static void open_channel(const process_group *group, child *process, int channel) {
  int pair[2];
  const bool is_input = channel == CHANNEL_INPUT;
  if ((is_input ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) : pipe2(pair, O_CLOEXEC)) != 0)
    fail_system(group, errno);
  process->ends[channel] = (struct pollfd){.fd = pair[0], .events = is_input ? POLLOUT : POLLIN};
  /* In a host that has closed its standard streams, the pair may have taken their numbers. */
  process->given[channel] = fcntl(pair[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  int error = errno;
  close(pair[1]);
  if (process->given[channel] < 0) fail_system(group, error);
}

static void start(const process_group *group, child *process) {
  for (int channel = 0; channel < CHANNEL_COUNT; channel++) open_channel(group, process, channel);
  posix_spawn_file_actions_t actions;
  int error = posix_spawn_file_actions_init(&actions);
  if (error) fail_system(group, error);
  for (int channel = 0; channel < CHANNEL_COUNT && !error; channel++)
    error = posix_spawn_file_actions_adddup2(&actions, process->given[channel], channel);
  pid_t id = 0;
  if (!error)
    error = posix_spawn(&id, group->arguments[0], &actions, NULL, (char *const *)group->arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error) fail_system(group, error);
  process->id = id;
  for (int channel = 0; channel < CHANNEL_COUNT; channel++) close_descriptor(&process->given[channel]);
}

static bool should_retry(void) { return errno == EINTR || errno == EAGAIN; }

static void feed(child *process) {
  struct pollfd *end = &process->ends[CHANNEL_INPUT];
  ssize_t sent = send(end->fd, process->unsent.data, process->unsent.size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && should_retry()) return;
  if (sent >= 0)
    process->unsent = (byte_span){process->unsent.data + sent, process->unsent.size - (size_t)sent};
  /* A child that has stopped reading explains itself when it ends. */
  if (sent < 0 || process->unsent.size == 0) {
    shutdown(end->fd, SHUT_WR);
    close_descriptor(&end->fd);
  }
}

static void drain(struct pollfd *end, text *into) {
  if (!end->revents) return;
  char buffer[16384];
  ssize_t received = read(end->fd, buffer, sizeof buffer);
  if (received > 0)
    text_append(into, buffer, (size_t)received);
  else if (received == 0 || !should_retry())
    close_descriptor(&end->fd);
}

/* A host that ignores SIGCHLD, or reaps every child itself, leaves no status. That counts as success, and
 * the caller's check of the output decides. */
static int reap(child *process) {
  int status = 0;
  while (waitpid(process->id, &status, 0) < 0 && errno == EINTR) continue;
  process->id = 0;
  return status;
}

static void finish(const process_group *group, child *process) {
  int status = reap(process);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return;
  const char *how = WIFEXITED(status)
                        ? arena_format(group->pool, "exited with status %d", WEXITSTATUS(status))
                        : arena_format(group->pool, "was ended by signal %d", WTERMSIG(status));
  const char *errors = text_string(&process->errors);
  size_t length = strnlen(errors, TW_MAX_MESSAGE);
  while (length > 0 && errors[length - 1] == '\n') length--;
  arena_fail(group->pool, TW_INTERNAL_ERROR, "%s %s%s%.*s", group->arguments[0], how, length ? ": " : "",
             (int)length, errors);
}

/* Returns whether the child has ended. */
static bool serve(const process_group *group, child *process) {
  if (process->ends[CHANNEL_INPUT].revents) feed(process);
  drain(&process->ends[CHANNEL_OUTPUT], process->output);
  drain(&process->ends[CHANNEL_ERRORS], &process->errors);
  if (process->ends[CHANNEL_OUTPUT].fd >= 0 || process->ends[CHANNEL_ERRORS].fd >= 0) return false;
  close_descriptor(&process->ends[CHANNEL_INPUT].fd);
  finish(group, process);
  return true;
}

static void run_group(void *argument) {
  const process_group *group = argument;
  size_t cores = (size_t)usable_cores().logical, started = 0, finished = 0, oldest = 0;
  while (finished < group->count) {
    while (oldest < started && !group->children[oldest].id) oldest++;
    while (started < group->count && started - finished < cores && started - oldest < MAX_WATCHED)
      start(group, &group->children[started++]);
    arena_check_stop(group->pool);
    if (poll(group->children[oldest].ends, (started - oldest) * CHANNEL_COUNT, STOP_CHECK_MS) < 0) {
      if (should_retry()) continue;
      fail_system(group, errno);
    }
    for (size_t i = oldest; i < started; i++)
      if (group->children[i].id && serve(group, &group->children[i])) finished++;
  }
}

static void abandon(child *process) {
  if (process->id) {
    /* The id is ours to signal only while the child has not been reaped. */
    if (waitpid(process->id, NULL, WNOHANG) == 0 && kill(process->id, SIGKILL) == 0) reap(process);
  }
  for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
    close_descriptor(&process->ends[channel].fd);
    close_descriptor(&process->given[channel]);
  }
}

const text *run_processes(arena *pool, const char *const *arguments, const byte_span *inputs, size_t count) {
  process_group group = {.pool = pool, .arguments = arguments, .count = count};
  group.children = ARENA_NEW(pool, child, count);
  group.ends = ARENA_NEW(pool, struct pollfd, count * CHANNEL_COUNT);
  text *outputs = ARENA_NEW(pool, text, count);
  for (size_t i = 0; i < count; i++) {
    child *process = &group.children[i];
    *process = (child){.ends = &group.ends[i * CHANNEL_COUNT], .unsent = inputs[i], .output = &outputs[i]};
    outputs[i].pool = process->errors.pool = pool;
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
      process->ends[channel].fd = process->given[channel] = -1;
  }
  tw_error error;
  if (arena_try(pool, run_group, &group, &error) == TW_OK) return outputs;
  for (size_t i = 0; i < count; i++) abandon(&group.children[i]);
  arena_fail(pool, error.status, "%s", error.message);
}
