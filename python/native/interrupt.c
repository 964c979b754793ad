/* Ctrl-C, for work that has released the GIL. Python's handler only notes a signal, for the interpreter to
 * look at later, so one of ours stands before it and also sets the flag that the main thread's work watches.
 */
#include "native.h"

#include <pthread.h>
#include <signal.h>

/* RunOptions sets the lowest bit. */
enum { INTERRUPTED = 2 };

static unsigned long main_thread;
static struct sigaction displaced, first_displaced;
static atomic_uchar *_Atomic main_flag;
static atomic_int handlers_running;

/* Whoever displaces this handler may call it in turn, and may then be displaced by it. */
static void on_interrupt(int number, siginfo_t *info, void *context) {
  const struct sigaction *next = handlers_running++ ? &first_displaced : &displaced;
  if (next->sa_flags & SA_SIGINFO)
    next->sa_sigaction(number, info, context);
  else
    next->sa_handler(number);
  atomic_uchar *flag = main_flag;
  if (flag) *flag |= INTERRUPTED;
  handlers_running--;
}

/* signal.signal() may have replaced it at any time. */
static void install_handler(void) {
  struct sigaction now;
  if (sigaction(SIGINT, NULL, &now) || now.sa_sigaction == on_interrupt || now.sa_handler == SIG_DFL ||
      now.sa_handler == SIG_IGN)
    return;
  displaced = now;
  if (!first_displaced.sa_handler) first_displaced = now;
  now.sa_sigaction = on_interrupt;
  now.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &now, NULL);
}

static void become_main_thread(void) {
  main_thread = PyThread_get_thread_ident();
  main_flag = NULL;
  handlers_running = 0;
}

bool find_main_thread(void) {
  if (main_thread) return true;
  PyObject *threading = PyImport_ImportModule("threading");
  PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
  PyObject *identity = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  if (identity) main_thread = PyLong_AsUnsignedLongMask(identity);
  Py_XDECREF(threading);
  Py_XDECREF(thread);
  Py_XDECREF(identity);
  pthread_atfork(NULL, NULL, become_main_thread);
  return !PyErr_Occurred();
}

static tw_status call_without_gil(stoppable_work *work, void *argument, const atomic_uchar *flag) {
  PyThreadState *thread = PyEval_SaveThread();
  const tw_status status = work(argument, flag);
  PyEval_RestoreThread(thread);
  return status;
}

tw_status call_stoppably(stoppable_work *work, void *argument, PyObject *stop, bool seems_brief) {
  atomic_uchar own = 0, *flag = stop == Py_None ? &own : (atomic_uchar *)PyByteArray_AsString(stop);
  if (PyThread_get_thread_ident() != main_thread) return call_without_gil(work, argument, flag);
  atomic_uchar *outer = atomic_exchange(&main_flag, flag); /* a Python handler may run a model itself */
  tw_status status;
  do {
    if (!seems_brief) install_handler(); /* its system call would show in a run of microseconds */
    status = PyErr_CheckSignals() < 0 ? TW_CANCELLED : call_without_gil(work, argument, flag);
  } while (status != TW_OK && !PyErr_Occurred() && atomic_fetch_and(flag, ~INTERRUPTED) == INTERRUPTED);
  main_flag = outer;
  while (handlers_running) sched_yield();
  if (*flag & INTERRUPTED) *flag &= ~INTERRUPTED;
  return status;
}
