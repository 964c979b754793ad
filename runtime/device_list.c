#include "runtime/device_list.h"

#include "runtime/introspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const device_driver *const drivers[] = {&cpu_driver, &cuda_driver, &opencl_driver, &vulkan_driver,
                                               NULL};

/* Its second and third items change places where no OpenCL GPU has matrix instructions for us. */
static const char usual_list[] = "cuda,opencl:gpu,vulkan:gpu,cpu",
                  vulkan_first[] = "vulkan:gpu,opencl:gpu,cpu";

#define NONE_USABLE "no usable device: "

typedef struct list_item {
  char text[32];
  const device_driver *driver;
  bool wants_gpu;
  int ordinal; /* -1 for any */
} list_item;

typedef struct device_walk {
  const tw_session_options *options;
  const device_visitor *visitor;
  tw_error *skipped; /* its status is that of the most telling failure */
  tw_error failure;
  bool is_usual;
} device_walk;

static bool skip_prefix(const char **at, const char *prefix) {
  if (strncmp(*at, prefix, strlen(prefix)) != 0) return false;
  *at += strlen(prefix);
  return true;
}

/* Moves `*list` to the next item, or to NULL after the last. */
static bool parse_item(const char **list, list_item *out_item) {
  *list += strspn(*list, " ");
  size_t length = strcspn(*list, ",");
  *out_item = (list_item){.ordinal = -1};
  snprintf(out_item->text, sizeof out_item->text, "%.*s", (int)length, *list);
  *list = (*list)[length] ? *list + length + 1 : NULL;
  const char *at = out_item->text;
  for (const device_driver *const *driver = drivers; *driver && !out_item->driver; driver++)
    if (skip_prefix(&at, (*driver)->kind)) out_item->driver = *driver;
  if (!out_item->driver) return false;
  out_item->wants_gpu =
      out_item->driver != &cpu_driver && out_item->driver != &cuda_driver && skip_prefix(&at, ":gpu");
  if (!*at) return true;
  if (out_item->driver == &cpu_driver || !skip_prefix(&at, ":")) return false;
  size_t digits = strspn(at, "0123456789");
  if (!digits || digits > 6 || at[digits]) return false;
  out_item->ordinal = (int)strtol(at, NULL, 10);
  return true;
}

static tw_status resolve_list(const char *given, const char **out_list, tw_error *out_error) {
  bool is_auto = !given || strcmp(given, "auto") == 0;
  const char *list = is_auto ? getenv("TILEWRIGHT_DEVICE") : given;
  if (is_auto && (!list || !*list || strcmp(list, "auto") == 0)) list = usual_list;
  *out_list = list;
  for (list_item item; list;)
    if (!parse_item(&list, &item))
      return error_set(
          out_error, TW_BAD_INPUT,
          "unknown device '%s'%s; use auto, cpu, cuda[:N], opencl[:N], opencl:gpu[:N], vulkan[:N], "
          "vulkan:gpu[:N] or a list",
          item.text, is_auto ? " in TILEWRIGHT_DEVICE" : "");
  return TW_OK;
}

static void describe_device(const device_driver *driver, int index, device_info *out_info) {
  *out_info = (device_info){0};
  driver->describe(index, out_info);
  snprintf(out_info->id, sizeof out_info->id, driver == &cpu_driver ? "%s" : "%s:%d", driver->kind, index);
}

static tw_status note_skipped(device_walk *walk, const char *id, tw_status status) {
  if (status == TW_OK || status == TW_BAD_INPUT) return status;
  char *lines = walk->skipped->message;
  size_t length = strlen(lines);
  for (char *newline = walk->failure.message; (newline = strchr(newline, '\n'));) *newline = ' ';
  snprintf(lines + length, TW_MAX_MESSAGE - length, "%s: %.600s\n", id, walk->failure.message);
  if (status == TW_OUT_OF_MEMORY || status == TW_DEVICE_LOST) walk->skipped->status = status;
  return status;
}

/* A caller's OpenCL queue leaves no choice among that driver's devices. */
static tw_status index_of_callers_queue(device_walk *walk, const device_driver *driver, int *out_index) {
  *out_index = -1;
  if (!walk->options->opencl_queue || strcmp(driver->kind, "opencl") != 0) return TW_OK;
  device_queue *queue = NULL;
  RETURN_IF_FAILED(driver->open_queue(-1, walk->options, &queue, &walk->failure));
  *out_index = queue->index;
  driver->close_queue(queue);
  return TW_OK;
}

static tw_status visit_item(device_walk *walk, const list_item *item) {
  const device_visitor *visitor = walk->visitor;
  int count = 0, matches = 0, only = -1;
  tw_status status = TW_OK;
  if (visitor->accepts_kind)
    status = visitor->accepts_kind(visitor->state, item->driver->kind, &walk->failure);
  if (status == TW_OK) status = item->driver->count_devices(&count, &walk->failure);
  if (status == TW_OK) status = index_of_callers_queue(walk, item->driver, &only);
  RETURN_IF_FAILED(note_skipped(walk, item->text, status));
  for (int index = 0; index < count; index++) {
    device_info info;
    describe_device(item->driver, index, &info);
    if (item->wants_gpu && !info.is_gpu) continue;
    if (matches++ != item->ordinal && item->ordinal >= 0) continue;
    if (only >= 0 && index != only) continue;
    if (walk->is_usual && info.is_left_to_lists && !*info.problem)
      snprintf(info.problem, sizeof info.problem, "it is not a discrete card, so it is used only when named");
    status = *info.problem ? error_set(&walk->failure, TW_NO_DEVICE, "%s", info.problem)
                           : visitor->try_device(visitor->state, item->driver, index, &info, &walk->failure);
    if (note_skipped(walk, info.id, status) == TW_OK || status == TW_BAD_INPUT) return status;
  }
  if (status != TW_OK) return status;
  if (only >= 0)
    error_set(&walk->failure, TW_NO_DEVICE, "the caller's queue is on another device, opencl:%d", only);
  else if (matches)
    error_set(&walk->failure, TW_NO_DEVICE, "there is no such device; %d found, numbered from 0", matches);
  else
    error_set(&walk->failure, TW_NO_DEVICE, "no %s was found", item->wants_gpu ? "GPU" : "device");
  return note_skipped(walk, item->text, TW_NO_DEVICE);
}

static tw_status fail_with_skipped(const tw_error *skipped, tw_error *out_error) {
  char reasons[TW_MAX_MESSAGE];
  size_t length = 0;
  for (const char *at = skipped->message; *at && length + 3 < sizeof reasons; at++) {
    if (*at == '\n' && at[1]) reasons[length++] = ';';
    if (*at != '\n' || at[1]) reasons[length++] = (char)(*at == '\n' ? ' ' : *at);
  }
  return error_set(out_error, skipped->status, NONE_USABLE "%.*s", (int)length, reasons);
}

static bool is_accepted(device_walk *walk, const device_driver *driver) {
  const device_visitor *visitor = walk->visitor;
  return !visitor->accepts_kind ||
         visitor->accepts_kind(visitor->state, driver->kind, &walk->failure) == TW_OK;
}

static bool prefers_vulkan(device_walk *walk) {
  int count = 0;
  if (walk->options->opencl_queue || !is_accepted(walk, &vulkan_driver) ||
      !is_accepted(walk, &opencl_driver) || opencl_driver.count_devices(&count, &walk->failure) != TW_OK)
    return false;
  for (int index = 0; index < count; index++) {
    device_info info;
    describe_device(&opencl_driver, index, &info);
    if (info.is_gpu && !*info.problem && info.features & FEATURE_MATRICES) return false;
  }
  return true;
}

tw_status choose_device(const tw_session_options *options, const device_visitor *visitor,
                        tw_error *out_skipped, tw_error *out_error) {
  const char *list = NULL;
  error_set(out_skipped, TW_NO_DEVICE, "%s", "");
  RETURN_IF_FAILED(resolve_list(options->device, &list, out_error));
  device_walk walk = {
      .options = options, .visitor = visitor, .skipped = out_skipped, .is_usual = list == usual_list};
  for (list_item item; list && parse_item(&list, &item);) {
    tw_status status = visit_item(&walk, &item);
    if (status == TW_OK) return TW_OK;
    if (status == TW_BAD_INPUT) return error_set(out_error, status, "%s", walk.failure.message);
    if (walk.is_usual && item.driver == &cuda_driver && prefers_vulkan(&walk)) list = vulkan_first;
  }
  return fail_with_skipped(out_skipped, out_error);
}

typedef struct device_search {
  const char *refusals; /* those that are left */
  device_info *found;
} device_search;

static tw_status take_unless_refused(void *state, const device_driver *driver, int index,
                                     const device_info *info, tw_error *out_error) {
  (void)driver, (void)index;
  device_search *search = state;
  const char *reason = search->refusals, *end = strchr(reason, '\n');
  if (!end) {
    *search->found = *info;
    return TW_OK;
  }
  search->refusals = end + 1;
  return error_set(out_error, TW_NO_DEVICE, "%.*s", (int)(end - reason), reason);
}

tw_status find_device(const char *list, device_info *out_device, tw_error *out_skipped, tw_error *out_error) {
  return find_later_device(list, "", out_device, out_skipped, out_error);
}

tw_status find_later_device(const char *list, const char *refusals, device_info *out_device,
                            tw_error *out_skipped, tw_error *out_error) {
  tw_error skipped;
  const device_visitor visitor = {.try_device = take_unless_refused,
                                  .state = &(device_search){refusals, out_device}};
  return choose_device(&(tw_session_options){.device = list}, &visitor, out_skipped ? out_skipped : &skipped,
                       out_error);
}

const char *refusal_reason(const device_info *device, const tw_error *failure) {
  const char *at = failure->message;
  return skip_prefix(&at, NONE_USABLE) && skip_prefix(&at, device->id) && skip_prefix(&at, ": ")
             ? at
             : failure->message;
}

size_t list_devices(device_info *out_devices, size_t capacity) {
  size_t listed = 0;
  for (const device_driver *const *driver = drivers; *driver && listed < capacity; driver++) {
    tw_error failure = {.message = "no device was found"};
    int count = 0;
    if ((*driver)->count_devices(&count, &failure) != TW_OK || !count) {
      device_info *absent = &out_devices[listed++];
      *absent = (device_info){0};
      snprintf(absent->id, sizeof absent->id, "%s", (*driver)->kind);
      snprintf(absent->problem, sizeof absent->problem, "%.*s", (int)sizeof absent->problem - 1,
               failure.message);
      continue;
    }
    for (int index = 0; index < count && listed < capacity; index++)
      describe_device(*driver, index, &out_devices[listed++]);
  }
  return listed;
}
