/* The compiler and the tools. Each has work that runs without the GIL, and then a result to convert. */
#include "job.h"

#include "driver/module/json_writer.h"
#include "support/path.h"
#include "tools/model/inputs.h"
#include "tools/model/progress.h"
#include "tools/profile/measure.h"
#include "tools/tune/tune.h"
#include "tools/verify/verify.h"

typedef struct tool_job {
  native_job common;
  const char *output, *activity;
  void *data;
  tw_module *module;
  verify_request checks;
  verification found;
  Py_ssize_t runs;
  const char *trace, *json;
  tune_request search;
  const tuner *searched;
} tool_job;

/* A model that is in the cache is only imported, and so shows nothing. */
static void show_compiling(const char *activity, double done, const char *stage) {
  if (!activity || strcmp(stage, "import") != 0) progress_show(activity, done, stage);
}

static void compile_and_open(void *state) {
  tool_job *t = state;
  size_t size = 0;
  t->data = compile_request(t->common.work, &t->common.request, t->activity, t->output, &size);
  tw_error error;
  if (t->output || tw_module_open_memory(t->data, size, &t->module, &error) == TW_OK) return;
  free(t->data);
  check_status(t->common.work, error.status, &error);
}

static PyObject *compiled_module(const void *state) {
  const tool_job *t = state;
  return t->output ? Py_NewRef(Py_None) : wrap_module(t->module, t->data);
}

PyObject *compile_source(PyObject *self, PyObject *arguments) {
  tool_job t = {0};
  PyObject *request, *stop;
  if (!PyArg_ParseTuple(arguments, "Oz#O|z", &request, &t.output, &(Py_ssize_t){0}, &stop, &t.activity))
    return NULL;
  if (t.activity) t.common.request.progress = show_compiling;
  PyObject *module = run_job(self, &t.common, request, stop, compile_and_open, compiled_module);
  if (t.activity) progress_clear();
  return module;
}

static tensor_list feed(const native_job *given, model *started) {
  tensor_list inputs = blank_inputs(started);
  const port_list ports = input_ports(started);
  VEC_FOR_EACH (each, &given->inputs)
    set_port(started, &inputs, find_input_port(given->work, &inputs, &ports, each->name), &each->value,
             "its array");
  make_up_inputs(started, &inputs);
  return inputs;
}

static model start(const native_job *given, bool may_compile) {
  if (given->compile_keyword && !may_compile && is_module(given->request.path))
    fail_usage(given->work, "%s is already compiled, so it takes no '%s'", given->request.path,
               given->compile_keyword);
  return model_start(given->work, &given->request);
}

static void run_verify(void *state) {
  tool_job *t = state;
  const native_job *given = &t->common;
  verify_request asked = t->checks;
  asked.source = find_source(given->work, given->request.path, asked.source, given->expected.count);
  model built = start(given, asked.source);
  asked.inputs = feed(given, &built);
  VEC_FOR_EACH (each, &given->expected)
    expect_value(&built, &asked.expected, each->name, &each->value, "its array");
  t->found = verify_model(&built, &asked);
}

static PyObject *from_verdict(const verdict *weighed) {
  const difference *found = &weighed->found;
  return Py_BuildValue("{ss sN sn sn sn sd}", "verdict", verdict_name(weighed), "has_other_shape",
                       PyBool_FromLong(found->has_other_shape), "elements", (Py_ssize_t)found->count, "wrong",
                       (Py_ssize_t)found->wrong, "not_finite", (Py_ssize_t)found->not_finite, "error",
                       found->most);
}

static PyObject *from_output(const void *item) {
  const output_check *check = item;
  return Py_BuildValue("NN", decode_text(check->expected->name), from_verdict(&check->weighed));
}

static PyObject *from_kernel(const void *item) {
  const kernel_check *check = item;
  if (!check) return Py_NewRef(Py_None);
  return Py_BuildValue("{sL sN sN sN sN}", "dispatch", (long long)check->dispatch, "kernel",
                       decode_text(check->kernel), "nodes", decode_text(check->nodes), "result_of",
                       decode_text(check->node), "comparison",
                       check->expected ? from_verdict(&check->weighed) : Py_NewRef(Py_None));
}

static PyObject *from_overflow(const void *item) {
  const overflow *found = item;
  return Py_BuildValue("{sN sN sd}", "product", decode_text(found->product), "operand",
                       decode_text(found->operand), "greatest", found->greatest);
}

static PyObject *from_string(const void *item) { return decode_text(*(const char *const *)item); }

static PyObject *from_verification(const void *state) {
  const verification *v = &((const tool_job *)state)->found;
  return Py_BuildValue(
      "{sN sd sN sN sN sN sN sN sN sN sN sN}", "passed", PyBool_FromLong(!v->wrong_count), "tolerance",
      v->tolerance, "run_failure", decode_text(v->run_failure), "outputs",
      as_dict(LIST_OF(&v->outputs, from_output)), "is_miscompiled", PyBool_FromLong(v->is_miscompiled),
      "kernels", LIST_OF(&v->kernels, from_kernel), "departure", from_kernel(v->departure), "suspects",
      LIST_OF(&v->suspects, from_kernel), "overflows", LIST_OF(&v->overflows, from_overflow), "keep_f32",
      LIST_OF(&v->keep_f32, from_string), "fresh_build_is_right", PyBool_FromLong(v->fresh_build_is_right),
      "faulty_passes", LIST_OF(&v->faulty_passes, from_string));
}

PyObject *verify_source(PyObject *self, PyObject *arguments) {
  tool_job t = {0};
  PyObject *request;
  int lists_kernels;
  if (!PyArg_ParseTuple(arguments, "Oz#dp", &request, &t.checks.source, &(Py_ssize_t){0}, &t.checks.tolerance,
                        &lists_kernels))
    return NULL;
  t.checks.lists_kernels = lists_kernels;
  return run_job(self, &t.common, request, Py_None, run_verify, from_verification);
}

static void run_profile(void *state) {
  tool_job *t = state;
  if (t->trace && is_same_file(t->trace, t->common.request.path))
    fail_usage(t->common.work, "the trace %s would overwrite the model", t->trace);
  model started = start(&t->common, false);
  const tensor_list inputs = feed(&t->common, &started);
  measurement result = measure_runs(&started, &inputs, (size_t)t->runs);
  profile_runs(&started, &inputs, &result);
  if (t->trace) write_trace(&started, &result, t->trace);
  t->json = (const char *)json_print(started.pool, measurement_as_json(&started, &inputs, &result)).data;
}

static PyObject *from_profile(const void *state) { return decode_text(((const tool_job *)state)->json); }

PyObject *profile_source(PyObject *self, PyObject *arguments) {
  tool_job t = {0};
  PyObject *request;
  if (!PyArg_ParseTuple(arguments, "Onz#", &request, &t.runs, &t.trace, &(Py_ssize_t){0})) return NULL;
  return run_job(self, &t.common, request, Py_None, run_profile, from_profile);
}

static void run_tune(void *state) {
  tool_job *t = state;
  tuner *searching = begin_tuning(t->common.work, &t->common.request, &t->search);
  const tensor_list inputs = feed(&t->common, &searching->bench.usual.built);
  run_tuning(searching, &inputs);
  t->searched = searching;
}

static PyObject *from_search(const void *item) {
  const shape_search *search = item;
  PyObject *schedule = PyDict_New();
  for (int i = 0; schedule && i < CHOICE_COUNT; i++) {
    if (!search->best.choices[i]) continue;
    PyObject *value = PyLong_FromLong(search->best.choices[i]);
    if (!value || PyDict_SetItemString(schedule, ir_key_names[choice_table[i].key], value) < 0)
      Py_CLEAR(schedule);
    Py_XDECREF(value);
  }
  return Py_BuildValue("{ss sd sd sN}", "shape", search->shape, "default_ms", search->milliseconds,
                       "tuned_ms", search->milliseconds * search->best_ratio, "schedule", schedule);
}

static PyObject *from_tuner(const void *state) {
  const tuner *t = ((const tool_job *)state)->searched;
  return Py_BuildValue("{ss sN sn sn sN}", "target", t->target, "shapes", LIST_OF(&t->searches, from_search),
                       "tried", (Py_ssize_t)t->tried, "rejected", (Py_ssize_t)t->rejected, "ratio",
                       t->whole_ratio ? PyFloat_FromDouble(t->whole_ratio) : Py_NewRef(Py_None));
}

PyObject *tune_source(PyObject *self, PyObject *arguments) {
  tool_job t = {0};
  PyObject *request;
  if (!PyArg_ParseTuple(arguments, "Oyz#d", &request, &t.search.output, &t.search.candidates,
                        &(Py_ssize_t){0}, &t.search.seconds))
    return NULL;
  return run_job(self, &t.common, request, Py_None, run_tune, from_tuner);
}
