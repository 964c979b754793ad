/* Finds the first kernel whose result is wrong, in the build that failed and with nothing switched off.
 *
 * The module's notes name the node whose result each written buffer holds. Passes fuse nodes and reorder
 * axes, but what they leave in memory is still one of that node's tensors in some layout, so a fault in any
 * pass shows. A buffer that a pass invented, such as a Winograd transform, has no such counterpart, and is
 * judged through the kernel that reads it. */
#include "runtime/dtype.h"
#include "runtime/introspect.h"
#include "tools/model/module_notes.h"
#include "tools/verify/searches.h"

#include <string.h>

enum { MAX_UNCHECKED = 8 };

/* Dispatches whose results could not be vouched for, since the last that could. */
typedef struct unchecked {
  int count;
  int64_t dispatches[MAX_UNCHECKED];
} unchecked;

typedef struct departure {
  kernel_check check;
  unchecked before;
  bool is_absorbed, spreads; /* a kernel that depends on it was right; one was wrong */
} departure;

/* What is known of the present contents of a buffer. */
typedef struct history {
  departure *fault;
  unchecked before;
} history;

typedef struct tracker {
  judge *owner;
  arena *pool;
  const target_notes *notes;
  bool lists_all;
  verification *found;
  history *buffers;
  bool *is_in_doubt;    /* per dispatch: no kernel that is right has read its interim result */
  size_t *turns;        /* how often each dispatch has run */
  kernel_check *latest; /* per dispatch */
  VEC(departure *) departures;
  VEC(uint8_t) bytes;
  tw_session *session;
  const observed_step *step;
} tracker;

static void add_unchecked(unchecked *list, int64_t dispatch) {
  for (int i = 0; i < list->count; i++)
    if (list->dispatches[i] == dispatch) return;
  if (list->count < MAX_UNCHECKED) list->dispatches[list->count++] = dispatch;
}

static history history_of_operands(const tracker *t, const dispatch_note *note) {
  history joined = {0};
  VEC_FOR_EACH (buffer, &note->buffers) {
    const history *own = &t->buffers[*buffer];
    if (own->fault && (!joined.fault || own->fault->check.dispatch < joined.fault->check.dispatch))
      joined.fault = own->fault;
    for (int i = 0; i < own->before.count; i++) add_unchecked(&joined.before, own->before.dispatches[i]);
  }
  return joined;
}

static int32_t dtype_of_buffer(const char *type) {
  for (ir_element element = 0; element < ELEMENT_COUNT; element++) {
    const size_t length = strlen(element_name(element));
    if (strncmp(type, element_name(element), length) == 0 && type[length] == '[')
      return dtype_of_element(element);
  }
  return 0;
}

static bool could_hold(const tw_tensor *written, size_t bytes, const tw_tensor *tensor) {
  return (tensor_is_float(written) ? tensor_is_float(tensor) : written->dtype == tensor->dtype) &&
         tensor_element_count(tensor) * tensor_dtype_bytes(written->dtype) == bytes;
}

static bool is_closer(const difference *found, const difference *other) {
  return found->wrong != other->wrong ? found->wrong < other->wrong : found->typical < other->typical;
}

static bool is_output(const ir_value *value) {
  IR_FOR_EACH_USE (use, value)
    if (use->op->opcode == OP_RETURN) return true;
  return false;
}

/* A layout may exchange two axes of one size, but so may a fault, and the values cannot tell which. */
static bool exchanges_equal_axes(const tw_tensor *tensor) {
  for (int inner = 0; inner < tensor->rank; inner++)
    for (int outer = 0; outer < inner; outer++)
      if (tensor->shape[outer] == tensor->shape[inner] && tensor->strides[outer] < tensor->strides[inner])
        return true;
  return false;
}

static void flip_signs(const tw_tensor *bytes) {
  for (size_t i = tensor_element_count(bytes); i-- > 0;) ((uint8_t *)bytes->data)[i] ^= 0x80;
}

/* Bytes may be stored with their top bits flipped (byte_signs.h). Returns whether they fit better so, and
 * then leaves them flipped back, with the layout that goes with that. */
static bool undo_flipped_signs(tw_tensor *written, const tw_tensor *expected, int64_t *strides) {
  const size_t wrong = written->dtype == TW_INT8 ? compare_tensors(written, expected, 0).wrong : 0;
  if (!wrong) return false;
  flip_signs(written);
  find_layout(written, expected, strides);
  if (compare_tensors(written, expected, 0).wrong < wrong) return true;
  flip_signs(written);
  find_layout(written, expected, strides);
  return false;
}

/* Of the node's tensors, the one that the buffer fits best; later ones first. NULL if none has its size. */
static const node_result *find_counterpart(tracker *t, const dispatch_note *note, const store_note *store,
                                           verdict *out_verdict, bool *out_is_ambiguous) {
  const node_results *results = results_of_node(t->owner->exact, store->node);
  const size_t bytes = observed_buffer_bytes(t->session, store->argument);
  VEC_RESERVE(t->pool, &t->bytes, bytes + 1);
  tw_tensor written = {
      .data = t->bytes.items,
      .dtype = dtype_of_buffer(t->notes->buffer_types.items[note->buffers.items[store->argument]])};
  if (!results || !written.dtype || !bytes) return NULL;
  tw_error error;
  check_status(t->pool, read_observed_buffer(t->session, store->argument, written.data, &error), &error);
  const node_result *best = NULL;
  for (size_t i = results->count; i-- > 0 && (!best || out_verdict->is_wrong);) {
    const node_result *candidate = results->items[i];
    if (candidate->turn != t->turns[t->step->dispatch] || !could_hold(&written, bytes, &candidate->tensor))
      continue;
    int64_t strides[TW_MAX_RANK];
    find_layout(&written, &candidate->tensor, strides);
    if (is_output(candidate->value)) written.strides = NULL;
    const bool was_flipped = written.strides && undo_flipped_signs(&written, &candidate->tensor, strides);
    const verdict weighed = judge_result(t->owner, &written, candidate);
    if (was_flipped) flip_signs(&written);
    if (best && weighed.is_wrong && !is_closer(&weighed.found, &out_verdict->found)) continue;
    best = candidate;
    *out_verdict = weighed;
    *out_is_ambiguous = was_flipped || (written.strides && exchanges_equal_axes(&written));
  }
  return best;
}

static history check_store(tracker *t, const dispatch_note *note, const store_note *store, history read) {
  verdict weighed = {0};
  bool is_ambiguous = false;
  const node_result *expected = find_counterpart(t, note, store, &weighed, &is_ambiguous);
  const kernel_check check = {t->step->dispatch, t->step->kernel, t->step->nodes,
                              store->node,       expected,        weighed};
  if (t->lists_all) VEC_PUSH(t->pool, &t->found->kernels, check);
  if (store == note->stores.items) t->latest[check.dispatch] = check;
  if (!expected) {
    add_unchecked(&read.before, t->step->dispatch);
    t->is_in_doubt[t->step->dispatch] = true;
    return read;
  }
  for (int i = 0; !weighed.is_wrong && i < read.before.count; i++)
    t->is_in_doubt[read.before.dispatches[i]] = false;
  if (read.fault) *(weighed.is_wrong ? &read.fault->spreads : &read.fault->is_absorbed) = true;
  if (!weighed.is_wrong) return (history){.before = {is_ambiguous, {t->step->dispatch}}};
  if (read.fault) return (history){.fault = read.fault};
  departure *fault = ARENA_NEW(t->pool, departure, 1);
  *fault = (departure){.check = check, .before = read.before};
  VEC_PUSH(t->pool, &t->departures, fault);
  return (history){.fault = fault};
}

static void check_dispatch(void *state) {
  tracker *t = state;
  const size_t number = (size_t)t->step->dispatch;
  const dispatch_note *note = &t->notes->dispatches.items[number];
  const history read = history_of_operands(t, note);
  VEC_FOR_EACH (store, &note->stores)
    t->buffers[note->buffers.items[store->argument]] = check_store(t, note, store, read);
  if (!t->turns[number]++)
    show_progress(&t->owner->source, "comparing kernels", (double)number / (double)t->notes->dispatches.count,
                  "");
}

static tw_status observe(void *state, tw_session *session, const observed_step *step, tw_error *out_error) {
  tracker *t = state;
  const bool is_settled = !t->lists_all && t->departures.count && t->departures.items[0]->spreads;
  if (is_settled || step->dispatch < 0 || (size_t)step->dispatch >= t->notes->dispatches.count ||
      t->notes->dispatches.items[step->dispatch].buffers.count != step->buffer_count)
    return TW_OK;
  t->session = session;
  t->step = step;
  return arena_try(t->pool, check_dispatch, t, out_error); /* a failure must not unwind through the runtime */
}

static void conclude(const tracker *t, verification *found) {
  VEC_FOR_EACH (each, &t->departures) {
    const departure *fault = *each;
    if (fault->is_absorbed && !fault->spreads) continue; /* it is not why the outputs are wrong */
    found->departure = &fault->check;
    for (int i = 0; i < fault->before.count; i++)
      VEC_PUSH(t->pool, &found->suspects, t->latest[fault->before.dispatches[i]]);
    return;
  }
  for (size_t i = 0; i < t->notes->dispatches.count && found->suspects.count < MAX_UNCHECKED; i++)
    if (t->is_in_doubt[i]) VEC_PUSH(t->pool, &found->suspects, t->latest[i]);
}

void find_departing_kernel(judge *j, bool lists_all, verification *found) {
  exact_reference(j);
  model *built = j->built;
  const target_notes *notes = read_notes(j->pool, built->module, session_target(built->session));
  found->lacks_notes = !notes;
  if (!notes) return;
  tracker t = {.owner = j,
               .pool = j->pool,
               .notes = notes,
               .lists_all = lists_all,
               .found = found,
               .buffers = ARENA_NEW(j->pool, history, notes->buffer_types.count),
               .is_in_doubt = ARENA_NEW(j->pool, bool, notes->dispatches.count),
               .turns = ARENA_NEW(j->pool, size_t, notes->dispatches.count),
               .latest = ARENA_NEW(j->pool, kernel_check, notes->dispatches.count)};
  session_observe(built->session, observe, &t);
  found->is_cut_short = model_try_run(built, &j->inputs) != TW_OK;
  session_observe(built->session, NULL, NULL);
  show_progress(&j->source, NULL, 0, NULL);
  if (found->is_miscompiled) conclude(&t, found);
}
