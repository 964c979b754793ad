/* What is known about a failure besides its status and its words, so that no caller has to read those. */
#ifndef SUPPORT_REFUSAL_H
#define SUPPORT_REFUSAL_H

#include "support/arena.h"

/* tilewright.Remedy has the same numbers. */
typedef enum {
  REMEDY_NONE,
  REMEDY_BIND_INPUT, /* the subject is the input that must become a constant */
  REMEDY_GIVE_RANK,  /* the subject is the input that has none */
  REMEDY_FIX_SIZES,  /* the subject, if there is one, is the size that must be known */
  REMEDY_MEND_OPTIONS
} remedy;

/* Its strings are NULL where they do not apply. */
typedef struct refusal {
  remedy remedy;
  const char *subject;
  const char *node;
  bool names_file; /* the message starts with the model's path */
} refusal;

/* arena_fail, which itself leaves a refusal that is all zeros. */
_Noreturn void arena_refuse(arena *pool, tw_status status, refusal why, const char *format, ...)
    PRINTF_LIKE(4);
/* Of the latest failure. Whoever catches one and fails again hands this on. */
refusal latest_refusal(const arena *pool);

/* Fails with TW_UNSUPPORTED. The message is the cause, and then the remedy in the command's flags. */
_Noreturn void refuse_until(arena *pool, remedy needed, const char *subject, const char *cause);

/* For options that make no sense together, whatever the files hold. */
#define fail_usage(pool, ...)                                                                                \
  arena_refuse(pool, TW_BAD_INPUT, (refusal){.remedy = REMEDY_MEND_OPTIONS}, __VA_ARGS__)

#endif
