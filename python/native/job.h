/* A request for the compiler or one of its tools. */
#ifndef PYTHON_NATIVE_JOB_H
#define PYTHON_NATIVE_JOB_H

#include "native.h"

#include "tools/model/ports.h"

typedef struct named_value {
  const char *name;
  port_value value;
} named_value;

typedef VEC(named_value) named_values;

/* A request from Python. It points into the caller's tuples, which cannot change while the GIL is released.
 */
typedef struct native_job {
  arena *work; /* of the latest attempt */
  model_request request;
  named_values inputs, expected;
  const char *compile_keyword; /* one that was given, and that a module cannot follow */
} native_job;

/* Reads `tuple` into the job, calls `work` as call_stoppably does, and converts the result. Both get
 * `out_job`. */
PyObject *run_job(PyObject *self, native_job *out_job, PyObject *tuple, PyObject *stop, void (*work)(void *),
                  converter *result_of);

#endif
