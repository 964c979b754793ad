#include "driver/compile/callbacks.h"

typedef struct notice {
  const tw_compile_options *given;
  void (*explain)(const char *text, void *data); /* NULL for progress */
  const char *text;
  double done;
} notice;

static void deliver(void *argument) {
  const notice *told = argument;
  if (told->explain)
    told->explain(told->text, told->given->explain_data);
  else
    told->given->progress(told->text, told->done, told->given->progress_data);
}

static void relay_progress(const char *stage, double done, void *data) {
  const callback_relay *relay = data;
  call_on_callers_stack(relay->stack, deliver, &(notice){&relay->given, NULL, stage, done});
}

static void relay_copies(const char *text, void *data) {
  const callback_relay *relay = data;
  call_on_callers_stack(relay->stack, deliver,
                        &(notice){&relay->given, relay->given.explain_copies, text, 0});
}

static void relay_memory(const char *text, void *data) {
  const callback_relay *relay = data;
  call_on_callers_stack(relay->stack, deliver,
                        &(notice){&relay->given, relay->given.explain_memory, text, 0});
}

void relay_callbacks(tw_compile_options *options, callback_relay *out_relay) {
  out_relay->given = *options;
  options->progress_data = options->explain_data = out_relay;
  if (options->progress) options->progress = relay_progress;
  if (options->explain_copies) options->explain_copies = relay_copies;
  if (options->explain_memory) options->explain_memory = relay_memory;
}
