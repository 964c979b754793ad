#include "runtime/session/session.h"

#include "runtime/cpu/cpu_driver.h"
#include "runtime/device_list.h"
#include "runtime/host_memory.h"
#include "runtime/options.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct session_request {
  tw_session *session;
  tw_session_options options;
} session_request;

static tw_status has_target_of_kind(void *state, const char *kind, tw_error *out_error) {
  const tw_module *module = ((session_request *)state)->session->module;
  for (uint32_t i = 0; i < module->plan_count; i++)
    if (strcmp(module->plans[i].device, kind) == 0) return TW_OK;
  return error_set(out_error, TW_NO_DEVICE, "the module has no code for it; compile with --target %s", kind);
}

/* The best plan that rates below `*rating`, which becomes its own. */
static const launch_plan *choose_plan(const tw_module *module, const device_driver *driver,
                                      const device_info *info, int *rating, tw_error *out_error) {
  const launch_plan *best = NULL;
  const int ceiling = *rating;
  *rating = 0;
  for (const launch_plan *plan = module->plans; plan < module->plans + module->plan_count; plan++) {
    const int own =
        strcmp(plan->device, driver->kind) == 0 ? driver->rate_target(info, plan->code.target, out_error) : 0;
    if (own <= *rating || own >= ceiling) continue;
    best = plan;
    *rating = own;
  }
  return best;
}

static void note_refused_plan(tw_session *session, const device_info *info, const launch_plan *plan,
                              tw_error *cause) {
  char *lines = session->skipped.message;
  const size_t length = strlen(lines);
  for (char *newline = cause->message; (newline = strchr(newline, '\n'));) *newline = ' ';
  snprintf(lines + length, TW_MAX_MESSAGE - length, "%s: its %.24s code: %.300s\n", info->id,
           plan->code.target, cause->message);
}

/* Replaces `*queue`, since an earlier plan's trial may have lost the device. It is NULL if none opens. */
static tw_status try_plan(const session_request *request, const device_driver *driver, int index,
                          const device_info *info, const launch_plan *plan, device_queue **queue,
                          tw_error *out_error) {
  tw_session *session = request->session;
  device_queue *earlier = *queue;
  *queue = NULL;
  const tw_status status = driver->open_queue(index, &request->options, queue, out_error);
  if (earlier) driver->close_queue(earlier);
  RETURN_IF_FAILED(status);
  memory_need run = {0};
  if (driver->free_bytes) RETURN_IF_FAILED(find_least_memory(session->module, plan, &run, out_error));
  return find_or_load_program(session->module, plan, driver, info, *queue, run, &session->loaded, out_error);
}

static tw_status attach_device(void *state, const device_driver *driver, int index, const device_info *info,
                               tw_error *out_error) {
  const session_request *request = state;
  tw_session *session = request->session;
  int rating = INT_MAX;
  const launch_plan *plan = choose_plan(session->module, driver, info, &rating, out_error);
  if (!plan) return TW_NO_DEVICE;
  device_queue *queue = NULL;
  tw_status status;
  while ((status = try_plan(request, driver, index, info, plan, &queue, out_error)) == TW_NO_DEVICE &&
         queue) {
    tw_error unrated;
    const launch_plan *next = choose_plan(session->module, driver, info, &rating, &unrated);
    if (!next) break;
    note_refused_plan(session, info, plan, out_error);
    plan = next;
  }
  if (status != TW_OK) {
    if (queue) driver->close_queue(queue);
    return status;
  }
  session->driver = driver;
  session->info = *info;
  session->queue = queue;
  return TW_OK;
}

static tw_status set_up(tw_session *session, const tw_session_options *options, tw_error *out_error) {
  session_request request = {.session = session};
  RETURN_IF_FAILED(copy_options(options, &request.options, sizeof request.options, out_error));
  if (request.options.threads < 0)
    return error_set(out_error, TW_BAD_INPUT, "the thread count is %" PRId64 ": it cannot be negative",
                     request.options.threads);
  RETURN_IF_FAILED(secure_module(session->module, out_error));
  const device_visitor visitor = {has_target_of_kind, attach_device, &request};
  RETURN_IF_FAILED(choose_device(&request.options, &visitor, &session->skipped, out_error));
  const model_interface *interface = &session->module->interface;
  if (!NEW_ARRAY(session->dims, interface->dim_count) || !NEW_ARRAY(session->given, interface->input_count) ||
      !NEW_ARRAY(session->inputs, interface->input_count) ||
      !NEW_ARRAY(session->outputs, interface->output_count) ||
      !NEW_ARRAY(session->arenas, session->loaded->plan->arena_count) ||
      !NEW_ARRAY(session->split_arenas, session->loaded->plan->arena_count))
    return error_out_of_memory(out_error);
  session->status_word = -1;
  session->seed = request.options.seed;
  session->grows_caches = session->overwrites_caches = request.options.in_place_caches;
  const launch_plan *plan = session->loaded->plan;
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    if (step->tag == RECORD_GROW) session->inputs[step->past].growth = step;
  if (session->driver->status_word)
    session->shared_status_word = session->driver->status_word(session->queue);
  return binding_create(session->module, session->loaded, &session->binding, out_error);
}

tw_status tw_session_create(tw_module *module, const tw_session_options *options, tw_session **out_session,
                            tw_error *out_error) {
  if (out_session) *out_session = NULL;
  if (!module || !out_session)
    return error_set(out_error, TW_BAD_INPUT, "cannot create a session: an argument is NULL");
  tw_session *session = calloc(1, sizeof *session);
  if (!session) return error_out_of_memory(out_error);
  atomic_fetch_add(&module->references, 1);
  session->module = module;
  tw_status status = set_up(session, options, out_error);
  if (status == TW_OK)
    *out_session = session;
  else
    tw_session_close(session);
  return status;
}

static void release_memory(tw_session *session) {
  const model_interface *interface = &session->module->interface;
  for (uint32_t i = 0; session->inputs && i < interface->input_count; i++) {
    release_block(session, &session->inputs[i].staged);
    release_block(session, &session->inputs[i].packed);
  }
  for (uint32_t i = 0; session->outputs && i < interface->output_count; i++) {
    release_block(session, &session->outputs[i].staged);
    release_block(session, &session->outputs[i].owned[0]);
    release_block(session, &session->outputs[i].owned[1]);
    release_block(session, &session->outputs[i].cache.block);
  }
  for (uint32_t i = 0; session->arenas && i < session->loaded->plan->arena_count; i++)
    release_block(session, &session->arenas[i]);
  for (uint32_t i = 0; session->split_arenas && i < session->loaded->plan->arena_count; i++)
    release_split_arena(session, i);
  release_block(session, &session->status_block);
  release_block(session, &session->read_block);
  release_block(session, &session->key_block);
}

void tw_session_close(tw_session *session) {
  if (!session) return;
  if (session->queue) session->driver->close_queue(session->queue);
  release_memory(session);
  binding_free(&session->binding);
  free(session->dims);
  free(session->given);
  free(session->inputs);
  free(session->outputs);
  free(session->arenas);
  free(session->split_arenas);
  free(session->milliseconds);
  free(session->profile);
  free(session->profile_of_step);
  tw_module_close(session->module);
  free(session);
}

const char *tw_session_device(const tw_session *session) { return session ? session->info.id : ""; }

const char *tw_session_skipped_devices(const tw_session *session) {
  return session ? session->skipped.message : "";
}

const char *tw_session_error(const tw_session *session) {
  return session ? session->error.message : "the session is NULL";
}

void session_set_host(tw_session *session, const session_host *host) {
  session->host = host;
  if (session->driver == &cpu_driver) cpu_borrow_threads(session->queue, host->lend_threads, host->state);
}

void session_add_skipped(tw_session *session, const char *lines) {
  const tw_error later = session->skipped;
  error_set(&session->skipped, later.status, "%s%s", lines, later.message);
}

const device_info *session_device_info(const tw_session *session) { return &session->info; }

const char *session_target(const tw_session *session) { return session->loaded->plan->code.target; }

bool session_has_flow(const tw_session *session) { return session->loaded->plan->has_flow; }
