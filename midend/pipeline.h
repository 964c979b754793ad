/* The passes by name, and their order. */
#ifndef MIDEND_PIPELINE_H
#define MIDEND_PIPELINE_H

#include "midend/passes.h"

typedef struct pass_info {
  const char *name, *description;
  pass_function *run;
  unsigned takes;   /* a set of levels, or 0 for any */
  bool is_optional; /* the result is right without it */
  bool is_local;    /* what it does to a kernel, or to the entry, depends on no other function */
} pass_info;

/* The one among them that is no source. */
static inline ir_level pass_level(const pass_info *pass) { return pass->takes & ~(unsigned)LEVEL_SOURCE; }

extern const pass_info pass_table[];
extern const size_t pass_count;

/* What `--PASS=NAME` can turn on, and has_switch then finds. The list ends with an empty entry. */
typedef struct pass_switch {
  const char *pass, *name, *description;
} pass_switch;

extern const pass_switch pass_switches[];

/* Names, up to a NULL. The first list runs once, and the second once per target. */
extern const char *const shared_pipeline[], *const target_pipeline[];

#endif
